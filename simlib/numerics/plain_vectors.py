"""The vector instructions in NumPy. With NUMBA_DISABLE_JIT=1 these run, so that kernels can be debugged."""

import sys
from typing import Any

import numba
import numpy as np

LANES = 16  # float32 columns in one table row: a cache line
TABLE_ROWS = 256 + 17  # spaced so that eight tables spread over the cache's sets
WIDTH = 8  # float32 numbers in one value of `lanes`


def or_plain(instruction: Any) -> Any:
    """The instruction or, if nothing is compiled, its namesake here."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return getattr(sys.modules[__name__], instruction.__name__)
    return instruction


def add_row(y: np.ndarray, i: int, a: float, x: np.ndarray, j: int) -> None:
    """For float64 matrices of one width."""
    y[i] += a * x[j]


def combine_rows(y: np.ndarray, i: int, a: float, b: float, x: np.ndarray, j: int, k: int) -> None:
    """For float32 matrices that are LANES wide."""
    y[i] = np.float32(a) * x[j] + np.float32(b) * x[k]


def add_lookups(sums: np.ndarray, i: int, tables: np.ndarray, word: np.uint64, _one: float) -> None:
    """Each byte of the word picks a row of its own table.

    The last argument is a 1 that the compiler cannot see. It sends additions to idle multiply-add units.
    """
    sums[i] += sum(tables[k * TABLE_ROWS + (int(word) >> 8 * k & 255)] for k in range(8))


def popcount(word: np.uint64) -> int:
    return int(word).bit_count()


def load(array: np.ndarray, row: int) -> np.ndarray:
    return array[row].copy()


def store(array: np.ndarray, row: int, value: np.ndarray) -> None:
    array[row] = value


def fill(number: float) -> np.ndarray:
    return np.full(WIDTH, number, np.float32)


def swap(value: np.ndarray) -> np.ndarray:
    """Lanes 0 and 1 change places, and so do 2 and 3, and so on."""
    return value[np.arange(WIDTH) ^ 1]


def sqrt(value: np.ndarray) -> np.ndarray:
    return np.sqrt(value)
