"""Cross-validation, and two models on one split."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import simlib
from simlib.cli import main
from simlib.commands.own_data.load import load
from simlib.commands.own_data.split import split_records
from simlib.commands.own_data.verb_options import ValidateOptions
from simlib.errors import InputError
from simlib.validation import scores
from tests.nucleus import nucleus

pytestmark = pytest.mark.filterwarnings("ignore::simlib.io.log.InputWarning")
HERD = nucleus(1, size=240)
MODEL = {"pedigree": HERD.ungrouped, "id": "id", "trait": "sick:binary", "fixed": "year"}


def folds_of(records=HERD.records, **more):
    options = ValidateOptions.of(MODEL | {"folds": 5} | more)
    return split_records(load(records, options, options.fold_by), options)[0].folds


@pytest.mark.parametrize(
    ("by", "keys"), [(None, ["id"]), ("sire", ["sire"]), ("family", ["sire", "dam"]), ("age", ["age"])]
)
def test_folds_are_even_and_keep_their_units_together(by, keys):
    records = HERD.records.assign(age=HERD.records["age"].round())
    records = pd.concat([records, records.assign(year=2030)])
    folds = folds_of(records, fold_by=by, random="id")
    assert (
        records.merge(HERD.pedigree, how="left").assign(fold=folds).groupby(keys)["fold"].nunique() == 1
    ).all()
    assert np.ptp(np.bincount(folds)) < 0.15 * len(folds) / 5
    assert (folds != folds_of(records, fold_by=by, random="id", seed=2)).any()


def test_each_fold_is_a_validation_with_those_animals_as_focal():
    options = MODEL | {"genotypes": HERD.genotypes[240:], "variance": {"genetic": 0.5}}
    result, folds = (
        simlib.validate(HERD.records, **options, folds=3, fold_by="family"),
        folds_of(folds=3, fold_by="family"),
    )
    assert len(result.focal) == 2 * len(HERD.records)
    for k in range(3):
        alone = simlib.validate(HERD.records, **options, focal=HERD.records["id"][folds == k]).focal
        both = alone.merge(result.focal, on=["id", "model"])
        assert_allclose(both[["partial_x", "whole_x"]], both[["partial_y", "whole_y"]], atol=1e-6)
    assert not any(name.startswith("genetic_trend") for name in result.plot())


def test_scores_without_each_family_are_those_of_the_records_that_are_left():
    rng = np.random.default_rng(1)
    p, families, copies = rng.integers(1, 9, 60) / 10, np.arange(60) % 7, rng.integers(1, 4, 60)
    y = 1.0 * (rng.random(60) < p)
    areas, correlations = (
        f(p, y, 1.0 * copies, families) for f in (scores.areas_under_curve, scores.correlations)
    )
    for k in range(-1, 7):
        score, outcome = (np.repeat(x, copies * (families != k)) for x in (p, y))
        gaps = np.subtract.outer(score[outcome == 1], score[outcome == 0])
        assert areas[k + 1] == pytest.approx((np.sign(gaps).mean() + 1) / 2)
        assert correlations[k + 1] == pytest.approx(np.corrcoef(score, outcome)[0, 1])


def test_the_scores_intervals_cover_when_families_are_alike():
    def table(rng, count):
        sire = np.repeat(np.arange(count), 20)
        ebv = rng.normal(0, 0.4, count)[sire]
        y = 1.0 * (ebv + rng.normal(0, 0.8, count)[sire] + rng.normal(size=len(sire)) > 0)
        columns = {"animal": np.arange(len(sire)), "sire": sire, "dam": sire, "is_focal": True, "copies": 1.0}
        return pd.DataFrame(
            columns | {"y": y, "adjusted": y, "ebv": ebv, "probability": 1 / (1 + np.exp(-ebv))}
        )

    rng = np.random.default_rng(1)
    truth = np.array([row[1] for row in scores.scores(table(rng, 20_000))])
    limits = np.array([[row[2:] for row in scores.scores(table(rng, 30))] for _ in range(200)])
    covered = ((limits[..., 0] < truth) & (truth < limits[..., 1])).mean(axis=0)
    assert_allclose(covered, 0.95, atol=3 * np.sqrt(0.95 * 0.05 / 200))


def test_a_linear_model_against_a_threshold_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    HERD.records.assign(sick=HERD.records["sick"] + 1).to_csv("records.csv", index=False)
    HERD.ungrouped.to_csv("pedigree.csv", index=False)
    command = "validate records.csv --pedigree pedigree.csv --id id --trait sick:binary --folds 3 --out v"
    assert main([*command.split(), "--versus", "--trait sick"]) == 0
    comparison = pd.read_csv("v/comparison.csv").set_index("statistic")
    own = pd.read_csv("v/predictive.csv").pivot(index="statistic", columns="model", values="estimate")
    difference = (own["BLUP #2"] - own["TM"])[["auc", "log_score"]]
    assert_allclose(comparison["estimate"][difference.index], difference, atol=1e-12)
    # The two rank almost alike, so their paired interval is far narrower than either one's own.
    auc = pd.read_csv("v/predictive.csv").query("statistic == 'auc'").iloc[0]
    assert comparison["upper"]["auc"] - comparison["lower"]["auc"] < (auc["upper"] - auc["lower"]) / 4


def test_a_model_that_lacks_a_large_effect_loses():
    records = HERD.records.assign(
        sick=HERD.records["sick"].mask(HERD.records["pen"] == 0, HERD.records["id"].str[-1] > "0")
    )
    options = MODEL | {"fixed": ["year", "pen"], "split_by": "year", "from_": 2023}
    result = simlib.validate(records.astype({"sick": float}), **options, versus="--fixed year")
    assert (result.comparison.set_index("statistic")["upper"][["auc", "log_score"]] < 0).all()
    assert "By AUC, TM is better" in result.verdict[0]


def test_a_second_trait_may_bring_records_of_its_own():
    variances = {"genetic": [0.5, 0, 0.6], "residual": [1, 0, 1]}
    options = MODEL | {"trait": "lame:binary", "variance": {"genetic": 0.5}, "folds": 3}
    second = {"trait": ["lame:binary", "weight"], "variance": variances}
    # A trait without any correlation adds nothing, so only a difference in the folds could show.
    assert_allclose(
        simlib.validate(HERD.records, **options, versus=second).comparison["estimate"], 0, atol=1e-3
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 5, "split_by": "year", "from_": 2023}, "say which records"),
        ({"folds": 5, "fold_by": "sex"}, "more than the 2 levels"),
        ({"folds": 1}, "--folds must be"),
        ({"folds": 3, "versus": "--folds 4"}, "--versus"),
        ({"folds": 3, "versus": "--trait weight"}, "at least one trait"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        simlib.validate(HERD.records, **MODEL | options)
