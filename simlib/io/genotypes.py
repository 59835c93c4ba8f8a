"""Read genotypes in blocks, and pack each block at once."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.io.genotype_size import refuse_size
from simlib.io.log import Log
from simlib.io.plink import read_bed
from simlib.io.snp_map import placed
from simlib.io.tables import values
from simlib.io.tables.columns import (
    NUMBER,
    Column,
    clean,
    first_row,
    headings,
    is_animal_column,
    is_comment,
    loose,
    note_title,
    ragged,
)
from simlib.io.tables.sheets import Row, Sheet, Source, Text, as_text, open_sheet
from simlib.io.vcf import read_vcf

BAD = 255
_NOT_SNP = {"", "fid", "pat", "mat", "sex", "phenotype"}
Admit = Callable[[int, int], None]
_Calls = tuple[int, str, bytes]  # line, animal, one count for each SNP


def read_genotypes(
    source: Source | Genotypes,
    log: Log,
    id: str = "id",
    missing: Sequence[str] = (),
    admit: Admit = lambda *_: None,
) -> Genotypes:
    """PLINK .bed or .raw, VCF, BLUPF90 or QMSim text, or a table of allele counts with animals in rows.

    `admit` may refuse the numbers of animals and SNP. A .bed file shows them before it is read.
    """
    if isinstance(source, Genotypes):
        return source
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, log, id, missing)
    if bed := bed_path(source):
        (fam, _), (bim, fields) = (
            _plink_names(bed.with_suffix(s.upper() if bed.suffix.isupper() else s)) for s in (".fam", ".bim")
        )
        admit(len(fam.codes), len(bim.codes))
        refuse_size(bed, len(fam.codes), len(bim.codes))
        chromosome, _, _, position, allele, other = fields.T
        places = placed(chromosome, position, allele, other)
        names = np.array(bim.values, object)[bim.codes]
        names = np.where(names == ".", chromosome + ":" + position, names)
        genotypes = replace(read_bed(bed, fam.codes, names), snp_map=places)
        if (excluded := (pd.to_numeric(pd.Series(position), errors="coerce") < 0).to_numpy()).any():
            if excluded.all():
                raise InputError(f"{bed} has no SNP left: a negative position excludes each, as in PLINK")
            log.found("snp", names[excluded], "dropped", "a negative position, which excludes it in PLINK")
            genotypes = genotypes.take_snps(~excluded)
        return _named(genotypes, fam, log)
    if re.search(r"\.(ped|pgen|bgen|bcf)$", os.fspath(source), re.IGNORECASE):
        raise InputError(f"{source} is in a format that is not read; convert it with plink --make-bed")
    if re.search(r"\.vcf(\.b?gz)?$", os.fspath(source), re.IGNORECASE):
        text = Text(Path(source))
        genotypes, line = read_vcf(text, log)
        return _named(
            genotypes, Column.of(text, "sample", genotypes.ids.tolist(), np.full(len(genotypes), line)), log
        )
    return _from_sheet(open_sheet(source, "genotypes"), log, id, missing)


def bed_path(source: str | os.PathLike[str]) -> Path | None:
    """The .bed file, if the source is one of the three PLINK files or their common stem."""
    path = Path(source)
    if path.suffix.lower() in (".bed", ".bim", ".fam"):
        return path.with_suffix(".BED" if path.suffix.isupper() else ".bed")
    return Path(f"{path}.bed") if not path.is_file() and Path(f"{path}.bed").is_file() else None


def _plink_names(path: Path) -> tuple[Column, np.ndarray]:
    """The second column of a .fam or .bim file, and all six."""
    sheet, rows, numbers = Text(path), [], []
    for number, line in sheet.lines():
        cells = line.strip().split("\t" if line.count("\t") == 5 else None)
        if len(cells) == 6:
            rows.append(cells)
            numbers.append(number)
        elif line.strip():
            raise InputError(f"{sheet.place(number)} has {len(cells)} fields; PLINK writes 6")
    if not rows:
        raise InputError(f"{path} is empty")
    fields = np.array(rows, object)
    return Column.of(sheet, "2", list(fields[:, 1]), np.array(numbers)), fields


class _Codes(dict[str, int]):
    """The count that a cell stands for, worked out once for each spelling."""

    def __init__(self, missing: Sequence[str], digits: str = "012") -> None:
        self.counts = {str(digit): count for digit, count in zip(digits, (0, 1, 2, 1), strict=False)}
        self.counts |= dict.fromkeys([*values.BLANKS, "5", *(code.lower() for code in missing)], MISSING)
        self.table = bytes(self[chr(byte)] if 32 < byte < 128 else BAD for byte in range(256))

    def __missing__(self, cell: str) -> int:
        text = cell.strip().lower()
        if NUMBER.fullmatch(text) and text not in self.counts and not re.match(r"0\d", text):
            text = as_text(float(text.replace(",", ".")))
        self[cell] = self.counts.get(text, BAD)
        return self[cell]

    def of(self, cells: Iterable[str]) -> bytes:
        return bytes(map(self.__getitem__, cells))


def _bad_code(place: str, animal: str, snp: str, cell: str) -> InputError:
    return InputError(
        f"{place} (animal {animal.strip()[:60]}), SNP {snp}: {cell[:20]!r} is not a genotype code. "
        "Use allele counts 0, 1 and 2, one animal to a row. "
        "A missing call is 5, NA or the code of --missing-genotype"
    )


def _from_sheet(sheet: Sheet, log: Log, id: str, missing: Sequence[str]) -> Genotypes:
    heading = " ".join(sheet.head[0][1])
    if isinstance(sheet, Text) and re.match(r"ID\s+Genotypes \(", heading):
        sheet.separator = None
        rows = (row for row in islice(sheet.rows(), 1, None))
        calls = (
            _allele_pairs(sheet, rows) if "(paternal" in heading else _digits(sheet, rows, _Codes((), "0324"))
        )
        return _pack(sheet, calls, None, log)
    if sheet.width == 2 and re.fullmatch(r"\d[\d.]{2,}", sheet.head[-1][1][-1].strip()):
        top = next((n for n, cells in sheet.head if _has_calls(cells)), 0)
        note_title(sheet, top, log)
        return _pack(
            sheet, _digits(sheet, (row for row in sheet.rows() if row[0] >= top), _Codes(missing)), None, log
        )
    codes = _Codes(missing)
    (number, names), has_header = _header(sheet, id, codes)
    note_title(sheet, number, log)
    animal = _animal_column(names, id) if has_header else 0
    plink = names[:2] == ["FID", "IID"]
    snps = [
        k for k, name in enumerate(names)
        if k != animal and not (has_header and (loose(name) in _NOT_SNP or (plink and name.endswith("_HET"))))
    ]  # fmt: skip
    if not snps:
        raise InputError(f"{sheet.name} has no SNP columns")
    labels = [names[k] if has_header else str(k) for k in snps]
    calls = _cells(sheet, (number, names), number + has_header, animal, snps, labels, codes)
    genotypes = _pack(sheet, calls, labels, log)
    if plink and all("_" in label for label in labels):  # PLINK adds the counted allele to each name
        snp_names, _, alleles = np.array([label.rpartition("_") for label in labels], object).T
        alleles = np.array([re.sub(r"\(/.*", "", allele).upper() for allele in alleles], object)
        snp_map = pd.DataFrame({"allele": np.where(alleles == "0", "", alleles)})
        return replace(genotypes, snps=snp_names, snp_map=snp_map)
    return genotypes


def _has_calls(cells: list[str]) -> bool:
    """Whether a row above the digit strings is one of them, perhaps damaged, and so no title."""
    return (len(cells) == 2 and cells[1].strip()[:1].isdigit()) or any(
        re.search(r"\d{20}", cell) for cell in cells
    )


def _header(sheet: Sheet, id: str, codes: _Codes) -> tuple[Row, bool]:
    """The last row above the calls that names the SNP. R leaves out the heading of the row names."""
    header = None
    for number, cells in headings(sheet):
        if sheet.width - 1 <= len(cells) <= sheet.width + 1 and sum(map(bool, cells)) > 1:
            named = any(
                loose(cell) == loose(id) or is_animal_column(cell) for cell in (*cells[:2], cells[-1])
            )
            words = [cell for cell in cells[1:] if codes[cell] == BAD]
            if named or (len(set(words)) == len(words) > (len(cells) - 1) / 2):
                unlabelled = len(cells) < sheet.width and not named
                header = number, [""] * unlabelled + cells
                if named:
                    break
            elif 2 * sum(cell in ("0", "1", "2") for cell in cells) >= len(cells):
                break
    return (header, True) if header else (first_row(sheet), False)


def _animal_column(names: list[str], id: str) -> int:
    named = [k for k, name in enumerate(names) if loose(name) == loose(id)]
    return (named or [k for k, name in enumerate(names) if is_animal_column(name)] or [0])[0]


def _cells(
    sheet: Sheet, top: Row, start: int, animal: int, snps: list[int], labels: list[str], codes: _Codes
) -> Iterator[_Calls]:
    """One cell for each call."""
    width = len(top[1])

    def parse(number: int, cells: list[str]) -> Iterator[_Calls]:
        if "".join(cells).strip() and not is_comment(cells, width):
            if len(cells) <= max(animal, snps[-1]) or "".join(cells[width:]).strip():
                raise ragged(sheet, (number, cells), top)
            counts = codes.of(cells[k] for k in snps)
            if (k := counts.find(BAD)) >= 0:
                raise _bad_code(sheet.place(number), cells[animal], labels[k], cells[snps[k]])
            yield number, cells[animal], counts

    if not isinstance(sheet, Text):
        for number, cells in sheet.rows():
            yield from parse(number, cells) if number >= start else ()
        return
    # Most lines are single digits between single separators, and need no splitting.
    regular, gaps = animal < snps[0] == width - len(snps), (sheet.separator or " ").encode() * (len(snps) - 1)
    lines = sheet.lines()
    for number, line in lines:
        if number < start:
            continue
        *front, rest = line.rstrip("\n").split(sheet.separator, snps[0]) or [""]
        tail = (rest.replace("NA", "5") if "N" in rest else rest).encode()
        if regular and len(front) == snps[0] and len(tail) == 2 * len(snps) - 1 and tail[1::2] == gaps:
            counts, name = tail[::2].translate(codes.table), re.sub(r'^"([^"]*)"$', r"\1", front[animal])
            if BAD not in counts and '"' not in name and line[0] != "#":
                yield number, name, counts
                continue
        yield from parse(number, sheet.split(number, line, lines))


def _digits(sheet: Sheet, rows: Iterable[Row], codes: _Codes) -> Iterator[_Calls]:
    """An identifier, then one unbroken string of digits."""
    for number, cells in rows:
        if is_comment(cells, 2):
            continue
        if len(cells) != 2:
            raise InputError(
                f"{sheet.place(number)} ({cells[0][:30]}) must be an identifier, a blank and the digits"
            )
        digits = cells[1].strip()
        if "." in digits:
            raise InputError(
                f"{sheet.place(number)} (animal {cells[0]}): fractional genotypes are not read; round them"
            )
        counts = digits.encode("ascii", "replace").replace(b"?", b"x").translate(codes.table)
        if (k := counts.find(BAD)) >= 0:
            raise _bad_code(sheet.place(number), cells[0], str(k + 1), digits[k])
        yield number, cells[0], counts


def _allele_pairs(sheet: Sheet, rows: Iterable[Row]) -> Iterator[_Calls]:
    """QMSim's two alleles for each locus, counted as copies of allele 2."""
    for number, (animal, *alleles) in rows:
        if len(alleles) % 2 or not set(alleles) <= {"0", "1", "2"}:
            raise InputError(
                f"{sheet.place(number)} (animal {animal}): each locus needs two alleles, coded 1 or 2"
            )
        pairs = np.frombuffer("".join(alleles).encode(), np.uint8).reshape(-1, 2) - ord("0")
        yield (
            number,
            animal,
            np.where(pairs.all(axis=1), pairs.sum(axis=1) - 2, MISSING).astype(np.uint8).tobytes(),
        )


