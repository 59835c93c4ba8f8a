"""The LR method (Legarra and Reverter 2018): a partial evaluation held against the whole one."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simlib.dataset import Dataset
from simlib.errors import InputError
from simlib.genetics.pedigree import Pedigree
from simlib.genetics.single_step import SingleStep
from simlib.models.design import animals_of
from simlib.models.engine import fit_dataset, rows_of, single_step
from simlib.models.fitted import Fit
from simlib.models.spec import Chains, Covariance, Model
from simlib.models.tables import breeding_factor

FEWEST_FOCAL = 3


class Split(NamedTuple):
    """The records that the partial data lack (a mask), and the identifiers of the focal animals."""

    held_out: np.ndarray
    focal: np.ndarray


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One model's partial and whole breeding values of all animals, each less the mean of the base animals.

    Attributes
    ----------
    focal, base
        Rows of `ids`. The base is the founders that are not focal.
    genetic_variance, focal_variance
        Of breeding values: in the base population, and among the focal animals (Sorensen et al. 2001).
    spread
        1 + F - 2f of the focal animals, from the pedigree.
    draws, draws_df
        Draws of the focal animals' true values given the whole data (draws by animals, on the same
        base), and their degrees of freedom. Another program's solutions have none.
    variance_limits
        The 95% interval of `genetic_variance`.
    """

    name: str
    ids: np.ndarray
    partial: np.ndarray
    whole: np.ndarray
    focal: np.ndarray
    base: np.ndarray
    genetic_variance: float
    focal_variance: float
    spread: float
    draws: np.ndarray
    draws_df: float
    variance_limits: np.ndarray

    def to_arrays(self) -> dict[str, Any]:
        """For `store.save_arrays`."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Evaluation":
        """From `store.load_arrays`."""
        chosen: dict[str, Any] = {field.name: arrays[field.name] for field in fields(cls)}
        return cls(**{name: value if value.ndim else value.item() for name, value in chosen.items()})


def evaluate(
    dataset: Dataset,
    model: Model,
    split: Split,
    *,
    start: dict[str, Covariance] | None = None,
    checkpoint: Path | None = None,
    genomic: SingleStep | None = None,
) -> tuple[Evaluation, Fit, Fit]:
    """Estimate the variances on the whole data, and hold them for both fits. The first trait is validated.

    Returns the evaluation, the partial fit and the whole fit. The options are those of `fit_dataset`.
    """
    pedigree = animals_of(dataset, model)
    dataset = replace(dataset, pedigree=pedigree)  # the same animals in both fits
    focal = _focal_rows(pedigree.ids, split.focal)
    if not split.held_out.any() or split.held_out.all():
        raise InputError("the split must leave records on both sides")
    base_ids = pedigree.ids[_base_rows(pedigree.founders, focal)]
    genomic = None if model.method == "bayesa" else genomic or single_step(dataset, model)

    def fit(data: Dataset, model: Model, step: str, **more: Any) -> Fit:
        state = checkpoint and checkpoint.with_stem(f"{checkpoint.stem}-{step}")
        return fit_dataset(data, model, sd=False, checkpoint=state, genomic=genomic, **more)

    whole = estimated = fit(dataset, model, "variances", start=start, focal=split.focal, base=base_ids)
    held = replace(model, variances=estimated.covariances)
    if model.method == "mcmc" and estimated.variances["lower"].notna().any():
        refit = fit(dataset, held, "whole", focal=split.focal, base=base_ids)
        whole = replace(estimated, breeding_values=refit.breeding_values, focal=refit.focal)
    partial = fit(dataset.without_records(split.held_out), held, "partial")

    assert estimated.focal is not None and whole.focal is not None
    genetic = estimated.variances.set_index("component").loc[["genetic"], ["estimate", "lower", "upper"]]
    variance, *limits = breeding_factor(model) ** 2 * genetic.to_numpy(float)[0]
    linear, pedigree_only = model.traits[0].kind == "linear", dataset.genotypes is None
    name = (
        [["TMG", "TM"], ["ssGBLUP", "BLUP"]][linear][pedigree_only] if model.method != "bayesa" else "BayesA"
    )
    plain = from_solutions(
        name, pedigree.ids, partial.ebv[:, 0], whole.ebv[:, 0], split.focal, pedigree, variance
    )
    evaluation = replace(
        plain,
        focal_variance=whole.focal.variance,
        draws=(estimated.focal.values - estimated.focal.base[:, None]).astype(np.float32),
        draws_df=estimated.focal.df,
        variance_limits=np.array(limits),
    )
    return evaluation, partial, whole


def evaluate_models(
    dataset: Dataset, model: Model, split: Split, checkpoint: Path | None = None
) -> list[tuple[Evaluation, Fit, Fit]]:
    """`evaluate` with the pedigree alone and then with the genotypes, as far as the data have them."""
    runs = [(dataset, model)]
    if dataset.genotypes is not None and dataset.pedigree is not None:
        plain = model
        if model.method == "bayesa":  # the pedigree model has no markers
            variances = {name: value for name, value in model.variances.items() if name != "marker"}
            priors = {name: prior for name, prior in model.priors.items() if name != "marker"}
            plain = replace(model, method="ep", chains=Chains(), variances=variances, priors=priors)
        runs.insert(0, (dataset.without_genotypes(), plain))
    results: list[tuple[Evaluation, Fit, Fit]] = []
    for data, spec in runs:
        start = results[-1][2].covariances if results else None
        state = checkpoint and checkpoint.with_name(f"{checkpoint.name}{len(results) + 1}.npz")
        results.append(evaluate(data, spec, split, start=start, checkpoint=state))
    return results


def from_solutions(
    name: str,
    ids: np.ndarray,
    partial: np.ndarray,
    whole: np.ndarray,
    focal_ids: np.ndarray,
    pedigree: Pedigree | None = None,
    genetic_variance: float | None = None,
) -> Evaluation:
    """An evaluation from breeding values alone. It has no focal variance and no intervals."""
    focal = _focal_rows(ids, focal_ids)
    pedigree = pedigree or Pedigree.unrelated(ids)
    in_pedigree = rows_of(pedigree.ids, ids)
    base = _base_rows(pedigree.founders[in_pedigree], focal)
    return Evaluation(
        name=name,
        ids=ids,
        partial=partial - partial[base].mean(),
        whole=whole - whole[base].mean(),
        focal=focal,
        base=base,
        genetic_variance=np.nan if genetic_variance is None else float(genetic_variance),
        focal_variance=np.nan,
        spread=pedigree.spread(in_pedigree[focal]),
        draws=np.empty((0, len(focal))),
        draws_df=np.nan,
        variance_limits=np.full(2, np.nan),
    )


def _focal_rows(ids: np.ndarray, focal_ids: np.ndarray) -> np.ndarray:
    if len(focal_ids) < FEWEST_FOCAL:
        raise InputError(
            f"validation needs at least {FEWEST_FOCAL} focal animals, and there are {len(focal_ids)}"
        )
    return rows_of(ids, focal_ids)


def _base_rows(founders: np.ndarray, focal: np.ndarray) -> np.ndarray:
    """The founders that are not focal; failing them, all others; failing those, everyone."""
    others = ~np.isin(np.arange(len(founders)), focal)
    return np.flatnonzero(next(rows for rows in (founders & others, others, ~others) if rows.any()))
