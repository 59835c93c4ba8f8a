"""Gather a study's replicates into its tables and its report."""

import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from simlib import __version__
from simlib.errors import ConvergenceError, InputError
from simlib.io.export import write_table
from simlib.report.study import Results, write_report
from simlib.runner.files import DEFAULT_STUDY
from simlib.runner.products import figure_groups, level, write_captions
from simlib.runner.scenarios import Scenario, Study, load_study
from simlib.runner.stages import LIBRARIES, summary_file
from simlib.runner.summary import load_groups
from simlib.simulation.theory import expected_ld
from simlib.studies.mastitis import report as dairy

# These change how often or by what algorithm the paper's design is run, or what the paper leaves open.
_NOT_THE_DESIGN = ("name", "seed", "replicates", "first_replicate", "history.engine")
_STORAGE = ("keep_genotypes", "keep_histories")
_OPEN_IN_THE_PAPER = ("genome.map", "genome.min_segregating", "breeding.round_half", "fit.method")


def write_results(study_file: Path, folder: Path) -> None:
    """Write statistics.csv, failures.csv, the tables, the figures and report.html."""
    study = Study.from_config(json.loads(study_file.read_text(encoding="utf-8")))
    fitted, failures = _sort_out(study, folder)
    statistics, first = _gather(study, fitted, "statistics"), study.scenario(next(iter(fitted)))
    write_captions(study, folder)
    write_table(failures, folder / "failures.csv")
    write_table(statistics, folder / "statistics.csv")
    libraries = {name: version(name) for name in (*LIBRARIES, "snakemake")}
    versions = {"threshbreed": __version__, "Python": platform.python_version(), **libraries}
    if study.settings.paper == "mastitis":
        found = {name: _gather(study, fitted, name) for name in dairy.TABLES}
        dairy.write_report(study.settings.name, found, len(failures), first.values, versions, folder)
        return
    shown = [load_groups(path) for path in fitted[first.name].values()]
    paper = load_study(DEFAULT_STUDY).scenarios[0].values
    results = Results(
        name=study.settings.name,
        paper=study.settings.paper,
        statistics=statistics,
        departures={scenario.name: _departures(scenario, paper) for scenario in study.scenarios},
        focal=pd.DataFrame(shown[0]["focal"]),
        generations=[pd.DataFrame(tables["generations"]) for tables in shown],
        linkage=_linkage(first, [pd.DataFrame(tables["linkage"]) for tables in shown]),
        settings={scenario.name: scenario.values for scenario in study.scenarios},
        versions=versions,
        failures=failures,
        swept={scenario.name: _swept(study, scenario) for scenario in study.scenarios},
        figure_groups=figure_groups(study),
    )
    write_report(results, folder)


def _sort_out(study: Study, folder: Path) -> tuple[dict[str, dict[int, Path]], pd.DataFrame]:
    """The summaries of the fitted replicates by scenario, and a table of the others."""
    fitted: dict[str, dict[int, Path]] = {}
    rows = []
    for scenario in study.scenarios:
        refused = {"stage": "settings", "error": InputError.__name__, "reason": scenario.refusal}
        for number in scenario.settings.replicate_numbers:
            path = folder / summary_file(scenario, number)
            if failure := refused if scenario.refusal else load_groups(path, "failure").get("failure"):
                cause = {name: str(value) for name, value in failure.items()}
                rows.append(
                    {"scenario": scenario.name, "replicate": number, **cause, **_swept(study, scenario)}
                )
            else:
                fitted.setdefault(scenario.name, {})[number] = path
    if not fitted:
        error = InputError if rows[0]["error"] == InputError.__name__ else ConvergenceError
        raise error(f"no replicate could be fitted. The first: {rows[0]['reason']}")
    return fitted, pd.DataFrame(
        rows, columns=["scenario", "replicate", "stage", "error", "reason", *study.swept]
    )


def _swept(study: Study, scenario: Scenario) -> dict[str, Any]:
    return {name: level(scenario, name) for name in study.swept}


def _gather(study: Study, fitted: dict[str, dict[int, Path]], table: str) -> pd.DataFrame:
    tables = []
    for scenario in study.scenarios:
        swept = _swept(study, scenario)
        for number, path in fitted.get(scenario.name, {}).items():
            columns = load_groups(path, table)[table]
            tables.append(pd.DataFrame({"scenario": scenario.name, "replicate": number, **columns, **swept}))
    return pd.concat(tables, ignore_index=True)


def _departures(scenario: Scenario, paper: dict[str, Any]) -> list[str]:
    """The settings in which the scenario is not the paper's simulation."""
    free = _NOT_THE_DESIGN + _STORAGE + _OPEN_IN_THE_PAPER
    return [name for name, value in scenario.values.items() if name not in free and value != paper[name]]


def _linkage(scenario: Scenario, replicates: list[pd.DataFrame]) -> pd.DataFrame:
    past = scenario.settings.history
    table, sizes = pd.concat(replicates).groupby("morgans").mean(), past.effective_sizes
    return table.assign(theory=[expected_ld(sizes, past.mutation_rate, morgans) for morgans in table.index])
