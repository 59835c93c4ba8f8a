"""Textbook examples with published answers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from simlib.models.engine import fit_dataset
from simlib.models.spec import Chains, Genomic, Model, Trait
from tests import outside

DRAWS = 20_000


def solutions(fit, trait, genetic, column="estimate"):
    """By (effect, level), with sire effects as the books give them."""
    effects = fit.effects[fit.effects["trait"] == trait].set_index(["effect", "level"])[column]
    values = fit.breeding_values[fit.breeding_values["trait"] == trait]
    scale = 0.5 if genetic == "sire" else 1
    animals = values["ebv" if column == "estimate" else "sd"] * scale
    return {**effects, **{(genetic, id): value for id, value in zip(values["id"], animals, strict=True)}}


def case(shared, name):
    folder = shared / "cases" / name
    expected = pd.read_csv(folder / "expected.csv", dtype={"level": str})
    return outside.dataset(folder), expected.set_index(list(expected.columns[: 1 + ("level" in expected)]))


def assert_matches(ours, theirs, tolerance):
    assert_allclose([ours[key] for key in theirs.index], theirs, atol=tolerance, rtol=0)


def test_mrode_animal_model(shared):
    data, expected = case(shared, "mrode-animal-model")
    model = Model("animal", (Trait("wwg"),), ("sex",), variances={"genetic": (20,), "residual": (40,)})
    fit = fit_dataset(data, model)
    assert_matches(solutions(fit, "wwg", "animal"), expected["published"], 1e-6)
    assert_matches(solutions(fit, "wwg", "animal", "sd"), expected["published_se"], 1e-6)
    assert_allclose(
        fit.breeding_values["reliability"], 1 - expected["published_se"]["animal"] ** 2 / 20, atol=1e-6
    )


def test_mrode_sire_model(shared):
    data, expected = case(shared, "mrode-sire-model")
    variances = {"genetic": (5,), "residual": (55,)}
    fit = fit_dataset(data, Model("sire", (Trait("wwg"),), ("sex",), sire_model=True, variances=variances))
    assert_matches(solutions(fit, "wwg", "sire"), expected["published"], 1e-6)
    assert fit.variances.set_index("component")["estimate"]["heritability"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("name", ["mrode-bivariate", "mrode-bivariate-missing"])
@pytest.mark.parametrize("order", [1, -1])
def test_mrode_two_traits(shared, name, order):
    data, expected = case(shared, name)
    variances = {"genetic": (20, 18, 40)[::order], "residual": (40, 11, 30)[::order]}
    fit = fit_dataset(
        data, Model("animal", (Trait("wwg"), Trait("pwg"))[::order], ("sex",), variances=variances)
    )
    ours = {
        (f"{effect}_{trait}", level): value
        for trait in ("wwg", "pwg")
        for (effect, level), value in solutions(fit, trait, "animal").items()
    }
    assert_matches(ours, expected["recomputed"], 1e-6)
    assert_matches(ours, expected["published"], 6e-4)


def test_mrode_single_step(shared):
    data, expected = case(shared, "mrode-ssgblup")
    model = Model("animal", (Trait("fat_dyd"),), variances={"genetic": (35.241,), "residual": (245,)})
    fit = fit_dataset(data, replace(model, genomic=Genomic("observed")))
    ours = solutions(fit, "fat_dyd", "animal")
    assert_matches(ours | {("mean", "1"): ours["mean", ""]}, expected["recomputed"], 1e-6)
    assert_matches(ours, expected["published"].dropna(), 6e-4)


def test_blupf90_quick_tour(shared):
    data, expected = case(shared, "blupf90-quick-tour")
    model = Model(
        "animal", (Trait("y"),), ("a", "s"), ("x",), variances={"genetic": (0.5,), "residual": (2,)}
    )
    ours = solutions(fit_dataset(data, model), "y", "animal")
    assert_matches(ours | {("x", "1"): ours["x", ""]}, expected["with_inbreeding"], 1e-5)


@pytest.mark.parametrize(
    ("weight", "column"), [("weight", "with_inbreeding"), (None, "unweighted_with_inbreeding")]
)
def test_blupf90_reml(shared, weight, column):
    data, expected = case(shared, "blupf90-reml-4641")
    fit = fit_dataset(data, Model("animal", (Trait("y"),), ("farm", "sex", "year"), weight=weight))
    table = fit.variances.set_index("component").loc[["genetic", "residual"]]
    assert_allclose(table["estimate"], expected[column], atol=0.002, rtol=0)
    for errors in (table["se"], (table["upper"] - table["lower"]) / (2 * 1.96)):
        assert_allclose(errors, expected["published_se"], rtol=0.03)
    assert (fit.effects["sd"] > 0).sum() == 166


def assert_posterior(ours, expected, method, tolerance):
    """MCMC is held to the case's tolerance, and EP to a tenth of a posterior SD."""
    errors = np.abs([ours[key] for key in expected.index] - expected["posterior_mean"])
    limit = (
        tolerance + 4 * expected["posterior_sd"] / np.sqrt(DRAWS / 2)
        if method == "mcmc"
        else 0.1 * expected["posterior_sd"]
    )
    assert (errors <= limit).all(), errors / expected["posterior_sd"]


