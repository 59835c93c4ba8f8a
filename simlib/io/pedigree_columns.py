"""Which columns of a pedigree hold the animal and its parents, and which rows hold no animal."""

import re
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.io.tables import values
from simlib.io.tables.columns import (
    Column,
    Layout,
    find_column,
    find_header,
    first_row,
    is_animal_column,
    is_position,
    loose,
    stem,
)
from simlib.io.tables.sheets import Sheet

# The user's heading or number for any of the roles animal, sire, dam and foster.
PedigreeColumns: TypeAlias = Mapping[str, str]

ROLES = ("animal", "sire", "dam")
UNKNOWN = r"0+(?:[.,]0+)?|unknown|unk\.?|none|missing"
NAME_THEM = "Name the columns with --animal-column, --sire-column and --dam-column"
_HEADINGS = {
    "sire": {"sire", "father", "pat", "paternal", "vater", "père", "pere", "padre", "pai", "parent1"},
    "dam": {"dam", "mother", "mat", "maternal", "mutter", "mère", "mere", "madre", "mãe", "parent2"},
    "mgs": {"mgs", "mgsire", "maternalgrandsire", "maternalgrandfather", "damsire", "sireofdam"},
}
# These name parents only as a pair: "cow" or "ram" alone may head the animals.
_PAIRS = [
    ("ram", "ewe"), ("tup", "ewe"), ("boar", "sow"), ("bull", "cow"), ("stallion", "mare"), ("buck", "doe"),
    ("cock", "hen"), ("rooster", "hen"), ("dad", "mum"), ("dad", "mom"), ("s", "d"), ("male", "female"),
]  # fmt: skip
_PARENT_WORDS = {word for words in (*_HEADINGS.values(), *_PAIRS) for word in words}
_SEXES = {"m", "f", "male", "female"}
_NO_PARENT = re.compile(r"sex|gender|gen|generation|year|yob|born|birth.*|dob|breed|line|herd")
_TIME = re.compile(r"(19|20)\d\d([-/.]?\d\d?){0,2}|\d\d?[-/.]\w{1,3}[-/.](19|20)\d\d")
_FEWEST_ROWS = 8  # in which the values of a column say something of what it is


def named_layout(sheet: Sheet, id: str, given: PedigreeColumns) -> Layout | None:
    """The layout, if a header names the columns."""
    founder = next((n for n, cells in sheet.head if len(cells) == sheet.width and "0" in cells[1:3]), np.inf)
    layout = find_header(sheet, lambda cells: _positions(sheet, cells, id, given))
    return layout if layout and layout.top[0] < founder else None  # below a founder, Sire and Dam are animals


def _positions(sheet: Sheet, cells: list[str], id: str, given: PedigreeColumns) -> dict[str, int] | None:
    named = {role: find_column(sheet, cells, name) for role, name in given.items() if not is_position(name)}
    if None in named.values() or len(cells) < sheet.width - 1:
        return None
    stems = [stem(cell) for cell in cells]
    found = {
        role: k for role, names in _HEADINGS.items() for k in range(len(cells))[::-1] if stems[k] in names
    }
    for pair in _PAIRS if not found else ():
        if set(pair) <= set(stems[1:]):
            found = {"sire": stems.index(pair[0], 1), "dam": stems.index(pair[1], 1)}
    chosen = {role: int(name) - 1 if (k := named.get(role)) is None else k for role, name in given.items()}
    free = [k for k, cell in enumerate(cells) if k not in found.values() and cell]
    animal = [k for k in free if loose(cells[k]) == loose(id)] or [
        k for k in free if is_animal_column(cells[k])
    ]
    if not named and len(found) + bool(animal) < 2:
        return None
    found = {role: k for role, k in found.items() if k not in chosen.values()} | chosen
    free, animal = ([k for k in places if k not in chosen.values()] for places in (free, animal))
    if "dam" in found:
        found.pop("mgs", None)
    if "animal" in found:
        pass
    elif animal:
        # "No" or "Name" may not be the identifier: prefer a plain word, then the sire's neighbour.
        vague = {k: stems[k] == "" and loose(cells[k]) != "id" for k in animal}
        found["animal"] = min((vague[k], vague[k] * abs(k - found.get("sire", 0)), k) for k in animal)[-1]
    elif found.get("sire") == 0 and 1 in free:  # a sire model's pedigree: sire, his sire, his dam
        found |= {"animal": 0, "sire": 1}
    elif free or not cells[0]:
        found["animal"] = free[0] if free and (cells[0] or free[0] < found.get("sire", 0)) else 0
    free = [k for k in free if k < 3 and k not in found.values() and not _NO_PARENT.fullmatch(stems[k])]
    for role in ("sire", "dam"):
        if role not in found and free and not (role == "dam" and "mgs" in found):
            found[role] = free.pop(0)
    return found


