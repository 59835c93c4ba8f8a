"""How far the LR statistics lie from the truth in each scenario, with Monte Carlo errors."""

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr

SIDES = ("estimated", "true")
_LABELS = {
    "accuracy_as_published": "Accuracy, as published",
    "accuracy_ratio": "Ratio of accuracies",
    "accuracy_gain": "Gain in accuracy from genotypes",
    "candidate_accuracy": "Accuracy of the candidates",
    "gain_from_genotypes_adjusted": "Gain from genotypes, adjusted",
    "variance_ratio": "Variance ratio, TM / TMG",
}
COLUMNS = [
    *("scenario", "model", "statistic", "replicates", "undefined"),
    *("estimated", "estimated_se", "true", "true_se", "difference", "difference_se", "rmse"),
    *("intervals", "covered"),
]


def label(statistic: str) -> str:
    """For a reader."""
    return _LABELS.get(statistic, statistic[0].upper() + statistic[1:].replace("_", " "))


def by_replicate(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """One scenario's values for one trait, with a column for each statistic and model."""
    return rows.pivot(index="replicate", columns=["statistic", "model"], values=column)


def gain_terms(key: tuple[str, str], estimated: pd.DataFrame, true: pd.DataFrame) -> list[np.ndarray] | None:
    """For a gain: the three terms of `gain` in each replicate, estimated and true. Otherwise None.

    The rival's accuracy and variance are had back from the replicate's own gains.
    """
    (statistic, model), one = key, np.ones(len(true))

    def accuracies(side: pd.DataFrame) -> np.ndarray:
        return np.column_stack([side["accuracy", model], one, side["accuracy", model] / (1 + side[key])])

    if statistic == "gain_from_phenotypes":
        return [np.column_stack([one, one, side["accuracy_ratio", model]]) for side in (estimated, true)]
    if statistic == "accuracy_gain":
        return [accuracies(estimated), accuracies(true)]
    if not statistic.startswith("gain_from_genotypes"):
        return None
    agreement = 1 / (1 + estimated["gain_from_genotypes", model])
    return [np.column_stack([one, ((1 + estimated[key]) * agreement) ** 2, agreement]), accuracies(true)]


def gain(means: np.ndarray) -> np.ndarray:
    """From the means of `gain_terms`: one replicate's gain has too wild a tail."""
    top, variance_ratio, bottom = means.T
    return top * np.sqrt(variance_ratio) / bottom - 1


def summarise(statistics: pd.DataFrame) -> pd.DataFrame:
    """One row per scenario, trait, model and statistic, from the rows of statistics.csv.

    Means are over the replicates in which both sides are defined, so that the difference is paired.
    A statistic that has no estimate at all keeps its true values.
    """
    rows, traits = [], []
    for (scenario, trait), own in statistics.groupby(["scenario", "trait"], sort=False):
        estimated, true, lower, upper = (by_replicate(own, name) for name in (*SIDES, "lower", "upper"))
        for key in estimated:
            error = (estimated[key] - true[key]).to_numpy()
            known = np.isfinite(error if estimated[key].notna().any() else true[key].to_numpy())
            terms = gain_terms(key, estimated, true)
            sides = terms or [side[key].to_numpy()[:, None] for side in (estimated, true)]
            lr, truth = (_left_out_means(side[known]) for side in sides)
            if terms:
                lr, truth = gain(lr), gain(truth)
            centres = [value for means in (lr, truth, lr - truth) for value in _jackknife(means.ravel())]
            rmse = np.sqrt(np.mean(error[known] ** 2)) if known.any() else np.nan
            low, value, high = (side[key].to_numpy() for side in (lower, true, upper))
            intervals = ~(np.isnan(low) | np.isnan(value) | np.isnan(high))
            counts = intervals.sum(), ((low <= value) & (value <= high)).sum()
            rows.append((scenario, *key[::-1], known.sum(), (~known).sum(), *centres, rmse, *counts))
            traits.append(trait)
    summary = pd.DataFrame(rows, columns=COLUMNS)
    return summary.assign(**_coverage(summary["covered"], summary["intervals"]), trait=traits)


def differs(summary: pd.DataFrame) -> pd.Series:
    """Where a paired t test at 5% tells the LR estimate from the truth."""
    return (
        2 * stdtr(summary["replicates"] - 1, -(summary["difference"] / summary["difference_se"]).abs()) < 0.05
    )


def _left_out_means(values: np.ndarray) -> np.ndarray:
    """The mean of all rows, then the means without each row."""
    count, total = len(values), values.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.vstack([total / count, (total - values) / (count - 1)])


def _jackknife(values: np.ndarray) -> tuple[float, float]:
    """For a plain mean, the standard error is SD / sqrt(n)."""
    left_out = values[1:]
    return values[0], np.sqrt((len(left_out) - 1) * left_out.var()) if len(left_out) > 1 else np.nan


def _coverage(covered: pd.Series, intervals: pd.Series) -> dict[str, pd.Series]:
    """The share, and Wilson's 95% limits."""
    share, weight = covered / intervals, ndtri(0.975) ** 2 / intervals
    centre = (share + weight / 2) / (1 + weight)
    half = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    limits = {"coverage_lower": centre - half, "coverage_upper": centre + half}
    return {"coverage": share, **{name: limit.clip(0, 1) for name, limit in limits.items()}}
