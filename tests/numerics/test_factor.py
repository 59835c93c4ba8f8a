import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from simlib.models.coding import incidence
from simlib.numerics import product
from simlib.numerics.factor import Factor, SelectedInverse
from simlib.numerics.ordering import Ordering, eliminate
from simlib.numerics.sparse_tail import ROUGH, SparseTailFactor


@pytest.mark.parametrize(("density", "block"), [(0.002, 1), (0.02, 1), (0.015, 2), (0.5, 1)])
def test_factor_matches_dense_algebra(density, block):
    rng = np.random.default_rng(1)
    links = sp.random_array((300, 200), density=density, rng=rng, format="csr")
    w = sp.kron(links, rng.random((1, block)), format="csr")
    matrix = w.T @ w + sp.eye_array(200 * block)
    ordering = Ordering(links.T @ links, widths=np.full(200, block))
    elimination = ordering.advance(first=np.arange(50) if block > 1 else None).elimination()
    factor, inverse = Factor(matrix, elimination), np.linalg.inv(matrix.toarray())
    b = rng.normal(size=(200 * block, 11))
    assert_allclose(product.times(w, b), w @ b, atol=1e-12)
    assert_allclose(factor.solve(b), inverse @ b, atol=1e-10)
    assert_allclose(factor.uncolour(factor.colour(b.copy())), b, atol=1e-10)
    assert 2 * factor.log_diagonal().sum() == pytest.approx(-np.linalg.slogdet(inverse)[1])
    selected = SelectedInverse(factor)
    assert_allclose(selected.diagonal, np.diag(inverse), atol=1e-10)
    assert_allclose(selected.between(w, w), np.diag(w @ inverse @ w.T), atol=1e-10)
    blocks = (w.T @ w @ inverse).reshape(200, block, 200, block)
    found = selected.block_trace(sp.csr_array(w.T @ w), slice(0, 200 * block), block)
    assert_allclose(found, np.einsum("lalb->ab", blocks), atol=1e-10)


@pytest.mark.parametrize("last", [False, True])
def test_an_indefinite_matrix_is_refused(last):
    matrix = sp.csr_array([[1.0, 2], [2, 1]])
    with pytest.raises(np.linalg.LinAlgError):
        Factor(matrix, eliminate(matrix, np.full(2, last)))


def test_an_element_outside_the_pattern_is_refused():
    with pytest.raises(ValueError, match="pattern"):
        Factor(sp.csr_array([[2.0, 1], [1, 2]]), eliminate(sp.eye_array(2)))


def test_a_large_tail_keeps_five_digits(monkeypatch):
    monkeypatch.setattr("simlib.numerics.factor.LARGE_TAIL", 0)
    w = sp.random_array((600, 300), density=0.05, rng=np.random.default_rng(1), format="csr")
    matrix = 1000 * w.T @ w + sp.eye_array(300)
    assert_allclose(
        SelectedInverse(Factor(matrix)).diagonal, np.diag(np.linalg.inv(matrix.toarray())), rtol=1e-5
    )


def test_a_sparse_tail_solves_exactly_and_inverts_within_its_noise():
    rng = np.random.default_rng(1)
    crossed = [incidence(rng.integers(0, 300, 3000), 300) for _ in range(2)]
    w = sp.hstack([incidence(np.arange(3000) // 2, 1500), *crossed], format="csr")
    # The two crossed factors are all but confounded with each other, which makes a weak direction.
    prior = sp.diags_array(np.repeat([2, 1e-3, 1e-3], [1500, 300, 300]))
    matrix = sp.csr_array(w.T @ w + prior)
    elimination, inverse = Ordering(matrix).advance(12).elimination(True), np.linalg.inv(matrix.toarray())
    assert elimination.has_sparse_tail and elimination.eliminated == 1500
    factor, b = SparseTailFactor(matrix, elimination, seed=1), w.T @ rng.normal(size=(3000, 20))
    assert_allclose(factor.solve(b), inverse @ b, atol=1e-4)
    assert_allclose(w @ factor.solve(b, ROUGH), w @ inverse @ b, atol=0.01)

    root = sp.vstack([w, prior.sqrt()], format="csr")
    noises = (root.T @ rng.normal(size=(root.shape[0], 16)) for _ in range(4))
    errors = factor.sampled_inverse(noises, 64).diagonal / np.diag(inverse) - 1
    assert np.sqrt((errors**2).mean()) < 0.1 * np.sqrt(2 / 64)  # a tenth of the error of plain draws
    expected = np.einsum("ij,ij->i", w @ inverse, w.toarray())
    assert SelectedInverse(factor).between(w, w).sum() == pytest.approx(expected.sum(), rel=0.003)
