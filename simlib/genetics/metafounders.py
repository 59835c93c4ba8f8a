"""Unknown-parent groups as related base populations (Legarra et al. 2015)."""

from dataclasses import replace

import numpy as np

from simlib.errors import InputError, some
from simlib.genetics.genomic import GenomicRelationship
from simlib.genetics.genotypes import Genotypes
from simlib.genetics.partition import Partition
from simlib.genetics.pedigree import Pedigree

UNGROUPED = "0"  # the metafounder of the unknown parents that are in no group
_FEWEST_FOUNDERS = 0.5  # animals' worth of a metafounder's genes that the genotypes must show


def all_grouped(pedigree: Pedigree) -> Pedigree:
    """The pedigree with one more group for the unknown parents that have none, if there are any."""
    if pedigree.maternal_grandsires:
        raise InputError("metafounders need a pedigree of sires and dams, not of maternal grandsires")
    if not ((pedigree.sire == -1) | (pedigree.dam == -1)).any():
        return pedigree
    sire, dam = (
        np.where(side == -1, -2 - len(pedigree.groups), side) for side in (pedigree.sire, pedigree.dam)
    )
    return replace(pedigree, sire=sire, dam=dam, groups=(*pedigree.groups, UNGROUPED))


def estimate_gamma(pedigree: Pedigree, genotypes: Genotypes) -> np.ndarray:
    """From each group's allele frequencies by generalised least squares (Garcia-Baccino et al. 2017)."""
    partition = Partition(pedigree, genotypes.ids)
    shares = pedigree.group_shares[partition.genotyped]
    weighted = partition.a22_solve(shares)
    # The ridge gives a group that the genotypes do not show a huge variance, in place of a singular matrix.
    errors = np.linalg.inv(shares.T @ weighted + 1e-9 * np.eye(shares.shape[1]))
    if unseen := [name for k, name in enumerate(pedigree.groups) if errors[k, k] > 1 / _FEWEST_FOUNDERS]:
        raise InputError(
            f"too few genotyped animals descend from metafounder {some(unseen)} to tell its allele "
            "frequencies. Merge it with another group, or give --gamma"
        )
    calls = GenomicRelationship(genotypes).summed_calls(weighted @ errors)
    return 2 * calls.T @ calls / len(calls)


def with_metafounders(pedigree: Pedigree, gamma: np.ndarray) -> Pedigree:
    """The pedigree with its groups as its first rows."""
    if np.linalg.eigvalsh(gamma)[0] <= 0 or np.diag(gamma).max() >= 2:
        raise InputError("the metafounders' --gamma must be positive definite, with a diagonal below 2")
    count = len(pedigree.groups)
    sire, dam = (
        np.concatenate([np.full(count, -1), np.where(side < 0, -2 - side, side + count)])
        for side in (pedigree.sire, pedigree.dam)
    )
    return Pedigree(np.concatenate([np.array(pedigree.groups, object), pedigree.ids]), sire, dam, gamma=gamma)
