"""Real data with the answers of lme4, MCMCglmm and BGLR."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import simlib
from simlib.models.engine import fit_dataset
from simlib.models.spec import Chains, Genomic, Model, Prior, Trait
from tests import outside

MASTITIS = Model("sire", (Trait("mastitis", "binary"),), ("calving_year",), random=("herd",), sire_model=True)
MICE = Model("id", (Trait("heavy", "binary"),), ("male",), genomic=Genomic(blend=0))


def answers(folder, name):
    return pd.read_csv(folder / f"{name}.csv", dtype={"name": str}, index_col="name")


def assert_agree(ours, theirs, fit):
    """Differences in units of both Monte Carlo errors. Relatives share theirs, hence 1.5 for the RMS."""
    size = np.inf if fit.diagnostics is None else fit.diagnostics["effective_size"].iloc[-1]
    z = (ours[theirs.index] - theirs["mean"]) / np.sqrt(theirs["mcse"] ** 2 + theirs["sd"] ** 2 / size)
    assert np.sqrt((z**2).mean()) < 1.5
    assert z.abs().max() < 5


def assert_parameters_agree(fit, theirs, names):
    ours = fit.diagnostics.set_index("parameter").loc[list(names.values())]
    theirs = theirs.loc[list(names)].set_axis(ours.index)
    z = (ours["mean"] - theirs["mean"]) / np.hypot(ours["mcse"], theirs["mcse"])
    assert z.abs().max() < 3.5, z
    assert_allclose(ours["sd"], theirs["sd"], rtol=0.15)


def sire_effects(fit, trait):
    return fit.breeding_values.query("trait == @trait").set_index("id")["ebv"] / 2


@pytest.mark.parametrize("method", ["ep", "mcmc"])
def test_mastitis_at_fixed_variances(shared, method):
    folder = shared / "peers/mastitis"
    model = replace(MASTITIS, variances={"genetic": (0.04,), "herd": (0.4,)}, method=method)
    fit = fit_dataset(outside.dataset(folder), replace(model, chains=Chains(effective_size=8000)))
    sires = answers(folder, "fixed_sires")
    assert_agree(sire_effects(fit, "mastitis"), sires, fit)
    assert_agree(
        fit.effects.query("effect == 'herd'").set_index("level")["estimate"],
        answers(folder, "fixed_herds"),
        fit,
    )
    assert_allclose(fit.breeding_values.set_index("id")["sd"][sires.index] / 2, sires["sd"], rtol=0.05)


def test_mastitis_variances_under_the_same_prior(shared):
    folder = shared / "peers/mastitis"
    priors = {"genetic": Prior(4, (0.04,)), "herd": Prior(4, (0.4,))}
    model = replace(MASTITIS, priors=priors, method="mcmc", chains=Chains(effective_size=2000))
    fit = fit_dataset(outside.dataset(folder), model)
    names = {"var_sire": "mastitis genetic", "var_herd": "mastitis herd", "h2": "mastitis heritability"}
    assert_parameters_agree(fit, answers(folder, "estimated_parameters"), names)
    assert_agree(sire_effects(fit, "mastitis"), answers(folder, "estimated_sires"), fit)


@pytest.mark.parametrize("method", ["ep", "mcmc"])
def test_mice_with_a_singular_g(shared, method):
    folder = shared / "peers/mice"
    model = replace(MICE, variances={"genetic": (0.5,)}, method=method, chains=Chains(effective_size=1000))
    fit = fit_dataset(outside.dataset(folder), model)
    theirs = answers(folder, "probit_fixed_animals").assign(mcse=0.007)
    assert_agree(fit.breeding_values.set_index("id")["ebv"], theirs, fit)


def test_mice_variance_under_the_same_prior(shared):
    folder = shared / "peers/mice"
    fit = fit_dataset(
        outside.dataset(folder), replace(MICE, priors={"genetic": Prior(5, (0.5,))}, method="mcmc")
    )
    names = {"var_genomic": "heavy genetic", "h2": "heavy heritability"}
    assert_parameters_agree(fit, answers(folder, "probit_estimated_parameters"), names)


def test_milk_reml(shared):
    folder = shared / "peers/milk"
    data = outside.dataset(folder)
    data.records["milk"] /= 1000
    fit = fit_dataset(data, Model("id", (Trait("milk"),), random=("herd",)))
    assert_allclose(fit.variances["estimate"], answers(folder, "reml_parameters")["value"][:4], rtol=1e-3)
    theirs = pd.read_csv(folder / "reml_animals.csv", dtype={"id": str}, index_col="id")
    ours = fit.breeding_values.set_index("id").loc[theirs.index]
    assert_allclose(ours[["ebv", "inbreeding"]], theirs[["ebv", "inbreeding"]], atol=1e-3)


def test_milk_two_traits_under_the_same_prior(shared):
    folder = shared / "peers/milk"
    data = outside.dataset(folder, "sire_pedigree.csv")
    data.records["milk"] /= 1000
    priors = {
        "genetic": Prior(5, (0.5, 0, 0.04)),
        "herd": Prior(5, (4, 0, 0.1)),
        "residual": Prior(5, (12, 0, 1)),
    }
    model = Model("sire", (Trait("milk"), Trait("high_scs", "binary")), random=("herd",), sire_model=True)
    fit = fit_dataset(data, replace(model, priors=priors, method="mcmc", chains=Chains(effective_size=1000)))
    names = {}
    for theirs, ours in (("sire", "genetic"), ("herd", "herd"), ("residual", "residual")):
        names |= {f"{theirs}_var_{trait}": f"{trait} {ours}" for trait in ("milk", "high_scs")}
        names |= {
            f"{theirs}_cov": f"milk:high_scs {ours}_covariance",
            f"{theirs}_cor": f"milk:high_scs {ours}_correlation",
        }
    del names["residual_var_high_scs"]
    assert_parameters_agree(fit, answers(folder, "bivariate_parameters"), names)
    for trait in ("milk", "high_scs"):
        assert_agree(sire_effects(fit, trait), answers(folder, f"bivariate_sires_{trait}"), fit)


def assert_matches_mcmcglmm(ours, theirs, fit):
    """A sampler within the Monte Carlo errors; EP within 0.05 posterior SD beyond MCMCglmm's own error."""
    ours = ours.loc[theirs.index]
    assert_allclose(ours["sd"], theirs["sd"], rtol=0.08)
    gaps = ours["ebv"] - theirs["mean"]
    if fit.diagnostics is None:
        assert np.sqrt(((gaps / theirs["sd"]) ** 2).mean()) < 0.05
        assert (gaps.abs() < 0.05 * theirs["sd"] + 3 * theirs["mcse"]).all()
    else:
        z = gaps / np.sqrt(theirs["mcse"] ** 2 + theirs["sd"] ** 2 / fit.diagnostics["effective_size"].max())
        assert np.sqrt((z**2).mean()) < 1.2 and z.abs().max() < 4.5


