"""Genotypes as a table: a row for each animal or for each SNP, of counts, letters or a string of digits."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from simlib.errors import InputError
from simlib.genetics.genotypes import Genotypes
from simlib.io.genotypes import packing
from simlib.io.genotypes.allele_pairs import paired_names, with_pairs_joined
from simlib.io.genotypes.codes import (
    BAD,
    DIGITS,
    Codes,
    Counts,
    Letters,
    bad_code,
    codes_for,
    every_coding,
    paired,
)
from simlib.io.genotypes.packing import Calls
from simlib.io.genotypes.snp_map import named_places
from simlib.io.log import Log
from simlib.io.tables.cells import as_text
from simlib.io.tables.columns import (
    Column,
    Layout,
    animal_column,
    clean,
    first_row,
    headings,
    is_data,
    loose,
    note_head,
    ragged,
)
from simlib.io.tables.sheets import Frame, Row, Sheet, Text

_NOT_SNP = {
    "fid",
    "pat",
    "mat",
    "sex",
    "phenotype",
    "gender",
    "sire",
    "dam",
    "breed",
    "line",
    "herd",
    "generation",
}
_SNP_WORDS = {"snp", "snpid", "snpname", "marker", "markername", "probesetid", "rs", "rsid", "locus"}
# Beside the SNP's name and place, these columns of PLINK's .traw and of HapMap are no animals.
_NOT_ANIMAL = {
    "cm",
    "counted",
    "alt",
    "alleles",
    "strand",
    "assembly",
    "center",
    "protlsid",
    "assaylsid",
    "panellsid",
    "qccode",
}
_MOST_NOTES = 20
_SAMPLE = 2000  # cells of each row that show how the calls are coded


def read_table(sheet: Sheet, id: str, missing: Sequence[str], known: pd.Index, log: Log) -> Genotypes:
    """The `known` animals tell rows of animals from rows of SNP where the headings do not."""
    heading = " ".join(sheet.head[0][1])
    if isinstance(sheet, Text) and re.match(r"ID\s+Genotypes \(", heading):
        return _from_qmsim(sheet, "(paternal" in heading, log)
    if header := _header_of_animals(sheet, known):
        return _with_snps_in_rows(sheet, header, missing, known, log)
    if sheet.width == 2 and any(
        re.fullmatch(r"\d[\d.]{2,}", cells[-1].strip()) for _, cells in sheet.head[-2:]
    ):
        top = next((row for row in sheet.head if _has_digits(row[1])), sheet.head[0])
        note_head(sheet, top[0], log)
        rows = _digits(sheet, (row for row in sheet.rows() if row[0] >= top[0]), Counts(missing), log)
        return with_pairs_joined(packing.by_animal(sheet, rows, None, "", log), None, sheet.name, log)
    return _with_animals_in_rows(sheet, id, missing, log)


def _has_digits(cells: list[str]) -> bool:
    """Whether a row above the digit strings is one of them, perhaps damaged, and so no title."""
    return (len(cells) == 2 and cells[1].strip()[:1].isdigit()) or any(
        re.search(r"\d{20}", cell) for cell in cells
    )


def _digits(sheet: Sheet, rows: Iterable[Row], codes: Codes, log: Log) -> Iterator[Calls]:
    """An identifier, then one unbroken string of digits."""
    table, layout = codes.table(), Layout((0, ["", ""]), False, {})
    for number, cells in (row for row in rows if is_data(sheet, row, layout, log)):
        if len(cells) != 2:
            raise InputError(
                f"{sheet.place(number)} ({cells[0][:30]}) must be an identifier, a blank and the digits"
            )
        if "." in (digits := cells[1].strip()):
            raise InputError(
                f"{sheet.place(number)} (animal {cells[0]}): fractional genotypes are not read; round them"
            )
        counts = digits.encode("ascii", "replace").replace(b"?", b"x").translate(table)
        if (k := counts.find(BAD)) >= 0:
            raise bad_code(sheet.place(number), cells[0], str(k + 1), digits[k])
        yield number, cells[0], counts


def _from_qmsim(sheet: Text, has_alleles: bool, log: Log) -> Genotypes:
    """Copies of allele 2."""
    sheet.separator = None
    if not has_alleles or len(sheet.head) < 2:
        rows = _digits(sheet, islice(sheet.rows(), 1, None), Counts((), "0324"), log)
        return packing.by_animal(sheet, rows, None, "", log)
    top = next(islice(sheet.rows(), 1, None))
    table = _Table(sheet, Layout(top, False, {}), 0, list(range(1, len(top[1]))), log)
    return table.by_animal(Letters((), DIGITS[:2]), None, are_alleles=True)


class _Table:
    """Rows that have a name in the column `key`, and a call or an allele in each of the `columns`."""

    def __init__(self, sheet: Sheet, layout: Layout, key: int, columns: list[int], log: Log) -> None:
        self.sheet, self.layout, self.key, self.columns, self.log = sheet, layout, key, columns, log
        self.start = layout.top[0] + layout.has_header
        if not columns:
            raise InputError(f"{sheet.name} has no columns of genotypes")

    @property
    def _head(self) -> list[list[str]]:
        return [
            cells
            for number, cells in self.sheet.head
            if number >= self.start and len(cells) > self.columns[-1]
        ]

    def sample(self) -> list[str]:
        return [cells[k] for cells in self._head for k in self.columns[:_SAMPLE]]

    def leave_out_notes(self, missing: Sequence[str]) -> None:
        """A few headed columns at either end may hold something else, and show no call in the first rows."""
        names, kinds, head = self.layout.top[1], every_coding(missing), self._head
        ends, notes = sorted({*self.columns[:_MOST_NOTES], *self.columns[-_MOST_NOTES:]}), []
        for k in ends:
            filled = [cells[k] for cells in head if cells[k].strip().lower() not in kinds[0].absent]
            if filled and all(codes[cell] == BAD for cell in filled for codes in kinds):
                notes.append(k)
        if self.layout.has_header and 2 * len(notes) < len(ends):
            self.log.found(
                "column", [names[k] for k in notes], "skipped", f"no genotypes in it, in {self.sheet.name}"
            )
            self.columns = [k for k in self.columns if k not in notes]

    def by_animal(self, codes: Codes, snps: list[str] | None, are_alleles: bool) -> Genotypes:
        if are_alleles and len(self.columns) % 2:
            raise InputError(
                f"{self.sheet.name} has {len(self.columns):,} columns of alleles, but each SNP needs two"
            )
        rows = (
            (n, front[self.key], paired(calls) if are_alleles else calls)
            for n, front, calls in self.rows(codes)
        )
        return packing.by_animal(self.sheet, rows, snps, codes.alphabet, self.log)

    def rows(self, codes: Codes, by_snp: bool = False) -> Iterator[tuple[int, list[str], bytes]]:
        """Each row's number, its cells up to the calls and the key at least, and its calls."""
        sheet, columns, (_, names) = self.sheet, self.columns, self.layout.top
        is_tail = self.key < columns[0] == len(names) - len(columns)
        for number, cells, calls in (
            self._quick_rows(codes) if is_tail else ((n, c, None) for n, c in sheet.rows())
        ):
            if number < self.start or not (calls or is_data(sheet, (number, cells), self.layout, self.log)):
                continue
            if calls is None:
                if len(cells) <= max(self.key, columns[-1]) or "".join(cells[len(names) :]).strip():
                    raise ragged(sheet, (number, cells), self.layout.top)
                calls = codes.of(cells[columns[0] : len(names)] if is_tail else (cells[k] for k in columns))
                if (k := calls.find(BAD)) >= 0:
                    pair = cells[self.key], (names[columns[k]] if self.layout.has_header else str(columns[k]))
                    raise bad_code(sheet.place(number), pair[by_snp], pair[not by_snp], cells[columns[k]])
            yield number, cells, calls

    def _quick_rows(self, codes: Codes) -> Iterator[tuple[int, list[str], bytes | None]]:
        """Most rows are numbers in a data frame, or single characters between single separators."""
        sheet, first, table = self.sheet, self.columns[0], codes.table()
        if isinstance(sheet, Frame):
            fronts = sheet.frame.iloc[:, :first].itertuples(index=False)
            for number, (own, row) in enumerate(
                zip(fronts, sheet.frame.iloc[:, first:].to_numpy(), strict=True), 1
            ):
                where, distinct = pd.factorize(row, use_na_sentinel=False)
                calls = np.frombuffer(codes.of(map(as_text, distinct)), np.uint8)[where].tobytes()
                cells = list(map(as_text, own))
                if BAD not in calls and cells[self.key]:
                    yield number, cells, calls
                elif any(cells := cells + list(map(as_text, row))):
                    yield number, cells, None
        elif isinstance(sheet, Text):
            gaps, lines = (sheet.separator or " ").encode() * (len(self.columns) - 1), sheet.lines()
            for number, line in lines:
                *front, rest = line.split(sheet.separator, first) or [""]
                tail = (rest.replace("NA", "5") if "N" in rest and not codes.alphabet else rest).encode()
                front = [re.sub(r'^"([^"]*)"$', r"\1", cell) for cell in front]
                is_plain = len(front) == first and '"' not in "".join(front) and line[:1] != "#"
                is_regular = is_plain and len(tail) == 2 * len(gaps) + 1 and tail[1::2] == gaps
                if is_regular and BAD not in (calls := tail[::2].translate(table)):
                    yield number, front, calls
                elif "".join(cells := sheet.split(number, line, lines)).strip():
                    yield number, cells, None
        else:
            yield from ((number, cells, None) for number, cells in sheet.rows())


