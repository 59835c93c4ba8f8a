from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from simlib.report import sweep_figures
from simlib.report.study_tables import differs, summarise
from simlib.runner.outputs import figure_groups
from simlib.runner.scenarios import load_study
from simlib.studies.broilers.tables import paper_tables

NAMES = ["bias", "accuracy", "accuracy_ratio", "dispersion", "gain_from_phenotypes", "genetic_variance"]
KEYS = [(name, model) for name in NAMES for model in ("TM", "TMG")]
KEYS += [("gain_from_genotypes", "TMG"), ("gain_from_genotypes_adjusted", "TMG")]


def statistics(seed=1, scenario="a", shift=0.0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        [(n, *key) for n in range(8) for key in KEYS], columns=["replicate", "statistic", "model"]
    )
    true = rng.uniform(0.3, 0.7, len(rows))
    estimated = true + rng.normal(shift, 0.05, len(rows))
    return rows.assign(
        scenario=scenario,
        trait="y",
        true=true,
        estimated=estimated,
        lower=estimated - 0.06,
        upper=estimated + 0.06,
    )


def test_means_errors_and_coverage_are_the_textbooks():
    table = statistics(shift=0.04)
    table.loc[0, "estimated"] = np.nan
    summary = summarise(table).set_index(["statistic", "model"])
    plain = table[~table["statistic"].str.startswith("gain")]
    for key, everyone in plain.groupby(["statistic", "model"]):
        ours, rows = summary.loc[key], everyone.dropna()
        for name, values in (
            ("estimated", rows.estimated),
            ("true", rows.true),
            ("difference", rows.estimated - rows.true),
        ):
            assert [ours[name], ours[f"{name}_se"]] == pytest.approx([values.mean(), values.sem()])
        assert differs(summary)[key] == (stats.ttest_rel(rows.estimated, rows.true).pvalue < 0.05)
        covered = int(everyone.true.between(everyone.lower, everyone.upper).sum())
        limits = stats.binomtest(covered, 8).proportion_ci(method="wilson")
        assert ours[["coverage", "coverage_lower", "coverage_upper"]].tolist() == pytest.approx(
            [covered / 8, *limits]
        )
    assert summary.loc[("bias", "TM"), ["replicates", "undefined"]].tolist() == [7, 1]
    assert set(differs(summary)) == {True, False}


def test_gains_are_those_of_table_2_with_jackknife_errors():
    def gains(rows):
        means = pd.concat(paper_tables(rows, "simulated", [], True).values()).set_index(
            ["statistic", "model"]
        )
        means = means[means.index.get_level_values(0).str.startswith("gain")]
        return means[["estimated", "true"]].assign(difference=means["estimated"] - means["true"])

    table = statistics()
    whole = gains(table)
    ours = summarise(table).set_index(["statistic", "model"]).loc[whole.index]
    left_out = np.array([gains(table[table["replicate"] != n]) for n in range(8)])
    errors = np.sqrt(7 / 8 * ((left_out - left_out.mean(axis=0)) ** 2).sum(axis=0))
    assert len(whole) == 4 and ours[list(whole)].to_numpy() == pytest.approx(whole.to_numpy())
    assert ours[[f"{name}_se" for name in whole]].to_numpy() == pytest.approx(errors)


def test_each_cell_of_a_map_shows_its_own_scenario():
    points = pd.DataFrame([(0.1, "$x"), (0.1, "y"), (0.3, "$x"), (0.3, "y")], list("abcd"), ["h2", "who"])
    summary = summarise(pd.concat(statistics(k, name) for k, name in enumerate("dba")))
    rows = summary.query("statistic == 'accuracy' and model == 'TM'").set_index("scenario")
    ax = sweep_figures.heat_maps({"Accuracy": rows}, points).axes[0]
    true = rows["true"]
    assert ax.images[0].get_array().filled(-1).tolist() == [[true["a"], true["b"]], [-1, true["d"]]]
    assert {text.get_position(): text.get_text() for text in ax.texts}[0, 1] == "no fit"
    assert (ax.get_ylabel(), [label.get_text() for label in ax.get_yticklabels()]) == ("h2", ["0.1", "0.3"])
    line = sweep_figures.curves({"Accuracy": rows}, points).axes[1].containers[1].lines[0]
    assert line.get_xydata().tolist() == [[0.1, true["b"]], [0.3, true["d"]]]


def test_every_scenario_is_on_one_sheet():
    named, grid, half_die, genotyped = figure_groups(load_study("sweep"))
    assert [*named.points, *grid.points, *half_die.points, *genotyped.points] == [
        scenario.name for scenario in load_study("sweep").scenarios
    ]
    assert grid.axes == ("trait.heritability", "trait.incidence") and len(grid.points) == 15
    assert half_die.axes == ("trait.heritability",) and len(half_die.points) == 5
    assert genotyped.axes == ("genotyping.who", "breeding.selection") and len(genotyped.points) == 9
    axes = {"seed": [1], "trait.heritability": [0.1, 0.2], "fit.tune": [True, False], "fit.maf": [0, 0.1]}
    cut = figure_groups(load_study({"sweep": axes}))
    assert [(len(sheet.points), "at fit.maf = 0.1" in sheet.title) for sheet in cut] == [
        (4, False),
        (4, True),
    ]
    assert figure_groups(load_study("demo")) == []


def test_compared_panels_share_their_scale_and_no_labels_overlap():
    levels = [(h2, who) for h2 in (0.05, 0.1, 0.3) for who in ("survivors", "candidates", "selected", "all")]
    points = pd.DataFrame(
        levels, list("abcdefghijkl"), ["traits.survival_to_weaning.heritability", "genotyping.who"]
    )
    table = pd.concat(statistics(k, name) for k, name in enumerate(points.index))
    table.loc[table["model"] == "TMG", ["estimated", "true"]] += 0.3
    rows = summarise(table).query("statistic == 'accuracy'").set_index("scenario")
    panels = {
        f"Gain in accuracy from genotypes, survival_to_weaning, {m}": own for m, own in rows.groupby("model")
    }
    maps, curves = sweep_figures.heat_maps(panels, points), sweep_figures.curves(panels, points)
    dots = sweep_figures.dots(panels, list(points.index))
    limits = [ax.images[0].get_clim() for ax in maps.axes]
    assert limits[:4] == limits[4:] and limits[2][1] > 2 * rows["difference"].abs().max()  # chance stays pale
    assert len({ax.get_ylim() for ax in curves.axes}) == len({ax.get_xlim() for ax in dots.axes}) == 1
    for figure in (maps, curves, dots):
        figure.draw_without_rendering()
        boxes = [ax.get_tightbbox() for ax in figure.axes]
        assert not [(a, b) for a, b in combinations(boxes, 2) if a.overlaps(b)]
