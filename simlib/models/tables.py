"""From solutions to the tables that users read, the same for EP and for MCMC."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from simlib.errors import some
from simlib.models.design import Design
from simlib.models.fitted import Fit
from simlib.models.likelihood import ALIKE_PRIOR_SD
from simlib.models.parameters import Parameters, Values
from simlib.models.spec import Model

_VAGUE_HERITABILITY = 0.5  # width of the 95% interval


class Quantity(NamedTuple):
    """A function of the variances, and the range that it must lie in."""

    trait: str
    component: str
    support: str  # positive, share, correlation or real

    @property
    def name(self) -> str:
        """In traces and diagnostics."""
        return f"{self.trait} {self.component}"


class Solution(NamedTuple):
    """Posterior means and variances. Arrays are levels, or animals, by traits.

    `genetic_variances` includes the error of unknown-parent groups; `relationships` is the diagonal of A
    or H. `intervals` gives the estimate and 95% limits of each quantity.
    """

    values: Values
    theta: np.ndarray
    variances: np.ndarray
    genetic_variances: np.ndarray
    relationships: np.ndarray
    intervals: dict[Quantity, tuple[float, float, float]]
    threshold_sd: np.ndarray


def quantities(parameters: Parameters, values: Values) -> dict[Quantity, np.ndarray]:
    """Variances, heritabilities, covariances and correlations. The values may have batch axes."""
    model, out = parameters.model, {}
    names = [trait.name for trait in model.traits]
    for a, name in enumerate(names):
        variances = values.covariances[..., a, a]
        for k, component in enumerate(parameters.components):
            out[Quantity(name, component, "positive")] = variances[..., k]
        genetic = breeding_factor(model) ** 2 * variances[..., 0]
        out[Quantity(name, "heritability", "positive" if model.sire_model else "share")] = (
            genetic / variances.sum(-1)
        )
    if len(names) == 2:
        for k, component in enumerate(parameters.components):
            matrix = values.covariances[..., k, :, :]
            correlation = matrix[..., 0, 1] / np.sqrt(matrix[..., 0, 0] * matrix[..., 1, 1])
            out[Quantity(":".join(names), f"{component}_covariance", "real")] = matrix[..., 0, 1]
            out[Quantity(":".join(names), f"{component}_correlation", "correlation")] = correlation
    return out


def breeding_factor(model: Model) -> int:
    """A breeding value is twice a sire effect."""
    return 2 if model.sire_model else 1


def summarise(design: Design, parameters: Parameters, alike_levels: list[str], solution: Solution) -> Fit:
    """The tables and notes of a fit."""
    model = parameters.model
    variances = pd.DataFrame(
        [(*quantity[:2], *interval) for quantity, interval in solution.intervals.items()],
        columns=["trait", "component", "estimate", "lower", "upper"],
    )
    scales = {trait.name: "observed" if trait.kind == "linear" else "liability" for trait in model.traits}
    variances["scale"] = variances["trait"].map(scales).fillna(":".join(scales.values()))
    return Fit(
        breeding_values=_breeding_values(design, parameters, solution),
        variances=variances,
        effects=_effects(design, parameters, solution),
        covariances=parameters.named(solution.values),
        notes=[*parameters.describe_priors(), *_notes(design, model, alike_levels, variances)],
        predict=_predictor(design, parameters, solution),
    )


def _breeding_values(design: Design, parameters: Parameters, solution: Solution) -> pd.DataFrame:
    model, covariances, tables = parameters.model, solution.values.covariances, []
    genetic = design.genetic_values(solution.theta)
    average = design.fixed.matrix.mean(axis=0) @ solution.theta[: design.terms[0].offset]
    # The groups' part of the average record is in the breeding values.
    average -= (genetic - solution.theta[design.terms[0].nodes])[design.terms[0].codes].mean(axis=0)
    for a, trait in enumerate(model.traits):
        unexplained = solution.variances[design.terms[0].nodes, a] / (
            covariances[0, a, a] * solution.relationships
        )
        table = {
            "id": design.pedigree.ids,
            "trait": trait.name,
            "ebv": breeding_factor(model) * genetic[:, a],
            "sd": breeding_factor(model) * np.sqrt(solution.genetic_variances[:, a]),
            "reliability": np.clip(1 - unexplained, 0, 1),
            "inbreeding": design.pedigree.inbreeding,
            "probability": np.nan,
        }
        if a == parameters.categorical:
            table["probability"] = ndtr((average[a] + genetic[:, a]) / np.sqrt(covariances[1:, a, a].sum()))
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def _effects(design: Design, parameters: Parameters, solution: Solution) -> pd.DataFrame:
    labels = [design.fixed.labels[["effect", "level"]]]
    labels += [pd.DataFrame({"effect": term.name, "level": term.levels}) for term in design.terms[1:]]
    shown = np.delete(np.arange(design.levels), design.terms[0].nodes)
    tables = []
    for a, trait in enumerate(parameters.model.traits):
        sd = np.sqrt(solution.variances[shown, a])
        tables.append(pd.concat(labels).assign(trait=trait.name, estimate=solution.theta[shown, a], sd=sd))
        if a == parameters.categorical and len(thresholds := solution.values.thresholds) > 1:
            levels = np.arange(1, len(thresholds) + 1).astype(str)
            rows = {
                "effect": "threshold",
                "level": levels,
                "estimate": thresholds,
                "sd": solution.threshold_sd,
            }
            tables.append(pd.DataFrame(rows).assign(trait=trait.name))
    return pd.concat(tables, ignore_index=True)[["trait", "effect", "level", "estimate", "sd"]]


def _predictor(
    design: Design, parameters: Parameters, solution: Solution
) -> Callable[[pd.DataFrame], np.ndarray]:
    def predict(records: pd.DataFrame) -> np.ndarray:
        rows, averages = design.fixed.average_rows(records)
        mean = rows @ (averages @ solution.theta[: design.terms[0].offset])
        variance = np.tile(np.diag(solution.values.covariances[-1]), (len(records), 1))
        for term, covariance in zip(design.terms, solution.values.covariances, strict=False):
            genetic = term is design.terms[0]
            codes = term.levels.get_indexer(
                records[parameters.model.id if genetic else term.name].astype(str)
            )
            effects = design.genetic_values(solution.theta) if genetic else solution.theta[term.nodes]
            seen = (codes >= 0)[:, None]
            mean += np.where(seen, effects[codes], 0)
            variance += np.where(seen, solution.variances[term.nodes][codes], np.diag(covariance))
        if (a := parameters.categorical) is not None:
            mean[:, a] = ndtr(mean[:, a] / np.sqrt(variance[:, a]))
        return mean

    return predict


def _notes(design: Design, model: Model, alike_levels: list[str], variances: pd.DataFrame) -> list[str]:
    notes = []
    for a, trait in enumerate(model.traits):
        zero = design.fixed.labels[~design.estimable[:, a]]
        if len(zero):
            listed = some([f"{effect} {level}".strip() for effect, level in zero.iloc[:, :2].to_numpy()], 10)
            notes.append(f"Set to zero for {trait.name}, as a base or because they are confounded: {listed}.")
    if alike_levels:
        notes.append(
            f"All records lie in one extreme category for {some(alike_levels, 10)}. Each such "
            f"level has a normal prior around the overall incidence, {ALIKE_PRIOR_SD:g} residual SD wide."
        )
    for row in variances[variances["component"] == "heritability"].to_dict("records"):
        if row["upper"] - row["lower"] > _VAGUE_HERITABILITY:
            notes.append(
                f"The data do not determine the genetic variance of {row['trait']}: its heritability "
                f"could be {row['lower']:.2f} to {row['upper']:.2f}. Fix the variance, or give it a prior."
            )
    return notes
