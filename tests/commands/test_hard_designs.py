"""Designs and mistakes that must not give wrong numbers under default options."""

import numpy as np
import pandas as pd
import pytest

import simlib
from simlib.errors import InputError
from simlib.inference.mcmc import hamiltonian
from simlib.inference.solvers import route
from simlib.inference.variances import intervals
from tests import twins
from tests.nucleus import nucleus

pytestmark = pytest.mark.filterwarnings("ignore::simlib.io.log.InputWarning")
RECORDS, PEDIGREE, GENOTYPES = twins.frames(twins.flock(1, size=300, sires=10, snps=1000, genotyped=1))
FLOCK = {"pedigree": PEDIGREE, "id": "id", "fixed": "generation"}
LAST = {"split_by": "generation", "from_": 3}


def rows(result, column="component"):
    table = result.variances if column == "component" else result.validation
    return table.drop_duplicates(column, keep="last").set_index(column)


@pytest.fixture(scope="module")
def survivors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("survivors")
    simlib.simulate("demo", out=folder, settings={"genotyping.who": "survivors"})
    files = {"pedigree": folder / "pedigree.csv", "genotypes": folder / "genotypes.bed"}
    return FLOCK | files | {"records": folder / "records.csv", "trait": "y:binary"}


def test_genotyping_only_the_survivors(survivors):
    result = simlib.fit(**survivors)
    h2 = rows(result).loc["heritability"]
    assert h2["lower"] < 0.3 < h2["upper"] < 0.7
    assert result.breeding_values["ebv"].std() < np.sqrt(0.43)  # the true genetic SD
    assert any("from the pedigree alone" in note for note in result.notes)
    assert any("centred on the base population" in note for note in result.notes)


@pytest.mark.parametrize("method", ["ep", "mcmc"])
def test_a_survivors_record_counts_as_an_ungenotyped_sibs(method):
    records = RECORDS.assign(alive=1.0 * (RECORDS["weight"] > RECORDS["weight"].quantile(0.1)))
    lived = records["alive"] == 1
    options = FLOCK | {"genotypes": GENOTYPES.merge(records[lived][["id"]]), "trait": "alive:binary"}
    options |= {"quality_control": False}
    result = simlib.fit(records, **options, method=method)
    assert any("inform on their families" in note for note in result.notes)
    ours, variance = result.breeding_values, rows(result)["estimate"]["genetic"]
    assert list(ours["id"]) == list(PEDIGREE["id"])

    sibs = PEDIGREE.merge(records[lived][["id"]]).assign(id=lambda table: table["id"] + "-sib")
    moved = records.assign(id=records["id"].mask(lived, records["id"] + "-sib"))
    options |= {"pedigree": pd.concat([PEDIGREE, sibs]), "variance": {"genetic": variance}}
    by_hand = simlib.fit(moved, **options).breeding_values[: len(ours)]
    gaps = (ours["ebv"] - by_hand["ebv"]) / by_hand["sd"]
    assert np.sqrt((gaps**2).mean()) < {"ep": 0.001, "mcmc": 0.07}[method]


def test_survivors_are_validated_together_with_a_trait_of_their_own():
    lived = RECORDS["weight"] > RECORDS["weight"].quantile(0.1)
    records = RECORDS.assign(alive=1.0 * lived, height=RECORDS["height"].where(lived))
    options = FLOCK | LAST | {"genotypes": GENOTYPES.merge(records[lived][["id"]])}
    result = simlib.validate(records, **options, trait=["alive:binary", "height"])
    assert any(note.startswith("TMG: Nearly all genotyped") for note in result.notes)
    gains = result.validation.query("statistic == 'accuracy_gain'").set_index("trait")["estimate"]
    assert gains["height"] > 0