def _pack(sheet: Sheet, calls: Iterator[_Calls], labels: list[str] | None, log: Log) -> Genotypes:
    numbers: list[int] = []
    names: list[str] = []
    one, two = bytearray(), bytearray()  # these grow in place, so the planes are never held twice
    snps = np.array(labels or [], object)
    while block := list(islice(calls, 64)):
        if not numbers and labels is None:
            snps = np.array([str(k + 1) for k in range(len(block[0][2]))], object)
        for number, name, counts in block:
            if len(counts) != len(snps) or not counts:
                raise InputError(
                    f"{sheet.place(number)} (animal {name}) has {len(counts):,} SNP, "
                    f"but the first animal has {len(snps):,}"
                )
            numbers.append(number)
            names.append(name)
        if len(names) % 1024 <= 64:
            refuse_size(sheet.name, len(names), len(snps), whole=False)
        matrix = np.frombuffer(b"".join(counts for *_, counts in block), np.uint8).reshape(len(block), -1)
        packed = Genotypes.from_counts(snps[:0], snps, matrix)
        one += packed.one.tobytes()
        two += packed.two.tobytes()
    if not names:
        raise InputError(f"{sheet.name} has a header but no animals")
    low, high = (np.frombuffer(plane, np.uint64).reshape(len(names), -1) for plane in (one, two))
    return _named(Genotypes(snps[:0], snps, low, high), Column.of(sheet, "id", names, np.array(numbers)), log)