@pytest.mark.parametrize("method", ["ep", "mcmc"])
def test_gianola_foulley_three_categories(shared, method):
    data, expected = case(shared, "gianola-foulley-threshold-sire")
    model = Model(
        "sire",
        (Trait("score", "ordinal"),),
        ("herd", "sex"),
        sire_model=True,
        variances={"genetic": (1 / 19,)},
    )
    fit = fit_dataset(data, replace(model, method=method, chains=Chains(chains=64, effective_size=DRAWS)))
    ours = solutions(fit, "score", "sire")
    mean = ours["herd", "1"] + ours["sex", "M"]
    ours |= {("threshold", k): ours["threshold", k] - mean for k in "12"}
    ours |= {("herd", "2"): ours["herd", "2"] - ours["herd", "1"], ("sex", "F"): -ours["sex", "M"]}
    assert_posterior(ours, expected, method, 0.003)


@pytest.mark.parametrize("method", ["ep", "mcmc"])
def test_foulley_binary_with_linear(shared, method):
    data, expected = case(shared, "foulley-joint-binary-linear")
    variances = {"genetic": (0.7178, 0.1131, 0.0466), "residual": (20, 2.31, 1.2668)}
    traits = (Trait("bw"), Trait("difficult", "binary"))
    model = Model("sire", traits, ("origin", "season", "sex"), sire_model=True, variances=variances)
    fit = fit_dataset(data, replace(model, method=method, chains=Chains(chains=64, effective_size=DRAWS)))
    weight, difficulty = (solutions(fit, trait.name, "sire") for trait in traits)
    for values in (weight, difficulty):  # the book's base is season 2
        later = values["season", "2"]
        values |= {("origin", k): values["origin", k] + later for k in "12"} | {("season", "1"): -later}
    ours = {(f"{effect}_bw", level): value for (effect, level), value in weight.items()}
    for (effect, level), value in difficulty.items():
        ours[f"{effect}_cd", level] = value - 0.1155 * (weight[effect, level] - 43.02 * (effect == "origin"))
    assert_posterior(ours, expected, method, 0.01)


def test_simmental_counts_give_the_maximum_likelihood_thresholds(shared):
    records = pd.read_csv(shared / "data/simmental-calving/foulley.calving.txt", sep="\t")
    records = records.assign(
        id="all", cell=records["sex"] + records["age"], score=records["score"].str[1].astype(float)
    )
    model = Model(
        "id", (Trait("score", "ordinal"),), ("cell",), weight="count", variances={"genetic": (1e-6,)}
    )
    ours = solutions(fit_dataset(outside.Dataset(records), model), "score", "animal")
    base = ours["cell", "F0.0-2.0"]
    assert [-base, ours["threshold", "2"] - base, ours["cell", "M0.0-2.0"] - base] == pytest.approx(
        [0.82504, 1.52017, 0.500605], abs=1e-3
    )
