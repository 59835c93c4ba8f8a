"""The report of `validate`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from simlib.genetics.pedigree import Pedigree
from simlib.io.log import Log
from simlib.report.fit import checks_context, traces_figure
from simlib.report.page import number, render
from simlib.report.trend import generations, trend_means
from simlib.validation.evaluation import Evaluation

MEANINGS = {
    "bias": "Mean partial less mean whole EBV. Ideal 0; above it, young animals are overrated.",
    "dispersion": "Slope of whole on partial EBV. Ideal 1; below it, the EBV are too spread out.",
    "accuracy": "Correlation of the partial EBV with the true breeding values of the focal animals.",
    "accuracy_as_published": "The same, by the formula as Bermann et al. print it.",
    "accuracy_base_variance": "The same, from the base variance, with no allowance for selection.",
    "accuracy_ratio": "Accuracy of the partial EBV over that of the whole EBV.",
    "gain_from_phenotypes": "Accuracy added by the held-out records, as a fraction.",
    "accuracy_gain": "Accuracy added by genotypes to the partial EBV, as a fraction.",
    "gain_from_genotypes": "The same by the paper's 1 / r - 1, which counts any disagreement as gain.",
    "gain_from_genotypes_adjusted": "The same, allowing for the two models' different variances.",
    "genetic_variance": "In the base population.",
    "focal_variance": "Genetic variance among the focal animals.",
    "predictivity": "Correlation of the partial EBV with held-out records, less their other effects.",
    "predictivity_gain": "Predictivity less that of the pedigree model, on the same records.",
    "calibration_intercept": "Logistic regression of held-out records on predicted log odds. Ideal 0.",
    "calibration_slope": "Its slope. Ideal 1; below it, the predictions are too spread out.",
    "log_odds_intercept": "Logistic regression of the held-out records on the partial EBV.",
    "log_odds_per_ebv": "Its slope. Above 0, the EBV predict the records.",
    "chi_square": "Pearson's sum over the focal animals; about their number if the regression fits.",
    "wrong_predictions": "Median distance of predicted from observed incidence, over the focal animals.",
    "loess_aicc": "Fit of a smooth curve of incidence on the whole EBV; lower is better.",
    "loess_span": "The share of animals in each neighbourhood of that curve.",
}


def validation_page(
    tables: Mapping[str, Any],
    verdict: list[str],
    notes: list[str],
    split: str,
    by_trait: Mapping[str, list[Evaluation]],
    *,
    born: pd.Series | None,
    pedigree: Pedigree | None,
    traces: dict[str, np.ndarray],
    summary: pd.DataFrame | None,
    log: Log,
) -> str:
    """`tables` are those of the CSV files. `born` gives the trend's time axis; else the pedigree does."""
    times = born if born is not None or pedigree is None else generations(pedigree)
    return render(
        "validation.html",
        title="Validation of breeding values",
        verdict=verdict,
        split=split,
        notes=[note for note in notes if note != split],
        tables=tables,
        traits=[_trait_section(trait, own, tables, times) for trait, own in by_trait.items()],
        traces=traces_figure(traces),
        **checks_context(summary, log),
    )


def _trait_section(
    trait: str, evaluations: list[Evaluation], tables: Mapping[str, Any], times: pd.Series | None
) -> dict[str, Any]:
    from simlib.report import figures

    def own(name: str) -> pd.DataFrame:
        return pd.DataFrame() if tables[name] is None else tables[name][tables[name]["trait"] == trait]

    ebv = {
        f"{e.name}, {data}": pd.Series(getattr(e, data), e.ids)
        for e in evaluations
        for data in ("whole", "partial")
    }
    means = None if times is None else trend_means(pd.DataFrame(ebv), times)
    return {
        "name": trait,
        "statistics": _side_by_side(own("validation")),
        "predictive": None if own("predictive").empty else _side_by_side(own("predictive")),
        "scatter": figures.partial_against_whole(own("focal")),
        "trend": None if means is None else figures.genetic_trend(means),
        "calibration": None if own("calibration").empty else figures.calibration(own("calibration")),
    }


def _side_by_side(statistics: pd.DataFrame) -> pd.DataFrame:
    """One column for each model, with no-break spaces so that an interval stays on its line."""
    rows: dict[str, dict[str, str]] = {}
    for row in statistics.dropna(subset="estimate").itertuples():
        interval = f" ({number(row.lower)}\xa0to\xa0{number(row.upper)})" if np.isfinite(row.lower) else ""
        rows.setdefault(row.statistic, {})[row.model] = number(row.estimate) + interval
    rows = {name: rows[name] for name in (*MEANINGS, *rows) if name in rows}
    table = pd.DataFrame(list(rows.values()), columns=statistics["model"].unique())
    table.insert(0, "statistic", list(rows))
    return table.assign(meaning=[MEANINGS.get(name, "") for name in rows])
