"""Find a table's header, and take the columns that are wanted."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.io.log import Log
from simlib.io.tables.cells import UNCALCULATED, restore
from simlib.io.tables.sheets import MARKUP, Row, Sheet, Worksheet

NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
ANIMAL_NAMES = frozenset(
    ["", "animal", "anim", "i", "ind", "individual", "progeny", "offspring", "calf", "sample", "tier"]
)
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0xFEFF: None, 0x200B: None}
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?", re.IGNORECASE)


class Layout(NamedTuple):
    """A table's first row, whether that is a header, and the position of each column that is wanted."""

    top: Row
    has_header: bool
    positions: dict[str, int]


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
        texts = values.tolist()
        if (trimmed := cleaned(texts)) != texts:
            merged, values = pd.factorize(np.array(trimmed, object))
            codes, texts = merged[codes], values.tolist()
        return cls(sheet, name, texts, codes, numbers)

    @property
    def cells(self) -> np.ndarray:
        return np.array(self.values, object)[self.codes]

    def take(self, rows: np.ndarray) -> "Column":
        """The rows that the mask marks."""
        if rows.all():
            return self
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


def cleaned(cells: list[str]) -> list[str]:
    """`clean` for each, where a glance at all does not show that they are."""
    joined = "".join(cells)
    return (
        cells
        if joined.isascii() and not any(mark in joined for mark in " \t\n'")
        else list(map(clean, cells))
    )


def matching(texts: Sequence[str], pattern: str) -> np.ndarray:
    """Where the texts stand that match a pattern whole, in any letter case, by one quick search."""
    joined = "\0".join(["", *texts, ""])
    starts = [found.start() for found in re.finditer(f"\0(?i:{pattern})(?=\0)", joined)]
    gaps = [joined.count("\0", *span) for span in zip([0, *starts], starts, strict=False)]
    return np.cumsum(gaps, dtype=int)


def loose(name: str) -> str:
    """A column's name without case, blanks or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def stem(name: str) -> str:
    """A column's name without the words that only say it is an identifier: Sire_ID is sire."""
    return re.sub(r"^id|(id|no|nr|number|code|tag|name)$", "", loose(name))


