import numpy as np
import pandas as pd
import pytest
from scipy import stats

from simlib.studies.broilers import tables
from simlib.studies.broilers.report import beside_paper
from simlib.studies.broilers.tables import agreement


def statistics(true_dispersion=1.17, replicates=2):
    """Two replicates that are easy to average by hand."""
    values = {
        ("TM", "bias"): ([0.06, 0.08], [-0.2, -0.4]),
        ("TM", "dispersion"): ([0.9, 1.0], [true_dispersion - 0.01, true_dispersion + 0.01]),
        ("TM", "accuracy"): ([0.3, np.nan], [0.3, 0.5]),
        ("TM", "accuracy_ratio"): ([0.6, 1.0], [0.4, 0.6]),
        ("TM", "gain_from_phenotypes"): ([2 / 3, 0], [1.5, 2 / 3]),
        ("TM", "genetic_variance"): ([0.32, 0.32], [0.43, 0.43]),
        ("TMG", "accuracy"): ([0.6, 0.7], [0.6, 0.6]),
        ("TMG", "accuracy_ratio"): ([0.9, 0.92], [0.9, 1.0]),
        ("TMG", "genetic_variance"): ([0.5, 0.5], [0.43, 0.43]),
        ("TMG", "gain_from_genotypes"): ([1.5, 2 / 3], [1.0, 0.2]),
        ("TMG", "gain_from_genotypes_adjusted"): ([1.0, 1 / 3], [1.0, 0.2]),
    }
    rows = [
        ("<b>", k + 1, *key, lr[k], true[k]) for key, (lr, true) in values.items() for k in range(replicates)
    ]
    return pd.DataFrame(rows, columns=["scenario", "replicate", "model", "statistic", "estimated", "true"])


def paper_tables(table, paper, as_printed):
    return tables.paper_tables(table, paper, ["<b>"], as_printed)


def page(table, paper="simulated"):
    return beside_paper(paper_tables(table, paper, paper == "simulated"), ["<b>"], True, True)


def test_tables_follow_the_papers_conventions():
    table = pd.concat(paper_tables(statistics(), "simulated", True).values()).set_index(
        ["statistic", "model"]
    )
    expected = {
        ("bias", "TM"): [0.07, 0.3],
        ("gain_from_phenotypes", "TM"): [1 / 0.8 - 1, 1 / 0.5 - 1],
        ("gain_from_genotypes", "TMG"): [1 / 0.5 - 1, 0.6 / 0.4 - 1],
        ("gain_from_genotypes_adjusted", "TMG"): [0.8 / 0.5 - 1, 0.6 / 0.4 - 1],
    }
    for key, values in expected.items():
        assert table.loc[key, ["estimated", "true"]].tolist() == pytest.approx(values)
    assert table.loc[("variance_ratio", "TMG"), ["estimated", "paper_estimated"]].tolist() == [0.64, 0.9]
    assert table.loc[("accuracy", "TM"), "replicates"] == 1


def test_outside_the_papers_design_every_bias_has_one_sign():
    rows = statistics()
    table = paper_tables(rows, "simulated", False)["table1"].set_index(["statistic", "model"])
    true = rows.query("statistic == 'bias' and model == 'TM'")["true"].mean()
    assert table.loc[("bias", "TM"), ["true", "paper_true"]].tolist() == pytest.approx([true, -0.28])


def test_agreement_is_welchs_test():
    outcomes = []
    for ours in np.linspace(0.7, 1.1, 21):
        means = paper_tables(statistics(ours), "simulated", True)["table1"]
        (outcome,) = agreement(means).query("statistic == 'dispersion' and side == 'true'")["outcome"]
        welch = stats.ttest_ind_from_stats(ours, np.sqrt(2) / 100, 2, 1.17, 0.23, 5, equal_var=False)
        assert (outcome == "no") == (welch.pvalue < 0.05)
        assert (outcome == "yes") == (1.17 - ours < np.sqrt((0.23**2 + 0.0002) / 2))
        outcomes.append(outcome)
    assert set(outcomes) == {"yes", "no", "undecided"}


def test_one_replicate_is_tested_only_where_the_paper_gives_an_sd():
    tests = agreement(pd.concat(paper_tables(statistics(replicates=1), "simulated", True).values()))
    outcome = tests[tests["side"] == "estimated"].set_index(["statistic", "model"])["outcome"]
    assert (outcome["dispersion", "TM"], outcome["genetic_variance", "TMG"]) == ("yes", "undecided")


def test_the_verdict_follows_the_numbers():
    near, far = (page(statistics(value)) for value in (1.17, 0.5))
    assert "True dispersion: TM 1.17 against 1.17" in near.partition("<strong>Not reproduced")[0]
    assert (
        "True dispersion: TM 0.50 against 1.17"
        in far.partition("<strong>Not reproduced")[2].partition("Too few")[0]
    )
    assert "came closest to the paper" in near
    assert "<b>" not in near


def test_table_3_is_called_a_stand_in():
    html = page(statistics(), "field")
    assert "This is a stand-in" in html and "Reproduced" not in html
    table = paper_tables(statistics(), "field", False)["table3"].set_index(["statistic", "model"])
    assert table.loc[("dispersion", "TM"), "paper_estimated"] == 1.034


def test_the_papers_values_stand_only_beside_its_design():
    both = pd.concat([statistics(), statistics().assign(scenario="mine")])
    counts = paper_tables(both, "simulated", False)["table1"].groupby("scenario")["paper_estimated"].count()
    assert counts.to_dict() == {"<b>": 5, "mine": 0}
