from functools import cache

import numpy as np
import pytest

from simlib.genetics import bits
from simlib.simulation.diversity import LD_DISTANCES, frequencies, ld_decay
from simlib.simulation.genome import Genome
from simlib.simulation.history import rescaled_steps, simulate_history
from simlib.simulation.theory import expected_heterozygosity, expected_ld, sizes_by_generation

SIZES, MUTATION, REPLICATES = sizes_by_generation([(0, 2500), (150, 600), (160, 200)]), 5e-4, 20


@cache
def diversity(engine):
    """Mean and standard error of the heterozygosity, then of the LD at each distance."""
    rows = []
    for rng in np.random.default_rng(len(engine)).spawn(REPLICATES):
        genome = Genome.random([0.25], 1000, 1, rng)
        haplotypes = simulate_history(genome, SIZES, MUTATION, engine, rng)
        assert len(haplotypes) == 2 * SIZES[-1]
        p = frequencies(haplotypes, genome.columns)
        rows.append([np.mean(2 * p * (1 - p)), *ld_decay(haplotypes, genome.columns, genome.places)])
    return np.mean(rows, axis=0), np.std(rows, axis=0, ddof=1) / np.sqrt(REPLICATES)


@pytest.mark.parametrize("engine", ["exact", "rescaled", "coalescent"])
def test_heterozygosity_and_ld_follow_theory(engine):
    mean, error = diversity(engine)
    theory = [
        expected_heterozygosity(SIZES, MUTATION),
        *(expected_ld(SIZES, MUTATION, d) for d in LD_DISTANCES),
    ]
    assert np.all(error < 0.05 * mean)
    assert np.all(np.abs(mean - theory) < 4 * error)


@pytest.mark.parametrize("engine", ["rescaled", "coalescent"])
def test_engines_agree_with_the_exact_one(engine):
    (mean, error), (exact, exact_error) = diversity(engine), diversity("exact")
    assert np.all(np.abs(mean - exact) < 4 * np.hypot(error, exact_error))


def test_rescaling_keeps_the_drift_the_time_and_a_bottleneck():
    sizes = sizes_by_generation(
        [(0, 50_000), (499, 20_000), (500, 30), (502, 30), (503, 20_000), (1000, 5000)]
    )
    steps = rescaled_steps(sizes)
    assert len(steps) < 100
    assert sum(1 / step.size for step in steps) == pytest.approx(sum(1 / size for size in sizes), rel=1e-3)
    assert sum(step.span for step in steps) == pytest.approx(len(sizes))
    assert [step.size for step in steps].count(30) == 3
    assert [(step.size, step.span) for step in steps[-10:]] == [(size, 1) for size in sizes[-10:]]


def test_theory_meets_the_closed_forms():
    assert sizes_by_generation([(0, 100), (4, 20), (5, 50)]) == [100, 80, 60, 40, 20, 50]
    assert expected_heterozygosity([50] * 30, 0) == pytest.approx(0.5 * 0.99**30)
    rho = 4 * 1000 * 0.002  # Ohta and Kimura (1971)
    assert expected_ld([1000] * 30_000, 1e-9, 0.002) == pytest.approx(
        (10 + rho) / (22 + 13 * rho + rho**2), rel=0.03
    )


def test_ld_of_two_loci_is_their_squared_correlation():
    alleles = np.array([[1, 1], [1, 1], [1, 0], [0, 0], [0, 0]], bool)
    decay = ld_decay(bits.pack(alleles), np.arange(2), np.array([0, LD_DISTANCES[2]]))
    assert decay[2] == pytest.approx(np.corrcoef(alleles.T)[0, 1] ** 2)
    assert np.isnan(np.delete(decay, 2)).all()


@pytest.mark.parametrize("engine", ["exact", "coalescent"])
def test_each_pair_of_neighbours_recombines_by_its_own_distance(engine):
    """Three loci to a chromosome: the first two a Morgan apart, and the last two nearly together."""
    morgans, sizes = np.array([0, 1, 1.0001]), [50] * 40
    genome = Genome(np.repeat(np.arange(300), 3), np.tile(morgans, 300), np.arange(900) == 899)
    haplotypes = simulate_history(genome, sizes, 0, engine, np.random.default_rng(1))
    alleles = bits.unpack(haplotypes, 64 * haplotypes.shape[1])[:, genome.columns].reshape(100, 300, 3)
    centred, variances = alleles - alleles.mean(axis=0), alleles.var(axis=0)
    for k, distance in enumerate(np.diff(morgans)):
        squares = (centred[..., k] * centred[..., k + 1]).mean(axis=0) ** 2
        found = squares.sum() / (variances[:, k] * variances[:, k + 1]).sum()
        assert found == pytest.approx(expected_ld(sizes, 0, distance), rel=4 * np.sqrt(2 / 300))
