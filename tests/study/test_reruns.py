"""What is run again, and what becomes of failures. Most jobs run in this process, which is quicker."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from simlib import code_fingerprint
from simlib.cli import main
from simlib.errors import InputError
from simlib.numerics import memory
from simlib.runner import products, steps
from simlib.runner.costs import costs
from simlib.runner.parsing import defaults
from simlib.runner.plan import Plan
from simlib.runner.scenarios import load_study
from simlib.runner.stages import FILES, INPUTS, JOB_FILE, STAGES, save_study, stage_settings, summary_file
from simlib.runner.summary import load_groups
from simlib.store import load_arrays, save_arrays
from tests.study.test_workflow import TINY

SPECIMEN = Path(__file__).with_name("specimen.summary.npz")
UNFIT = {"name": "fixed loci", "history.sizes": [[0, 20], [60, 20], [61, 300]], "genome.min_segregating": 0.9}


def run_job(plan, job):
    stage, key, number = job
    names = [*INPUTS[stage], *(name for name, (maker, _) in FILES.items() if maker == stage)]
    files = [str(plan.folder / plan.file(name, job)) for name in names]
    plan.save_jobs()
    return steps.main(stage, str(plan.folder / JOB_FILE.format(key=key)), str(number), *files)


def run_pending(study, folder, stages=tuple(STAGES)):
    plan = Plan(study, folder)
    for stage in stages:
        for job in sorted(job for job in plan.pending if job[0] == stage):
            assert run_job(plan, job) == 0


def pending(folder, **changes):
    return Counter(job[0] for job in Plan(load_study(TINY, changes), folder).pending)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    run_pending(load_study(TINY), folder)
    return folder


def test_a_setting_reruns_the_stages_from_its_own_on(finished):
    assert pending(finished) == pending(finished, name="other", keep_histories=True) == {}
    assert list(pending(finished, **{"fit.blend": 0.1}).values()) == [1] * 2
    assert list(pending(finished, **{"sweep.trait.heritability": [0.2, 0.3, 0.4]}).values()) == [2] * 3
    assert pending(finished, replicates=3) == dict.fromkeys(STAGES, 2)


def test_every_setting_of_the_design_belongs_to_a_stage():
    studies = [load_study(name).scenarios[0] for name in ("demo", "gaddis2015")]
    keyed = {name for scenario in studies for name in stage_settings(scenario, "validation")}
    unkeyed = {
        name
        for name in defaults(type(studies[1].settings)).keys() - keyed
        if not name.startswith(("keep_", "output."))
    }
    assert unkeyed == {"name", "replicates", "first_replicate", "genome.map"}


def test_an_edit_reruns_the_stages_that_reach_it(tmp_path):
    shutil.copytree(
        code_fingerprint.PACKAGE, tmp_path / "simlib", ignore=shutil.ignore_patterns("__pycache__")
    )
    script = """
import json, sys
from simlib import code_fingerprint
from simlib.runner import stages
def versions():
    own = code_fingerprint.OWN._module, code_fingerprint.OWN._definition
    for cached in (*own, stages.code_version, stages._report_version):
        cached.cache_clear()
    report = stages._report_version("simulated")
    return [*(stages.code_version(stage, "simulated") for stage in stages.STAGES), report]
before = versions()
for name, line in json.loads(sys.argv[1]):
    text = (path := code_fingerprint.PACKAGE / name).read_text()
    path.write_text(text + line)
    print("".join("-x"[a != b] for a, b in zip(before, versions())))
    path.write_text(text)
