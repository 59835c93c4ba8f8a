"""Refuse a job that cannot fit, before it starts."""

import sys

import psutil

from simlib.control_groups import memory_caps
from simlib.errors import TooLargeError

_GB = 1e9


def limit() -> float:
    """Bytes that this process may hold: the least of the machine's and its control groups'."""
    return min([psutil.virtual_memory().total, *memory_caps()])


def require(more: float, purpose: str) -> None:
    """Raise TooLargeError unless `more` bytes fit beside what the process already holds."""
    process = psutil.Process()
    held = process.memory_info()
    budgets = [("memory", held.rss, limit())]
    if hasattr(psutil, "RLIMIT_AS") and (addresses := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        budgets.append(("address space (ulimit -v)", held.vms, addresses))
    for kind, used, allowed in budgets:
        if used + more > allowed:
            need = f"{(used + more) / _GB:.1f} GB of {kind}"
            raise TooLargeError(f"{purpose} needs about {need}, and {allowed / _GB:.1f} GB are allowed")


def peak() -> float:
    """The most bytes that this process has held."""
    try:
        import resource
    except ImportError:
        held = psutil.Process().memory_info()
        return getattr(held, "peak_wset", held.rss)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
