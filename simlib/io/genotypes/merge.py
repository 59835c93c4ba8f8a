"""Several files or chips as one set of genotypes, with each animal once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.genetics import bits
from simlib.genetics.alignment import ALLELES, orient, refuse_other_frequencies
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.io.genotypes.size import refuse_size
from simlib.io.log import Log

# Of the calls that two samples of one animal share. Relatives differ at a third or more.
MOST_DISCORDANT = 0.02
_BLOCK = 256


def judge_repeats(name: str, ids: np.ndarray, shared: np.ndarray, differing: np.ndarray, log: Log) -> None:
    """Stop if an animal's samples are of different animals, and list those that were joined."""
    for k in np.flatnonzero(differing > MOST_DISCORDANT * shared):
        raise InputError(
            f"{name}: animal {ids[k]} has two different genotypes ({differing[k]:,} of {shared[k]:,} "
            "calls differ)"
        )
    again = np.flatnonzero(shared)
    details = [f"{differing[k]:,} of {shared[k]:,} calls differ, and count as missing" for k in again]
    log.found("animal", ids[again], "joined", "more than one genotype", details)


class _Union:
    """Genotypes that start out missing, and that each sample fills in."""

    def __init__(self, ids: np.ndarray, snps: np.ndarray) -> None:
        self._valid = bits.pack(np.ones((1, len(snps)), bool))
        two = np.repeat(self._valid, len(ids), axis=0)
        self.genotypes = Genotypes(ids, snps, np.zeros_like(two), two)
        self.shared, self.differing = np.zeros((2, len(ids)), int)

    def add(self, rows: np.ndarray, one: np.ndarray, two: np.ndarray) -> None:
        """The rows must be distinct."""
        old_one, old_two = self.genotypes.one[rows], self.genotypes.two[rows]
        had, has = (old_one | ~old_two) & self._valid, (one | ~two) & self._valid
        differs = had & has & ((old_one ^ one) | (old_two ^ two))
        self.shared[rows] += bits.row_counts(had & has)
        self.differing[rows] += bits.row_counts(differs)
        self.genotypes.one[rows] = (old_one | one) & ~differs
        self.genotypes.two[rows] = (old_two & two) | (old_two & had) | (two & has) | differs


