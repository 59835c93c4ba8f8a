"""H, the relationships that join pedigree and genotypes (Legarra et al. 2009)."""

from functools import cached_property

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.linalg import lapack

from simlib.errors import InputError
from simlib.genetics.genomic import GenomicRelationship
from simlib.genetics.genotypes import Genotypes
from simlib.genetics.pedigree import Pedigree
from simlib.numerics import memory
from simlib.numerics.factor import DenseBlock, Factor, SelectedInverse
from simlib.numerics.ordering import eliminate

_DIAGONAL_DRAWS = 1024
_EXPLAINED = np.linspace(0.05, 0.75, 15)  # edges between kinds of ungenotyped animals
MIN_BLEND = 1e-6  # G is singular, so an unblended one gets this much of A22


class SingleStep:
    """H, whose inverse is that of A plus tau inv(G*) - omega inv(A22) in the genotyped block.

    G* is G blended with A22 and then tuned to A22's mean diagonal and overall mean. While omega is 1,
    `times` and `draw` need no dense matrix.
    """

    def __init__(
        self,
        pedigree: Pedigree,
        genotypes: Genotypes,
        *,
        blend: float = 0.05,
        tune: bool = True,
        tau: float = 1.0,
        omega: float = 1.0,
    ) -> None:
        if not (0 <= blend <= 1 and tau > 0):
            raise InputError(f"blend must lie from 0 to 1 and tau above 0; they are {blend:g} and {tau:g}")
        self.pedigree, self.g, self.tau, self.omega = pedigree, GenomicRelationship(genotypes), tau, omega
        self.genotyped = pd.Index(pedigree.ids).get_indexer(genotypes.ids)
        if (self.genotyped < 0).any():
            raise InputError(
                f"genotyped animal {genotypes.ids[self.genotyped.argmin()]!r} is not in the pedigree"
            )
        self.others = np.setdiff1d(np.arange(len(pedigree)), self.genotyped)
        blend, slope, self._shift = max(blend, MIN_BLEND), 1.0, 0.0
        if tune and len(genotypes) > 1:
            n = len(genotypes)
            mean, diagonal = self._a22_times(np.ones((n, 1))).sum() / n**2, self._a22_diagonal().mean()
            blended = (1 - blend) * self.g.mean_diagonal() + blend * (diagonal - mean)
            slope = (diagonal - mean) / blended
            self._shift = mean * (1 - slope * blend)
        self._g_weight, self._a_weight = slope * (1 - blend), slope * blend

    def times(self, x: np.ndarray) -> np.ndarray:
        """H @ x, for animals by columns."""
        link, factor = self._ungenotyped
        own = x[self.others]
        gathered = x[self.genotyped] - link.T @ factor.solve(own)
        y = np.empty_like(x)
        y[self.genotyped] = block = self._h22_times(gathered)
        y[self.others] = factor.solve(own - link @ block)
        return y

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Columns with covariance H."""
        link, factor = self._ungenotyped
        block, u = (
            self._draw_genotyped(rng, count),
            self.pedigree.drop(rng.standard_normal((len(self.pedigree), count))),
        )
        u[self.others] -= factor.solve(link @ (block - u[self.genotyped]))
        u[self.genotyped] = block
        return u

    def sampled_diagonal(self, rng: np.random.Generator) -> np.ndarray:
        """H's diagonal with no dense matrix. Draws give what the genotyped animals explain of the others."""
        (link, factor), out = self._ungenotyped, np.empty(len(self.pedigree))
        out[self.genotyped] = self.genotyped_diagonal()
        out[self.others] = self._unexplained
        for _ in range(_DIAGONAL_DRAWS // 16):
            out[self.others] += (factor.solve(link @ self._draw_genotyped(rng, 16)) ** 2).sum(
                axis=1
            ) / _DIAGONAL_DRAWS
        return out

    @cached_property
    def kinds(self) -> np.ndarray:
        """Groups of animals, numbered from 0, whose uncertainty the genotypes change about alike.

        The ungenotyped are sorted by how much of their variance genotyped relatives explain. The genotyped
        are sorted by their diagonal of G, and by whether they have offspring.
        """
        pedigree, kinds = self.pedigree, np.empty(len(self.pedigree), int)
        explained = 1 - self._unexplained / (1 + pedigree.inbreeding[self.others])
        kinds[self.others] = np.searchsorted(_EXPLAINED, explained)
        own = self.genotyped_diagonal() / self._a22_diagonal()
        parents = np.isin(self.genotyped, np.concatenate([pedigree.sire, pedigree.dam]))
        rank = np.searchsorted(np.quantile(own, [0.1, 0.3, 0.5, 0.7, 0.9]), own)
        kinds[self.genotyped] = len(_EXPLAINED) + 1 + 2 * rank + parents
        return kinds

    def blended(self) -> np.ndarray:
        """G*, dense."""
        memory.require(
            24 * len(self.genotyped) ** 2, f"a dense G for {len(self.genotyped):,} genotyped animals"
        )
        g = self.g.matrix()
        g *= self._g_weight
        a22 = self.pedigree.block(self.genotyped)
        a22 *= self._a_weight
        g += a22
        g += self._shift
        return g

    def genotyped_diagonal(self) -> np.ndarray:
        """H's diagonal for the genotyped animals."""
        if self.omega != 1:
            return np.diag(self._h22)
        return (
            self._g_weight * self.g.diagonal() + self._a_weight * self._a22_diagonal() + self._shift
        ) / self.tau

    @cached_property
    def diagonal(self) -> np.ndarray:
        """H's diagonal for all animals, by selected inversion."""
        inverse, last = self.pedigree.inverse, np.isin(np.arange(len(self.pedigree)), self.genotyped)
        block = DenseBlock(self.genotyped, self.inverse_change, np.ones((1, 1)))
        return SelectedInverse(Factor(inverse, eliminate(inverse, last), block)).diagonal

    @cached_property
    def inverse_change(self) -> np.ndarray:
        """What the genotypes add to the genotyped block of A's inverse."""
        return inverse_change(self.blended(), self.a22_inverse(), self.tau, self.omega)

    def a22_inverse(self) -> np.ndarray:
        """The inverse of A22, from the sparse inverse of A."""
        link, factor = self._ungenotyped
        out = self.pedigree.inverse[self.genotyped][:, self.genotyped].toarray()
        for start in range(0, len(out), 32):
            out[start : start + 32] -= (link.T @ factor.solve(link[:, start : start + 32].toarray())).T
        return out

    @cached_property
    def _ungenotyped(self) -> tuple[sp.csc_array, Factor]:
        rows = self.pedigree.inverse[self.others]
        return rows[:, self.genotyped].tocsc(), Factor(rows[:, self.others])

    @cached_property
    def _unexplained(self) -> np.ndarray:
        """Each ungenotyped animal's variance, given the genotyped animals' values."""
        return SelectedInverse(self._ungenotyped[1]).diagonal

    @cached_property
    def _h22(self) -> np.ndarray:
        precision = self.a22_inverse()
        precision += self.inverse_change
        return invert(precision, f"H with omega = {self.omega:g}")

    @cached_property
    def _h22_root(self) -> np.ndarray:
        return np.linalg.cholesky(self._h22)

    def _draw_genotyped(self, rng: np.random.Generator, count: int) -> np.ndarray:
        if self.omega != 1:
            return self._h22_root @ rng.standard_normal((len(self.genotyped), count))
        block = np.sqrt(self._g_weight) * self.g.draw(rng, count)
        polygenes = self.pedigree.drop(rng.standard_normal((len(self.pedigree), count)))
        block += np.sqrt(self._a_weight) * polygenes[self.genotyped]
        return (block + np.sqrt(self._shift) * rng.standard_normal(count)) / np.sqrt(self.tau)

    def _h22_times(self, x: np.ndarray) -> np.ndarray:
        if self.omega != 1:
            return self._h22 @ x
        y = (
            self._g_weight * self.g.times(x)
            + self._a_weight * self._a22_times(x)
            + self._shift * x.sum(axis=0)
        )
        return y / self.tau

    def _a22_times(self, x: np.ndarray) -> np.ndarray:
        spread = np.zeros((len(self.pedigree), x.shape[1]))
        spread[self.genotyped] = x
        return self.pedigree.times(spread)[self.genotyped]

    def _a22_diagonal(self) -> np.ndarray:
        return 1 + self.pedigree.inbreeding[self.genotyped]


def inverse_change(g: np.ndarray, a22_inverse: np.ndarray, tau: float, omega: float) -> np.ndarray:
    """tau inv(G) - omega inv(A22). Both matrices are overwritten."""
    change = invert(g, "G")
    change *= tau
    a22_inverse *= omega
    change -= a22_inverse
    return change


def invert(matrix: np.ndarray, name: str) -> np.ndarray:
    """The inverse of a positive definite matrix, in place."""
    factor, failed = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1)
    if failed:
        raise InputError(f"{name} is not positive definite: raise the blend, or lower omega")
    inverse = lapack.dpotri(factor, lower=1, overwrite_c=1)[0].T
    for start in range(0, len(inverse), 256):
        stop = start + 256
        inverse[stop:, start:stop] = inverse[start:stop, stop:].T
        inverse[start:stop, start:stop] += np.triu(inverse[start:stop, start:stop], 1).T
    return inverse
