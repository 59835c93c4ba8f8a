"""BayesA against BGLR and Mrode's textbook."""

import numpy as np
import pandas as pd
import pytest

from simlib.inference.bayesa.fit import fit_bayesa
from simlib.models.spec import Chains, Model, Prior, Trait
from tests import outside


def test_mice_match_bglr(shared):
    folder = shared / "peers/mice"
    priors = {"marker": Prior(5, (0.0024,)), "residual": Prior(5, (5,))}
    model = Model(
        "id", (Trait("weight"),), covariates=("male",), priors=priors, chains=Chains(effective_size=1000)
    )
    fit = fit_bayesa(outside.dataset(folder), model)
    for ours, name in (
        (fit.breeding_values[["ebv", "sd"]], "animals"),
        (pd.DataFrame({"effect": fit.markers.effects[:, 0], "sd": fit.markers.sd[:, 0]}), "snps"),
    ):
        peer, (mean, sd) = pd.read_csv(folder / f"bayesa_{name}.csv"), ours.to_numpy().T
        z = (mean - peer["mean"]) / np.hypot(peer["mcse"], sd / np.sqrt(1000))
        assert np.sqrt(np.mean(z**2)) < 1.1
        assert np.mean(sd / peer["sd"]) == pytest.approx(1, abs=0.01)
    peer = pd.read_csv(folder / "bayesa_parameters.csv")
    variances = fit.variances.set_index("component")["estimate"]
    ours = [*fit.effects["estimate"], variances["residual"], variances["genetic"]]
    assert np.abs((ours - peer["mean"]) / np.hypot(peer["mcse"], peer["sd"] / np.sqrt(1000))).max() < 3.5


def test_textbook_bayesa(shared):
    folder = shared / "cases/mrode-snp-blup-bayesa"
    data = outside.dataset(folder)
    priors = {"marker": Prior(4.012, (0.352 / 4.012,)), "residual": Prior(-2, (0,))}
    model = Model(
        "animal", (Trait("fat_dyd"),), priors=priors, chains=Chains(chains=256, rounds=1500, burn_in=50)
    )
    fit = fit_bayesa(data, model)
    expected = pd.read_csv(folder / "expected_bayesa.csv")["published"].to_numpy()
    effects = fit.markers.effects.T.ravel()
    assert effects == pytest.approx(expected[1:-1], abs=0.015)
    uncentred_mean = fit.effects["estimate"][0] - 2 * data.genotypes.frequencies @ effects
    assert uncentred_mean == pytest.approx(expected[0], abs=0.1)
    assert fit.covariances["residual"][0] == pytest.approx(expected[-1], abs=1)


def test_textbook_snp_blup(shared):
    folder = shared / "cases/mrode-snp-blup-bayesa"
    variances = {"marker": (9.96,), "residual": (245.0,)}
    model = Model("animal", (Trait("fat_dyd"),), variances=variances, chains=Chains(chains=64, rounds=800))
    fit = fit_bayesa(outside.dataset(folder), model)
    expected = pd.read_csv(folder / "expected.csv")["published"].to_numpy()
    ours = np.append(fit.effects["estimate"], fit.markers.effects.T.ravel())
    error = np.append(fit.effects["sd"], fit.markers.sd.T.ravel()) / np.sqrt(
        fit.diagnostics["effective_size"].min()
    )
    assert np.abs((ours - expected) / error).max() < 3.5
