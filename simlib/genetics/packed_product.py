"""Products with the centred genotypes Z, straight from two bits per call.

One byte holds four calls, as digits in base 3, or in base 4 if any call is missing. For each byte position a
table lists what every byte value adds to the product, for 16 columns at once, so one lookup replaces 64
multiplications.
"""

import numpy as np

from simlib import threads
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.jit import kernel
from simlib.numerics import memory
from simlib.numerics.simd import LANES, TABLE_ROWS, add_lookups, aligned, combine_rows

_BLOCK = 16_384  # rows that share one filling of the tables


class CentredGenotypes:
    """Z: allele counts less twice the observed frequency, with missing calls at zero. Single precision."""

    def __init__(self, genotypes: Genotypes) -> None:
        self.animals, self.snps = genotypes.shape
        memory.require(0.75 * self.animals * self.snps, f"multiplying by {self.animals:,} genotypes")
        self._centre = 2 * genotypes.frequencies - 1  # of the codes -1, 0, 1
        self._complete = not genotypes.tallies[:, MISSING].any()
        self._base = 3 if self._complete else 4
        self._by_animal = self._codes(genotypes.one, genotypes.two)
        self._by_snp = self._codes(*genotypes.by_snp())

    def times(self, effects: np.ndarray) -> np.ndarray:
        """Z @ effects, for SNP by columns."""
        values = (np.array([-1, 0, 1, 0]) - self._centre[:, None]) * [1, 1, 1, 0]
        return self.weighted_sums(values, effects)

    def transposed_times(self, x: np.ndarray) -> np.ndarray:
        """Z' @ x, for animals by columns."""
        called = x.sum(axis=0)
        if not self._complete:
            called = called - self._product(self._by_snp, np.array([0, 0, 0, 1]), x)
        return self._product(self._by_snp, np.array([-1, 0, 1, 0]), x) - self._centre[:, None] * called

    def row_sums(self, values: np.ndarray) -> np.ndarray:
        """For each animal, the sum over SNP of values[SNP, call]."""
        return self.weighted_sums(values, np.ones((self.snps, 1)))[:, 0]

    def weighted_sums(self, values: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """For each animal and column, the sum over SNP of values[SNP, call] * effects[SNP, column]."""
        return self._product(self._by_animal, values, effects)

    def _codes(self, one: np.ndarray, two: np.ndarray) -> np.ndarray:
        """Words of 32 calls, as groups of columns by rows."""
        codes = np.empty((2 * one.shape[1], len(one)), np.uint64)  # numpy's memory comes in huge pages
        _recode(one, two, np.uint64(self._base), codes)
        return codes

    def _product(self, codes: np.ndarray, values: np.ndarray, x: np.ndarray) -> np.ndarray:
        rows = codes.shape[1]
        worth = np.zeros((32 * len(codes), 4), np.float32)
        worth[: len(x)] = values
        out = np.empty((rows, x.shape[1]))
        blocks = 2 * -(-rows // (2 * _BLOCK))
        edges = np.linspace(0, rows, blocks + 1).astype(int)
        for start in range(0, x.shape[1], LANES):
            width = min(LANES, x.shape[1] - start)
            padded = np.zeros((len(worth), LANES), np.float32)
            padded[: len(x), :width] = x[:, start : start + width]

            def work(block: int, padded: np.ndarray = padded) -> np.ndarray:
                sums = aligned(edges[block + 1] - edges[block], LANES)
                _accumulate(
                    codes, edges[block], worth, padded, self._base, aligned(8 * TABLE_ROWS, LANES), sums
                )
                return sums

            out[:, start : start + width] = np.vstack(threads.spread(work, range(blocks)))[:, :width]
        return out


@kernel
def _digits(word: np.uint64, base: np.uint64) -> np.uint64:
    """The eight low nibbles, one in each byte, with their bits read as digits in `base`."""
    word &= np.uint64(0xFFFFFFFF)
    word = (word | word << np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
    word = (word | word << np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
    word |= word << np.uint64(4)
    number = np.uint64(0)
    for bit in range(3, -1, -1):
        number = number * base + (word >> np.uint64(bit) & np.uint64(0x0101010101010101))
    return number


@kernel
def _recode(one: np.ndarray, two: np.ndarray, base: np.uint64, codes: np.ndarray) -> None:
    odd, high = np.empty((2, 256), np.uint64)  # a piece of one column, so that its digits vectorise
    for top in range(0, len(one), len(odd)):
        rows = min(len(odd), len(one) - top)
        for w in range(one.shape[1]):
            for i in range(rows):
                odd[i], high[i] = one[top + i, w] ^ two[top + i, w], two[top + i, w]
            for half in range(2):
                shift, out = np.uint64(32 * half), codes[2 * w + half, top : top + rows]
                for i in range(rows):
                    out[i] = _digits(odd[i] >> shift, base) + np.uint64(2) * _digits(high[i] >> shift, base)


@kernel
def _accumulate(
    codes: np.ndarray,
    first: int,
    worth: np.ndarray,
    x: np.ndarray,
    base: int,
    tables: np.ndarray,
    sums: np.ndarray,
) -> None:
    pairs = np.empty((32, LANES), np.float32)  # what each of a byte's two pairs of calls can add
    one = np.float32(base > 0)
    for group in range(len(codes)):
        for k in range(8):
            for half in range(2):
                j = 32 * group + 4 * k + 2 * half
                for b in range(base):
                    for a in range(base):
                        combine_rows(
                            pairs, 16 * half + base * b + a, worth[j, a], worth[j + 1, b], x, j, j + 1
                        )
            for high in range(base * base):
                for low in range(base * base):
                    combine_rows(
                        tables, k * TABLE_ROWS + base * base * high + low, 1.0, 1.0, pairs, low, 16 + high
                    )
        words = codes[group, first : first + len(sums)]
        for i in range(len(sums)):
            add_lookups(sums, i, tables, words[i], one)
