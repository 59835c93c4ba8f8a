"""Each verb's own options, beside those of the data and the model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from cyclopts import Parameter

from simlib.options.declared import Options
from simlib.options.files import ColumnOptions
from simlib.options.keywords import (
    NO_NAME,
    NO_NAMES,
    AnimalList,
    Folder,
    GenotypeTables,
    Name,
    Names,
    Saved,
    Table,
    Tables,
)

if TYPE_CHECKING:
    Changes: TypeAlias = str | Mapping[str, Any]
else:
    Changes = Annotated[str, Parameter(allow_leading_hyphen=True)]


@dataclass(frozen=True)
class _Records:
    """As the last base class, this puts the records first, where the command line takes them without a flag.

    Parameters
    ----------
    records
        A table with one row for each record, or a RENUMF90 parameter file.
    """

    records: Table


@dataclass(frozen=True, kw_only=True)
class CheckOptions(Options, _Records):
    """Of `check`.

    Parameters
    ----------
    out
        A folder for the list of findings and a report.
    export
        A folder for the checked data as BLUPF90 files, with a RENUMF90 parameter file.
    """

    out: Folder | None = None
    export: Folder | None = None


@dataclass(frozen=True, kw_only=True)
class FitOptions(Options, _Records):
    """Of `fit`.

    Parameters
    ----------
    out
        The folder for the tables, the model and the report. The command line needs it.
    show
        A further column of the records or the pedigree, for the report's selection list. Repeatable.
    """

    out: Folder | None = None
    show: Names = NO_NAMES


@dataclass(frozen=True, kw_only=True)
class ValidateOptions(Options, _Records):
    """Of `validate`.

    Parameters
    ----------
    out
        The folder for the tables and the report. The command line needs it.
    split_by
        The records' column of generations, years or dates.
    from_
        The first generation, year or date to hold out.
    focal
        A list of the animals to judge. Their records are held out.
    folds
        Cross-validate: hold out each of this many sets of animals in turn.
    fold_by
        Keep each level of this column in one fold; or each sire, dam or full-sib family of the pedigree.
    versus
        A second model to hold against this one, given by the options that differ.
    partial
        Another program's EBV from the partial data: a table, or BLUPF90's solutions. With these and --focal,
        no records are needed.
    whole
        Its EBV from the whole data.
    renadd
        RENUMF90's renaddNN.ped, if it is not beside the solutions. For two runs give both, partial first.
    effect
        The number of the animal effect in BLUPF90's solutions, if no renaddNN.ped says it.
    """

    records: Table | None = field(default=None, kw_only=False)
    out: Folder | None = None
    split_by: Name = NO_NAME
    from_: Name = NO_NAME
    focal: AnimalList | None = None
    folds: int | None = None
    fold_by: Name = NO_NAME
    versus: Changes | None = None
    partial: Table | None = None
    whole: Table | None = None
    renadd: Names = NO_NAMES
    effect: int | None = None


@dataclass(frozen=True)
class _Model:
    """As `_Records`, for a saved fit.

    Parameters
    ----------
    model
        The folder that `fit` wrote, or its model.npz.
    """

    model: Saved


@dataclass(frozen=True, kw_only=True)
class PredictOptions(ColumnOptions, _Model):
    """Of `predict`.

    Parameters
    ----------
    genotypes
        Of the new animals, in any format that `fit` reads. Repeatable.
    pedigree
        Their parents. It may also hold animals that the fit knows.
    out
        The folder for the breeding values. The command line needs it.
    map
        The names of the SNP, if the fit took its own from a map.
    missing_genotype
        A code for a missing call, besides 5, a blank and NA. Repeatable.
    """

    genotypes: GenotypeTables | None = None
    pedigree: Table | None = None
    out: Folder | None = None
    map: Tables | None = None
    missing_genotype: Names = NO_NAMES
