"""What the verbs return. Each data frame is also the CSV file of its name."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, fields
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self, TypeAlias

import pandas as pd

from simlib.dataset import Dataset
from simlib.io.export import write_table
from simlib.io.folder import OutputFolder
from simlib.io.log import count_findings
from simlib.models.saved import MODEL_FILE, FittedModel
from simlib.options.keywords import Folder, GenotypeTables, Table, Tables
from simlib.report.fit import INTERVAL_HEADINGS, fit_in_words
from simlib.report.page import Report, as_svg, write_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CHECKPOINT = "checkpoint"  # how the names of the samplers' states start
_TABLE_FORM = {"index": False, "na_rep": "", "float_format": "{:.4g}".format}
Part: TypeAlias = str | pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """`checks` lists every record, animal and SNP that was dropped or added; `notes` are for the reader."""

    command: ClassVar[str]
    other_files: ClassVar[tuple[str, ...]] = ("report.html",)
    figure_stems: ClassVar[tuple[str, ...]] = ()

    checks: pd.DataFrame
    notes: list[str]
    report: Report | None = None
    sources: tuple[object, ...] = ()

    def __post_init__(self) -> None:
        # Only paths can be overwritten, and a result should not keep its input tables alive.
        object.__setattr__(
            self, "sources", tuple(s for s in self.sources if isinstance(s, str | os.PathLike))
        )

    def summary(self) -> str:
        """The findings, the notes and the main numbers, as the command line prints them."""
        return "\n\n".join(
            part if isinstance(part, str) else part.to_string(**_TABLE_FORM) for part in self._parts()
        )

    def plot(self) -> dict[str, "Figure"]:
        """The report's figures by name, as matplotlib figures."""
        return self.report.figures() if self.report else {}

    def save(self, out: Folder) -> None:
        """Write the folder that `out` would have given."""
        self.written(self.folder(out, self.sources))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return "".join(
            "<p>{}</p>".format(escape(part).replace("\n", "<br>"))
            if isinstance(part, str)
            else part.to_html(**_TABLE_FORM)
            for part in self._parts()
        )

    @property
    def tables(self) -> dict[str, pd.DataFrame | None]:
        kinds = (pd.DataFrame, pd.DataFrame | None)
        return {field.name: getattr(self, field.name) for field in fields(self) if field.type in kinds}

    @classmethod
    def folder(
        cls, out: Folder | None, sources: Iterable[object], optional: Iterable[str] = ()
    ) -> OutputFolder | None:
        """The folder, once it is known that a run with these optional tables will overwrite nothing."""
        if out is None:
            return None
        tables = [*(field.name for field in fields(cls) if field.type is pd.DataFrame), *optional]
        drawn = [
            f"figures/{p.name}" for stem in cls.figure_stems for p in Path(out).glob(f"figures/{stem}.svg")
        ]
        names = [*(f"{name}.csv" for name in tables), *cls.other_files, *drawn]
        folder = OutputFolder(out, cls.command, names, sources)
        for checkpoint in folder.path.glob(f"{CHECKPOINT}*.npz") if "diagnostics" in tables else ():
            from simlib.inference.mcmc.chains import refuse_foreign_checkpoint

            refuse_foreign_checkpoint(checkpoint)
        return folder

    def written(self, folder: OutputFolder | None) -> Self:
        if folder:
            with folder.replacing() as stage:
                self._write(stage)
        return self

    def _write(self, stage: Path) -> None:
        for name, table in self.tables.items():
            if table is not None:
                write_table(table, stage / f"{name}.csv")
        images = {name: as_svg(drawing) for name, drawing in self.plot().items()}
        for name, image in images.items():
            (stage / "figures").mkdir(exist_ok=True)
            (stage / "figures" / f"{name}.svg").write_bytes(image)
        if self.report:
            write_html(stage / "report.html", self.report.page(images))

    def _parts(self) -> list[Part]:
        found = [
            f"{_counted(count, kind)} {action}: {reason} ({first}{', ...' if count > 3 else ''})"
            for kind, action, reason, count, first in count_findings(self.checks).itertuples(index=False)
        ]
        return [part for part in ("\n".join([*found, *self.notes]), *self._numbers()) if len(part)]

    def _numbers(self) -> list[Part]:
        raise NotImplementedError


def _counted(count: int, kind: str) -> str:
    return f"{count:,} SNP" if kind == "snp" else f"{count:,} {kind}{'' if count == 1 else 's'}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CheckResult(Result):
    """The data as a model would see them, and a summary of each input."""

    command = "check"

    inputs: pd.DataFrame
    dataset: Dataset

    def _numbers(self) -> list[Part]:
        return ["\n".join(f"{name}: {text}" for name, text in self.inputs.itertuples(index=False))]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PredictionResult(Result):
    """The new animals' breeding values, in the table that `fit` gives, and what each was predicted from."""

    command = "predict"
    other_files = ()

    breeding_values: pd.DataFrame

    def _numbers(self) -> list[Part]:
        groups = self.breeding_values.groupby(["trait", "effect", "predicted_from"], sort=False)["ebv"]
        return [groups.agg(animals="size", mean_ebv="mean", sd_of_ebv="std").reset_index()]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FitResult(Result):
    """`diagnostics` comes from a sampler, and `marker_effects` and `windows` from genotypes."""

    command = "fit"
    other_files = ("report.html", MODEL_FILE)
    figure_stems = ("breeding_values_[0-9]", "manhattan_[0-9]", "chains")

    breeding_values: pd.DataFrame
    variances: pd.DataFrame
    effects: pd.DataFrame
    fit: pd.DataFrame
    diagnostics: pd.DataFrame | None
    marker_effects: pd.DataFrame | None
    windows: pd.DataFrame | None
    model: FittedModel

    def predict(
        self,
        *,
        genotypes: GenotypeTables | None = None,
        pedigree: Table | None = None,
        map: Tables | None = None,
        out: Folder | None = None,
    ) -> PredictionResult:
        """New animals, from their genotypes, their parents or both. See `simlib.predict`."""
        import simlib

        return simlib.predict(self.model, genotypes=genotypes, pedigree=pedigree, map=map, out=out)

    def _write(self, stage: Path) -> None:
        super()._write(stage)
        self.model.save(stage / MODEL_FILE)

    def _numbers(self) -> list[Part]:
        variances = self.variances[["trait", "component", "estimate", "se", "lower", "upper", "scale"]]
        return [
            variances.rename(columns=INTERVAL_HEADINGS),
            fit_in_words(dict(self.fit.itertuples(index=False))),
        ]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ValidationResult(Result):
    """The LR statistics and the verdict in words. The optional tables need fits of our own."""

    command = "validate"
    figure_stems = ("partial_against_whole_[0-9]", "genetic_trend_[0-9]", "calibration_[0-9]", "chains")

    validation: pd.DataFrame
    focal: pd.DataFrame
    verdict: list[str]
    variances: pd.DataFrame | None = None
    predictive: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None
    comparison: pd.DataFrame | None = None
    diagnostics: pd.DataFrame | None = None

    def _numbers(self) -> list[Part]:
        tables = [self.validation]
        if self.predictive is not None:
            tables.append(
                self.predictive[self.predictive["statistic"].str.match("predictivity|auc|log_score")]
            )
        table = pd.concat(tables)[["trait", "model", "statistic", "estimate", "lower", "upper"]]
        table = table if table["trait"].nunique() > 1 else table.drop(columns="trait")
        return [table.rename(columns=INTERVAL_HEADINGS), *self.verdict]