def _with_animals_in_rows(sheet: Sheet, id: str, missing: Sequence[str], log: Log) -> Genotypes:
    layout = _layout(sheet, id, missing)
    (number, names), has_header, _ = layout
    note_head(sheet, number, log)
    animal = (animal_column(names, id) or 0) if has_header else 0
    plink = names[:2] == ["FID", "IID"]
    columns = [
        k for k, name in enumerate(names)
        if k != animal and not (has_header and (loose(name) in _NOT_SNP or (plink and name.endswith("_HET"))))
    ]  # fmt: skip
    table = _Table(sheet, layout, animal, columns, log)
    table.leave_out_notes(missing)
    pairs = paired_names([names[k] for k in table.columns]) if has_header else None
    if has_header and not pairs:
        table = _Table(sheet, layout, animal, [k for k in table.columns if loose(names[k])], log)
    snps = [names[k] for k in table.columns] if has_header else None
    codes = codes_for(sample := table.sample(), missing, are_alleles=bool(pairs))
    if codes.alphabet:
        are_single = all(
            len(cell.strip()) < 2 and codes[cell].bit_count() < 2 for cell in sample if codes[cell]
        )
        are_alleles = are_single and (bool(pairs) or not has_header)
        return table.by_animal(codes, pairs if are_alleles else snps, are_alleles)
    genotypes = table.by_animal(codes, snps, are_alleles=False)
    if plink and all("_" in name for name in genotypes.snps):  # PLINK adds the counted allele to each name
        own, _, alleles = np.array([name.rpartition("_") for name in genotypes.snps], object).T
        alleles = np.array([re.sub(r"\(/.*", "", allele).upper() for allele in alleles], object)
        return replace(
            genotypes, snps=own, snp_map=pd.DataFrame({"allele": np.where(alleles == "0", "", alleles)})
        )
    return with_pairs_joined(genotypes, pairs, sheet.name, log)


