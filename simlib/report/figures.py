"""Figures that several reports share. They take plain tables and return a Figure, with no pyplot state."""

from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MOST_VECTOR_POINTS = 1000  # more are drawn as an image within an SVG file, which keeps it small
_LABEL_GAP = 0.025  # the share of the axis that a chromosome's label needs


def plain(text: object) -> str:
    """Users' text as a label: matplotlib would read a pair of dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def wrapped(text: object, width: int) -> str:
    """A `plain` label on lines of so many letters."""
    return plain(fill(str(text), width))


def panels(count: int, width: float = 3.9, height: float = 3.6) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, at most three to a row. Fixed margins spare a second drawing pass."""
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure = Figure(figsize=(width * columns, height * rows))
    axes = []
    for k in range(count):
        left, bottom = k % columns + 0.8 / width, rows - 1 - k // columns + 0.55 / height
        box = (left / columns, bottom / rows, (1 - 0.95 / width) / columns, (1 - 0.9 / height) / rows)
        axes.append(figure.add_axes(box))
        axes[-1].spines[["top", "right"]].set_visible(False)
    return figure, axes


def partial_against_whole(focal: pd.DataFrame, same_scale: bool = False) -> Figure:
    """From the columns model, partial and whole: one panel per model."""
    models = list(focal.groupby("model", sort=False))
    figure, axes = panels(len(models))
    for ax in axes[1:] if same_scale else ():
        ax.sharex(axes[0])
        ax.sharey(axes[0])
    for k, (ax, (model, rows)) in enumerate(zip(axes, models, strict=True)):
        partial, whole = rows["partial"].to_numpy(), rows["whole"].to_numpy()
        opacity = float(np.clip(20 / np.sqrt(len(rows)), 0.1, 0.8))
        colour, is_crowded = COLOURS[k % len(COLOURS)], len(rows) > _MOST_VECTOR_POINTS
        ax.plot(partial, whole, ".", ms=4, mew=0, alpha=opacity, color=colour, rasterized=is_crowded)
        ends = np.array([min(partial.min(), whole.min()), max(partial.max(), whole.max())])
        ax.plot(ends, ends, "--", color="grey", lw=1, label="whole = partial")
        if np.ptp(partial) > 1e-9 * np.ptp(ends) and np.ptp(whole) > 0:
            slope = np.cov(partial, whole)[0, 1] / partial.var(ddof=1)
            span = np.array([partial.min(), partial.max()])
            label = f"slope {slope:.2f}, r = {np.corrcoef(partial, whole)[0, 1]:.2f}"
            ax.plot(span, whole.mean() + slope * (span - partial.mean()), color="black", lw=1.2, label=label)
        ax.xaxis.set_major_locator(MaxNLocator(5))
        ax.set(title=plain(model), xlabel="EBV from partial data", ylabel="EBV from whole data")
        ax.legend(frameon=False, fontsize=9, loc="upper left")
    return figure


def genetic_trend(means: pd.DataFrame, ylabel: str = "Mean EBV") -> Figure:
    """One line per column of `means`, against its index (generation, year or date), named by the index."""
    figure, (ax,) = panels(1, width=6.5)
    draw_trend(ax, means, ylabel)
    return figure


def draw_trend(ax: Axes, means: pd.DataFrame, ylabel: str = "Mean EBV") -> None:
    """`genetic_trend` in a panel of another figure."""
    models = pd.factorize(pd.Index([str(name).split(", ")[0] for name in means.columns]))[0]
    for k, name in zip(models, means.columns, strict=True):  # "TM, whole" and "TM, partial" share a colour
        colour, style = COLOURS[k % len(COLOURS)], "--" if "partial" in str(name) else "-"
        ax.plot(means.index, means[name], style, marker="o", ms=3, color=colour, label=plain(name))
    if pd.api.types.is_integer_dtype(means.index):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel=plain(means.index.name or ""), ylabel=plain(ylabel))
    if len(means.columns) > 1:
        ax.legend(frameon=False, fontsize=9)


def calibration(bins: pd.DataFrame) -> Figure:
    """Observed against predicted, from the columns model, predicted, observed and se: one panel per model."""
    models = list(bins.groupby("model", sort=False))
    figure, axes = panels(len(models))
    ends = [bins[["predicted", "observed"]].min(axis=None), bins[["predicted", "observed"]].max(axis=None)]
    for k, (ax, (model, rows)) in enumerate(zip(axes, models, strict=True)):
        ax.plot(ends, ends, "--", color="grey", lw=1)
        error, colour = 1.96 * rows["se"].fillna(0), COLOURS[k % len(COLOURS)]
        bars = [error, error]
        if bins["observed"].between(0, 1).all():  # shares, whose bars must stay within 0 and 1
            bars = [np.minimum(error, rows["observed"]), np.minimum(error, 1 - rows["observed"])]
        ax.errorbar(rows["predicted"], rows["observed"], bars, fmt="o", ms=4, lw=1, color=colour)
        ax.set(title=plain(model), xlabel="Predicted from partial data", ylabel="Observed")
    return figure


def breeding_values(ebv: np.ndarray, generations: pd.Series) -> Figure:
    """A histogram and, if there are three generations or more, each one's mean and SD."""
    by_generation = pd.Series(ebv).groupby(generations.to_numpy()).agg(["mean", "std"])
    figure, (histogram, *others) = panels(1 if len(by_generation) < 3 else 2, height=2.9)
    bins = int(np.clip(np.sqrt(len(ebv)), 5, 50))
    histogram.stairs(*np.histogram(ebv, bins), fill=True, color=COLOURS[0])
    histogram.set(xlabel="EBV", ylabel="Animals")
    for ax in others:
        mean, sd = by_generation["mean"].rename_axis(generations.name), by_generation["std"]
        ax.fill_between(mean.index, mean - sd, mean + sd, color=COLOURS[0], alpha=0.15, lw=0)
        draw_trend(ax, mean.to_frame())
    return figure


def manhattan(windows: pd.DataFrame) -> Figure:
    """From the columns chromosome and share, in the order of the genome."""
    figure, (ax,) = panels(1, width=7.8, height=2.9)
    codes, names = pd.factorize(windows["chromosome"])
    place, percent = np.arange(len(windows)), 100 * windows["share"].to_numpy()
    for parity in range(2):
        own, is_crowded = codes % 2 == parity, len(windows) > _MOST_VECTOR_POINTS
        ax.plot(place[own], percent[own], ".", ms=5, color=COLOURS[parity], rasterized=is_crowded)
    ax.set(xlabel="Window, in the order of the SNP", ylabel="% of genomic variance", ylim=(0, None))
    if any(names):
        ticks: dict[float, str] = {}
        for middle, name in zip(np.bincount(codes, place) / np.bincount(codes), names, strict=True):
            if middle - max(ticks, default=-np.inf) > _LABEL_GAP * len(windows):
                ticks[middle] = plain(name or "?")
        ax.set_xticks(list(ticks), list(ticks.values()), fontsize=8)
        ax.set_xlabel("Chromosome")
    return figure
