"""The cache of compiled code, in a package that holds one kernel."""

import os
import shutil
import subprocess
import sys

import pytest

from simlib.code_fingerprint import PACKAGE

KERNEL = """
from simlib.inner import factor
from simlib.jit import kernel

@kernel
def scaled(x):
    return factor() * x
"""
INNER = "from simlib.jit import kernel\n\n@kernel\ndef factor():\n    return {}\n"
CALL = "from simlib.outer import scaled; print(repr(scaled({})), sum(scaled.stats.cache_hits.values()))"


@pytest.fixture
def package(tmp_path):
    (folder := tmp_path / "simlib").mkdir()
    for name in ("__init__", "jit", "code_fingerprint", "store", "errors"):
        shutil.copy(PACKAGE / f"{name}.py", folder)
    (folder / "outer.py").write_text(KERNEL)
    (folder / "inner.py").write_text(INNER.format(2))
    return folder


def start(package, argument="3", **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
    command = [sys.executable, "-B", "-c", CALL.format(argument)]
    return subprocess.Popen(command, cwd=package.parent, env=environment | variables, stdout=subprocess.PIPE)


def result(process):
    """The kernel's value, and whether it came from the cache."""
    return process.communicate()[0].decode().strip()


def test_code_is_reused_only_for_its_own_signature_cpu_and_version(package):
    at_once = [start(package), start(package, "0.25")]
    assert list(map(result, at_once)) == ["6 0", "0.5 0"]
    assert result(start(package, NUMBA_CPU_NAME="generic")) == "6 0"
    assert len(list(package.glob("__pycache__/scaled-*"))) == 3
    assert result(start(package, "0.25")) == "0.5 1"
    (package / "inner.py").write_text(INNER.format(5))
    assert result(start(package)) == "15 0"


def test_kernels_run_where_nothing_can_be_written(package):
    (blocked := package / "__pycache__").touch()  # a file in the folder's place stops even root
    assert result(start(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))) == "6 0"
