"""Cholesky factor of a sparse symmetric matrix: sparse columns first, then a dense tail in LAPACK."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import blas, lapack

from simlib.jit import kernel
from simlib.numerics.ordering import Elimination, eliminate
from simlib.numerics.simd import add_row

LARGE_TAIL = 6000  # inverted in single precision from the double factor: half the time, and still 5 digits


class DenseBlock(NamedTuple):
    """kron(matrix, scales), added to C. Row i of `matrix` belongs to the equations from first[i] on."""

    first: np.ndarray
    matrix: np.ndarray
    scales: np.ndarray


class Factor:
    """C = L L', for any positive definite C within the pattern that was analysed.

    The equations of `block` must lie in the tail. Right-hand sides are matrices, equations by columns.
    """

    def __init__(
        self,
        matrix: sp.sparray,
        elimination: Elimination | None = None,
        block: DenseBlock | None = None,
    ) -> None:
        matrix = sp.csr_array(matrix)
        self.order, self.starts, self.rows = elimination or eliminate(matrix)
        self.position = np.empty_like(self.order)
        self.position[self.order] = np.arange(len(self.order))
        self.split = len(self.starts) - 1
        self.values, self.pivots = np.zeros(len(self.rows)), np.zeros(self.split)
        self.tail = np.zeros((len(self.order) - self.split,) * 2)
        stored = (self.starts, self.rows, self.values, self.pivots, self.tail)
        indptr, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
        _load(indptr, indices, matrix.data, self.order, self.position, *stored)
        if block:
            _add_block(self.position[block.first] - self.split, block.matrix, block.scales, self.tail)
        _factorise(*stored)
        failed = self.tail.size and lapack.dpotrf(self.tail.T, lower=1, clean=0, overwrite_a=1)[1]
        if failed or not (self.pivots > 0).all():
            raise np.linalg.LinAlgError("the matrix is not positive definite")
        self._scale = self.pivots**-0.5

    def whiten(self, b: np.ndarray) -> np.ndarray:
        """Solve L x = b. The rows of x are in the order of elimination."""
        x = np.take(np.asarray(b, np.float64), self.order, axis=0)
        _forward(self.starts, self.rows, self.values, self._scale, x)
        self._solve_tail(x, transposed=False)
        return x

    def colour(self, z: np.ndarray) -> np.ndarray:
        """Solve L' x = z, overwriting z. Standard normal z gives x with the inverse of C as covariance."""
        self._solve_tail(z, transposed=True)
        _backward(self.starts, self.rows, self.values, self._scale, z)
        return np.take(z, self.position, axis=0)

    def solve(self, b: np.ndarray) -> np.ndarray:
        """Solve C x = b."""
        return self.colour(self.whiten(b))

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

    def __init__(self, factor: Factor) -> None:
        tail = factor.tail
        if len(tail) > LARGE_TAIL:
            tail = lapack.spotri(tail.T.astype(np.float32), lower=1, overwrite_c=1)[0].T
        elif tail.size:
            tail = lapack.dpotri(tail.T, lower=1)[0].T
        off, diagonal = _takahashi(factor.starts, factor.rows, factor.values, factor.pivots, tail)
        self._stored = (factor.position, factor.starts, factor.rows, off, diagonal, tail)
        self.diagonal = np.concatenate([diagonal, np.diag(tail)])[factor.position]

    def between(self, left: sp.csr_array, right: sp.csr_array) -> np.ndarray:
        """The diagonal of left @ inverse @ right', for rows that link only equations linked in C."""
        parts = [(m.indptr.astype(np.int64), m.indices.astype(np.int64), m.data) for m in (left, right)]
        return _between(*parts[0], *parts[1], *self._stored)

    def block_trace(self, matrix: sp.csr_array, rows: slice, width: int) -> np.ndarray:
        """The sum of the diagonal blocks of matrix @ inverse in these rows, for a matrix in C's pattern."""
        places = np.arange(rows.start, rows.stop).reshape(-1, width).T
        ones, starts = np.ones(places.shape[1]), np.arange(places.shape[1] + 1)
        units = [sp.csr_array((ones, own.copy(), starts), (len(own), matrix.shape[1])) for own in places]
        return np.array(
            [[self.between(part, unit).sum() for unit in units] for part in (matrix[own] for own in places)]
        )


