"""What Linux allows this process, where a container or a cluster has set limits."""

from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_caps() -> Iterator[int]:
    """In bytes."""
    for (cap,) in _limits("memory", ["memory.max"], ["memory.limit_in_bytes"]):
        yield cap


def cpu_quotas() -> Iterator[float]:
    """In cores."""
    for quota, period in _limits("cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        yield quota / period


def _limits(controller: str, in_version_2: list[str], in_version_1: list[str]) -> Iterator[list[int]]:
    """The numbers in these files, for the process's group and each above it. No limit reads "max" or -1."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        root, names = (_GROUPS / controller, in_version_1) if controllers else (_GROUPS, in_version_2)
        group = Path(name.lstrip("/"))
        for folder in (root / part for part in (group, *group.parents) if (root / part / names[0]).is_file()):
            words = [word for file in names for word in (folder / file).read_text().split()]
            if all(word.isdigit() for word in words):
                yield list(map(int, words))
