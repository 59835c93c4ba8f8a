"""Unknown parents of later generations, in a pedigree that puts them in no group.

A takes them for animals of the base population. Under selection they are better than that, and their
offspring, as good as the rest, then seem to show that there has been no progress.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.genetics.pedigree import Pedigree
from simlib.inference.ep import propagate
from simlib.inference.solvers.route import Solver
from simlib.models.coding import plain_codes
from simlib.models.design import Design
from simlib.models.likelihood import Likelihood
from simlib.models.parameters import Parameters
from simlib.models.readout import Readout
from simlib.models.spec import GENETIC, GROUPS, RESIDUAL, Covariance, Model, Trait
from simlib.models.terms import animal_rows

INFERRED_GROUPS = ("late sires", "late dams", "per generation")
_MANY = 0.02  # of the records, whose animal must have a late unknown parent
_EVIDENCE = 3.0  # standard errors
_SHARE = 0.3  # of the records' variance, that the test alone gives to each random effect
_TELLS_TIME = 0.5  # the share of the generations' variance that a fixed class must explain


def with_late_parents(dataset: Dataset, model: Model) -> Dataset:
    """The data with groups for these sires and dams and a slope on their generation, if the records ask."""
    pedigree, records = dataset.pedigree, dataset.records
    if pedigree is None or pedigree.groups or len(pedigree.gamma) or model.sire_model:
        return dataset
    animals = animal_rows(pd.Index(pedigree.ids), records[model.id], np.ones(len(records), bool))
    is_lacking = np.minimum(pedigree.sire, pedigree.dam) < 0
    if is_lacking[animals].mean() < _MANY:
        return dataset
    classes = [plain_codes(records, name) for name in model.fixed]
    born = _generations(pedigree, animals, classes)
    is_late = is_lacking & (born > 1)
    if is_late[animals].mean() < _MANY:
        return dataset
    sire, dam = (
        np.where(is_late & (side < 0), -2 - k, side) for k, side in enumerate((pedigree.sire, pedigree.dam))
    )
    grouped = replace(pedigree, sire=sire, dam=dam, groups=INFERRED_GROUPS, parent_generations=born - 1.0)
    candidate = replace(dataset, pedigree=grouped)
    return candidate if any(_shows_merit(candidate, model, name) for name in model.trait_names) else dataset


def _generations(pedigree: Pedigree, animals: np.ndarray, classes: list[np.ndarray]) -> np.ndarray:
    """An animal's own count is short by the ancestors that it lacks, so it takes its contemporaries' mean."""
    born = pedigree.generations.astype(float)
    known = pd.Series(born[animals]).where(~pedigree.founders[animals])
    guesses = [known.groupby(codes).transform("mean") for codes in classes]
    best = min(guesses, key=lambda guess: (guess - known).var(), default=None)
    if best is not None and (best - known).var() < (1 - _TELLS_TIME) * known.var():
        first = best.groupby(animals).min().dropna()
        born[first.index] = first
    return born


def _shows_merit(dataset: Dataset, model: Model, trait: str) -> bool:
    """By one BLUP of the records as they stand. Without selection the groups are 0 at any heritability."""
    own = [(role, name) for role, name in model.effects if trait in model.only.get((role, name), [trait])]
    fixed, covariates = (tuple(name for role, name in own if role == kind) for kind in ("fixed", "covariate"))
    # Herds differ in how well their pedigrees are known, so without them their effects would pass for merit.
    random = tuple(dict.fromkeys(name for role, name in own if role in ("random", "maternal")))
    total = float(dataset.records[trait].var())
    variances: dict[str, Covariance] = {name: (_SHARE * total,) for name in (GENETIC, *random)}
    variances[RESIDUAL] = ((1 - _SHARE) * total,)
    design = Design(dataset, Model(model.id, (Trait(trait),), fixed, covariates, random, variances=variances))
    parameters, readout = Parameters(design), Readout(design)
    posterior = propagate(Solver(Likelihood(design), None), parameters, parameters.start, 1.0).posterior
    groups = readout.matrix[readout.effect_rows][np.flatnonzero(readout.effects["effect"] == GROUPS)]
    merit = design.pedigree.group_shares[design.animals].mean(axis=0) @ groups
    error = np.sqrt(posterior.anchor.variance(merit))
    return bool(abs(merit @ posterior.mean) > _EVIDENCE * error)
