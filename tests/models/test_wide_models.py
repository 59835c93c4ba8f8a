"""Models with many traits or effects: against dense algebra, across the routes, and against the truth."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import simlib
from simlib.errors import InputError
from simlib.inference.solvers import route
from tests import twins
from tests.nucleus import GENETIC, RESIDUAL, nucleus

pytestmark = pytest.mark.filterwarnings("ignore::simlib.io.log.InputWarning")
HERD = nucleus(1)
BASE = {"pedigree": HERD.ungrouped, "id": "id", "fixed": "year"}
MODELS = {
    "terms by trait": {
        "trait": ["weight", "gain"],
        "fixed": ["year:sex@weight", "year@gain"],
        "covariate": "age:pen@gain",
        "index": {"weight": 1, "gain": -2},
    },
    "maternal": {"trait": "early", "maternal": "dam", "random": "dam"},
    "regression": {"trait": "weight", "covariate": "age", "regression": "age:1"},
    "three traits": {"trait": ["weight", "sick:binary", "score:ordinal"]},
    "groups": {"trait": "sick:binary", "pedigree": HERD.pedigree},
    "metafounders": {"trait": "sick:binary", "pedigree": HERD.pedigree, "metafounders": True},
}
GENOMIC = {"genotypes": HERD.genotypes[240:], "variances_from": "joint"}


def upper(matrix):
    return np.asarray(matrix)[np.triu_indices(len(matrix))]


def statistic(result, name):
    return result.fit.set_index("statistic")["value"][name]


def test_terms_by_trait_with_a_maternal_effect_and_an_index_match_dense_algebra():
    records, ids = HERD.records, pd.Index(HERD.pedigree["id"])
    sire, dam = (ids.get_indexer(HERD.pedigree[side]) for side in ("sire", "dam"))
    animal, has = ids.get_indexer(records["id"]), np.append(records["early"].notna(), records["gain"].notna())
    own, mothers, none = (
        np.eye(len(ids))[animal],
        np.eye(len(ids))[dam[animal]],
        np.zeros((len(animal), len(ids))),
    )
    pens, years = (pd.get_dummies(records[name]).to_numpy(float) for name in ("pen", "year"))
    cells = pd.get_dummies(records["year"].astype(str) + records["sex"]).to_numpy(float)
    x = block_diag(cells, np.hstack([years, pens * records[["age"]].to_numpy()]))[has]
    z = np.block([[own, none, mothers, 0 * pens], [none, own, none, pens]])[has]
    y, fixed = np.append(records["early"], records["gain"])[has], x.shape[1]

    ours, dense = [], []
    for scale in (1, 2):
        genetic, residual = scale * GENETIC[np.ix_([0, 1, 3], [0, 1, 3])], RESIDUAL[:2, :2]
        g = block_diag(np.kron(genetic, twins.tabular_a(sire, dam)), 0.2 * np.eye(4))
        r = np.kron(residual, np.eye(len(animal)))[np.ix_(has, has)]
        variances = {"genetic": upper(genetic), "residual": upper(residual), "pen": 0.2}
        options = BASE | {"trait": ["early", "gain"], "fixed": ["year:sex@early", "year@gain"]}
        options |= {"covariate": "age:pen@gain", "maternal": "dam@early", "random": "pen@gain"}
        result = simlib.fit(records, **options, variance=variances, index={"early": 1, "gain": -2})
        ours.append(statistic(result, "log_likelihood"))
        dense.append(twins.restricted_likelihood(x, y, z @ g @ z.T + r))
    assert ours[1] - ours[0] == pytest.approx(dense[1] - dense[0], abs=1e-7)

    solutions, errors = twins.henderson(x, z, y, g, r)
    merits = {("early", "direct"): [1, 0, 0], ("gain", "direct"): [0, 1, 0], ("early", "maternal"): [0, 0, 1]}
    tables = dict(list(result.breeding_values.groupby(["trait", "effect"])))
    for key, weights in (merits | {("index", "direct"): [1, -2, 0]}).items():
        reading = np.pad(np.kron(weights, np.eye(len(ids))), [(0, 0), (fixed, 4)])
        assert_allclose(tables[key]["ebv"], reading @ solutions, atol=1e-8)
        assert_allclose(tables[key]["sd"], np.sqrt(np.diag(reading @ errors @ reading.T)), rtol=1e-6)


def test_held_entries_stay_and_the_others_are_estimated():
    options = BASE | {"trait": ["weight", "gain"]}
    free = simlib.fit(HERD.records, **options)
    genetic = free.variances.query("component.str.match('genetic($|_cov)')")["estimate"].to_numpy()
    # Holding an entry at its own estimate changes nothing, and holding it elsewhere costs likelihood.
    same, apart = (
        simlib.fit(HERD.records, **options, variance={"genetic": f"NA,{value},NA"})
        for value in (genetic[2], 0)
    )
    assert_allclose(same.variances["estimate"], free.variances["estimate"], atol=1e-3)
    assert apart.variances.set_index("component")["estimate"]["genetic_covariance"] == 0
    assert statistic(apart, "log_likelihood") < statistic(free, "log_likelihood")
    assert statistic(apart, "parameters") == statistic(free, "parameters") - 1


def test_traits_never_recorded_together_have_no_residual_covariance():
    female = HERD.records["sex"] == "F"
    records = HERD.records.assign(
        weight=HERD.records["weight"].where(female), sick=HERD.records["sick"].mask(female)
    )
    table = simlib.fit(records, **BASE, trait=["weight", "sick:binary"]).variances.set_index("component")
    assert table["estimate"]["residual_covariance"] == 0 and np.isnan(table["se"]["residual_covariance"])
    assert table["se"]["genetic_covariance"] > 0


@pytest.mark.parametrize("name", MODELS)
def test_the_routes_agree_and_validate_judges_each_trait(name, monkeypatch):
    options = BASE | GENOMIC | MODELS[name]
    exact = simlib.fit(HERD.records, **options)
    monkeypatch.setattr(route, "DENSE_FROM_THE_START", 0)
    judged = simlib.validate(HERD.records, **options, split_by="year", from_=2023)
    variances = judged.variances.tail(len(exact.variances))["estimate"].to_numpy()
    assert np.nanmax(np.abs(variances - exact.variances["estimate"]) / exact.variances["se"]) < 0.5

    values = exact.breeding_values
    values = values[values["effect"] == values["effect"][0]].set_index(["trait", "id"])
    focal = judged.focal[judged.focal["model"] == judged.focal["model"].iloc[-1]].join(
        values, ["trait", "id"]
    )
    assert list(focal["trait"].unique()) == list(values.index.unique("trait"))
    gaps = (focal["whole"] - focal["ebv"]).groupby(focal["trait"]).std() / focal.groupby("trait")["sd"].mean()
    assert gaps.max() < 0.05
    assert len(judged.verdict) == 2 * len(gaps)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "three traits"])
def test_sampling_agrees_with_ep_at_given_variances(name):
    """Three traits are held against MCMCglmm in test_peers.py."""
    given = {
        "terms by trait": {"genetic": [0.6, 0.25, 0.5], "residual": [1, -0.3, 1]},
        "maternal": {"genetic": [0.6, -0.2, 0.4], "dam": 0.1, "residual": 1},
        "groups": {"genetic": 0.5, "unknown_parent_group": 0.3},
        "regression": {"genetic": [1, 0.1, 0.2], "residual": 1},
    }.get(name, {"genetic": 0.5})
    options = BASE | GENOMIC | MODELS[name] | {"variance": given}
    ep, sampled = (simlib.fit(HERD.records, **options, method=how).breeding_values for how in ("ep", "mcmc"))
    # An effective size of 400 leaves a Monte Carlo error of 0.05 SD in a mean, and of 3.5% in an SD.
    assert np.sqrt((((ep["ebv"] - sampled["ebv"]) / ep["sd"]) ** 2).mean()) < 0.07
    assert (sampled["sd"] / ep["sd"]).mean() == pytest.approx(1, abs=0.035)


@pytest.mark.parametrize(
    ("options", "truth"),
    [
        (
            {"trait": ["weight", "sick:binary", "lame:binary"]},
            {
                "genetic": np.diag(GENETIC)[:3],
                "genetic_covariance": GENETIC[[0, 0, 1], [1, 2, 2]],
                "residual_covariance": RESIDUAL[[0, 0, 1], [1, 2, 2]],
            },
        ),
        (
            {"trait": "early", "maternal": "dam"},
            {
                "genetic": GENETIC[0, 0],
                "maternal": GENETIC[3, 3],
                "direct_maternal_covariance": GENETIC[0, 3],
            },
        ),
    ],
    ids=["three traits", "maternal"],
)
def test_the_estimates_recover_the_truth(options, truth):
    errors, covered = [], []
    for seed in range(1, 5):
        herd = nucleus(seed, size=720, generations=4)
        table = simlib.fit(herd.records, **BASE | options | {"pedigree": herd.ungrouped}).variances
        table = pd.concat(table[table["component"] == name].assign(true=true) for name, true in truth.items())
        errors.append(((table["estimate"] - table["true"]) / table["se"]).to_numpy())
        covered += list(table["true"].between(table["lower"], table["upper"]))
    assert np.abs(np.mean(errors, axis=0)).max() < 3 / np.sqrt(len(errors))
    assert np.mean(covered) >= 0.95 - 2 * np.sqrt(0.95 * 0.05 / len(covered))


def test_gamma_from_descendants_is_that_of_the_founders_frequencies():
    herd = nucleus(1, size=480, snps=600)
    founders = herd.genotypes.iloc[:480, 1:].to_numpy() - 1.0
    means = np.array([founders[k::2].mean(axis=0) for k in (0, 1)])
    options = BASE | {"pedigree": herd.pedigree, "genotypes": herd.genotypes[480:], "trait": "weight"}
    gamma = simlib.check(herd.records, **options, metafounders=True).dataset.pedigree.gamma
    assert_allclose(gamma, 2 * means @ means.T / 600, atol=0.02)


@pytest.mark.parametrize(
    ("name", "named"),
    [("maternal", "maternal"), ("regression", "regression"), ("three traits", "two traits")],
)
def test_bayesa_refuses_by_name(name, named):
    with pytest.raises(InputError, match=f"BayesA cannot fit .*{named}"):
        simlib.fit(HERD.records, **BASE | MODELS[name], genotypes=HERD.genotypes, method="bayesa")