def each_once(genotypes: Genotypes, name: str, log: Log) -> Genotypes:
    """One file, with the samples of each animal joined."""
    animals, ids = pd.factorize(genotypes.ids)
    if len(ids) == len(animals):
        return genotypes
    union, turn = _Union(ids, genotypes.snps), pd.Series(animals).groupby(animals).cumcount()
    for rows in turn.groupby(turn).indices.values():
        for block in np.array_split(rows, -(-len(rows) // _BLOCK)):
            union.add(animals[block], genotypes.one[block], genotypes.two[block])
    judge_repeats(name, ids, union.shared, union.differing, log)
    return replace(genotypes, ids=ids, one=union.genotypes.one, two=union.genotypes.two)


def merged(parts: Sequence[Genotypes], names: Sequence[str], log: Log) -> Genotypes:
    """By SNP name and allele, at the SNP that every animal was typed for. Nothing is imputed."""
    if len(parts) == 1:
        return parts[0]
    for part, name in zip(parts, names, strict=True):
        if (part.is_unnamed, part.is_unnamed and part.snps_read) != (
            parts[0].is_unnamed,
            parts[0].is_unnamed and parts[0].snps_read,
        ):
            raise InputError(
                f"{names[0]} and {name} cannot be merged: SNP without names are matched by their "
                "order, so both "
                "need the same ones. Give a --map for each file"
            )
    everyones = [part.snps for part in parts]
    snps, ids = (
        pd.Index(pd.unique(np.concatenate(each)), object) for each in (everyones, [p.ids for p in parts])
    )
    columns = [snps.get_indexer(own) for own in everyones]
    rows = [ids.get_indexer(part.ids) for part in parts]
    places, flips, clashes = _common_alleles(parts, names, columns, len(snps), log)
    has_snp, has_animal = (
        np.array([np.bincount(own, minlength=len(labels)) for own in each])
        for each, labels in ((columns, snps), (rows, ids))
    )
    is_kept = np.ones(len(snps), bool)
    for reason, marked in (
        ("not on every animal's chip", (np.unique(has_animal, axis=1).T @ has_snp == 0).any(axis=0)),
        ("named twice in a file", (has_snp > 1).any(axis=0)),
        ("alleles that cannot be matched between the files", clashes),
    ):
        log.found("snp", snps[marked & is_kept], "dropped", reason)
        is_kept &= ~marked
    if not is_kept.any():
        raise InputError(
            f"{some(names)} share no SNP: they name {'; '.join(some(own, 2) for own in everyones)}"
        )
    text = f"The genotypes are merged at {is_kept.sum():,} of {len(snps):,} SNP: those that all animals have."
    (log.notes if is_kept.mean() > 0.5 else log.warnings).append(text)

    refuse_size(some(names), len(ids), int(is_kept.sum()))
    union, place = _Union(ids.to_numpy(), snps.to_numpy()[is_kept]), is_kept.cumsum() - 1
    for part, own, animals, flipped in zip(parts, columns, rows, flips, strict=True):
        for start in range(0, len(part), _BLOCK):
            block = np.arange(start, min(start + _BLOCK, len(part)))
            counts = np.full((len(block), is_kept.sum()), MISSING, np.uint8)
            counts[:, place[own[is_kept[own]]]] = (
                part.take_animals(block).flipped(flipped).counts()[:, is_kept[own]]
            )
            packed = Genotypes.from_counts(block, block, counts)
            union.add(animals[block], packed.one, packed.two)
    judge_repeats(some(names), ids.to_numpy(), union.shared, union.differing, log)
    read = parts[0].snps_read if parts[0].is_unnamed else len(snps)
    return replace(union.genotypes, snp_map=places[is_kept], dropped=read - int(is_kept.sum()))


def _common_alleles(
    parts: Sequence[Genotypes], names: Sequence[str], columns: list[np.ndarray], count: int, log: Log
) -> tuple[pd.DataFrame, list[np.ndarray], np.ndarray]:
    """Each SNP's place and alleles, by the first file that has them; each file's flips; and the clashes."""
    places = Genotypes(np.empty(0), np.empty(count), np.empty(0), np.empty(0)).places
    frequencies, clashes, flips = np.full(count, np.nan), np.zeros(count, bool), []
    for part, name, own in zip(parts, names, columns, strict=True):
        old, new = places.iloc[own].reset_index(drop=True), part.places
        found, is_shared = orient(old[ALLELES], new[ALLELES]), ~np.isnan(frequencies[own])
        if found.clashes.sum() > 0.5 * is_shared.sum():
            k = found.clashes.argmax()
            raise InputError(
                f"{name} has other alleles than the files before it at {found.clashes.sum():,} of "
                f"{is_shared.sum():,} SNP: "
                f"{part.snps[k]} is {'/'.join(new[ALLELES].iloc[k])} against "
                f"{'/'.join(old[ALLELES].iloc[k])}. "
                "Ask for the same coding, AB or TOP, in all"
            )
        oriented = np.where(found.flipped, 1 - part.frequencies, part.frequencies)
        is_called = part.tallies[:, MISSING] < len(part)
        is_blind = (
            is_shared
            & is_called
            & ((old[ALLELES] == "").all(axis=1) | (new[ALLELES] == "").all(axis=1)).to_numpy()
        )
        if is_blind.any():
            refuse_other_frequencies(
                frequencies[own][is_blind], oriented[is_blind], name, "those of the files before it"
            )
            log.warnings.append(
                f"{name} is taken to count the same alleles as the files before it, since not all "
                "name theirs."
            )
        new[ALLELES] = found.alleles
        places.iloc[own] = old.mask((old == "") | old.isna(), new).to_numpy()
        frequencies[own] = np.where(is_shared | ~is_called, frequencies[own], oriented)
        clashes[own] |= found.clashes
        flips.append(found.flipped)
    return places, flips, clashes
