"""The report of `validate`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from simlib.io.log import Log
from simlib.report.fit import HEADINGS, checks_context, traces_figure
from simlib.report.model_in_words import listed
from simlib.report.page import number, render
from simlib.report.trend import trend_means
from simlib.validation.evaluation import Evaluation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLAIN_NAMES = {
    "accuracy": "Accuracy",
    "accuracy_gain": "Gain from genotypes",
    "bias": "Bias",
    "dispersion": "Dispersion",
    "predictivity": "Correlation with held-out records",
    "auc": "AUC",
    "log_score": "Log score",
}
_PERCENT = ("accuracy_gain", "gain_from_phenotypes", "gain_from_genotypes", "gain_from_genotypes_adjusted")
MEANINGS = {
    "bias": "Mean partial less mean whole EBV. Ideal 0; above it, young animals are overrated.",
    "dispersion": "Slope of whole on partial EBV. Ideal 1; below it, the EBV are too spread out.",
    "accuracy": "Correlation of the partial EBV with the true breeding values of the focal animals.",
    "accuracy_as_published": "The same, by the formula as Bermann et al. print it.",
    "accuracy_base_variance": "The same, from the base variance, with no allowance for selection.",
    "accuracy_ratio": "Accuracy of the partial EBV over that of the whole EBV.",
    "gain_from_phenotypes": "Accuracy added by the held-out records.",
    "accuracy_gain": "Accuracy added by genotypes to the partial EBV.",
    "gain_from_genotypes": "The same by the paper's 1 / r - 1, which counts any disagreement as gain.",
    "gain_from_genotypes_adjusted": "The same, allowing for the two models' different variances.",
    "genetic_variance": "In the base population.",
    "focal_variance": "Genetic variance among the focal animals.",
    "predictivity": "Correlation of the partial EBV with held-out records, less their other effects.",
    "predictivity_gain": "Predictivity less that of the pedigree model, on the same records.",
    "auc": "Chance that a held-out case was predicted as likelier than a non-case. Guessing gives 0.5.",
    "auc_gain": "AUC less that of the pedigree model.",
    "log_score": "Mean log probability that was given to what happened. Higher is better.",
    "log_score_gain": "Log score less that of the pedigree model.",
    "calibration_intercept": "Logistic regression of held-out records on predicted log odds. Ideal 0.",
    "calibration_slope": "Its slope. Ideal 1; below it, the predictions are too spread out.",
    "log_odds_intercept": "Logistic regression of the held-out records on the partial EBV.",
    "log_odds_per_ebv": "Its slope. Above 0, the EBV predict the records.",
    "chi_square": "Pearson's sum over the focal animals; about their number if the regression fits.",
    "wrong_predictions": "Median distance of predicted from observed incidence, over the focal animals.",
    "loess_aicc": "Fit of a smooth curve of incidence on the whole EBV; lower is better.",
    "loess_span": "The share of animals in each neighbourhood of that curve.",
}


@dataclass(frozen=True, eq=False)
class ValidationReport:
    """`tables` are those of the CSV files, and `trends` has each trait's mean EBV by time."""

    tables: dict[str, pd.DataFrame]
    verdict: list[str]
    split: str
    notes: list[str]
    trends: dict[str, pd.DataFrame | None]
    traces: dict[str, np.ndarray]
    summary: pd.DataFrame | None
    log: Log

    def figures(self) -> dict[str, "Figure"]:
        from simlib.report import figures

        drawn = {}
        for k, trait in enumerate(self.tables["validation"]["trait"].unique(), 1):
            drawn[f"partial_against_whole_{k}"] = figures.partial_against_whole(self._rows("focal", trait))
            if (means := self.trends.get(trait)) is not None:
                drawn[f"genetic_trend_{k}"] = figures.genetic_trend(means)
            if not (bins := self._rows("calibration", trait)).empty:
                drawn[f"calibration_{k}"] = figures.calibration(bins)
        return drawn | traces_figure(self.traces)

    def page(self, images: dict[str, bytes]) -> str:
        names, traits = self.tables["validation"]["trait"].unique(), []
        for trait in names:
            table = _side_by_side(
                pd.concat([self._rows(name, trait) for name in ("validation", "predictive")])
            )
            plain = dict(PLAIN_NAMES)
            if "accuracy" not in set(table["statistic"]):  # another program's EBV have only this one
                plain = {"accuracy_base_variance": "Accuracy"} | plain
            main = table.set_index("statistic").reindex(plain).dropna(how="all").rename(index=plain)
            traits.append({"name": trait, "main": main.reset_index(names=""), "statistics": table})
        if (comparison := self.tables.get("comparison")) is not None:
            comparison = comparison.replace({"statistic": PLAIN_NAMES})
            comparison = comparison.rename(columns=HEADINGS | {"estimate": "difference", "rival": "less"})
        return render(
            "validation.html",
            title="Validation of breeding values" + (f" for {listed(names)}" if all(names) else ""),
            verdict=self.verdict,
            split=self.split,
            notes=[note for note in self.notes if note != self.split],
            tables=self.tables,
            headings=HEADINGS,
            comparison=comparison,
            traits=traits,
            images=images,
            **checks_context(self.summary, self.log),
        )

    def _rows(self, table: str, trait: str) -> pd.DataFrame:
        rows = self.tables.get(table)
        return pd.DataFrame() if rows is None else rows[rows["trait"] == trait]


def trends_of(
    by_trait: dict[str, list[Evaluation]], born: pd.Series | None
) -> dict[str, pd.DataFrame | None]:
    """Only a split by time has a trend to show."""
    trends = {}
    for trait, evaluations in by_trait.items() if born is not None else ():
        data = ("whole", "partial")
        ebv = {f"{e.name}, {name}": pd.Series(getattr(e, name), e.ids) for e in evaluations for name in data}
        trends[trait] = trend_means(pd.DataFrame(ebv), born)
    return trends


def _side_by_side(statistics: pd.DataFrame) -> pd.DataFrame:
    """One column for each model, with no-break spaces so that an interval stays on its line."""
    rows: dict[str, dict[str, str]] = {}
    for row in statistics.dropna(subset="estimate").itertuples():
        form: Any = "{:+.0%}".format if row.statistic in _PERCENT else number
        interval = f" ({form(row.lower)}\xa0to\xa0{form(row.upper)})" if np.isfinite(row.lower) else ""
        rows.setdefault(row.statistic, {})[row.model] = form(row.estimate) + interval
    rows = {name: rows[name] for name in (*MEANINGS, *rows) if name in rows}
    table = pd.DataFrame(list(rows.values()), columns=statistics["model"].unique())
    table.insert(0, "statistic", list(rows))
    return table.assign(meaning=[MEANINGS.get(name, "") for name in rows])