"""
    edits = {
        ("simulation/meiosis.py", "# a comment\ndef unused(): ...\n"): "-----",
        ("simulation/meiosis.py", "recombine = None\n"): "xxxx-",
        ("numerics/simd.py", "add_row = None\n"): "-xxx-",
        ("numerics/factor.py", "print()\n"): "-xxx-",
        ("validation/evaluation.py", "evaluate = None\n"): "--xx-",
        ("validation/lr.py", "_interval = None\n"): "---x-",
        ("report/templates/sweep.html", "text"): "----x",
        ("studies/broilers/published.py", "SIMULATED = None\n"): "----x",
    }
    command = [sys.executable, "-c", script, json.dumps(list(edits))]
    output = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert dict(zip(edits, output.split(), strict=True)) == edits


def test_the_fingerprint_covers_every_function_that_a_step_calls(tmp_path):
    plan, called = Plan(load_study(TINY), tmp_path), set()

    def watch(frame, event, _):
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        if (
            event == "call"
            and module.startswith("simlib.")
            and "__" not in code.co_qualname.partition(".")[0]
        ):
            called.add((module, code.co_qualname.partition(".")[0]))

    run_pending(plan.study, tmp_path / "warm")  # imports and compiles
    for job in sorted(plan.pending, key=lambda job: list(STAGES).index(job[0])):
        called.clear()
        sys.setprofile(watch)
        try:
            run_job(plan, job)
        finally:
            sys.setprofile(None)
        roots = [
            ("simlib.runner.steps", job[0]),
            ("simlib.runner.parsing", "parse"),
            ("simlib.schemes.own_code", "importable"),
            ("simlib.threads", "for_blas"),
        ]
        outside = {
            name for name in called - code_fingerprint.OWN.reach(*roots) if not name[1].startswith("<")
        }
        assert len(called) > 10
        assert {
            name for name in outside if name[0] not in ("simlib.runner.stages", "simlib.runner.plan")
        } == {
            ("simlib.runner.steps", "main"),
            ("simlib.runner.steps", "_run"),
            ("simlib.numerics.memory", "peak"),  # for the log's last line
        }


def test_a_sweep_goes_on_past_what_cannot_be_fitted(tmp_path, finished, capfd):
    sweep = [UNFIT, {"name": "<i>{{ x }}", "grid": {"trait.incidence": [0.0001, 0.3]}}]
    (path := tmp_path / "sweep.yaml").write_text(yaml.safe_dump(TINY | {"sweep": sweep}))
    out = shutil.copytree(finished, tmp_path / "out")
    run_pending(load_study(path), out)
    command = ["run", str(path), "--out", str(out), "--cores", "1"]
    assert main(command) == 0
    assert "could not be fitted: 2" in capfd.readouterr().out
    failures, summary = pd.read_csv(out / "failures.csv"), pd.read_csv(out / "summary.csv")
    assert failures["stage"].tolist() == ["breeding", "settings"]
    assert "too few loci" in failures["reason"][0] and "no deaths" in failures["reason"][1]
    counts = summary.query("model == 'TM' and statistic == 'dispersion'")[["failed", "replicates"]]
    assert counts.to_numpy().tolist() == [[1, 0], [1, 0], [0, 1]]
    html = (out / "report.html").read_text(encoding="utf-8")
    assert "2 of 3 replicates could not be fitted" in html and "<i>" not in html
    assert {f"figures/{p.name}" for p in out.glob("figures/*")} < products.products(load_study(path)).keys()
    assert not list(out.glob("work/history/*/*")) and not list(out.glob("work/*/*/*.genotypes.npz"))

    assert main([*command, "--", "--report", str(tmp_path / "snakemake.html")]) == 0
    page = (tmp_path / "snakemake.html").read_text(encoding="utf-8")
    assert "Accuracy by trait.incidence, in entry 2 of the sweep" in page and "{{ x }}" in page

    capfd.readouterr()
    assert main([*command, "--set", "replicates=2", "--", "--dry-run"]) == 0
    listed, *_, estimated = re.findall(r"^total +(\d+)", capfd.readouterr().out, re.M)
    assert (listed, estimated) == ("10", "8") and (out / "statistics.csv").exists()


def test_a_dry_run_counts_the_jobs_and_writes_nothing(tmp_path, capsys):
    assert main(["run", "bermann2021", "--out", str(tmp_path / "out"), "--dry-run"]) == 0
    assert re.search(r"^total +20 ", capsys.readouterr().out, re.M) and not (tmp_path / "out").exists()


def test_an_impossible_scenario_is_refused_only_where_it_is_needed():
    study = load_study(TINY, {"sweep.trait.incidence": [0.0001, 0.3]})
    assert [scenario.name for scenario in study.feasible] == ["trait.incidence=0.3"]
    with pytest.raises(InputError, match="no deaths"):
        study.scenario("trait.incidence=0.0001")
    with pytest.raises(InputError, match="no deaths"):
        load_study(TINY, {"sweep.trait.incidence": [0.0001, 0.0002]})


def test_tables_of_other_settings_are_withdrawn_and_no_other_file(tmp_path):
    field, plain = load_study("broiler-field"), load_study("demo")

    def publish(study):
        products.withdraw(study, tmp_path)
        save_study(study, tmp_path)
        for name in (*products.products(study), products.done_file(study)):
            (tmp_path / name).write_text(study.settings.name)

    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/mine.png").touch()
    publish(field)
    products.withdraw(field, tmp_path)
    assert (tmp_path / "table3.csv").exists()
    products.withdraw(plain, tmp_path)
    assert sorted(p.name for p in (*tmp_path.glob("*.*"), *tmp_path.glob("figures/*"))) == ["mine.png"]
    assert (tmp_path / "work/superseded/table3.csv").read_text() == "broiler-field"
    publish(plain)
    products.withdraw(field, tmp_path)
    assert not (tmp_path / "statistics.csv").exists()


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_broken_write_keeps_the_old_file_and_leaves_no_draft(tmp_path, monkeypatch, fault):
    def fail(_):
        raise fault

    save_arrays(tmp_path / "a.npz", {"x": [1]})
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)):
        save_arrays(tmp_path / "a.npz", {"x": [2]})
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]
    assert load_arrays(tmp_path / "a.npz")["x"].tolist() == [1]


def test_a_lack_of_memory_is_not_recorded_as_a_result(tmp_path, monkeypatch):
    study = load_study(TINY)
    run_pending(study, tmp_path, ["history", "breeding"])
    monkeypatch.setattr(memory, "limit", lambda: 1.0)
    plan = Plan(study, tmp_path)
    assert run_job(plan, min(plan.pending)) == 2
    assert pending(tmp_path) == {"fit": 1, "validation": 1}


def test_a_stored_replicate_of_format_1_gives_its_report(tmp_path, monkeypatch):
    study = load_study(TINY)
    summary = summary_file(study.scenarios[0], 1)
    (tmp_path / summary).parent.mkdir(parents=True)
    shutil.copy(SPECIMEN, tmp_path / summary)
    monkeypatch.chdir(tmp_path)
    assert steps.main("report", str(save_study(study, tmp_path))) == 0
    assert pd.read_csv("statistics.csv")["estimated"][1] == pytest.approx(1.178466, abs=1e-6)
    stored = load_groups(SPECIMEN)["generations"]["inbreeding"]
    assert pd.read_csv("generations.csv")["inbreeding"].to_numpy() == pytest.approx(stored, abs=1e-5)


def test_another_format_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", format_version=2, x=[1])
    with pytest.raises(InputError, match="format version 2"):
        load_arrays(tmp_path / "a.npz")


def test_resources_follow_the_size_and_grow_on_retry(tmp_path):
    def fit(**changes):
        return costs(load_study("bermann2021", changes).scenarios[0])["fit"]

    paper, more = fit(), fit(**{"genotyping.generations": 9})
    assert paper.seconds < more.seconds and 1.5 < more.memory_mb / paper.memory_mb < 3
    assert fit(**{"fit.method": "mcmc"}).memory_mb > 8 * 13_500**2 / 1e6 + paper.memory_mb
    assert (paper.memory_limit(3), paper.time_limit(3)) == (
        4 * paper.memory_limit(1),
        4 * paper.time_limit(1),
    )
    plan, stages = Plan(load_study("bermann2021", {"replicates": 200}), tmp_path), tuple(STAGES)[1:]
    assert [plan.bundle(stages, slots) for slots in (500, 50)] == [1, 4]
    assert 4 < plan.bundle(stages, 1) < 200


def test_a_users_own_log_is_not_overwritten(tmp_path):
    (log := tmp_path / products.WORKFLOW_LOG).parent.mkdir()
    log.write_text("mine")
    assert main(["run", "demo", "--out", str(tmp_path)]) == 2 and log.read_text() == "mine"
