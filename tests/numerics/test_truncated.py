import numpy as np
import pytest
from scipy import stats

from simlib.numerics.truncated import truncated_normals

INF = np.inf
LIMITS = [(-INF, INF), (-1, INF), (0, INF), (40, INF), (-INF, -6), (-0.5, 1), (-3, 2), (1, 2), (-30.01, -30)]


def draws(mean, lower, upper, size):
    arrays = (np.full(size, float(value)) for value in (mean, 2, lower, upper))
    return truncated_normals(np.random.default_rng(1), *arrays)


@pytest.mark.parametrize(("lower", "upper"), LIMITS)
def test_draws_follow_the_truncated_normal(lower, upper):
    z = (draws(3, 3 + 2 * lower, 3 + 2 * upper, 10_000) - 3) / 2
    assert stats.kstest(z, stats.truncnorm(lower, upper).cdf).pvalue > 0.001


@pytest.mark.parametrize(("mean", "lower", "upper"), [(np.nan, 0, INF), (0, 1, -1), (-INF, 0, INF)])
def test_impossible_draws_end_as_nan(mean, lower, upper):
    assert np.isnan(draws(mean, lower, upper, 1)).all()
