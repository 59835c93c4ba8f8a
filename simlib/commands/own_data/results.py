"""What the verbs return. Each data frame is also the CSV file of its name."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, fields

import pandas as pd

from simlib.dataset import Dataset
from simlib.io.export import write_table
from simlib.io.folder import OutputFolder
from simlib.report.page import write_html

CHECKPOINT = "checkpoint"  # how the names of the samplers' states start


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """`checks` lists every record, animal and SNP that was dropped or added; `notes` are for the reader."""

    checks: pd.DataFrame
    notes: list[str]

    @classmethod
    def table_names(cls) -> list[str]:
        return [field.name for field in fields(cls) if field.type in (pd.DataFrame, pd.DataFrame | None)]

    @classmethod
    def file_names(cls, optional: Iterable[str] = ()) -> list[str]:
        """Those that every run writes, and these of the optional tables."""
        always = [field.name for field in fields(cls) if field.type is pd.DataFrame]
        return [*(f"{name}.csv" for name in (*always, *optional)), "report.html"]

    @property
    def tables(self) -> dict[str, pd.DataFrame | None]:
        return {name: getattr(self, name) for name in self.table_names()}

    def write(self, folder: OutputFolder, html: str) -> None:
        with folder.replacing() as stage:
            for name, table in self.tables.items():
                if table is not None:
                    write_table(table, stage / f"{name}.csv")
            write_html(stage / "report.html", html)


def output_folder(
    path: str | os.PathLike[str], command: str, names: list[str], inputs: Iterable[object], sampled: bool
) -> OutputFolder:
    """The folder, once it is known that this run will overwrite nothing of the user's."""
    folder = OutputFolder(path, command, names, inputs)
    for checkpoint in folder.path.glob(f"{CHECKPOINT}*.npz") if sampled else ():
        from simlib.inference.mcmc.chains import refuse_foreign_checkpoint

        refuse_foreign_checkpoint(checkpoint)
    return folder


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckResult(Result):
    """The data as a model would see them, and a summary of each input."""

    inputs: pd.DataFrame
    dataset: Dataset


@dataclass(frozen=True, eq=False, kw_only=True)
class FitResult(Result):
    """`diagnostics` comes from a sampler, and `marker_effects` from BayesA."""

    breeding_values: pd.DataFrame
    variances: pd.DataFrame
    effects: pd.DataFrame
    fit: pd.DataFrame
    diagnostics: pd.DataFrame | None
    marker_effects: pd.DataFrame | None


@dataclass(frozen=True, eq=False, kw_only=True)
class ValidationResult(Result):
    """The LR statistics and the verdict in words. The optional tables need fits of our own."""

    validation: pd.DataFrame
    focal: pd.DataFrame
    verdict: list[str]
    variances: pd.DataFrame | None = None
    predictive: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None
    diagnostics: pd.DataFrame | None = None
