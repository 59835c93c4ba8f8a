"""Products with a few columns at a time. The sparse one is several times faster than scipy's."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas

from simlib.jit import fast_kernel, kernel
from simlib.numerics.simd import add_row


def times(matrix: sp.csr_array, x: np.ndarray, add_to: np.ndarray | None = None) -> np.ndarray:
    """matrix @ x, added to `add_to` in place if that is given."""
    out = np.empty((matrix.shape[0], x.shape[1])) if add_to is None else add_to
    _times(
        matrix.indptr, matrix.indices, matrix.data, np.ascontiguousarray(x, np.float64), out, add_to is None
    )
    return out


def scale_rows(matrices: np.ndarray, x: np.ndarray, add_to: np.ndarray | None = None) -> np.ndarray:
    """matrices[:, :, c] @ x[i, :, c], for every row i and column c. One matrix may serve all columns."""
    each = np.empty((*matrices.shape[:2], x.shape[2]))
    each[:] = matrices.reshape(*matrices.shape[:2], -1)
    out = np.zeros((len(x), len(each), x.shape[2])) if add_to is None else add_to
    _scale_rows(each, np.ascontiguousarray(x), out)
    return out


def column_dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The dot product of each column of a with the same column of b."""
    return np.einsum("ic,ic->c", a, b)


def inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a' b in scipy's BLAS, as the factor uses: numpy's has its own threads, which would spin against it."""
    return blas.dgemm(1.0, a.T, b.T, trans_b=True)


def add_product(y: np.ndarray, x: np.ndarray, matrix: np.ndarray) -> None:
    """y += x @ matrix, with no temporary. y is C-ordered."""
    if matrix.size:
        blas.dgemm(1.0, matrix.T, x.T, 1.0, y.T, overwrite_c=True)


@fast_kernel
def _scale_rows(matrices: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    for a in range(out.shape[1]):
        for b in range(x.shape[1]):
            for i in range(len(x)):
                for c in range(x.shape[2]):
                    out[i, a, c] += matrices[a, b, c] * x[i, b, c]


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
