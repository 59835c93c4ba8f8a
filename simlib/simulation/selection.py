"""The criteria that need no model of the study, and the ranking of candidates."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.models.spec import Model, Trait
from simlib.simulation.mating import place_in_family
from simlib.simulation.trait_design import column

if TYPE_CHECKING:
    from simlib.simulation.population import Population

_LEAST_VARIANCE = 1e-4  # as a share of the base's genetic one: selection may have left none
_LEAST_RESIDUAL = 1e-6  # the same for a heritability of 1, at which BLUP is the phenotype


def own_merit(
    animals: pd.DataFrame, criterion: str, weights: Mapping[str, float], rng: np.random.Generator
) -> np.ndarray:
    """By chance, age, or an index of the animals' columns. Chance ranks those of one age or of no record."""
    if criterion == "random":
        return rng.random(len(animals))
    if criterion == "age":
        return animals["generation"].to_numpy() + rng.random(len(animals))
    values = animals[
        [column("liability" if criterion == "phenotype" else criterion, name) for name in weights]
    ]
    unknown = values.isna().all(axis=1).to_numpy()
    # A record that an animal lacks counts as the mean of the others'.
    merit = values.fillna(values.mean()).fillna(0).to_numpy() @ list(weights.values())
    merit[unknown] = rng.random(unknown.sum())
    return merit


def best_first(merit: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """The eligible rows, from the highest merit down."""
    # Rounding keeps full sibs that tie in a fixed order, whatever the thread count did to the last digits.
    order = np.argsort(-merit.round(8), kind="stable")
    return order[eligible[order]]


def within_limit(ranking: np.ndarray, families: np.ndarray, limit: int | None) -> np.ndarray:
    """The ranking, with only the best `limit` of each family."""
    if limit is None:
        return ranking
    return ranking[place_in_family(families[ranking], np.arange(len(ranking))) < limit]


def liability_blup(population: "Population", variance: str = "base") -> pd.DataFrame:
    """Each trait's column ebv: pedigree BLUP of the liabilities, with one mean and the direct effects alone.

    `variance` is as `breeding.blup_variance`.
    """
    from simlib.models.engine import fit_dataset  # the other criteria start sooner without it

    pedigree, animals, components = population.pedigree, population.animals, population.components
    records = pd.DataFrame({name: animals[column("liability", name)] for name in components.traits})
    genetic, base = components.direct, np.diag(components.direct)
    residual = components.residual + components.maternal + sum(components.shared.values())
    residual += np.diag(np.maximum(_LEAST_RESIDUAL * base - np.diag(residual), 0))
    if variance == "newest":
        newest = animals[animals["generation"] == animals["generation"].max()]
        left = newest[[column("tbv", name) for name in components.traits]].var().to_numpy() / base
        genetic = genetic * np.outer(*2 * [np.sqrt(np.fmax(left, _LEAST_VARIANCE))])
    known = records.notna().any().to_numpy()
    names, ebv = records.columns[known], np.zeros(records.shape)
    if known.any():
        upper = np.triu_indices(len(names))
        held = {"genetic": genetic, "residual": residual}
        variances = {name: tuple(matrix[np.ix_(known, known)][upper]) for name, matrix in held.items()}
        data = Dataset(records.assign(id=pedigree.ids).dropna(how="all", subset=names), pedigree)
        ebv[:, known] = fit_dataset(
            data, Model("id", tuple(map(Trait, names)), variances=variances), sd=False
        ).ebv
    return pd.DataFrame(ebv, columns=[column("ebv", name) for name in components.traits])
