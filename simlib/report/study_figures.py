"""The figures that only a simulation can show."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from simlib.report.figures import COLOURS, panels, plain

_MOST_PANELS = 12


def estimated_against_true(statistics: pd.DataFrame) -> Figure:
    """LR accuracy against true accuracy, one point per replicate and one panel per model and trait."""
    rows = statistics[statistics["statistic"] == "accuracy"]
    values = np.append(rows[["estimated", "true"]].to_numpy(), 0.5)
    ends = (np.nanmin(values) - 0.1, np.nanmax(values) + 0.1)
    groups = list(rows.groupby(["model", "trait"], sort=False))[:_MOST_PANELS]
    figure, axes = panels(len(groups))
    for ax, colour, ((model, trait), own) in zip(axes, cycle(COLOURS), groups, strict=False):
        ax.plot(ends, ends, "--", color="grey", lw=1)
        ax.plot(own["true"], own["estimated"], "o", ms=6 if len(own) < 30 else 3, color=colour)
        ax.set_title(plain(model if rows["trait"].nunique() == 1 else f"{model}, {trait}"), fontsize=10)
        ax.set(xlabel="True accuracy", ylabel="LR accuracy", xlim=ends, ylim=ends)
    return figure


def ld_decay(linkage: pd.DataFrame) -> Figure:
    """Pooled r2 by distance in Morgans (the index), from the columns history, theory and last generation."""
    figure, (ax,) = panels(1, width=6.5)
    cm = 100 * linkage.index
    if "last generation" in linkage:
        ax.plot(cm, linkage["last generation"], "o-", ms=4, color=COLOURS[1], label="last generation")
    ax.plot(cm, linkage["history"], "o", ms=4, color=COLOURS[0], label="end of the history")
    ax.plot(cm, linkage["theory"], color=COLOURS[0], lw=1, label="expected at the end of the history")
    ax.set(xscale="log", yscale="log", xlabel="Distance, cM", ylabel="Pooled r²")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    ax.legend(frameon=False, fontsize=9)
    return figure
