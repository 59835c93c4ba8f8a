"""From solutions to the tables that users read, the same for every method."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from simlib.models.design import MEAN, Design
from simlib.models.fitted import Fit, Interval
from simlib.models.notes import design_notes, variance_notes
from simlib.models.parameters import Parameters, Values, upper_triangles
from simlib.models.prediction import Part, Predictor
from simlib.models.quantities import Quantity
from simlib.models.readout import Merit, Readout
from simlib.models.saved import Link
from simlib.models.spec import GENETIC, GROUPS, RESIDUAL, cluster_name
from simlib.models.terms import MATERNAL

_THRESHOLD_RANGE = 50  # SD of the liability, within which a category's calibrated threshold is sought


class Solution(NamedTuple):
    """A posterior, as every method gives it.

    Attributes
    ----------
    mean, variance
        Of the rows of the `Readout`. The variances are NaN if they are not known.
    relationships
        The diagonal of A or H; NaN if no SDs are to be shown.
    intervals
        Of each quantity.
    threshold_sd
        In the shape of the values' edges.
    """

    values: Values
    mean: np.ndarray
    variance: np.ndarray
    relationships: np.ndarray
    intervals: list[tuple[Quantity, Interval]]
    threshold_sd: np.ndarray


def summarise(design: Design, parameters: Parameters, readout: Readout, solution: Solution) -> Fit:
    """The tables and notes of a fit."""
    effects = readout.effects.assign(
        estimate=solution.mean[readout.effect_rows], sd=np.sqrt(solution.variance[readout.effect_rows])
    )
    parts = list(_parts(design, readout, solution, effects))
    if np.isnan(solution.relationships).all():
        effects["sd"] = np.nan
    categorical = [k for k in readout.principal if readout.merits[k].trait_number in design.model.categorical]
    links = {k: _link(design, parameters, readout, solution, k) for k in categorical}
    return Fit(
        model=design.model,
        breeding_values=_breeding_values(design, readout, solution, links),
        links=list(links.values()),
        groups=readout.group_effects(solution.mean),
        ebv=readout.by_merit(solution.mean)[readout.principal].T,
        genetic_variances=[_genetic_variance(readout.merits[k], solution) for k in readout.principal],
        variances=variance_table(design, solution.intervals),
        effects=_with_thresholds(design, effects, solution),
        covariances=upper_triangles(solution.values),
        notes=[*design_notes(design), *variance_notes(design, solution.intervals)],
        predictor=Predictor(
            design.model, design.pedigree, parts, np.diag(solution.values.covariances[RESIDUAL])
        ),
    )


def variance_table(design: Design, intervals: list[tuple[Quantity, Interval]]) -> pd.DataFrame:
    scales = ["liability" if trait.is_categorical else "observed" for trait in design.model.traits]
    rows = [
        (
            q.trait,
            q.component,
            i.estimate,
            i.lower,
            i.upper,
            ":".join(scales[a] for a in q.traits),
            i.se,
            i.status,
        )
        for q, i in intervals
    ]
    return pd.DataFrame(
        rows, columns=["trait", "component", "estimate", "lower", "upper", "scale", "se", "status"]
    )


def _genetic_variance(merit: Merit, solution: Solution) -> Interval:
    """A single column's has limits."""
    (columns,) = np.nonzero(merit.weights)
    for quantity, interval in solution.intervals:
        if (
            quantity.kind == "variance"
            and quantity.block.name == GENETIC
            and [quantity.entry[0]] == list(columns)
        ):
            return Interval(*(merit.weights[columns[0]] ** 2 * np.array(interval[:4])).tolist())
    return Interval(float(merit.weights @ solution.values.covariances[GENETIC] @ merit.weights))


def _breeding_values(
    design: Design, readout: Readout, solution: Solution, links: dict[int, Link]
) -> pd.DataFrame:
    ebv, errors = readout.by_merit(solution.mean), readout.by_merit(solution.variance)
    own_errors, tables = readout.by_merit(solution.variance, readout.deviations), []
    for k, merit in enumerate(readout.merits):
        prior = merit.weights @ solution.values.covariances[GENETIC] @ merit.weights * solution.relationships
        table = {
            "id": design.pedigree.ids,
            "trait": merit.trait,
            "ebv": ebv[k],
            "sd": np.where(np.isnan(prior), np.nan, np.sqrt(errors[k])),
            "reliability": np.clip(1 - own_errors[k] / prior, 0, 1),
            "inbreeding": design.pedigree.inbreeding,
            "probability": np.nan,
            "effect": merit.effect,
        }
        tables.append(pd.DataFrame(table | links[k].probabilities(ebv[k]) if k in links else table))
    return pd.concat(tables, ignore_index=True)


