"""A sparse matrix times a few columns, several times faster than scipy's."""

import numpy as np
import scipy.sparse as sp

from simlib.jit import kernel
from simlib.numerics.simd import add_row


def times(matrix: sp.csr_array, x: np.ndarray, add_to: np.ndarray | None = None) -> np.ndarray:
    """matrix @ x, added to `add_to` in place if that is given."""
    out = np.empty((matrix.shape[0], x.shape[1])) if add_to is None else add_to
    _times(
        matrix.indptr, matrix.indices, matrix.data, np.ascontiguousarray(x, np.float64), out, add_to is None
    )
    return out


def column_dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The dot product of each column of a with the same column of b."""
    return np.einsum("ic,ic->c", a, b)


@kernel
def _times(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, x: np.ndarray, y: np.ndarray, clear: bool
) -> None:
    for i in range(len(y)):
        if clear:
            for c in range(y.shape[1]):
                y[i, c] = 0
        for q in range(starts[i], starts[i + 1]):
            add_row(y, i, values[q], x, columns[q])