def test_a_trait_that_only_survivors_have_says_little_of_the_residual_correlation(monkeypatch):
    monkeypatch.setattr(intervals, "PROFILE_SECONDS", 0)  # as on large data
    records, pedigree, _ = twins.frames(twins.flock(3, size=300, sires=10, snps=1000))
    lived = records["weight"] > records["weight"].quantile(0.1)
    records = records.assign(alive=1.0 * lived, height=records["height"].where(lived))
    result = simlib.fit(records, **FLOCK | {"pedigree": pedigree}, trait=["alive:binary", "height"])
    found = rows(result).loc["residual_correlation"]
    assert found["se"] > 0.3 and found["lower"] < -0.5 and found["upper"] > 0.5


def test_a_joint_estimate_that_runs_away_is_refused(survivors):
    with pytest.raises(InputError, match="runs away"):
        simlib.fit(**survivors, variances_from="joint", frequencies="observed")


def test_probability_of_a_sex_limited_trait():
    female = np.arange(len(RECORDS)) % 2 == 0
    records = RECORDS.assign(sex=np.where(female, "F", "M"), dead=(1 - RECORDS["alive"]).where(female))
    result = simlib.fit(records, **FLOCK | {"fixed": "sex"}, trait=["dead:binary", "height"])
    probability = result.breeding_values.query("trait == 'dead'").set_index("id")["probability"]
    assert probability[records["id"]].mean() == pytest.approx(records["dead"].mean(), rel=0.03)


def test_an_ordinal_trait_has_a_probability_for_each_category():
    table = simlib.fit(RECORDS, **FLOCK, trait="score:ordinal").breeding_values.set_index("id")
    each = table.filter(like="probability_")
    np.testing.assert_allclose(each.sum(axis=1), 1)
    shares = RECORDS["score"].value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(each.loc[RECORDS["id"]].mean(), shares, atol=1e-6)
    assert each.iloc[:, -1].corr(table["ebv"]) > 0.9 > -0.9 > each.iloc[:, 0].corr(table["ebv"])


def test_an_ordinal_traits_fixed_effects_share_the_thresholds_uncertainty():
    # The lowest category is rare, so the first threshold, which is the origin, is poorly known.
    score = np.digitize(RECORDS["weight"], RECORDS["weight"].quantile([0.005, 0.4, 0.8]))
    options = FLOCK | {"trait": "score:ordinal", "variance": {"genetic": 0.4}}
    ep, sampled = (
        simlib.fit(RECORDS.assign(score=score), **options, method=method).effects for method in ("ep", "mcmc")
    )
    np.testing.assert_allclose(ep["sd"], sampled["sd"], rtol=0.15)  # about 3 Monte Carlo errors


def test_components_that_cannot_be_told_apart_are_named():
    result = simlib.fit(RECORDS, **FLOCK, trait="weight", random="id")
    table = rows(result)
    assert list(table.index[table["status"] == "not identified"]) == ["id", "residual"]
    assert any("not identified" in note for note in result.notes)
    plain = rows(simlib.fit(RECORDS, **FLOCK, trait="weight"))["estimate"]
    assert table["estimate"][["id", "residual"]].sum() == pytest.approx(plain["residual"], rel=1e-3)


def test_a_correlation_on_its_bound_has_a_true_interval():
    records, pedigree, _ = twins.frames(twins.flock(5))
    result = simlib.fit(records, **FLOCK | {"pedigree": pedigree}, trait=["weight", "height"])
    table = rows(result)
    correlation, covariance = table.loc["genetic_correlation"], table.loc["genetic_covariance"]
    assert correlation["status"] == "on a bound" and correlation["lower"] < 0.7 < correlation["upper"]
    assert all(np.sign(correlation[side]) * covariance[side] >= 0 for side in ("lower", "upper"))


