"""VanRaden's (2008) first genomic relationship matrix, G = Z Z' / (2 sum p q)."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from simlib import threads
from simlib.errors import InputError
from simlib.genetics import bits
from simlib.genetics.bits import popcount
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.genetics.packed_product import CentredGenotypes
from simlib.jit import kernel
from simlib.numerics.product import add_product, times

_TILE = 32


class Centring(NamedTuple):
    """The calls M become M - populations @ weights' @ M. Both arrays are animals by base populations.

    `frequencies` holds the weights of the animals in the allele frequencies that scale G.
    """

    populations: np.ndarray
    weights: np.ndarray
    frequencies: np.ndarray

    @classmethod
    def observed(cls, animals: int) -> "Centring":
        """On the genotyped animals' own allele frequencies."""
        mean = np.full((animals, 1), 1 / animals)
        return cls(np.ones((animals, 1)), mean, mean)

    @classmethod
    def half(cls, animals: int) -> "Centring":
        """On frequencies of one half, as metafounders need."""
        return cls(np.empty((animals, 0)), np.empty((animals, 0)), np.zeros((animals, 1)))


class GenomicRelationship:
    """G, at the observed allele frequencies unless a centring is given. A missing call counts as the mean."""

    def __init__(self, genotypes: Genotypes, centring: Centring | None = None) -> None:
        self.genotypes, self._centring = genotypes, centring or Centring.observed(len(genotypes))
        self._mean = 2 * genotypes.frequencies - 1  # of the codes -1, 0, 1
        centre = self._mean if centring is None else self.summed_calls(centring.frequencies).clip(-1, 1)
        self.scale = float((1 - centre**2).sum() / 2)
        if self.scale == 0 or (np.abs(self._mean) == 1).all():
            raise InputError("no SNP varies among the genotyped animals")

    @cached_property
    def z(self) -> CentredGenotypes:
        """The genotypes, centred on their observed means."""
        return CentredGenotypes(self.genotypes)

    def summed_calls(self, weights: np.ndarray) -> np.ndarray:
        """M' @ weights, for the codes -1, 0, 1 and animals by columns."""
        return self.z.transposed_times(weights) + np.outer(self._mean, weights.sum(axis=0))

    def times(self, x: np.ndarray) -> np.ndarray:
        """G @ x, without forming G."""
        return self._genomic_values(self.snp_effects(x))

    def snp_effects(self, x: np.ndarray) -> np.ndarray:
        """Those whose genomic values are G @ x."""
        populations, weights, _ = self._centring
        return self.summed_calls(x - weights @ (populations.T @ x)) / self.scale

    def base_values(self, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The genomic values are z @ effects, plus the first of these, less `populations` @ the second."""
        mean = self._mean @ effects
        return mean, self._centring.weights.T @ (self.z.times(effects) + mean)

    def recentred(self, codes: np.ndarray) -> np.ndarray:
        """Dense columns of the codes -1, 0, 1, centred as in G."""
        return codes - self._centring.populations @ (self._centring.weights.T @ codes)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Columns with covariance G."""
        return self._genomic_values(rng.standard_normal((self.z.snps, count)) / np.sqrt(self.scale))

    def observed_mean_diagonal(self) -> float:
        """The mean of G's diagonal at the observed frequencies, where the mean of all elements is zero."""
        squares = (np.array([-1, 0, 1]) - self._mean[:, None]) ** 2
        return float((self.genotypes.tallies[:, :3] * squares).sum() / self.scale / len(self.genotypes))

    def diagonal(self) -> np.ndarray:
        """G's diagonal."""
        populations, weights, _ = self._centring
        squares = (np.array([-1, 0, 1, 0]) - self._mean[:, None]) ** 2 * [1, 1, 1, 0]
        # An animal's centred calls are its row of z plus `shares` times these shifts.
        shifts = np.column_stack([self._mean, -self.summed_calls(weights)])
        shares = np.column_stack([np.ones(len(populations)), populations])
        change = ((2 * self.z.times(shifts) + shares @ (shifts.T @ shifts)) * shares).sum(axis=1)
        return (self.z.row_sums(squares) + change) / self.scale

    def matrix(self) -> np.ndarray:
        """G itself, in double precision, by population counts."""
        one, two, n = self.genotypes.one, self.genotypes.two, len(self.genotypes)
        valid = bits.pack(np.ones((1, len(self._mean)), bool))
        homozygous = ~(one ^ two) & valid
        g = np.empty((n, n))
        threads.spread(lambda top: _agreement(homozygous, two, top, g), range(0, n, _TILE)[::-1])
        if self.genotypes.tallies[:, MISSING].any():
            self._impute(g)
        # Centring the rows and the columns of M M' is centring each SNP.
        populations, weights, _ = self._centring
        add_product(g, populations, -weights.T @ g)
        add_product(g, g @ weights, -populations.T)
        g /= self.scale
        return g

    def _genomic_values(self, effects: np.ndarray) -> np.ndarray:
        populations, weights, _ = self._centring
        values = self.z.times(effects) + self._mean @ effects
        return values - populations @ (weights.T @ values)

    def _impute(self, g: np.ndarray) -> None:
        """Move the missing calls from code 0 to their SNP's mean."""
        n, (one, two) = len(g), self.genotypes.by_snp()
        affected = np.flatnonzero(self.genotypes.tallies[:, MISSING])
        for snps in np.array_split(affected, -(-len(affected) // 1024)):
            a, b = (bits.unpack(plane[snps], n).view(np.int8) for plane in (one, two))
            filled = (b > a) * self._mean[snps, None]
            times(2 * sp.csr_array(filled.T), a + b - 1 + 0.5 * filled, add_to=g)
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
