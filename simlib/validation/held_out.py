"""How well the partial fits predicted the records that they did not see.

Unlike the LR statistics, this does not take the model to be right: bad genotypes cannot improve it.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit, stdtrit

from simlib.genetics.pedigree import Pedigree
from simlib.models.spec import Model
from simlib.validation.evaluation import Validation

BINS, FEWEST_IN_BIN = 10, 30
FEWEST_FAMILIES = 5  # with fewer half-sib families, the intervals go by full-sib families or by animals
COLUMNS = ["statistic", "estimate", "lower", "upper"]


class HeldOut(NamedTuple):
    """One trait's held-out records. `y` is 1 for a categorical record above the lowest category."""

    records: pd.DataFrame
    y: np.ndarray
    copies: np.ndarray
    animals: np.ndarray

    @classmethod
    def of(cls, records: pd.DataFrame, model: Model, trait: int, pedigree: Pedigree) -> "HeldOut":
        records = records[records[model.traits[trait].name].notna()]
        y = records[model.traits[trait].name].to_numpy()
        counted = model.weight and model.categorical
        copies = records[model.weight].to_numpy() if counted else np.ones(len(y))
        animals = pd.Index(pedigree.ids).get_indexer(records[model.id])
        return cls(records, 1.0 * (y > 0) if trait in model.categorical else y, copies, animals)


def held_out_checks(
    records: pd.DataFrame, held_out: np.ndarray, trait: int, validation: Validation, rival: Validation
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One model's predictive statistics for a trait, and observed against predicted in bins.

    `rival` is the pedigree model, or this model itself. Its other effects adjust the records for both.
    """
    model, pedigree, evaluation = (
        validation.whole.model,
        validation.whole.predictor.pedigree,
        validation.evaluations[trait],
    )
    late = HeldOut.of(records[held_out], model, trait, pedigree)
    judged = HeldOut.of(late.records[np.isin(late.animals, evaluation.focal)], model, trait, pedigree)
    predicted = validation.partial.predict(late.records)[:, trait]
    tables = [_predictivity(judged, trait, validation, rival)]
    if trait in model.categorical:
        from simlib.validation.predictive import calibrate, predictive_checks

        def counts(part: HeldOut) -> tuple[np.ndarray, np.ndarray]:
            cases, total = [
                np.bincount(part.animals, w, len(pedigree)) for w in (part.y * part.copies, part.copies)
            ]
            return cases[evaluation.focal], total[evaluation.focal]

        if line := calibrate(logit(predicted.clip(1e-12, 1 - 1e-12)), late.y * late.copies, late.copies):
            tables.append(
                pd.DataFrame(line.rows("calibration_intercept", "calibration_slope"), columns=COLUMNS)
            )
        whole = (evaluation.whole[evaluation.focal], *counts(HeldOut.of(records, model, trait, pedigree)))
        tables.append(predictive_checks(evaluation.partial[evaluation.focal], *counts(late), whole))
    return pd.concat(tables, ignore_index=True), calibration_bins(predicted, late.y, late.copies)


def calibration_bins(predicted: np.ndarray, observed: np.ndarray, copies: np.ndarray) -> pd.DataFrame:
    """records, predicted, observed and its standard error, in up to ten bins. Ties share a bin."""
    bins = int(np.clip(copies.sum() // FEWEST_IN_BIN, 1, BINS))
    edges = np.quantile(predicted, np.arange(1, bins) / bins, weights=copies, method="inverted_cdf")
    codes = np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]
    size = np.bincount(codes, copies)
    mean = np.bincount(codes, copies * observed) / size
    squares = np.bincount(codes, copies * (observed - mean[codes]) ** 2)
    return pd.DataFrame(
        {
            "records": size.astype(int),
            "predicted": np.bincount(codes, copies * predicted) / size,
            "observed": mean,
            "se": np.sqrt(squares / np.where(size > 1, size * (size - 1), np.nan)),
        }
    )


def left_out_correlations(
    a: np.ndarray, b: np.ndarray, weights: np.ndarray, families: np.ndarray
) -> np.ndarray:
    """The correlation of all records, and then that without each family in turn."""
    a, b = (x - np.average(x, weights=weights) for x in (a, b))
    sums = np.array([np.bincount(families, weights * x) for x in (a**0, a, b, a * a, b * b, a * b)])
    total = sums.sum(axis=1, keepdims=True)
    kept = np.hstack([total, total - sums])
    with np.errstate(invalid="ignore", divide="ignore"):
        _, mean_a, mean_b, aa, bb, ab = kept / kept[0]
        return (ab - mean_a * mean_b) / np.sqrt((aa - mean_a**2) * (bb - mean_b**2))


def jackknife(values: np.ndarray) -> tuple[float, float, float]:
    """An estimate and its 95% limits, from its value and then its values without each family."""
    estimate, left_out = values[0], values[1:]
    half = stdtrit(len(left_out) - 1, 0.975) * np.sqrt((len(left_out) - 1) * left_out.var())
    return estimate, estimate - half, estimate + half


def _predictivity(judged: HeldOut, trait: int, validation: Validation, rival: Validation) -> pd.DataFrame:
    """The correlation of the partial EBV with the records less their other effects; and its paired gain."""
    if len(np.unique(judged.animals)) < 3:
        return pd.DataFrame([("predictivity", np.nan, np.nan, np.nan)], columns=COLUMNS)
    adjuster = rival.whole.predictor
    own, other, variance = adjuster.expected(judged.records)
    adjusted = judged.y - adjuster.observed_scale(own.mean(axis=0) + other, variance.mean(axis=0))[:, trait]
    families = _families(judged.animals, adjuster.pedigree, adjuster.model)

    def correlations(each: Validation) -> np.ndarray:
        ebv = each.partial.predictor.expected(judged.records).own[:, trait]
        # EBV that differ only by rounding predict nothing.
        varies = ebv.std() > 1e-9 * each.whole.ebv[:, trait].std()
        return left_out_correlations(adjusted, ebv if varies else ebv * np.nan, judged.copies, families)

    found = correlations(validation)
    rows = [("predictivity", *np.clip(jackknife(found), -1, 1))]
    if rival is not validation:
        rows.append(("predictivity_gain", *jackknife(found - np.nan_to_num(correlations(rival)))))
    return pd.DataFrame(rows, columns=COLUMNS)


def _families(animals: np.ndarray, pedigree: Pedigree, model: Model) -> np.ndarray:
    """Each record's family, numbered from 0: by sire if there are enough sires, else by dam or by animal."""
    parents = [] if model.sire_model else [pedigree.sire, pedigree.dam]
    for labels in (
        *(np.where(side[animals] >= len(pedigree.gamma), side[animals], -1 - animals) for side in parents),
        animals,
    ):
        found, families = np.unique(labels, return_inverse=True)
        if len(found) >= FEWEST_FAMILIES:
            break
    return families
