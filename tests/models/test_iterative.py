"""The routes for large data, forced on small data and held against the exact factor."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simlib
from benchmarks.dairy_pedigree import herds
from simlib.inference import mixed_model, size
from simlib.inference.mixed_model import MixedModel
from simlib.inference.solvers import route
from simlib.models import engine
from simlib.models.engine import fit_dataset
from simlib.models.spec import Chains, Genomic, Model, Trait
from simlib.options.declared import Options
from tests import twins

DATA = twins.flock(1, size=300, sires=10, snps=400)
DATA.records.loc[::9, "height"] = np.nan
FOCAL = {"focal": DATA.pedigree.ids[-300:], "base": DATA.pedigree.ids[:300]}
TRAITS = [
    (Trait("alive", "binary"),),
    (Trait("weight"),),
    (Trait("score", "ordinal"), Trait("height")),
]


@pytest.fixture(scope="module", params=TRAITS, ids=["binary", "linear", "two traits"])
def exact(request):
    model = Model(
        "id", request.param, ("generation",), random=("pen",), genomic=Genomic(variances_from="joint")
    )
    return model, fit_dataset(DATA, model, **FOCAL)


def distances(fit, exact):
    """Of the EBV, in posterior SD; and of the variances, in standard errors."""
    ebv = (fit.breeding_values["ebv"] - exact.breeding_values["ebv"]) / exact.breeding_values["sd"]
    errors = (exact.variances["upper"] - exact.variances["lower"]) / 4
    return np.sqrt((ebv**2).mean()), (
        (fit.variances["estimate"] - exact.variances["estimate"]) / errors
    ).abs().max()


def test_genotypes_as_an_operator(exact, monkeypatch):
    model, expected = exact
    monkeypatch.setattr(route, "DENSE_FROM_THE_START", 0)
    fit = fit_dataset(DATA, model, sd=False, **FOCAL)
    ebv, variances = distances(fit, expected)
    assert ebv < 0.05 and variances < 0.5
    assert fit.focal[0].variance == pytest.approx(expected.focal[0].variance, rel=0.1)
    held = fit_dataset(DATA, replace(model, variances=expected.covariances), sd=False, **FOCAL)
    assert distances(held, expected)[0] < 0.02
    assert held.focal[0].variance == pytest.approx(expected.focal[0].variance, rel=0.04)


@pytest.mark.parametrize("limit", ["DENSE_FROM_THE_START", "CHEAP_TAIL"])
def test_a_last_factor_removes_the_probes_noise(exact, monkeypatch, limit):
    model, expected = exact
    monkeypatch.setattr(route, limit, 0)
    monkeypatch.setattr(route, "LARGE_TAIL", 0)
    fit = fit_dataset(DATA, model)
    ebv, variances = distances(fit, expected)
    assert ebv < 0.01 and variances < 0.06
    widths = [(each.variances["upper"] - each.variances["lower"]).dropna() for each in (fit, expected)]
    assert np.sqrt((np.log(widths[0] / widths[1]) ** 2).mean()) < 0.1  # docs/methods.md states this error
    assert_allclose(fit.breeding_values["sd"], expected.breeding_values["sd"], rtol=0.01)


def test_approximate_sds_are_near_the_exact_ones(exact, monkeypatch):
    model, expected = exact
    monkeypatch.setattr(route, "DENSE_FROM_THE_START", 0)
    monkeypatch.setattr(size, "MAX_DENSE_GENOTYPED", 0)
    fit = fit_dataset(DATA, replace(model, variances=expected.covariances))
    error = np.log(fit.breeding_values["sd"] / expected.breeding_values["sd"])
    assert np.sqrt((error**2).mean()) < np.sqrt(0.5 / 256)  # that of the draws alone
    assert (fit.breeding_values["reliability"] - expected.breeding_values["reliability"]).std() < 0.05
    assert "are approximate" in fit.notes[-1]

    monkeypatch.setattr(size, "MAX_DENSE_GENOTYPED", 20_000)
    chosen = fit_dataset(DATA, replace(model, variances=expected.covariances), exact_sd=False)
    assert chosen.breeding_values.equals(fit.breeding_values)


def test_parents_of_genotyped_animals_are_pooled_apart_from_their_sibs():
    young = np.flatnonzero(np.isin(DATA.genotypes.ids, DATA.pedigree.ids[-300:]))
    data = replace(DATA, genotypes=DATA.genotypes.take_animals(young))
    model = Model("id", TRAITS[0], ("generation",))
    genomic, pedigree = engine.single_step(data, model), data.pedigree
    generation = np.arange(600, 900)
    parents = np.isin(generation, [pedigree.sire[genomic.genotyped], pedigree.dam[genomic.genotyped]])
    strata = genomic.strata[generation]
    assert np.median(strata[parents]) >= np.median(strata[~parents]) + 2
    assert genomic.strata[genomic.genotyped].min() > genomic.strata[genomic.others].max()


HERDS = herds(3000, 2)


@pytest.mark.parametrize(
    "traits", [["y1"], ["sick:binary"], ["y1", "y2"]], ids=["linear", "binary", "two traits"]
)
def test_a_sparse_tail_against_a_dense_one(traits, monkeypatch):
    options = {"id": "id", "fixed": "hys", "trait": traits}
    data, model = simlib.check(HERDS, pedigree=HERDS, **options).dataset, Options.of(options).model()
    judged = {"focal": data.pedigree.ids[-300:], "base": data.pedigree.ids[:300]}
    expected = fit_dataset(data, model, **judged)
    monkeypatch.setattr(route, "SPARSE_TAIL", 0)
    fit = fit_dataset(data, model, exact_sd=False, **judged)
    ebv, variances = distances(fit, expected)
    assert fit.statistics["route"] == "sparse tail" and ebv < 0.03 and variances < 0.2
    errors = fit.breeding_values["sd"] / expected.breeding_values["sd"] - 1
    assert np.sqrt((errors**2).mean()) < 0.02 and "are approximate" in fit.notes[-1]
    assert fit.focal[0].variance == pytest.approx(expected.focal[0].variance, rel=0.05)
    assert fit.focal[0].values.std(axis=0).mean() == pytest.approx(
        expected.focal[0].values.std(axis=0).mean(), rel=0.08
    )

    held = replace(expected.model, variances=expected.covariances)
    finished = fit_dataset(data, held)
    assert finished.statistics["route"] == "exact factor"
    assert_allclose(finished.breeding_values["sd"], expected.breeding_values["sd"], rtol=1e-3)


@pytest.mark.parametrize("method", ["ep", "mcmc"])
def test_genotypes_and_sampling_get_a_dense_tail(method, monkeypatch):
    genomic, chains = Genomic(variances_from="pedigree"), Chains(rounds=250, burn_in=80)
    model = Model("id", (Trait("weight"),), ("generation",), random=("pen",), genomic=genomic)
    expected = fit_dataset(DATA, model)
    for limit in ("SPARSE_TAIL", "DENSE_FROM_THE_START"):
        monkeypatch.setattr(route, limit, 0)
    monkeypatch.setattr(mixed_model, "MOST_DENSE", 0)
    mixed = MixedModel(DATA, model)
    assert [
        solver.has_sparse_tail for solver in mixed._solvers(engine.single_step(DATA, model), dense=False)
    ] == [True, False]
    fit = fit_dataset(DATA, replace(model, method=method, chains=chains if method == "mcmc" else Chains()))
    assert distances(fit, expected)[0] < (0.2 if method == "mcmc" else 0.02)
