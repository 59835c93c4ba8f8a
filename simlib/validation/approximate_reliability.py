"""Single-step reliabilities from pedigree reliabilities (Misztal et al. 2013)."""

import numpy as np

from simlib.genetics.single_step import SingleStep
from simlib.numerics.dense import invert


def misztal_reliabilities(relationships: SingleStep, reliability: np.ndarray) -> np.ndarray:
    """Of the genotyped animals, from every animal's pedigree reliability for one trait.

    Each pedigree reliability becomes a number of effective records, and what the genotypes add to the
    inverse relationships is put beside them. The variance ratio cancels. Nothing keeps the equations
    positive definite; where they are not, there is no approximation and all values are NaN.
    """
    equations = relationships.dense.inverse_change.copy()
    equations[np.diag_indices_from(equations)] += 1 / (1 - reliability[relationships.genotyped])
    try:
        return 1 - invert(equations).inverse.diagonal()
    except np.linalg.LinAlgError:
        return np.full(len(equations), np.nan)
