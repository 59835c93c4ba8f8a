"""The one way in to every model and method."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from simlib.dataset import Dataset
from simlib.errors import InputError
from simlib.genetics.single_step import SingleStep
from simlib.inference.ep import Propagation
from simlib.inference.ep_summary import summarise_ep
from simlib.inference.size import Size
from simlib.models.design import Design, animals_of
from simlib.models.fitted import Fit
from simlib.models.parameters import Parameters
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
) -> Fit:
    """Fit a model, with the genotypes if the data set has them.

    Parameters
    ----------
    sd
        Whether to compute SDs and reliabilities, which can cost more than the breeding values.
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
    """
    _check(model)
    if model.method == "bayesa":
        from simlib.inference.bayesa.fit import fit_bayesa

        return fit_bayesa(dataset, model, focal=focal, base=base, checkpoint=checkpoint)
    design = Design.of(dataset, model)
    parameters = Parameters(design, model, start)
    focal_rows, base_rows = (
        None if ids is None else rows_of(design.pedigree.ids, ids) for ids in (focal, base)
    )
    size = Size(len(design.y), design.levels, *(dataset.genotypes.shape if dataset.genotypes else ()))
    size.check_method(model)
    # A shared H may hold its layouts of the genotypes already, and asks for their memory itself.
    (size._replace(snps=0) if genomic else size).require_memory(model, sd and exact_sd)

    ep = Propagation(design, parameters, genomic or single_step(dataset, model))
    with _blas_threads(ep):
        ep.run()
    if size.is_dense(model, sd and exact_sd):
        ep.use_dense_genotypes()
    if model.method == "mcmc":
        from simlib.inference.mcmc.chains import fingerprint
        from simlib.inference.mcmc.hamiltonian import sample

        return sample(
            ep, sd, focal_rows, base_rows, checkpoint, fingerprint(dataset, model, focal, base, start)
        )
    with _blas_threads(ep):
        ep.polish(fresh_factor=sd or focal is not None)
        return summarise_ep(ep, sd, focal_rows, base_rows)


def single_step(dataset: Dataset, model: Model) -> SingleStep | None:
    """H, if there are genotypes. G is not tuned to a pedigree in which no parent is known."""
    if dataset.genotypes is None:
        return None
    pedigree = animals_of(dataset, model)
    settings = asdict(model.genomic) | {"tune": model.genomic.tune and not pedigree.founders.all()}
    return SingleStep(pedigree, dataset.genotypes, **settings)


def rows_of(known: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Where these animals stand among the known ones."""
    rows = pd.Index(known).get_indexer(pd.Index(ids))
    if (rows < 0).any():
        raise InputError(f"animal {str(np.asarray(ids)[rows.argmin()])!r} is not in the evaluation")
    return rows


def _blas_threads(ep: Propagation) -> threadpool_limits:
    """One, unless the factor is dense: idle BLAS threads spin on the cores that the products with G need."""
    return threadpool_limits(1 if ep.cheap and not ep.equations.genomic else None, "blas")


def _check(model: Model) -> None:
    if len(model.traits) not in (1, 2):
        raise InputError(f"a model has one trait or two, not {len(model.traits)}")
    if len(model.traits) == 2 and all(trait.kind != "linear" for trait in model.traits):
        raise InputError("of two traits fitted together, one must be linear")
    if reserved := {"genetic", "residual", "heritability"} & set(model.random):
        raise InputError(f"a random column cannot be named {reserved.pop()!r}")
