"""The user's own columns, by animal, for the selection list."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from simlib.errors import InputError
from simlib.io.log import Log
from simlib.io.pedigree_columns import PedigreeColumns, named_layout
from simlib.io.records import named_header
from simlib.io.tables import values
from simlib.io.tables.columns import Layout, loose, read_columns
from simlib.io.tables.sheets import Row, Sheet, Source, open_sheet
from simlib.models.spec import Model

# Other columns may hold what is not meant for a report, so they are shown only if they are named.
_ALWAYS = re.compile(r"sex|gender|gen|generation|year|yob|born|birth(year|date)?|dob|breed|line")


def animal_columns(
    records: Source,
    pedigree: Source | None,
    columns: PedigreeColumns,
    model: Model,
    named: Sequence[str],
    read: pd.DataFrame,
) -> pd.DataFrame:
    """The model's classes, any sex, year or breed, and the `named` columns. An animal's first row counts.

    `read` are the records as the model has them. In a sire model they are his offspring's, and are left out.
    """
    own = [name for name in (*model.fixed, *model.random) if name in read and name != model.id]
    parts = [] if model.sire_model else [read.drop_duplicates(model.id).set_index(model.id)[own].astype(str)]
    if pedigree is not None:
        sheet = open_sheet(pedigree, "pedigree", lambda sheet: named_layout(sheet, model.id, columns))
        if layout := named_layout(sheet, model.id, columns):
            parts.append(_columns_of(sheet, layout.top, layout.positions["animal"], named))
    if not model.sire_model:
        names = [model.id, *model.trait_names]
        sheet = open_sheet(records, "records", lambda sheet: named_header(sheet, [*names, *own]))
        if header := named_header(sheet, names):
            parts.append(_columns_of(sheet, header.top, header.positions[model.id], named, own))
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


def _columns_of(
    sheet: Sheet, top: Row, animal: int, named: Sequence[str], known: Iterable[str] = ()
) -> pd.DataFrame:
    """Those that are `known` need not be read again."""
    wanted, known = set(map(loose, named)), set(map(loose, known))
    chosen = {
        cell: k
        for k, cell in enumerate(top[1])
        if k != animal
        and loose(cell) not in known
        and (loose(cell) in wanted or _ALWAYS.fullmatch(loose(cell)))
    }
    if not chosen:
        return pd.DataFrame()
    columns = read_columns(sheet, Layout(top, True, chosen | {"": animal}), Log(), short=[])
    ids = pd.Index(values.identifiers(columns.pop("")))
    cells = {name: column.cells for name, column in columns.items()}
    return pd.DataFrame(cells, ids)[~ids.duplicated()]
