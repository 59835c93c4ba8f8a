"""Run the workflow through Snakemake, and turn a failed job into its error."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from simlib.errors import ConvergenceError, InputError, OwnCodeError, TooLargeError
from simlib.numerics import memory
from simlib.runner.files import WORKFLOW
from simlib.runner.plan import Plan
from simlib.runner.products import LOG_HEADING, WORKFLOW_LOG, refuse_foreign_files
from simlib.runner.progress_bar import progress_bar
from simlib.runner.scenarios import Study
from simlib.runner.stages import save_study

_DRY_RUN = {"-n", "--dry-run", "--dryrun"}
_TICK_SECONDS = 0.5
_GROUPS = {"histories": ("history",), "replicates": ("breeding", "fit", "validation")}


def launch(study: Study, folder: Path, cores: int, options: Sequence[str] = (), slurm_jobs: int = 0) -> int:
    """Bring `folder` up to date, and return Snakemake's exit status.

    Its lines go to a log. But `options` for it may ask for some output, so with them it speaks for itself.
    """
    folder, dry = folder.resolve(), bool(_DRY_RUN & set(options))
    refuse_foreign_files(study, folder)
    where = _on_slurm(Plan(study, folder), cores, slurm_jobs) if slurm_jobs else _here()
    settings = save_study(study, folder)
    started = settings.stat().st_mtime
    command = [sys.executable, "-m", "snakemake", *where, "--keep-going", "--scheduler", "greedy"]
    # Our files are whole or absent, so one that exists is good, whatever became of its job.
    command += ["--ignore-incomplete", "--keep-incomplete"]
    if set(options) <= _DRY_RUN:
        command += ["--quiet", "rules", "host", "reason"]  # leaves the progress and the errors
    command += ["--snakefile", str(WORKFLOW / "Snakefile"), "--configfile", str(settings)]
    command += ["--directory", str(folder), "--cores", str(cores), *options]  # the last of two options wins
    with _lock(folder, wanted=not dry) as held, ExitStack() as stack:
        process: dict[str, Any] = {"env": _environment(folder, bool(slurm_jobs)), "pass_fds": held}
        tick = None
        if not options:
            (folder / WORKFLOW_LOG).parent.mkdir(exist_ok=True)
            log = stack.enter_context((folder / WORKFLOW_LOG).open("wb", buffering=0))
            log.write(LOG_HEADING)
            process |= {"stdout": log, "stderr": subprocess.STDOUT}
            tick = stack.enter_context(progress_bar(Plan(study, folder), slurm_jobs or cores))
        status = _wait_for([*command, "--nolock"] if held else command, process, tick)
    if status:
        _raise_from_logs(folder, started)
    return status


def _here() -> list[str]:
    return ["--resources", f"mem_mb={memory.limit() / 1e6:.0f}"]


def _on_slurm(plan: Plan, cores: int, jobs: int) -> list[str]:
    if not find_spec("snakemake_executor_plugin_slurm"):
        raise InputError("--slurm needs the slurm extra: pip install snakemake-executor-plugin-slurm")
    if not shutil.which("sbatch"):
        raise InputError("--slurm needs Slurm's sbatch on the PATH; run this on the cluster's login node")
    return [
        *("--workflow-profile", str(WORKFLOW / "workflow/profiles/slurm"), "--jobs", str(jobs)),
        *("--set-threads", *(f"{rule}={cores}" for rule in ("history", "breeding", "fit"))),
        *("--group-components", *(f"{name}={plan.bundle(rules, jobs)}" for name, rules in _GROUPS.items())),
    ]


def _environment(folder: Path, cluster: bool) -> dict[str, str]:
    """Snakemake, numba and matplotlib write under the home folder, which a node may hold read-only."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).absolute()
    if not cluster and os.access(next(filter(os.path.exists, (cache, *cache.parents))), os.W_OK):
        return dict(os.environ)
    own = folder / "work/cache"
    return {"MPLCONFIGDIR": str(own / "matplotlib"), **os.environ, "XDG_CACHE_HOME": str(own)}


@contextmanager
def _lock(folder: Path, wanted: bool) -> Iterator[tuple[int, ...]]:
    """The descriptor of a lock that, unlike Snakemake's, ends with its holders however they end."""
    try:
        import fcntl
    except ImportError:  # as on Windows, where Snakemake's lock must serve
        yield ()
        return
    with (folder / "work/lock").open("a") as file:
        try:
            if wanted:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"threshbreed: waiting for another run in {folder} to end", file=sys.stderr)
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError:  # a file system without locks, where Snakemake's must serve
            wanted = False
        yield (file.fileno(),) * wanted


def _wait_for(command: list[str], process: dict[str, Any], tick: Callable[[], None] | None) -> int:
    """When told to stop, give Snakemake the time to cancel its jobs. `tick` is called meanwhile."""

    def status_of(snakemake: subprocess.Popen) -> int:
        while tick:
            with suppress(subprocess.TimeoutExpired):
                return snakemake.wait(_TICK_SECONDS)
            tick()
        return snakemake.wait()

    if threading.current_thread() is not threading.main_thread():  # which gets no signals
        with subprocess.Popen(command, **process) as snakemake:
            return status_of(snakemake)
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if before[signal.SIGINT] == signal.SIG_IGN:  # as in a script's background job; Snakemake would inherit it
        signal.signal(signal.SIGINT, lambda *_: None)
    try:
        with subprocess.Popen(command, **process) as snakemake:
            try:
                return status_of(snakemake)
            except KeyboardInterrupt:
                with suppress(subprocess.TimeoutExpired):
                    snakemake.wait(5)  # Ctrl-C has reached it too, and a second one would cut it short
                snakemake.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
                snakemake.wait()
                raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _raise_from_logs(folder: Path, started: float) -> None:
    for log in sorted((folder / "logs").rglob("*.log")):
        if log.stat().st_mtime >= started:
            last = log.read_text(encoding="utf-8", errors="replace").rstrip().rpartition("\n")[2]
            name, _, message = last.partition(": ")
            for error in (InputError, TooLargeError, OwnCodeError, ConvergenceError, OSError):
                if name == error.__name__:
                    raise error(f"{message} (log: {log})")
