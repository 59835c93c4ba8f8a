"""New animals from a saved fit."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import simlib
from simlib.cli import main
from simlib.errors import InputError
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.io.genotypes.bed import write_bed
from simlib.models.saved import FittedModel
from simlib.store import save_arrays
from tests.nucleus import nucleus

pytestmark = pytest.mark.filterwarnings("ignore::simlib.io.log.InputWarning")
HERD, OLD = nucleus(3, size=240, snps=400), 720
RECORDS, NEW = HERD.records[HERD.records["year"] < 2023], HERD.genotypes[OLD:]
SPECIMEN = Path(__file__).with_name("specimen.model.npz")
MODELS = {
    "binary": {"trait": "sick:binary"},
    "observed": {"trait": "weight", "frequencies": "observed"},
    "groups": {"trait": "weight", "pedigree": HERD.pedigree},
    "metafounders": {
        "trait": "weight",
        "pedigree": HERD.pedigree,
        "metafounders": True,
        "gamma": [0.3, 0.2, 0.3],
    },
    "maternal, ordinal, index": {
        "trait": ["early", "score:ordinal"],
        "maternal": "dam@early",
        "index": {"early": 1, "score": -1},
        "variance": {"genetic": [0.6, 0, -0.2, 0.5, 0, 0.4], "residual": [1, 0.2, 1]},
    },
}


def fitted(animals=OLD, **options):
    model = {"id": "id", "fixed": "year", "genotypes": HERD.genotypes[240:animals], "maf": 0}
    return simlib.fit(
        RECORDS, **model | options | {"pedigree": options.get("pedigree", HERD.ungrouped)[:animals]}
    )


def packed(table, alleles=("A", "G")):
    snps, places = table.columns[1:].to_numpy(object), {"allele": alleles[0], "other_allele": alleles[1]}
    calls = Genotypes.from_counts(table["id"].to_numpy(object), snps, table.iloc[:, 1:].to_numpy(np.uint8))
    return replace(calls, snp_map=pd.DataFrame(places, range(len(snps))))


@pytest.fixture(scope="module")
def fit():
    return fitted(trait="sick:binary", genotypes=packed(HERD.genotypes[240:OLD]))


@pytest.mark.parametrize("name", MODELS)
def test_predictions_are_the_fits_own_ebv_and_those_of_a_refit(name, tmp_path):
    fitted(**MODELS[name], out=tmp_path)
    result, pedigree = fitted(**MODELS[name]), MODELS[name].get("pedigree", HERD.ungrouped)
    again = simlib.predict(tmp_path, genotypes=HERD.genotypes[240:OLD]).breeding_values
    own = result.breeding_values.merge(again[["id", "trait", "effect"]])
    assert list(again) == [*own, "predicted_from"]
    assert_allclose(again.filter(regex="^ebv|^prob|^inb"), own.filter(regex="^ebv|^prob|^inb"), atol=1e-4)

    new = simlib.predict(tmp_path, genotypes=NEW, pedigree=pedigree[OLD:]).breeding_values
    refit = fitted(len(pedigree), **MODELS[name]).breeding_values
    both = new.merge(refit, on=["id", "trait", "effect"], suffixes=("", "_refit"))
    assert_allclose(both["inbreeding"], both["inbreeding_refit"])
    for _, rows in both.groupby(["trait", "effect"]):
        ours, theirs = rows["ebv"], rows["ebv_refit"]
        assert len(rows) == len(NEW) and ours.corr(theirs) > 0.99
        assert abs(ours.mean() - theirs.mean()) < 0.05 * theirs.std()
        assert ours.std() == pytest.approx(theirs.std(), rel=0.03)


def test_bayesa_predicts_by_its_own_snp_effects():
    result = fitted(trait="weight", method="bayesa", effective_size=50)
    again = result.predict(genotypes=HERD.genotypes[240:OLD]).breeding_values
    assert_allclose(again["ebv"], result.breeding_values["ebv"][240:], atol=1e-4)


def test_from_parents_alone_is_what_a_fit_with_those_animals_gives():
    young = pd.DataFrame({"id": ["x", "y", "z"], "sire": ["a900", "a700", "-2"], "dam": ["a901", "x", "a5"]})
    pedigree = pd.concat([HERD.pedigree, young])
    options = {"trait": "weight", "genotypes": None, "pedigree": pedigree}
    predicted = fitted(**options).predict(pedigree=pedigree[OLD:]).breeding_values.set_index("id")
    refit = fitted(len(pedigree), **options).breeding_values.set_index("id")
    assert len(predicted) == 243 and set(predicted["predicted_from"]) == {"parents"}
    assert_allclose(predicted["ebv"], refit["ebv"][predicted.index], atol=1e-6)


def test_a_new_parents_genotype_reaches_its_ungenotyped_offspring(fit):
    young = pd.DataFrame({"id": ["x"], "sire": ["a900"], "dam": ["a600"]})
    result = fit.predict(genotypes=NEW, pedigree=pd.concat([HERD.ungrouped, young]))
    ebv, old = (each.breeding_values.set_index("id")["ebv"] for each in (result, fit))
    assert ebv["x"] == pytest.approx((ebv["a900"] + old["a600"]) / 2)


def test_snp_are_matched_by_name_and_allele_in_any_order(fit, tmp_path):
    rng, expected = np.random.default_rng(1), fit.predict(genotypes=NEW).breeding_values
    flipped, order = rng.random(400) < 0.4, rng.permutation(400)
    counts = np.where(flipped, 2 - NEW.iloc[:, 1:], NEW.iloc[:, 1:])
    # The alternative allele is the one that is counted, and every third SNP is on the other strand.
    alleles = [("TC" if k % 3 == 0 else "AG")[:: -1 if flipped[k] else 1] for k in range(400)]
    lines = ["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t" + "\t".join(NEW["id"])]
    for k in order:
        calls = "\t".join(np.array(["0/0", "0/1", "1/1"])[counts[:, k]])
        lines.append(f"1\t{k + 1}\tsnp{k}\t{alleles[k][1]}\t{alleles[k][0]}\t.\t.\t.\tGT\t{calls}")
    (tmp_path / "new.vcf").write_text("\n".join(lines))
    result = fit.predict(genotypes=tmp_path / "new.vcf")
    assert_allclose(result.breeding_values["ebv"], expected["ebv"], atol=1e-5)
    assert f"other allele at {flipped.sum()}." in result.notes[-1]


def test_missing_snp_and_calls_are_counted_and_taken_at_the_fits_mean(fit):
    gappy = NEW.drop(columns=[f"snp{k}" for k in range(30)]).copy()
    gappy.iloc[0, 1:] = gappy.iloc[1, 1:11] = MISSING
    result = fit.predict(genotypes=packed(gappy, (np.where(np.arange(370) < 365, "A", "C"), "G")))
    counts = result.checks.groupby("reason").size().to_dict()
    assert counts == {
        "not among the new genotypes": 30,
        "other alleles than in the fit": 5,
        "low call rate": 1,
    }
    effects = fit.marker_effects.set_index("snp")
    lost = effects.index[[*range(40), *range(395, 400)]]
    change = (NEW.iloc[1][lost] - 2 * effects["frequency"][lost]) @ effects["effect"][lost]
    whole = fit.predict(genotypes=NEW).breeding_values["ebv"][1]
    assert result.breeding_values["ebv"][0] == pytest.approx(whole - change, abs=1e-5)


@pytest.mark.parametrize(
    ("genotypes", "message"),
    [
        (NEW.iloc[:, :200], "only 199 of the fit's 400 SNP"),
        (NEW.rename(columns=lambda name: name.replace("snp", "rs")), "only 0 of"),
        (packed(NEW, ("A", "C")), "other alleles"),
        ((2 - NEW.set_index("id")).reset_index(), "other allele"),
        (NEW.set_axis(["id", *NEW.columns[:0:-1]], axis=1), "another order"),
    ],
    ids=["sparse", "other names", "other alleles", "flipped", "reversed"],
)
def test_genotypes_that_cannot_be_aligned_are_refused(fit, genotypes, message):
    with pytest.raises(InputError, match=message):
        fit.predict(genotypes=genotypes)


def test_a_single_animal_is_predicted_as_in_a_batch(fit):
    batch = fit.predict(genotypes=NEW).breeding_values["ebv"]
    alone = [fit.predict(genotypes=NEW[k : k + 1]).breeding_values["ebv"][0] for k in range(10)]
    assert_allclose(alone, batch[:10], atol=1e-5)


def test_a_pedigree_that_contradicts_the_fit_is_refused(fit):
    with pytest.raises(InputError, match="a600 other parents"):
        fit.predict(pedigree=pd.DataFrame({"id": ["a600"], "sire": ["a1"], "dam": ["a2"]}))


def test_the_command_line_and_the_hashes_of_the_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RECORDS.to_csv("records.csv", index=False)
    HERD.ungrouped.to_csv("pedigree.csv", index=False)
    write_bed(packed(HERD.genotypes[240:OLD]), Path("old.bed"))
    write_bed(packed(NEW), Path("new.bed"))
    fit = "fit records.csv --pedigree pedigree.csv --genotypes old.bed --id id --trait weight --out fit"
    assert main(fit.split()) == main(["predict", "fit", "--genotypes", "new.bed", "--out", "new"]) == 0
    assert list(pd.read_csv("new/breeding_values.csv")["id"]) == list(NEW["id"])
    assert (
        main(["predict", "fit", "--genotypes", "new.bed", "--out", "fit"]) == 2
    )  # it would replace the fit's own table
    description = FittedModel.load(Path("fit")).description
    assert (
        description["inputs"]["genotypes"]["old.bed"]
        == hashlib.sha256(Path("old.bed").read_bytes()).hexdigest()
    )
    assert description["model"]["genomic"]["blend"] == 0.05
    assert description["versions"]["threshbreed"] == simlib.__version__


def test_a_model_of_format_1_still_predicts():
    """The specimen is a fit of `weight` and `score` to eight animals' calls at three SNP."""
    calls = pd.DataFrame({"id": ["new"], "s1": [2], "s2": [0], "s3": [1]})
    pedigree = pd.DataFrame({"id": ["new", "calf"], "sire": ["a1", "new"], "dam": ["a2", "-1"]})
    table = simlib.predict(SPECIMEN, genotypes=calls, pedigree=pedigree).breeding_values
    assert_allclose(table["ebv"], [0.843, 1.22806, -0.01334, -0.04503], atol=1e-5)
    assert_allclose(table["probability_2"][2:], [0.3793, 0.36921], atol=1e-5)


@pytest.mark.parametrize(
    "fault", ["text", "empty", "cut", "a byte", "foreign", "short array", "later version"]
)
def test_a_damaged_or_foreign_model_is_refused(tmp_path, fault):
    path, data, arrays = tmp_path / "model.npz", bytearray(SPECIMEN.read_bytes()), dict(np.load(SPECIMEN))
    data[data.index("weight".encode("utf-32-le"))] ^= 1
    path.write_bytes({"text": b"id,ebv\n", "empty": b"", "cut": data[: len(data) // 2]}.get(fault, data))
    if fault == "foreign":
        save_arrays(path, {"ebv": [1.0]})
    elif fault in ("short array", "later version"):
        np.savez(
            path, **arrays | ({"ebv": arrays["ebv"][1:]} if fault == "short array" else {"format_version": 2})
        )
    with pytest.raises(
        InputError, match="version 2" if fault == "later version" else "damaged, or is no model"
    ):
        simlib.predict(tmp_path, pedigree=HERD.pedigree)