def test_genotypes_find_variance_where_the_pedigree_finds_none(monkeypatch):
    records, pedigree, genotypes = twins.frames(twins.flock(1, size=500, sires=50, snps=60, genotyped=1))
    calls = genotypes.set_index("id").loc[records["id"]].to_numpy(float)
    rng = np.random.default_rng(3)
    # The trait follows the SNP only within families, and sibs are made to differ.
    genetic = pd.Series(calls @ rng.normal(size=60))
    y = 0.35 * genetic / genetic.std() + rng.normal(size=len(records))
    records["y"] = y - y.groupby(records["sire"]).transform("mean")
    options = FLOCK | {"pedigree": pedigree, "genotypes": genotypes, "trait": "y"}
    exact = rows(simlib.fit(records, **options)).loc["genetic"]
    monkeypatch.setattr(route, "DENSE_FROM_THE_START", 0)
    pedigree_model, genomic = simlib.validate(records, **options, **LAST).variances.query(
        "component == 'genetic'"
    )["estimate"]
    assert pedigree_model < 1e-4 and exact["lower"] > 0
    assert abs(genomic - exact["estimate"]) < 0.3 * exact["se"]


def test_the_verdict_objects_to_a_wrong_variance_and_not_to_a_right_one():
    wrong, right = (
        simlib.validate(RECORDS, **FLOCK, **LAST, trait="alive:binary", variance={"genetic": value}).verdict
        for value in (4, 0.4)
    )
    assert "at odds with the data" in wrong[0] and "at odds" not in " ".join(right)


def shuffled(share):
    ids, wrong = GENOTYPES["id"].to_numpy().copy(), slice(0, int(share * len(GENOTYPES)))
    ids[wrong] = np.roll(ids[wrong], 1)
    return GENOTYPES.assign(id=ids)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_right_genotypes_on_a_short_genome_all_pass(seed):
    flock = simlib.simulate("demo", settings={"seed": seed})
    options = FLOCK | {"pedigree": flock.pedigree, "genotypes": flock.genotypes, "trait": "y:binary"}
    assert simlib.check(flock.records, **options).checks.query("kind == 'animal'").empty


def test_genotypes_that_fit_nobody_are_refused():
    young = shuffled(1).merge(RECORDS.query("generation == 3")[["id"]])  # no parent shows a conflict
    with pytest.raises(InputError, match="pedigree"):
        simlib.check(RECORDS, **FLOCK, trait="weight", genotypes=young)


def test_wrong_genotypes_earn_no_praise_even_without_quality_control():
    options = FLOCK | LAST | {"trait": "weight", "quality_control": False}
    clean, wrong = (simlib.validate(RECORDS, **options, genotypes=shuffled(share)) for share in (0, 1))
    gains = [
        each.predictive.set_index("statistic")["estimate"]["predictivity_gain"] for each in (clean, wrong)
    ]
    assert gains[1] < 0 < gains[0]
    assert "better" not in wrong.verdict[1] and "changed the accuracy by +" not in wrong.verdict[1]


def test_bayesa_has_the_gains_from_genotypes():
    options = {"genotypes": GENOTYPES.iloc[:, :151], "method": "bayesa", "effective_size": 50}
    table = rows(simlib.validate(RECORDS, **FLOCK, **LAST, **options, trait="weight"), "statistic")
    assert table["estimate"][["accuracy_gain", "gain_from_genotypes"]].notna().all()


def test_our_own_sire_model_ebv_given_back_have_the_same_accuracy():
    records, pedigree, _ = twins.frames(twins.flock(2, size=600, sires=40))
    sires = records["sire"][records["generation"] == 3].unique()
    options = {"pedigree": pedigree, "id": "sire", "trait": "weight", "sire_model": True}
    options |= {"variance": {"genetic": 0.12, "residual": 1.5}}
    partial, whole = (
        simlib.fit(part, **options).breeding_values[["id", "ebv"]]
        for part in (records[records["generation"] < 3], records)
    )
    ours, back = (
        rows(simlib.validate(*data, **options, **more), "statistic")["estimate"]["accuracy_base_variance"]
        for data, more in (([records], LAST), ([], {"partial": partial, "whole": whole, "focal": sires}))
    )
    assert back == pytest.approx(ours, rel=1e-6)


