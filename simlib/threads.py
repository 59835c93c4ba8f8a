"""One limit for BLAS and for our own kernels."""

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TypeVar

from simlib.control_groups import cpu_quotas

Task = TypeVar("Task")
Result = TypeVar("Result")


def count() -> int:
    """Threads that this process may use. Snakemake and most clusters set OMP_NUM_THREADS."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit() and int(limit) > 0:
        return int(limit)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *map(math.ceil, cpu_quotas())])


def for_blas(most: int | None = None) -> AbstractContextManager[object]:
    """BLAS counts the host's cores, and knows nothing of a container's quota."""
    import scipy.linalg  # noqa: F401  (a BLAS that is not loaded yet would escape the limit)
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    return blas.limit(limits=min([most or count(), *(library["num_threads"] for library in blas.info())]))


def spread(work: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
    """Run kernels on threads. The caller fixes the tasks, so results do not depend on the thread count."""
    tasks = list(tasks)
    workers = count() if len(tasks) > 1 else 1
    if workers == 1:
        return [work(task) for task in tasks]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, tasks))
