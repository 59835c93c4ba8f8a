"""EP and MCMC against a plain Gibbs sampler, and the traps of categorical data."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from simlib.errors import ConvergenceError
from simlib.inference.mcmc import chains
from simlib.inference.mcmc.hamiltonian import Hamiltonian
from simlib.inference.mcmc.whitened import WhitenedPosterior
from simlib.inference.mixed_model import MixedModel
from simlib.models.engine import fit_dataset
from simlib.models.spec import Chains, Model, Trait
from tests import twins

ALIVE = Model("id", (Trait("alive", "binary"),), ("generation",))
KNOWN = replace(ALIVE, variances={"genetic": (0.5,)})


@pytest.mark.parametrize("genotyped", [False, True])
def test_both_methods_match_gibbs_sampling(genotyped):
    data = twins.flock(1) if genotyped else twins.flock(1).without_genotypes()
    y, g = data.records["alive"].to_numpy(), 0.5 * twins.relationships(data)
    draws = twins.probit_gibbs(*twins.incidences(data, "generation"), y, g, np.random.default_rng(1))
    mean, sd, error = (
        draws.mean(axis=(0, 2)),
        draws.std(axis=(0, 2)),
        draws.mean(axis=0).std(axis=1) / np.sqrt(40),
    )
    focal_variances = draws[:, -60:].var(axis=1).mean(axis=0)
    for method, size in (("ep", np.inf), ("mcmc", 10_000)):
        model = replace(KNOWN, method=method, chains=Chains(chains=32, effective_size=10_000))
        fit = fit_dataset(data, model, focal=data.pedigree.ids[-60:], base=data.pedigree.ids[:60])
        z = (fit.ebv[:, 0] - mean) / np.sqrt(error**2 + sd**2 / size)
        assert np.sqrt((z**2).mean()) < 1.3
        assert_allclose(fit.breeding_values["sd"], sd, rtol=0.04)
        assert fit.focal[0].variance == pytest.approx(
            focal_variances.mean(), abs=5 * focal_variances.std() / np.sqrt(40)
        )


@pytest.mark.parametrize(
    "traits",
    [
        (Trait("alive", "binary"),),
        (Trait("height"), Trait("score", "ordinal")),
        (Trait("weight"), Trait("height")),
        (Trait("alive", "binary"), Trait("height"), Trait("tall", "ordinal")),
    ],
)
def test_the_samplers_gradient_is_that_of_its_density(traits):
    data = twins.flock(2).without_genotypes()
    data.records["tall"] = 1.0 * np.digitize(data.records["age"], [28, 31])
    data.records.loc[::5, "height"], data.records.loc[1::7, ["weight", "score"]] = np.nan, np.nan
    model = replace(ALIVE, traits=traits, random=("pen",), method="mcmc")
    estimate = MixedModel(data, model).pedigree_profile.estimate
    target = WhitenedPosterior(estimate.objective.surface, estimate.point.found, estimate.covariance)
    rng = np.random.default_rng(1)
    z, dz = rng.normal(size=(2, target.size, 3))
    shift, dfree = rng.normal(0, 0.2, (2, len(target.centre), 3))
    free = target.centre[:, None] + shift
    point, above, below = (target.at(z + h * dz, free + h * dfree) for h in (0, 1e-5, -1e-5))
    slope = (point.z_slope * dz).sum(axis=0) + (point.free_slope * dfree).sum(axis=0)
    assert_allclose((above.value - below.value) / 2e-5, slope, rtol=1e-4, atol=1e-4)


def test_sampled_variances_match_numerical_integration():
    data = twins.flock(3, size=30).without_genotypes()
    fit = fit_dataset(
        data, Model("id", (Trait("weight"),), ("generation",), method="mcmc", chains=Chains(32, 3000))
    )
    (x, z), y = twins.incidences(data, "generation"), data.records["weight"].to_numpy()
    k, shares = z @ twins.relationships(data) @ z.T, np.linspace(0.0125, 0.9875, 40)
    totals = np.exp(np.linspace(-0.8, 1.4, 23))  # the prior is uniform on h2 and on the log of the total
    logs = np.array(
        [
            [twins.restricted_likelihood(x, y, v * (h * k + (1 - h) * np.eye(90))) for v in totals]
            for h in shares
        ]
    )
    expected = np.average(shares, weights=np.exp(logs - logs.max()).sum(axis=1))
    ours = fit.diagnostics.set_index("parameter").loc["weight heritability"]
    assert ours["mean"] == pytest.approx(expected, abs=4 * ours["mcse"])


@pytest.mark.parametrize("seed", range(6))
def test_the_variance_stays_finite_with_one_record_per_animal(seed):
    data = twins.flock(seed, size=25).without_genotypes()
    fit = fit_dataset(data, replace(ALIVE, fixed=("pen",)))
    heritability = fit.variances.set_index("component").loc["heritability"]
    assert 0.01 < heritability["estimate"] < 0.95
    assert any("do not determine" in note or "show no genetic variance" in note for note in fit.notes)
    assert any("penalty against the bounds: genetic" in note for note in fit.notes)


@pytest.mark.parametrize("method", ["ep", "mcmc"])
def test_a_level_whose_records_are_all_alike_stays_finite(method):
    data = twins.flock(4).without_genotypes()
    data.records.loc[data.records["pen"] == 0, "alive"] = 1.0
    data.records.loc[data.records["pen"] == 5, "alive"] = 0.0
    fit = fit_dataset(data, replace(KNOWN, fixed=("generation", "pen"), method=method))
    chance = data.records.assign(p=fit.predict(data.records)[:, 0]).groupby("pen")["p"].mean()
    assert chance[0] > 0.9 and chance[5] < 0.1 and fit.effects["estimate"].abs().max() < 7
    assert any("pen 0" in note and "pen 5" in note for note in fit.notes)


def test_a_covariate_that_predicts_perfectly_is_no_result():
    with pytest.raises(ConvergenceError, match="covariate"):
        fit_dataset(twins.flock(4).without_genotypes(), replace(KNOWN, covariates=("weight",)))


def test_a_short_chain_is_no_result():
    model = replace(ALIVE, method="mcmc", chains=Chains(chains=2, rounds=30, burn_in=0))
    with pytest.raises(ConvergenceError, match="not mixed"):
        fit_dataset(twins.flock(4).without_genotypes(), model)


def test_a_killed_chain_resumes_to_the_same_numbers(tmp_path, monkeypatch):
    data, model = twins.flock(4).without_genotypes(), replace(KNOWN, method="mcmc")
    unbroken, step, rounds = fit_dataset(data, model), Hamiltonian.step, []

    def dying(*args):
        rounds.append(1)
        if len(rounds) == 40:
            raise KeyboardInterrupt
        return step(*args)

    monkeypatch.setattr(chains, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Hamiltonian, "step", dying)
    with pytest.raises(KeyboardInterrupt):
        fit_dataset(data, model, checkpoint=tmp_path / "state.npz")
    resumed = fit_dataset(data, model, checkpoint=tmp_path / "state.npz")
    assert (resumed.ebv == unbroken.ebv).all()
    assert f"of {len(rounds) - 1} rounds" in resumed.notes[-1]
