"""New genotypes against the SNP of a fit or of another file: which they have, and which allele they count."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.genetics.genotypes import MISSING, Genotypes, are_unnamed
from simlib.genetics.packed_product import CentredGenotypes

LEAST_SHARE = 0.8  # of the fit's SNP; with fewer, predictions shrink too far to stand beside the fit's EBV
_LEAST_SLOPE = 0.7  # of the new allele frequencies on the fit's, which is 1 in one population
_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_FEW_TURNED = 0.01  # of the SNP; with more on the other strand, two files follow different conventions
ALLELES = ["allele", "other_allele"]


class Orientation(NamedTuple):
    """For each SNP: whether the other allele counts, whether they clash, and the alleles as matched."""

    flipped: np.ndarray
    clashes: np.ndarray
    alleles: np.ndarray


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
    flipped, clashes, _ = orient(snps[ALLELES], new.places[ALLELES].reindex(columns, fill_value=""))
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
    oriented = np.where(flipped, 1 - frequencies, frequencies)
    refuse_other_frequencies(snps["frequency"].to_numpy()[called], oriented[called], name, "the fit's")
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


def orient(reference: pd.DataFrame, new: pd.DataFrame) -> Orientation:
    """Both tables have the ALLELES of the same SNP."""
    old, own = reference.to_numpy(object), new.to_numpy(object)
    # The other strand is tried only if the alleles fit neither way.
    is_turned = ~(_agree(old, own) | _agree(old, own[:, ::-1]))
    own = np.where(is_turned[:, None], _complement(own), own)
    same, swapped = _agree(old, own), _agree(old, own[:, ::-1])
    flipped, clashes = swapped & ~same, ~(same | swapped)
    own = np.where(flipped[:, None], own[:, ::-1], own)
    is_compared = (old != "").any(axis=1) & (own != "").any(axis=1)
    if (is_turned & ~clashes).sum() > _FEW_TURNED * is_compared.sum():
        # Where the strands differ, an A/T or C/G SNP fits both ways round.
        both = np.where(old == "", own, old)
        clashes |= is_compared & (both[:, 0] == _complement(both)[:, 1]) & (both[:, 0] != "")
    return Orientation(flipped, clashes, own)


def _complement(alleles: np.ndarray) -> np.ndarray:
    return np.frompyfunc(lambda allele: allele.translate(_COMPLEMENT), 1, 1)(alleles)


def _agree(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """An allele that is not known agrees with any."""
    return ((a == b) | (a == "") | (b == "")).all(axis=1)


def refuse_other_frequencies(old: np.ndarray, new: np.ndarray, name: str, whose: str) -> None:
    """Names and alleles can both be missing or wrong, and the allele frequencies then give it away."""
    old, new = old - 0.5, new - 0.5
    if len(old) < 2 or not old.any():
        return
    slope = old @ new / (old @ old)
    if slope + 3 * np.std(new - slope * old) / np.sqrt(old @ old) < _LEAST_SLOPE:
        raise InputError(
            f"the allele frequencies of {name} do not follow {whose} (slope {slope:.2f}, ideally 1). "
            "It may count the other allele, have its SNP in another order, or be of another breed"
        )
