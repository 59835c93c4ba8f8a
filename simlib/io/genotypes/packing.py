"""Rows of calls, packed as they are read."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from simlib.errors import InputError, some
from simlib.genetics import bits
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.io.genotypes.codes import DIGITS, LETTERS
from simlib.io.genotypes.size import refuse_size
from simlib.io.genotypes.snp_map import Places, placed
from simlib.io.log import Log
from simlib.io.tables import values
from simlib.io.tables.columns import Column
from simlib.io.tables.sheets import Sheet

Calls = tuple[int, str, bytes]  # a line, the name of its animal or SNP, and a byte for each call
_BLOCK = 64
_MOST_WITH_THIRD_ALLELE = 0.2  # of the SNP; with more, the columns are misread
_A, _B = (1 << LETTERS.index(letter) for letter in "AB")


class _Alleles:
    """Letters as copies of any allele but the first that each SNP showed."""

    def __init__(self, snps: int) -> None:
        self.first, self.seen = np.zeros((2, snps), np.uint8)

    def counts(self, calls: np.ndarray) -> np.ndarray:
        """Animals by SNP."""
        self.seen |= np.bitwise_or.reduce(calls, axis=0)
        self.first = np.where(self.first > 0, self.first, self.seen & -self.seen)
        return (calls != self.first) * np.uint8(1) + ((calls & self.first) == 0) | (calls == 0) * np.uint8(
            MISSING
        )


def by_animal(
    sheet: Sheet, rows: Iterator[Calls], snps: list[str] | None, alphabet: str, log: Log, places: Places = ()
) -> Genotypes:
    """From a row for each animal. Without names, the SNP are numbered. Letters need their `alphabet`."""
    names, lines, planes, alleles = _packed(sheet, rows, snps, alphabet, by_snp=False)
    snps = [str(k + 1) for k in range(len(alleles.seen))] if snps is None else snps
    ids = identified(Column.of(sheet, "id", names, np.array(lines)))
    return _with_alleles(
        Genotypes(ids, np.array(snps, object), *planes, placed(places)), alleles, alphabet, sheet.name, log
    )


def by_snp(
    sheet: Sheet, rows: Iterator[Calls], animals: Column, alphabet: str, log: Log, places: Places = ()
) -> Genotypes:
    """From a row for each SNP. `places` may be filled while the rows are read."""
    ids = identified(animals)
    names, _, (one, two), alleles = _packed(sheet, rows, list(ids), alphabet, by_snp=True)
    genotypes = Genotypes(
        ids,
        np.array(names, object),
        bits.transpose(one, len(ids)),
        bits.transpose(two, len(ids)),
        placed(places),
    )
    return _with_alleles(genotypes, alleles, alphabet, sheet.name, log)


def identified(column: Column) -> np.ndarray:
    ids = values.identifiers(column)
    for row in np.flatnonzero(ids == ""):
        raise InputError(f"{column.place(row)}: the genotype has no identifier")
    return ids


def _packed(
    sheet: Sheet, rows: Iterator[Calls], across: list[str] | None, alphabet: str, by_snp: bool
) -> tuple[list[str], list[int], tuple[np.ndarray, np.ndarray], _Alleles]:
    row, cells = ("SNP", "calls") if by_snp else ("animal", "SNP")
    names: list[str] = []
    lines: list[int] = []
    one, two = bytearray(), bytearray()  # these grow in place, so the planes are never held twice
    parts: list[_Alleles] = []
    width = 0
    while block := list(islice(rows, _BLOCK)):
        width = width if names else len(block[0][2] if across is None else across)
        for line, name, calls in block:
            if len(calls) != width or not calls:
                whose = f"the first {row} has" if across is None else "the file names"
                raise InputError(
                    f"{sheet.place(line)} ({row} {name}) has {len(calls):,} {cells}, but {whose} {width:,}"
                )
            lines.append(line)
            names.append(name)
        if len(names) % 1024 <= _BLOCK:
            refuse_size(sheet.name, *((width, len(names)) if by_snp else (len(names), width)), whole=False)
        matrix = np.frombuffer(b"".join(calls for *_, calls in block), np.uint8).reshape(len(block), -1)
        if by_snp or not parts:
            parts.append(_Alleles(len(block) if by_snp else width))
        if alphabet:
            matrix = parts[-1].counts(matrix.T).T if by_snp else parts[-1].counts(matrix)
        packed = Genotypes.from_counts(matrix[:0], matrix[:0], matrix)
        one += packed.one.tobytes()
        two += packed.two.tobytes()
    if not names:
        raise InputError(
            f"{sheet.name} has a header but no {'SNP with calls of two alleles' if by_snp else 'animals'}"
        )
    alleles = _Alleles(0)
    alleles.first, alleles.seen = np.hstack([(part.first, part.seen) for part in parts])
    low, high = (np.frombuffer(plane, np.uint64).reshape(len(names), -1) for plane in (one, two))
    return names, lines, (low, high), alleles


def _with_alleles(genotypes: Genotypes, alleles: _Alleles, alphabet: str, name: str, log: Log) -> Genotypes:
    """Count the later letter of each SNP, and drop the SNP that have a third."""
    if not alphabet:
        return genotypes
    seen, everywhere = alleles.seen, np.bitwise_or.reduce(alleles.seen)
    if everywhere == (3 if alphabet in DIGITS else _A | _B):  # then a SNP has both, whether they show or not
        seen = np.full_like(seen, everywhere)
    other = seen & -seen
    letters = np.array(
        [alphabet[k.bit_length() - 1] if k.bit_count() == 1 else "" for k in range(2 ** len(alphabet))]
    )
    places = genotypes.places.assign(allele=letters[seen ^ other], other_allele=letters[other])
    has_third = np.bitwise_count(seen) > 2
    if has_third.mean() > _MOST_WITH_THIRD_ALLELE:
        raise InputError(
            f"{name}: {has_third.sum():,} of {len(seen):,} SNP have more than two alleles "
            f"({some(genotypes.snps[has_third], 3)}). Are its columns shifted, or its animals called on "
            "different strands?"
        )
    log.found("snp", genotypes.snps[has_third], "dropped", "more than two alleles")
    genotypes = replace(genotypes.flipped(alleles.first != other), snp_map=places)
    return genotypes.take_snps(~has_third) if has_third.any() else genotypes
