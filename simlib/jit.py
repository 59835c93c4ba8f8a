"""The numba options of every kernel, and a cache of compiled code that many jobs can share."""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from simlib.code_fingerprint import fingerprint
from simlib.store import atomic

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
            cache = FunctionCache(function)
            cache._cache_file = _Files(Path(cache.cache_path), function)
            compiled._cache = cache
    return compiled


class _Files:
    """One file for each signature, CPU type and version of the code.

    numba's own cache numbers its files in an index, so two jobs that compile at once can be handed each
    other's machine code. It also misses changes in what a kernel takes from another file.
    """

    def __init__(self, folder: Path, function: Any) -> None:
        self.stem = folder / function.__name__
        code = fingerprint((function.__module__, function.__qualname__.partition(".")[0]))
        self.version = (function.__module__, function.__qualname__, code, numba.__version__, sys.version)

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
