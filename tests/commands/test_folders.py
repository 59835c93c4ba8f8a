"""A command replaces its own earlier files, and nothing else."""

import pytest

from simlib.cli import main
from simlib.commands.own_data import results
from tests.commands.herd import write_herd

SMALL = ["--set", "genome.snps=200", "--set", "genome.qtl=50", "--set", "breeding.dams=100"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("[!.]*.*")}


@pytest.fixture
def commands(tmp_path):
    (out := tmp_path / "out").mkdir()
    model = [*write_herd(tmp_path), "--trait", "weight"]
    return {
        "simulate": ["simulate", "demo", *SMALL, "--out", str(out)],
        "run": ["run", "demo", *SMALL, "--out", str(out)],
        "fit": ["fit", *model, "--out", str(out)],
        "sample": ["fit", *model, "--method", "mcmc", "--out", str(out)],
        "validate": ["validate", *model, "--split-by", "year", "--from", "2021", "--out", str(out)],
        "export": ["check", *model, "--export", str(out)],
    }


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("simulate", "records.csv"),
        ("simulate", "genotypes.bed"),
        ("run", "summary.csv"),
        ("fit", "effects.csv"),
        ("fit", "report.html"),
        ("sample", "checkpoint.npz"),
        ("validate", "focal.csv"),
        ("export", "renum.par"),
    ],
)
def test_a_users_file_stops_the_command(commands, tmp_path, capsys, command, name):
    (tmp_path / "out" / name).write_text("mine")
    assert main(commands[command]) == 2
    assert name in capsys.readouterr().err
    assert contents(tmp_path / "out") == {name: b"mine"}


def test_a_users_file_with_the_name_of_an_optional_table_stays(commands, tmp_path):
    (own := tmp_path / "out/diagnostics.csv").write_text("mine")
    assert [main(commands["fit"]), main(commands["fit"])] == [0, 0]
    assert own.read_text() == "mine"


def test_a_result_that_the_user_has_edited_is_the_users(commands, tmp_path):
    assert main(commands["fit"]) == 0
    (edited := tmp_path / "out/effects.csv").write_text("mine now")
    assert main(commands["fit"]) == 2 and edited.read_text() == "mine now"


def test_a_simulation_without_genotypes_removes_the_last_ones(commands, tmp_path):
    assert main(commands["simulate"]) == 0 and (tmp_path / "out/genotypes.bed").exists()
    assert main([*commands["simulate"], "--set", "genotyping.generations=0"]) == 0
    assert not list((tmp_path / "out").glob("genotypes.*"))


def test_a_folder_never_holds_two_runs(commands, tmp_path, monkeypatch):
    assert main(commands["fit"]) == 0
    before = contents(tmp_path / "out")
    assert main(commands["validate"]) == 2

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(results, "write_html", full_disk)
    assert main([*commands["fit"], "--variance", "genetic=2"]) == 2
    assert contents(tmp_path / "out") == before
