"""Whether the variances that a user gave agree with the data. The LR intervals take them to be right."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simlib.dataset import Dataset
from simlib.errors import ConvergenceError, InputError
from simlib.models.engine import fit_dataset
from simlib.models.fitted import Fit
from simlib.models.spec import Chains

_MARGIN = 1.3  # times the way to a 95% limit, which makes it about a 99% one


class Objection(NamedTuple):
    """A value that was held, with the data's own estimate and its 95% limits."""

    trait: str
    component: str
    given: float
    estimate: float
    lower: float
    upper: float


def freely_estimated(dataset: Dataset, whole: Fit) -> Fit | None:
    """The model with no variance held, if some were and the data can do without them."""
    model = whole.model
    if not model.variances:
        return None
    # A liability's residual variance is its unit, and so is neither right nor wrong.
    width = len(model.traits)
    rows, columns = np.triu_indices(width)
    units = np.where(
        (rows == columns) & np.isin(rows, model.categorical), whole.covariances["residual"], np.nan
    )
    priors = {name: prior for name, prior in model.priors.items() if model.method != "bayesa"}
    free = replace(model, variances={"residual": tuple(units)}, priors=priors, method="ep", chains=Chains())
    related = dataset.pedigree is not None and dataset.pedigree.relates_animals
    try:
        return fit_dataset(dataset.without_genotypes() if related else dataset, free, sd=False)
    except (ConvergenceError, InputError):
        return None


def objections(whole: Fit, free: Fit | None) -> list[Objection]:
    """The held variances that lie clearly outside their intervals."""
    if free is None:
        return []
    both = whole.variances.merge(free.variances, on=["trait", "component"], suffixes=("_held", ""))
    held = both[both["lower_held"].isna() & ~both["component"].str.contains("heritability|covariance")]
    given, estimate = held["estimate_held"], held["estimate"]
    least, most = (estimate + _MARGIN * (held[side] - estimate) for side in ("lower", "upper"))
    outside = held[(given < least) | (given > most)]
    columns = ["trait", "component", "estimate_held", "estimate", "lower", "upper"]
    return [Objection(*row) for row in outside[columns].itertuples(index=False)]
