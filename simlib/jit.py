"""The numba options of every kernel, and a cache of compiled code that many jobs can share."""

import hashlib
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from simlib.code_fingerprint import OWN
from simlib.store import atomic

_STARTED = time.time()
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use."""
    return _compiled(function, fastmath=False)


def fast_kernel(function: Function) -> Function:
    """For sums whose order may change, which lets the compiler vectorise them."""
    return _compiled(function, fastmath={"reassoc", "contract", "nsz"})


def _compiled(function: Any, fastmath: bool | set[str]) -> Any:
    compiled: Any = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    if function.__module__.startswith("simlib."):
        with suppress(RuntimeError):  # numba finds no folder to write to, so each process compiles
            cache = _Cache(function)
            cache._cache_file = _Files(Path(cache.cache_path), function)
            compiled._cache = cache
    return compiled


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first set up its whole compiler, which takes longer than a small fit."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _Files:
    """One file for each signature, CPU type and version of the code.

    numba's own cache numbers its files in an index, so two jobs that compile at once can be handed each
    other's machine code. It also misses changes in what a kernel takes from another file.
    """

    def __init__(self, folder: Path, function: Any) -> None:
        self.stem, self._name = folder / function.__name__, (function.__module__, function.__qualname__)

    @cached_property
    def version(self) -> tuple[object, ...]:
        """Worked out on first use. Source that has changed by then is not that of the code in memory."""
        root = self._name[0], self._name[1].partition(".")[0]
        is_changed = any(
            (path := OWN.path(module)) and path.stat().st_mtime > _STARTED for module, _ in OWN.reach(root)
        )
        return *self._name, OWN.fingerprint(root), numba.__version__, sys.version, is_changed and _STARTED

    def _path(self, key: tuple) -> Path:
        return Path(f"{self.stem}-{hashlib.sha256(repr((self.version, key)).encode()).hexdigest()[:24]}.nbc")

    def load(self, key: tuple) -> Any:
        with suppress(OSError):
            stored, code = pickle.loads(self._path(key).read_bytes())
            return code if stored == key else None
        return None

    def save(self, key: tuple, code: Any) -> None:
        with suppress(OSError), atomic(self._path(key)) as draft:  # a full disk costs only time
            draft.write_bytes(dumps((key, code)))

    def flush(self) -> None:
        """No file is ever out of date."""
