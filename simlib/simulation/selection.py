"""The criteria that parents are chosen on. EBV come from the engine that users' data go through."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.models.spec import Model, Trait
from simlib.simulation.population import Population

# The population so far, to the merit of each of its animals.
Evaluator = Callable[[Population], np.ndarray]
# The data so far, to the same after quality control and the model to fit to them.
ThresholdModel = Callable[[Dataset], tuple[Dataset, Model]]


def evaluator(
    criterion: str, blup_variance: str, threshold_model: ThresholdModel, rng: np.random.Generator
) -> Evaluator:
    """The evaluator that `breeding.selection` names."""
    evaluators: dict[str, Evaluator] = {
        "ebv": lambda population: liability_blup(population, blup_variance),
        "tm": lambda population: _threshold_ebv(
            population, *threshold_model(replace(population, panel=None).dataset())
        ),
        "tmg": lambda population: _threshold_ebv(population, *threshold_model(population.dataset())),
    }
    return evaluators.get(criterion, lambda population: own_merit(population.animals, criterion, rng))


def own_merit(animals: pd.DataFrame, criterion: str, rng: np.random.Generator) -> np.ndarray:
    """A criterion that needs no model. Chance ranks animals of one age, and the sex that has no records."""
    if criterion == "random":
        return rng.random(len(animals))
    if criterion == "age":
        return animals["generation"].to_numpy() + rng.random(len(animals))
    merit = animals["liability" if criterion == "phenotype" else criterion].to_numpy(copy=True)
    merit[np.isnan(merit)] = rng.random(np.isnan(merit).sum())
    return merit


def best_first(merit: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """The eligible rows, from the highest merit down."""
    # Rounding keeps full sibs that tie in a fixed order, whatever the thread count did to the last digits.
    order = np.argsort(-merit.round(8), kind="stable")
    return order[eligible[order]]


def liability_blup(population: Population, variance: str = "base") -> np.ndarray:
    """Pedigree BLUP of the continuous trait, with one mean. `variance` is as `breeding.blup_variance`."""
    pedigree, animals, h2 = population.pedigree, population.animals, population.heritability
    genetic, residual = h2 * population.variance, (1 - h2) * population.variance
    if variance == "newest":
        newest = animals["tbv"][animals["generation"] == animals["generation"].max()]
        genetic = float(np.fmax(newest.var(), 1e-4 * genetic))  # selection may have left none
    records = pd.DataFrame({"id": pedigree.ids, "liability": animals["liability"]}).dropna()
    model = Model("id", (Trait("liability"),), variances={"genetic": (genetic,), "residual": (residual,)})
    return _ebv(Dataset(records, pedigree), model)


def _threshold_ebv(population: Population, dataset: Dataset, model: Model) -> np.ndarray:
    h2 = population.heritability
    return _ebv(dataset, replace(model, variances={"genetic": (h2 / (1 - h2),)}))


def _ebv(dataset: Dataset, model: Model) -> np.ndarray:
    from simlib.models.engine import fit_dataset  # the other criteria start sooner without it

    return fit_dataset(dataset, model, sd=False).ebv[:, 0]
