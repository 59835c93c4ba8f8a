"""The probability of a record's categories, against SciPy's multivariate normal."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from simlib.numerics.normal_boxes import integrated


@pytest.mark.parametrize("liabilities", [1, 2, 3, 4])
def test_the_probability_and_its_slope_in_the_mean(liabilities):
    rng, records = np.random.default_rng(liabilities), 6
    covariance, mean = 0.4 + 0.8 * np.eye(liabilities), rng.normal(size=(records, liabilities))
    edges, category = np.tile([-np.inf, 0, 0.8, np.inf], (liabilities, 1)), rng.integers(3, size=mean.shape)
    roots = np.tile(np.linalg.cholesky(covariance), (records, 1, 1))
    found = integrated(category, mean, roots, edges)
    for own, centre, value in zip(category, mean, found.value, strict=True):
        normal = multivariate_normal(centre, covariance, seed=1, abseps=1e-7, releps=1e-5)
        assert value == pytest.approx(
            np.log(normal.cdf(edges[0, own + 1], lower_limit=edges[0, own])), abs=2e-3
        )
    for k, step in enumerate(1e-5 * np.eye(liabilities)):
        above, below = (integrated(category, mean + shift, roots, edges).value for shift in (step, -step))
        np.testing.assert_allclose(found.mean[:, k], (above - below) / 2e-5, atol=1e-6)
