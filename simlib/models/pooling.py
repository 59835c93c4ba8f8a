"""Small fixed levels of a categorical trait, which share a prior instead of each having a flat one.

A flat prior on a level with few cases distorts the variances, and more such levels do not average that out.
"""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from simlib.genetics.pedigree import Pedigree
from simlib.models.coding import Classes, incidence

FEW_CASES = 25  # a level is small if it expects fewer records than this outside the commonest category
MANY_LEVELS = 20  # a class is pooled from this many small levels; fewer barely move the variances
_TREND_DEGREE = 3


def case_share(y: np.ndarray) -> float:
    """The share of a categorical trait's records that lie outside its commonest category."""
    counts = np.unique(y[~np.isnan(y)], return_counts=True)[1]
    return float(1 - counts.max() / counts.sum())


def has_small_levels(classes: Classes, y: np.ndarray) -> bool:
    cases = np.bincount(classes.codes[classes.codes >= 0]) * case_share(y)
    return bool((cases < FEW_CASES).sum() >= MANY_LEVELS)


def has_small_group(shares: np.ndarray, y: np.ndarray) -> bool:
    """Whether an unknown-parent group is small. `shares` is records by groups.

    One is enough, since a group's effect goes into the breeding values. A group is told from the others
    only as far as its share varies between records.
    """
    squares = shares[~np.isnan(y)].var(axis=0) * np.count_nonzero(~np.isnan(y))
    confounded = (squares < 1e-9) & shares[~np.isnan(y)].any(axis=0)  # it is the mean by another name
    return bool((~confounded & (squares * case_share(y) < FEW_CASES)).any())


def trend_covariates(classes: Classes, animals: np.ndarray, pedigree: Pedigree, y: np.ndarray) -> np.ndarray:
    """Levels by covariates that carry the mean of a pooled class's prior (after Mundlak 1978).

    Herd-years change with time, and so do the genes. A prior with one mean would take the whole change in
    the records for genetic. So the mean follows the generation of each level's animals, and their share of
    each large unknown-parent group.
    """
    members = incidence(classes.codes, len(classes.levels))
    size, share = members.sum(axis=0), case_share(y)
    averaging = sp.diags_array(1 / np.maximum(size, 1)) @ members.T

    def deviations(values: np.ndarray) -> np.ndarray:
        return values - np.average(values, axis=0, weights=size)

    generation = deviations(averaging @ pedigree.generations[animals]) * (size > 0)
    degree = min(_TREND_DEGREE, round(np.ptp(generation)), int(size.sum() * share) // FEW_CASES)
    groups = deviations(averaging @ pedigree.group_shares[animals])
    large = size @ groups**2 * share >= FEW_CASES
    powers = deviations(generation[:, None] ** np.arange(1, degree + 1))
    return np.column_stack([powers, groups[:, large]])


def group_trend(pedigree: Pedigree, animals: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Groups by the covariate that carries the mean of their prior, or by none if the cases are too few.

    Unknown parents of later years are as selected as the known ones. Without their generation in the prior,
    small groups would be pulled back to the base, and the newest, which has no records yet, would stay there.
    """
    generations = _group_generations(pedigree)
    along = pedigree.group_shares[animals[~np.isnan(y)]] @ generations
    span = np.ptp(generations)
    informed = span >= 1 and along.var() * len(along) * case_share(y) >= FEW_CASES * (span / 2) ** 2
    return generations[:, None] if informed else np.empty((len(generations), 0))


def _group_generations(pedigree: Pedigree) -> np.ndarray:
    """The mean generation of each group's unknown parents."""
    of_parents = pd.Series(np.tile(np.maximum(pedigree.generations - 1, 0), 2))
    groups = -2 - np.concatenate([pedigree.sire, pedigree.dam])
    means = of_parents.groupby(groups).mean().reindex(range(len(pedigree.groups)))
    return np.nan_to_num(means.fillna(means.mean()).to_numpy())
