"""The one way in to every model and method."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.errors import InputError
from simlib.genetics.single_step import SingleStep
from simlib.inference.focal import Focal
from simlib.inference.mixed_model import MixedModel, Wanted
from simlib.models.design import animals_of, genetic_levels
from simlib.models.fitted import Fit
from simlib.models.spec import Covariance, Model
from simlib.models.stand_ins import with_stand_ins


def fit_dataset(
    dataset: Dataset,
    model: Model,
    *,
    sd: bool = True,
    exact_sd: bool = True,
    focal: np.ndarray | None = None,
    base: np.ndarray | None = None,
    start: dict[str, Covariance] | None = None,
    checkpoint: Path | None = None,
    genomic: SingleStep | None = None,
    mixed: MixedModel | None = None,
) -> Fit:
    """Fit a model, with the genotypes if the data set has them.

    Parameters
    ----------
    sd
        Whether to compute SDs, reliabilities and the log likelihood, which can cost more than the EBV.
    exact_sd
        Without it, large models get approximate SDs even where exact ones are within the limits.
    focal, base
        Identifiers. With both, the fit has posterior draws of the focal animals.
    start
        Variances to start from.
    checkpoint
        Where a sampler keeps its state.
    genomic
        The result of `single_step`, to share it between fits of the same animals.
    mixed
        This model, with no stand-ins, to share the pedigree's variances with the genomic fit.
    """
    rows = None
    if focal is not None and base is not None:
        rows = Focal(*(rows_of(animals_of(dataset, model).ids, ids) for ids in (focal, base)))
    if model.method == "bayesa":
        from simlib.inference.bayesa.fit import fit_bayesa

        return fit_bayesa(dataset, model, focal=rows, checkpoint=checkpoint)
    model = with_stand_ins(dataset, model)
    if mixed is None or model.stand_ins:
        mixed = MixedModel(dataset, model, start, plain=mixed)
    fit = mixed.fit(genomic or single_step(dataset, model), Wanted(sd, exact_sd, rows, checkpoint))
    return _of_animals(fit, animals_of(dataset, model).ids) if model.stand_ins else fit


def single_step(dataset: Dataset, model: Model) -> SingleStep | None:
    """H, if there are genotypes."""
    if dataset.genotypes is None:
        return None
    g = model.genomic
    return SingleStep(
        genetic_levels(dataset, with_stand_ins(dataset, model)),
        dataset.genotypes,
        frequencies=g.frequencies,
        blend=g.blend,
        tune=g.tune,
        tune_unrelated=g.blupf90_rules,
        tau=g.tau,
        omega=g.omega,
    )


def _of_animals(fit: Fit, ids: np.ndarray) -> Fit:
    """Without the stand-ins."""
    table = fit.breeding_values[fit.breeding_values["id"].isin(ids)].reset_index(drop=True)
    stand_ins = slice(len(ids), len(fit.ebv))
    markers = fit.markers and replace(fit.markers, rest=np.delete(fit.markers.rest, stand_ins, axis=0))
    return replace(fit, breeding_values=table, ebv=fit.ebv[: len(ids)], markers=markers)


def rows_of(known: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Where these animals stand among the known ones."""
    rows = pd.Index(known).get_indexer(pd.Index(ids))
    if (rows < 0).any():
        raise InputError(f"animal {str(np.asarray(ids)[rows.argmin()])!r} is not in the evaluation")
    return rows
