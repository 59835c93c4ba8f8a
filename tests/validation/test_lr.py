from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from benchmarks.broilers import last_generation
from simlib.errors import InputError
from simlib.genetics.pedigree import Pedigree
from simlib.models.spec import Model, Trait
from simlib.store import load_arrays, save_arrays
from simlib.validation.evaluation import Evaluation, Split, evaluate, from_solutions
from simlib.validation.lr import lr_statistics
from tests import twins

ALIVE = Model("id", (Trait("alive", "binary"),), ("generation",))


def test_a_case_worked_by_hand():
    # One sire, the base, with four half-sib offspring: 1 + F - 2f = 1 - (4 + 12 / 4) / 16 = 9 / 16.
    ids = np.array(list("sabcd"))
    pedigree = Pedigree(ids, np.array([-1, 0, 0, 0, 0]), np.full(5, -1))

    def evaluation(name, partial, whole, variance):
        plain = from_solutions(name, ids, np.array(partial), np.array(whole), ids[1:], pedigree, variance)
        return replace(plain, focal_variance=8.0)

    # Less the sire and their mean: p = (-1, -1, 1, 1), w = (-3, -1, 1, 3), u = (-1, -5, 5, 1).
    tm = evaluation("TM", [10.0, 11, 11, 13, 13], [5.0, 3, 5, 7, 9], 16)
    tmg = evaluation("TMG", [0.0, -1, -7, 7, 1], [0.0, -1, -7, 7, 1], 25)
    table = lr_statistics([tm, tmg], pd.Series([1.0, 3, -1, 9, 5], ids)).set_index(["model", "statistic"])
    accuracy, genomic = 3 / np.sqrt(13), 18 / (5 * np.sqrt(13))
    expected = {
        ("TM", "bias"): (2 - 1, 2 - 3),
        ("TM", "dispersion"): (2, 3),
        ("TM", "accuracy"): (0.5, accuracy),
        ("TM", "accuracy_as_published"): (2 / 3, accuracy),
        ("TM", "accuracy_base_variance"): (np.sqrt(2 / 9), accuracy),
        ("TM", "accuracy_ratio"): (2 / np.sqrt(5), 3 * np.sqrt(5) / 4),
        ("TM", "gain_from_phenotypes"): (np.sqrt(5) / 2 - 1, 4 / (3 * np.sqrt(5)) - 1),
        ("TM", "focal_variance"): (8, 13),
        ("TMG", "gain_from_genotypes"): (1 / 0.8 - 1, genomic / accuracy - 1),
        ("TMG", "gain_from_genotypes_adjusted"): (0, 0.2),
    }
    assert_allclose(table.loc[list(expected), ["estimate", "true"]], list(expected.values()), atol=1e-12)


def test_partial_values_that_are_all_alike_give_no_statistics():
    ids = np.array(list("sabc"))
    table = lr_statistics(
        [from_solutions("TM", ids, np.array([0, 1, 1 + 1e-15, 1]), np.arange(4.0), ids[1:], None, 1)]
    )
    assert table.dropna(subset="estimate")["statistic"].tolist() == ["bias", "genetic_variance"]


def test_no_focal_record_reaches_the_partial_fit_at_given_variances():
    data, model = twins.flock(1), replace(ALIVE, variances={"genetic": (0.4,)})
    split = last_generation(data)
    other = data.records.assign(
        alive=np.where(split.held_out, 1 - data.records["alive"], data.records["alive"])
    )
    first, second = (
        evaluate(replace(data, records=records), model, split).evaluations[0]
        for records in (data.records, other)
    )
    assert (first.partial == second.partial).all()
    assert not np.allclose(first.whole, second.whole)


def test_mcmc_gives_the_statistics_of_ep(tmp_path):
    data = twins.flock(2, size=300, sires=10).without_genotypes()
    ep, mcmc = (
        evaluate(data, replace(ALIVE, method=method), last_generation(data)).evaluations[0]
        for method in ("ep", "mcmc")
    )
    save_arrays(tmp_path / "mcmc.npz", mcmc.to_arrays())
    stored = Evaluation.from_arrays(load_arrays(tmp_path / "mcmc.npz"))
    ours, theirs = (
        lr_statistics([one]).set_index("statistic").loc[["bias", "dispersion", "accuracy"]]
        for one in (ep, stored)
    )
    width = theirs["upper"] - theirs["lower"]
    assert ((ours["estimate"] - theirs["estimate"]).abs() < 0.15 * width).all()
    assert_allclose(ours["upper"] - ours["lower"], width, rtol=0.25)


def test_a_split_needs_both_sides():
    data = twins.flock(1)
    with pytest.raises(InputError, match="both sides"):
        evaluate(data, ALIVE, Split(np.ones(180, bool), data.pedigree.ids[-60:]))
