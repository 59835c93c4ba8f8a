"""New genotypes against the SNP of a fit: which they have, and which allele they count."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.genetics.genotypes import MISSING, Genotypes, are_unnamed
from simlib.genetics.packed_product import CentredGenotypes

LEAST_SHARE = 0.8  # of the fit's SNP; with fewer, predictions shrink too far to stand beside the fit's EBV
_LEAST_SLOPE = 0.7  # of the new allele frequencies on the fit's, which is 1 in one population
_COMPLEMENT = str.maketrans("ACGT", "TGCA")


class Alignment(NamedTuple):
    """For each SNP of the fit: its column in the new genotypes or -1, and whether the other allele counts.

    `clashes` marks those that are left out because their alleles are others altogether.
    """

    columns: np.ndarray
    flipped: np.ndarray
    clashes: np.ndarray


def align(snps: pd.DataFrame, read: int, new: Genotypes, name: str) -> Alignment:
    """`snps` is the fit's table, and `read` the number before its quality control."""
    if are_unnamed(snps["snp"].to_numpy(), read) and new.is_unnamed and len(new.snps) != read:
        raise InputError(
            f"{name} has {len(new.snps):,} SNP without names, and the fit's file had {read:,}. "
            "They can be matched only by their order, so both need the same ones"
        )
    unique = np.flatnonzero(~pd.Index(new.snps).duplicated(keep=False))
    columns = np.append(unique, -1)[pd.Index(new.snps[unique]).get_indexer(snps["snp"])]
    columns[snps["snp"].duplicated(keep=False)] = -1
    old, theirs = snps[["allele", "other_allele"]], new.places.iloc[columns][["allele", "other_allele"]]
    same, swapped = _agree(old, theirs), _agree(old, theirs.iloc[:, ::-1])
    # The other strand is tried only if the alleles fit neither way, which leaves A/T and C/G alone.
    other, theirs = ~(same | swapped), theirs.apply(lambda alleles: alleles.str.translate(_COMPLEMENT))
    same, swapped = (
        same | (other & _agree(old, theirs)),
        swapped | (other & _agree(old, theirs.iloc[:, ::-1])),
    )
    clashes, flipped = (columns >= 0) & ~(same | swapped), swapped & ~same
    columns[clashes] = -1
    if (found := columns >= 0).mean() < LEAST_SHARE:
        cause = f"{clashes.sum():,} have other alleles" if clashes.any() else f"it names {some(new.snps, 3)}"
        raise InputError(
            f"{name} has only {found.sum():,} of the fit's {len(snps):,} SNP. It lacks "
            f"{some(snps['snp'][~found].to_numpy(), 3)}; {cause}. It needs {LEAST_SHARE:.0%}: "
            "impute it to the fit's panel, or name its SNP with --map"
        )
    frequencies = new.frequencies[columns]
    called = found & (new.tallies[columns, MISSING] < len(new))
    _refuse_strangers(
        snps["frequency"].to_numpy()[called], np.where(flipped, 1 - frequencies, frequencies)[called], name
    )
    return Alignment(columns, flipped, clashes)


def genomic_values(
    new: Genotypes, alignment: Alignment, frequencies: np.ndarray, effects: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Animals by merits, with a missing call at the fit's mean; and each one's share of called SNP."""
    found, product = alignment.columns >= 0, CentredGenotypes(new)
    columns, flipped = alignment.columns[found], alignment.flipped[found]
    worth, placed = np.zeros((len(new.snps), 4)), np.zeros((len(new.snps), effects.shape[1]))
    worth[columns, :MISSING] = np.where(flipped[:, None], [2, 1, 0], [0, 1, 2]) - 2 * frequencies[found, None]
    placed[columns], called = effects[found], np.zeros(worth.shape)
    called[columns, :MISSING] = 1
    return product.weighted_sums(worth, placed), product.row_sums(called) / len(found)


def _agree(first: pd.DataFrame, second: pd.DataFrame) -> np.ndarray:
    """An allele that is not known agrees with any."""
    a, b = first.to_numpy(object), second.to_numpy(object)
    return ((a == b) | (a == "") | (b == "")).all(axis=1)


def _refuse_strangers(old: np.ndarray, new: np.ndarray, name: str) -> None:
    """Names and alleles can both be missing or wrong, and the allele frequencies then give it away."""
    old, new = old - 0.5, new - 0.5
    if len(old) < 2 or not old.any():
        return
    slope = old @ new / (old @ old)
    if slope + 3 * np.std(new - slope * old) / np.sqrt(old @ old) < _LEAST_SLOPE:
        raise InputError(
            f"the allele frequencies of {name} do not follow the fit's (slope {slope:.2f}, ideally 1). "
            "It may count the other allele, have its SNP in another order, or be of another breed"
        )
