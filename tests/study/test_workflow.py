import re
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest
import yaml
from bed_reader import open_bed

import simlib
from simlib.cli import main

TINY = {
    "replicates": 1,
    "genome": {"karyotype": [100, 50], "snps": 400, "qtl": 100},
    "history": {"sizes": [[0, 400], [30, 300]]},
    "trait": {"incidence": 0.3},
    "breeding": {"sires": 10, "dams": 200, "generations": 3},
    "genotyping": {"generations": 2},
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "tiny.yaml"
    path.write_text(yaml.safe_dump(TINY))
    return str(path)


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("work/**/*.npz")}


def test_a_study_runs_resumes_and_equals_simulate_then_validate(study, tmp_path, capfd):
    out = tmp_path / "two words"
    assert main(["run", study, "--out", str(out), "--cores", "1"]) == 0
    first, before = pd.read_csv(out / "statistics.csv"), stamps(out)
    assert list(first.columns[:6]) == ["scenario", "replicate", "model", "statistic", "estimated", "true"]
    assert len(list(out.glob("figures/*.png"))) == 5
    assert not list(out.glob("work/**/*.genotypes.npz"))
    assert "Bermann" not in (out / "report.html").read_text(encoding="utf-8")
    assert "paper_estimated" not in pd.read_csv(out / "table1.csv")
    printed = capfd.readouterr()
    assert "Inbreeding" in printed.out and "TMG" in printed.out and "jobs, about 0:00:" in printed.err
    assert (
        "steps" not in printed.out + printed.err
        and "5 of 6 steps" in (out / "logs/snakemake.txt").read_text()
    )

    assert (
        main(
            ["run", study, "--out", str(out), "--cores", "1", "--set", "sweep.trait.heritability=[0.3, 0.5]"]
        )
        == 0
    )
    swept = pd.read_csv(out / "statistics.csv")
    assert before.items() < stamps(out).items()
    assert len(list(out.glob("logs/history/*/*.log"))) == 1
    assert not list(out.glob("work/history/*/*.npz"))
    assert swept["trait.heritability"].unique().tolist() == [0.3, 0.5]
    pd.testing.assert_series_equal(swept["estimated"][:21], first["estimated"][:21])

    files = tmp_path / "files"
    assert main(["simulate", study, "--out", str(files)]) == 0
    data = ["--pedigree", str(files / "pedigree.csv"), "--genotypes", str(files / "genotypes.bed")]
    model = ["--id", "id", "--trait", "y:binary", "--fixed", "generation"]
    split = ["--split-by", "generation", "--from", "3", "--out", str(tmp_path / "check")]
    assert main(["validate", str(files / "records.csv"), *data, *model, *split]) == 0
    both = first.merge(pd.read_csv(tmp_path / "check/validation.csv"), on=["model", "statistic"])
    assert len(both) == len(first) - 3 == 21
    assert both["estimated"].to_numpy() == pytest.approx(both["estimate"].to_numpy(), abs=1e-6, nan_ok=True)


def test_a_job_that_refuses_gives_its_message_and_status(study, tmp_path, capsys):
    changes = ["--set", "history.sizes=[[0, 20], [60, 20], [61, 300]]", "--set", "genome.min_segregating=0.9"]
    (tmp_path / "statistics.csv").write_text("of an earlier run")
    (tmp_path / "work").mkdir()
    (tmp_path / "work/published.json").write_text('["statistics.csv"]')  # as release 0.1.0 left it
    assert main(["run", study, "--out", str(tmp_path), "--cores", "1", *changes]) == 2
    assert not (tmp_path / "statistics.csv").exists()
    assert re.search(r"genome.min_segregating: .* \(\d+ of 100 QTL\).*log", capsys.readouterr().err)


def test_a_replicate_depends_on_its_seed_and_number_alone():
    def tbv(**changes):
        return simlib.simulate(TINY, settings={"breeding.selection": "random", **changes}).truth["tbv"]

    assert tbv().equals(tbv(replicates=7, name="other"))
    assert not tbv().equals(tbv(first_replicate=2))
    assert not tbv(seed=2).equals(tbv(first_replicate=2))


def test_the_files_hold_what_simulate_returns(tmp_path):
    result = simlib.simulate(TINY, out=tmp_path, settings={"breeding.selection": "tbv"})
    for name in ("records", "pedigree", "truth"):
        read = pd.read_csv(tmp_path / f"{name}.csv", dtype={"id": str, "sire": str, "dam": str})
        pd.testing.assert_frame_equal(read, getattr(result, name), check_dtype=False)
    assert result.records["y"].mean() == pytest.approx(0.7)
    with open_bed(tmp_path / "genotypes.bed") as bed:
        assert np.array_equal(bed.read(dtype="int8"), result.genotypes.counts())
        assert bed.iid.tolist() == result.records["id"][200:].tolist()


def test_qmsim_output_holds_the_same_population(tmp_path):
    result = simlib.simulate(TINY, out=tmp_path, settings={"breeding.selection": "tbv"}, format="qmsim")
    data = pd.read_csv(tmp_path / "p1_data_001.txt", sep=r"\s+")
    assert data["QTL"].to_numpy() == pytest.approx(result.truth["tbv"], abs=1e-6)
    assert data["Phen"].to_numpy() == pytest.approx(data["Res"] + data["QTL"], abs=2e-6)
    assert data["Sire"].astype(str).tolist() == result.pedigree["sire"].tolist()
    assert data["NMPrg"][0] == ((data["Sire"] == 1) & (data["Sex"] == "M")).sum() > 0
    ids, calls = zip(*map(str.split, (tmp_path / "p1_mrk_001.txt").read_text().splitlines()[1:]), strict=True)
    digits = np.array([list(map(int, row)) for row in calls])
    assert np.array_equal(np.where(digits > 2, 1, digits), result.genotypes.counts())
    row = {int(name): k for k, name in enumerate(ids)}
    for animal, sire in data[["Progeny", "Sire"]].to_numpy()[-200:]:
        if sire in row:  # 3 is a paternal allele 1, which a 2/2 sire cannot give
            assert not np.any((digits[row[animal]] == 3) & (digits[row[sire]] == 2))
    assert len((tmp_path / "lm_mrk_001.txt").read_text().splitlines()) == 401


def test_qmsim_headers_are_those_of_real_output(shared, tmp_path):
    simlib.simulate(TINY, out=tmp_path, settings={"breeding.selection": "tbv"}, format="qmsim")
    written = list(tmp_path.glob("*_001.txt"))
    assert len(written) == 5
    for ours in written:
        theirs = shared / "reference/qmsim/output/small" / ours.name.replace("p1_mrk_001", "p1_mrk_002")
        assert ours.read_text().splitlines()[0] == theirs.read_text().splitlines()[0].rstrip()


def test_sigterm_stops_a_run_that_a_script_put_in_the_background(study, tmp_path):
    command = [sys.executable, "-m", "simlib", "run", study, "--out", tmp_path, "--set", "replicates=20"]
    background = ["bash", "-c", 'trap "" INT; exec "$@"', "bash", *command, "--cores", "1"]
    with subprocess.Popen(background, stderr=subprocess.PIPE, text=True) as run:
        assert any(re.match(r"tiny: ([89]|\d\d) of 80 jobs", line) for line in run.stderr)
        (snakemake,) = psutil.Process(run.pid).children()
        threads = snakemake.num_threads()
        run.terminate()
        assert "interrupted" in run.stderr.read()
    assert run.returncode == 130
    assert threads < 8  # no polling thread stays behind for each finished job
    assert not (tmp_path / "statistics.csv").exists()
