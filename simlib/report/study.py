"""The report of a simulation study."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from simlib.io.export import write_table
from simlib.report import figures, study_figures
from simlib.report.page import save_figure, write_page
from simlib.report.study_tables import SIDES, agreement, paper_tables
from simlib.report.sweep import sweep_section
from simlib.report.sweep_layout import FigureGroup
from simlib.report.sweep_tables import summarise

LABELS = {
    "bias": "Bias",
    "dispersion": "Dispersion",
    "accuracy_as_published": "Accuracy, as published",
    "accuracy": "Accuracy",
    "accuracy_ratio": "Ratio of accuracies",
    "gain_from_phenotypes": "Gain from phenotypes, %",
    "gain_from_genotypes": "Gain from genotypes, %",
    "gain_from_genotypes_adjusted": "Gain from genotypes, adjusted, %",
    "variance_ratio": "Variance ratio, TM / TMG",
    "genetic_variance": "Genetic variance",
}


@dataclass(frozen=True, eq=False)
class Results:
    """What the report shows.

    Attributes
    ----------
    paper
        "simulated" or "field": the published values to set alongside.
    statistics
        The rows of statistics.csv.
    departures, settings
        By scenario: the settings that differ from the paper's simulation, and all settings.
    focal, generations, linkage
        Of the first fitted scenario: its first replicate's EBV, each replicate's trends, the mean LD.
    failures
        The rows of failures.csv.
    swept, figure_groups
        Each scenario's values of the swept settings, and how the scenarios are drawn together.
    """

    name: str
    paper: str
    statistics: pd.DataFrame
    departures: dict[str, list[str]]
    focal: pd.DataFrame
    generations: list[pd.DataFrame]
    linkage: pd.DataFrame
    settings: dict[str, dict[str, Any]]
    versions: dict[str, str]
    failures: pd.DataFrame
    swept: dict[str, dict[str, Any]]
    figure_groups: list[FigureGroup] = field(default_factory=list)

    @property
    def fitted(self) -> list[str]:
        """The scenarios with at least one fitted replicate."""
        return self.statistics["scenario"].unique().tolist()


def write_report(results: Results, folder: Path) -> None:
    """Write the tables, figures/ and report.html."""
    as_printed = results.paper == "simulated" and not any(results.departures.values())
    tables = paper_tables(results.statistics, results.paper, as_printed)
    for name, table in tables.items():
        write_table(table.round(4), folder / f"{name}.csv")
    summary, failed = summarise(results.statistics), results.failures["scenario"].value_counts()
    write_table(_tidy(summary, failed, results).round(5), folder / "summary.csv")
    first, figure_groups = results.settings[results.fitted[0]], results.figure_groups
    write_page(
        folder / "report.html",
        "study.html",
        title=f"Study {results.name}: LR validation of threshold models",
        as_printed=as_printed,
        field=results.paper == "field",
        scenarios=[_scenario(name, results, tables, failed.get(name, 0), first) for name in results.fitted],
        failures=_failures(results),
        failed=len(results.failures),
        planned=sum(settings["replicates"] for settings in results.settings.values()),
        sweep=sweep_section(summary, figure_groups, LABELS, folder / "figures") if figure_groups else None,
        undrawn=len(results.settings) - sum(len(group.points) for group in figure_groups),
        figures=_save_figures(results, folder / "figures"),
        settings=pd.DataFrame({"Setting": list(first), "Value": [_text(value) for value in first.values()]}),
        versions=results.versions,
    )


def _tidy(summary: pd.DataFrame, failed: pd.Series, results: Results) -> pd.DataFrame:
    """With the swept settings. A scenario without any fit keeps its rows, and they are empty."""
    scenarios = pd.DataFrame([{"scenario": name, **values} for name, values in results.swept.items()])
    scenarios["failed"] = scenarios["scenario"].map(failed).fillna(0).astype(int)
    unfitted = scenarios.loc[~scenarios["scenario"].isin(results.fitted), ["scenario"]]
    empty = unfitted.merge(summary[["model", "statistic"]].drop_duplicates(), how="cross")
    empty = empty.assign(replicates=0, undefined=0, intervals=0, covered=0)
    return scenarios.merge(pd.concat([summary, empty]), on="scenario")


def _failures(results: Results) -> pd.DataFrame:
    rows = [
        (name, len(own), results.settings[str(name)]["replicates"], *own.iloc[0][["stage", "reason"]])
        for name, own in results.failures.groupby("scenario", sort=False)
    ]
    return pd.DataFrame(rows, columns=["Scenario", "Failed", "Of", "Stage", "Reason of the first"])


def _save_figures(results: Results, folder: Path) -> dict[str, Path]:
    trend = pd.concat(results.generations).groupby("generation").mean().drop(columns="inbreeding")
    trend = trend[[*trend.columns.drop("true"), "true"]].rename_axis("Generation")
    drawings = {
        "figure1": figures.partial_against_whole(results.focal),
        "accuracy": study_figures.estimated_against_true(results.statistics),
        "genetic_trend": figures.genetic_trend(trend, "Mean breeding value, residual SD"),
        "inbreeding": study_figures.inbreeding(results.generations),
        "ld_decay": study_figures.ld_decay(results.linkage),
    }
    return {name: save_figure(drawing, folder / f"{name}.png") for name, drawing in drawings.items()}


def _scenario(
    name: str, results: Results, tables: dict[str, pd.DataFrame], failed: int, first: dict[str, Any]
) -> dict[str, Any]:
    own = {title: table[table["scenario"] == name] for title, table in tables.items()}
    means, settings = pd.concat([own["table1"], own["table2"]]), results.settings[name]
    comparable = results.paper == "simulated" and not results.departures[name]
    return {
        "name": name,
        "replicates": settings["replicates"] - failed,
        "failed": failed,
        "changes": [f"{key} = {_text(value)}" for key, value in settings.items() if value != first[key]],
        "departures": results.departures[name],
        "verdict": _verdict(agreement(means)) if comparable else None,
        "accuracy": means[means["statistic"] == "accuracy"].to_dict("records"),
        "incomplete": bool((means["replicates"] < settings["replicates"] - failed).any()),
        "tables": {title: _readable(table) for title, table in own.items()},
    }


def _verdict(tests: pd.DataFrame) -> dict[str, list[str]]:
    """Phrases such as "true dispersion (TM 0.81 against 1.17)", under "yes", "no" and "undecided"."""
    verdict: dict[str, list[str]] = {"yes": [], "no": [], "undecided": []}
    for (outcome, statistic, side), rows in tests.groupby(["outcome", "statistic", "side"], sort=False):
        label = (
            LABELS[statistic]
            .removesuffix(", %")
            .replace(", as published", "" if side == "true" else " as published")
        )
        unit = "%" if statistic.startswith("gain") else ""
        values = [
            f"{row.model} {_value(statistic, row.ours)}{unit} against {_value(statistic, row.paper)}{unit}"
            for row in rows.itertuples()
        ]
        verdict[outcome].append(f"{side.capitalize()} {label[0].lower()}{label[1:]}: {', '.join(values)}")
    return verdict


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    """Mean (SD), with each published value beside ours."""
    columns = {"Statistic": table["statistic"].map(LABELS).tolist(), "Model": table["model"].tolist()}
    for side in SIDES:
        for source, title in ((side, side.capitalize()), (f"paper_{side}", f"Paper, {side}")):
            if source in table:
                columns[title] = [
                    _value(row["statistic"], row[source], row.get(f"{source}_sd"))
                    for row in table.to_dict("records")
                ]
    return pd.DataFrame(columns)


def _value(statistic: str, mean: float, sd: float | None = None) -> str:
    if pd.isna(mean):
        return ""
    if statistic.startswith("gain"):
        return f"{100 * mean:z.0f}"
    centre = f"{mean:z.3f}" if abs(mean) < 0.01 else f"{mean:.2f}"
    return centre if pd.isna(sd) else f"{centre} ({sd:.2f})"


def _text(value: Any) -> str:
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
