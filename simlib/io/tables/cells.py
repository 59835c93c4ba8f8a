"""Text that stays text in a spreadsheet, and comes back unchanged."""

import re

import numpy as np
import pandas as pd

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"-?\d+\.?\d*(?:[eE][+-]?\d+)?")


def protect(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def restore(cell: str) -> str:
    """Undo `protect`."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def protect_column(column: pd.Series) -> pd.Series:
    """`protect` for each cell."""
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column):
        return column
    return pd.Series(np.array([protect(cell) for cell in column.tolist()], object), column.index, object)
