"""BLUP and REML against dense textbook algebra."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.optimize import minimize

from simlib.dataset import Dataset
from simlib.errors import InputError
from simlib.models.engine import fit_dataset
from simlib.models.spec import Genomic, Model, Trait
from tests import twins

WEIGHT = Model("id", (Trait("weight"),), ("generation",))
OBSERVED = {"frequencies": "observed"}
KNOWN = replace(WEIGHT, variances={"genetic": (0.5,), "residual": (1.2,)})


@pytest.mark.parametrize("settings", [None, OBSERVED, OBSERVED | {"tau": 1.2, "omega": 0.7, "blend": 0.1}])
def test_repeated_weighted_records_with_a_random_effect(settings):
    data = twins.flock(2)
    records = pd.concat([data.records, data.records[:50].assign(weight=lambda r: r["weight"] + r["age"] % 1)])
    records["w"] = np.random.default_rng(1).uniform(0.5, 3, len(records))
    data = replace(data, records=records, genotypes=None if settings is None else data.genotypes)
    variances = KNOWN.variances | {"pen": (0.3,)}
    model = replace(KNOWN, covariates=("age",), random=("pen",), weight="w", variances=variances)
    focal, base = data.pedigree.ids[-60:], data.pedigree.ids[:60]
    fit = fit_dataset(data, replace(model, genomic=Genomic(**settings or {})), focal=focal, base=base)

    (x, z), k = twins.incidences(data, "generation"), twins.relationships(data, **settings or {})
    x, z = np.column_stack([x, records["age"]]), np.hstack([z, np.eye(12)[records["pen"]]])
    g, r = block_diag(0.5 * k, 0.3 * np.eye(12)), np.diag(1.2 / records["w"])
    solutions, inverse = twins.henderson(x, z, records["weight"].to_numpy(), g, r)
    u, pev = solutions[4:244], inverse[4:244, 4:244]
    assert_allclose(fit.ebv[:, 0], u, atol=1e-8)
    assert_allclose(fit.breeding_values["sd"], np.sqrt(np.diag(pev)), atol=1e-8)
    assert_allclose(fit.breeding_values["reliability"], 1 - np.diag(pev) / np.diag(0.5 * k), atol=1e-8)
    assert_allclose(fit.effects["estimate"], np.delete(solutions, slice(4, 244)), atol=1e-7)
    assert_allclose(fit.predict(records)[:, 0], np.hstack([x, z]) @ solutions, atol=1e-7)
    last = pev[-60:, -60:]
    assert fit.focal[0].variance == pytest.approx(u[-60:].var() + np.diag(last).mean() - last.mean())
    assert fit.focal[0].values.var(axis=0).mean() == pytest.approx(np.diag(last).mean(), rel=0.05)


def test_two_trait_reml_maximises_the_restricted_likelihood():
    data = twins.flock(3, size=50).without_genotypes()
    data.records.loc[::5, "weight"], data.records.loc[1::7, "height"] = np.nan, np.nan
    fit = fit_dataset(data, replace(WEIGHT, traits=(Trait("weight"), Trait("height"))))
    (x, z), y = twins.incidences(data, "generation"), data.records[["weight", "height"]].to_numpy().ravel()
    known, k = ~np.isnan(y), z @ twins.relationships(data) @ z.T

    def deviance(p):
        g, r = p[[0, 1, 1, 2]], p[[3, 4, 4, 5]]
        v = np.kron(k, g.reshape(2, 2)) + np.kron(np.eye(len(k)), r.reshape(2, 2))
        return -twins.restricted_likelihood(np.kron(x, np.eye(2))[known], y[known], v[np.ix_(known, known)])

    ours = np.concatenate([fit.covariances["genetic"], fit.covariances["residual"]])
    assert_allclose(ours, minimize(deviance, 1.05 * ours, method="BFGS").x, rtol=3e-3)


def test_reml_finds_a_variance_of_zero():
    data = twins.flock(4).without_genotypes()
    data.records["weight"] -= data.records.groupby("pen")["weight"].transform("mean")
    fit = fit_dataset(data, replace(WEIGHT, random=("pen",)))
    pen = fit.variances.set_index("component").loc["pen"]
    assert pen["estimate"] < 1e-5 and pen["lower"] == 0 and pen["upper"] < 1
    assert fit.covariances["genetic"] == pytest.approx(
        fit_dataset(data, WEIGHT).covariances["genetic"], rel=1e-3
    )


def test_confounded_effects_change_nothing():
    data = twins.flock(5).without_genotypes()
    records = data.records.assign(
        late=lambda r: r["generation"] > 1, year=lambda r: 2000.0 + r["generation"], one=1.0
    )
    model = replace(KNOWN, fixed=("late", "generation"), covariates=("year", "one"))
    fit = fit_dataset(replace(data, records=records), model)
    assert_allclose(fit.ebv, fit_dataset(data, KNOWN).ebv, atol=1e-6)
    assert (fit.effects["sd"] > 0).sum() == 3
    assert any("confounded" in note for note in fit.notes)


def test_unknown_parent_groups():
    data = twins.flock(6).without_genotypes()
    group = np.where(data.pedigree.founders, -2 - np.arange(240) % 2, data.pedigree.dam)
    grouped = replace(
        data.pedigree,
        sire=np.where(data.pedigree.founders, -1, data.pedigree.sire),
        dam=group,
        groups=("a", "b"),
    )
    fit = fit_dataset(replace(data, pedigree=grouped), KNOWN)
    (x, z), zeroed = twins.incidences(data, "generation"), fit.effects["sd"].to_numpy()[3:] == 0
    assert zeroed.sum() == 1  # the two shares add up to a constant
    q = grouped.group_shares[:, ~zeroed]
    y, g = data.records["weight"].to_numpy(), 0.5 * twins.relationships(data)
    solutions, inverse = twins.henderson(np.hstack([x, z @ q]), z, y, g, 1.2 * np.eye(180))
    total = np.hstack([np.zeros((240, 3)), q, np.eye(240)])
    assert_allclose(fit.ebv[:, 0], total @ solutions, atol=1e-8)
    assert_allclose(fit.breeding_values["sd"] ** 2, np.diag(total @ inverse @ total.T), atol=1e-8)


def test_genotypes_alone_give_gblup():
    data = twins.flock(7, genotyped=1)
    fit = fit_dataset(Dataset(data.records, None, data.genotypes), KNOWN)
    g = 0.95 * twins.vanraden_g(data.genotypes.counts()) + 0.05 * np.eye(240)
    z = np.eye(240)[pd.Index(data.genotypes.ids).get_indexer(data.records["id"])]
    x, y = twins.incidences(data, "generation")[0], data.records["weight"].to_numpy()
    assert_allclose(fit.ebv[:, 0], twins.henderson(x, z, y, 0.5 * g, 1.2 * np.eye(180))[0][3:], atol=1e-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"variances": {"herd": (1.0,)}}, "no variance component"),
        ({"variances": {"genetic": (-1.0,)}}, "must be positive"),
        ({"variances": {"genetic": (1.0, 0, 1)}}, "one number"),
        ({"maternal": "dam", "sire_model": True}, "needs an animal model"),
        ({"fixed": ("pen:herd",)}, "no column 'herd'"),
        ({"traits": (Trait("alive", "binary"),), "weight": "age"}, "whole number"),
    ],
)
def test_impossible_models_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        fit_dataset(twins.flock(1), replace(WEIGHT, **change))
