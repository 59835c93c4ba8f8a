"""The user's own columns, by animal, for the selection list."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from simlib.errors import InputError
from simlib.io.log import Log
from simlib.io.tables import values
from simlib.io.tables.columns import find_column, headings, is_animal_column, loose, read_columns
from simlib.io.tables.sheets import Sheet, Source, open_sheet
from simlib.models.spec import Model

# Other columns may hold what is not meant for a report, so they are shown only if they are named.
_ALWAYS = re.compile(r"sex|gender|gen|generation|year|yob|born|birth(year|date)?|dob|breed|line")


def animal_columns(
    records: Source, pedigree: Source | None, model: Model, named: Sequence[str], read: pd.DataFrame
) -> pd.DataFrame:
    """The model's classes, any sex, year or breed, and the `named` columns. An animal's first row counts.

    `read` are the records as the model has them. In a sire model they are his offspring's, and are left out.
    """
    own = [name for name in (*model.fixed, *model.random) if name in read and name != model.id]
    parts = [] if model.sire_model else [read.drop_duplicates(model.id).set_index(model.id)[own].astype(str)]
    for source in ([] if pedigree is None else [pedigree]) + ([] if model.sire_model else [records]):
        # What the records have already given need not be read from them again.
        parts.append(_columns_of(source, model.id, named, own if source is records else ()))
    found: dict[str, pd.Series] = {}
    spelt: dict[str, str] = {}
    for name, column in (item for part in parts for item in part.items()):
        name, column = spelt.setdefault(loose(name), name), column[column != ""]
        found[name] = found[name].combine_first(column) if name in found else column
    if lacking := [name for name in named if loose(name) not in spelt]:
        raise InputError(
            f"--show {lacking[0]}: neither the animals' records nor the pedigree has such a heading"
        )
    return pd.DataFrame(found)


def _columns_of(source: Source, id: str, named: Sequence[str], known: Iterable[str]) -> pd.DataFrame:
    def header(sheet: Sheet) -> tuple[tuple[int, list[str]], int] | None:
        for row in (row for row in headings(sheet) if len(row[1]) == sheet.width):
            animal = find_column(sheet, row[1], id) if not id.isdecimal() else None
            animal = (
                next((k for k, c in enumerate(row[1]) if is_animal_column(c)), None)
                if animal is None
                else animal
            )
            if animal is not None:
                return row, animal
        return None

    try:
        sheet = open_sheet(source, "records", lambda sheet: header(sheet) is not None)
    except InputError:  # a workbook in which several sheets have animals
        return pd.DataFrame()
    if (found := header(sheet)) is None:
        return pd.DataFrame()
    (top, animal), wanted, known = found, set(map(loose, named)), set(map(loose, known))
    chosen = {
        cell: k
        for k, cell in enumerate(top[1])
        if k != animal
        and loose(cell) not in known
        and (loose(cell) in wanted or _ALWAYS.fullmatch(loose(cell)))
    }
    if not chosen:
        return pd.DataFrame()
    columns, _ = read_columns(sheet, top, True, chosen | {"": animal}, Log())
    ids = pd.Index(values.identifiers(columns.pop("")))
    cells = {name: np.array(column.values, object)[column.codes] for name, column in columns.items()}
    return pd.DataFrame(cells, ids)[~ids.duplicated()]
