"""Every command, script and settings file in the manual. The tutorial has a test of its own."""

import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest
import yaml

import simlib
from simlib.cli import main
from simlib.io.genotypes.bed import write_bed
from simlib.runner.scenarios import load_study
from tests.commands.herd import make_herd
from tests.io.qmsim_files import PRM
from tests.study.test_dairy import SMALL as SMALL_DAIRY

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
VERBS = ("run", "init", "simulate", "fit", "predict", "validate", "check")
SMALL_BROILERS = {"genome.snps": 400, "genome.qtl": 100, "breeding.dams": 300, "replicates": 1}
SHRUNK = {"demo": SMALL_BROILERS, "mine.yaml": SMALL_BROILERS, "mine.prm": {"replicates": 1}}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    """Those in blocks, then those within the text. One with a PLACEHOLDER or a lone verb is no command."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    spans = re.findall(
        r"(?<!`)`([^`]+)`(?!`)", re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
    )
    lines += [span for span in spans if re.match(r"make |threshbreed \w+ |.*python (-m )?benchmarks", span)]
    found = [shlex.split(line, comments=True) for line in dict.fromkeys(lines)]
    return [words for words in found if words and not any(re.fullmatch("[A-Z]{3,}", word) for word in words)]


def furnish(folder):
    """The files that the manual's examples name."""
    records, pedigree, genotypes = make_herd()
    records = records.assign(y=records["sick"], generation=records["year"], one=1)
    records.to_csv(folder / "records.csv", index=False)
    pedigree.to_csv(folder / "pedigree.csv", index=False)
    packed = simlib.check(records, pedigree=pedigree, genotypes=genotypes, id="id", trait="weight")
    for name in ("chip.bed", "genotypes.bed"):
        write_bed(packed.dataset.genotypes, folder / name)
    simlib.check(
        records, pedigree=pedigree, id="id", trait="weight", variance="genetic=1", export=folder / "old"
    )
    (folder / "renum.par").write_text(
        re.sub(r"\n(\w+\.txt)", r"\nold/\1", (folder / "old/renum.par").read_text())
    )
    (folder / "mine.prm").write_text(PRM)

    plain = {"sep": " ", "header": False, "index": False}
    columns = ["id", "sire", "y", "one", "one", "year", "sex", "one", "weight"]
    records[columns].to_csv(folder / "data.txt", **plain)
    pedigree.to_csv(folder / "ped.txt", **plain)
    rows = genotypes.itertuples(index=False)
    (folder / "snp.txt").write_text("".join(f"{name:8}{''.join(map(str, calls))}\n" for name, *calls in rows))
    records["id"].tail(80).to_csv(folder / "young.txt", **plain)
    ebv = np.random.default_rng(1).normal(size=(2, len(pedigree))).cumsum(axis=0)
    for name, values in zip(("partial", "whole"), ebv, strict=True):
        (folder / name).mkdir()
        solutions = "".join(f"1 2 {k} {value:.6f}\n" for k, value in enumerate(values, 1))
        (folder / name / "solutions").write_text("trait/effect level  solution\n" + solutions)
        key = "".join(f"{k} 0 0 3 0 0 0 0 0 {animal}\n" for k, animal in enumerate(pedigree["id"], 1))
        (folder / name / "renadd02.ped").write_text(key)


def run_verb(verb, *arguments):
    """Small studies run in miniature. A study at full size gets a dry run."""
    study, more = arguments[0], []
    if verb in ("run", "simulate"):
        changes = SHRUNK.get(study, SMALL_DAIRY if (verb, study) == ("simulate", "gaddis2015") else {})
        more = [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
        if not changes and "--dry-run" not in arguments:
            more.append("--dry-run")
    if verb == "init":
        Path(arguments[1]).unlink(missing_ok=True)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    assert main([verb, *arguments[:end], *more, *arguments[end:]]) == 0, arguments


def check_benchmark(words):
    """Benchmarks take minutes, so only their names and options are checked."""
    script, *arguments = [word for word in words[words.index("python") + 1 :] if word != "-m"]
    source = (ROOT / f"{script.removesuffix('.py').replace('.', '/')}.py").read_text(encoding="utf-8")
    for option in filter(re.compile("[-a-z]+").fullmatch, arguments):
        assert f'"{option}"' in source, words


@pytest.mark.filterwarnings("ignore::simlib.io.log.InputWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if page.stem != "tutorial"], ids=lambda p: p.stem)
def test_the_examples_run(page, tmp_path, monkeypatch):
    furnish(tmp_path)
    monkeypatch.chdir(tmp_path)
    for program, *arguments in commands(page):
        if program == "threshbreed":
            run_verb(*arguments)
        elif program == "make":
            subprocess.run(["make", "--dry-run", "-C", ROOT, *arguments], check=True, capture_output=True)
        elif program == "pip":
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
            assert re.fullmatch(r"\.\[(\w+)\]", arguments[-1])[1] in extras
        else:
            check_benchmark([program, *arguments])
    for block in blocks(page, "yaml"):
        assert not load_study(yaml.safe_load(block)).refusals
    for block in blocks(page, "python"):
        exec(block, {})


def test_the_manual_shows_every_verb_and_every_benchmark():
    shown = [words for page in PAGES for words in commands(page)]
    assert {words[1] for words in shown if words[0] == "threshbreed"} == set(VERBS)
    text = " ".join(" ".join(words) for words in shown)
    scripts = [path for path in (ROOT / "benchmarks").glob("*.py") if "__main__" in path.read_text("utf-8")]
    assert [path.name for path in scripts if not re.search(rf"benchmarks[./]{path.stem}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
