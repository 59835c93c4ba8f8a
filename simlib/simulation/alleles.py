"""Alleles at the start of the history, and loci that have several. Such a locus is a byte of a haplotype."""

from collections.abc import Callable

import numpy as np

from simlib.genetics import bits
from simlib.simulation.design import SimulationDesign
from simlib.simulation.genome import Genome

LABELS = 256  # of the alleles of one locus, from which a new allele takes any that no first allele has
Streams = Callable[[str], np.random.Generator]


def start_frequencies(design: SimulationDesign, genome: Genome, stream: Streams, once: Streams) -> np.ndarray:
    """Loci by alleles, in generation 0. `once` gives the random numbers that all replicates share."""
    loci, past = design.genome, design.history
    counts, draws = (
        {"random": stream(purpose), "random_once": once(purpose)} for purpose in ("alleles", "frequencies")
    )
    start = np.zeros((len(genome.is_qtl), max(2, *loci.snp_alleles, *loci.qtl_alleles)))
    for chosen, choices, how, kind in (
        (~genome.is_qtl, loci.snp_alleles, loci.snp_allele_draw, past.snp_frequencies),
        (genome.is_qtl, loci.qtl_alleles, loci.qtl_allele_draw, past.qtl_frequencies),
    ):
        own = frequencies(counts[how].choice(choices, chosen.sum()), past.frequencies_per, draws.get(kind))
        start[chosen, : own.shape[1]] = own
    return start


def frequencies(counts: np.ndarray, per: str, rng: np.random.Generator | None) -> np.ndarray:
    """Of loci with so many alleles. They are equal without `rng`, and else as `history.frequencies_per`."""
    exists = np.arange(counts.max(initial=2)) < counts[:, None]
    if rng is None:
        weights = 1.0 * exists
    elif per == "allele":
        weights = exists * (1 - rng.random(exists.shape))
    else:  # the gaps between uniform cuts
        cuts = np.sort(np.where(exists[:, 1:], 1 - rng.random(exists[:, 1:].shape), 1), axis=1)
        weights = np.diff(cuts, prepend=0, append=1, axis=1)
    return weights / weights.sum(axis=1, keepdims=True)


def drawn(count: int, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Haplotypes with independent alleles at these frequencies, as words."""
    labels = np.zeros((count, -(-len(start) // 8) * 8), np.uint8)
    for locus, own in enumerate(start):
        labels[:, locus] = rng.choice(len(own), count, p=own)
    return labels.view(np.uint64)


def mutate(
    rates: np.ndarray,
    renews: np.ndarray,
    counts: np.ndarray,
    rng: np.random.Generator,
    haplotypes: np.ndarray,
    span: float,
) -> None:
    """Over `span` generations. A locus that `renews` gets a new allele, and any other one of its `counts`."""
    labels = haplotypes.view(np.uint8)
    loci = np.repeat(np.arange(len(rates)), rng.poisson(rates * span * len(labels)))
    rows, known = rng.integers(len(labels), size=len(loci)), counts[loci]
    another = (labels[rows, loci] + rng.integers(1, np.maximum(known, 2))) % known
    labels[rows, loci] = np.where(renews[loci], rng.integers(known, LABELS), another)


def as_bits(haplotypes: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many bits each locus takes, and for each bit the haplotypes that have it.

    A locus has one for each allele but its first. The first alleles keep their numbers even if they are lost.
    """
    by_locus, rows = haplotypes.view(np.uint8).T[: len(counts)], []
    for labels, count in zip(np.ascontiguousarray(by_locus), counts, strict=True):
        present = np.flatnonzero((np.bincount(labels, minlength=LABELS) > 0) | (np.arange(LABELS) < count))
        rows.append(bits.pack(labels == (present[1:, None] if len(present) > 1 else np.array([[1]]))))
    return np.array(list(map(len, rows))), np.vstack(rows)
