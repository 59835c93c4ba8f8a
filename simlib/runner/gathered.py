"""What a study's replicates have left in its folder."""

import platform
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from simlib import __version__
from simlib.errors import ConvergenceError, InputError
from simlib.runner.outputs import level
from simlib.runner.scenarios import Scenario, Study, load_study
from simlib.runner.settings import POPULATION
from simlib.runner.stages import LIBRARIES, summary_file
from simlib.runner.summary import load_groups
from simlib.simulation.trait_design import ONLY_TRAIT

# These change how often or by what algorithm a design is run, or what is kept of it.
_NOT_THE_DESIGN = (
    "name",
    "seed",
    "replicates",
    "first_replicate",
    "history.engine",
    "keep_genotypes",
    "keep_histories",
)


class Gathered:
    """`fitted` has the summaries of the fitted replicates by scenario, and `failures` lists the others."""

    def __init__(self, study: Study, folder: Path) -> None:
        self.study, self.folder = study, folder
        self.table = cache(self._read)  # several parts of a report ask for the same table
        self.fitted: dict[str, dict[int, Path]] = {}
        rows = []
        for scenario in study.scenarios:
            refused = {"stage": "settings", "error": InputError.__name__, "reason": scenario.refusal}
            for number in scenario.settings.replicate_numbers:
                path = folder / summary_file(scenario, number)
                if failure := refused if scenario.refusal else load_groups(path, "failure").get("failure"):
                    cause = {name: str(value) for name, value in failure.items()}
                    rows.append(
                        {"scenario": scenario.name, "replicate": number, **cause, **self.swept(scenario)}
                    )
                else:
                    self.fitted.setdefault(scenario.name, {})[number] = path
        if not self.fitted:
            error = InputError if rows[0]["error"] == InputError.__name__ else ConvergenceError
            raise error(f"no replicate could be fitted. The first: {rows[0]['reason']}")
        self.failures = pd.DataFrame(
            rows, columns=["scenario", "replicate", "stage", "error", "reason", *study.swept]
        )

    @property
    def first(self) -> Scenario:
        """With a fitted replicate."""
        return self.study.scenario(next(iter(self.fitted)))

    @property
    def versions(self) -> dict[str, str]:
        libraries = {name: version(name) for name in (*LIBRARIES, "snakemake")}
        return {"threshbreed": __version__, "Python": platform.python_version(), **libraries}

    def swept(self, scenario: Scenario) -> dict[str, Any]:
        """Its levels of the swept settings."""
        return {name: level(scenario, name) for name in self.study.swept}

    def with_swept(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with a column for each swept setting at its end."""
        levels = pd.DataFrame([{"scenario": s.name, **self.swept(s)} for s in self.study.scenarios])
        return table.merge(levels, "left", "scenario", suffixes=("", " (swept)"))

    def _read(self, name: str) -> pd.DataFrame:
        """One of the replicates' tables, with scenario and replicate."""
        tables = [
            pd.DataFrame(
                {
                    "scenario": scenario,
                    "replicate": number,
                    **load_groups(path, name).get(name, {"replicate": []}),
                }
            )
            for scenario, paths in self.fitted.items()
            for number, path in paths.items()
        ]
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def achieved(self) -> pd.DataFrame:
        """By scenario, replicate, trait and generation. Release 0.1.0 stored only the inbreeding."""
        table = self.table("achieved")
        if table.empty:
            table = self.table("generations").assign(trait=ONLY_TRAIT)
        values = ["response", "variance", "incidence", "inbreeding"]
        return table.reindex(columns=["scenario", "replicate", "trait", "generation", *values])

    @cached_property
    def last_generation(self) -> pd.DataFrame:
        """What the scheme achieved, as rows of statistics.csv."""
        table, key = self.achieved, ["scenario", "replicate"]
        last = table[table["generation"] == table.groupby(key)["generation"].transform("max")]
        rows = last.melt([*key, "trait"], ["response", "incidence"], "statistic", "true").dropna()
        inbreeding = last.drop_duplicates(key)[key].assign(
            trait="", statistic="inbreeding", true=last["inbreeding"]
        )
        return pd.concat([rows, inbreeding], ignore_index=True).assign(model=POPULATION)

    def departures(self, preset: str, free: tuple[str, ...]) -> dict[str, list[str]]:
        """By scenario, the settings in which it is not the preset's design, but for the `free` ones."""
        design = load_study(preset).scenarios[0].values
        free = tuple(f"{name}." for name in _NOT_THE_DESIGN + free)
        return {
            scenario.name: [
                name
                for name in {**design, **scenario.values}
                if not f"{name}.".startswith(free) and scenario.values.get(name) != design.get(name)
            ]
            for scenario in self.study.scenarios
        }
