import numpy as np
import pytest

from simlib.genetics import bits


@pytest.mark.parametrize("rows", [0, 1, 255, 256, 700])
def test_column_counts_are_the_sums_of_the_flags(rows):
    a, b = np.random.default_rng(1).random((2, rows, 131)) < np.linspace(0, 1, 131)
    assert np.array_equal(bits.column_counts(bits.pack(a))[:131], a.sum(axis=0))
    assert np.array_equal(bits.column_counts(bits.pack(a), bits.pack(b))[:131], (a & b).sum(axis=0))


@pytest.mark.parametrize("share", [0, 0.03, 0.5, 0.97, 1])
@pytest.mark.parametrize("columns", [1, 64, 500])
def test_kept_columns_are_those_of_the_flags(columns, share):
    rng = np.random.default_rng(1)
    flags, kept, rows = rng.random((9, columns)) < 0.5, rng.random(columns) < share, np.array([7, 0, 3])
    taken = bits.take_columns(bits.pack(flags), np.flatnonzero(kept), rows)
    assert np.array_equal(taken, bits.pack(flags[rows][:, kept]))
