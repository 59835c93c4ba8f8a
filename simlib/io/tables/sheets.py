"""Text files, workbooks and data frames, all as numbered rows of text cells."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Callable, Container, Iterator
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from simlib.errors import InputError
from simlib.io.tables.cells import as_text, as_texts
from simlib.io.tables.text import TextFile
from simlib.numerics import memory

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
Row = tuple[int, list[str]]

HEAD = 60  # rows in which the header and the separator must show
MOST_LINES = 50_000_000
MARKUP = ("```", "sep=", "#%")  # lines of Markdown, Excel and Axiom that are no rows
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_END = "\x1f"  # an added last cell, which shows whether a line had as many as it should
_CELL_BYTES = 70


class Sheet:
    """Rows of cells. Empty rows are left out, and every row keeps the number that the user sees."""

    name: str
    unit = "row"
    encoding = "utf_8"
    separator: str | None = None

    def rows(self, only: Container[int] | None = None) -> Iterator[Row]:
        """All rows, or those with these numbers."""
        raise NotImplementedError

    def in_bulk(self, start: int, width: int, positions: list[int]) -> pd.DataFrame | None:
        """These columns by row number, if there is a quick way. The column `regular` marks the sure rows."""
        return None

    @cached_property
    def head(self) -> list[Row]:
        return list(islice(self.rows(), HEAD))

    @cached_property
    def width(self) -> int:
        """The usual number of cells; in a tie, that of the later rows."""
        return Counter(len(cells) for _, cells in reversed(self.head)).most_common(1)[0][0]

    def place(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"


class Text(TextFile, Sheet):
    """A file separated by tabs, semicolons, commas, bars or (separator None) runs of blanks."""

    unit = "line"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        lines = (
            line for _, line in self.lines() if line.strip() and not line.startswith(("# ", "##", *MARKUP))
        )
        sample = [re.sub(r'"[^"]*"', "x", line[:2000]) for line in islice(lines, HEAD)]
        sample = sample[len(sample) // 2 :]  # below any title
        self.separator = _separator(sample)
        # Where the cells between tabs hold no blank, blanks can stand for a tab that was lost in typing.
        tabbed = [line.split("\t") for line in sample if " " not in line and self.separator == "\t"]
        self._words = len(tabbed[0]) if tabbed and 2 * len(tabbed) >= len(sample) else 0

    def rows(self, only: Container[int] | None = None) -> Iterator[Row]:
        lines = self.lines()
        for number, line in lines:
            if (number in only) if only is not None else not line.startswith(MARKUP):
                cells = self.split(number, line, lines)
                if cells and (cells[0].strip() or "".join(cells).strip()):
                    yield number, cells

    def split(self, number: int, line: str, following: Iterator[tuple[int, str]]) -> list[str]:
        """The cells of a line. A quoted cell may go on into the following lines."""
        if '"' not in line:
            cells = line.split(self.separator)
            is_mixed = self._words and (len(cells) != self._words or "  " in line)
            return line.split() if is_mixed and len(line.split()) == self._words else cells
        if self.separator is None:
            return [bare or quoted.replace('""', '"') for quoted, bare in _WORD.findall(line)]
        texts = (f"{text}\n" for text in chain([line.rstrip(" ")], (text for _, text in following)))
        try:
            cells = next(csv.reader(texts, delimiter=self.separator, skipinitialspace=True, strict=True))
            if any(cell.count(self.separator) == (len(cells) - 1) * cell.count("\n") > 0 for cell in cells):
                raise csv.Error("it would make the next lines part of one cell")
        except csv.Error as error:
            raise InputError(f"{self.place(number)}: a quotation mark is out of place ({error})") from None
        return cells

    def in_bulk(self, start: int, width: int, positions: list[int]) -> pd.DataFrame | None:
        between, count, is_mixed = self.separator or " ", 0, False
        data = io.BytesIO(between.join(map(str, range(width + 1))).encode() + b"\n")
        data.seek(0, os.SEEK_END)
        for number, text in self.blocks():
            text = text.split("\n", max(start - number, 0))[-1]
            count, is_mixed = count + text.count("\n"), is_mixed or (self._words > 0 and "  " in text)
            if count > MOST_LINES:
                raise InputError(f"{self.name} is past the limit of {MOST_LINES:,} lines")
            memory.require(
                count * len(positions) * _CELL_BYTES, f"reading just the first {count:,} lines of {self.name}"
            )
            data.write(text.replace("\n", f"{between}{_END}\n").encode())
        data.seek(0)
        form = {"sep": self.separator or r"\s+", "skipinitialspace": True, "index_col": False}
        try:
            table = pd.read_csv(data, usecols=[*positions, width], dtype=object, na_filter=False, **form)
        except pd.errors.ParserError:
            return None
        if is_mixed or len(table) != count:  # or a quoted cell runs over several lines
            return None
        table = table.set_axis([*positions, "regular"], axis=1).set_axis(np.arange(start, start + count))
        return table.assign(regular=table["regular"].to_numpy() == _END)


class Frame(Sheet):
    """A data frame. Its header is row 0, unless pandas numbered the columns."""

    def __init__(self, frame: pd.DataFrame, name: str) -> None:
        named_index = any(level is not None and level not in frame.columns for level in frame.index.names)
        self.frame, self.name = frame.reset_index() if named_index else frame, name

    def rows(self, only: Container[int] | None = None) -> Iterator[Row]:
        if only is None and not pd.api.types.is_integer_dtype(self.frame.columns):
            yield 0, [str(name) for name in self.frame.columns]
        for number, values in enumerate(self.frame.itertuples(index=False, name=None), 1):
            if (only is None or number in only) and any(cells := [as_text(value) for value in values]):
                yield number, cells

    def in_bulk(self, start: int, width: int, positions: list[int]) -> pd.DataFrame:
        cells = {k: as_texts(self.frame.iloc[:, k]) for k in positions}
        return (
            pd.DataFrame(cells, np.arange(1, len(self.frame) + 1), dtype=object)
            .loc[start:]
            .assign(regular=True)
        )


class Worksheet(Sheet):
    """One sheet of a workbook."""

    def __init__(self, name: str, filled: list[tuple[int, dict[int, str]]]) -> None:
        self.name, self._filled = name, [(number, cells) for number, cells in filled if cells]

    def rows(self, only: Container[int] | None = None) -> Iterator[Row]:
        columns = range(max((max(cells) + 1 for _, cells in self._filled), default=0))
        for number, cells in self._filled:
            if only is None or number in only:
                yield number, [cells.get(k, "") for k in columns]


def open_sheet(source: Source, role: str, suits: Callable[[Sheet], object] = lambda _: True) -> Sheet:
    """The table of a source. In a workbook it is the one sheet that suits, or that BOOK.xlsx#SHEET names."""
    if isinstance(source, pd.DataFrame):
        sheets: list[Sheet] = [Frame(source, f"the {role} data frame")]
    elif book := re.fullmatch(r"(.*\.xls[xm])(?:#(.*))?", os.fspath(source), re.IGNORECASE):
        from simlib.io.tables.workbook import worksheets

        found = worksheets(Path(book[1]), book[2])
        sheets = [Worksheet(f"{book[1]}#{title}", rows) for title, rows in found.items()]
    elif Path(source).exists() and not Path(source).is_file():
        raise InputError(f"the {role} must be a file, but {source} is a folder or a pipe")
    else:
        sheets = [Text(Path(source))]
    filled = [sheet for sheet in sheets if sheet.head]
    if not filled:
        raise InputError(f"{sheets[0].name} is empty")
    suitable = filled if len(filled) == 1 else [sheet for sheet in filled if suits(sheet)]
    if len(suitable) != 1:
        raise InputError(f"which sheet holds the {role}? Name one: {', '.join(s.name for s in filled)}")
    return suitable[0]


def _separator(sample: list[str]) -> str | None:
    def widths(separator: str | None) -> int:
        return len({len(line.split(separator)) for line in sample if len(line) < 1000})

    is_spaced = all(re.search(r"[^\s]  +[^\s]", line) for line in sample)
    for separator in "\t;,|":
        if 2 * sum(separator in line for line in sample) <= len(sample):
            continue
        aligned = separator == "\t" and widths(None) == 1 and (widths("\t") > 1 or is_spaced)
        decimal = separator == "," and all(_has_decimal_commas(line) for line in sample)
        if not (aligned or decimal):
            return separator
    return None


def _has_decimal_commas(line: str) -> bool:
    """Blanks separate the cells, and every comma stands inside a number."""
    words = line.split()
    return len(words) > 1 and all(re.fullmatch(r"[+-]?\d+,\d+", word) for word in words if "," in word)
