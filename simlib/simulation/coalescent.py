"""The same history, traced backwards by msprime."""

from collections.abc import Sequence

import msprime
import numpy as np

from simlib.jit import kernel
from simlib.simulation.meiosis import copy_bits, flip, random_haplotypes

# The sample is the whole population, which the continuous-time coalescent fits badly at first.
DISCRETE_GENERATIONS = 20


def coalescent_chromosome(
    sizes: Sequence[int], morgans: np.ndarray, rates: np.ndarray, start: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Trace the ancestry to generation 0, give the ancestors random alleles, and drop those back down."""
    loci, backwards = len(morgans), sizes[::-1]
    if len(sizes) == 1:
        return random_haplotypes(2 * sizes[0], start, rng)
    demography = msprime.Demography()
    demography.add_population(initial_size=backwards[1])
    for age in range(2, len(sizes)):
        if backwards[age] != backwards[age - 1]:
            demography.add_population_parameters_change(time=age - 0.5, initial_size=backwards[age])
    # msprime breaks a link at most once in a meiosis, so the rate is the one that gives Haldane's fraction.
    # The rate at a locus is that of the link before it.
    links = np.append(0, -np.log1p(np.expm1(-2 * np.diff(morgans)) / 2))
    trees = msprime.sim_ancestry(
        sizes[-1],
        demography=demography,
        recombination_rate=msprime.RateMap(position=np.arange(loci + 1), rate=links),
        model=[msprime.DiscreteTimeWrightFisher(duration=DISCRETE_GENERATIONS), msprime.StandardCoalescent()],
        end_time=len(sizes) - 1,
        random_seed=int(rng.integers(1, 2**32)),
    )
    parent, child = trees.edges_parent.astype(np.int64), trees.edges_child.astype(np.int64)
    left, right = trees.edges_left.astype(np.int64), trees.edges_right.astype(np.int64)
    branch = trees.nodes_time[parent] - trees.nodes_time[child]
    edge = np.repeat(np.arange(len(child)), rng.poisson(rates.max() * branch * (right - left)))
    mutated = rng.integers(left[edge], right[edge])
    if rates.min() < rates.max():
        happens = rng.uniform(0, rates.max(), len(edge)) < rates[mutated]
        edge, mutated = edge[happens], mutated[happens]
    nodes = random_haplotypes(trees.num_nodes, start, rng)
    _descend(nodes, parent, child, left, right, np.searchsorted(edge, np.arange(len(child) + 1)), mutated)
    return nodes[trees.samples()]


@kernel
def _descend(
    nodes: np.ndarray,
    parent: np.ndarray,
    child: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    starts: np.ndarray,
    mutated: np.ndarray,
) -> None:
    for e in range(len(parent) - 1, -1, -1):  # edges are sorted by the parent's age
        copy_bits(nodes, parent[e], nodes, child[e], left[e], right[e])
        if starts[e] < starts[e + 1]:
            loci = mutated[starts[e] : starts[e + 1]]
            flip(nodes, np.full(len(loci), child[e]), loci)
