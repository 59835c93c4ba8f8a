"""Refuse a job that cannot fit, before it starts."""

from collections.abc import Iterator
from pathlib import Path

import psutil

from simlib.errors import TooLargeError

_GB = 1e9
_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_CAP_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # by controller: versions 2 and 1


def limit() -> float:
    """Bytes that this process may hold: the least of the machine's and its control groups'."""
    return min([psutil.virtual_memory().total, *_group_caps()])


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


def _group_caps() -> Iterator[int]:
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller in _CAP_FILES:
            group = Path(name.lstrip("/"))
            for cap in (
                _GROUPS / controller / part / _CAP_FILES[controller] for part in (group, *group.parents)
            ):
                if cap.is_file() and (text := cap.read_text().strip()).isdigit():
                    yield int(text)
