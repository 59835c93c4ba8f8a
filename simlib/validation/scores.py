"""Scores of predictions, with intervals from a jackknife that leaves out one family at a time.

Each takes a table of `held_out_table`, and gives its value on all records and then without each family.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

COLUMNS = ["statistic", "estimate", "lower", "upper"]
FEWEST_FAMILIES = 5  # with fewer half-sib families, the intervals go by dams or by animals
_RANGES = {"predictivity": (-1, 1), "auc": (0, 1), "log_score": (-np.inf, 0)}
_SUREST = 1e-3  # a linear model can predict a probability of 0 or less, whose log score has no value
Row = tuple[Any, ...]  # as COLUMNS


def scores(late: pd.DataFrame) -> list[Row]:
    """Of the focal animals' records: predictivity and, for a yes/no outcome, AUC and log score."""
    found = _left_out(late[late["is_focal"]])
    return [(name, *np.clip(jackknife(values), *_RANGES[name])) for name, values in found.items()]


def paired_differences(late: pd.DataFrame, rival: pd.DataFrame) -> list[Row]:
    """One model's scores less its rival's. Both are held against the rival's reading of the records."""
    rival = rival[rival["is_focal"] & rival.index.isin(late.index)]
    own = late.loc[rival.index]
    theirs, ours = _left_out(rival), _left_out(rival.assign(ebv=own["ebv"], probability=own["probability"]))
    # EBV that do not vary have no correlation with the records, and predict nothing.
    theirs["predictivity"] = np.nan_to_num(theirs["predictivity"])
    return [(name, *jackknife(values - theirs[name])) for name, values in ours.items() if name in theirs]


def jackknife(values: np.ndarray) -> tuple[float, float, float]:
    """An estimate and its 95% limits, from its value and then its values without each family."""
    estimate, left_out = values[0], values[1:]
    half = stdtrit(len(left_out) - 1, 0.975) * np.sqrt((len(left_out) - 1) * left_out.var())
    return estimate, estimate - half, estimate + half


def correlations(a: np.ndarray, b: np.ndarray, weights: np.ndarray, families: np.ndarray) -> np.ndarray:
    a, b = (x - np.average(x, weights=weights) for x in (a, b))
    mean_a, mean_b, aa, bb, ab = (means(x, weights, families) for x in (a, b, a * a, b * b, a * b))
    return (ab - mean_a * mean_b) / np.sqrt((aa - mean_a**2) * (bb - mean_b**2))


def means(x: np.ndarray, weights: np.ndarray, families: np.ndarray) -> np.ndarray:
    return _sums(weights * x, families) / _sums(weights, families)


def areas_under_curve(
    score: np.ndarray, y: np.ndarray, weights: np.ndarray, families: np.ndarray
) -> np.ndarray:
    """The chance that a case scores above a control, with ties as a half (Hanley and McNeil 1982)."""
    cases, controls, everyone = weights * y, weights * (1 - y), np.zeros(len(y), int)
    as_case = cases * _below(score, controls, everyone)
    as_control = controls * _below(-score, cases, everyone)
    # A family takes its cases' pairs and its controls' pairs with it, and the pairs within it count in both.
    lost = np.bincount(families, as_case + as_control - cases * _below(score, controls, families))
    return (as_case.sum() - np.append(0, lost)) / (_sums(cases, families) * _sums(controls, families))


def _left_out(late: pd.DataFrame) -> dict[str, np.ndarray]:
    if late["animal"].nunique() < 3:
        return {"predictivity": np.full(3, np.nan)}
    levels = (pd.factorize(late[column])[0] for column in ("sire", "dam", "animal"))
    families = next(
        (codes for codes in levels if codes.max() + 1 >= FEWEST_FAMILIES), pd.factorize(late["animal"])[0]
    )
    y, adjusted, ebv, p, copies = (
        late[c].to_numpy(float) for c in ("y", "adjusted", "ebv", "probability", "copies")
    )
    with np.errstate(invalid="ignore", divide="ignore"):  # a family may hold every case
        found = {"predictivity": correlations(adjusted, ebv, copies, families)}
        if not np.isnan(p).any():
            chance = np.where(y > 0, p, 1 - p).clip(_SUREST, 1 - _SUREST)
            found["auc"] = areas_under_curve(p, y, copies, families)
            found["log_score"] = means(np.log(chance), copies, families)
    return found


def _sums(x: np.ndarray, families: np.ndarray) -> np.ndarray:
    return x.sum() - np.append(0, np.bincount(families, x))


def _below(score: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each record, the weight of its group that scores lower, and half of that which scores the same."""
    ties = pd.Series(weights).groupby([groups, score])
    totals = ties.sum()
    return (totals.groupby(level=0).cumsum() - totals / 2).to_numpy()[ties.ngroup()]
