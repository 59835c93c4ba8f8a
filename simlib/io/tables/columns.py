"""Find a table's header, and take the columns that are wanted."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NoReturn

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.io.log import Log
from simlib.io.tables.cells import restore
from simlib.io.tables.sheets import Row, Sheet

NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
ANIMAL_NAMES = frozenset(
    ["", "animal", "anim", "i", "ind", "individual", "progeny", "offspring", "calf", "sample", "tier"]
)
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0xFEFF: None, 0x200B: None}
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Column:
    """The distinct cells of a column, trimmed, and which of them each row holds."""

    sheet: Sheet
    name: str
    values: list[str]
    codes: np.ndarray
    numbers: np.ndarray
    animals: np.ndarray | None = None

    @classmethod
    def of(cls, sheet: Sheet, name: str, cells: Sequence[str], numbers: np.ndarray) -> "Column":
        codes, values = pd.factorize(np.asarray(cells, object))
        return cls(sheet, name, [clean(value) for value in values], codes, numbers)

    def take(self, rows: np.ndarray) -> "Column":
        codes, used = pd.factorize(self.codes[rows])
        animals = None if self.animals is None else self.animals[rows]
        return Column(
            self.sheet, self.name, [self.values[k] for k in used], codes, self.numbers[rows], animals
        )

    def place(self, row: int | np.integer) -> str:
        animal = "" if self.animals is None else f" (animal {self.animals[row]})"
        return self.sheet.place(self.numbers[row]) + animal

    def refuse(self, value: int | np.integer, problem: str) -> NoReturn:
        """Stop at the first row that holds this one of the distinct values."""
        row = int(np.argmax(self.codes == value))
        raise InputError(f"{self.place(row)}, column {self.name}: {self.values[value][:60]!r} {problem}")


def clean(cell: str) -> str:
    """A cell without its padding, with accents and full-width characters in one spelling."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).translate(_PLAIN)
    return restore(cell.strip())


def loose(name: str) -> str:
    """A column's name without case, blanks or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def stem(name: str) -> str:
    """A column's name without the words that only say it is an identifier: Sire_ID is sire."""
    return re.sub(r"^id|(id|no|nr|number|code|tag|name)$", "", loose(name))


def is_animal_column(name: str) -> bool:
    return bool(loose(name)) and stem(name) in ANIMAL_NAMES


def headings(sheet: Sheet) -> Iterator[Row]:
    """The rows that might be the header, cleaned."""
    for number, cells in sheet.head:
        commented = cells[0] == "#" and len(cells) == sheet.width + 1
        yield number, [clean(cell) for cell in cells[commented:]]


def find_column(sheet: Sheet, header: list[str], name: str) -> int | None:
    """The column of this name; failing that, the one that differs only in case, or in punctuation too."""
    for form in (str, str.casefold, loose):
        found = [k for k, cell in enumerate(header) if form(cell) == form(clean(name)) != ""]
        if len(found) > 1:
            raise InputError(f"{sheet.name}: columns {some([k + 1 for k in found])} are all called {name!r}")
        if found:
            return found[0]
    return None


def first_row(sheet: Sheet) -> Row:
    """The first row below any title. A title starts with a word and is not as wide as the table."""
    for number, cells in sheet.head:
        word = cells[0].strip()
        alone = len(cells) > 1 and " " in word and not "".join(cells[1:]).strip()
        title = alone or (len(cells) != sheet.width and not re.search(r"\d", word.split(" ")[0]))
        if not title and not is_comment(cells, sheet.width):
            return number, [clean(cell) for cell in cells]
    raise InputError(f"{sheet.name} has no table in its first {len(sheet.head)} {sheet.unit}s")


def is_comment(cells: list[str], width: int) -> bool:
    return cells[0][:1] == "#" and (len(cells) != width or cells[0][:2] in ("# ", "##"))


def note_title(sheet: Sheet, top: int, log: Log) -> None:
    if skipped := [number for number, _ in sheet.head if number < top]:
        log.notes.append(f"{sheet.name}: skipped {sheet.unit} {some(skipped)} above the table.")


def read_columns(
    sheet: Sheet, top: Row, has_header: bool, wanted: dict[str, int], log: Log
) -> tuple[dict[str, Column], np.ndarray]:
    """The wanted columns (name: position) from the `top` row down, and a hash of each whole row."""
    note_title(sheet, top[0], log)
    if (last := max(wanted.values())) >= len(top[1]):
        raise InputError(f"{sheet.place(top[0])} has {len(top[1])} columns, but column {last + 1} is needed")
    rows = _body(sheet, top, has_header, log)
    numbers: list[int] = []
    hashes: list[int] = []
    cells: dict[str, list[str]] = {name: [] for name in wanted}
    while block := list(islice(rows, 500)):  # small blocks die young, which spares the garbage collector
        numbers += [number for number, _ in block]
        hashes += [hash(tuple(map(str.strip, row))) for _, row in block]
        for name, position in wanted.items():
            cells[name] += [row[position] for _, row in block]
        number, row = block[-1]
    if not numbers:
        raise InputError(f"{sheet.name} has a header but no rows below it")
    if _TOTAL.fullmatch(next(cell.strip() for cell in row if cell.strip())):
        raise InputError(f"{sheet.place(number)} is a row of totals, not an animal; remove it")
    lines = np.array(numbers)
    return {name: Column.of(sheet, name, cells.pop(name), lines) for name in wanted}, np.array(hashes)


def _body(sheet: Sheet, top: Row, has_header: bool, log: Log) -> Iterator[Row]:
    start, names = top[0] + has_header, top[1]
    width = needed = len(names)
    while has_header and not names[needed - 1]:
        needed -= 1
    for number, cells in sheet.rows():
        if number < start or (has_header and cells == names):
            continue
        if is_comment(cells, width):
            log.found(
                "row", [cells[0][:60]], "skipped", "a comment, since it starts with #", [sheet.place(number)]
            )
            continue
        if len(cells) != width:
            if len(cells) < needed or "".join(cells[width:]).strip():
                raise ragged(sheet, (number, cells), top)
            cells = (cells + [""] * width)[:width]
        yield number, cells


def ragged(sheet: Sheet, row: Row, top: Row) -> InputError:
    cause = (
        "A cell is missing" if len(row[1]) < len(top[1]) else "A cell holds the separator, or has no heading"
    )
    return InputError(
        f"{sheet.place(row[0])} ({some(row[1], 3)}) has {len(row[1])} cells, but {sheet.unit} {top[0]} "
        f"has {len(top[1])}. {cause}"
    )
