"""Run a program, and read its cost from the operating system."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT, RELEASE = Path(__file__).parents[1], "e69aeed"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}


class Cost(NamedTuple):
    """Output, CPU seconds of the whole process tree, and the peak MB of its largest process."""

    output: str
    seconds: float
    megabytes: float


def checked_out(commit: str, folder: Path) -> Path:
    """That version of the project, which runs with the libraries that are installed."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    (folder / commit).mkdir()
    subprocess.run(["tar", "-x"], input=archive, cwd=folder / commit, check=True)
    return folder / commit


def environment_of(source: Path) -> dict[str, str]:
    """Python then runs this version, and keeps its bytecode as an installed one has it."""
    return {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": ""}


def measure(command, env=None, cwd=None) -> Cost:
    """`env` is added to the environment."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": os.environ | (env or {})}
    with subprocess.Popen(list(map(str, command)), text=True, cwd=cwd, **options) as job:
        output = job.stdout.read()
        _, status, usage = os.wait4(job.pid, 0)
    assert status == 0, output
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return Cost(output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit)
