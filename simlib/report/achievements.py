"""What a scheme achieved, by scenario and generation."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from simlib.report.figures import COLOURS, panels, plain, wrapped

VALUES = {
    "response": "Response",
    "variance": "Genetic variance",
    "incidence": "Incidence",
    "inbreeding": "Inbreeding",
}
MOST_LINES = len(COLOURS)
_MOST_TRAITS = 6


def means(achieved: pd.DataFrame) -> pd.DataFrame:
    """Over the replicates, each with its Monte Carlo standard error."""
    groups = achieved.groupby(["scenario", "trait", "generation"], sort=False)
    table = groups.size().to_frame("replicates")
    for name in VALUES:
        table[name], table[f"{name}_se"] = groups[name].mean(), groups[name].sem()
    return table.reset_index()


def figure(generations: pd.DataFrame) -> Figure:
    """A panel for each value of each trait, and a line for each of the first scenarios."""
    scenarios, traits = (generations[name].unique().tolist() for name in ("scenario", "trait"))
    shown = [(name, trait) for trait in traits[:_MOST_TRAITS] for name in VALUES if name != "inbreeding"]
    by_trait = dict(list(generations.groupby("trait")))
    shown = [(name, trait) for name, trait in shown if by_trait[trait][name].notna().any()] + [
        ("inbreeding", traits[0])
    ]
    has_legend = len(scenarios) > 1
    drawing, axes = panels(len(shown) + has_legend, height=2.8)
    for ax, (name, trait) in zip(axes, shown, strict=False):
        for colour, (scenario, rows) in zip(
            COLOURS, by_trait[trait].groupby("scenario", sort=False), strict=False
        ):
            x, y, error = rows["generation"], rows[name], rows[f"{name}_se"].fillna(0)
            ax.plot(x, y, "o-", ms=3, lw=1.2, color=colour, label=wrapped(scenario, 36))
            ax.fill_between(x, y - error, y + error, color=colour, alpha=0.15, lw=0)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set_title(plain(trait) if len(traits) > 1 and name != "inbreeding" else "", fontsize=10)
        ax.set(xlabel="Generation", ylabel=VALUES[name])
        if name != "response":
            ax.set_ylim(bottom=0)
    if has_legend:
        axes[-1].axis("off")
        axes[-1].legend(*axes[0].get_legend_handles_labels(), frameon=False, fontsize=8, loc="center")
    return drawing
