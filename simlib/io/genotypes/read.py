"""The one way in to every genotype format."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from simlib.errors import InputError
from simlib.genetics.genotypes import Genotypes
from simlib.io.genotypes import illumina, plink, vcf
from simlib.io.genotypes.extras import refuse_other_format
from simlib.io.genotypes.merge import each_once, merged
from simlib.io.genotypes.snp_map import with_map, without_excluded
from simlib.io.genotypes.tables import read_table
from simlib.io.log import Log
from simlib.io.tables.columns import animal_column
from simlib.io.tables.sheets import Source, Text, open_sheet

GenotypeSource: TypeAlias = Source | Genotypes


@dataclass(frozen=True)
class GenotypeFormat:
    """What the user, or the other files, say of the genotypes.

    Attributes
    ----------
    maps
        One for all files, or one for each.
    known
        The animals of the other files.
    admit
        May refuse the numbers of animals and SNP, where a file shows them before it is read.
    """

    id: str = "id"
    missing: Sequence[str] = ()
    maps: Sequence[Source] = ()
    sex_chromosomes: bool = False
    excluded_chromosomes: Sequence[str] = ()
    known: Sequence[str] | np.ndarray = ()
    admit: plink.Admit = lambda *_: None


def read_genotypes(
    sources: Sequence[GenotypeSource], log: Log, format: GenotypeFormat | None = None
) -> Genotypes:
    """The files merged and placed, with each animal once."""
    format = format or GenotypeFormat()
    maps, names = format.maps, [label(source) for source in sources]
    if len(maps) not in (0, 1, len(sources)):
        raise InputError("give one --map for all genotype files, or one for each")
    parts = [
        each_once(_read(source, format, log), name, log) for source, name in zip(sources, names, strict=True)
    ]
    if len(maps) > 1:
        parts = [with_map(part, own, log) for part, own in zip(parts, maps, strict=True)]
    genotypes = merged(parts, names, log)
    genotypes = with_map(genotypes, maps[0], log) if len(maps) == 1 else genotypes
    return without_excluded(genotypes, format.excluded_chromosomes, format.sex_chromosomes, log)


def label(source: object) -> str:
    """What messages call an input, or several."""
    if isinstance(source, list | tuple):
        return ", ".join(map(label, source))
    if isinstance(source, Genotypes):
        return "the genotypes given"
    return "a data frame" if isinstance(source, pd.DataFrame) else str(source)


def _read(source: GenotypeSource, format: GenotypeFormat, log: Log) -> Genotypes:
    if isinstance(source, Genotypes):
        return source
    known = pd.Index(format.known, object).unique()
    if isinstance(source, pd.DataFrame):
        source = _with_index_as_column(source, format.id)
    elif files := plink.file_set(source):
        return plink.read_set(files, format.missing, format.admit, log)
    elif Path(source).suffix.lower() == ".bcf":
        return vcf.read_bcf(Path(source), log)
    else:
        refuse_other_format(Path(source))
    sheet = open_sheet(source, "genotypes")
    if isinstance(sheet, Text) and (
        re.search(r"\.vcf(\.b?gz)?$", os.fspath(sheet.path), re.IGNORECASE)
        or sheet.head[0][1][0].startswith("##fileformat=VCF")
    ):
        return vcf.read_vcf(sheet, log)
    if layout := illumina.long_layout(sheet, known):
        return illumina.read_long(sheet, layout, format.missing, log)
    return read_table(sheet, format.id, format.missing, known, log)


def _with_index_as_column(frame: pd.DataFrame, id: str) -> pd.DataFrame:
    """Animals are in a column that says so, or else in the index, or else in the first column."""
    frame = frame.set_axis([str(name) for name in frame.columns], axis=1)
    is_plain = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    if is_plain or animal_column(list(frame.columns), id) is not None:
        return frame.reset_index(drop=True)
    index = frame.index.to_frame(index=False).iloc[:, -1].rename(frame.index.names[-1] or "")
    return pd.concat([index, frame.reset_index(drop=True)], axis=1)
