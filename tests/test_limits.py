"""Small files that stand for huge jobs, and systems other than a plain Linux machine."""

import gzip
import os
import subprocess
import sys
import zipfile

import openpyxl
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from simlib import control_groups, threads
from simlib.cli import main

AXES = [
    "trait.heritability",
    "trait.incidence",
    "trait.gamma_shape",
    "fit.maf",
    "fit.blend",
    "trait.polygenic",
]
LEVELS = [round(0.04 * k, 2) for k in range(1, 11)]
NESTED = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 10))
SETTINGS = {
    "1,000,000 scenarios, and the limit": "sweep:\n" + "".join(f"  {axis}: {LEVELS}\n" for axis in AXES),
    "10,000,000 replicates in all": f"replicates: 100000\nsweep: {{fit.maf: {LEVELS}, fit.blend: {LEVELS}}}",
    "aliases stand for more than the limit": "a0: &a0 1\n" + NESTED,
    "an alias holds itself": "trait: &t {more: *t}\n",
    "nested deeper than the limit": "trait: " + "[" * 5000,
}


# The libraries choose their own modules by the system, so only our imports are blocked.
WITHOUT_POSIX = """
import builtins
plain = builtins.__import__
def guarded(name, globals=None, *rest, **more):
    if name in ("fcntl", "resource", "pwd", "grp") and "simlib" in (globals or {}).get("__file__", ""):
        raise ImportError(name)
    return plain(name, globals, *rest, **more)
builtins.__import__ = guarded
"""


@pytest.mark.parametrize("message", SETTINGS)
def test_runaway_settings_are_refused(tmp_path, capsys, message):
    (tmp_path / "study.yaml").write_text(SETTINGS[message])
    assert main(["run", str(tmp_path / "study.yaml"), "--out", str(tmp_path / "out"), "--dry-run"]) == 2
    assert message in capsys.readouterr().err


def test_files_that_expand_hugely_are_refused(tmp_path, capsys):
    (tmp_path / "rows.csv.gz").write_bytes(
        gzip.compress(b"id,y\n") + gzip.compress(b"1,1\n2,0\n" * 500_000) * 100
    )
    openpyxl.Workbook().save(tmp_path / "rows.xlsx")
    with zipfile.ZipFile(tmp_path / "rows.xlsx", "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", b"<si/>" * 6_000_000)
    for name in ("rows.csv.gz", "rows.xlsx"):
        assert main(["check", str(tmp_path / name), "--id", "id", "--trait", "y:binary"]) == 2
        assert "times its size, which is the limit" in capsys.readouterr().err


def test_too_few_loci_are_counted(tmp_path, capsys):
    changes = [
        "history.sizes=[[0, 20], [500, 20]]",
        "genome.snps=5000",
        "breeding.sires=4",
        "breeding.dams=16",
    ]
    assert main(["simulate", "demo", *(f"--set={change}" for change in changes), "--out", str(tmp_path)]) == 2
    assert "of 5,000 SNP would, and 2,500 must" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/pod/job", {"pod/cpu.max": "50000 100000", "pod/job/cpu.max": "max 100000"}),
        ("3:cpu,cpuacct:/unseen", {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}),
    ],
    ids=["version 2", "version 1"],
)
def test_a_cpu_quota_limits_the_threads(membership, files, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(control_groups, "_GROUPS", tmp_path)
    monkeypatch.setattr(control_groups, "_MEMBERSHIP", tmp_path / "cgroup")
    assert threads.count() == 64
    for name, text in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.count() == 1
    with threadpool_limits(4, "blas"), threads.for_blas():
        assert {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"} == {
            1
        }


def test_a_study_needs_no_posix_module_and_no_number_of_cores(tmp_path, monkeypatch):
    (tmp_path / "study.yaml").write_text(
        "replicates: 1\ngenome: {karyotype: [100, 80], snps: 400, qtl: 60}\nhistory: "
        "{sizes: [[0, 400], [30, 300]]}\n"
        "trait: {incidence: 0.25}\nbreeding: {dams: 280, generations: 3}\n"
    )
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_POSIX)
    for cores in ("1", "2"):
        command = [sys.executable, "-m", "simlib", "run", "study.yaml", "--out", cores, "--cores", cores]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert (tmp_path / "1/statistics.csv").read_bytes() == (tmp_path / "2/statistics.csv").read_bytes()
