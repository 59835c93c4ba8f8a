"""Results depend on the records and the model, and on no arbitrary choice, whichever route solves them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simlib.inference.solvers import route
from simlib.models.engine import fit_dataset
from simlib.models.spec import Chains, Genomic, Model, Trait
from tests import twins

DATA = twins.flock(2, size=150, sires=10)
DATA.records["copies"] = np.random.default_rng(1).uniform(0.5, 2, len(DATA.records))
MODEL = Model("id", (), ("generation",), ("age",), genomic=Genomic(variances_from="joint"))
MODELS = {
    "linear": replace(MODEL, traits=(Trait("weight"),), weight="copies"),
    "binary": replace(MODEL, traits=(Trait("alive", "binary"),)),
}
LIMITS = {
    "exact factor": {},
    "reused factor": {"CHEAP_TAIL": 0, "LARGE_TAIL": 0},
    "conjugate gradients": {"DENSE_FROM_THE_START": 0},
    "sampling": {},
}
# In SD. A route's own stopping rule sets it; a sampler's is 4 Monte Carlo errors of a difference.
TOLERANCES = {"exact factor": 0.01, "reused factor": 0.05, "conjugate gradients": 0.15, "sampling": 0.3}
every_route = pytest.mark.parametrize("way", LIMITS)
few = settings(max_examples=3)


def fitted(kind, way, records=DATA.records, start=None):
    model = replace(MODELS[kind], method="mcmc", chains=Chains()) if way == "sampling" else MODELS[kind]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in LIMITS[way].items():
            patch.setattr(route, name, value)
        fit = fit_dataset(replace(DATA, records=records), model, sd=way != "conjugate gradients", start=start)
    assert way in ("sampling", fit.statistics["route"])
    return fit


plain = cache(fitted)


def distance(fit, other, kind):
    """The larger of the genetic variance's gap in standard errors, and the EBV's in posterior SD."""
    exact = plain(kind, "exact factor")
    ebv = (fit.ebv - other.ebv)[:, 0] / exact.breeding_values["sd"]
    variance = fit.genetic_variances[0].estimate - other.genetic_variances[0].estimate
    return max(np.sqrt((ebv**2).mean()), abs(variance) / exact.genetic_variances[0].se)


@every_route
@pytest.mark.parametrize("kind", MODELS)
@few
@given(power=st.sampled_from([-7, -3, 1.5]))
def test_the_start(way, kind, power):
    fit = fitted(kind, way, start={"genetic": (10.0**power,), "residual": (1.0,)})
    assert distance(fit, plain(kind, way), kind) < TOLERANCES[way]


@every_route
@few
@given(power=st.floats(-6, 6).filter(lambda power: abs(power) > 2))
def test_the_unit_of_the_weights(way, power):
    fit = fitted("linear", way, DATA.records.assign(copies=DATA.records["copies"] * 10**power))
    assert distance(fit, plain("linear", way), "linear") < TOLERANCES[way]


@every_route
@pytest.mark.parametrize("kind", MODELS)
@few
@given(origin=st.sampled_from([45_000, 2_459_000, 20_210_300]), unit=st.floats(1e-3, 1e3))
def test_the_origin_and_unit_of_a_covariate(way, kind, origin, unit):
    fit = fitted(kind, way, DATA.records.assign(age=unit * (DATA.records["age"] + origin)))
    assert distance(fit, plain(kind, way), kind) < TOLERANCES[way]


@pytest.mark.parametrize("way", ["reused factor", "conjugate gradients"])
@pytest.mark.parametrize("kind", MODELS)
def test_the_route(way, kind):
    assert distance(plain(kind, way), plain(kind, "exact factor"), kind) < 3 * TOLERANCES[way]
