"""Where the SNP lie, and which of them that leaves out."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.genetics.genotypes import Genotypes
from simlib.io.log import Log
from simlib.io.tables import values
from simlib.io.tables.columns import NUMBER, Layout, find_header, first_row, loose, read_columns
from simlib.io.tables.sheets import Sheet, Source, open_sheet

Places: TypeAlias = Sequence[Sequence[Any]]  # of each SNP: chromosome, position, counted and other allele

_NOT_AUTOSOMES = ("x", "y", "xy", "z", "w", "zw", "par1", "par2", "mt", "m", "mito")
_HEADINGS = {
    "snp": {"snp", "snpid", "snpname", "name", "marker", "markername", "id", "rs", "rsid", "locus"},
    "chromosome": {"chr", "chrom", "chromosome"},
    "position": {"pos", "position", "bp", "basepair", "basepairs", "mapinfo", "positionbp"},
}
_PLINK = {"chromosome": 0, "snp": 1, "position": 3}
_NUMBERED = {"snp": 0, "chromosome": 1, "position": 2}


def placed(places: Places) -> pd.DataFrame | None:
    """A map from text, in which 0 and a dot mean unknown."""
    if not len(places):
        return None
    table = pd.DataFrame(places, columns=["chromosome", "position", "allele", "other_allele"], dtype=object)
    bases = pd.to_numeric(table.pop("position"), errors="coerce").round()
    table = table.astype(str).replace(["0", "."], "")
    alleles = {name: table[name].str.upper() for name in ("allele", "other_allele")}
    return table.assign(position=bases.where(bases != 0), **alleles)


def without_excluded(genotypes: Genotypes, chromosomes: Sequence[str], keep_sex: bool, log: Log) -> Genotypes:
    """Without the SNP of these chromosomes, of the sex chromosomes, and of a negative position."""
    if genotypes.snp_map is None and not chromosomes:
        return genotypes
    places = genotypes.places
    codes, names = pd.factorize(places["chromosome"])
    own, unwanted = (np.array(list(map(_plain, each)), object) for each in (names, chromosomes))
    if absent := [name for name in chromosomes if _plain(name) not in own]:
        raise InputError(
            f"no SNP lies on chromosome {some(absent)}; the map has: {some(names[names != ''], 50) or 'none'}"
        )
    # Among Roman numerals, X is the tenth chromosome.
    sex = [] if keep_sex else [name for name in _NOT_AUTOSOMES if name != "x" or "ix" not in own]
    is_dropped = np.zeros(len(places), bool)
    for reason, marked in (
        ("at a negative position, which excludes it in PLINK", (places["position"] < 0).to_numpy()),
        ("on a sex chromosome or in the mitochondria", np.isin(own, sex)[codes]),
        ("on an excluded chromosome", np.isin(own, unwanted)[codes]),
    ):
        log.found("snp", genotypes.snps[marked & ~is_dropped], "dropped", reason)
        if (is_dropped := is_dropped | marked).all():
            raise InputError(f"no SNP is left, once those are dropped that are {reason}")
    return genotypes.take_snps(~is_dropped) if is_dropped.any() else genotypes


def _plain(chromosome: str) -> str:
    return re.sub(r"^(chromosome|chr|bta|ssc|gga|oar|eca|chi)0*", "", loose(chromosome))


def map_rows(sheet: Sheet, log: Log) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each SNP's name, chromosome and position."""
    columns = read_columns(sheet, _layout(sheet), log)
    positions = values.numbers(columns["position"])
    if (positions % 1 > 0).any():
        raise InputError(f"{sheet.name}: positions must be whole base pairs, not cM or Mb")
    return columns["snp"].cells, columns["chromosome"].cells, positions


def with_map(genotypes: Genotypes, source: Source, log: Log) -> Genotypes:
    """SNP are matched by name. Those without names take the map's rows in order, and its names."""
    sheet = open_sheet(source, "map")
    names, chromosomes, positions = map_rows(sheet, log)
    places = pd.DataFrame({"chromosome": chromosomes, "position": positions}, names)
    if places.index.has_duplicates:
        raise InputError(f"{sheet.name} names SNP {some(names[places.index.duplicated()])} twice")
    if genotypes.is_unnamed and not places.index.isin(genotypes.snps).all():
        if len(places) != genotypes.snps_read:
            raise InputError(
                f"the genotypes do not name their {genotypes.snps_read:,} SNP, so {sheet.name} needs a row "
                f"for each, in their order. It has {len(places):,}"
            )
        genotypes = replace(genotypes, snps=names[genotypes.snps.astype(int) - 1])
    unplaced = genotypes.snps[~pd.Index(genotypes.snps).isin(places.index)]
    if len(unplaced) == len(genotypes.snps):
        raise InputError(
            f"{sheet.name} has none of the genotypes' SNP: {some(names, 3)}, against {some(unplaced, 3)}"
        )
    log.found("snp", unplaced, "kept", "no place on the map")
    places = places.reindex(genotypes.snps).reset_index(drop=True)
    chromosome, position = places["chromosome"].fillna(""), places["position"].where(places["position"] != 0)
    return replace(genotypes, snp_map=genotypes.places.assign(chromosome=chromosome, position=position))


def named_places(header: list[str]) -> dict[str, int]:
    """The columns that a header has of snp, chromosome and position."""
    return {
        role: k for role, names in _HEADINGS.items() for k, cell in enumerate(header) if loose(cell) in names
    }


def _layout(sheet: Sheet) -> Layout:
    if header := find_header(sheet, lambda cells: found if len(found := named_places(cells)) == 3 else None):
        return header
    top = first_row(sheet)
    layout = {3: _NUMBERED, 4: _PLINK, 6: _PLINK}.get(len(top[1]))
    if layout is None or not NUMBER.fullmatch(top[1][layout["position"]]):
        raise InputError(
            f"{sheet.place(top[0])}: a map needs the headings snp, chromosome and position. "
            "Without a header it has those three columns, or is a PLINK .map or .bim file"
        )
    first, second = (len({"".join(cells[k : k + 1]) for _, cells in sheet.head}) for k in range(2))
    # PLINK's .map may also leave out its third column, and then starts with the chromosome.
    is_plinks = first < second or (sheet.name.lower().endswith(".map") and first == second == 1)
    return Layout(top, False, layout | {"chromosome": 0, "snp": 1} if is_plinks else layout)
