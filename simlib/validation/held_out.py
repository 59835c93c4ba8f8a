"""How well the partial fit predicted the records that it did not see."""

import numpy as np
import pandas as pd

from simlib.models.fitted import Fit
from simlib.models.spec import Model
from simlib.validation.evaluation import Evaluation

BINS, FEWEST_IN_BIN = 10, 30


def held_out_checks(
    records: pd.DataFrame,
    model: Model,
    held_out: np.ndarray,
    evaluation: Evaluation,
    partial: Fit,
    whole: Fit,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For the first trait: the predictive statistics, and observed against predicted in bins.

    A categorical record is a case if it lies above the lowest category.
    """
    trait = model.traits[0]
    known = records[trait.name].notna().to_numpy()
    records, held_out = records[known], held_out[known]
    y, linear = records[trait.name].to_numpy(), trait.kind == "linear"
    y = y if linear else (y > 0).astype(float)
    counted = model.weight and any(trait.kind != "linear" for trait in model.traits)
    copies = records[model.weight].to_numpy() if counted else np.ones(len(y))
    animals = pd.Index(evaluation.ids).get_indexer(records[model.id])
    predicted = partial.predict(records[held_out])[:, 0]

    if linear:
        judged = held_out & np.isin(animals, evaluation.focal)
        own = evaluation.whole[animals[judged]] * (0.5 if model.sire_model else 1)
        adjusted = y[judged] - whole.predict(records[judged])[:, 0] + own if judged.any() else own
        value = _correlation(adjusted, evaluation.partial[animals[judged]])
        table = pd.DataFrame(
            [("predictivity", value, np.nan, np.nan)], columns=["statistic", "estimate", "lower", "upper"]
        )
    else:
        from simlib.validation.predictive import predictive_checks

        def counts(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            cases, total = (np.bincount(animals, w * rows, len(evaluation.ids)) for w in (y * copies, copies))
            return cases[evaluation.focal], total[evaluation.focal]

        everything = (evaluation.whole[evaluation.focal], *counts(np.ones(len(y))))
        table = predictive_checks(evaluation.partial[evaluation.focal], *counts(held_out), everything)
    return table, calibration_bins(predicted, y[held_out], copies[held_out])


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


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.corrcoef(a, b)[0, 1]) if len(a) > 2 and np.ptp(a) > 0 and np.ptp(b) > 0 else np.nan
