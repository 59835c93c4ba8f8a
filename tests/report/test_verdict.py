import numpy as np
import pandas as pd
import pytest

from simlib.genetics.pedigree import Pedigree
from simlib.report.trend import trend_means
from simlib.report.verdict import verdict
from simlib.validation.held_out import calibration_bins


@pytest.mark.parametrize(
    ("statistic", "numbers", "words"),
    [
        ("bias", (0.2, 0.1, 0.3), "biased upward (in genetic SD: +0.40; 95% interval +0.20 to +0.60)"),
        ("bias", (-0.2, -0.3, -0.1), "biased downward"),
        ("bias", (0.2, -0.1, 0.5), "not ruled out"),
        ("bias", (0.0, -0.1, 0.1), "no evidence of bias ("),
        ("dispersion", (0.7, 0.5, 0.9), "too spread out"),
        ("dispersion", (1.3, 1.1, 1.5), "too narrow"),
        ("dispersion", (0.9, 0.8, 1.1), "no evidence that their spread is wrong"),
        ("dispersion", (0.9, 0.1, 1.7), "say little"),
        ("dispersion", (np.nan,) * 3, "cannot rank"),
        ("accuracy", (0.2, -0.1, 0.4), "not shown to be better than chance"),
        ("accuracy_gain", (0.5, 0.2, 0.9), "+50% (95% interval +20% to +90%)"),
        ("predictivity", (0.1, -0.1, 0.3), "not shown to predict"),
        ("predictivity_gain", (0.1, 0.05, 0.15), "held-out records better"),
        ("predictivity_gain", (-0.1, -0.15, -0.05), "held-out records worse"),
        ("predictivity_gain", (0.1, -0.05, 0.25), "not shown to change"),
    ],
)
def test_claims_follow_the_intervals(statistic, numbers, words):
    rows = [("TM", statistic, *numbers), ("TM", "genetic_variance", 0.25, 0.1, 0.4)]
    table = pd.DataFrame(rows, columns=["model", "statistic", "estimate", "lower", "upper"])
    (paragraph,) = verdict(table.assign(trait="y"))
    assert words in paragraph


def test_trend_by_generation():
    pedigree = Pedigree(
        np.array(list("abcd"), object), np.array([-1, -2, 0, 2]), np.array([-1, -1, 1, 1]), ("g",)
    )
    means = trend_means(
        pd.DataFrame({"ebv": [1, 3, 5, 7]}, list("abcd")), pd.Series(pedigree.depth, list("abcd"))
    )
    assert means["ebv"].to_dict() == {0: 2, 1: 5, 2: 7}


def test_calibration_bins_count_weights_and_keep_ties_together():
    bins = calibration_bins(
        np.array([0.1, 0.1, 0.6, 0.6]), np.array([1, 0, 1, 0]), np.array([10, 90, 60, 40])
    )
    assert bins[["records", "predicted", "observed"]].to_numpy().tolist() == [
        [100, 0.1, 0.1],
        [100, 0.6, 0.6],
    ]
    assert bins["se"][0] == pytest.approx(np.sqrt(0.1 * 0.9 / 99))