def is_integer(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 19 and text == str(int(text))


def is_position(name: str) -> bool:
    """Whether a column's name can be its number, from 1."""
    return is_integer(name) and int(name) > 0


def is_animal_column(name: str) -> bool:
    return bool(loose(name)) and stem(name) in ANIMAL_NAMES


def headings(sheet: Sheet) -> Iterator[Row]:
    """The rows that might be the header, cleaned."""
    for number, cells in sheet.head:
        commented = cells[0] == "#" and len(cells) == sheet.width + 1
        yield number, [clean(cell) for cell in cells[commented:]]


def find_header(sheet: Sheet, positions_in: Callable[[list[str]], dict[str, int] | None]) -> Layout | None:
    """The first row in which the function finds the wanted columns."""
    for number, cells in headings(sheet):
        if (positions := positions_in(cells)) is not None:
            return Layout((number, cells), True, positions)
    return None


def animal_column(header: list[str], id: str) -> int | None:
    """The column that is called as the records' animals are, or else as animals usually are."""
    named = [k for k, cell in enumerate(header) if loose(cell) == loose(id)]
    return next(iter(named or [k for k, cell in enumerate(header) if is_animal_column(cell)]), None)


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
    commented = cells[0][:1] == "#" and (len(cells) != width or cells[0][:2] in ("# ", "##"))
    return commented or cells[0].startswith(MARKUP)


def note_head(sheet: Sheet, top: int, log: Log) -> None:
    """List the rows above the table, and name an encoding that had to be guessed."""
    for row in (row for row in sheet.head if row[0] < top):
        skip(sheet, row, "above the table", log)
    if sheet.encoding == "cp1252":
        log.notes.append(f"{sheet.name} is not UTF-8, and is read as Windows-1252.")


def skip(sheet: Sheet, row: Row, reason: str, log: Log) -> None:
    log.found("row", [" ".join(row[1][:20]).strip()[:60]], "skipped", reason, [sheet.place(row[0])])


def is_data(sheet: Sheet, row: Row, layout: Layout, log: Log) -> bool:
    """Whether a row below the top is neither a comment nor the header again. Those are listed."""
    names = layout.top[1]
    if is_comment(row[1], len(names)):
        skip(sheet, row, "a comment", log)
    elif layout.has_header and clean(row[1][0]) == names[0] and list(map(clean, row[1])) == names:
        skip(sheet, row, "the header again", log)
    else:
        return True
    return False


def read_columns(sheet: Sheet, layout: Layout, log: Log, short: list[Row] | None = None) -> dict[str, Column]:
    """The wanted columns. With a `short` list, rows may end after those columns, and are added to it."""
    (top, names), has_header, wanted = layout
    note_head(sheet, top, log)
    if (last := max(wanted.values())) >= len(names):
        raise InputError(f"{sheet.place(top)} has {len(names)} columns, but column {last + 1} is needed")
    start, positions = top + has_header, sorted({0, *wanted.values()})
    if (table := sheet.in_bulk(start, len(names), positions)) is None:
        rest: Iterator[Row] = (row for row in sheet.rows() if row[0] >= start)
    else:
        # Empty rows, comments and repeated headers all show in the first cell.
        is_sure = table.pop("regular").to_numpy(copy=True)
        is_sure[_doubtful(table[0].tolist(), names[0] * has_header)] = False
        rest = iter(()) if is_sure.all() else sheet.rows(set(table.index[~is_sure]))
        table = table if is_sure.all() else table[is_sure]
    rows = {
        number: [cells[k] for k in positions] for number, cells in _padded(sheet, rest, layout, log, short)
    }
    if rows or table is None:
        slow = pd.DataFrame(list(rows.values()), list(rows), positions, object)
        table = pd.concat([table, slow]).sort_index()
    if table.empty:
        raise InputError(f"{sheet.name} has a header but no rows below it")
    if _TOTAL.fullmatch(next((cell.strip() for cell in table.iloc[-1] if cell.strip()), "")):
        raise InputError(f"{sheet.place(table.index[-1])} is a row of totals, not an animal; remove it")
    numbers = table.index.to_numpy()
    columns = {name: Column.of(sheet, name, table[k].to_numpy(), numbers) for name, k in wanted.items()}
    for column in columns.values():
        if isinstance(sheet, Worksheet) and UNCALCULATED in column.values:
            problem = "is a formula with no stored value. Open the workbook in a spreadsheet, and save it"
            column.refuse(column.values.index(UNCALCULATED), problem)
    return columns


def _doubtful(cells: list[str], heading: str) -> np.ndarray:
    """Where the first cells stand that are blank, start a comment, or are the heading."""
    joined = "\0".join(["", *cells, ""])
    data = np.frombuffer(joined.encode(), np.uint8)
    initials = data[np.flatnonzero(data == 0)[:-1] + 1]
    # Mostly a glance at the first bytes shows that there is none.
    starts = [f"\0{start}" for start in (*MARKUP, heading) if start and (initials == ord(start[0])).any()]
    if ((initials > ord("#")) & (initials < 128)).all() and not any(start in joined for start in starts):
        return np.empty(0, int)
    return matching(cells, rf"\s*(?:(?:#|{'|'.join(MARKUP)})[^\0]*|{re.escape(heading)}\s*)?")


def _padded(
    sheet: Sheet, rows: Iterator[Row], layout: Layout, log: Log, short: list[Row] | None
) -> Iterator[Row]:
    width = needed = len(names := layout.top[1])
    while layout.has_header and not names[needed - 1]:
        needed -= 1
    for number, cells in (row for row in rows if is_data(sheet, row, layout, log)):
        if short is not None and max(layout.positions.values()) < len(cells) < needed:
            short.append((number, cells))
        elif len(cells) < needed or "".join(cells[width:]).strip():
            raise ragged(sheet, (number, cells), layout.top)
        yield number, cells + [""] * (width - len(cells))


def ragged(sheet: Sheet, row: Row, top: Row) -> InputError:
    cause = (
        "A cell is missing" if len(row[1]) < len(top[1]) else "A cell holds the separator, or has no heading"
    )
    if sheet.separator == "\t" and len(" ".join(row[1]).split()) == len(top[1]):
        cause += ", or blanks stand for a tab"
    return InputError(
        f"{sheet.place(row[0])} ({some(row[1], 3)}) has {len(row[1])} cells, but {sheet.unit} {top[0]} "
        f"has {len(top[1])}. {cause}"
    )
