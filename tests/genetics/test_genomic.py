from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from simlib.errors import InputError
from simlib.genetics.dense_h import dense_h
from simlib.genetics.genomic import GenomicRelationship
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.genetics.single_step import SingleStep
from simlib.numerics.ordering import eliminate
from tests import outside, twins


def random_genotypes(animals, snps, missing):
    rng = np.random.default_rng(1)
    counts = rng.binomial(2, rng.uniform(0, 1, snps), (animals, snps)).astype(np.uint8)
    counts[rng.random(counts.shape) < missing] = MISSING
    return counts, Genotypes.from_counts(np.arange(animals), np.arange(snps), counts)


def test_packing_keeps_every_call():
    counts, genotypes = random_genotypes(131, 700, 0.1)
    assert_array_equal(genotypes.counts(), counts)
    assert_array_equal(genotypes.take_snps(np.arange(3, 700, 7)).counts(), counts[:, 3::7])
    assert_array_equal(genotypes.tallies, np.transpose([(counts == k).sum(axis=0) for k in range(4)]))


@pytest.mark.parametrize(("animals", "snps", "missing"), [(131, 700, 0), (64, 128, 0.1), (70, 9001, 0.02)])
def test_g_matches_numpy(animals, snps, missing):
    counts, genotypes = random_genotypes(animals, snps, missing)
    g, expected = GenomicRelationship(genotypes), twins.vanraden_g(counts)
    assert_allclose(g.matrix(), expected, atol=1e-11)
    assert_allclose(g.times(np.eye(animals)), expected, atol=1e-5)
    assert_allclose(g.diagonal(), np.diag(expected), atol=1e-5)
    assert g.observed_mean_diagonal() == pytest.approx(np.diag(expected).mean())


@pytest.mark.parametrize("settings", [{}, {"blend": 0.2, "tune": False}, {"tau": 1.3}, {"omega": 0.6}])
@pytest.mark.parametrize("centring", ["observed", "base", "base with groups and missing calls"])
def test_h_matches_the_dense_formula(settings, centring):
    data, settings = twins.flock(1, size=20), settings | {"frequencies": centring.split()[0]}
    if "groups" in centring:
        dams = np.where(data.pedigree.founders, -2 - np.arange(80) % 2, data.pedigree.dam)
        counts = data.genotypes.counts()
        counts[np.random.default_rng(1).random(counts.shape) < 0.05] = MISSING
        genotypes = Genotypes.from_counts(data.genotypes.ids, data.genotypes.snps, counts)
        data = replace(
            data, pedigree=replace(data.pedigree, dam=dams, groups=("a", "b")), genotypes=genotypes
        )
    h, expected = SingleStep(data.pedigree, data.genotypes, **settings), twins.relationships(data, **settings)
    assert_allclose(h.times(np.eye(80)), expected, atol=1e-5)
    assert_allclose(h.dense.diagonal, np.diag(expected), atol=1e-9 if centring == "observed" else 1e-6)
    assert h.dense.log_determinant == pytest.approx(np.linalg.slogdet(expected)[1], abs=1e-4)
    assert_allclose(h.genotyped_diagonal, np.diag(expected)[h.genotyped], atol=1e-5)
    assert_allclose(
        h.sampled_diagonal(np.random.default_rng(1)), np.diag(expected), rtol=4 * np.sqrt(2 / 1024)
    )
    draws = h.draw(np.random.default_rng(1), 20_000)
    error = np.sqrt((np.outer(np.diag(expected), np.diag(expected)) + expected**2) / 20_000)
    assert np.abs((draws @ draws.T / 20_000 - expected) / error).max() < 4.5


def test_h_with_ungenotyped_animals_in_the_sparse_columns_and_in_the_dense_tail():
    data = twins.flock(1, size=150, sires=30, genotyped=0.2)
    h, expected = (
        SingleStep(data.pedigree, data.genotypes, frequencies="observed"),
        twins.relationships(data, "observed"),
    )
    hubs = eliminate(data.pedigree.inverse, np.isin(np.arange(600), h.genotyped)).dense - len(h.genotyped)
    assert 0 < hubs < len(h.others)
    assert_allclose(h.dense.diagonal, np.diag(expected), atol=1e-9)
    assert h.dense.log_determinant == pytest.approx(np.linalg.slogdet(expected)[1])
    change = (np.linalg.inv(expected) - data.pedigree.inverse)[np.ix_(h.genotyped, h.genotyped)]
    assert_allclose(h.dense.inverse_change, change, atol=1e-8)


def test_an_omega_that_makes_h_indefinite_is_refused():
    data = twins.flock(1, size=20)
    with pytest.raises(InputError, match="omega"):
        SingleStep(data.pedigree, data.genotypes, omega=3).times(np.ones((80, 1)))


def h_from(a, g, ids, tau=1.0, omega=1.0):
    genotyped, inverse = pd.Index(ids).get_indexer(g.columns), np.linalg.inv(a)
    dense = dense_h(sp.csr_array(inverse), genotyped, np.array(g, order="C"), tau, omega)
    inverse[np.ix_(genotyped, genotyped)] += dense.inverse_change
    h = np.linalg.inv(inverse)
    assert_allclose(dense.diagonal, np.diag(h))
    assert dense.log_determinant == pytest.approx(np.linalg.slogdet(h)[1])
    return h


def test_legarra_h(shared):
    case = shared / "cases/legarra-2009-h-matrix"
    pedigree = outside.pedigree(case / "pedigree.csv")
    h = h_from(pedigree.block(np.arange(17)), pd.read_csv(case / "g.csv", index_col=0), pedigree.ids)
    for column, tolerance in (("published", 0.0051), ("recomputed", 1e-7)):
        assert_allclose(
            h, outside.lower_triangle(case / "expected.csv", column, pedigree.ids), atol=tolerance
        )


@pytest.mark.parametrize(("tau", "omega"), [(1, 1), (1.2, 1), (1, 0.9)])
def test_aghmatrix_tau_and_omega(shared, tau, omega):
    case = shared / "cases/aghmatrix-tau-omega"
    a, g = (pd.read_csv(case / name, index_col=0) for name in ("a.csv", "g.csv"))
    expected = outside.lower_triangle(case / "expected.csv", f"tau{tau}_omega{omega}", a.index)
    assert_allclose(h_from(a.to_numpy(), g, a.index, tau, omega), expected, atol=1e-8, rtol=0)
