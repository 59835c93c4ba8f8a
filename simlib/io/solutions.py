"""Another program's breeding values, and lists of animals."""

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.io.blupf90.solutions import Numbering, Wanted, holds_solutions, read_solutions
from simlib.io.log import Log
from simlib.io.tables import values
from simlib.io.tables.columns import (
    NUMBER,
    Layout,
    animal_column,
    find_column,
    find_header,
    first_row,
    headings,
    loose,
    read_columns,
)
from simlib.io.tables.sheets import Sheet, Source, open_sheet

BREEDING_VALUE_NAMES = ("ebv", "gebv", "breedingvalue", "bv", "dgv")  # never half of one, as a sire effect is
_EBV_NAMES = ("ebv", "gebv", "breedingvalue", "bv", "solution", "blup", "dgv", "pta")


def read_animals(source: Source, log: Log, id: str, known: pd.Index) -> np.ndarray:
    """The animals of a list: one to a line, or a table with a column of identifiers."""
    sheet = open_sheet(source, "list of animals")
    layout = find_header(sheet, lambda cells: None if (k := animal_column(cells, id)) is None else {"id": k})
    first = next(
        (number for number, cells in headings(sheet) if any(cell in known for cell in cells)), np.inf
    )
    if layout is None or layout.top[0] >= first:
        layout = Layout(first_row(sheet), False, {"id": 0})
        if len(sheet.head) == 1 < len(layout.top[1]) and all(cell in known for cell in layout.top[1]):
            raise InputError(f"{sheet.name} has its animals side by side; put one on each line")
    column = read_columns(sheet, layout, log)["id"]
    ids = values.identifiers(column)
    if len(absent := np.flatnonzero(known.get_indexer(ids) < 0)):
        raise InputError(f"{column.place(absent[0])}: no such animal in the data: {some(ids[absent])}")
    return pd.unique(ids)


def read_ebv(
    source: Source, log: Log, id: str = "id", wanted: Wanted | None = None
) -> tuple[pd.Series, Numbering | None]:
    """EBV by identifier, from a table or from BLUPF90's solutions. The series is named by its heading.

    The wanted trait is a column of the table, a value of its column "trait", or BLUPF90's trait number.
    """
    sheet, wanted = open_sheet(source, "breeding values"), wanted or Wanted()
    if holds_solutions(sheet):
        ebv, numbering = read_solutions(sheet, wanted, log)
        return _series(sheet, ebv.index.to_numpy(), ebv.to_numpy(), wanted.trait), numbering
    layout = _layout(sheet, id, wanted.trait)
    columns = read_columns(sheet, layout, log)
    ids, numbers = values.identifiers(columns["id"]), values.numbers(columns["ebv"])
    rows = np.ones(len(ids), bool)
    if "trait" in columns:
        traits = values.identifiers(columns["trait"])
        rows &= traits == (wanted.trait or traits[0])
    if "effect" in columns and rows.any():  # our own table, whose first effect is the direct one
        effects = values.identifiers(columns["effect"])
        rows &= effects == effects[rows.argmax()]
    log.found("animal", ids[rows & np.isnan(numbers)], "dropped", f"no EBV in {sheet.name}")
    rows &= ~np.isnan(numbers)
    return _series(sheet, ids[rows], numbers[rows], wanted.trait).rename(
        loose(layout.top[1][layout.positions["ebv"]])
    ), None


def _layout(sheet: Sheet, id: str, trait: str | None) -> Layout:
    def positions_in(cells: list[str]) -> dict[str, int] | None:
        found = [
            k
            for name in filter(None, (trait, *_EBV_NAMES))
            if (k := find_column(sheet, cells, name)) is not None
        ]
        if not found or len(cells) == 1:
            return None
        names = ("trait", "effect") if cells[:3] == ["id", "trait", "ebv"] else ("trait",)
        others = {name: k for name in names if (k := find_column(sheet, cells, name)) is not None}
        return {"id": animal_column(cells, id) or 0, "ebv": found[0], **others}

    if header := find_header(sheet, positions_in):
        return header
    _, cells = top = first_row(sheet)
    if len(cells) != 2:
        raise InputError(
            f"{sheet.name} needs columns called id and ebv (or --trait COLUMN), or just two columns"
        )
    return Layout(
        top, not NUMBER.fullmatch(cells[1]) and cells[1].lower() not in values.BLANKS, {"id": 0, "ebv": 1}
    )


def _series(sheet: Sheet, ids: np.ndarray, ebv: np.ndarray, trait: str | None) -> pd.Series:
    table = pd.DataFrame({"id": ids, "ebv": ebv}).drop_duplicates()
    if table.empty:
        raise InputError(f"{sheet.name} has no breeding values" + (f" for trait {trait}" if trait else ""))
    if (again := table["id"].duplicated()).any():
        raise InputError(f"{sheet.name} has several values for animal {some(table['id'][again].unique())}")
    return table.set_index("id")["ebv"].rename("solution")
