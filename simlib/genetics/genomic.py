"""VanRaden's (2008) first genomic relationship matrix, G = Z Z' / (2 sum p q)."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from simlib import threads
from simlib.errors import InputError
from simlib.genetics import bits
from simlib.genetics.bits import popcount
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.genetics.packed_product import CentredGenotypes
from simlib.jit import kernel
from simlib.numerics import product

_TILE = 32


class GenomicRelationship:
    """G at the observed allele frequencies. A missing call counts as the mean."""

    def __init__(self, genotypes: Genotypes) -> None:
        self.genotypes = genotypes
        p = genotypes.frequencies
        self._centre = 2 * p - 1  # of the codes -1, 0, 1
        self.scale = float(2 * (p * (1 - p)).sum())
        if self.scale == 0:
            raise InputError("no SNP varies among the genotyped animals")

    @cached_property
    def z(self) -> CentredGenotypes:
        """The centred genotypes."""
        return CentredGenotypes(self.genotypes)

    def times(self, x: np.ndarray) -> np.ndarray:
        """G @ x, without forming G."""
        return self.z.times(self.z.transposed_times(x) / self.scale)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Columns with covariance G."""
        return self.z.times(rng.standard_normal((self.z.snps, count)) / np.sqrt(self.scale))

    def mean_diagonal(self) -> float:
        """The mean of G's diagonal. The mean of all its elements is zero."""
        squares = (np.array([-1, 0, 1]) - self._centre[:, None]) ** 2
        return float((self.genotypes.tallies[:, :3] * squares).sum() / self.scale / len(self.genotypes))

    def diagonal(self) -> np.ndarray:
        """G's diagonal."""
        squares = (np.array([-1, 0, 1, 0]) - self._centre[:, None]) ** 2 * [1, 1, 1, 0]
        return self.z.row_sums(squares) / self.scale

    def matrix(self) -> np.ndarray:
        """G itself, in double precision, by population counts."""
        one, two, n = self.genotypes.one, self.genotypes.two, len(self.genotypes)
        valid = bits.pack(np.ones((1, len(self._centre)), bool))
        homozygous = ~(one ^ two) & valid
        g = np.empty((n, n))
        threads.spread(lambda top: _agreement(homozygous, two, top, g), range(0, n, _TILE)[::-1])
        if self.genotypes.tallies[:, MISSING].any():
            self._impute(g)
        # With missing calls at the mean, centring the rows and columns is centring each SNP.
        mean = g.mean(axis=1)
        g -= mean
        g -= (mean - mean.mean())[:, None]
        g /= self.scale
        return g

    def _impute(self, g: np.ndarray) -> None:
        """Move the missing calls from code 0 to their SNP's mean."""
        n, (one, two) = len(g), self.genotypes.by_snp()
        affected = np.flatnonzero(self.genotypes.tallies[:, MISSING])
        for snps in np.array_split(affected, -(-len(affected) // 1024)):
            a, b = (bits.unpack(plane[snps], n).view(np.int8) for plane in (one, two))
            filled = (b > a) * self._centre[snps, None]
            product.times(2 * sp.csr_array(filled.T), a + b - 1 + 0.5 * filled, add_to=g)
        _symmetrise(g)


@kernel
def _agreement(homozygous: np.ndarray, two: np.ndarray, top: int, g: np.ndarray) -> None:
    """Products of the codes -1, 0, 1 for one band of rows: alike less opposite homozygotes."""
    bottom = min(top + _TILE, len(g))
    for left in range(0, bottom, _TILE):
        for i in range(top, bottom):
            for j in range(left, min(left + _TILE, i + 1)):
                total = 0
                for w in range(two.shape[1]):
                    both = homozygous[i, w] & homozygous[j, w]
                    total += popcount(both) - 2 * popcount(both & (two[i, w] ^ two[j, w]))
                g[i, j] = g[j, i] = total


@kernel
def _symmetrise(g: np.ndarray) -> None:
    for top in range(0, len(g), _TILE):
        for j in range(min(top + _TILE, len(g))):
            for i in range(max(top, j), min(top + _TILE, len(g))):
                g[i, j] = g[j, i] = 0.5 * (g[i, j] + g[j, i])
