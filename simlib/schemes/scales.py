"""The simulated truth, on the scale of a model. docs/simulation.md has the rules."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from simlib.models.spec import DAM, GENETIC, RESIDUAL, Covariance, Model
from simlib.schemes.model_options import has_term
from simlib.simulation.components import Components
from simlib.simulation.trait_design import MATERNAL_SUFFIX


def scales(model: Model, components: Components, records: pd.DataFrame) -> np.ndarray:
    """For each trait of the model: its EBV's units in one unit of the simulated trait or liability."""
    residual, out = _as_modelled(model, components)[RESIDUAL], np.ones(len(model.traits))
    for a, trait in enumerate(model.traits):
        simulated = components.traits[trait.name]
        if trait.is_categorical:
            out[a] = residual[a, a] ** -0.5
        elif simulated.kind != "linear":
            out[a] = _mean_slope(records, trait.name) / simulated.variance**0.5
    return out


def simulated_variances(model: Model, components: Components, records: pd.DataFrame) -> dict[str, Covariance]:
    """As `Model.variances`. A term that was not simulated is left to be estimated."""
    scale = scales(model, components, records)
    parts = _as_modelled(model, components)
    names = model.trait_names
    residual = parts.pop(RESIDUAL) * np.outer(scale, scale)
    for a, trait in enumerate(model.traits):
        simulated = components.traits[trait.name]
        if trait.is_categorical:
            residual[a, a] = 1
        elif simulated.kind != "linear":  # the categories add noise of their own
            y = records[trait.name]
            total = (y - y.groupby(records["generation"]).transform("mean")).var()
            residual[a, a] += max(total - scale[a] ** 2 * simulated.variance, 0)
    held = {RESIDUAL: residual}

    mothered = model.traits_of("maternal", DAM) if model.maternal else []
    merits = [*names, *(names[a] + MATERNAL_SUFFIX for a in mothered)]
    if {*merits} <= {*components.merits} and not model.regression:
        rows, unit = [components.merits.index(merit) for merit in merits], np.append(scale, scale[mothered])
        held[GENETIC] = (
            components.genetic[np.ix_(rows, rows)] * np.outer(unit, unit) / model.breeding_factor**2
        )
    for name in parts.keys() & model.random:
        own = model.traits_of("random", name)
        if parts[name].diagonal()[own].all():
            held[name] = (parts[name] * np.outer(scale, scale))[np.ix_(own, own)]
    return {name: tuple(matrix[np.triu_indices(len(matrix))].tolist()) for name, matrix in held.items()}


def _as_modelled(model: Model, components: Components) -> dict[str, np.ndarray]:
    """The covariances of litter, herd and residual, each with what falls to it for want of another term."""
    rows = [list(components.traits).index(name) for name in model.trait_names]

    def lacking(matrix: np.ndarray, *columns: str, is_maternal: bool = False) -> np.ndarray:
        lacks = [
            not has_term(model, a, columns, ("maternal",) if is_maternal else ("fixed", "random"))
            for a in range(len(rows))
        ]
        return matrix * np.outer(lacks, lacks)

    direct, maternal, litter, herd, residual = (
        matrix[np.ix_(rows, rows)]
        for matrix in (
            components.direct,
            components.maternal,
            components.shared["litter"],
            components.shared["herd"],
            components.residual,
        )
    )
    litter = litter + lacking(maternal, DAM, is_maternal=True) + lacking(herd, "herd")
    residual = residual + lacking(litter, "litter", DAM) + model.sire_model * 0.75 * direct
    return {"litter": litter, "herd": herd, RESIDUAL: residual}


def _mean_slope(records: pd.DataFrame, name: str) -> float:
    """Of the category on a standard liability, over the records' generations."""
    normal, counts = NormalDist(), pd.crosstab(records["generation"], records[name]).to_numpy()
    below = counts.cumsum(axis=1) / counts.sum(axis=1, keepdims=True)
    slopes = [sum(normal.pdf(normal.inv_cdf(share)) for share in row if 0 < share < 1) for row in below]
    return float(np.average(slopes, weights=counts.sum(axis=1)))
