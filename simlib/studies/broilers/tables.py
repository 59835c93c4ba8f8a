"""A study's means over replicates, beside the values that Bermann et al. (2021) print."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from scipy.special import stdtr

from simlib.report.study_tables import SIDES, by_replicate, gain, gain_terms
from simlib.studies.broilers.published import FIELD, NONE, PAPER_REPLICATES, SIMULATED

TABLE1 = ("bias", "dispersion", "accuracy_as_published", "accuracy", "accuracy_ratio", "gain_from_phenotypes")
TABLE2 = ("gain_from_genotypes", "gain_from_genotypes_adjusted", "variance_ratio", "genetic_variance")


def paper_tables(
    statistics: pd.DataFrame, paper: str, comparable: Collection[str], as_printed: bool
) -> dict[str, pd.DataFrame]:
    """table1 and table2, and table3 for the field data. Only `comparable` scenarios get the paper's values.

    The paper prints the true bias as true - partial. That is kept only `as_printed`, for its own design.
    """
    columns = ["scenario", "statistic", "model", "replicates", "estimated", "estimated_sd", "true", "true_sd"]
    means = pd.DataFrame(
        [(name, *row) for name, rows in statistics.groupby("scenario", sort=False) for row in _means(rows)],
        columns=columns,
    )
    keys = [(row.statistic, row.model if row.scenario in comparable else "") for row in means.itertuples()]
    if comparable and paper == "field":
        means["paper_estimated"] = [FIELD.get(key, np.nan) for key in keys]
    elif comparable:
        means[[f"paper_{name}" for name in columns[4:]]] = [SIMULATED.get(key, NONE * 2) for key in keys]
    if not as_printed:
        means.loc[means["statistic"] == "bias", means.columns.isin(["true", "paper_true"])] *= -1
    parts = {"table1": TABLE1, "table2": TABLE2} | ({"table3": TABLE1 + TABLE2} if paper == "field" else {})
    return {name: means[means["statistic"].isin(part)].reset_index(drop=True) for name, part in parts.items()}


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
