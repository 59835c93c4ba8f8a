"""Designs that once gave wrong numbers, on the very data that showed it. Their simulator is not ours."""

import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import simlib
from simlib.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::simlib.io.log.InputWarning")


@pytest.fixture
def made(shared, tmp_path):
    """Runs a script that writes records and a pedigree, and gives the options that read them."""

    def make(script, *arguments):
        command = [sys.executable, "-B", shared / "findings/stress" / script, *map(str, arguments)]
        subprocess.run(command, cwd=tmp_path, check=True)
        records, pedigree = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("records", "pedigree"))
        return {"records": records, "pedigree": pedigree, "id": records.columns[0], "trait": "y:binary"}

    return make


def row(result, component="heritability"):
    return result.variances.set_index("component").loc[component]


def holds(result, truth):
    return row(result)["lower"] <= truth <= row(result)["upper"]


def mean_probability(result, given):
    ids = given["records"][given["id"]].astype(str)
    return result.breeding_values.set_index("id")["probability"][ids].mean()


def test_a_sire_model_with_groups_of_five(made):
    given = made("sire_groups.py", 5, 0.1) | {"fixed": "hys", "sire_model": True}
    result = simlib.fit(**given)
    assert holds(result, 0.1) and row(result)["upper"] < 0.3
    assert mean_probability(result, given) == pytest.approx(0.1, rel=0.01)


@pytest.mark.parametrize(
    ("script", "fixed"), [(("small_groups.py", 20, 0.02), "hys"), (("small_cases.py", "herds", 3), "herd")]
)
def test_an_animal_model_with_groups_that_have_no_case(made, script, fixed):
    given = made(*script)
    result = simlib.fit(**given, fixed=fixed)
    assert holds(result, 0.2) and row(result)["estimate"] > 0.02
    assert mean_probability(result, given) == pytest.approx(given["records"]["y"].mean(), rel=0.01)


def test_coin_tosses_show_no_genetics(made):
    result = simlib.fit(**made("small_cases.py", "null", 1), fixed="gen")
    assert row(result)["lower"] == 0
    assert any("no genetic variance" in note for note in result.notes)


def test_a_sex_column_is_no_sire(made, tmp_path):
    given = made("small_cases.py", "ewes") | {"fixed": "gen"}
    as_saved, plain = (
        simlib.fit(**given | {"pedigree": pedigree}).breeding_values
        for pedigree in (tmp_path / "pedigree.csv", given["pedigree"].drop(columns="sex"))
    )
    pd.testing.assert_frame_equal(as_saved, plain)


def test_a_date_as_a_covariate(made):
    given = made("small_cases.py", "dates")
    day, date = (simlib.fit(**given, fixed="gen", covariate=name) for name in ("day", "date"))
    slope = date.effects.set_index("effect").loc["date"]
    assert abs(slope["estimate"] - 0.06) < 2 * slope["sd"] < 0.02
    assert row(date)["estimate"] == pytest.approx(row(day)["estimate"], abs=1e-6)


def test_an_unknown_parent_group_without_a_case(made):
    result = simlib.fit(**made("small_cases.py", "groups", 0), fixed="gen")
    assert holds(result, 0.2)
    assert result.breeding_values["ebv"].abs().max() < 4 * 0.5  # the true genetic SD is 0.5


def test_repeated_rare_records(made):
    result = simlib.fit(**made("small_cases.py", "repeated", 3), fixed="parity", random="id")
    assert row(result)["estimate"] == pytest.approx(0.28, abs=0.03)  # by exact sampling


@pytest.mark.parametrize(("name", "limits"), [("records", (0, 0.45)), ("records_high", (0.54, 1))])
def test_intervals_of_an_estimate_on_its_bound(shared, name, limits):
    folder = shared / "findings/inputs/interval-at-zero-variance"
    found = row(simlib.fit(folder / f"{name}.csv", pedigree=folder / "pedigree.csv", id="id", trait="y"))
    assert found["status"] == "on a bound"
    assert (found["lower"], found["upper"]) == pytest.approx(limits, abs=0.01)  # by dense algebra


def test_a_liability_whose_likelihood_peaks_at_a_heritability_of_one(shared):
    fish = shared / "findings/inputs/binary-heritability-near-one/fish.csv"
    result = simlib.fit(fish, pedigree=fish, id="id", trait="died:binary")
    assert row(result)["upper"] == 1 and row(result, "genetic")["upper"] == np.inf
    assert row(result)["estimate"] == pytest.approx(0.89, abs=0.04)  # the posterior mean by quadrature
    assert any("no upper limit" in note for note in result.notes)
    assert any("only as full sibs" in note for note in result.notes)


@pytest.fixture(scope="module")
def salmon(shared):
    folder = shared / "data/salmon-gill-disease"
    records = pd.read_csv(folder / "pheno_salmon.csv")
    focal = records["ID"][np.random.default_rng(1).permutation(len(records)) % 5 == 4]
    return {"records": records, "pedigree": folder / "ped_salmon.csv", "id": "ID", "focal": focal}


def mislabelled(shared, path, count):
    with gzip.open(shared / "data/salmon-gill-disease/geno_salmon.txt.gz", "rt") as file:
        ids, calls = np.array([line.split() for line in file], object).T
    wrong = np.random.default_rng(1).choice(len(ids), count, replace=False)
    ids[wrong] = np.roll(ids[wrong], 1)
    path.write_text("".join(ids + " " + calls + "\n"))
    return set(ids[wrong])


def test_mislabelled_salmon_are_listed_and_do_not_raise_the_gain(shared, salmon, tmp_path):
    gains = []
    for count in (0, 444):
        wrong = mislabelled(shared, tmp_path / "snp.txt", count)
        result = simlib.validate(**salmon, trait="mean_gill_score", genotypes=tmp_path / "snp.txt")
        gains.append(result.validation.set_index("statistic")["estimate"]["accuracy_gain"])
        listed = set(result.checks["id"][result.checks["reason"].str.contains("sibs|famil")])
        assert len(listed & wrong) >= count / 2 and len(listed - wrong) < 15
    assert 0 < gains[1] < gains[0]


def test_shuffled_salmon_are_refused(shared, salmon, tmp_path):
    mislabelled(shared, tmp_path / "snp.txt", 1480)
    with pytest.raises(InputError, match="pedigree"):
        simlib.validate(**salmon, trait="mean_gill_score", genotypes=tmp_path / "snp.txt")


def test_noise_on_the_salmons_pedigree(salmon):
    count, rng = len(salmon["records"]), np.random.default_rng
    noise = salmon["records"].assign(b=1 * (rng(1).normal(size=count) > 1), y=rng(2).normal(size=count))
    for trait in ("b:binary", "y"):
        result = simlib.validate(**salmon | {"records": noise}, trait=trait)
        assert row(result)["lower"] == 0 and row(result)["upper"] > 0.02
        assert "no accuracy is claimed" in result.verdict[0]
