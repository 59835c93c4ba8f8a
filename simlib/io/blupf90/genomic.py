"""Our G in BLUPF90's terms."""

from typing import NamedTuple

import numpy as np

from simlib.dataset import Dataset
from simlib.genetics.genomic import GenomicRelationship
from simlib.genetics.partition import Partition
from simlib.models.spec import Model


class BaseCentring(NamedTuple):
    """G* is alpha Z Z' / (2 sum pq) + beta A22 + delta 1 1', with Z centred on these frequencies."""

    frequencies: np.ndarray
    alpha: float
    beta: float
    delta: float


def base_centring(dataset: Dataset, model: Model) -> BaseCentring | None:
    """Equation 18 of docs/derivations.md, for one base population. None at the observed frequencies."""
    pedigree, genotypes, blend = dataset.pedigree, dataset.genotypes, model.genomic.blend
    if (
        genotypes is None
        or pedigree is None
        or model.genomic.frequencies != "base"
        or not pedigree.relates_animals
    ):
        return None
    weights = Partition(pedigree, genotypes.ids).a22_solve(np.ones((len(genotypes), 1)))
    centre = GenomicRelationship(genotypes).summed_calls(weights / weights.sum())[:, 0]
    # A frequency may be estimated outside 0 to 1. Its SNP adds nothing to our scale, and takes from theirs.
    ratio = (1 - centre**2).sum() / (1 - centre.clip(-1, 1) ** 2).sum()
    return BaseCentring((centre + 1) / 2, (1 - blend) * ratio, blend, (1 - blend) / weights.sum())
