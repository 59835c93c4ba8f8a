"""How well the partial fits predicted the records that they did not see.

Unlike the LR statistics, this does not take the model to be right: bad genotypes cannot improve it.
"""

import numpy as np
import pandas as pd
from scipy.special import logit

from simlib.models.spec import Model
from simlib.validation.evaluation import Split, Validation
from simlib.validation.lr import varies
from simlib.validation.scores import COLUMNS, paired_differences, scores

BINS, FEWEST_IN_BIN = 10, 30


def held_out_table(
    records: pd.DataFrame, split: Split, name: str, validation: Validation, adjuster: Validation
) -> pd.DataFrame:
    """One trait's held-out records, each with what the fit that lacked it made of it.

    `y` is 1 for a categorical record above the lowest category, and `adjusted` is `y` less the other effects
    in the `adjuster`. A linear trait has a `probability` if it has only two values, and then `y` is 0 or 1.
    """
    model, pedigree = validation.whole.model, validation.whole.predictor.pedigree
    trait, has = model.trait_names.index(name), split.held_out & records[name].notna().to_numpy()
    late, folds = records[has], split.fold_of_records[has]
    animals, (predicted, ebv) = pd.Index(pedigree.ids).get_indexer(late[model.id]), np.empty((2, len(late)))
    for k, fit in enumerate(validation.partials):
        own, other, variance = fit.predictor.expected(late[folds == k])
        predicted[folds == k] = fit.predictor.observed_scale(own + other, variance)[:, trait]
        # Each fit has a base of its own, so folds are put on that of the base animals.
        ebv[folds == k] = (
            own[:, trait] - fit.ebv[validation.evaluations[trait].base, trait].mean() / model.breeding_factor
        )
    is_focal, y = np.isin(animals, validation.evaluations[trait].focal), _outcomes(late, model, trait)
    own, other, variance = adjuster.whole.predictor.expected(late)
    rows = is_focal if is_focal.any() else slice(None)
    expected = adjuster.whole.predictor.observed_scale(
        own[rows].mean(axis=0) + other, variance[rows].mean(axis=0)
    )
    predicts = varies(ebv[rows], validation.whole.ebv[:, trait])
    table = {"animal": animals, "is_focal": is_focal, "copies": _copies(late, model), "y": y}
    table |= {"adjusted": y - expected[:, trait], "predicted": predicted, "ebv": ebv if predicts else np.nan}
    table["probability"] = predicted if trait in model.categorical else np.nan
    if trait not in model.categorical and records[name].nunique() == 2:
        low, high = records[name].min(), records[name].max()
        table |= {"y": 1.0 * (y > low), "probability": (predicted - low) / (high - low)}
    for side, parents in (("sire", pedigree.sire[animals]), ("dam", pedigree.dam[animals])):
        # A sire model's families are its sires, and an animal without that parent is a family by itself.
        table[side] = np.where(
            (parents >= len(pedigree.gamma)) & (not model.sire_model), parents, -1 - animals
        )
    return pd.DataFrame(table | {"observed": y}, late.index)


def held_out_checks(
    records: pd.DataFrame, name: str, validation: Validation, late: pd.DataFrame, rival: pd.DataFrame | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One model's predictive statistics for a trait, and observed against predicted in bins.

    `late` is its table of held-out records, and `rival` that of the pedigree model.
    """
    model, pedigree, rows = validation.whole.model, validation.whole.predictor.pedigree, scores(late)
    trait = model.trait_names.index(name)
    if rival is not None:
        rows += [(f"{statistic}_gain", *numbers) for statistic, *numbers in paired_differences(late, rival)]
    tables, evaluation = [pd.DataFrame(rows, columns=COLUMNS)], validation.evaluations[trait]
    predicted, y, copies = (late[column].to_numpy() for column in ("predicted", "observed", "copies"))
    if trait in model.categorical:
        from simlib.validation.predictive import calibrate, predictive_checks

        def counts(part: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
            animals, copies = pd.Index(pedigree.ids).get_indexer(part[model.id]), _copies(part, model)
            cases = np.bincount(animals, copies * _outcomes(part, model, trait), len(pedigree))
            return cases[evaluation.focal], np.bincount(animals, copies, len(pedigree))[evaluation.focal]

        if line := calibrate(logit(predicted.clip(1e-12, 1 - 1e-12)), y * copies, copies):
            tables.append(
                pd.DataFrame(line.rows("calibration_intercept", "calibration_slope"), columns=COLUMNS)
            )
        whole = (evaluation.whole[evaluation.focal], *counts(records[records[name].notna()]))
        tables.append(
            predictive_checks(evaluation.partial[evaluation.focal], *counts(records.loc[late.index]), whole)
        )
    return pd.concat(tables, ignore_index=True), calibration_bins(predicted, y, copies)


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


def _outcomes(records: pd.DataFrame, model: Model, trait: int) -> np.ndarray:
    y = records[model.traits[trait].name].to_numpy()
    return 1.0 * (y > 0) if trait in model.categorical else y


def _copies(records: pd.DataFrame, model: Model) -> np.ndarray:
    return records[model.weight].to_numpy() if model.weight and model.categorical else np.ones(len(records))
