"""Where the SNP lie, from a map file."""

from dataclasses import replace

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.genetics.genotypes import Genotypes
from simlib.io.log import Log
from simlib.io.tables import values
from simlib.io.tables.columns import NUMBER, first_row, headings, loose, read_columns
from simlib.io.tables.sheets import Row, Sheet, Source, open_sheet

_HEADINGS = {
    "snp": {"snp", "snpid", "snpname", "name", "marker", "markername", "id", "rs", "rsid", "locus"},
    "chromosome": {"chr", "chrom", "chromosome"},
    "position": {"pos", "position", "bp", "basepair", "basepairs", "mapinfo", "positionbp"},
}
_PLINK = {"chromosome": 0, "snp": 1, "position": 3}
_NUMBERED = {"snp": 0, "chromosome": 1, "position": 2}


def placed(
    chromosome: np.ndarray, position: np.ndarray, allele: np.ndarray, other: np.ndarray
) -> pd.DataFrame:
    """A map from the text of a .bim or VCF file, in which 0 and a dot mean unknown."""
    table = pd.DataFrame({"chromosome": chromosome, "allele": allele, "other_allele": other}).replace(
        ["0", "."], ""
    )
    bases = pd.to_numeric(pd.Series(position), errors="coerce").round()
    alleles = {name: table[name].str.upper() for name in ("allele", "other_allele")}
    return table.assign(position=bases.where(bases > 0), **alleles)


def with_map(genotypes: Genotypes, source: Source, log: Log) -> Genotypes:
    """SNP are matched by name. Those without names take the map's rows in order, and its names."""
    sheet = open_sheet(source, "map")
    columns, _ = read_columns(sheet, *_layout(sheet), log)
    names, chromosomes = (
        np.array(columns[n].values, object)[columns[n].codes] for n in ("snp", "chromosome")
    )
    places = pd.DataFrame({"chromosome": chromosomes, "position": values.numbers(columns["position"])}, names)
    if (places["position"] % 1 > 0).any():
        raise InputError(f"{sheet.name}: positions must be whole base pairs, not cM or Mb")
    if places.index.has_duplicates:
        raise InputError(f"{sheet.name} names SNP {some(names[places.index.duplicated()])} twice")
    if genotypes.is_unnamed and not places.index.isin(genotypes.snps).all():
        if len(places) != len(genotypes.snps):
            raise InputError(
                f"the genotypes do not name their {len(genotypes.snps):,} SNP, so {sheet.name} needs a row "
                f"for each, in their order. It has {len(places):,}"
            )
        genotypes = replace(genotypes, snps=names)
    unplaced = genotypes.snps[~pd.Index(genotypes.snps).isin(places.index)]
    if len(unplaced) == len(genotypes.snps):
        raise InputError(
            f"{sheet.name} has none of the genotypes' SNP: {some(names, 3)}, against {some(unplaced, 3)}"
        )
    log.found("snp", unplaced, "kept", "no place on the map")
    places = places.reindex(genotypes.snps).reset_index(drop=True)
    chromosome, position = places["chromosome"].fillna(""), places["position"].where(places["position"] > 0)
    return replace(genotypes, snp_map=genotypes.places.assign(chromosome=chromosome, position=position))


def _layout(sheet: Sheet) -> tuple[Row, bool, dict[str, int]]:
    for number, cells in headings(sheet):
        found = {
            role: k for role, names in _HEADINGS.items() for k, c in enumerate(cells) if loose(c) in names
        }
        if len(found) == len(_HEADINGS):
            return (number, cells), True, found
    top = first_row(sheet)
    layout = {3: _NUMBERED, 4: _PLINK, 6: _PLINK}.get(len(top[1]))
    if layout is None or not NUMBER.fullmatch(top[1][layout["position"]]):
        raise InputError(
            f"{sheet.place(top[0])}: a map needs the headings snp, chromosome and position. "
            "Without a header it has those three columns, or is a PLINK .map or .bim file"
        )
    first, second = (len({cells[k] for _, cells in sheet.head}) for k in range(2))
    # PLINK's .map may also leave out its third column, and then starts with the chromosome.
    return top, False, layout | {"chromosome": 0, "snp": 1} if first < second else layout
