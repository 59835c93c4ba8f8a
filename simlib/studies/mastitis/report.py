"""The tables and the report of the mastitis study."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from simlib.io.export import write_table
from simlib.report.page import as_text, number, save_figure, write_page
from simlib.runner.gathered import Gathered
from simlib.studies.mastitis import figures as dairy_figures
from simlib.studies.mastitis import paper as dairy_paper
from simlib.studies.mastitis.analyses import TWO_TRAIT_MODELS

TABLES = ("statistics", "contrasts", "counts", "variances", "reliabilities")  # that each replicate leaves
FIGURES = ("figure1", "figure2", "reliability_full", "accuracy")
PRESET = "gaddis2015"
_OPEN_IN_THE_PAPER = ("genome", "history", "comparison", "fit.method", "trait.effects_per")
_VARIANCE_KEY = ["data", "model", "records", "trait", "component"]


def write_report(gathered: Gathered, _generations: pd.DataFrame) -> list[str]:
    """Write the tables, figures/ and report.html, and return the result in a few paragraphs."""
    found = {name: gathered.table(name) for name in TABLES}
    folder = gathered.folder
    settings = gathered.first.values
    departures = gathered.departures(PRESET, _OPEN_IN_THE_PAPER)
    comparable = [scenario for scenario in gathered.fitted if not departures[scenario]]
    tables = {title: _with_paper(table, comparable) for title, table in study_tables(found).items()}
    for title, table in tables.items():
        write_table(table.round(5), folder / f"{title}.csv")
    write_table(gathered.with_swept(found["variances"]).round(5), folder / "variances.csv")
    scenarios = found["statistics"].groupby("scenario", sort=False)["replicate"].nunique()
    first = {title: table[table["scenario"] == scenarios.index[0]] for title, table in found.items()}
    reliabilities = first["reliabilities"]
    drawings = (
        dairy_figures.reliabilities(reliabilities, "restricted"),
        dairy_figures.reliabilities(reliabilities, "dense"),
        dairy_figures.reliabilities(reliabilities, "full"),
        dairy_figures.accuracies(first["statistics"]),
    )
    write_page(
        folder / "report.html",
        "mastitis/report.html",
        title=f"Study {gathered.study.settings.name}: two-stage BayesA against single-step",
        scenarios=[_scenario(str(scenario), count, tables) for scenario, count in scenarios.items()],
        figures={
            key: save_figure(d, folder / "figures" / f"{key}.png")
            for key, d in zip(FIGURES, drawings, strict=True)
        },
        settings=pd.DataFrame({"Setting": list(settings), "Value": list(map(json.dumps, settings.values()))}),
        versions=gathered.versions,
        failed=len(gathered.failures),
        comparable=comparable,
        achieved=folder / "figures/generations.png",
    )
    accuracy = found["statistics"].query("statistic == 'accuracy'")
    means = (
        accuracy.groupby(["scenario", "data", "model"], sort=False)[["estimated", "true"]]
        .mean()
        .reset_index()
    )
    shown = _titled(means).rename(columns={"Estimated": "LR accuracy", "True": "True accuracy"})
    return [as_text(shown.drop(columns="Scenario") if len(scenarios) == 1 else shown)]


def _with_paper(table: pd.DataFrame, comparable: list[str]) -> pd.DataFrame:
    """The paper's values stay only beside its design."""
    return (
        table.assign(paper=table["paper"].where(table["scenario"].isin(comparable)))
        if "paper" in table
        else table
    )


