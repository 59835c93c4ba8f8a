"""The figures of the mastitis study."""

import pandas as pd
from matplotlib.figure import Figure

from simlib.report.figures import COLOURS
from simlib.studies.mastitis.analyses import TWO_TRAIT_MODELS

TITLES = {"full": "Full data", "restricted": "Restricted data", "dense": "Restricted data, dense panel"}


def reliabilities(table: pd.DataFrame, data: str) -> Figure:
    """Box plots over the genotyped sires, one panel per trait."""
    table = table[table["data"] == data].dropna(subset="reliability")
    table = table.sort_values("model", key=lambda model: model.isin(TWO_TRAIT_MODELS), kind="stable")
    rows = pd.MultiIndex.from_frame(table[["model", "method"]]).unique()
    figure = Figure(figsize=(9, 0.9 + 0.32 * len(rows)), layout="constrained")
    traits = table.groupby("trait", sort=False)
    axes = figure.subplots(1, traits.ngroups, sharey=True, squeeze=False)[0]
    for ax, (trait, own) in zip(axes, traits, strict=True):
        for (model, method), values in own.groupby(["model", "method"])["reliability"]:
            ax.boxplot(
                values,
                positions=[rows.get_loc((model, method))],
                orientation="horizontal",
                widths=0.6,
                whis=(0, 100),
                patch_artist=True,
                manage_ticks=False,
                boxprops={"facecolor": COLOURS[4 if method == "Misztal" else 5]},
                medianprops={"color": "black"},
            )
        ax.set(xlim=(0, 1), xlabel="Reliability", title=str(trait).replace("_", " ").capitalize())
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_yticks(range(len(rows)), [f"{model}: {method}" for model, method in rows])
    axes[0].set_ylim(len(rows) - 0.5, -0.5)
    return figure


def accuracies(statistics: pd.DataFrame) -> Figure:
    """True and LR accuracy of each model, one point per replicate."""
    table = statistics[statistics["statistic"] == "accuracy"]
    models = pd.Index(sorted(table["model"].unique(), key=lambda model: model in TWO_TRAIT_MODELS))
    figure = Figure(figsize=(10, 1.2 + 0.32 * len(models)), layout="constrained")
    axes = figure.subplots(1, len(TITLES), sharex=True, sharey=True)
    for ax, (data, title) in zip(axes, TITLES.items(), strict=True):
        own = table[table["data"] == data]
        rows = models.get_indexer(own["model"])
        ax.plot(own["true"], rows - 0.12, "o", ms=5, color=COLOURS[0], label="true")
        ax.plot(own["estimated"], rows + 0.12, "o", ms=5, mfc="none", color=COLOURS[1], label="LR estimate")
        ax.set(title=title, xlabel="Accuracy of the training EBV")
        ax.grid(axis="y", lw=0.3)
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_yticks(range(len(models)), list(models))
    axes[0].invert_yaxis()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure
