"""The options that say how users' files are read and checked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self

from simlib.errors import InputError
from simlib.genetics.quality_limits import QualityLimits
from simlib.options.keywords import NO_NAME, NO_NAMES, GenotypeTables, Name, Names, Table, Tables, several
from simlib.options.text import as_names, flag, joined


@dataclass(frozen=True, kw_only=True)
class Keywords:
    """Options that Python may give in more forms than the command line."""

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """One name may stand for a list, a mapping for NAME=VALUE, and NumPy's numbers for Python's."""
        types: dict[str, Any] = {field.name: field.type for field in fields(cls)}
        if unknown := [name for name in given if name not in types]:
            raise InputError(f"{unknown[0]!r} is no option; the options are {', '.join(types)}")
        plain = dict(given)
        for name, value in given.items():
            if types[name] == tuple[str, ...]:
                plain[name] = as_names(name, value)
            elif types[name] == str | None:
                plain[name] = None if value is None else joined(value) or None
            elif types[name] in (int, int | None) and isinstance(value, Real):
                if value % 1:
                    raise InputError(f"{flag(name)} must be a whole number, not {value}")
                plain[name] = math.floor(value)
            elif isinstance(value, list | tuple) and not value:
                plain[name] = None
            elif types[name] in (float, bool) and hasattr(value, "item"):
                plain[name] = value.item()
        return cls(**plain)


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(Keywords):
    """Of a pedigree.

    Parameters
    ----------
    animal_column
        The pedigree's column of animals, by its heading or its number from 1.
    sire_column
        Its column of sires.
    dam_column
        Its column of dams.
    """

    animal_column: Name = NO_NAME
    sire_column: Name = NO_NAME
    dam_column: Name = NO_NAME

    @property
    def pedigree_columns(self) -> dict[str, str]:
        """By role."""
        given = {role: getattr(self, f"{role}_column", None) for role in ("animal", "sire", "dam", "foster")}
        return {role: name for role, name in given.items() if name}


@dataclass(frozen=True, kw_only=True)
class FileOptions(ColumnOptions):
    """The files beside the records, and quality control.

    Parameters
    ----------
    pedigree
        Animal, sire and dam, in the first three columns unless the header or the options name them.
    foster_column
        The pedigree's column of foster dams, who take the place of the dam in its effects on a record.
    genotypes
        PLINK, VCF, a FinalReport, BLUPF90 or QMSim text, or a table of counts or letters. Repeatable.
    map
        The name, chromosome and position of each SNP, where the genotypes' format has none. Repeatable.
    missing
        A code for a missing trait value, besides a blank, NA and a lone dot. Repeatable.
    missing_genotype
        A code for a missing call, besides 5, a blank and NA. Repeatable.
    sex_chromosomes
        Keep the SNP of X, Y, Z, W and the mitochondria.
    exclude_chromosome
        Leave out this chromosome's SNP, as for a sex chromosome that has a number. Repeatable.
    groups
        A parent code that is an unknown-parent group. Negative codes need no listing. Repeatable.
    auto_groups
        Without groups, let the merit of unknown parents follow their generation if the records show it.
    maternal_grandsires
        The pedigree's third column is the dam's sire. A header that says so is enough.
    pedigree_depth
        Keep only the recorded and the genotyped animals, and this many generations of their ancestors.
    keep_unrecorded
        With --pedigree-depth, an animal counts as recorded even if its records have no value.
    phantom_dams
        For the dam's effects, give each recorded animal whose dam is unknown a dam of its own.
    blupf90_rules
        As in BLUPF90: keep copied rows, pool no levels, use no stand-ins, and check no genotype against sibs.
    estimate
        Estimate the variances of a RENUMF90 parameter file, which are held otherwise.
    quality_control
        Filter the genotypes.
    call_rate
        Least share of calls for a SNP.
    animal_call_rate
        Least share of calls for an animal.
    maf
        Least minor allele frequency.
    hwe
        Greatest distance of the heterozygote frequency from 2pq.
    conflicts
        Greatest share of opposite homozygotes between parent and offspring.
    duplicates
        Samples are one below this many differing calls per heterozygous call; 0 skips the search.
    """

    pedigree: Table | None = None
    foster_column: Name = NO_NAME
    genotypes: GenotypeTables | None = None
    map: Tables | None = None
    missing: Names = NO_NAMES
    missing_genotype: Names = NO_NAMES
    sex_chromosomes: bool = False
    exclude_chromosome: Names = NO_NAMES
    groups: Names = NO_NAMES
    auto_groups: bool = True
    maternal_grandsires: bool = False
    pedigree_depth: int | None = None
    keep_unrecorded: bool = False
    phantom_dams: bool = False
    blupf90_rules: bool = False
    estimate: bool = False

    quality_control: bool = True
    call_rate: float = QualityLimits.call_rate
    animal_call_rate: float = QualityLimits.animal_call_rate
    maf: float = QualityLimits.maf
    hwe: float = QualityLimits.hwe
    conflicts: float = QualityLimits.conflicts
    duplicates: float = QualityLimits.duplicates

    @property
    def sources(self) -> tuple[object, ...]:
        """The inputs beside the records."""
        return self.pedigree, *several(self.genotypes), *several(self.map)
