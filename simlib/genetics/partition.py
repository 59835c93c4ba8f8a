"""The pedigree's relationships between the genotyped animals (block 2) and the others (block 1)."""

from functools import cached_property

import numpy as np
import pandas as pd
import scipy.sparse as sp

from simlib.errors import InputError
from simlib.genetics.pedigree import Pedigree
from simlib.numerics.factor import Factor, SelectedInverse
from simlib.numerics.simd import LANES


class Partition:
    """All that needs the inverse of A22, from the sparse inverse of A. Arrays are animals by columns."""

    def __init__(self, pedigree: Pedigree, genotyped_ids: np.ndarray) -> None:
        self.pedigree, self.genotyped = pedigree, pd.Index(pedigree.ids).get_indexer(genotyped_ids)
        if (self.genotyped < 0).any():
            stranger = genotyped_ids[self.genotyped.argmin()]
            raise InputError(f"genotyped animal {stranger!r} is not in the pedigree")
        self.others = np.setdiff1d(np.arange(len(pedigree)), self.genotyped)

    @cached_property
    def link(self) -> sp.csc_array:
        """Block 12 of the inverse of A."""
        return self.pedigree.inverse[self.others][:, self.genotyped].tocsc()

    @cached_property
    def factor(self) -> Factor:
        """Of block 11 of the inverse of A."""
        return Factor(self.pedigree.inverse[self.others][:, self.others])

    @cached_property
    def unexplained(self) -> np.ndarray:
        """Each other animal's variance, given the genotyped animals' values."""
        return SelectedInverse(self.factor).diagonal

    def expected(self, values: np.ndarray) -> np.ndarray:
        """A12 inv(A22) @ values: the others' expected values, given the genotyped animals'."""
        return -self.factor.solve(self.link @ values)

    def a22_solve(self, x: np.ndarray) -> np.ndarray:
        """inv(A22) @ x. A few columns go at a time, since each becomes as long as the pedigree."""
        bands = np.split(x, range(LANES, x.shape[1], LANES), axis=1)
        return self._block_22 @ x + np.hstack([self.link.T @ self.expected(band) for band in bands])

    @cached_property
    def _block_22(self) -> sp.csr_array:
        return self.pedigree.inverse[self.genotyped][:, self.genotyped]
