"""H's dense block of genotyped animals, and what follows from it (equation 23 of docs/derivations.md)."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from simlib.errors import InputError
from simlib.numerics import memory
from simlib.numerics.dense import Inverted, invert, mirrored
from simlib.numerics.factor import Eliminated, SelectedInverse
from simlib.numerics.ordering import eliminate
from simlib.numerics.product import add_product

_ELEMENT_BYTES = 60  # for each element of the sparse columns, with their inverse


class DenseH(NamedTuple):
    """What exact SDs and sampling need of H.

    Attributes
    ----------
    inverse_change
        What the genotypes add to the genotyped block of A's inverse.
    diagonal, log_determinant
        Of H, for all animals.
    genotyped_block
        Of H. It is kept only if omega is not 1, since it is otherwise G* / tau.
    """

    inverse_change: np.ndarray
    diagonal: np.ndarray
    log_determinant: float
    genotyped_block: np.ndarray | None


def dense_h(
    a_inverse: sp.csr_array, genotyped: np.ndarray, g: np.ndarray, tau: float, omega: float
) -> DenseH:
    """From G*, which is overwritten, and its animals' rows in A."""
    reduction, h22 = _Reduction(a_inverse, genotyped), None
    a22_inverse = reduction.a22_inverse()
    g /= tau
    if omega == 1:
        diagonal = reduction.diagonal(g)
    change, log_determinant = _inverted(g, "G")
    if omega != 1:
        h22, of_precision = _inverted(change + (1 - omega) * a22_inverse, f"H with omega = {omega:g}")
        diagonal, log_determinant = reduction.diagonal(h22), -of_precision
    a22_inverse *= omega
    change -= a22_inverse
    return DenseH(change, diagonal, log_determinant + reduction.log_determinant, h22)


def _inverted(matrix: np.ndarray, name: str) -> Inverted:
    try:
        return invert(matrix)
    except np.linalg.LinAlgError:
        raise InputError(f"{name} is not positive definite: raise the blend, or lower omega") from None


class _Reduction:
    """A's inverse, reduced to the genotyped animals and the hubs: those too well linked for sparse columns.

    Attributes
    ----------
    log_determinant
        Of the ungenotyped animals' covariance, given the genotyped animals' values.
    """

    def __init__(self, a_inverse: sp.csr_array, genotyped: np.ndarray) -> None:
        # A tail keeps the order of the rows, so the hubs come first in it.
        self._order = order = np.append(np.setdiff1d(np.arange(a_inverse.shape[0]), genotyped), genotyped)
        ordered = a_inverse[order][:, order]
        elimination = eliminate(ordered, last=np.isin(order, genotyped))
        count = elimination.dense - len(genotyped)
        # The tail, each of its blocks once more, and one more of the hubs' while the diagonal is found.
        memory.require(
            8 * (2 * elimination.dense**2 + count**2) + _ELEMENT_BYTES * len(elimination.rows),
            f"a dense H for {len(genotyped):,} genotyped animals and {count:,} of their relatives",
        )
        self._columns = Eliminated(ordered, elimination)
        self._tail = self._columns.tail
        self._hubs, self._genotyped = slice(count), slice(count, None)
        self._unexplained, of_hubs = invert(self._tail[self._hubs, self._hubs].copy())
        self._regression = -self._unexplained @ self._tail[self._hubs, self._genotyped]
        self.log_determinant = -of_hubs - float(np.log(self._columns.pivots).sum())

    def a22_inverse(self) -> np.ndarray:
        out = self._tail[self._genotyped, self._genotyped].copy()
        add_product(out, self._tail[self._hubs, self._genotyped].T, self._regression)
        return mirrored(out)

    def diagonal(self, h22: np.ndarray) -> np.ndarray:
        """H's, given its genotyped block. H takes the tail's place, so this must be the last call."""
        hubs, genotyped, h = self._hubs, self._genotyped, self._tail
        h[genotyped, genotyped] = h22
        h[hubs, genotyped] = self._regression @ h22
        h[hubs, hubs] = self._unexplained
        h[hubs, hubs] += h[hubs, genotyped] @ self._regression.T
        return SelectedInverse(self._columns, lambda *_: h).diagonal[np.argsort(self._order)]