def _link(design: Design, parameters: Parameters, readout: Readout, solution: Solution, column: int) -> Link:
    """To each animal's probabilities in an environment drawn at random from those of the trait's records.

    Each threshold is placed so that the recorded animals' mean is the share that was observed. The fixed
    effects alone could not place it: a level without a case drags their mean far down.
    """
    trait, size = design.genetic.columns[column].trait, parameters.blocks[GENETIC].moments[column, column]
    name, rows = design.model.traits[trait].name, design.recorded[:, trait]
    animals, scale = design.animals[rows], np.sqrt(size) / design.model.breeding_factor

    fixed = design.fixed[trait]
    shown = (readout.effects["trait"] == name).to_numpy()
    estimates, names = solution.mean[readout.effect_rows][shown], readout.effects["effect"][shown]
    environment = sum(
        effect.matrix @ estimates[names == effect.name][: len(effect.levels)]
        for effect in fixed.effects
        if effect.is_shown and not effect.name.startswith(GROUPS)
    )
    variance = (
        np.var(np.asarray(environment)[rows])
        + scale**2 * readout.by_merit(solution.variance, readout.deviations)[column, animals].mean()
    )
    for block in (block for block in parameters.blocks.values() if block.name != GROUPS):
        others = (block.traits == trait) & (
            (block.name != GENETIC) | (np.arange(len(block.traits)) != column)
        )
        variance += (block.moments * solution.values.covariances[block.name])[np.ix_(others, others)].sum()
    slope = scale / np.sqrt(variance)
    recorded = slope * readout.by_merit(solution.mean)[column, animals]

    from scipy.optimize import brentq  # slow to import, and a linear model does without

    found, counts = np.unique(design.y[rows, trait], return_counts=True)
    centred, limits = recorded - recorded.mean(), (-_THRESHOLD_RANGE, _THRESHOLD_RANGE)
    shifts = [
        brentq(lambda c, p: ndtr(centred + c).mean() - p, *limits, (share,)) - float(recorded.mean())
        for share in 1 - counts.cumsum()[:-1] / counts.sum()
    ]
    labels = [design.categories[name][int(k)] if name in design.categories else f"{k:g}" for k in found]
    return Link(column, float(slope), shifts, labels if design.model.traits[trait].kind == "ordinal" else [])


def _with_thresholds(design: Design, effects: pd.DataFrame, solution: Solution) -> pd.DataFrame:
    tables = []
    for a, name in enumerate(design.model.trait_names):
        tables.append(effects[effects["trait"] == name])
        if len(known := np.flatnonzero(np.isfinite(solution.values.edges[a]))) > 1:
            columns = {"estimate": solution.values.edges[a, known], "sd": solution.threshold_sd[a, known]}
            tables.append(
                pd.DataFrame({"trait": name, "effect": "threshold", "level": known.astype(str), **columns})
            )
    return pd.concat(tables, ignore_index=True)


def _parts(design: Design, readout: Readout, solution: Solution, effects: pd.DataFrame) -> Iterator[Part]:
    model, start = design.model, 0

    def following(count: int) -> np.ndarray:
        """The estimates and SDs of the next effect, in the order of the readout."""
        nonlocal start
        start += count
        return effects.iloc[start - count : start][["estimate", "sd"]].to_numpy().T

    for a, fixed in enumerate(design.fixed):
        for effect in (effect for effect in fixed.effects if effect.is_shown):
            means, counts = following(len(effect.levels))[0], effect.matrix.count_nonzero(axis=0) + 1e-9
            role, source = "fixed" if effect.is_class else "covariate", effect.name
            if (role, source) in model.effects or (effect.is_class and source == MEAN):
                source = source if (role, source) in model.effects else ""
                means = np.append(means, np.average(means, weights=counts))
                yield Part(a, role, source, "", effect.levels, means, np.zeros(len(means)))
        for term in (term for term in design.terms if term.is_shown):
            for k, column in ((k, column) for k, column in enumerate(term.columns) if column.trait == a):
                if term.kind == "genetic":
                    means = readout.by_merit(solution.mean)[k] / model.breeding_factor
                    sd = (
                        np.sqrt(readout.by_merit(solution.variance, readout.deviations)[k])
                        / model.breeding_factor
                    )
                else:
                    means, sd = following(len(term.levels))
                if term.source != GROUPS:  # the groups are part of the breeding values
                    source = str(model.maternal) if column.effect == MATERNAL else term.source
                    names = [term.name] if term.clusters is None else [term.name, cluster_name(term.name)]
                    variances = np.append(
                        sd**2, sum(solution.values.covariances[name][k, k] for name in names)
                    )
                    yield Part(
                        a, term.kind, source, column.effect, term.levels, np.append(means, 0), variances
                    )