def _layout(sheet: Sheet, id: str, missing: Sequence[str]) -> Layout:
    """The header is the last row above the calls that names the SNP."""
    header, kinds = None, every_coding(missing)
    if isinstance(sheet, Frame) and sheet.head[0][0] == 0:
        return Layout(next(headings(sheet)), True, {})
    for number, cells in headings(sheet):
        is_named = animal_column([*cells[:2], *cells[-1:]], id) is not None
        if is_named and 2 * len(cells) - 1 == sheet.width > 3:  # each SNP heads its two alleles
            cells = [cells[0], *(name for name in cells[1:] for _ in range(2))]
        if sheet.width - 1 <= len(cells) <= sheet.width + 1 and sum(map(bool, cells)) > 1:
            filled = [cell for cell in cells[1:] if cell]
            words = [cell for cell in filled if all(codes[cell] == BAD for codes in kinds)]
            if is_named or (
                2 * len(set(words)) >= len(words) > len(filled) / 2 and len(words) > len(cells) / 3
            ):
                # R leaves out the heading of the row names.
                header = number, [""] * (len(cells) < sheet.width and not is_named) + cells
                if is_named:
                    break
            elif 2 * (len(filled) - len(words)) >= len(cells):
                break
    return Layout(header, True, {}) if header else Layout(first_row(sheet), False, {})


