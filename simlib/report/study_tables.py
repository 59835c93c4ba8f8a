"""A study's means over replicates, beside the values that Bermann et al. (2021) print."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import stdtr

NONE = (np.nan, np.nan)
PAPER_REPLICATES = 5
# Mean and SD of the estimated, then of the true value: the paper's Tables 1 and 2, and its discussion.
SIMULATED = {
    ("bias", "TM"): (0.07, 0.02, 0.28, 0.29),
    ("bias", "TMG"): (0.07, 0.04, 0.26, 0.29),
    ("dispersion", "TM"): (0.96, 0.15, 1.17, 0.23),
    ("dispersion", "TMG"): (0.95, 0.05, 1.12, 0.05),
    ("accuracy_as_published", "TM"): (0.45, 0.07, 0.37, 0.08),
    ("accuracy_as_published", "TMG"): (0.76, 0.08, 0.65, 0.04),
    ("accuracy_ratio", "TM"): (0.83, 0.10, 0.95, 0.16),
    ("accuracy_ratio", "TMG"): (0.91, 0.03, 0.98, 0.05),
    ("gain_from_phenotypes", "TM"): (0.204, np.nan, 0.052, np.nan),
    ("gain_from_phenotypes", "TMG"): (0.098, np.nan, 0.02, np.nan),
    ("gain_from_genotypes", "TMG"): (0.85, np.nan, 0.75, np.nan),
    ("gain_from_genotypes_adjusted", "TMG"): (0.76, np.nan, 0.75, np.nan),
    ("variance_ratio", "TMG"): (0.90, 0.15, *NONE),
    ("genetic_variance", "TM"): (0.21, np.nan, *NONE),
    ("genetic_variance", "TMG"): (0.23, np.nan, *NONE),
}
# Its Table 3 and its discussion: one real data set, so there is neither an SD nor a truth.
FIELD = {
    ("bias", "TM"): 0.003,
    ("bias", "TMG"): 0.004,
    ("dispersion", "TM"): 1.034,
    ("dispersion", "TMG"): 1.02,
    ("accuracy_as_published", "TM"): 0.41,
    ("accuracy_as_published", "TMG"): 0.47,
    ("accuracy_ratio", "TM"): 0.85,
    ("accuracy_ratio", "TMG"): 0.88,
    ("gain_from_phenotypes", "TM"): 0.17,
    ("gain_from_phenotypes", "TMG"): 0.14,
    ("gain_from_genotypes", "TMG"): 0.15,
    ("gain_from_genotypes_adjusted", "TMG"): 0.22,
    ("variance_ratio", "TMG"): 0.95,
    ("genetic_variance", "TM"): 0.16,
    ("genetic_variance", "TMG"): 0.13,
}
TABLE1 = ("bias", "dispersion", "accuracy_as_published", "accuracy", "accuracy_ratio", "gain_from_phenotypes")
TABLE2 = ("gain_from_genotypes", "gain_from_genotypes_adjusted", "variance_ratio", "genetic_variance")
SIDES = ("estimated", "true")


def paper_tables(statistics: pd.DataFrame, paper: str, as_printed: bool) -> dict[str, pd.DataFrame]:
    """table1 and table2, and table3 for the field data.

    The paper prints the true bias as true - partial. That is kept only `as_printed`, for its own design.
    """
    columns = ["scenario", "statistic", "model", "replicates", "estimated", "estimated_sd", "true", "true_sd"]
    means = pd.DataFrame(
        [(name, *row) for name, rows in statistics.groupby("scenario", sort=False) for row in _means(rows)],
        columns=columns,
    )
    keys = list(zip(means["statistic"], means["model"], strict=True))
    if paper == "field":
        means["paper_estimated"] = [FIELD.get(key, np.nan) for key in keys]
    else:
        means[[f"paper_{name}" for name in columns[4:]]] = [SIMULATED.get(key, NONE * 2) for key in keys]
    if not as_printed:
        means.loc[means["statistic"] == "bias", means.columns.isin(["true", "paper_true"])] *= -1
    parts = {"table1": TABLE1, "table2": TABLE2} | ({"table3": TABLE1 + TABLE2} if paper == "field" else {})
    return {name: means[means["statistic"].isin(part)].reset_index(drop=True) for name, part in parts.items()}


def by_replicate(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """One scenario's values, with a column for each statistic and model."""
    return rows.pivot(index="replicate", columns=["statistic", "model"], values=column)


