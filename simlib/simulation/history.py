"""The historical population: random mating, drift and mutation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from simlib import threads
from simlib.errors import InputError
from simlib.genetics import bits
from simlib.numerics import memory
from simlib.simulation import alleles, diversity, meiosis
from simlib.simulation.design import SimulationDesign
from simlib.simulation.genome import Genome
from simlib.simulation.genome_design import HistoryDesign

# A rescaled step covers at most this share of its age, and holds at least this many animals.
COARSENESS = 0.1
SMALLEST_STEP = 250


@dataclass(frozen=True)
class Step:
    """A simulated generation of `size` animals, `span` real generations after the one before."""

    size: int
    span: float


def designed_history(
    design: SimulationDesign,
    stream: Callable[[str], np.random.Generator],
    once: Callable[[str], np.random.Generator],
) -> tuple[Genome, np.ndarray]:
    """The genome, and the haplotypes of the last generation.

    `stream` gives this replicate's random numbers for a purpose, and `once` those that all replicates share.
    """
    past, sizes = design.history, design.history.effective_sizes
    loci = design.genome.snps + design.genome.qtl
    largest = max(step.size for step in _STEPS.get(past.engine, rescaled_steps)(sizes))
    width = 8 if design.has_several_alleles else 1  # bits to a locus
    memory.require(
        width * ((100 + sizes[-1]) * loci + (64 + loci / len(design.genome.karyotype)) * largest),
        f"a history of {max(sizes):,} animals (history.sizes) and {loci:,} loci (genome.snps, genome.qtl)",
    )
    genome = Genome.laid_out(design.genome, stream("genome"), once("genome"))
    start = alleles.start_frequencies(design, genome, stream, once)
    rates, renews = (np.take(pair, 1 * genome.is_qtl) for pair in (past.mutation_rates, past.new_alleles))
    if design.has_several_alleles:
        steps = _STEPS[past.engine](sizes)
        genome, haplotypes = _history_of_alleles(genome, steps, rates, renews, start, stream("history"))
    else:
        haplotypes = simulate_history(genome, sizes, rates, past.engine, stream("history"), start[:, 1])
    if past.kept_maf is past.kept_snps is past.kept_qtl is None:
        return genome, haplotypes
    kept = _kept(past, genome, haplotypes, stream("kept loci"))
    columns = (genome.columns[kept & kind] for kind in (~genome.is_qtl, genome.is_qtl))
    return genome.take(kept), np.hstack([bits.take_columns(haplotypes, each) for each in columns])


def _kept(
    past: HistoryDesign, genome: Genome, haplotypes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    kept = diversity.minor_frequencies(genome, haplotypes) > (-1 if past.kept_maf is None else past.kept_maf)
    is_qtl = genome.is_qtl[genome.first_bits]
    for name, kind, wanted in (("snps", ~is_qtl, past.kept_snps), ("qtl", is_qtl, past.kept_qtl)):
        found = np.flatnonzero(kept & kind)
        if len(found) < (wanted or kind.any()):
            raise InputError(
                f"history.kept_maf leaves only {len(found)} of genome.{name}: raise that, or lower "
                f"history.kept_maf or history.kept_{name}"
            )
        if wanted is not None:
            kept[rng.permutation(found)[wanted:]] = False
    return kept[genome.whole_loci]


def simulate_history(
    genome: Genome,
    sizes: Sequence[int],
    mutation_rate: float | np.ndarray,
    engine: str,
    rng: np.random.Generator,
    start: float | np.ndarray = 0.5,
) -> np.ndarray:
    """The haplotypes of the last of the generations whose sizes are given.

    `engine` is "exact" (every animal), "rescaled" (see `rescaled_steps`) or "coalescent" (msprime).
    The mutation rate and the frequency at the `start` may differ by locus.
    """
    chromosome: Callable[..., np.ndarray]
    if engine == "coalescent":
        from simlib.simulation.coalescent import coalescent_chromosome

        chromosome = partial(coalescent_chromosome, sizes)
    else:
        chromosome = partial(_forward_chromosome, _STEPS[engine](sizes))
    tasks = _by_chromosome(genome, (mutation_rate, start), rng)
    by_locus = np.vstack(threads.spread(lambda task: bits.transpose(chromosome(*task), len(task[0])), tasks))
    return _haplotypes(genome, by_locus, 2 * sizes[-1])


def _history_of_alleles(
    genome: Genome,
    steps: list[Step],
    rates: np.ndarray,
    renews: np.ndarray,
    start: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Genome, np.ndarray]:
    """For loci of any number of alleles. Each is a byte meanwhile, and a bit for each allele at the end."""

    def chromosome(task: tuple) -> tuple[np.ndarray, np.ndarray]:
        morgans, rates, renews, start, rng = task
        counts = (start > 0).sum(axis=1)
        mutate = partial(alleles.mutate, rates, renews, counts, rng)
        last = _drift(alleles.drawn(2 * steps[0].size, start, rng), steps, np.repeat(morgans, 8), mutate, rng)
        return alleles.as_bits(last, counts)

    parts = threads.spread(chromosome, _by_chromosome(genome, (rates, renews, start), rng))
    widths, by_locus = map(np.concatenate, zip(*parts, strict=True))
    loci = np.repeat(np.arange(len(widths)), widths)
    genome = replace(genome.take(loci), allele=1 + np.arange(len(loci)) - (widths.cumsum() - widths)[loci])
    return genome, _haplotypes(genome, by_locus, 2 * steps[-1].size)


def _by_chromosome(genome: Genome, values: tuple, rng: np.random.Generator) -> Iterator[tuple]:
    """Each one's map, its part of these values of the loci, and its own random numbers."""
    ends = np.cumsum([len(positions) for positions in genome.maps])
    parts = (np.split(np.full(ends[-1], each) if np.isscalar(each) else each, ends[:-1]) for each in values)
    return zip(genome.maps, *parts, rng.spawn(len(genome.maps)), strict=True)


