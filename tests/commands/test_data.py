import warnings

import numpy as np
import pandas as pd
import pytest

import simlib
from simlib.cli import main
from simlib.errors import InputError
from simlib.inference.mcmc import chains
from simlib.io.log import InputWarning
from tests.commands.herd import make_herd, write_herd

SICK = {"id": "id", "trait": "sick:binary", "fixed": "year"}
LATE = {"split_by": "year", "from_": 2021}


@pytest.fixture(scope="module")
def herd():
    return make_herd()


def test_command_line_and_python_agree(herd, tmp_path, capsys):
    assert (
        main(
            [
                "fit",
                *write_herd(tmp_path),
                "--trait",
                "sick:binary",
                "--fixed",
                "year",
                "--out",
                str(tmp_path / "o"),
            ]
        )
        == 0
    )
    result = simlib.fit(herd[0], pedigree=herd[1], **SICK)
    for name, columns in {
        "breeding_values": "id trait ebv sd reliability inbreeding",
        "variances": "trait component estimate lower upper",
        "effects": "trait effect level estimate sd",
    }.items():
        written, returned = pd.read_csv(tmp_path / f"o/{name}.csv"), getattr(result, name)
        assert list(written)[: len(columns.split())] == columns.split()
        numbers = returned.select_dtypes(float).columns
        np.testing.assert_allclose(written[numbers], returned[numbers], rtol=1e-12)
    assert list(result.breeding_values["id"]) == list(herd[1]["id"])
    printed = capsys.readouterr().out
    assert all(note in printed for note in result.notes)


def test_animals_are_matched_by_name(herd):
    model = {"id": "id", "trait": "weight", "variance": {"genetic": 0.6, "residual": 1}}

    def ebv(records, pedigree, genotypes):
        return simlib.fit(records, pedigree=pedigree, genotypes=genotypes, **model).breeding_values.set_index(
            "id"
        )["ebv"]

    ordered, shuffled = ebv(*herd), ebv(*(frame.sample(frac=1, random_state=1) for frame in herd))
    np.testing.assert_allclose(shuffled[ordered.index], ordered, atol=1e-4)


@pytest.mark.parametrize(
    ("trait", "variance"), [("sick:binary", {"genetic": 0.5}), ("weight", {"genetic": 0.5, "residual": 1})]
)
def test_no_focal_record_reaches_the_partial_ebv(herd, trait, variance):
    records, pedigree, genotypes = herd
    changed, late = records.copy(), records["year"] == 2021
    changed.loc[late, "sick"] = 1 - records["sick"]
    changed.loc[late, "weight"] = records["weight"][::-1].to_numpy()[late] * 3
    options = (
        SICK | LATE | {"trait": trait, "variance": variance, "pedigree": pedigree, "genotypes": genotypes}
    )
    before, after = (simlib.validate(frame, **options).focal for frame in (records, changed))
    assert list(before["model"].unique()) == (["TM", "TMG"] if "sick" in trait else ["BLUP", "ssGBLUP"])
    np.testing.assert_array_equal(before["partial"], after["partial"])
    assert np.abs(before["whole"] - after["whole"]).max() > 0.1


def test_a_list_gives_the_same_split_as_a_year(herd, tmp_path):
    records, pedigree, _ = herd
    young = records["id"][records["year"] == 2021]
    (tmp_path / "young.txt").write_text("\n".join(young))
    by_year = simlib.validate(records, pedigree=pedigree, **SICK, **LATE)
    for focal in (tmp_path / "young.txt", list(young)):
        listed = simlib.validate(records, pedigree=pedigree, **SICK, focal=focal)
        pd.testing.assert_frame_equal(listed.validation, by_year.validation)
    focal, statistics = by_year.focal, by_year.validation.set_index("statistic")["estimate"]
    assert list(focal["id"]) == list(young)
    assert statistics["dispersion"] == pytest.approx(np.polyfit(focal["partial"], focal["whole"], 1)[0])
    bins = by_year.calibration
    assert bins["records"] @ bins["observed"] == pytest.approx(records["sick"][young.index].sum())
    assert any("estimated from the whole data" in note for note in by_year.notes)


