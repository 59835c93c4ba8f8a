"""Outside data sets and textbook cases, through the verbs, as their files lie."""

import numpy as np
import pandas as pd
import pytest

import simlib
from simlib.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::simlib.io.log.InputWarning")


def variances(result):
    return result.variances.set_index("component")["estimate"]


def test_blupf90_course(shared):
    folder = shared / "data/blupf90-course"
    model = {"id": 1, "fixed": [6, 7, 8], "weight": 4, "missing": 0}
    result = simlib.fit(folder / "simdata.txt", pedigree=folder / "simped.txt", trait=9, **model)
    expected = pd.read_csv(shared / "cases/blupf90-reml-4641/expected.csv")["with_inbreeding"][:2]
    np.testing.assert_allclose(variances(result)[["genetic", "residual"]], expected, atol=0.002)
    given = {"genetic": 40, "1": 10, "residual": 50}
    repeated = {"trait": 10, "covariate": 5, "random": 1, "variance": given}
    result = simlib.fit(folder / "simdata_rep.txt.gz", pedigree=folder / "simpedupg.txt", **model, **repeated)
    assert len(result.breeding_values) == 4641
    assert set(result.effects["level"][result.effects["effect"] == "unknown_parent_group"]) == {
        "4642",
        "4643",
    }


def test_pigs(shared):
    folder = shared / "data/pic-pig"
    result = simlib.fit(folder / "phenotypes.txt", pedigree=folder / "pedigree.txt", id="ID", trait="t1")
    assert result.breeding_values["inbreeding"].mean() == pytest.approx(0.011067, abs=1e-6)
    assert len(result.checks) == 3534 - 2804
    # BLUPF90's model had one more, nearly absent, random effect.
    np.testing.assert_allclose(variances(result)[["genetic", "residual"]], [0.11189, 1.3466], atol=0.005)


def test_salmon_with_and_without_genotypes(shared):
    folder = shared / "data/salmon-gill-disease"
    records = pd.read_csv(folder / "pheno_salmon.csv")
    options = {
        "id": "ID",
        "trait": "mean_gill_score",
        "pedigree": folder / "ped_salmon.csv",
        "focal": records["ID"][::5],
    }
    plain = simlib.validate(folder / "pheno_salmon.csv", **options).validation
    both = simlib.validate(
        folder / "pheno_salmon.csv", genotypes=folder / "geno_salmon.txt.gz", **options
    ).validation
    pd.testing.assert_frame_equal(both[both["model"] == "BLUP"], plain)
    accuracy = both[both["statistic"] == "accuracy"].set_index("model")
    assert 0 < accuracy["lower"]["BLUP"] < accuracy["estimate"]["BLUP"] < accuracy["estimate"]["ssGBLUP"] < 1


@pytest.mark.parametrize(
    ("case", "arguments", "tolerance"),
    [
        ("mrode-animal-model", "--trait wwg --fixed sex --variance genetic=20 --variance residual=40", 1e-6),
        (
            "mrode-ssgblup",
            "--trait fat_dyd --genotypes genotypes.csv --no-quality-control --frequencies observed "
            "--variance genetic=35.241 --variance residual=245",
            6e-4,
        ),
        (
            "mrode-bivariate-missing",
            "--trait wwg --trait pwg --fixed sex --variance genetic=20,18,40 --variance residual=40,11,30",
            6e-4,
        ),
    ],
)
def test_textbook_cases_from_the_command_line(shared, tmp_path, monkeypatch, case, arguments, tolerance):
    monkeypatch.chdir(shared / "cases" / case)
    command = f"fit records.csv --pedigree pedigree.csv --id animal {arguments}".split()
    assert main([*command, "--out", str(tmp_path)]) == 0
    expected = pd.read_csv("expected.csv", dtype={"level": str})
    expected = expected[expected["effect"].str.startswith("animal")]
    ours = pd.read_csv(tmp_path / "breeding_values.csv", dtype={"id": str})
    traits = expected["effect"].str.removeprefix("animal_").replace("animal", ours["trait"][0])
    found = ours.set_index(["trait", "id"])["ebv"][list(zip(traits, expected["level"], strict=True))]
    np.testing.assert_allclose(found, expected["published"], atol=tolerance)


def test_mice_keep_every_snp_without_quality_control(shared):
    folder = shared / "peers/mice"
    options = {
        "id": "id",
        "trait": "heavy:binary",
        "genotypes": folder / "genotypes.csv.gz",
        "quality_control": False,
    }
    genotypes = simlib.check(folder / "records.csv", **options).dataset.genotypes
    np.testing.assert_array_equal(genotypes.counts(), pd.read_csv(options["genotypes"], index_col=0))
