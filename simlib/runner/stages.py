"""What each stage of a replicate depends on. That alone names its files and decides when it is rerun."""

import hashlib
import json
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from simlib.code_fingerprint import PACKAGE, fingerprint
from simlib.runner.scenarios import Scenario, Study
from simlib.store import atomic

LIBRARIES = ("numpy", "scipy", "numba", "pandas", "msprime")


# The settings (dotted names or sections) that each stage adds to those before it.
STAGES = {
    "history": (
        "seed",
        "genome.karyotype",
        "genome.snps",
        "genome.qtl",
        "genome.snp_layout",
        "genome.qtl_layout",
        "history",
    ),
    "breeding": (
        "genome.min_segregating",
        "trait",
        "breeding",
        "populations",
        "genotyping",
        "paper",
        "dairy",
    ),
    "fit": ("fit", "comparison"),
    "validation": (),
}
_OF_GENOMIC_SELECTION = ("fit.maf", "fit.frequencies", "fit.blend", "fit.tune")
# Each file of a replicate: the stage that writes it, and its path in the output folder.
FILES = {
    "history": ("history", "work/history/{key}/{replicate}.npz"),
    "population": ("breeding", "work/breeding/{key}/{replicate}.population.npz"),
    "genotypes": ("breeding", "work/breeding/{key}/{replicate}.genotypes.npz"),
    "evaluations": ("fit", "work/fit/{key}/{replicate}.evaluations.npz"),
    "summary": ("validation", "work/validation/{key}/{replicate}.summary.npz"),
}
INPUTS = {
    "history": (),
    "breeding": ("history",),
    "fit": ("population", "genotypes"),
    "validation": ("population", "evaluations"),
}


def stage_settings(scenario: Scenario, stage: str) -> dict[str, Any]:
    """The only settings that the stage's job is given."""
    names = [name for earlier in _up_to(stage) for name in STAGES[earlier]]
    plans = (scenario.settings.breeding, *scenario.settings.populations)
    if stage == "breeding" and any("tmg" in (plan.selection, plan.culling) for plan in plans):
        names += _OF_GENOMIC_SELECTION
    prefixes = tuple(f"{name}." for name in names)
    return {name: value for name, value in scenario.resolved.items() if f"{name}.".startswith(prefixes)}


def stage_key(scenario: Scenario, stage: str) -> str:
    """The name of the stage's folder. Scenarios share it if they agree on its settings and code."""
    code = code_version(stage, scenario.settings.paper)
    return _digest(json.dumps([stage, code, stage_settings(scenario, stage)], sort_keys=True).encode())


def study_key(study: Study) -> str:
    """Changes with any setting of any scenario, and with the code of any stage or of the report."""
    code = code_version("validation", study.settings.paper), _report_version()
    return _digest(json.dumps([code, study.to_config()]).encode())


def study_file(study: Study) -> Path:
    """Where `save_study` puts the study, inside its output folder."""
    return Path(f"work/studies/{study_key(study)}.json")


def save_study(study: Study, folder: Path) -> Path:
    """Keep the checked settings for the workflow and its report."""
    with atomic(path := folder / study_file(study)) as draft:
        draft.write_text(json.dumps(study.to_config()), encoding="utf-8")
    return path


def summary_file(scenario: Scenario, replicate: int | str) -> str:
    """All that the report needs of a replicate, inside the output folder."""
    return FILES["summary"][1].format(key=stage_key(scenario, "validation"), replicate=replicate)


@cache
def code_version(stage: str, paper: str) -> str:
    """Changes with the libraries, and with the code that this stage or an earlier one can reach."""
    module = "simlib.studies.mastitis.steps" if paper == "mastitis" else "simlib.runner.steps"
    roots = [("simlib.runner.steps" if step == "history" else module, step) for step in _up_to(stage)]
    return _digest(" ".join([fingerprint(*roots), *map(version, LIBRARIES)]).encode())


@cache
def _report_version() -> str:
    templates = [path.read_bytes() for path in sorted(PACKAGE.glob("report/templates/*.html"))]
    return _digest(b"".join([fingerprint(("simlib.runner.results", "write_results")).encode(), *templates]))


def _up_to(stage: str) -> list[str]:
    return list(STAGES)[: list(STAGES).index(stage) + 1]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