def test_animals_with_records_on_both_sides_are_not_focal(herd):
    records, pedigree, _ = herd
    again = records[records["year"] == 2020].assign(year=2021, weight=lambda frame: frame["weight"] + 0.5)
    variance = {"genetic": 0.5, "id": 0.2, "residual": 1}
    options = {"id": "id", "trait": "weight", "random": "id", "variance": variance, "pedigree": pedigree}
    result = simlib.validate(pd.concat([records, again]), **options, **LATE)
    assert list(result.focal["id"]) == list(records["id"][records["year"] == 2021])
    early = simlib.fit(records[records["year"] < 2021], **options).breeding_values.set_index("id")["ebv"]
    np.testing.assert_allclose(
        result.focal["partial"], early[result.focal["id"]] - early[:80].mean(), atol=1e-6
    )


def test_a_sire_model_judges_the_sires_of_late_records(herd):
    records, pedigree, _ = herd
    result = simlib.validate(records, pedigree=pedigree, **SICK | {"id": "sire"}, sire_model=True, **LATE)
    assert set(result.focal["id"]) == set(records["sire"][records["year"] == 2021])


def test_recorded_animals_without_a_pedigree_row_become_founders(herd):
    with pytest.warns(InputWarning, match="2 of 240 animals have no pedigree row"):
        result = simlib.check(herd[0], pedigree=herd[1][:-2], **SICK)
    assert list(result.checks["id"]) == ["a318", "a319"]
    assert result.dataset.pedigree.founders[-2:].all()


def test_users_text_stays_text(herd, tmp_path):
    odd = {"a300": "<b>x</b>", "a301": "=1+1"}
    records, pedigree = (frame.replace(odd) for frame in herd[:2])
    records = records.rename(columns={"weight": "<i>$w_{$"})
    records.loc[records["id"].isin(odd.values()), "<i>$w_{$"] = 30
    simlib.fit(
        records,
        pedigree=pedigree,
        id="id",
        trait="<i>$w_{$",
        variance=["genetic=1", "residual=1"],
        out=tmp_path,
    )
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert r"\u003cb\u003ex" in page
    assert "<b>" not in page
    assert "<i>" not in page
    assert "\n'=1+1," in (tmp_path / "breeding_values.csv").read_text()


