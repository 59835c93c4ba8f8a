"""Matrices of bits: rows of 64-bit words, with column j in bit j % 64 of word j // 64."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from simlib.jit import kernel
from simlib.numerics.plain_vectors import or_plain


@or_plain
@intrinsic
def popcount(_context: Any, _word: Any) -> Any:
    """The set bits of one word, inside a kernel."""
    return types.int64(types.uint64), lambda _c, builder, _s, args: builder.ctpop(args[0])


def pack(flags: np.ndarray) -> np.ndarray:
    """Booleans (rows by columns) as words, padded with zeros."""
    packed = np.zeros((len(flags), -(-flags.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-flags.shape[1] // 8)] = np.packbits(flags, axis=1, bitorder="little")
    return packed.view(np.uint64)


def unpack(words: np.ndarray, columns: int) -> np.ndarray:
    """Words as zeros and ones (uint8, rows by columns)."""
    return np.unpackbits(np.ascontiguousarray(words).view(np.uint8), axis=1, count=columns, bitorder="little")


def row_counts(words: np.ndarray) -> np.ndarray:
    """Set bits in each row."""
    return np.bitwise_count(words).sum(axis=1, dtype=np.int64)


def column_counts(words: np.ndarray, also: np.ndarray | None = None) -> np.ndarray:
    """Set bits in each column, the padding included; with `also`, those that both matrices have set."""
    words = np.ascontiguousarray(words)
    counts = np.zeros((words.shape[1], 8, 8), np.int64)  # by word, byte and bit
    _count_columns(words, words if also is None else np.ascontiguousarray(also), counts)
    return counts.ravel()


def transpose(words: np.ndarray, columns: int) -> np.ndarray:
    """The transposed bit matrix, with one row for each of the first `columns` columns."""
    out = np.empty((64 * words.shape[1], -(-len(words) // 64)), np.uint64)
    _transpose(np.ascontiguousarray(words), out)
    return out[:columns]


def take_columns(words: np.ndarray, columns: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """The chosen columns (increasing indices), packed again; of the chosen rows (indices), or of all."""
    if (np.diff(columns) <= 0).any():
        raise ValueError("the columns must increase")
    rows = np.arange(len(words)) if rows is None else rows
    word = columns >> 6
    widths = np.bincount(word, minlength=words.shape[1])
    starts = np.cumsum(widths) - widths
    # Within its word a bit moves down past the dropped ones, by 1, 2, 4, ... as that distance's digits say.
    distance = (columns & 63) - (np.arange(len(columns)) - starts[word])
    masks = np.zeros((7, 64 * words.shape[1]), bool)
    masks[6, columns] = True
    for step in range(6):
        masks[step, columns - distance % 2**step] = distance >> step & 1
    out = np.empty((len(rows), -(-len(columns) // 64)), np.uint64)
    _compress(np.ascontiguousarray(words), rows, pack(masks), starts, out)
    return out


@kernel
def _compress(
    words: np.ndarray, rows: np.ndarray, masks: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> None:
    packed, line = np.empty(len(starts), np.uint64), np.empty(out.shape[1] + 2, np.uint64)
    for i in range(len(rows)):
        for w in range(len(starts)):
            packed[w] = words[rows[i], w] & masks[6, w]
        for step in range(6):
            for w in range(len(starts)):
                moving = packed[w] & masks[step, w]
                packed[w] ^= moving ^ (moving >> np.uint64(1 << step))
        line[:] = 0
        for w in range(len(starts)):
            first, shift = np.uint64(starts[w] >> 6), np.uint64(starts[w] & 63)
            line[first] |= packed[w] << shift
            line[first + np.uint64(1)] |= packed[w] >> np.uint64(1) >> (np.uint64(63) - shift)
        for w in range(out.shape[1]):
            out[i, w] = line[w]


@kernel
def _count_columns(a: np.ndarray, b: np.ndarray, counts: np.ndarray) -> None:
    """Each byte of `sums` counts one column, so it is emptied every 255 rows."""
    sums = np.zeros((8, a.shape[1]), np.uint64)
    for top in range(0, len(a), 255):
        for row in range(top, min(top + 255, len(a))):
            for bit in range(8):
                for w in range(a.shape[1]):
                    sums[bit, w] += (a[row, w] & b[row, w]) >> np.uint64(bit) & np.uint64(0x0101010101010101)
        for w in range(a.shape[1]):
            for bit in range(8):
                for byte in range(8):
                    counts[w, byte, bit] += np.int64(sums[bit, w] >> np.uint64(8 * byte) & np.uint64(255))
                sums[bit, w] = 0


@kernel
def _transpose(words: np.ndarray, out: np.ndarray) -> None:
    tile = np.empty(64 * 8, np.uint64)  # eight 64 x 64 tiles side by side fill a cache line per row
    for left in range(0, words.shape[1], 8):
        for top in range(0, len(words), 64):
            rows, width = min(64, len(words) - top), min(8, words.shape[1] - left)
            if rows < 64:
                tile[:] = 0
            for r in range(rows):
                for w in range(width):
                    tile[8 * r + w] = words[top + r, left + w]
            _swap(tile, np.int64(32), np.uint64(0x00000000FFFFFFFF))  # a literal span would compile anew
            _swap(tile, np.int64(16), np.uint64(0x0000FFFF0000FFFF))
            _swap(tile, np.int64(8), np.uint64(0x00FF00FF00FF00FF))
            _swap(tile, np.int64(4), np.uint64(0x0F0F0F0F0F0F0F0F))
            _swap(tile, np.int64(2), np.uint64(0x3333333333333333))
            _swap(tile, np.int64(1), np.uint64(0x5555555555555555))
            for w in range(width):
                for r in range(64):
                    out[64 * (left + w) + r, top >> 6] = tile[8 * r + w]


@kernel
def _swap(tile: np.ndarray, span: np.int64, mask: np.uint64) -> None:
    """Exchange the off-diagonal blocks of side `span` in every block of twice that side."""
    for start in range(0, len(tile), 16 * span):
        for k in range(8 * span):
            upper, lower = np.uint64(start + k), np.uint64(start + k + 8 * span)
            change = ((tile[upper] >> np.uint64(span)) ^ tile[lower]) & mask
            tile[upper] ^= change << np.uint64(span)
            tile[lower] ^= change