def _header_of_animals(sheet: Sheet, known: pd.Index) -> Row | None:
    """The row that names the animals, if the rows below it are SNP."""
    rows = list(headings(sheet))
    width = len(rows[-1][1])
    for k, (number, cells) in enumerate(rows):
        is_data_block = k > 0 and rows[k - 1][1][0].lower() == "[data]"
        if is_data_block or len(cells) >= max(width - 1, 2):
            below = [row[0] for _, row in rows[k + 1 :]]
            across, down = (
                pd.Index(names, object).isin(known).mean() if names else 0 for names in (cells[1:], below)
            )
            is_said = bool(_SNP_WORDS & set(map(loose, cells[:2]))) and down <= across
            if is_data_block or is_said or (across > 0.5 > down and len(set(cells)) == len(cells) > 4):
                return number, [""] * (len(cells) == width - 1) + cells
    return None


def _with_snps_in_rows(
    sheet: Sheet, header: Row, missing: Sequence[str], known: pd.Index, log: Log
) -> Genotypes:
    number, names = header
    if not any(cells[0].lower() == "[data]" for _, cells in sheet.head):
        note_head(sheet, number, log)
    words, at = list(map(loose, names)), named_places(names[:12])
    key = next((k for k, word in enumerate(words[:2]) if word in _SNP_WORDS), 0)
    columns = [
        k for k in range(key + 1, len(names)) if k not in at.values() and words[k] not in {"", *_NOT_ANIMAL}
    ]
    table = _Table(sheet, Layout(header, True, {}), key, columns, log)
    missing = [*missing, "-1"] if words[key] == "probesetid" else missing
    table.leave_out_notes(missing)
    codes = codes_for(table.sample(), missing)
    samples, is_traw = [names[k] for k in table.columns], "counted" in words
    at |= {word: words.index(word) for word in ("counted", "alt") if word in words}
    places: list[list[str]] = []

    def rows() -> Iterator[Calls]:
        for line, cells, calls in table.rows(codes, by_snp=True):
            places.append(
                [
                    cells[at[k]].strip() if k in at else ""
                    for k in ("chromosome", "position", "counted", "alt")
                ]
            )
            yield line, clean(cells[key]), calls

    samples = [_without_family(name, known) for name in samples] if is_traw else samples
    animals = Column.of(sheet, "sample", samples, np.full(len(samples), number))
    return packing.by_snp(sheet, rows(), animals, codes.alphabet, log, places)


def _without_family(name: str, known: pd.Index) -> str:
    """PLINK joins family and animal with an underscore, which either may hold too."""
    ends = [name[found.end() :] for found in re.finditer("_", name)]
    doubled = [end for end in ends if name == f"{end}_{end}"]
    return [*doubled, *(end for end in (*ends, name) if end in known), *ends, name][0]