def _haplotypes(genome: Genome, by_locus: np.ndarray, count: int) -> np.ndarray:
    return np.hstack([bits.transpose(by_locus[loci], count) for loci in (~genome.is_qtl, genome.is_qtl)])


def exact_steps(sizes: Sequence[int]) -> list[Step]:
    """One step for each generation."""
    return [Step(size, 1.0) for size in sizes]


def rescaled_steps(sizes: Sequence[int]) -> list[Step]:
    """Merge old generations into few small ones that drift as much.

    LD made t generations ago survives only over about 1 / t Morgans, so a step may be as coarse as a fixed
    share of its age. Each step stands at the drift-weighted mean age of its generations, which makes the
    error second order. Recent and small generations stay exact.
    """
    drift = 1 / np.array(sizes[::-1], float)
    merged, ages, age = [], [], 0
    while age < len(drift):
        summed = np.cumsum(drift[age : age + max(1, int(COARSENESS * age))])
        width = max(1, int(np.sum(summed <= 1 / SMALLEST_STEP)))
        merged.append(round(1 / summed[width - 1]))
        ages.append(age + np.average(np.arange(width), weights=drift[age : age + width]))
        age += width
    spans = np.diff(ages, append=len(drift))
    return [Step(size, float(span)) for size, span in zip(merged[::-1], spans[::-1], strict=True)]


_STEPS = {"exact": exact_steps, "rescaled": rescaled_steps}


def _forward_chromosome(
    steps: list[Step], morgans: np.ndarray, rates: np.ndarray, start: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    classes = [(np.flatnonzero(rates == rate), rate) for rate in np.unique(rates)]

    def mutate(young: np.ndarray, span: float) -> None:
        for columns, rate in classes:
            meiosis.mutate(young, columns, rate * span, rng)

    return _drift(meiosis.random_haplotypes(2 * steps[0].size, start, rng), steps, morgans, mutate, rng)


def _drift(
    current: np.ndarray,
    steps: list[Step],
    morgans: np.ndarray,
    mutate: Callable[[np.ndarray, float], None],
    rng: np.random.Generator,
) -> np.ndarray:
    for step in steps[1:]:
        parents = rng.integers(len(current) // 2, size=2 * step.size)
        young = np.zeros((len(parents), current.shape[1]), np.uint64)
        meiosis.recombine(current, parents, step.span == 1, morgans * step.span, young, rng)
        mutate(young, step.span)
        current = young
    return current
