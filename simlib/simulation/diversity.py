"""Allele frequencies and linkage disequilibrium of packed haplotypes."""

import numpy as np

from simlib.genetics import bits
from simlib.simulation.genome import Genome

LD_DISTANCES = np.array([0.01, 0.03, 0.1, 0.3, 1, 3, 10]) / 100  # Morgans


def frequencies(haplotypes: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The frequency of allele 1 at these bits."""
    return bits.column_counts(haplotypes)[columns] / len(haplotypes)


def minor_frequencies(genome: Genome, haplotypes: np.ndarray) -> np.ndarray:
    """At each whole locus: of all alleles but the commonest."""
    p, first = frequencies(haplotypes, genome.columns), genome.first_bits
    return np.minimum(np.add.reduceat(p, first), 1 - np.maximum.reduceat(p, first)).round(12)


def homozygosity(genome: Genome, haplotypes: np.ndarray) -> np.ndarray:
    """Of each animal, at the SNP."""
    first, bit_count, counts = genome.take(~genome.is_qtl).first_bits, genome.snps, []
    for snps in np.split(haplotypes[:, : genome.snp_words], range(64, len(haplotypes), 64)):  # fit the cache
        differing = snps[0::2] ^ snps[1::2]
        if len(first) < bit_count:
            differing = np.maximum.reduceat(bits.unpack(differing, bit_count), first, axis=1)
        counts.append(bits.row_counts(differing))
    return 1 - np.concatenate(counts) / max(len(first), 1)


def ld_decay(
    haplotypes: np.ndarray, columns: np.ndarray, places: np.ndarray, pairs: int = 5000
) -> np.ndarray:
    """Pooled r2, sum(D^2) / sum(p(1-p)q(1-q)), of loci within a tenth of each of LD_DISTANCES.

    The loci lie at the bits `columns` and at `places` on the map. A distance with no pair gives NaN.
    """
    by_locus = bits.transpose(haplotypes, 64 * haplotypes.shape[1])[columns]
    p = bits.row_counts(by_locus) / len(haplotypes)
    decay = np.full(len(LD_DISTANCES), np.nan)
    for k, distance in enumerate(LD_DISTANCES):
        start, stop = (np.searchsorted(places, places + share * distance) for share in (0.9, 1.1))
        a = np.flatnonzero(stop > start)
        a = a[:: max(1, len(a) // pairs)]
        b = start[a] + a % (stop - start)[a]
        d = bits.row_counts(by_locus[a] & by_locus[b]) / len(haplotypes) - p[a] * p[b]
        if (variance := np.sum(p[a] * (1 - p[a]) * p[b] * (1 - p[b]))) > 0:
            decay[k] = np.sum(d**2) / variance
    return decay
