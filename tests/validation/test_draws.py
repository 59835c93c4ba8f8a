"""The draws behind the LR statistics' intervals carry the uncertainty of the variances."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.broilers import last_generation
from simlib.inference.mixed_model import MixedModel
from simlib.models.engine import fit_dataset
from simlib.models.spec import Model, Trait
from simlib.validation.evaluation import evaluate
from simlib.validation.lr import lr_statistics
from tests import twins


@pytest.mark.parametrize(
    ("trait", "random"),
    [(Trait("alive", "binary"), ()), (Trait("height"), ("pen",))],
    ids=["binary", "linear"],
)
def test_the_focal_variance_spreads_as_refits_at_other_variances_do(trait, random):
    data = twins.flock(3, size=1000, genotyped=0.01).without_genotypes()
    model = Model("id", (trait,), ("generation",), random=random)
    judged = {"focal": data.pedigree.ids[-1000:], "base": data.pedigree.ids[:1000], "sd": False}
    mixed = MixedModel(data, model)
    estimate = mixed.pedigree_profile.estimate

    def held_at(free):
        covariances = mixed.parameters.values(free).covariances
        variances = {name: (covariances[name].item(),) for name in covariances}
        if trait.is_categorical:
            del variances["residual"]
        return fit_dataset(data, replace(model, variances=variances), **judged).focal[0]

    free, step = estimate.point.free, 0.1
    moves = step * np.linalg.cholesky(estimate.covariance).T
    at_estimate = held_at(free)
    between = sum(((held_at(free + move).variance - at_estimate.variance) / step) ** 2 for move in moves)
    expected = np.sqrt(between + at_estimate.values.var(axis=1).var())
    drawn = fit_dataset(data, model, mixed=mixed, **judged).focal[0].values
    assert drawn.var(axis=1).std() == pytest.approx(expected, rel=2 / np.sqrt(2 * len(drawn)))


def test_thresholds_alone_may_be_uncertain():
    data = twins.flock(1).without_genotypes()
    model = Model("id", (Trait("score", "ordinal"),), ("generation",), variances={"genetic": (0.5,)})
    (draws,) = fit_dataset(data, model, focal=data.pedigree.ids[-60:], base=data.pedigree.ids[:60]).focal
    assert draws.values.var(axis=1).mean() == pytest.approx(draws.variance, rel=0.05)


def test_a_focal_variance_may_be_anything_that_a_weak_genetic_variance_allows():
    data = twins.flock(1).without_genotypes()
    noise = Model("id", (Trait("age"),), ("generation",))
    (evaluation,) = evaluate(data, noise, last_generation(data)).evaluations
    rows = lr_statistics([evaluation]).set_index("statistic")
    assert rows.loc["genetic_variance", "lower"] == rows.loc["focal_variance", "lower"] == 0
    assert rows.loc["focal_variance", "upper"] > 0.8 * rows.loc["genetic_variance", "upper"]
