"""Illumina's FinalReport in its long form, with a line for each call."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from simlib.errors import InputError
from simlib.genetics.genotypes import Genotypes
from simlib.io.genotypes import packing
from simlib.io.genotypes.codes import BAD, Letters, bad_code
from simlib.io.genotypes.merge import judge_repeats
from simlib.io.genotypes.size import refuse_size
from simlib.io.genotypes.snp_map import named_places
from simlib.io.log import Log
from simlib.io.tables.columns import Layout, clean, find_header, loose, ragged, read_columns
from simlib.io.tables.fields import Cells, coded_columns
from simlib.io.tables.sheets import Sheet, Text
from simlib.jit import kernel
from simlib.numerics import memory

# AB and TOP mean the same on every chip, so they are taken first.
_STRANDS = ("ab", "top", "forward", "plus", "design", "")
_CONTRADICTED = 128


def long_layout(sheet: Sheet, known: pd.Index) -> Layout | None:
    """Animals go by Sample ID, unless Sample Name is what the other files know."""

    def positions_in(cells: list[str]) -> dict[str, int] | None:
        at = {loose(cell): k for k, cell in enumerate(cells)}
        snp = next((at[name] for name in ("snpname", "snpid", "marker", "snp") if name in at), None)
        samples = [at[name] for name in ("sampleid", "samplename", "sample", "animal", "id") if name in at]
        pairs = [(f"allele1{strand}", f"allele2{strand}") for strand in _STRANDS] + [
            ("gtype",) * 2,
            ("genotype",) * 2,
        ]
        alleles = next(([at[name] for name in pair] for pair in pairs if set(pair) <= at.keys()), None)
        if snp is None or not samples or alleles is None:
            return None
        sample = max(
            samples, key=lambda k: any(clean(row[k]) in known for _, row in sheet.head if k < len(row))
        )
        return named_places(cells) | {"snp": snp, "sample": sample, "first": alleles[0], "second": alleles[1]}

    return find_header(sheet, positions_in)


def read_long(sheet: Sheet, layout: Layout, missing: Sequence[str], log: Log) -> Genotypes:
    """The lines may come in any order, and a sample may be there twice."""
    codes, calls, samples, snps = Letters(missing), np.zeros((0, 0), np.uint8), _Names(), _Names()
    tallies = np.zeros((0, 3), np.int64)  # of each animal: its lines, repeated calls and differing calls
    first_lines: list[int] = []
    places: list[tuple[str, ...]] = []
    for lines, block in _blocks(sheet, layout, log):
        animals, of_new_animals = samples.number(block["sample"])
        columns, of_new_snps = snps.number(block["snp"])
        for role, rows in (("sample", of_new_animals), ("snp", of_new_snps)):
            for row in (row for row in rows if not _cell(block, role, row)):
                raise InputError(f"{sheet.place(lines[row])} names no {role}")
        first_lines += lines[of_new_animals].tolist()
        if {"chromosome", "position"} <= block.keys():
            places += [
                (_cell(block, "chromosome", k), _cell(block, "position", k), "", "") for k in of_new_snps
            ]
        alleles = {
            role: np.frombuffer(codes.of(block[role].values), np.uint8)[block[role].codes]
            for role in ("first", "second")
        }
        for role, own in alleles.items():
            for row in np.flatnonzero(own == BAD):
                raise bad_code(
                    sheet.place(lines[row]), *(_cell(block, k, row) for k in ("sample", "snp", role))
                )
        calls = _with_room(calls, len(samples.index), len(snps.index), sheet.name)
        tallies = np.pad(tallies, ((0, len(samples.index) - len(tallies)), (0, 0)))
        _enter(animals, columns, alleles["first"], alleles["second"], calls, tallies)
    ids, count = samples.index.to_numpy(), len(snps.index)
    if len(ids) > 1 and tallies[-1, 0] < tallies[:-1, 0].min() == count:
        raise InputError(
            f"{sheet.name} is cut short: its last sample has {tallies[-1, 0]:,} of {count:,} SNP"
        )
    judge_repeats(sheet.name, ids, tallies[:, 1], tallies[:, 2], log)
    rows_of_calls = (
        (line, ids[k], (calls[k, :count] % _CONTRADICTED).tobytes()) for k, line in enumerate(first_lines)
    )
    return packing.by_animal(sheet, rows_of_calls, snps.index.tolist(), codes.alphabet, log, places)


class _Names:
    """Samples or SNP, numbered as they first appear."""

    def __init__(self) -> None:
        self.index = pd.Index([], object)

    def number(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """Each line's number, and the first line of each name that is new."""
        values, known = pd.Index(cells.values, object), len(self.index)
        numbers = self.index.get_indexer(values)[cells.codes]
        if (numbers >= 0).all():
            return numbers, numbers[:0]
        self.index = self.index.append(values[pd.unique(cells.codes[numbers < 0])].unique())
        numbers = self.index.get_indexer(values)[cells.codes]
        firsts = pd.Series(numbers).drop_duplicates()
        return numbers, firsts.index[firsts >= known].to_numpy()


def _cell(block: dict[str, Cells], role: str, row: int | np.integer) -> str:
    return block[role].values[block[role].codes[row]]


def _blocks(sheet: Sheet, layout: Layout, log: Log) -> Iterator[tuple[np.ndarray, dict[str, Cells]]]:
    """Line numbers and columns. A report can have billions of lines, so text is never held whole."""
    if not isinstance(sheet, Text):
        columns = read_columns(sheet, layout, log)
        yield columns["snp"].numbers, {role: Cells(c.values, c.codes) for role, c in columns.items()}
        return
    (top, names), _, positions = layout
    needed = max(k for k, name in enumerate(names) if name) + 1
    for number, text in sheet.blocks():
        skipped = max(top + 1 - number, 0)
        coded, widths = coded_columns(
            text.split("\n", skipped)[-1], sheet.separator, sorted(set(positions.values()))
        )
        is_filled = np.any([(np.array(c.values, object) != "")[c.codes] for c in coded.values()], axis=0)
        lines = np.flatnonzero(is_filled) + number + skipped
        for line in lines[(widths[is_filled] < needed) | (widths[is_filled] > len(names) + 1)]:
            raise ragged(sheet, next(sheet.rows({line})), layout.top)
        yield (
            lines,
            {role: Cells(coded[k].values, coded[k].codes[is_filled]) for role, k in positions.items()},
        )


def _with_room(calls: np.ndarray, animals: int, snps: int, name: str) -> np.ndarray:
    """Growing by half at a time keeps the copying in proportion."""
    if animals <= calls.shape[0] and snps <= calls.shape[1]:
        return calls
    refuse_size(name, animals, snps, whole=False)
    more = [
        max(needed - held, held // 2) * (needed > held)
        for needed, held in zip((animals, snps), calls.shape, strict=True)
    ]
    memory.require(
        np.prod(np.add(calls.shape, more), dtype=float),
        f"reading just the first {animals:,} animals of {name}",
    )
    return np.pad(calls, [(0, count) for count in more])


@kernel
def _enter(
    animals: np.ndarray,
    snps: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    calls: np.ndarray,
    tallies: np.ndarray,
) -> None:
    for k in range(len(animals)):
        i, j, call = animals[k], snps[k], first[k] | second[k]
        tallies[i, 0] += 1
        if first[k] and second[k]:
            is_contradicted = calls[i, j] != 0 and calls[i, j] != call
            tallies[i, 1] += calls[i, j] != 0
            tallies[i, 2] += is_contradicted
            calls[i, j] = _CONTRADICTED if is_contradicted else call