METHODS = [{"method": "ep"}, {"method": "mcmc", "effective_size": 2000}]


@pytest.mark.parametrize("method", METHODS)
def test_milk_with_two_binary_traits_and_every_pattern_of_records(shared, method):
    folder = shared / "peers/milk-three-traits"
    fit = simlib.fit(
        folder / "records.csv",
        pedigree=folder / "pedigree.csv",
        id="id",
        trait=["milk", "scs1:binary", "scs2:binary"],
        covariate="dim@milk",
        random="herd",
        variance={
            "genetic": (3, 0.3, 0.2, 0.4, 0.28, 0.5),
            "herd": (3, 0, 0, 0.1, 0, 0.1),
            "residual": (10, -0.6, -0.3, 1, 0.5, 1),
        },
        **method,
    )
    for trait, ours in fit.breeding_values.set_index("id").groupby("trait"):
        assert_matches_mcmcglmm(ours, answers(folder, f"animals_{trait}"), fit)


@pytest.mark.parametrize("method", METHODS)
def test_direct_and_maternal_effects_on_a_binary_trait(shared, method):
    folder = shared / "peers/maternal-binary"
    fit = simlib.fit(
        folder / "records.csv",
        pedigree=folder / "pedigree.csv",
        id="id",
        trait="difficult:binary",
        fixed=["sex", "parity"],
        maternal="dam",
        random="dam",
        variance={"genetic": (0.5, -0.15, 0.3), "dam": 0.15},
        **method,
    )
    for effect, ours in fit.breeding_values.set_index("id").groupby("effect"):
        assert_matches_mcmcglmm(ours, answers(folder, effect), fit)
    permanent = fit.effects.query("effect == 'dam'").set_index("level").rename(columns={"estimate": "ebv"})
    assert_matches_mcmcglmm(permanent, answers(folder, "pe"), fit)
