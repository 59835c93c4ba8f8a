"""The report of a simulation study."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from simlib.io.export import write_table
from simlib.report import achievements, figures, study_figures
from simlib.report.differences import paired_differences
from simlib.report.page import as_text, save_figure, write_page
from simlib.report.study_tables import label, summarise
from simlib.report.sweep import sweep_section
from simlib.report.sweep_layout import FigureGroup

_HEADLINE = ("accuracy", "dispersion", "bias", "genetic_variance")
_KEPT_IN_TABLES = ("accuracy_as_published", "accuracy_base_variance", "focal_variance", "gain_from")


@dataclass(frozen=True, eq=False)
class Results:
    """What the report shows.

    Attributes
    ----------
    design, focal, trends, linkage
        Of the first fitted scenario: its words, one replicate's EBV, all replicates' trends, the mean LD.
    statistics, achieved
        The rows of statistics.csv: those of the models, and those of the population.
    generations, failures
        The rows of generations.csv and of failures.csv.
    settings, swept, figure_groups
        By scenario: all settings, and the swept ones. And how the scenarios are drawn together.
    """

    name: str
    design: list[str]
    statistics: pd.DataFrame
    achieved: pd.DataFrame
    generations: pd.DataFrame
    focal: pd.DataFrame
    trends: pd.DataFrame
    linkage: pd.DataFrame
    settings: dict[str, dict[str, Any]]
    versions: dict[str, str]
    failures: pd.DataFrame
    swept: dict[str, dict[str, Any]]
    figure_groups: list[FigureGroup] = field(default_factory=list)
    beside_paper: Markup | None = None

    @property
    def fitted(self) -> list[str]:
        """The scenarios with at least one fitted replicate."""
        return self.statistics["scenario"].unique().tolist()


def write_report(results: Results, folder: Path) -> list[str]:
    """Write the tables, figures/ and report.html, and return the result in a few paragraphs."""
    everything = pd.concat([results.statistics, results.achieved], ignore_index=True)
    summary, differences = summarise(everything), paired_differences(everything)
    failed = results.failures["scenario"].value_counts()
    write_table(_tidy(summary, failed, results).round(5), folder / "summary.csv")
    write_table(differences.round(5), folder / "differences.csv")
    of_models = summary[summary["model"].isin(results.statistics["model"])]
    first, groups = results.settings[results.fitted[0]], results.figure_groups
    headline, achieved = _headline(of_models), _last_generation(results.generations)
    write_page(
        folder / "report.html",
        "study.html",
        title=f"Study {results.name}",
        design=results.design,
        headline=headline,
        achieved=achieved,
        lines=achievements.MOST_LINES,
        scenarios=[
            _scenario(name, results, of_models, differences, failed.get(name, 0)) for name in results.fitted
        ],
        failures=_failures(results),
        failed=len(results.failures),
        planned=sum(settings["replicates"] for settings in results.settings.values()),
        sweep=sweep_section(of_models, groups, folder / "figures") if groups else None,
        undrawn=len(results.settings) - sum(len(group.points) for group in groups),
        beside_paper=results.beside_paper,
        figures=_save_figures(results, folder / "figures"),
        settings=pd.DataFrame({"Setting": list(first), "Value": [_text(value) for value in first.values()]}),
        versions=results.versions,
    )
    return [
        f"The last generation, as means (standard errors) over the replicates:\n{as_text(achieved)}",
        f"Its EBV without its own records, as LR estimate / truth:\n{as_text(headline)}",
    ]


def _tidy(summary: pd.DataFrame, failed: pd.Series, results: Results) -> pd.DataFrame:
    """With the swept settings. A scenario without any fit keeps its rows, and they are empty."""
    scenarios = pd.DataFrame([{"scenario": name, **values} for name, values in results.swept.items()])
    scenarios["failed"] = scenarios["scenario"].map(failed).fillna(0).astype(int)
    unfitted = scenarios.loc[~scenarios["scenario"].isin(results.fitted), ["scenario"]]
    empty = unfitted.merge(summary[["model", "statistic", "trait"]].drop_duplicates(), how="cross")
    empty = empty.assign(replicates=0, undefined=0, intervals=0, covered=0)
    return scenarios.merge(pd.concat([summary, empty]), on="scenario")


def _failures(results: Results) -> pd.DataFrame:
    rows = [
        (name, len(own), results.settings[str(name)]["replicates"], *own.iloc[0][["stage", "reason"]])
        for name, own in results.failures.groupby("scenario", sort=False)
    ]
    return pd.DataFrame(rows, columns=["Scenario", "Failed", "Of", "Stage", "Reason of the first"])


def _save_figures(results: Results, folder: Path) -> dict[str, Path]:
    trend = results.trends.groupby("generation").mean()
    trend = trend[[*trend.columns.drop("true"), "true"]].rename_axis("Generation")
    drawings = {
        "figure1": figures.partial_against_whole(results.focal, same_scale=True),
        "accuracy": study_figures.estimated_against_true(results.statistics),
        "genetic_trend": figures.genetic_trend(trend, "Mean breeding value"),
        "ld_decay": study_figures.ld_decay(results.linkage),
    }
    saved = {name: save_figure(drawing, folder / f"{name}.png") for name, drawing in drawings.items()}
    return saved | {"generations": folder / "generations.png"}


def _headline(summary: pd.DataFrame) -> pd.DataFrame:
    rows: dict[tuple, dict[str, str]] = {}
    for row in summary.to_dict("records"):
        cells = rows.setdefault(
            (row["scenario"], row["model"], row["trait"]), dict.fromkeys(map(label, _HEADLINE), "")
        )
        if row["statistic"] in _HEADLINE:
            cells[label(row["statistic"])] = " / ".join(
                _cell(row[side]) or "none" for side in ("estimated", "true")
            )
    keys = pd.DataFrame(list(rows), columns=["Scenario", "Model", "Trait"])
    return _without_constants(keys.join(pd.DataFrame(rows.values())))


def _last_generation(generations: pd.DataFrame) -> pd.DataFrame:
    last = generations.drop_duplicates(["scenario", "trait"], keep="last")
    cells = {
        title: list(map(_cell, last[name], last[f"{name}_se"])) for name, title in achievements.VALUES.items()
    }
    return _without_constants(pd.DataFrame({"Scenario": last["scenario"], "Trait": last["trait"], **cells}))


def _scenario(
    name: str, results: Results, summary: pd.DataFrame, differences: pd.DataFrame, failed: int
) -> dict[str, Any]:
    settings, first = results.settings[name], results.settings[results.fitted[0]]
    own, paired = (
        table[(table["scenario"] == name) & ~table["statistic"].str.startswith(_KEPT_IN_TABLES)]
        for table in (summary, differences)
    )
    versus = paired["versus_model"].where(
        paired["versus_scenario"] == name, "the same in " + paired["versus_scenario"]
    )
    return {
        "name": name,
        "replicates": settings["replicates"] - failed,
        "changes": [
            f"{key} = {_text(settings.get(key))}"
            for key in settings | first
            if settings.get(key) != first.get(key)
        ],
        "incomplete": bool(own["undefined"].any()),
        "statistics": _readable(own, {"Model": own["model"]}, ("estimated", "true", "difference")),
        "differences": _readable(paired, {"Model": paired["model"], "Less": versus}, ("estimated", "true")),
    }


def _readable(rows: pd.DataFrame, whose: dict[str, pd.Series], sides: tuple[str, ...]) -> pd.DataFrame:
    titles = {"estimated": "LR", "true": "True", "difference": "LR - true"}
    cells = {titles[side]: list(map(_cell, rows[side], rows[f"{side}_se"])) for side in sides}
    table = pd.DataFrame(
        {"Trait": rows["trait"], "Statistic": rows["statistic"].map(label), **whose, **cells}
    )
    order = table.groupby(["Trait", "Statistic"], sort=False).ngroup()
    return _without_constants(table.iloc[order.argsort(kind="stable")])


def _without_constants(table: pd.DataFrame) -> pd.DataFrame:
    """One scenario, or one trait, needs no column."""
    constant = [
        name
        for name in ("Scenario", "Trait")
        if name in table and table[name][table[name] != ""].nunique() < 2
    ]
    return table.drop(columns=constant)


def _cell(mean: float, error: float | None = None) -> str:
    """Small values, and those of a small error, get more decimals."""
    if pd.isna(mean):
        return ""
    digits = 3 if abs(mean) < 0.1 or (error or 1) < 0.01 else 2 if abs(mean) < 100 else 0
    digits += sum(1e-9 < max(abs(mean), error or 0) < limit for limit in (0.01, 0.001))
    return f"{mean:z,.{digits}f}" + ("" if pd.isna(error) else f" ({error:,.{digits}f})")


def _text(value: Any) -> str:
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
