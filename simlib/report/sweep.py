"""The part of a study's report that compares its scenarios."""

from pathlib import Path
from typing import Any

import pandas as pd

from simlib.report import sweep_figures
from simlib.report.page import save_figure
from simlib.report.study_tables import differs, label
from simlib.report.sweep_layout import MOST_PANELS, TOPICS, FigureGroup


def sweep_section(summary: pd.DataFrame, figure_groups: list[FigureGroup], folder: Path) -> dict[str, Any]:
    """Save the figures in `folder`, and return what sweep.html shows."""
    parts = {
        key: rows.set_index("scenario")
        for key, rows in summary.groupby(["statistic", "trait", "model"], sort=False)
    }
    topics: list[dict[str, Any]] = []
    has_traits = summary["trait"].nunique() > 1
    for topic, statistics in TOPICS.items():
        keys = [key for statistic in statistics for key in parts if key[0] == statistic][:MOST_PANELS]
        panels = {", ".join([label(key[0]), *key[2 - has_traits :]]): parts[key] for key in keys}
        figures = [
            (save_figure(_draw(kind, panels, group), folder / f"{name}.png"), caption)
            for group in figure_groups
            for kind, (name, caption) in group.figures(topic).items()
        ]
        topics.append({"name": topic.capitalize(), "figures": figures, "panels": panels})
    overview = [_overview(title, rows) for topic in topics for title, rows in topic["panels"].items()]
    return {"topics": topics, "overview": pd.DataFrame(overview)}


def _draw(kind: str, panels: dict[str, pd.DataFrame], group: FigureGroup) -> Any:
    if kind == "dots":
        return sweep_figures.dots(panels, list(group.points))
    points = pd.DataFrame(group.points.values(), list(group.points), list(group.axes))
    return (sweep_figures.heat_maps if kind == "map" else sweep_figures.curves)(panels, points)


def _overview(title: str, rows: pd.DataFrame) -> dict[str, Any]:
    clear, covered, intervals = differs(rows), rows["covered"].sum(), rows["intervals"].sum()
    return {
        "Statistic": title,
        "Scenarios tested": int(rows["difference_se"].notna().sum()),
        "LR too high": int((clear & (rows["difference"] > 0)).sum()),
        "LR too low": int((clear & (rows["difference"] < 0)).sum()),
        "Median LR - true": rows["difference"].median(),
        "Median RMSE": rows["rmse"].median(),
        "Intervals that hold the truth": f"{covered} of {intervals} ({covered / intervals:.0%})"
        if intervals
        else "",
        "Undefined": int(rows["undefined"].sum()),
    }
