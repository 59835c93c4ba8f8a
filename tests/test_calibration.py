"""A few replicates of the calibration benchmark's hardest cells.

They are too few for its limits on a mean, so each mean must lie within its Monte Carlo error of them.
"""

import numpy as np
import pandas as pd
import pytest

from benchmarks.calibration import PARTS
from benchmarks.calibrations.intervals import Design, families, liabilities
from simlib.inference.variances import intervals
from simlib.models.engine import fit_dataset
from simlib.models.fitted import Interval
from simlib.models.spec import Model, Trait


def replicates(part, cell, count, **changes):
    design = PARTS[part].cells[cell]._replace(**changes)
    return pd.DataFrame(PARTS[part].replicate(design, k) for k in range(1, count + 1))


def near(values, truth, share):
    return abs((values - truth).mean()) <= max(share * abs(np.mean(truth)), 2 * (values - truth).sem())


@pytest.mark.parametrize("cell", ["on TM, survivors", "on TM, survivors, 20% unknown"])
def test_single_step_under_selection(cell):
    rows = replicates("selection", cell, 4)
    assert near(rows["variance"], rows["true variance"], 0.2) and near(rows["trend"], rows["true trend"], 0.2)
    assert near(rows["slope"], 1, 0.15)
    assert rows["accuracy"].mean() > rows["TM accuracy"].mean()


@pytest.mark.parametrize(
    ("part", "cell", "h2"),
    [
        ("small-groups", "sire, 3, 10%", 0.1),
        ("small-groups", "animal, 20, 2%", 0.2),
        ("herds", "own bulls, 5, 20%", 0.2),
    ],
)
def test_small_groups(part, cell, h2):
    rows = replicates(part, cell, 4, records=5000)
    assert near(rows["h2"], h2, 0.25) and near(rows["probability"], 1, 0.05)


def test_pooled_groups_leave_the_genetic_trend():
    rows = replicates("group-trend", "animal, environment -0.2", 4, records=5000)
    assert near(rows["trend"], rows["true trend"], 0.2)


@pytest.mark.parametrize("kind", ["linear", "binary"])
@pytest.mark.parametrize("h2", [0, 0.7])
def test_intervals_cover_and_the_likelihood_ratio_test_holds_its_size(kind, h2):
    rows = replicates("intervals", f"{kind}, 1000 records, h2 {h2}", 40)
    assert rows["covered"].mean() >= 0.95 - 2 * np.sqrt(0.95 * 0.05 / 40)
    assert rows["width"].mean() == pytest.approx(rows["exact"].mean(), rel=0.1)
    if h2 == 0:
        assert rows["rejected"].mean() <= 0.05 + 2 * np.sqrt(0.95 * 0.05 / 40)


def test_a_genetic_correlations_interval_is_the_exact_profiles():
    rows = replicates("correlation", "600 records, r 0.7", 5)
    np.testing.assert_allclose(rows["width"], rows["exact"], rtol=0.1)


def test_a_correlations_quick_interval_is_fishers_if_its_levels_are_known():
    r, n = 0.8, 50
    variances = [Interval(v, se=v * np.sqrt(2 / n)) for v in (1, 3)]
    found = intervals._correlation_limits(Interval(r, se=(1 - r**2) / np.sqrt(n)), variances)
    assert found == pytest.approx(np.tanh(np.arctanh(r) + np.array([-1.96, 1.96]) / np.sqrt(n)), abs=1e-4)


@pytest.mark.parametrize(
    ("design", "traits", "component", "most"),
    [
        (Design("linear", 12_000, 0.2, 0.85), ("y0", "y1"), "genetic_correlation", 0.15),
        (Design("linear", 100_000, 0.02), ("y0",), "genetic", 0.3),
    ],
)
def test_a_quick_interval_is_near_its_profiles_in_small_families(
    monkeypatch, design, traits, component, most
):
    data = families(liabilities(design, np.random.default_rng(1)))
    found = []
    for seconds in (0, np.inf):
        monkeypatch.setattr(intervals, "PROFILE_SECONDS", seconds)
        fit = fit_dataset(data, Model("id", tuple(map(Trait, traits))), sd=False)
        found.append(fit.variances.set_index("component").loc[component])
    quick, profiled = found
    gaps = np.array([quick[end] - profiled[end] for end in ("lower", "upper")]) / quick["se"]
    assert 0 < np.abs(gaps).max() < most


def test_the_search_does_not_circle_a_variance_near_its_bound():
    """Here the slope rises steeply at the bound and falls just beyond it, which a long step can miss."""
    assert PARTS["small-groups"].replicate(PARTS["small-groups"].cells["animal, 3, 50%"], 8)["covered"]
