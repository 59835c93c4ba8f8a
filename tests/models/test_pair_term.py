"""EP's missing term against dense algebra and quadrature."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr

from simlib.inference.ep import propagate
from simlib.inference.mixed_model import MixedModel
from simlib.inference.pair_term import PairTerm, unbiased_cube
from simlib.inference.solvers.route import Solver
from simlib.models.spec import Model, Trait
from tests import twins


@pytest.mark.parametrize("trait", [Trait("alive", "binary"), Trait("score", "ordinal")])
def test_close_pairs_give_the_sum_over_all_pairs(trait):
    data = twins.flock(1, size=400, sires=6, snps=50).without_genotypes()
    model = Model("id", (trait,), ("generation",), variances={"genetic": (0.8,)})
    mixed = MixedModel(data, model)
    ep = propagate(Solver(mixed.likelihood, None), mixed.parameters, mixed.parameters.start, 1e-5)

    (x, z), (precision, value) = twins.incidences(data, "generation"), (part.ravel() for part in ep.sites[0])
    solutions, inverse = twins.henderson(x, z, value, 0.8 * twins.relationships(data), np.diag(1 / precision))
    w = np.hstack([x, z])
    covariance, category = w @ inverse @ w.T, data.records[trait.name].to_numpy(int)
    mean, sd = w @ solutions, np.sqrt(np.diag(covariance))
    # The marginal, with the record's site taken out and its true likelihood put in.
    grid, edges = np.linspace(-8, 8, 321)[:, None], ep.values.edges[0]
    eta = mean + sd * grid
    density = np.exp(0.5 * (precision * (eta - value) ** 2 - grid**2))
    density *= ndtr(edges[category + 1] - eta) - ndtr(edges[category] - eta)
    moments = [(density * grid**k).sum(axis=0) / density.sum(axis=0) for k in (1, 2, 3)]
    assert np.abs(moments[0]).max() < 1e-3 and np.abs(moments[1] - 1).max() < 1e-3  # EP's fixed point
    skew = moments[2]
    expected = skew @ np.triu((covariance / np.outer(sd, sd)) ** 3, 1) @ skew / 6

    ours = [PairTerm(MixedModel(data, replace(model, seed=seed)).likelihood).value(ep) for seed in range(5)]
    assert np.mean(ours) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("correlation", [0.1, 0.3, 0.6, 0.9, 1])
def test_the_cube_of_a_correlation_is_estimated_from_16_draws(correlation):
    x, noise = np.random.default_rng(1).standard_normal((2, 400_000, 16))
    y = correlation * x + np.sqrt(1 - correlation**2) * noise
    r = (x * y).sum(axis=1) / np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1))
    cubes = np.column_stack([r, r**3, r**5]) @ unbiased_cube(16)
    error = cubes.std() / np.sqrt(len(r))
    assert cubes.mean() == pytest.approx(correlation**3, abs=0.02 * correlation**3 + 3 * error)
