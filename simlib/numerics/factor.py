"""Cholesky factor of a sparse symmetric matrix: sparse columns first, then a dense tail in LAPACK."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas, lapack

from simlib.jit import fast_kernel, kernel
from simlib.numerics.ordering import Elimination, eliminate
from simlib.numerics.simd import add_row

LARGE_TAIL = 6000  # inverted in single precision from the double factor: half the time, and still 5 digits


class DenseBlock(NamedTuple):
    """kron(matrix, scales), added to C. Row i of `matrix` belongs to the equations from first[i] on."""

    first: np.ndarray
    matrix: np.ndarray
    scales: np.ndarray


class Eliminated:
    """The sparse columns of C = L D L' with unit L, and what they leave of the rest, the tail.

    C is any positive definite matrix within the pattern that was analysed. A dense tail is in `tail`, and a
    sparse one follows the columns of L in `values` and `pivots`. Right-hand sides are equations by columns.
    """

    def __init__(self, matrix: sp.sparray, elimination: Elimination | None = None) -> None:
        matrix = sp.csr_array(matrix)
        self.elimination = own = elimination or eliminate(matrix)
        self.order, self.position, self.starts, self.rows = own.order, own.position, own.starts, own.rows
        self.split, self.tail = own.eliminated, np.zeros((own.dense, own.dense))
        self.values, self.pivots = np.empty(len(self.rows)), np.empty(len(self.starts) - 1)
        given = (
            matrix.indptr.astype(np.int64, copy=False),
            matrix.indices.astype(np.int64, copy=False),
            matrix.data,
        )
        stored = (self.starts, self.rows, self.values, self.pivots, self.tail)
        _factorise(*given, self.order, self.position, *own.uses, self.split, *stored)
        if not (self.pivots > 0).all():
            raise np.linalg.LinAlgError("the matrix is not positive definite")
        self._scale = self.pivots[: self.split] ** -0.5

    def solve(self, b: np.ndarray) -> np.ndarray:
        """Solve C x = b."""
        raise NotImplementedError

    def tail_inverse(self, off: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
        """The inverse of the tail: returned if it is dense, and else put in its place in these two."""
        raise NotImplementedError

    def _down(self, b: np.ndarray) -> np.ndarray:
        """Substitute through the sparse columns. The rows are then in the order of elimination."""
        x = np.take(np.asarray(b, np.float64), self.order, axis=0)
        _forward(self.starts, self.rows, self.values, self._scale, x)
        return x

    def _up(self, z: np.ndarray) -> np.ndarray:
        """Substitute back, overwriting z."""
        _backward(self.starts, self.rows, self.values, self._scale, z)
        return np.take(z, self.position, axis=0)


class Factor(Eliminated):
    """C = L L', with a dense tail. The equations of `block` must lie in that."""

    def __init__(
        self, matrix: sp.sparray, elimination: Elimination | None = None, block: DenseBlock | None = None
    ) -> None:
        super().__init__(matrix, elimination)
        if block:
            _add_block(self.position[block.first] - self.split, block.matrix, block.scales, self.tail)
        if self.tail.size and lapack.dpotrf(self.tail.T, lower=1, clean=0, overwrite_a=1)[1]:
            raise np.linalg.LinAlgError("the matrix is not positive definite")

    def whiten(self, b: np.ndarray) -> np.ndarray:
        """Solve L x = b. The rows of x are in the order of elimination."""
        x = self._down(b)
        self._solve_tail(x, transposed=False)
        return x

    def colour(self, z: np.ndarray) -> np.ndarray:
        """Solve L' x = z, overwriting z. Standard normal z gives x with the inverse of C as covariance."""
        self._solve_tail(z, transposed=True)
        return self._up(z)

    def solve(self, b: np.ndarray) -> np.ndarray:
        return self.colour(self.whiten(b))

    def tail_inverse(self, off: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
        if len(self.tail) > LARGE_TAIL:
            return lapack.spotri(self.tail.T.astype(np.float32), lower=1, overwrite_c=1)[0].T
        return lapack.dpotri(self.tail.T, lower=1)[0].T if self.tail.size else self.tail

    def uncolour(self, x: np.ndarray) -> np.ndarray:
        """L' x, which `colour` turns back into x."""
        x = x[self.order]
        above = sp.csr_array((self.values, self.rows, self.starts), (self.split, len(x)))
        head, rest = (x[: self.split] + above @ x) / self._scale[:, None], x[self.split :]
        return np.vstack(
            [head, blas.dtrmm(1.0, self.tail.T, rest, lower=1, trans_a=1) if rest.size else rest]
        )

    def log_diagonal(self) -> np.ndarray:
        """The log of L's diagonal, in the order of elimination."""
        return np.concatenate([0.5 * np.log(self.pivots), np.log(np.diag(self.tail))])

    def _solve_tail(self, x: np.ndarray, transposed: bool) -> None:
        if self.tail.size:
            x[self.split :] = blas.dtrsm(1.0, self.tail.T, x[self.split :], lower=1, trans_a=transposed)


class SelectedInverse:
    """The elements of C's inverse that lie in the factor's pattern (Takahashi et al. 1973)."""

    def __init__(self, factor: Eliminated, tail_inverse: Callable[..., np.ndarray] | None = None) -> None:
        """`tail_inverse` takes the place of the factor's own."""
        off, diagonal = np.zeros(len(factor.values)), 1 / factor.pivots
        tail = (tail_inverse or factor.tail_inverse)(off, diagonal)
        _takahashi(
            *factor.elimination.uses,
            factor.split,
            factor.starts,
            factor.rows,
            factor.values,
            off,
            diagonal,
            tail,
        )
        self._stored = (factor.position, factor.starts, factor.rows, off, diagonal, tail)
        self.diagonal = np.concatenate([diagonal, np.diag(tail)])[factor.position]

    def between(self, left: sp.csr_array, right: sp.csr_array) -> np.ndarray:
        """The diagonal of left @ inverse @ right', for rows that link only equations linked in C."""
        parts = [
            (m.indptr.astype(np.int64, copy=False), m.indices.astype(np.int64, copy=False), m.data)
            for m in (left, right)
        ]
        return _between(*parts[0], *parts[1], left is right, *self._stored)

    def block_trace(self, matrix: sp.csr_array, rows: slice, width: int) -> np.ndarray:
        """The sum of the diagonal blocks of matrix @ inverse in these rows, for a matrix in C's pattern."""
        places = np.arange(rows.start, rows.stop).reshape(-1, width).T
        ones, starts = np.ones(places.shape[1]), np.arange(places.shape[1] + 1)
        units = [sp.csr_array((ones, own.copy(), starts), (len(own), matrix.shape[1])) for own in places]
        return np.array(
            [[self.between(part, unit).sum() for unit in units] for part in (matrix[own] for own in places)]
        )


@kernel
def _add_block(first: np.ndarray, matrix: np.ndarray, scales: np.ndarray, tail: np.ndarray) -> None:
    for i in range(len(first)):
        for a in range(len(scales)):
            for b in range(len(scales)):
                for j in range(len(first)):
                    tail[first[i] + a, first[j] + b] += scales[a, b] * matrix[i, j]


@kernel
def _factorise(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    order: np.ndarray,
    position: np.ndarray,
    use_starts: np.ndarray,
    use_columns: np.ndarray,
    use_places: np.ndarray,
    split: int,
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    pivots: np.ndarray,
    tail: np.ndarray,
) -> None:
    """Left-looking: each column is gathered in `work`, from the matrix and from the columns that it is in."""
    n, stored = len(order), len(pivots)
    work, owner = np.zeros(n), np.full(n, -1, np.int32)
    for k in range(n):
        owner[k] = k
        if k < stored:
            for q in range(starts[k], starts[k + 1]):
                owner[rows[q]] = k
        for q in range(indptr[order[k]], indptr[order[k] + 1]):
            i = position[indices[q]]
            if i >= k:
                if k < stored and owner[i] != k:
                    raise ValueError("the matrix has an element outside the analysed pattern")
                work[i] += data[q]
        for use in range(use_starts[k], use_starts[k + 1]):
            j, a = use_columns[use], np.uint64(use_places[use])
            multiple = values[a] * pivots[j]
            for b in range(a, np.uint64(starts[j + 1])):
                work[rows[b]] -= multiple * values[b]
        if k >= stored:
            for i in range(k, n):
                tail[k - stored, i - stored], work[i] = work[i], 0.0
            continue
        pivots[k] = work[k]
        scale = 1 / work[k] if k < split else 1.0
        for q in range(starts[k], starts[k + 1]):
            values[q], work[rows[q]] = scale * work[rows[q]], 0.0


@kernel
def _forward(
    starts: np.ndarray, rows: np.ndarray, values: np.ndarray, scale: np.ndarray, x: np.ndarray
) -> None:
    for j in range(len(scale)):
        for q in range(starts[j], starts[j + 1]):
            add_row(x, rows[q], -values[q], x, j)
        for c in range(x.shape[1]):
            x[j, c] *= scale[j]


@kernel
def _backward(
    starts: np.ndarray, rows: np.ndarray, values: np.ndarray, scale: np.ndarray, x: np.ndarray
) -> None:
    for j in range(len(scale) - 1, -1, -1):
        for c in range(x.shape[1]):
            x[j, c] *= scale[j]
        for q in range(starts[j], starts[j + 1]):
            add_row(x, j, -values[q], x, rows[q])


@fast_kernel
def _takahashi(
    use_starts: np.ndarray,
    use_columns: np.ndarray,
    use_places: np.ndarray,
    split: int,
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    off: np.ndarray,
    diagonal: np.ndarray,
    tail: np.ndarray,
) -> None:
    """From the last column to the first: once one is complete, it goes into the columns that it is in."""
    n, stored = len(use_starts) - 1, len(diagonal)
    work = np.empty(n)
    for k in range(n - 1, -1, -1):
        if k >= stored:
            for i in range(k, n):
                work[i] = tail[k - stored, i - stored]
        else:
            for q in range(starts[k], starts[k + 1]):
                work[rows[q]] = off[q]
                if k < split:
                    diagonal[k] -= values[q] * off[q]
            work[k] = diagonal[k]
        for use in range(use_starts[k], use_starts[k + 1]):
            a = np.uint64(use_places[use])
            own, total = values[a], values[a] * work[k]
            for b in range(a + np.uint64(1), np.uint64(starts[use_columns[use] + 1])):
                element = work[rows[b]]
                off[b] -= own * element
                total += values[b] * element
            off[a] -= total


@kernel
def _between(
    left_starts: np.ndarray,
    left_columns: np.ndarray,
    left_values: np.ndarray,
    right_starts: np.ndarray,
    right_columns: np.ndarray,
    right_values: np.ndarray,
    is_square: bool,
    position: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    off: np.ndarray,
    diagonal: np.ndarray,
    tail: np.ndarray,
) -> np.ndarray:
    split, out = len(diagonal), np.zeros(len(left_starts) - 1)
    for r in range(len(out)):
        for a in range(left_starts[r], left_starts[r + 1]):
            for b in range(right_starts[r], a + 1 if is_square else right_starts[r + 1]):
                i, j = position[left_columns[a]], position[right_columns[b]]
                i, j = max(i, j), min(i, j)
                if j >= split:
                    element = tail[j - split, i - split]
                elif i == j:
                    element = diagonal[j]
                else:
                    # The rows increase, so in a nearly full column few places are left to search.
                    first, last = starts[j], starts[j + 1] - 1
                    low, high = max(first, last - (len(position) - 1 - i)), min(last, first + i - j - 1)
                    while low < high:
                        middle = (low + high) >> 1
                        low, high = (middle + 1, high) if rows[middle] < i else (low, middle)
                    element = off[low] if low == high and rows[low] == i else np.nan
                out[r] += (2 if is_square and a != b else 1) * left_values[a] * element * right_values[b]
    return out
