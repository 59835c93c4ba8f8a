"""The LR method (Legarra and Reverter 2018): a partial evaluation held against the whole one."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simlib.dataset import Dataset
from simlib.errors import InputError
from simlib.genetics.pedigree import Pedigree
from simlib.genetics.single_step import SingleStep
from simlib.inference.mixed_model import MixedModel
from simlib.models.design import animals_of
from simlib.models.engine import fit_dataset, rows_of, single_step
from simlib.models.fitted import Fit
from simlib.models.spec import INDEX, MARKER, Chains, Model

FEWEST_FOCAL = 3
_STORED_AS = {"variance_factor": "spread"}  # format version 1 fixes the names in files


class Split(NamedTuple):
    """The records that the partial data lack (a mask), and the identifiers of the focal animals.

    With `folds`, which numbers each record's, the held-out records are left out one fold at a time.
    """

    held_out: np.ndarray
    focal: np.ndarray
    folds: np.ndarray | None = None

    @property
    def fold_of_records(self) -> np.ndarray:
        """-1 for a record that is never held out."""
        return np.where(self.held_out, 0 if self.folds is None else self.folds, -1)

    @property
    def parts(self) -> list[np.ndarray]:
        """The mask of the records that each partial data set lacks."""
        folds = self.fold_of_records
        return [folds == k for k in range(folds.max() + 1)]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One model's partial and whole breeding values of all animals, each less the mean of the base animals.

    Attributes
    ----------
    focal, base
        Rows of `ids`. The base is the founders that are not focal.
    genetic_variance, focal_variance
        Of breeding values: in the base population, and among the focal animals (Sorensen et al. 2001).
    variance_factor
        1 + F - 2f of the focal animals, from the pedigree: their variance over the base population's.
    draws, draws_df
        Draws of the focal animals' true values given the whole data (draws by animals, on the same
        base), and their degrees of freedom. Another program's solutions have none.
    variance_limits
        The 95% interval of `genetic_variance`.
    trait
        Its name, or that of the index. Release 0.1.0 stored none.
    """

    name: str
    ids: np.ndarray
    partial: np.ndarray
    whole: np.ndarray
    focal: np.ndarray
    base: np.ndarray
    genetic_variance: float
    focal_variance: float
    variance_factor: float
    draws: np.ndarray
    draws_df: float
    variance_limits: np.ndarray
    trait: str = ""

    def to_arrays(self) -> dict[str, Any]:
        """For `store.save_arrays`."""
        return {_STORED_AS.get(field.name, field.name): getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Evaluation":
        """From `store.load_arrays`."""
        stored = {field.name: _STORED_AS.get(field.name, field.name) for field in fields(cls)}
        chosen: dict[str, Any] = {name: arrays[key] for name, key in stored.items() if key in arrays}
        return cls(**{name: value if value.ndim else value.item() for name, value in chosen.items()})


class Validation(NamedTuple):
    """One model's fits, and an evaluation for each trait and then for the index."""

    evaluations: list[Evaluation]
    partials: list[Fit]
    whole: Fit

    @property
    def name(self) -> str:
        return self.evaluations[0].name


def evaluate(
    dataset: Dataset,
    model: Model,
    split: Split,
    *,
    checkpoint: Path | None = None,
    genomic: SingleStep | None = None,
    mixed: MixedModel | None = None,
) -> Validation:
    """Estimate the variances on the whole data, and hold them for both fits.

    The options are those of `fit_dataset`.
    """
    pedigree = animals_of(dataset, model)
    dataset = replace(dataset, pedigree=pedigree)  # the same animals in both fits
    focal = _focal_rows(pedigree.ids, split.focal)
    if not split.held_out.any() or any(part.all() for part in split.parts):
        raise InputError("the split must leave records on both sides")
    base = _base_rows(pedigree.founders, focal)
    judged = {"focal": split.focal, "base": pedigree.ids[base]}
    genomic = None if model.method == "bayesa" else genomic or single_step(dataset, model)

    def fit(data: Dataset, model: Model, step: str, **more: Any) -> Fit:
        state = checkpoint and checkpoint.with_stem(f"{checkpoint.stem}-{step}")
        return fit_dataset(data, model, sd=False, checkpoint=state, genomic=genomic, **more)

    whole = estimated = fit(dataset, model, "variances", mixed=mixed, **judged)
    held = replace(estimated.model, variances=estimated.covariances)
    sampled = (
        estimated.variances["lower"].notna().any()
        and estimated.statistics.get("variances_from") != "pedigree"
    )
    if model.method == "mcmc" and sampled:
        refit = fit(dataset, held, "whole", **judged)
        whole = replace(estimated, breeding_values=refit.breeding_values, ebv=refit.ebv, focal=refit.focal)
    partials = [fit(dataset.without_records(part), held, f"partial{k}") for k, part in enumerate(split.parts)]
    # Each fold's animals take the EBV of the fit that lacked them, on the common base.
    on_base = [each.ebv - each.ebv[base].mean(axis=0) for each in partials]
    partial = np.mean(on_base, axis=0)
    for part, ebv in zip(split.parts, on_base, strict=True):
        rows = rows_of(pedigree.ids, dataset.records[model.id][part].to_numpy(object))
        partial[rows] = ebv[rows]

    name, evaluations = model_name(model, dataset.genotypes is not None), []
    for k, (variance, draws) in enumerate(zip(estimated.genetic_variances, estimated.focal, strict=True)):
        plain = from_solutions(
            name, pedigree.ids, partial[:, k], whole.ebv[:, k], split.focal, pedigree, variance.estimate
        )
        evaluations.append(
            replace(
                plain,
                focal_variance=whole.focal[k].variance,
                draws=(draws.values - draws.base[:, None]).astype(np.float32),
                draws_df=draws.df,
                variance_limits=np.array([variance.lower, variance.upper]),
                trait=[*model.trait_names, INDEX][k],
            )
        )
    return Validation(evaluations, partials, whole)


def evaluate_models(
    dataset: Dataset, model: Model, split: Split, checkpoint: Path | None = None
) -> list[Validation]:
    """`evaluate` with the pedigree alone and then with the genotypes, as far as the data have them."""
    runs, mixed = [(dataset, model)], None
    if dataset.genotypes is not None and dataset.pedigree is not None:
        if model.method == "bayesa":  # the pedigree model has no markers
            variances = {name: value for name, value in model.variances.items() if name != MARKER}
            priors = {name: prior for name, prior in model.priors.items() if name != MARKER}
            model = replace(model, method="ep", chains=Chains(), variances=variances, priors=priors)
        else:
            mixed = MixedModel(dataset, replace(model, stand_ins=()))
        runs.insert(0, (dataset.without_genotypes(), model))
    states = [checkpoint and checkpoint.with_name(f"{checkpoint.name}{k}.npz") for k in (1, 2)]
    return [
        evaluate(*run, split, checkpoint=state, mixed=mixed) for run, state in zip(runs, states, strict=False)
    ]


def model_name(model: Model, genomic: bool) -> str:
    """For the tables. It goes by the first trait, and nothing is decided by it."""
    if model.method == "bayesa":
        return "BayesA"
    if model.traits[0].is_categorical:
        return "TMG" if genomic else "TM"
    return "ssGBLUP" if genomic else "BLUP"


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
        variance_factor=pedigree.variance_among(in_pedigree[focal]),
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
