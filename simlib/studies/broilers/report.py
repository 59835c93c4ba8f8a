"""A study's own report, with the paper's tables beside the scenarios that have the paper's design."""

from collections.abc import Mapping

import pandas as pd
from markupsafe import Markup

from simlib.io.export import write_table
from simlib.report.page import section
from simlib.report.study_tables import SIDES, label
from simlib.runner import report as general
from simlib.runner.gathered import Gathered
from simlib.studies.broilers.outputs import has_tables
from simlib.studies.broilers.published import DESIGNS
from simlib.studies.broilers.tables import agreement, paper_tables


def write_report(gathered: Gathered, generations: pd.DataFrame) -> list[str]:
    """Returns the result in a few paragraphs."""
    if not has_tables(gathered.study):
        return general.write_report(gathered, generations)
    paper = str(gathered.study.settings.paper)
    departures = gathered.departures(*DESIGNS[paper])
    comparable = [name for name in gathered.fitted if not departures[name]]
    as_printed = paper == "simulated" and not any(departures.values())
    tables = paper_tables(general.statistics_of(gathered), paper, comparable, as_printed)
    for name, table in tables.items():
        write_table(table.round(4), gathered.folder / f"{name}.csv")
    beside = beside_paper(tables, comparable, as_printed, len(departures) > 1) if comparable else None
    return general.write_report(gathered, generations, beside)


def beside_paper(
    tables: Mapping[str, pd.DataFrame], comparable: list[str], as_printed: bool, named: bool
) -> Markup:
    """The report's section. With `named`, each scenario is headed by its name."""
    scenarios, is_field = [], "table3" in tables
    for name in comparable:
        own = {title: table[table["scenario"] == name] for title, table in tables.items()}
        verdict = None if is_field else _verdict(agreement(pd.concat(own.values())))
        scenarios.append(
            {"name": name, "verdict": verdict, "tables": {title: _readable(t) for title, t in own.items()}}
        )
    return section(
        "broilers/section.html", scenarios=scenarios, field=is_field, as_printed=as_printed, named=named
    )


def _verdict(tests: pd.DataFrame) -> dict[str, list[str]]:
    """Phrases such as "true dispersion (TM 0.81 against 1.17)", under "yes", "no" and "undecided"."""
    verdict: dict[str, list[str]] = {"yes": [], "no": [], "undecided": []}
    for (outcome, statistic, side), rows in tests.groupby(["outcome", "statistic", "side"], sort=False):
        title = label(statistic).replace(", as published", "" if side == "true" else " as published")
        unit = "%" if statistic.startswith("gain") else ""
        values = [
            f"{row.model} {_value(statistic, row.ours)}{unit} against {_value(statistic, row.paper)}{unit}"
            for row in rows.itertuples()
        ]
        verdict[outcome].append(f"{side.capitalize()} {title[0].lower()}{title[1:]}: {', '.join(values)}")
    return verdict


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    """Mean (SD), with each published value beside ours."""
    columns = {"Statistic": table["statistic"].map(label).tolist(), "Model": table["model"].tolist()}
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
