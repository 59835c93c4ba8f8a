"""Large symmetric matrices, worked on in place."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

_BAND = 256  # rows that are mirrored at a time


class Inverted(NamedTuple):
    """`log_determinant` is that of the matrix before it was inverted."""

    inverse: np.ndarray
    log_determinant: float


def invert(matrix: np.ndarray) -> Inverted:
    """Of a positive definite matrix, of which the upper triangle is read. It may be overwritten."""
    if not matrix.size:
        return Inverted(matrix, 0.0)
    factor, failed = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    log_determinant = 2 * float(np.log(factor.diagonal()).sum())
    return Inverted(mirrored(lapack.dpotri(factor, lower=1, overwrite_c=1)[0].T), log_determinant)


def mirrored(matrix: np.ndarray) -> np.ndarray:
    """The same array, with its upper triangle copied to its lower one."""
    for start in range(0, len(matrix), _BAND):
        band, rest = slice(start, start + _BAND), slice(start + _BAND, None)
        matrix[rest, band] = matrix[band, rest].T
        matrix[band, band] = np.triu(matrix[band, band]) + np.triu(matrix[band, band], 1).T
    return matrix
