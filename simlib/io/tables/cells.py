"""Single cells: typed values as text, and text that stays text in a spreadsheet."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

UNCALCULATED = "#FORMULA!"  # stands for a formula whose value the workbook does not hold
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"-?\d+\.?\d*(?:[eE][+-]?\d+)?")


def as_text(value: Any) -> str:
    """A typed cell as it would be written. Whole numbers lose the point that pandas gave them."""
    if isinstance(value, str):
        return value
    if pd.isna(value) is True:
        return ""
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value).removesuffix(".0")


def as_texts(cells: pd.Series | np.ndarray) -> np.ndarray:
    """`as_text` for each cell."""
    codes, values = pd.factorize(cells)
    return np.array([*map(as_text, values.tolist()), ""], object)[codes]


def protect(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def restore(cell: str) -> str:
    """Undo `protect`."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def protect_column(column: pd.Series) -> pd.Series:
    """`protect` for each cell. Floats become Python's own, which are written in half the time of NumPy's."""
    if column.dtype == np.float64:
        return column.astype(object)
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column):
        return column
    cells = column.to_numpy(object, copy=True)
    for k in [
        k for k, cell in enumerate(cells.tolist()) if isinstance(cell, str) and cell[:1] in "'=+-@\t\r"
    ]:
        cells[k] = protect(cells[k])
    return pd.Series(cells, column.index, object)