def gain_terms(key: tuple[str, str], estimated: pd.DataFrame, true: pd.DataFrame) -> list[np.ndarray] | None:
    """For a gain: the three terms of `gain` in each replicate, estimated and true. Otherwise None."""
    (statistic, model), one = key, np.ones(len(true))
    if statistic == "gain_from_phenotypes":
        return [np.column_stack([one, one, side["accuracy_ratio", model]]) for side in (estimated, true)]
    if statistic == "accuracy_gain":
        return [
            np.column_stack([side["accuracy", "TMG"], one, side["accuracy", "TM"]])
            for side in (estimated, true)
        ]
    if not statistic.startswith("gain_from_genotypes"):
        return None
    scale = _variance_ratio(estimated) if statistic.endswith("adjusted") else one
    return [
        np.column_stack([one, scale, 1 / (1 + estimated["gain_from_genotypes", "TMG"])]),
        np.column_stack([true["accuracy", "TMG"], one, true["accuracy", "TM"]]),
    ]


def gain(means: np.ndarray) -> np.ndarray:
    """From the means of `gain_terms`, as the printed gains are: one replicate's has too wild a tail."""
    top, variance_ratio, bottom = means.T
    return top * np.sqrt(variance_ratio) / bottom - 1


def _variance_ratio(estimated: pd.DataFrame) -> pd.Series:
    return estimated["genetic_variance", "TM"] / estimated["genetic_variance", "TMG"]


def _means(rows: pd.DataFrame) -> Iterator[tuple]:
    """The SD of a gain is that of the replicates' own gains."""
    estimated, true = (by_replicate(rows, side) for side in SIDES)
    true["bias"] *= -1
    if ("gain_from_genotypes", "TMG") in estimated:
        estimated["variance_ratio", "TMG"], true["variance_ratio", "TMG"] = _variance_ratio(estimated), np.nan
    for key in ((statistic, model) for statistic in TABLE1 + TABLE2 for model in ("TM", "TMG")):
        if key in estimated:
            lr, truth, terms = estimated[key], true[key], gain_terms(key, estimated, true) or []
            centres = [gain(pd.DataFrame(side).mean().to_numpy()) for side in terms] or [
                lr.mean(),
                truth.mean(),
            ]
            yield *key, lr.count(), centres[0], lr.std(), centres[1], truth.std()


def agreement(means: pd.DataFrame) -> pd.DataFrame:
    """Whether each of a scenario's means reproduces the paper's: "yes", "no" or "undecided".

    Values that only restate others are left out.
    """
    rows = []
    for row in means.to_dict("records"):
        for side in SIDES:
            ours, theirs = row[side], row[f"paper_{side}"]
            restated = row["statistic"] == "gain_from_phenotypes" or (
                row["statistic"] == "gain_from_genotypes_adjusted" and side == "true"
            )
            if not restated and np.isfinite(ours + theirs):
                outcome = _outcome(
                    ours - theirs, row[f"{side}_sd"], row["replicates"], row[f"paper_{side}_sd"]
                )
                rows.append((row["statistic"], row["model"], side, ours, theirs, outcome))
    return pd.DataFrame(rows, columns=["statistic", "model", "side", "ours", "paper", "outcome"])


def _outcome(difference: float, sd: float, count: int, paper_sd: float) -> str:
    """No if Welch's test at 5% finds a difference. Few replicates find little, so yes needs more than that:
    the means must lie within one SD between replicates. Where one side has no SD, the other's serves both.
    """
    counts, sds = np.array([count, PAPER_REPLICATES]), np.array([sd, paper_sd])
    known = sds > 0
    if not known.any():
        return "undecided"
    errors = np.where(known, sds, sds[::-1]) ** 2 / counts
    df = errors.sum() ** 2 / np.sum(errors**2 / (counts - 1)) if known.all() else counts[known][0] - 1
    if 2 * stdtr(df, -abs(difference) / np.sqrt(errors.sum())) < 0.05:
        return "no"
    return "yes" if difference**2 <= np.mean(errors * counts) else "undecided"
