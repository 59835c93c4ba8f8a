"""The filled cells of an Excel workbook."""

import warnings
import zipfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from simlib.errors import InputError
from simlib.io.tables.cells import UNCALCULATED, as_text
from simlib.io.tables.text import refuse_expansion

MOST_EXPANSION, LARGEST = 100, 2 * 10**9  # a real sheet's XML shrinks about tenfold
_WIDEST_GAP = 50  # empty columns; whatever lies beyond so many is no part of the table
Rows = list[tuple[int, dict[int, str]]]


class _Parser(WorkSheetParser):
    """openpyxl's own rows are padded out to any stray cell, and do not tell a formula from a blank."""

    is_stale = False

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell = super().parse_cell(element)
        # A script stores no value for a formula, or a 0 together with a request to calculate on opening.
        is_blank = (cell["value"] is None and element.get("t") != "str") or (
            self.is_stale and cell["value"] == 0
        )
        return cell | {"value": UNCALCULATED} if is_blank and element.find(FORMULA_TAG) is not None else cell


def worksheets(path: Path, wanted: str | None) -> dict[str, Rows]:
    """By title: each row that has any text, with its number and its cells by column from 0."""
    try:
        with (
            zipfile.ZipFile(path) as archive,
            path.open("rb") as file,
            warnings.catch_warnings(action="ignore"),
        ):
            size = sum(part.file_size for part in archive.infolist())
            refuse_expansion(path, size, MOST_EXPANSION)
            if size > LARGEST:
                raise InputError(f"{path} unpacks past the limit of {LARGEST // 10**9} GB; save it as CSV")
            is_stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
            book = openpyxl.load_workbook(file, read_only=True)
            chosen = [s for s in book.worksheets if wanted is None or wanted.casefold() == s.title.casefold()]
            sheets = {sheet.title: _without_strays(list(_rows(sheet, is_stale))) for sheet in chosen}
    except InputError:
        raise
    except Exception as error:  # a damaged workbook fails in zipfile, in the XML parser or in openpyxl
        raise InputError(f"cannot read the workbook {path}: {str(error) or type(error).__name__}") from None
    if not sheets:
        raise InputError(f"{path} has no sheet {wanted!r}; it has {', '.join(book.sheetnames)}")
    return sheets


def _rows(sheet: Any, is_stale: bool) -> Iterator[tuple[int, dict[int, str]]]:
    book = sheet.parent
    with sheet._get_source() as source:
        parser = _Parser(source, sheet._shared_strings, True, book.epoch, book._date_formats)
        parser.is_stale = is_stale
        for number, cells in parser.parse():
            yield number, {c["column"] - 1: text for c in cells if (text := as_text(c["value"])).strip()}


def _without_strays(rows: Rows) -> Rows:
    used = sorted({column for _, cells in rows for column in cells})
    last = next((a for a, b in pairwise(used) if b - a > _WIDEST_GAP), max(used, default=0))
    return [(number, {k: text for k, text in cells.items() if k <= last}) for number, cells in rows if cells]
