from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from simlib.dataset import Dataset
from simlib.errors import ConvergenceError, InputError
from simlib.inference.mcmc import chains
from simlib.inference.mcmc.chains import fingerprint, run_chains
from simlib.inference.mcmc.tallies import Draw
from simlib.models.spec import Chains, Model, Trait
from simlib.report.traces import trace_figure


class Autoregressive:
    """Normal(5, 1) effects, each draw worth (1 - rho) / (1 + rho) independent ones."""

    chains, burn_in, watched = 4, 50, slice(None)

    def __init__(self, rho=0.6, origin=0.0, apart=0.0, dies_at=None):
        self.rho, self.origin, self.apart, self.dies_at, self.steps = rho, origin, apart, dies_at, 0

    def start(self, rng, chains):
        return {"x": self.origin + rng.standard_normal((300, chains)), "round": np.array(0)}

    def step(self, state, rng, warming):
        self.steps += 1
        if self.steps == self.dies_at:
            raise KeyboardInterrupt
        state["round"] += 1
        x = state["x"] = self.rho * state["x"] + np.sqrt(1 - self.rho**2) * rng.normal(size=state["x"].shape)
        effects = 5 + x
        effects[-1, 0] += self.apart
        rounds = np.full((1, x.shape[1]), state["round"])
        return Draw({"first": effects[0], "fixed": np.ones(x.shape[1])}, effects, rounds)


def test_effective_size_and_monte_carlo_error_match_theory():
    posterior = run_chains(Autoregressive(), Chains(rounds=2050), 1)
    assert posterior.effective_size == pytest.approx(8000 / 4, rel=0.05)
    assert np.std((posterior.mean - 5) / posterior.mcse) == pytest.approx(1, abs=0.15)
    assert posterior.sd.mean() == pytest.approx(1, abs=0.005)
    trace = posterior.traces["first"]
    assert (posterior.mean[0], posterior.sd[0]) == pytest.approx((trace.mean(), trace.std(ddof=1)))
    assert list(posterior.diagnostics["parameter"]) == ["first", "breeding values"]
    first = posterior.diagnostics.iloc[0]
    assert (first.hpd_lower, first.hpd_upper) == pytest.approx((3.04, 6.96), abs=0.2)
    assert first.effective_size == pytest.approx(2000, rel=0.2)
    assert abs(first.geweke) < 3.5


@pytest.mark.parametrize("count", [1, 4, 16])
def test_stops_soon_after_the_goal(count):
    posterior = run_chains(Autoregressive(), Chains(chains=count), 2)
    assert posterior.diagnostics["effective_size"].min() >= 400
    assert 1400 < posterior.traces["first"].size < 3000


def test_more_burn_in_is_discarded_when_the_start_is_far_off():
    posterior = run_chains(Autoregressive(rho=0.9, origin=1e4), Chains(burn_in=0, effective_size=200), 3)
    assert posterior.mean.mean() == pytest.approx(5, abs=0.02)
    assert posterior.kept.min() > 80


def test_fixed_rounds_are_thinned_and_the_sample_is_bounded_and_even():
    posterior = run_chains(Autoregressive(), Chains(rounds=2500, burn_in=100, thin=2), 1)
    assert posterior.traces["first"].shape == (4, 1200)
    assert np.array_equal(posterior.kept[:, 0], np.repeat(np.arange(102, 2501, 8), 4))


@pytest.mark.parametrize("plan", [Chains(rounds=600), Chains(max_rounds=600)])
@pytest.mark.parametrize("fault", [{"rho": 0.999}, {"apart": 5.0}, {"rho": 1.0}, {"origin": np.nan}])
def test_chains_that_have_not_mixed_are_no_result(plan, fault):
    with pytest.raises(ConvergenceError):
        run_chains(Autoregressive(**fault), plan, 1)


def test_too_few_draws_are_refused():
    with pytest.raises(InputError, match="burn-in of 100"):
        run_chains(Autoregressive(), Chains(rounds=100, burn_in=100), 1)


@pytest.mark.parametrize(("dies_at", "digest", "saved"), [(20, "a", 19), (90, "a", 89), (90, "b", 0)])
def test_a_killed_run_resumes_exactly_unless_the_data_changed(tmp_path, monkeypatch, dies_at, digest, saved):
    plan, path = Chains(effective_size=100), tmp_path / "chain.npz"
    unbroken, resumed = Autoregressive(), Autoregressive()
    expected = run_chains(unbroken, plan, 1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(chains, "CHECKPOINT_SECONDS", 0)
        run_chains(Autoregressive(dies_at=dies_at), plan, 1, checkpoint=path, fingerprint="a")
    found = run_chains(resumed, plan, 1, checkpoint=path, fingerprint=digest)
    assert resumed.steps == unbroken.steps - saved
    for name in ("mean", "sd", "mcse", "kept"):
        assert np.array_equal(getattr(found, name), getattr(expected, name))
    assert found.diagnostics.equals(expected.diagnostics)
    assert not path.exists()


def test_fingerprint_follows_records_model_and_extras():
    data, model = Dataset(pd.DataFrame({"id": ["a", "b"], "y": [1.0, 2.0]})), Model("id", (Trait("y"),))
    digests = [
        fingerprint(data, model),
        fingerprint(Dataset(data.records.assign(y=[1.0, 3.0])), model),
        fingerprint(data, replace(model, variances={"genetic": (1.0,)})),
        fingerprint(data, model, np.array(["a"], object)),
        fingerprint(data, model, np.array(["b"], object)),
    ]
    assert len(set(digests)) == 5
    assert fingerprint(Dataset(data.records.copy()), model) == digests[0]


def test_trace_figure_draws_every_chain(tmp_path):
    figure = trace_figure(
        {"cost $x^$": np.random.default_rng(1).normal(size=(3, 50)), "h2": np.ones((3, 50))}
    )
    figure.savefig(tmp_path / "traces.png")
    assert [len(axes.lines) for axes in figure.axes] == [3, 3, 3, 0]
