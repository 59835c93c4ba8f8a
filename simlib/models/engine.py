"""The one way in to every model and method."""

from pathlib import Path

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.errors import InputError
from simlib.genetics.single_step import SingleStep
from simlib.inference.focal import Focal
from simlib.inference.mixed_model import MixedModel, Wanted
from simlib.models.design import animals_of
from simlib.models.fitted import Fit
from simlib.models.spec import Covariance, Model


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
        Without it, many genotyped animals get approximate SDs even where exact ones are within the limits.
    focal, base
        Identifiers. With both, the fit has posterior draws of the focal animals.
    start
        Variances to start from.
    checkpoint
        Where a sampler keeps its state.
    genomic
        The result of `single_step`, to share it between fits of the same animals.
    mixed
        This model of these records, to share the pedigree's variances with the genomic fit.
    """
    rows = None
    if focal is not None and base is not None:
        rows = Focal(*(rows_of(animals_of(dataset, model).ids, ids) for ids in (focal, base)))
    if model.method == "bayesa":
        from simlib.inference.bayesa.fit import fit_bayesa

        return fit_bayesa(dataset, model, focal=rows, checkpoint=checkpoint)
    mixed = mixed or MixedModel(dataset, model, start)
    return mixed.fit(genomic or single_step(dataset, model), Wanted(sd, exact_sd, rows, checkpoint))


def single_step(dataset: Dataset, model: Model) -> SingleStep | None:
    """H, if there are genotypes."""
    if dataset.genotypes is None:
        return None
    g = model.genomic
    return SingleStep(
        animals_of(dataset, model),
        dataset.genotypes,
        frequencies=g.frequencies,
        blend=g.blend,
        tune=g.tune,
        tau=g.tau,
        omega=g.omega,
    )


def rows_of(known: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Where these animals stand among the known ones."""
    rows = pd.Index(known).get_indexer(pd.Index(ids))
    if (rows < 0).any():
        raise InputError(f"animal {str(np.asarray(ids)[rows.argmin()])!r} is not in the evaluation")
    return rows