def _from_frame(frame: pd.DataFrame, log: Log, id: str, missing: Sequence[str]) -> Genotypes:
    """Animals are in a column that says so, or else in the index, or else in the first column."""
    sheet, names = open_sheet(frame.iloc[:1, :2], "genotypes"), [str(name) for name in frame.columns]
    animal = _animal_column(names, id)
    in_column = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    in_column |= loose(names[animal]) == loose(id) or is_animal_column(names[animal])
    ids = [as_text(name) for name in (frame.iloc[:, animal] if in_column else frame.index)]
    snps = [
        k for k, name in enumerate(names) if not (in_column and k == animal) and loose(name) not in _NOT_SNP
    ]
    codes = _Codes(missing)

    def calls() -> Iterator[_Calls]:
        matrix = frame.iloc[:, snps].to_numpy()
        for row, cells in enumerate(matrix):
            where, distinct = pd.factorize(cells, use_na_sentinel=False)
            counts = np.frombuffer(codes.of(map(as_text, distinct)), np.uint8)[where].tobytes()
            if (k := counts.find(BAD)) >= 0:
                raise _bad_code(sheet.place(row + 1), ids[row], names[snps[k]], str(cells[k]))
            yield row + 1, ids[row], counts

    return _pack(sheet, calls(), [clean(names[k]) for k in snps], log)


def _named(genotypes: Genotypes, column: Column, log: Log) -> Genotypes:
    """Give the animals their identifiers, each once."""
    ids = values.identifiers(column)
    for row in np.flatnonzero(ids == ""):
        raise InputError(f"{column.place(row)}: the genotype has no identifier")
    genotypes = replace(genotypes, ids=ids)
    codes = pd.factorize(ids)[0]
    first = np.unique(codes, return_index=True)[1][codes]
    copies = first != np.arange(len(ids))
    for row in np.flatnonzero(copies):
        if any((plane[row] != plane[first[row]]).any() for plane in (genotypes.one, genotypes.two)):
            lines = some(column.numbers[[first[row], row]])
            raise InputError(
                f"{column.sheet.name}: animal {ids[row]} has two different genotypes "
                f"({column.sheet.unit}s {lines})"
            )
    log.found("genotype row", ids[copies], "dropped", "an exact copy of an earlier row")
    return genotypes.take_animals(~copies) if copies.any() else genotypes
