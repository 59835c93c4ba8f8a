"""What the verbs return. Each data frame is also the CSV file of its name."""

from dataclasses import dataclass, fields

import pandas as pd

from simlib.dataset import Dataset


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """`checks` lists every record, animal and SNP that was dropped or added; `notes` are for the reader."""

    checks: pd.DataFrame
    notes: list[str]

    @classmethod
    def table_names(cls) -> list[str]:
        return [field.name for field in fields(cls) if field.type in (pd.DataFrame, pd.DataFrame | None)]

    @classmethod
    def file_names(cls) -> list[str]:
        return [*(f"{name}.csv" for name in cls.table_names()), "report.html"]

    @property
    def tables(self) -> dict[str, pd.DataFrame | None]:
        return {name: getattr(self, name) for name in self.table_names()}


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
