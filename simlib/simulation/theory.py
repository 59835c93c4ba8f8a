"""What drift, mutation and recombination are expected to leave. Plain Python, so quick to import."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import exp


def sizes_by_generation(points: Sequence[tuple[int, int]]) -> list[int]:
    """The size of every generation, linear between the (generation, size) points."""
    sizes = [points[0][1]]
    for (start, first), (stop, last) in pairwise(points):
        sizes += [round(first + (last - first) * t / (stop - start)) for t in range(1, stop - start + 1)]
    return sizes


def expected_heterozygosity(sizes: Sequence[int], mutation_rate: float) -> float:
    """Mean 2pq in the last generation, from frequencies of one half."""
    return list(heterozygosities(sizes, mutation_rate, 0.5))[-1]


def heterozygosities(
    sizes: Sequence[int], mutation_rate: float, start: float, alleles: float = 2
) -> Iterator[float]:
    """The mean in each generation, with mutation among so many alleles, which may be infinitely many."""
    most, heterozygosity = 1 - 1 / alleles, start
    kept = exp(-2 * mutation_rate / most) if most else 1
    for size in sizes:
        heterozygosity = (kept * heterozygosity + (1 - kept) * most) * (1 - 0.5 / size)
        yield heterozygosity


def expected_ld(sizes: Sequence[int], mutation_rate: float, morgans: float) -> float:
    """E[D^2] / E[p(1-p)q(1-q)] in the last generation, from Hill and Robertson's (1968) three moments."""
    c, kept = (1 - exp(-2 * morgans)) / 2, exp(-4 * mutation_rate)
    gained = (1 - kept) / 4
    d2, dz, pq, both = 0.0, 0.0, 0.25, 0.0625
    for size in sizes:
        d2, dz = d2 * (kept * (1 - c)) ** 2, dz * kept**2 * (1 - c)
        pq, both = kept * pq + gained, kept**2 * both + 2 * kept * gained * pq + gained**2
        drift = 0.5 / size
        d2, dz, both, pq = (
            d2 + drift * ((1 + c * c) * both + dz - 3 * d2),
            dz + drift * (4 * d2 - 5 * dz),
            both + drift * (dz - 2 * both),
            pq * (1 - drift),
        )
    return d2 / both