def layout_of(sheet: Sheet, id: str, given: PedigreeColumns) -> Layout:
    """By the header and the user's choice, or else the first three columns."""
    layout = named_layout(sheet, id, given) or _plain_layout(sheet, id, given)
    (number, cells), _, found = layout
    if "animal" not in found or len(found.keys() - {"foster"}) < 3 <= sum(map(bool, cells)):
        raise InputError(
            f"{sheet.place(number)} ({some(cells, 10)}) must name an animal, a sire and a dam column. "
            f"{NAME_THEM}"
        )
    own = [k for role, k in found.items() if role != "foster"]
    if len(set(own)) < len(own):
        raise InputError(f"{sheet.name}: one column cannot be two of animal, sire and dam. {NAME_THEM}")
    return layout


def _plain_layout(sheet: Sheet, id: str, given: PedigreeColumns) -> Layout:
    number, cells = top = first_row(sheet)
    if absent := [name for name in given.values() if not is_position(name)]:
        raise InputError(f"{sheet.name} has no header with {some(absent)}. It starts: {some(cells, 10)}")
    first = int(sheet.name.lower().endswith(".fam"))
    positions = {role: first + k for k, role in enumerate(ROLES)} | {r: int(n) - 1 for r, n in given.items()}
    if len(cells) <= max(positions.values()):
        raise InputError(
            f"{sheet.place(number)} ({some(cells)}): a pedigree needs animal, sire and dam columns"
        )
    names = [cells[positions[role]] for role in ROLES]
    below = [row for n, row in sheet.head if n > number]
    cells_below = {row[k].strip() for row in below for k in positions.values() if k < len(row)}
    shapes = {shape(cell) for cell in cells_below if not _is_unknown(cell)}
    is_unlike = (
        bool(shapes)
        and not shapes & set(map(shape, names))
        and not re.search(r"\d\d|^\d| \d", " ".join(names))
    )
    is_alone = not set(names) & cells_below
    has_header = not any(map(_is_unknown, names)) and (
        (is_animal_column(names[0]) and not re.search(r"\d", "".join(names)))
        or (is_alone and (is_unlike or (loose(id) in map(loose, names) and not id.isdigit())))
        or all(re.fullmatch(rf"(v|x|col|column){k}", loose(name)) for k, name in enumerate(names, 1))
    )
    for role, name in zip(ROLES[1:], names[1:], strict=True):
        if (
            has_header
            and role not in given
            and (_NO_PARENT.fullmatch(stem(name)) or loose(name) == loose(id))
        ):
            raise InputError(
                f"{sheet.place(number)} ({some(cells, 10)}): "
                "the second and third columns would be read as the "
                f"parents, but the heading {name!r} says otherwise. {NAME_THEM}"
            )
    return Layout(top, has_header, positions)


def _is_unknown(name: str) -> bool:
    return name.lower() in values.BLANKS or re.fullmatch(UNKNOWN, name, re.IGNORECASE) is not None


def shape(name: str) -> str:
    """An identifier's runs of letters and digits: AB-12 and C-7 are alike, and Sire is not."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", name))


def guessed_roles(layout: Layout, given: PedigreeColumns) -> list[str]:
    """The parents whose columns were taken for their place alone."""
    headings = {role: stem(layout.top[1][k]) * layout.has_header for role, k in layout.positions.items()}
    return [
        role for role in ROLES[1:] if role not in given and headings.get(role, "sire") not in _PARENT_WORDS
    ]


def refuse_other_content(column: Column, parents: np.ndarray, has_row: np.ndarray, is_doubtful: bool) -> None:
    """Stop if a column of parents holds sexes or times. `has_row` says which of the `parents` have a row.

    A column `is_doubtful` if nothing but its place speaks for it, and the file has others to choose from.
    """
    named, is_long = parents[parents != ""], len(column.codes) >= _FEWEST_ROWS
    if len(named) > 1 and all(name.lower() in _SEXES for name in named) and not has_row.any():
        kind = "are sexes"
    elif (
        is_doubtful and is_long and len(named) and len(parents) == 2 and all(len(name) == 1 for name in named)
    ):
        kind = "look like sexes"
    elif is_doubtful and is_long and len(named) == len(parents) and all(map(_TIME.fullmatch, named)):
        kind = "look like years or dates"
    else:
        return
    held = some(pd.unique(np.array(column.values, object)))
    raise InputError(
        f"{column.sheet.name}: the column of {column.name}s holds {held}, which {kind}. {NAME_THEM}"
    )
