"""Textbook examples with published answers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import simlib
from simlib.genetics.pedigree import Pedigree
from simlib.models.engine import fit_dataset
from simlib.models.spec import Chains, Model, Trait
from tests import outside
from tests.models.textbook import EXAMPLES, table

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


def fitted(example):
    return simlib.fit(example.records, pedigree=example.pedigree, **example.options)


def random_effects(example, fit):
    """All that the example lists, in its order, with sire effects as the book gives them."""
    scale = 0.5 if example.options.get("sire_model") else 1
    animals = fit.breeding_values.assign(estimate=lambda t: scale * t["ebv"], sd=lambda t: scale * t["sd"])
    both = pd.concat([animals.rename(columns={"id": "level"}), fit.effects]).groupby(["trait", "effect"])
    return pd.concat([both.get_group(key).sort_values("level", key=pd.to_numeric) for key in example.random])


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_textbooks_solutions(name):
    example = EXAMPLES[name]
    fit, published = fitted(example), np.array(" ".join(example.random.values()).split(), float)
    assert_allclose(random_effects(example, fit)["estimate"], published, atol=example.tolerance, rtol=0)

    # The book sets other levels to zero, so the fixed effects are compared by their sum in each record.
    ours, gaps = fit.effects.set_index(["trait", "effect", "level"])["estimate"].sort_index(), {}
    for (trait, effect), theirs in example.fixed.items():
        levels = example.records[effect][example.records[trait].notna()]
        gaps[trait] = gaps.get(trait, 0) + levels.map(ours[trait, effect]) - levels.map(theirs).fillna(0)
    for gap in gaps.values():
        assert gap.abs().max() < example.fixed_tolerance


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_textbooks_cases_to_six_decimals(shared, name):
    example, expected = EXAMPLES[name], pd.read_csv(shared / "cases" / name / "expected.csv")
    is_random = expected["effect"].str.match("animal|sire|permanent|litter|direct|maternal")
    expected = expected[is_random & ~expected["effect"].str.contains("305")]
    ours = random_effects(example, fitted(example))
    assert_allclose(ours["estimate"], expected["recomputed"], atol=1e-6, rtol=0)
    for column in {"sd", "published_se"} & set(expected):
        assert_allclose(ours["sd"], expected[column], atol=1e-6, rtol=0)


def test_the_textbooks_lactation_curves():
    """The fixed curve, and the sums over days 6 to 310, of Mrode and Pocrnic (2023), Example 10.2."""
    fit = fitted(EXAMPLES["mrode-random-regression"])
    slopes = fit.effects.set_index("effect")["estimate"][["p1", "p2", "p3", "p4"]]
    assert_allclose(slopes, [-0.6253, -0.1346, 0.3479, -0.4218], atol=2e-4)
    sums = fit.breeding_values.pivot(index="id", columns="effect", values="ebv") @ [
        215.66757,
        2.44148,
        -1.54507,
    ]
    published = [-12.3731, -15.7347, 28.1078, 74.8132, -98.4153, -118.4265, 184.1701, 47.6907]
    assert_allclose(sums, published, atol=0.005)


def test_reliability_and_heritability_of_the_first_examples():
    animals, sires = (fitted(EXAMPLES[f"mrode-{kind}-model"]) for kind in ("animal", "sire"))
    assert_allclose(animals.breeding_values["reliability"], 1 - animals.breeding_values["sd"] ** 2 / 20)
    assert sires.variances.set_index("component")["estimate"]["heritability"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("kind", ["pedigree", "single_step"])
def test_metafounders(shared, kind):
    folder = shared / "cases/metafounders-single-step"
    fit = simlib.fit(
        folder / "records.csv",
        pedigree=folder / "pedigree.csv",
        genotypes=folder / "genotypes.csv" if kind == "single_step" else None,
        id="animal",
        trait="y",
        metafounders=True,
        gamma=(0.55, 0.48, 0.77),
        quality_control=False,
        variance={"genetic": 1, "residual": 2},
    )
    expected = pd.read_csv(folder / "expected.csv", dtype={"level": str}, index_col=["effect", "level"])
    animals, mean = expected.loc[f"animal_{kind}"], expected.loc[f"mean_{kind}"]
    ours = fit.breeding_values.set_index("id").loc[animals.index]
    assert_allclose(ours[["ebv", "sd"]], animals[["recomputed", "sd"]], atol=1e-6, rtol=0)
    assert_allclose(fit.effects[["estimate", "sd"]], mean[["recomputed", "sd"]], atol=1e-6, rtol=0)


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
def test_gianola_foulley_three_categories(method):
    """Data of Gianola and Foulley (1983). They publish modes; these means are by importance sampling."""
    records = table(
        herd="1 1 1 1 1 1 1 1 1 1 1 1 1 2 2 2 2 2 2 2 2 2 2 2 2 2 2 2",
        sex="M F M F M M F F F M M F M F F M M F F M F M M F F F M M",
        sire="1 1 1 2 2 2 2 2 2 3 3 3 3 1 1 1 1 2 2 2 3 3 4 4 4 4 4 4",
        score="1 1 1 2 1 3 1 1 1 1 2 2 1 1 1 1 3 1 3 1 2 3 2 1 1 1 1 1",
    )
    pedigree = Pedigree(np.array(list("1234"), object), np.array([-1, -1, 0, 2]), np.full(4, -1))
    expected = (
        table(
            effect="threshold threshold herd sex sire sire sire sire",
            level="1 2 2 F 1 2 3 4",
            posterior_mean="0.441 1.151 0.297 -0.384 -0.045 0.063 0.043 -0.069",
            posterior_sd="0.447 0.48 0.489 0.485 0.218 0.213 0.217 0.22",
        )
        .set_index(["effect", "level"])
        .astype(float)
    )
    model = Model(
        "sire",
        (Trait("score", "ordinal"),),
        ("herd", "sex"),
        sire_model=True,
        variances={"genetic": (1 / 19,)},
    )
    data = outside.Dataset(records.astype({"score": float}), pedigree)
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