@kernel
def _load(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    order: np.ndarray,
    position: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    pivots: np.ndarray,
    tail: np.ndarray,
) -> None:
    split, slot = len(pivots), np.full(len(order), -1)
    for j in range(len(order)):
        if j < split:
            for q in range(starts[j], starts[j + 1]):
                slot[rows[q]] = q
        for q in range(indptr[order[j]], indptr[order[j] + 1]):
            i = position[indices[q]]
            if i < j:
                continue
            if j >= split:
                tail[j - split, i - split] += data[q]
            elif i == j:
                pivots[j] += data[q]
            elif slot[i] >= starts[j]:
                values[slot[i]] += data[q]
            else:
                raise ValueError("the matrix has an element outside the analysed pattern")


@kernel
def _add_block(first: np.ndarray, matrix: np.ndarray, scales: np.ndarray, tail: np.ndarray) -> None:
    for i in range(len(first)):
        for a in range(len(scales)):
            for b in range(len(scales)):
                for j in range(len(first)):
                    tail[first[i] + a, first[j] + b] += scales[a, b] * matrix[i, j]


@kernel
def _factorise(
    starts: np.ndarray, rows: np.ndarray, values: np.ndarray, pivots: np.ndarray, tail: np.ndarray
) -> None:
    """Right-looking L D L' with unit L. Leaves the Schur complement in the tail."""
    split = len(pivots)
    for j in range(split):
        for a in range(starts[j], starts[j + 1]):
            k, multiple = rows[a], values[a] / pivots[j]
            if k >= split:
                for b in range(a, starts[j + 1]):
                    tail[k - split, rows[b] - split] -= multiple * values[b]
            else:
                pivots[k] -= multiple * values[a]
                q = starts[k]
                for b in range(a + 1, starts[j + 1]):
                    while rows[q] != rows[b]:
                        q += 1
                    values[q] -= multiple * values[b]
            values[a] = multiple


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


@kernel
def _takahashi(
    starts: np.ndarray, rows: np.ndarray, values: np.ndarray, pivots: np.ndarray, tail: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    split = len(pivots)
    off, diagonal = np.zeros(len(values)), 1 / pivots
    for j in range(split - 1, -1, -1):
        for a in range(starts[j], starts[j + 1]):
            k = rows[a]
            if k >= split:
                total = values[a] * tail[k - split, k - split]
                for b in range(a + 1, starts[j + 1]):
                    element = tail[k - split, rows[b] - split]
                    off[b] -= values[a] * element
                    total += values[b] * element
            else:
                total, q = values[a] * diagonal[k], starts[k]
                for b in range(a + 1, starts[j + 1]):
                    while rows[q] != rows[b]:
                        q += 1
                    off[b] -= values[a] * off[q]
                    total += values[b] * off[q]
            off[a] -= total
            diagonal[j] -= values[a] * off[a]
    return off, diagonal


@kernel
def _between(
    left_starts: np.ndarray,
    left_columns: np.ndarray,
    left_values: np.ndarray,
    right_starts: np.ndarray,
    right_columns: np.ndarray,
    right_values: np.ndarray,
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
            for b in range(right_starts[r], right_starts[r + 1]):
                i, j = position[left_columns[a]], position[right_columns[b]]
                i, j = max(i, j), min(i, j)
                if j >= split:
                    element = tail[j - split, i - split]
                elif i == j:
                    element = diagonal[j]
                else:
                    low, high = starts[j], starts[j + 1] - 1
                    while low < high:
                        middle = (low + high) >> 1
                        low, high = (middle + 1, high) if rows[middle] < i else (low, middle)
                    element = off[low] if low == high and rows[low] == i else np.nan
                out[r] += left_values[a] * element * right_values[b]
    return out
