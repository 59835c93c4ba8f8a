"""Text files, workbooks and data frames, all as numbered rows of text cells."""

import csv
import datetime
import gzip
import os
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from simlib.errors import InputError

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
Row = tuple[int, list[str]]

HEAD = 60  # rows in which the header and the separator must show
LONGEST_LINE = 100_000_000
MOST_LINES = 50_000_000
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')


class Sheet:
    """Rows of cells. Empty rows are left out, and every row keeps the number that the user sees."""

    name: str
    unit = "row"
    separator: str | None = None

    def rows(self) -> Iterator[Row]:
        raise NotImplementedError

    @cached_property
    def head(self) -> list[Row]:
        return list(islice(self.rows(), HEAD))

    @property
    def width(self) -> int:
        """The usual number of cells; in a tie, that of the later rows."""
        return Counter(len(cells) for _, cells in reversed(self.head)).most_common(1)[0][0]

    def place(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"


class Text(Sheet):
    """A file separated by tabs, semicolons, commas, bars or (separator None) runs of blanks."""

    unit = "line"

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        sample = (line for _, line in self.lines() if line.strip() and not line.startswith(("# ", "##")))
        self.separator = _separator([line[:2000] for line in islice(sample, HEAD)])

    def lines(self) -> Iterator[tuple[int, str]]:
        opener: Any = gzip.open if self.path.suffix.lower() in (".gz", ".bgz") else open
        try:
            with opener(self.path, "rt", encoding="utf-8-sig") as file:
                for number, line in enumerate(iter(partial(file.readline, LONGEST_LINE), ""), 1):
                    if "\0" in line:
                        raise UnicodeError
                    if len(line) == LONGEST_LINE or number > MOST_LINES:
                        limits = f"{MOST_LINES:,} lines of {LONGEST_LINE:,} characters"
                        raise InputError(f"{self.place(number)}: the file is past the limit of {limits}")
                    if not line.startswith(("```", "sep=")):
                        yield number, line
        except UnicodeError:
            raise InputError(f"{self.name} is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx") from None
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(
                f"cannot read {self.name}: {getattr(error, 'strerror', None) or error}"
            ) from None

    def rows(self) -> Iterator[Row]:
        lines = self.lines()
        for number, line in lines:
            cells = self.split(number, line, lines)
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield number, cells

    def split(self, number: int, line: str, following: Iterator[tuple[int, str]]) -> list[str]:
        """The cells of a line. A quoted cell may go on into the following lines."""
        if '"' not in line:
            return line.rstrip("\n").split(self.separator)
        if self.separator is None:
            return [bare or quoted.replace('""', '"') for quoted, bare in _WORD.findall(line)]
        texts = chain([line.rstrip(" \n") + "\n"], (text for _, text in following))
        try:
            return next(csv.reader(texts, delimiter=self.separator, skipinitialspace=True, strict=True))
        except csv.Error as error:
            raise InputError(f"{self.place(number)}: a quotation mark is out of place ({error})") from None


class Frame(Sheet):
    """A data frame. Its header is row 0, unless pandas numbered the columns."""

    def __init__(self, frame: pd.DataFrame, name: str) -> None:
        named_index = any(level is not None and level not in frame.columns for level in frame.index.names)
        self.frame, self.name = frame.reset_index() if named_index else frame, name

    def rows(self) -> Iterator[Row]:
        if not pd.api.types.is_integer_dtype(self.frame.columns):
            yield 0, [str(name) for name in self.frame.columns]
        for number, values in enumerate(self.frame.itertuples(index=False, name=None), 1):
            if any(cells := [as_text(value) for value in values]):
                yield number, cells


class Worksheet(Sheet):
    """One sheet of a workbook."""

    def __init__(self, name: str, values: list[tuple[Any, ...]]) -> None:
        self.name, self.values = name, values

    def rows(self) -> Iterator[Row]:
        width = max(map(len, self.values), default=0)
        for number, values in enumerate(self.values, 1):
            cells = [as_text(value) for value in values]
            if "".join(cells).strip():
                yield number, cells + [""] * (width - len(cells))


def as_text(value: Any) -> str:
    """A typed cell as it would be written. Whole numbers lose the point that pandas gave them."""
    if isinstance(value, str):
        return value
    if pd.isna(value) is True:
        return ""
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value).removesuffix(".0")


def open_sheet(source: Source, role: str, suits: Callable[[Sheet], bool] = lambda _: True) -> Sheet:
    """The table of a source. In a workbook it is the one sheet that suits, or that BOOK.xlsx#SHEET names."""
    if isinstance(source, pd.DataFrame):
        sheets: list[Sheet] = [Frame(source, f"the {role} data frame")]
    elif book := re.fullmatch(r"(.*\.xls[xm])(?:#(.*))?", os.fspath(source), re.IGNORECASE):
        sheets = _worksheets(*book.groups())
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


def _worksheets(path: str, wanted: str | None) -> list[Sheet]:
    import openpyxl

    sheets: list[Sheet] = []
    try:
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            for sheet in book.worksheets:
                if wanted is None or wanted.casefold() == sheet.title.casefold():
                    sheet.reset_dimensions()  # some programs record a wrong size
                    sheets.append(Worksheet(f"{path}#{sheet.title}", list(sheet.values)))
    except Exception as error:  # a damaged workbook fails in zipfile, in the XML parser or in openpyxl
        raise InputError(f"cannot read the workbook {path}: {error}") from None
    if not sheets:
        raise InputError(f"{path} has no sheet {wanted!r}; it has {', '.join(book.sheetnames)}")
    return sheets


def _separator(sample: list[str]) -> str | None:
    sample = [re.sub(r'"[^"]*"', "x", line) for line in sample[len(sample) // 2 :]]  # below any title

    def widths(separator: str | None) -> int:
        return len({len(line.split(separator)) for line in sample if len(line) < 1000})

    for separator in "\t;,|":
        if 2 * sum(separator in line for line in sample) <= len(sample):
            continue
        aligned = separator == "\t" and widths(None) == 1 < widths("\t")
        decimal = separator == "," and all(_has_decimal_commas(line) for line in sample)
        if not (aligned or decimal):
            return separator
    return None


def _has_decimal_commas(line: str) -> bool:
    """Blanks separate the cells, and every comma stands inside a number."""
    words = line.split()
    return len(words) > 1 and all(re.fullmatch(r"[+-]?\d+,\d+", word) for word in words if "," in word)
