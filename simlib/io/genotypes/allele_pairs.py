"""Tables that have two alleles to a SNP, coded with the digits that counts have too."""

import re

import numpy as np

from simlib.errors import InputError
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.io.log import Log

_DOUBTFUL, _CERTAIN = 40, 200  # cells, among which allele counts would hardly ever lack a lone 0
_FEWEST_SNPS, _ALIKE, _UNLIKE = 20, 0.9, 0.5  # for the correlations of neighbouring columns' frequencies
_BLOCK = 256


def paired_names(names: list[str]) -> list[str] | None:
    """The SNP, if each heads two columns: twice, or once and a blank, or with endings such as _1 and _2."""
    snps = []
    for first, second in zip(names[::2], names[1::2], strict=False):
        stems = [
            re.sub(r"[ ._-]+(allele ?|a)?[12ab]$|(?<=\d)[ab]$", "", name, flags=re.I)
            for name in (first, second)
        ]
        if second not in ("", first, f"{first}.1") and stems[0] != stems[1]:
            return None
        snps.append(first if second in ("", first, f"{first}.1") else stems[0])
    return snps if 2 * len(set(snps) - {""}) == len(names) else None


def with_pairs_joined(genotypes: Genotypes, snps: list[str] | None, name: str, log: Log) -> Genotypes:
    """Columns that were read as counts, as half as many SNP if they turn out to be alleles.

    Alleles 1 and 2 show in that a 0 never comes alone. Alleles 0 and 1 show in that there is no 2, and that
    columns have the same frequency two by two. `snps` are those of a header that pairs the columns.
    """
    (animals, columns), zeros = genotypes.shape, genotypes.tallies[:, 0]
    blocks = [slice(start, start + _BLOCK) for start in range(0, animals, _BLOCK)]
    if columns % 2:
        return genotypes
    if not genotypes.tallies[:, 2].any():
        if not (snps or _are_alike_in_pairs(genotypes.frequencies)):
            return genotypes
        lowest = 0
    elif (zeros[::2] != zeros[1::2]).any() or any(
        ((c := genotypes.counts(b) == 0)[:, ::2] != c[:, 1::2]).any() for b in blocks
    ):
        return genotypes
    elif snps or animals * columns >= _CERTAIN:
        lowest = 1
    elif animals * columns >= _DOUBTFUL and not zeros.any() and genotypes.is_unnamed:
        raise InputError(
            f"{name} has no 0, so it may hold allele counts or two alleles to a SNP. "
            "Give it a header that names "
            "each SNP once for counts, or twice for alleles"
        )
    else:
        return genotypes
    if snps is None:
        snps = (
            [str(k + 1) for k in range(columns // 2)] if genotypes.is_unnamed else list(genotypes.snps[::2])
        )
    parts = []
    for block in blocks:
        alleles = genotypes.counts(block).reshape(-1, columns // 2, 2)
        is_called = ((alleles >= lowest) & (alleles != MISSING)).all(axis=2)
        counts = np.where(is_called, alleles[..., 0] + alleles[..., 1] - 2 * lowest, MISSING)
        parts.append(Genotypes.from_counts(genotypes.ids, genotypes.snps, counts))
    log.notes.append(f"{name} has two alleles to a SNP, so its {columns:,} columns are {columns // 2:,} SNP.")
    one, two = np.vstack([part.one for part in parts]), np.vstack([part.two for part in parts])
    return Genotypes(genotypes.ids, np.array(snps, object), one, two)


def _are_alike_in_pairs(frequencies: np.ndarray) -> bool:
    if len(frequencies) < 2 * _FEWEST_SNPS:
        return False
    with np.errstate(invalid="ignore", divide="ignore"):
        within, between = (
            np.corrcoef(frequencies[k:-2:2], frequencies[k + 1 : -1 : 2])[0, 1] for k in (0, 1)
        )
    return bool(within > _ALIKE and between < _UNLIKE)
