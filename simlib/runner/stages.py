"""What each stage of a replicate depends on. That alone names its files and decides when it is rerun."""

import hashlib
import json
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from simlib.code_fingerprint import PACKAGE, fingerprint
from simlib.runner.papers import module_of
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
        "genome.snp_alleles",
        "genome.qtl_alleles",
        "genome.snp_allele_draw",
        "genome.qtl_allele_draw",
        "history",
    ),
    "breeding": (
        "genome.min_segregating",
        "trait",
        "traits",
        "correlations",
        "breeding",
        "populations",
        "genotyping",
        "paper",
    ),
    "fit": ("fit", "models"),
    "validation": ("statistics",),
}
_OF_GENOMIC_SELECTION = tuple(
    f"fit.{name}" for name in ("maf", "frequencies", "variances_from", "blend", "tune", "tau", "omega")
)
# Each file of a replicate: the stage that writes it, and its path in the output folder.
FILES = {
    "history": ("history", "work/history/{key}/{replicate}.npz"),
    "population": ("breeding", "work/breeding/{key}/{replicate}.population.npz"),
    "genotypes": ("breeding", "work/breeding/{key}/{replicate}.genotypes.npz"),
    "evaluations": ("fit", "work/fit/{key}/{replicate}.evaluations.npz"),
    "summary": ("validation", "work/validation/{key}/{replicate}.summary.npz"),
}
JOB_FILE = "work/settings/{key}.json"  # a command line has too little room for some settings
INPUTS = {
    "history": (),
    "breeding": ("history",),
    "fit": ("population", "genotypes"),
    "validation": ("population", "evaluations"),
}


def stage_settings(scenario: Scenario, stage: str) -> dict[str, Any]:
    """The only settings that the stage's job is given."""
    settings = scenario.settings
    names = [
        name for step in _up_to(stage) for name in (*STAGES[step], *settings.STAGE_SECTIONS.get(step, ()))
    ]
    if stage == "breeding":
        criteria = {
            name for plan in (settings.breeding, *settings.populations) for name in plan.criteria.values()
        }
        names += [f"models.{name}" for name in criteria & settings.models.keys()]
        if criteria & {*settings.models, *scenario.code}:  # a user's rule may fit any model
            names += ["fit.method", *_OF_GENOMIC_SELECTION]
        elif "tmg" in criteria:
            names += _OF_GENOMIC_SELECTION
    prefixes = tuple(f"{name}." for name in names)
    return {name: value for name, value in scenario.resolved.items() if f"{name}.".startswith(prefixes)}


def stage_job(scenario: Scenario, stage: str) -> dict[str, Any]:
    """The stage's settings, and those of the user's functions that they name."""
    settings = stage_settings(scenario, stage)
    text = json.dumps(settings)
    return {
        "settings": settings,
        "code": {name: own for name, own in scenario.code.items() if json.dumps(name) in text},
    }


def stage_key(scenario: Scenario, stage: str) -> str:
    """The name of the stage's folder. Scenarios share it if they agree on its settings and code."""
    job, code = stage_job(scenario, stage), code_version(stage, scenario.settings.paper)
    own_code = [located.fingerprint for located in job["code"].values()]
    return _digest(json.dumps([stage, code, job["settings"], own_code]).encode())  # the traits' order counts


def study_key(study: Study) -> str:
    """Changes with any setting of any scenario, and with the code of any stage or of the report."""
    code = code_version("validation", study.settings.paper), _report_version(study.settings.paper)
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
def code_version(stage: str, paper: str | None) -> str:
    """Changes with the libraries, and with the code that this stage or an earlier one can reach."""
    roots = [(module_of(None if step == "history" else paper, "steps"), step) for step in _up_to(stage)]
    roots.append(("simlib.threads", "for_blas"))  # the steps run within it, and it decides their rounding
    return _digest(" ".join([fingerprint(*roots), *map(version, LIBRARIES)]).encode())


@cache
def _report_version(paper: str | None) -> str:
    templates = [path.read_bytes() for path in sorted(PACKAGE.rglob("*.html"))]
    code = fingerprint(
        ("simlib.runner.results", "write_results"), (module_of(paper, "report"), "write_report")
    )
    return _digest(b"".join([code.encode(), *templates]))


def _up_to(stage: str) -> list[str]:
    return list(STAGES)[: list(STAGES).index(stage) + 1]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
