"""LR against true values over a sweep. Each takes rows of the summary, by the title of their panel."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from simlib.report.figures import COLOURS, wrapped
from simlib.report.study_tables import differs

MOST_LABELLED = 10  # levels of an axis, beyond which cells have no room for numbers
MOST_CURVES = 6
_NOISE = 6  # standard errors that the scale of differences spans at least, so that chance stays pale
_SERIES = (("estimated", "LR", COLOURS[0], "o"), ("true", "True", COLOURS[1], "s"))


def heat_maps(panels: Mapping[str, pd.DataFrame], points: pd.DataFrame) -> Figure:
    """A row of four maps per panel. `points` gives each scenario's levels of two settings."""
    (rows, row_levels), (columns, column_levels) = (pd.factorize(points[axis]) for axis in points)
    width, height = (min(len(levels), MOST_LABELLED) for levels in (column_levels, row_levels))
    figure, grid = _subplots(len(panels), 4, max(2.7, 0.9 + 0.52 * width), 1.5 + 0.42 * height)
    labelled = max(len(row_levels), len(column_levels)) <= MOST_LABELLED
    for axes, (title, own) in zip(grid, panels.items(), strict=False):
        alike = pd.concat(
            other.reindex(points.index) for other in panels.values() if _kind(other) == _kind(own)
        )
        own = own.reindex(points.index)
        level = Normalize(*_range(alike[["estimated", "true"]].to_numpy()))
        reach = np.fmax(
            _range(alike["difference"].abs().to_numpy())[1], _NOISE * alike["difference_se"].median()
        )
        maps = (
            ("true", "true", "viridis", level),
            ("estimated", "LR", "viridis", level),
            ("difference", "LR - true", "RdBu_r", Normalize(-reach, reach)),
            ("coverage", "intervals that hold", "Oranges_r", Normalize(0, 0.95)),
        )
        for ax, (name, heading, colours, scale) in zip(axes, maps, strict=True):
            cells = np.full((len(row_levels), len(column_levels)), np.nan)
            cells[rows, columns] = own[name]
            palette = colormaps[colours].with_extremes(bad="#dddddd")
            image = ax.imshow(cells, cmap=palette, norm=scale, origin="lower", aspect="auto")
            if labelled:
                _label_cells(ax, own, name, rows, columns, image.to_rgba(cells))
            else:
                figure.colorbar(image, ax=ax)
            ax.set_title(f"{wrapped(title, 34)}:\n{heading}", fontsize=9)
            _label_levels(ax, column_levels)
            ax.set_yticks(*_ticks(row_levels))
            ax.set_xlabel(_setting(points.columns[1], 28))
        axes[0].set_ylabel(_setting(points.columns[0], 22))
    return figure


def curves(panels: Mapping[str, pd.DataFrame], points: pd.DataFrame) -> Figure:
    """Against the first setting of `points`, with a column of panels for each level of the second."""
    along, *across = points.columns
    slices = list(points.groupby(across[0], sort=False)) if across else [("", points)]
    slices = [slices[k] for k in _spread(len(slices), MOST_CURVES)]
    figure, grid = _subplots(len(panels), len(slices), 2.8 if across else 5.5, 2.6)
    _share(grid, panels, "y")
    numeric = pd.api.types.is_numeric_dtype(points[along]) and points[along].dtype != bool
    for axes, (title, own) in zip(grid, panels.items(), strict=False):
        for ax, (level, part) in zip(axes, slices, strict=True):
            part = part.sort_values(along) if numeric else part
            rows, x = own.reindex(part.index), part[along] if numeric else np.arange(len(part))
            for name, label, colour, marker in _SERIES:
                style = {"color": colour, "marker": marker, "ms": 4, "lw": 1.2, "capsize": 2, "label": label}
                ax.errorbar(x, rows[name], rows[f"{name}_se"].fillna(0), ls="-" if numeric else "", **style)
            if not numeric:
                _label_levels(ax, pd.Index(part[along]))
            ax.set_xlabel(_setting(along, 28))
            ax.set_title(wrapped(f"{across[0]} = {level}", 32) if across else "", fontsize=9)
        axes[0].set_ylabel(wrapped(title, 24))
    grid[0, 0].legend(frameon=False, fontsize=9)
    return figure


