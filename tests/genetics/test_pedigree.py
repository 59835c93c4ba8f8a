import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from simlib.genetics.metafounders import with_metafounders
from simlib.genetics.pedigree import Pedigree
from simlib.io.log import Log
from simlib.io.pedigree import read_pedigree
from tests import outside, twins


@st.composite
def pedigrees(draw):
    n = draw(st.integers(1, 25))
    sire, dam = ([draw(st.integers(-1, i - 1)) for i in range(n)] for _ in range(2))
    return Pedigree(np.arange(n), np.array(sire), np.array(dam), maternal_grandsires=draw(st.booleans()))


@given(pedigrees())
def test_algebra_matches_the_tabular_method(pedigree):
    a = twins.tabular_a(pedigree.sire, pedigree.dam, 0.25 if pedigree.maternal_grandsires else 0.5)
    unit, some = np.eye(len(a)), np.arange(0, len(a), 2)
    assert_allclose(pedigree.inbreeding, np.diag(a) - 1, atol=1e-12)
    assert_allclose(pedigree.times(unit), a, atol=1e-12)
    assert_allclose(pedigree.inverse @ a, unit, atol=1e-8)
    assert_allclose(pedigree.drop(unit) @ pedigree.drop(unit).T, a, atol=1e-12)
    block = a[np.ix_(some, some)]
    assert_allclose(pedigree.block(some), block, atol=1e-12)
    assert pedigree.variance_among(some) == pytest.approx(np.diag(block).mean() - block.mean(), abs=1e-12)


def test_inbreeding_with_more_sires_of_one_depth_than_a_batch_holds():
    rng, size = np.random.default_rng(1), 90
    first = np.repeat(np.arange(-1, 4) * size, size)
    sire = np.where(first < 0, -1, first + rng.integers(0, 45, len(first)))
    dam = np.where(first < 0, -1, np.maximum(first + rng.integers(-45, size, len(first)), -1))
    pedigree = Pedigree(np.arange(len(sire)), sire, dam)
    assert_allclose(pedigree.inbreeding, np.diag(twins.tabular_a(sire, dam, 0.5)) - 1, atol=1e-12)
    assert pedigree.inbreeding.any() and len(np.unique(sire[size : 2 * size])) > 32


def test_mrode_a_and_its_inverse(shared):
    case = shared / "cases/mrode-pedigree-a"
    pedigree = outside.pedigree(case / "pedigree.csv")
    for column, ours in (("a", pedigree.block(np.arange(6))), ("a_inverse", pedigree.inverse.toarray())):
        assert_allclose(ours, outside.lower_triangle(case / "expected.csv", column, pedigree.ids), atol=1e-7)


@pytest.mark.parametrize("name", ["unrelated", "related", "holstein_jersey"])
def test_a_with_metafounders_and_its_inverse(shared, name):
    case = shared / "cases/legarra-2015-metafounders"
    gamma = pd.read_csv(case / "gamma.csv", index_col=0).loc[name].to_numpy()[[[0, 1], [1, 2]]]
    pedigree = with_metafounders(read_pedigree(case / "pedigree.csv", Log()).pedigree, gamma)
    expected = pd.read_csv(case / "expected.csv", dtype={"row": str, "col": str}).query("gamma == @name")
    places = tuple(pd.Index(pedigree.ids).get_indexer(expected[side]) for side in ("row", "col"))
    a, root = pedigree.block(np.arange(14)), pedigree.drop(np.eye(14))
    assert_allclose(a[places], expected["recomputed"], atol=1e-7)
    assert_allclose(pedigree.inverse.toarray()[places], expected["inverse"], atol=1e-7)
    assert_allclose(root @ root.T, a, atol=1e-12)
    assert_allclose(pedigree.inbreeding[2:], np.diag(a)[2:] - 1, atol=1e-12)
    assert pedigree.log_determinant == pytest.approx(np.linalg.slogdet(a)[1])


def test_pig_inbreeding_matches_renumf90(shared):
    pedigree = outside.pedigree(shared / "data/pic-pig/pedigree.txt")
    theirs = pd.read_csv(shared / "data/pic-pig/renf90.inb", sep=r"\s+", header=None, dtype={0: str})
    assert_allclose(pd.Series(pedigree.inbreeding, pedigree.ids)[theirs[0]], theirs[1], atol=1e-6)


def test_group_shares_follow_the_genes():
    pedigree = Pedigree(np.arange(3), np.array([-2, -2, 0]), np.array([-3, 0, 1]), groups=("old", "new"))
    assert_allclose(pedigree.group_shares, [[0.5, 0.5], [0.75, 0.25], [0.625, 0.375]])


def test_offspring_before_parents_is_refused():
    with pytest.raises(ValueError, match="before its offspring"):
        Pedigree(np.arange(2), np.array([1, -1]), np.array([-1, -1]))