def test_refusals_exit_with_2_and_leave_results_whole(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    good = ["validate", *write_herd(tmp_path), "--trait", "sick:binary", "--out", "o"]
    late = ["--split-by", "year", "--from", "2021"]
    assert main([*good, *late]) == 0
    earlier = {path.name: path.read_bytes() for path in (tmp_path / "o").rglob("*.*")}
    assert {"validation.csv", "focal.csv", "predictive.csv", "report.html"} <= set(earlier)
    (tmp_path / "strangers.txt").write_text("x 0120\ny 1110\n")
    (tmp_path / "founders.txt").write_text("a1\na2\na3\n")
    for arguments, message in (
        ([], "which records to hold out"),
        (["--split-by", "year", "--from", "2030"], "year runs from 2019 to 2021"),
        (["--focal", "strangers.txt"], "no such animal"),
        (["--focal", "founders.txt"], "the listed animals have none"),
        (["--focal", "o/focal.csv"], "would be overwritten"),
        ([*late, "--genotypes", "strangers.txt"], "share no identifier"),
        ([*late, "--genotypes", "absent.bed"], "cannot read absent.fam"),
        ([*late, "--fixed", "herd"], "no column 'herd'"),
        ([*late, "--fixed", "sick"], "twice"),
        ([*late, "--variance", "genetic=-1"], "must be positive"),
        ([*late, "--variance", "genetic=0,5"], "one number"),
        ([*late, "--variance", "herd=1"], "genetic, residual"),
        ([*late, "--prior", "genetic=4"], "DF:SCALE"),
        ([*late, "--rounds", "100"], "--method mcmc"),
        ([*late, "--maf", "5"], "--maf must be"),
    ):
        assert main([*good, *arguments]) == 2
        assert message in capsys.readouterr().err
        assert {path.name: path.read_bytes() for path in (tmp_path / "o").rglob("*.*")} == earlier


def test_a_samplers_files_do_not_outlive_it(herd, tmp_path):
    records, pedigree, genotypes = herd
    options = {"id": "id", "trait": "weight", "genotypes": genotypes, "pedigree": pedigree, "out": tmp_path}
    result = simlib.fit(records, **options, method="bayesa", effective_size=50)
    assert len(pd.read_csv(tmp_path / "marker_effects.csv")) == len(result.marker_effects) > 250
    assert "rhat" in pd.read_csv(tmp_path / "diagnostics.csv")
    simlib.fit(records, **options | {"genotypes": None}, variance={"genetic": 1, "residual": 1})
    assert not {"marker_effects.csv", "diagnostics.csv"} & {path.name for path in tmp_path.iterdir()}


def test_a_killed_sampler_resumes(herd, tmp_path, monkeypatch):
    options = SICK | {"pedigree": herd[1], "method": "mcmc", "effective_size": 50, "variance": "genetic=0.5"}
    saves, limit, save = [], 10, chains.save_arrays

    def save_then_die(path, arrays):
        save(path, arrays)
        saves.append(path)
        if len(saves) == limit:
            raise KeyboardInterrupt

    monkeypatch.setattr(chains, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(chains, "save_arrays", save_then_die)
    with pytest.raises(KeyboardInterrupt):
        simlib.fit(herd[0], **options, out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint.npz"]
    resumed = simlib.fit(herd[0], **options, out=tmp_path)
    broken = len(saves)
    unbroken = simlib.fit(herd[0], **options, out=tmp_path)
    assert len(saves) == 2 * broken  # no round was run twice
    pd.testing.assert_frame_equal(resumed.breeding_values, unbroken.breeding_values)


def test_a_split_by_date_and_a_list_with_other_columns(herd, tmp_path):
    records, pedigree, _ = herd
    born = pd.to_datetime(records["year"].astype(str)) + pd.to_timedelta(records.index % 80, "D")
    (tmp_path / "young.csv").write_text("a300,yes\na301,no\na302,no\na303,yes\n")
    options = {"split_by": "born", "from_": "2021-01-11", "focal": tmp_path / "young.csv", "out": tmp_path}
    with warnings.catch_warnings(action="error"):
        result = simlib.validate(records.assign(born=born), pedigree=pedigree, **SICK, **options)
    assert list(result.focal["id"]) == ["a300", "a301", "a302", "a303"]
    assert result.calibration["records"].sum() == 70


def test_another_programs_solutions(herd, tmp_path):
    records, pedigree, _ = herd
    options = {
        "id": "id",
        "trait": "weight",
        "pedigree": pedigree,
        "variance": {"genetic": 0.6, "residual": 1},
    }
    own = simlib.validate(records, **options, **LATE)
    tables = {}
    for seed, (name, rows) in enumerate(
        {"partial": records[records["year"] < 2021], "whole": records}.items()
    ):
        tables[name] = simlib.fit(rows, **options).breeding_values
        table = tables[name].sample(frac=1, random_state=seed)  # each run has its own numbering and base
        (tmp_path / name).mkdir()
        key = "".join(f"{k} 0 0 1000 0 0 1 0 0 {animal}\n" for k, animal in enumerate(table["id"], 1))
        body = "".join(f"   1   2{k:10}{ebv + seed:20.8f}\n" for k, ebv in enumerate(table["ebv"], 1))
        (tmp_path / name / "renadd02.ped").write_text(key)
        (tmp_path / name / "solutions").write_text(
            "trait/effect level  solution\n   1   1    1   9.9\n" + body
        )
    shared = ["bias", "dispersion", "accuracy_ratio", "accuracy_base_variance"]
    expected = own.validation.set_index("statistic")["estimate"][shared]
    for files in (tables, {name: tmp_path / name / "solutions" for name in tables}):
        result = simlib.validate(
            **files, focal=own.focal, pedigree=pedigree, variance="genetic=0.6", out=tmp_path / "o"
        )
        np.testing.assert_allclose(
            result.validation.set_index("statistic")["estimate"][shared], expected, atol=1e-6
        )
    (tmp_path / "whole/renadd02.ped").unlink()
    with pytest.raises(InputError, match="--renadd"):
        simlib.validate(**files, focal=own.focal)