def dots(panels: Mapping[str, pd.DataFrame], scenarios: list[str]) -> Figure:
    """A line for each scenario, with the number of its intervals that hold the truth on the right."""
    figure, (axes,) = _subplots(1, len(panels), 3.2, 1.3 + 0.36 * len(scenarios), left=2.3)
    _share(axes[:, None], panels, "x")
    y = np.arange(len(scenarios))
    for ax, (title, own) in zip(axes, panels.items(), strict=False):
        rows = own.reindex(scenarios)
        for shift, (name, label, colour, marker) in zip((-0.14, 0.14), _SERIES, strict=True):
            error = rows[f"{name}_se"].fillna(0)
            ax.errorbar(
                rows[name], y + shift, xerr=error, fmt=marker, color=colour, ms=4, lw=1.2, label=label
            )
        ax.set_yticks(y, [wrapped(name, 32) if ax is axes[0] else "" for name in scenarios])
        ax.set(ylim=(len(y) - 0.5, -0.5))
        ax.set_title(wrapped(title, 34), fontsize=9)
        ax.grid(axis="y", color="#eeeeee")
        right = ax.secondary_yaxis("right")
        right.set_yticks(y, [_count(row) for row in rows.to_dict("records")], fontsize=8)
        right.tick_params(length=0)
    if panels:
        figure.legend(
            *axes[0].get_legend_handles_labels(), frameon=False, ncols=2, loc="outside lower center"
        )
    return figure


def _subplots(rows: int, columns: int, width: float, height: float, left: float = 0.9) -> tuple:
    """Sizes are in inches."""
    rows, columns = max(rows, 1), max(columns, 1)
    figure = Figure(figsize=(left + width * columns, height * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for ax in grid.flat:
        ax.tick_params(labelsize=8)
    return figure, grid


def _setting(name: str, width: int) -> str:
    """Its lines break at its dots."""
    return wrapped(name.replace(".", ". "), width).replace(". ", ".")


def _kind(rows: pd.DataFrame) -> tuple[str, str]:
    """Panels of one statistic and trait are compared, and so share their scale."""
    return rows["statistic"].iloc[0], rows["trait"].iloc[0]


def _share(grid: np.ndarray, panels: Mapping[str, pd.DataFrame], axis: str) -> None:
    first: dict[tuple[str, str], Axes] = {}
    for axes, own in zip(grid, panels.values(), strict=False):
        for ax in axes:
            if (leader := first.setdefault(_kind(own), ax)) is not ax:
                getattr(ax, f"share{axis}")(leader)


def _label_levels(ax: Axes, levels: pd.Index) -> None:
    """Words are slanted, since side by side they would touch."""
    places, labels = _ticks(levels)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if max(map(len, labels)) > 5 else {}
    ax.set_xticks(places, labels, **slant)


def _label_cells(
    ax: Axes, own: pd.DataFrame, name: str, rows: np.ndarray, columns: np.ndarray, colours: np.ndarray
) -> None:
    for i, j, row, clear in zip(rows, columns, own.to_dict("records"), differs(own), strict=True):
        text = "no fit" if pd.isna(row["replicates"]) else "none"
        if name == "coverage":
            text = _count(row) or text
        elif pd.notna(row[name]):
            error = row[f"{name}_se"]
            text = f"{row[name]:z.2f}" + (f"\n±{error:.2f}" if pd.notna(error) else "")
        ink = "white" if colours[i, j, :3] @ [0.3, 0.59, 0.11] < 0.5 else "black"
        weight = "bold" if clear and name == "difference" else "normal"
        ax.text(j, i, text, ha="center", va="center", size=7.5, color=ink, weight=weight)


def _count(row: Mapping) -> str:
    return f"{row['covered']:.0f}/{row['intervals']:.0f}" if row["intervals"] > 0 else ""


def _range(values: np.ndarray) -> tuple[float, float]:
    """Of the colour scale. One wild cell, as a gain over an accuracy near 0, must not flatten the rest."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return 0, 1
    low, high = np.quantile(finite, [0.25, 0.75])
    return max(finite.min(), low - 3 * (high - low)), min(finite.max(), high + 3 * (high - low)) + 1e-12


def _spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _ticks(levels: pd.Index) -> tuple[np.ndarray, list[str]]:
    shown = _spread(len(levels), MOST_LABELLED)
    return shown, [wrapped(level, 14) for level in levels[shown]]
