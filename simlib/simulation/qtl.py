"""QTL effects, and the breeding values that they sum to."""

from dataclasses import dataclass

import numpy as np

from simlib.errors import InputError
from simlib.jit import kernel
from simlib.simulation.genome import Genome
from simlib.simulation.trait_design import DefaultTrait

_BLOCK = 4096  # haplotypes whose QTL stay in the cache


def draw_effects(qtl: Genome, design: DefaultTrait, rng: np.random.Generator) -> np.ndarray:
    """Unscaled: of each bit's allele, less that of its locus's first allele."""

    def signed(count: int) -> np.ndarray:
        draw = {
            "gamma": lambda: rng.gamma(design.gamma_shape, size=count),
            "normal": lambda: rng.normal(size=count),
            "uniform": lambda: rng.random(count),
        }
        return draw[design.effects]() * rng.choice([-1.0, 1.0], count)

    effects = signed(qtl.qtl)
    return (
        effects - signed(len(qtl.first_bits))[qtl.whole_loci] if design.effects_per == "allele" else effects
    )


@dataclass(frozen=True, eq=False)
class Architecture:
    """The QTL of additive merits, all of which act on every merit.

    Attributes
    ----------
    columns, effects
        The bit of each QTL, in increasing order; and the effects of one copy of its allele 1, by merit.
    centre
        The base's mean sums of effects.
    """

    columns: np.ndarray
    effects: np.ndarray
    centre: np.ndarray

    @classmethod
    def scaled(
        cls, base: np.ndarray, columns: np.ndarray, effects: np.ndarray, covariance: np.ndarray
    ) -> "Architecture":
        """Mix independent effects, so that the base's breeding values have mean 0 and this covariance."""
        zero = np.zeros(len(covariance))
        if not covariance.any():
            return cls(columns, 0 * effects, zero)
        raw = cls(columns, effects, zero).breeding_values(base)
        found = np.atleast_2d(np.cov(raw.T, bias=True))
        least, *_, most = np.repeat(np.linalg.eigvalsh(found), 2)
        if least <= max(1e-12 * most, (1e-9 * np.abs(effects).max(initial=0)) ** 2):
            raise InputError("genome.qtl: the founders differ at too few QTL; ask for more of them")
        mixing = np.linalg.solve(np.linalg.cholesky(found).T, np.linalg.cholesky(covariance).T)
        return cls(columns, effects @ mixing, raw.mean(axis=0) @ mixing)

    def breeding_values(self, haplotypes: np.ndarray) -> np.ndarray:
        """Animals by merits."""
        sums = np.zeros((len(haplotypes), len(self.centre)))
        if len(self.columns):
            first, last = self.columns[0] // 64, self.columns[-1] // 64
            effects = np.zeros((len(self.centre), 64 * (last + 1 - first)))
            effects[:, self.columns - 64 * first] = self.effects.T
            for start in range(0, len(haplotypes), _BLOCK):
                words = np.ascontiguousarray(haplotypes[start : start + _BLOCK, first : last + 1])
                sums[start : start + _BLOCK] = np.column_stack([_sum_effects(words, own) for own in effects])
        return sums[0::2] + sums[1::2] - self.centre


@kernel
def _sum_effects(words: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """Eight QTL at a time, from a table of the 256 sums that a byte can stand for."""
    sums, table = np.zeros(len(words)), np.zeros((8, 256))
    for word in range(words.shape[1]):
        for byte in range(8):
            for bit in range(8):
                for lower in range(1 << bit):
                    table[byte, lower + (1 << bit)] = table[byte, lower] + effects[64 * word + 8 * byte + bit]
        for row in range(len(words)):
            alleles, total = words[row, word], 0.0
            for byte in range(8):
                total += table[byte, (alleles >> np.uint64(8 * byte)) & np.uint64(255)]
            sums[row] += total
    return sums