def study_tables(found: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Means over replicates, each beside the paper's value where it has one."""
    counts = found["counts"][found["counts"]["data"] != "dense"]
    variances = _means(
        found["variances"], _VARIANCE_KEY, ["estimate", "lower", "upper", "simulated"], dairy_paper.VARIANCES
    )
    checks = _means(
        found["statistics"], ["data", "model", "statistic"], ["estimated", "true"], dairy_paper.CHECKS
    )
    checks = checks[
        checks["statistic"].isin([*dairy_paper.CHECK_NAMES, "accuracy", "accuracy_saatchi", "dispersion"])
    ]
    reliabilities = _means(found["reliabilities"], ["data", "model", "method", "trait"], ["reliability"], {})
    whole = found["statistics"][found["statistics"]["statistic"] == "accuracy_whole"]
    realised = (whole["true"] ** 2).groupby([whole[key] for key in ("scenario", "data", "model")]).mean()
    reliabilities = reliabilities.drop(columns="paper").merge(
        realised.rename("squared_true_accuracy").reset_index().assign(trait="mastitis"), how="left"
    )
    two = variances["model"].isin(TWO_TRAIT_MODELS), checks["model"].isin(TWO_TRAIT_MODELS)
    return {
        "table1": _means(counts, ["data", "records", "statistic"], ["value"], dairy_paper.COUNTS),
        "table2": variances[~two[0]],
        "table3": variances[two[0]],
        "table4": checks[~two[1]],
        "table5": checks[two[1]],
        "reliabilities": reliabilities,
        "ranking": ranking(found["contrasts"]),
    }


def ranking(contrasts: pd.DataFrame) -> pd.DataFrame:
    """For each pair that the paper ranks: the lead of its winner, and whether that exceeds two errors.

    The error is the larger of those from resampling within replicates and from their spread.
    """
    rows = []
    for scenario, own in contrasts.groupby("scenario", sort=False):
        groups = own.groupby(["data", "model", "rival", "measure"])
        for pair in dairy_paper.RANKING:
            for measure in ("accuracy", "chi_square"):
                found = groups.get_group((*pair, measure)).dropna()
                sd = np.fmax(np.sqrt((found["se"] ** 2).mean()), found["lead"].std())
                lead, error = found["lead"].mean(), sd / np.sqrt(max(len(found), 1))
                verdict = "holds" if lead > 2 * error else "reversed" if lead < -2 * error else "within noise"
                rows.append((scenario, *pair, measure, lead, error, verdict))
    return pd.DataFrame(
        rows, columns=["scenario", "data", "model", "rival", "measure", "lead", "se", "verdict"]
    )


def _means(
    table: pd.DataFrame, key: list[str], values: list[str], paper: Mapping[Any, float]
) -> pd.DataFrame:
    means = table.groupby(["scenario", *key], sort=False)[values].mean().reset_index()
    return means.assign(paper=[paper.get(tuple(row), np.nan) for row in means[key].to_numpy()])


def _scenario(name: str, replicates: int, tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
    own = {
        title: table[table["scenario"] == name].drop(columns="scenario") for title, table in tables.items()
    }
    accuracy = own["ranking"][own["ranking"]["measure"] == "accuracy"]
    chi_square = own["ranking"][own["ranking"]["measure"] == "chi_square"]
    counts = own["table1"].assign(cell=[_beside(row.value, row.paper) for row in own["table1"].itertuples()])
    return {
        "name": name,
        "replicates": replicates,
        "verdicts": {verdict: rows.to_dict("records") for verdict, rows in accuracy.groupby("verdict")},
        "pairs": len(chi_square),
        "chi_square_noise": int((chi_square["verdict"] == "within noise").sum()),
        "counts": _wide(counts, ["statistic"], ["data", "records"]),
        "variances": {title: _variance_tables(own[title]) for title in ("table2", "table3")},
        "checks": {title: _check_table(own[title]) for title in ("table4", "table5")},
        "reliabilities": _reliability_table(own["reliabilities"]),
        "ranking": _titled(own["ranking"]),
    }


def _variance_tables(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    table = table[table["simulated"].notna() & ~table["component"].str.endswith("_covariance")]
    cells = [
        number(row.estimate)
        + (f" ({number(row.lower)} to {number(row.upper)})" if pd.notna(row.lower) else "")
        + (f" [{row.paper:g}]" if pd.notna(row.paper) else "")
        for row in table.itertuples()
    ]
    table = table.assign(cell=cells, component=table["component"].replace("genetic", "sire"))
    table["model"] = table["model"].str.removeprefix("two-trait ")
    index = ["trait", "component", "simulated"]
    return {
        str(data): _wide(rows, index, ["model", "records"])
        for data, rows in table.groupby("data", sort=False)
    }


def _check_table(table: pd.DataFrame) -> pd.DataFrame:
    labels = {
        "loess_aicc": "AICC",
        "chi_square": "sum of chi-square",
        "wrong_predictions": "wrong predictions",
    }
    rows = table[table["statistic"].isin(labels)]
    parts = [
        rows.assign(
            column=rows["statistic"].map(labels), cell=list(map(_beside, rows["estimated"], rows["paper"]))
        )
    ]
    for column, statistic, side in (
        ("LR accuracy", "accuracy", "estimated"),
        ("true accuracy", "accuracy", "true"),
        ("true dispersion", "dispersion", "true"),
    ):
        rows = table[table["statistic"] == statistic]
        parts.append(rows.assign(column=column, cell=rows[side]))
    return _wide(pd.concat(parts), ["data", "model"], ["column"])


def _reliability_table(table: pd.DataFrame) -> pd.DataFrame:
    truth = table[table["trait"] == "mastitis"]
    truth = truth.assign(method="squared true accuracy", cell=truth["squared_true_accuracy"])
    cells = pd.concat([table.assign(cell=table["reliability"]), truth])
    wide = _wide(cells, ["data", "model"], ["trait", "method"])
    return wide[["Data", "Model", *sorted(wide.columns[2:], key=lambda name: (name[0] != "M", name.lower()))]]


def _beside(ours: float, paper: float) -> str:
    if pd.isna(ours):
        return ""
    text = f"{ours:.3f}" if ours < 1 else f"{ours:,.1f}".removesuffix(".0")
    return text if pd.isna(paper) else f"{text} [{paper:,.10g}]"


def _wide(table: pd.DataFrame, index: list[str], columns: list[str]) -> pd.DataFrame:
    """Cells by rows and columns, both in order of first appearance."""
    wide: dict[tuple, dict[str, Any]] = {}
    for row in table.to_dict("records"):
        cells = wide.setdefault(tuple(row[key] for key in index), {key: row[key] for key in index})
        cells[", ".join(row[key] for key in columns)] = row["cell"]
    return _titled(pd.DataFrame(wide.values()))


def _titled(table: pd.DataFrame) -> pd.DataFrame:
    table = table.map(lambda cell: cell.replace("_", " ") if isinstance(cell, str) else cell)
    return table.rename(columns=lambda name: (name[0].upper() + name[1:]).replace("_", " "))
