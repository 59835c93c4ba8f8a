"""Columns of text that repeats itself, as codes. No cell becomes a Python object, as it would in pandas."""

from typing import NamedTuple

import numpy as np

from simlib.io.tables.columns import cleaned
from simlib.jit import kernel

_NEWLINE, _BLANK, _TAB = b"\n \t"


class Cells(NamedTuple):
    """A column's distinct values, and each line's code."""

    values: list[str]
    codes: np.ndarray


def coded_columns(
    text: str, separator: str | None, positions: list[int]
) -> tuple[dict[int, Cells], np.ndarray]:
    """The columns at these increasing positions, and the number of cells in each line.

    Quotation marks around a cell are taken off. They cannot protect a separator.
    """
    data = np.frombuffer(text.encode(), np.uint8)
    lines = np.count_nonzero(data == _NEWLINE)
    spans, widths = np.zeros((len(positions), lines, 2), np.int32), np.zeros(lines, np.int32)
    _find_cells(data, ord(separator or " "), np.array(positions), spans, widths)
    columns = {}
    for position, own in zip(positions, spans, strict=True):
        codes, joined = _factorize(data, own)
        values = joined.tobytes().decode().replace('"', "").split("\n")[:-1]
        columns[position] = Cells(cleaned(values), codes)
    return columns, widths


@kernel
def _find_cells(
    data: np.ndarray, separator: int, positions: np.ndarray, spans: np.ndarray, widths: np.ndarray
) -> None:
    """A blank as the separator stands for any run of blanks and tabs."""
    line = cell = wanted = start = 0
    twin = _TAB if separator == _BLANK else separator
    for at in range(len(data)):
        byte = data[at]
        if byte != separator and byte != twin and byte != _NEWLINE:
            continue
        if at > start or separator != _BLANK:
            if wanted < len(positions) and cell == positions[wanted]:
                spans[wanted, line, 0], spans[wanted, line, 1] = start, at
                wanted += 1
            cell += 1
        start = at + 1
        if byte == _NEWLINE:
            widths[line] = cell
            line, cell, wanted = line + 1, 0, 0


@kernel
def _factorize(data: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each span's code, by a hash table; and the distinct texts, with a line end after each."""
    mask = (1 << int(np.log2(len(spans) + 1) + 2)) - 1
    slots, codes = np.full(mask + 1, -1, np.int32), np.empty(len(spans), np.int32)
    joined, count, size = np.empty(len(data) + len(spans), np.uint8), 0, 0
    for line in range(len(spans)):
        start, end = np.uint64(spans[line, 0]), np.uint64(spans[line, 1])  # unsigned, to spare index checks
        key = 0
        for at in range(start, end):
            key = key * 257 + data[at]
        slot = (key * 0x1E35A7BD9E3779B9) >> 32 & mask
        while slots[slot] >= 0 and not _are_equal(data, spans, slots[slot], line):
            slot = (slot + 1) & mask
        if slots[slot] >= 0:
            codes[line] = codes[slots[slot]]
            continue
        slots[slot], codes[line], count = line, count, count + 1
        for at in range(start, end):
            joined[size], size = data[at], size + 1
        joined[size], size = _NEWLINE, size + 1
    return codes, joined[:size]


@kernel
def _are_equal(data: np.ndarray, spans: np.ndarray, first: int, second: int) -> bool:
    a, b, length = np.uint64(spans[first, 0]), np.uint64(spans[second, 0]), spans[first, 1] - spans[first, 0]
    difference = np.uint8(length != spans[second, 1] - spans[second, 0])
    for k in range(np.uint64(0 if difference else length)):
        difference |= data[a + k] ^ data[b + k]
    return not difference
