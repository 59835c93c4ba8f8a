"""PLINK's sets of files: .bed, .pgen and .ped, each with its animals and SNP beside it."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from simlib.errors import InputError
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.io.genotypes import packing
from simlib.io.genotypes.bed import read_bed
from simlib.io.genotypes.codes import BAD, DIGITS, LETTERS, Letters, bad_code, paired
from simlib.io.genotypes.extras import library
from simlib.io.genotypes.size import refuse_size
from simlib.io.genotypes.snp_map import map_rows, placed
from simlib.io.log import Log
from simlib.io.tables.columns import Column, note_head, skip
from simlib.io.tables.sheets import Text

Admit = Callable[[int, int], None]
_SETS = ((".bed", ".bim", ".fam"), (".pgen", ".pvar", ".psam"), (".ped", ".map"))


def file_set(source: str | os.PathLike[str]) -> list[Path]:
    """The files of a set, calls first, if the source is one of them or their common stem."""
    path = Path(source)
    plain = path.with_suffix("") if path.suffix.lower() in (".gz", ".zst") else path
    for suffixes in _SETS:
        if plain.suffix.lower() in suffixes:
            own = [plain.with_suffix(s.upper() if plain.suffix.isupper() else s) for s in suffixes]
        elif not path.is_file() and Path(f"{path}{suffixes[0]}").is_file():
            own = [Path(f"{path}{suffix}") for suffix in suffixes]
        else:
            continue
        return [
            next(filter(Path.is_file, (Path(f"{p}{end}") for end in ("", ".gz", ".zst"))), p) for p in own
        ]
    return []


def read_set(files: list[Path], missing: Sequence[str], admit: Admit, log: Log) -> Genotypes:
    """`admit` may refuse the numbers of animals and SNP, which the binary sets show before they are read."""
    if len(files) == 2:
        return _read_ped(files[0], files[1], missing, log)
    read = _read_bed if files[0].suffix.lower() == ".bed" else _read_pgen
    return read(files[0], files[1], _animals(Text(files[2])), admit, log)


def snp_name(name: str, chromosome: object, position: object) -> str:
    return f"{chromosome}:{position}" if name == "." else name


def _fields(sheet: Text) -> list[tuple[int, list[str]]]:
    lines = ((number, line.strip()) for number, line in sheet.lines() if not line.startswith("##"))
    rows = [(number, line.split("\t" if line.count("\t") >= 5 else None)) for number, line in lines if line]
    if not rows:
        raise InputError(f"{sheet.name} is empty")
    return rows


def _refuse_short(sheet: Text, rows: list[tuple[int, list[str]]], least: int) -> None:
    for number, cells in rows:
        if len(cells) < least or len(cells) != len(rows[0][1]):
            raise InputError(
                f"{sheet.place(number)} has {len(cells)} fields; it needs {max(least, len(rows[0][1]))}"
            )


def _animals(sheet: Text) -> Column:
    """The IID of a .fam or .psam file."""
    rows = _fields(sheet)
    has_header = rows[0][1][0] in ("#FID", "#IID")
    position = int(rows[0][1][0] != "#IID")
    _refuse_short(sheet, rows, 1 + position if has_header else 6)
    lines, ids = [n for n, _ in rows[has_header:]], [cells[position] for _, cells in rows[has_header:]]
    return Column.of(sheet, "IID", ids, np.array(lines))


def _read_bed(bed: Path, bim: Path, animals: Column, admit: Admit, log: Log) -> Genotypes:
    _refuse_short(sheet := Text(bim), rows := _fields(sheet), 6)
    admit(len(animals.codes), len(rows))
    refuse_size(bed, len(animals.codes), len(rows))
    snps = np.array([snp_name(cells[1].strip(), cells[0], cells[3]) for _, cells in rows], object)
    places = placed([(cells[0], *cells[3:6]) for _, cells in rows])
    return replace(read_bed(bed, packing.identified(animals), snps), snp_map=places)


def _read_pgen(pgen: Path, pvar: Path, animals: Column, admit: Admit, log: Log) -> Genotypes:
    """Copies of the alternative allele, from the hard calls."""
    pgenlib = library("pgenlib", pgen)
    places: list[tuple[object, ...]] = []

    def rows() -> Iterator[packing.Calls]:
        with pgenlib.PvarReader(os.fsencode(pvar)) as variants:
            admit(len(animals.codes), variants.get_variant_ct())
            with pgenlib.PgenReader(os.fsencode(pgen), len(animals.codes), pvar=variants) as file:
                calls = np.empty(len(animals.codes), np.int8)
                for k in range(variants.get_variant_ct()):
                    place = variants.get_variant_chrom(k).decode(), variants.get_variant_pos(k)
                    name = snp_name(variants.get_variant_id(k).decode(), *place)
                    if variants.get_allele_ct(k) > 2:
                        log.found("snp", [name], "dropped", "more than two alleles")
                        continue
                    file.read(k, calls)
                    places.append((*place, *(variants.get_allele_code(k, a).decode() for a in (1, 0))))
                    yield k + 1, name, np.where(calls < 0, MISSING, calls).astype(np.uint8).tobytes()

    try:
        return packing.by_snp(animals.sheet, rows(), animals, "", log, places)
    except (RuntimeError, UnicodeError) as error:
        raise InputError(f"cannot read {pgen} with its .pvar and .psam: {error}") from None


def _read_ped(ped: Path, snp_map: Path, missing: Sequence[str], log: Log) -> Genotypes:
    """Six fields, and then two alleles for each SNP. Without a .map file, the SNP are numbered."""
    sheet, snps, places = Text(ped), None, []
    note_head(sheet, 0, log)
    if snp_map.is_file():
        names, chromosomes, positions = map_rows(Text(snp_map), log)
        places = [
            (chromosome, position, "", "")
            for chromosome, position in zip(chromosomes, positions, strict=True)
        ]
        snps = [
            snp_name(name, chromosome, f"{base:.0f}")
            for name, (chromosome, base, *_) in zip(names, places, strict=True)
        ]
    first = "".join(
        "".join(line.split(None, 6)[6:]) for line in map(" ".join, (cells for _, cells in sheet.head))
    )
    codes = Letters(
        missing, DIGITS if sum(map(first.count, DIGITS)) > sum(map(first.count, LETTERS)) else LETTERS
    )
    table = codes.table()

    def rows() -> Iterator[packing.Calls]:
        for number, line in sheet.lines():
            if not (fields := line.split(None, 6)):
                continue
            if line.startswith("#"):
                skip(sheet, (number, fields[:6]), "a comment", log)
                continue
            letters = "".join(fields[6:]).encode("ascii", "backslashreplace").translate(None, b" \t")
            if not letters or len(letters) % 2:
                raise InputError(
                    f"{sheet.place(number)} needs PLINK's six fields, and then two alleles for each SNP"
                )
            if (k := (alleles := letters.translate(table)).find(BAD)) >= 0:
                raise bad_code(sheet.place(number), fields[1], str(k // 2 + 1), chr(letters[k]))
            yield number, fields[1], paired(alleles)

    return packing.by_animal(sheet, rows(), snps, codes.alphabet, log, places)
