"""Another program's breeding values, and lists of animals."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.io.log import Log
from simlib.io.tables import values
from simlib.io.tables.columns import (
    NUMBER,
    find_column,
    first_row,
    headings,
    is_animal_column,
    loose,
    read_columns,
)
from simlib.io.tables.sheets import Sheet, Source, open_sheet

BREEDING_VALUE_NAMES = ("ebv", "gebv", "breedingvalue", "bv", "dgv")  # never half of one, as a sire effect is
_EBV_NAMES = ("ebv", "gebv", "breedingvalue", "bv", "solution", "blup", "dgv", "pta")


def read_animals(source: Source, log: Log, id: str, known: pd.Index) -> np.ndarray:
    """The animals of a list: one to a line, or a table with a column of identifiers."""
    sheet = open_sheet(source, "list of animals")
    top, has_header, position = first_row(sheet), False, 0
    for number, cells in headings(sheet):
        if any(cell in known for cell in cells):
            break
        named = [k for k, cell in enumerate(cells) if loose(cell) == loose(id)]
        if named := named or [k for k, cell in enumerate(cells) if is_animal_column(cell)]:
            top, has_header, position = (number, cells), True, named[0]
            break
    if not has_header and len(top[1]) > 1 and all(cell in known for cell in top[1]) and len(sheet.head) == 1:
        raise InputError(f"{sheet.name} has its animals side by side; put one on each line")
    column = read_columns(sheet, top, has_header, {"id": position}, log)[0]["id"]
    ids = values.identifiers(column)
    if len(absent := np.flatnonzero(known.get_indexer(ids) < 0)):
        raise InputError(f"{column.place(absent[0])}: no such animal in the data: {some(ids[absent])}")
    return pd.unique(ids)


def read_ebv(
    source: Source, log: Log, id: str = "id", trait: str | None = None, renadd: Path | None = None
) -> pd.Series:
    """EBV by identifier, from a table or from BLUPF90's solutions. The series is named by its heading.

    `trait` is a column of the table, a value of its column "trait", or BLUPF90's trait number.
    """
    sheet = open_sheet(source, "breeding values")
    if "".join(sheet.head[0][1]).lower().replace(" ", "").startswith("trait/effectlevel"):
        return _solutions(sheet, log, trait or "1", renadd)
    top, has_header, wanted = first_row(sheet), False, {"id": 0, "ebv": 1}
    for number, cells in headings(sheet):
        animal = [k for k, cell in enumerate(cells) if loose(cell) == loose(id) or is_animal_column(cell)]
        ebv = [
            k
            for name in filter(None, (trait, *_EBV_NAMES))
            if (k := find_column(sheet, cells, name)) is not None
        ]
        if ebv and len(cells) > 1:
            top, has_header, wanted = (number, cells), True, {"id": (animal or [0])[0], "ebv": ebv[0]}
            for name in ("trait", "effect") if cells[:3] == ["id", "trait", "ebv"] else ("trait",):
                if (column := find_column(sheet, cells, name)) is not None:
                    wanted[name] = column
            break
    else:
        if len(top[1]) != 2:
            raise InputError(
                f"{sheet.name} needs columns called id and ebv (or --trait COLUMN), or just two columns"
            )
        has_header = not NUMBER.fullmatch(top[1][1]) and top[1][1].lower() not in values.BLANKS
    columns, _ = read_columns(sheet, top, has_header, wanted, log)
    ids, ebv_values = values.identifiers(columns["id"]), values.numbers(columns["ebv"])
    rows = ~np.isnan(ebv_values)
    if "trait" in columns:
        traits = values.identifiers(columns["trait"])
        rows &= traits == (trait or traits[0])
    if "effect" in columns and rows.any():  # our own table, whose first effect is the direct one
        effects = values.identifiers(columns["effect"])
        rows &= effects == effects[rows.argmax()]
    return _series(sheet, ids[rows], ebv_values[rows], trait).rename(loose(top[1][wanted["ebv"]]))


def _series(sheet: Sheet, ids: np.ndarray, ebv: np.ndarray, trait: str | None) -> pd.Series:
    table = pd.DataFrame({"id": ids, "ebv": ebv}).drop_duplicates()
    if table.empty:
        raise InputError(f"{sheet.name} has no breeding values" + (f" for trait {trait}" if trait else ""))
    if (again := table["id"].duplicated()).any():
        raise InputError(f"{sheet.name} has several values for animal {some(table['id'][again].unique())}")
    return table.set_index("id")["ebv"].rename("solution")


def _solutions(sheet: Sheet, log: Log, trait: str, renadd: Path | None) -> pd.Series:
    """Rows of trait, effect, level and solution. The levels are RENUMF90's numbers."""
    if renadd is None:
        beside = sorted(Path(sheet.name).parent.glob("renadd*.ped"))
        if len(beside) != 1:
            raise InputError(f"{sheet.name} has renumbered animals; give its renaddNN.ped with --renadd")
        renadd = beside[0]
    key = open_sheet(renadd, "renumbered pedigree")
    names, _ = read_columns(key, key.head[0], False, {"level": 0, "id": 9}, log)
    original = pd.Series(values.identifiers(names["id"]), values.identifiers(names["level"]))
    if len(sheet.head) < 2:
        raise InputError(f"{sheet.name} has a header but no solutions")
    columns, _ = read_columns(
        sheet, sheet.head[1], False, {"trait": 0, "effect": 1, "level": 2, "ebv": 3}, Log()
    )
    table = pd.DataFrame({name: values.identifiers(columns[name]) for name in ("trait", "effect", "level")})
    table["ebv"] = values.numbers(columns["ebv"])
    if not trait.isdigit() and table["trait"].nunique() > 1:
        raise InputError(f"{sheet.name} has several traits; give the number of one with --trait")
    table = table[table["trait"] == (trait if trait.isdigit() else table["trait"].iloc[0])].dropna()
    effects = [effect for effect, rows in table.groupby("effect") if original.index.isin(rows["level"]).all()]
    if numbered := re.match(r"renadd0*([0-9]+)", renadd.name.lower()):
        effects = [effect for effect in effects if effect == numbered[1]]
    if len(effects) != 1 or original.index.has_duplicates:
        raise InputError(
            f"cannot tell which effect of trait {trait} in {sheet.name} holds the {len(original):,} "
            f"animals of {renadd}. The two must come from one run, "
            "and NN in renaddNN.ped must be the effect's number"
        )
    log.notes.append(f"{sheet.name}: effect {effects[0]}, with identifiers from {renadd}.")
    rows = table[(table["effect"] == effects[0]) & table["level"].isin(original.index)]
    return _series(sheet, original[rows["level"]].to_numpy(), rows["ebv"].to_numpy(), trait)