def test_rows_that_look_like_comments_do_not_vanish(tmp_path):
    lines = RECORDS[["id", "generation", "weight"]].to_csv(index=False).splitlines()
    lines[10:15] = [f"# {line}" for line in lines[10:15]]
    (tmp_path / "records.csv").write_text("\n".join(lines))
    result = simlib.check(tmp_path / "records.csv", **FLOCK, trait="weight")
    assert len(result.dataset.records) + len(result.checks) == len(RECORDS)
    assert len(result.checks) == 5


def test_a_sampler_counts_its_divergences(monkeypatch):
    options = FLOCK | {"trait": "alive:binary", "method": "mcmc", "effective_size": 100}
    counts = []
    for limit in (hamiltonian._DIVERGENT, 0.5):  # a low limit makes ordinary trajectories count
        monkeypatch.setattr(hamiltonian, "_DIVERGENT", limit)
        result = simlib.fit(RECORDS, **options)
        counts.append(result.fit.set_index("statistic")["value"]["divergences"])
    assert counts[0] < counts[1] / 10
    assert any(f"{counts[1]:,} of" in note and "diverged" in note for note in result.notes)


def test_late_unknown_parents_follow_the_genetic_trend():
    """Every parent is half a unit better than the generation before, and a fifth of them are unknown."""
    herd, rng = nucleus(1, size=480, generations=5), np.random.default_rng(1)
    records = herd.records.assign(weight=herd.records["weight"] + 0.5 * (herd.records["year"] - 2020))
    pedigree = herd.ungrouped
    for side in ("sire", "dam"):
        pedigree.loc[rng.random(len(pedigree)) < 0.2, side] = "0"
    options = {"pedigree": pedigree, "id": "id", "trait": "weight"}
    trends = []
    for data, auto in ((records, True), (records, False), (herd.records, True)):
        result = simlib.fit(data, **options, auto_groups=auto)
        ebv = (
            result.breeding_values.set_index("id")["ebv"][data["id"]].groupby(data["year"].to_numpy()).mean()
        )
        trends.append((ebv[2025] - ebv[2021], any("unknown parents" in note for note in result.notes)))
    assert [grouped for _, grouped in trends] == [True, False, False]
    assert abs(trends[0][0] - 2) < 0.2 * 2 and abs(trends[0][0] - 2) < abs(trends[1][0] - 2)


@pytest.mark.filterwarnings("ignore:.*both as sire and as dam")
def test_lines_that_were_selfed_until_nothing_segregates():
    lines, generations = 10, 70
    line, generation = np.divmod(np.arange(lines * generations), generations)
    y = np.random.default_rng(1).normal(size=lines)[line] + np.random.default_rng(2).normal(size=len(line))
    parent = np.where(generation > 0, np.arange(len(line)), 0)
    table = pd.DataFrame({"id": np.arange(len(line)) + 1, "sire": parent, "dam": parent, "y": y})
    result = simlib.fit(table, pedigree=table, id="id", trait="y")
    genetic, residual = result.variances["estimate"][:2]
    # Two of a line are related by 1 + F of the earlier one.
    g = genetic * (line[:, None] == line) * (2 - 0.5 ** np.minimum.outer(generation, generation))
    inverse = np.linalg.inv(g + residual * np.eye(len(y)))
    expected = g @ inverse @ (y - inverse.sum(axis=0) @ y / inverse.sum())
    np.testing.assert_allclose(result.breeding_values["ebv"], expected, atol=1e-4)


def test_huge_fixed_effects_leave_the_heritability_alone():
    shifted = RECORDS.assign(weight=RECORDS["weight"] + 1e5 * RECORDS["generation"] ** 2)
    plain, huge = (simlib.fit(records, **FLOCK, trait="weight").variances for records in (RECORDS, shifted))
    np.testing.assert_allclose(huge["estimate"], plain["estimate"], rtol=1e-4)
