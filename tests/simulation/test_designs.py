"""The settings beyond the broiler study's design."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from simlib.errors import InputError
from simlib.genetics import bits
from simlib.runner import replicate
from simlib.runner.parsing import parse
from simlib.simulation import mating
from simlib.simulation.design import BreedingDesign
from simlib.simulation.diversity import frequencies
from simlib.simulation.selection import liability_blup
from simlib.simulation.theory import heterozygosities
from tests.simulation.test_breeding import SMALL, grow, parents

LINE = {"sires": 5, "dams": 30, "litter_size": 4, "generations": 3, "selection": "tbv"}
CROSS = {
    "trait.base": "history",
    "history.last_male_share": 0.5,
    "trait.lethal": False,
    "trait.polygenic": 0.5,
    "populations": [
        LINE | {"name": "up"},
        LINE | {"name": "down", "direction": "low"},
        LINE | {"name": "aside"},
    ],
    "breeding.dams": 40,
    "breeding.founders": [
        {"sex": "male", "population": "up", "generation": 3, "selection": "tbv"},
        {
            "sex": "female",
            "population": "down",
            "generation": 2,
            "count": 25,
            "selection": "ebv",
            "direction": "low",
        },
        {"sex": "female", "population": "up", "generation": 3},
    ],
}


def history(changes, number=1):
    return replicate.history(parse(SMALL | changes), number)


def all_lines(changes):
    settings = parse(SMALL | changes)
    settings.check()
    bred = replicate.populations(settings, 1, settings.plans(), *replicate.history(settings, 1))
    return {line.plan.name: line for line in bred}


def test_loci_lie_where_the_layout_says():
    changes = {
        "genome.snps": 16,
        "genome.qtl": 5,
        "genome.snp_layout": [{"loci": 4, "positions": "even"}, {"chromosomes": 2, "loci": 2}],
        "genome.qtl_layout": [
            {"loci": 1, "positions": [70]},
            {"chromosomes": 2, "loci": 2, "positions": "random_once"},
        ],
    }
    (one, _), (two, _) = history(changes), history(changes, 2)
    snps, qtl = one.take(~one.is_qtl), one.take(one.is_qtl)
    assert np.bincount(snps.chromosome).tolist() == [8, 4, 4]
    assert snps.morgans[:8] == pytest.approx(np.arange(8) / 7)
    assert qtl.chromosome.tolist() == [0, 1, 1, 2, 2] and qtl.morgans[0] == 0.7
    assert np.array_equal(qtl.morgans, two.morgans[two.is_qtl])
    assert not np.isin(snps.morgans[8:], two.morgans).any()
    assert (np.diff(one.places) >= 0).all()


@pytest.mark.parametrize("engine", ["exact", "rescaled", "coalescent"])
def test_each_kind_of_locus_has_its_start_and_its_mutation_rate(engine):
    changes = {
        "genome.karyotype": [100] * 4,
        "genome.snps": 2000,
        "genome.qtl": 2000,
        "history.engine": engine,
        "history.sizes": [[0, 200], [30, 200]],
        "history.snp_frequencies": "random",
        "history.qtl_frequencies": "random",
        "history.mutation_rate": 0,
        "history.qtl_mutation_rate": 0.01,
    }
    genome, haplotypes = history(changes)
    for columns, rate in ((genome.snp_columns, 0), (genome.qtl_columns, 0.01)):
        p = frequencies(haplotypes, columns)
        *_, expected = heterozygosities([200] * 31, rate, 1 / 3)
        assert abs(np.mean(2 * p * (1 - p)) - expected) < 4 * stats.sem(2 * p * (1 - p))


@pytest.mark.parametrize(("kind", "alike"), [("random_once", True), ("random", False)])
def test_frequencies_drawn_once_serve_every_replicate(kind, alike):
    changes = {"history.sizes": [[0, 400]], "history.snp_frequencies": kind}
    one, two = (frequencies(h, g.snp_columns) for g, h in (history(changes, n) for n in (1, 2)))
    assert np.corrcoef(one, two)[0, 1] == pytest.approx(float(alike), abs=4 / np.sqrt(400))
    assert stats.kstest(one, "uniform").pvalue > 0.001


def test_few_males_in_the_history_drift_as_wright_says():
    assert parse(SMALL | {"history.male_share": 0.1}).history.effective_sizes[::20] == [144, 300]


def test_only_the_common_loci_are_kept_with_their_alleles():
    changes = {"history.snp_frequencies": "random", "history.qtl_frequencies": "random"}
    genome, haplotypes = history(changes)
    p = frequencies(haplotypes, genome.columns)
    common = (p > 0.2) & (p < 0.8)
    kept, thinned = history(changes | {"history.kept_maf": 0.2, "history.kept_qtl": 20})
    loci = np.searchsorted(genome.places, kept.morgans + kept.chromosome * (genome.morgans.max() + 1))
    assert (kept.snps, kept.qtl) == ((common & ~genome.is_qtl).sum(), 20) and common[loci].all()
    after, before = (bits.unpack(words, 64 * words.shape[1]) for words in (thinned, haplotypes))
    assert np.array_equal(after[:, kept.columns], before[:, genome.columns[loci]])
    with pytest.raises(InputError, match=r"history\.kept_snps"):
        history(changes | {"history.kept_maf": 0.2, "history.kept_snps": 399})


def test_litter_sizes_have_their_probabilities():
    plan = BreedingDesign(dams=4000, litter_size=2, other_litters=[(0, 0.1), (5, 0.3)])
    sizes, counts = np.unique(mating.litter_sizes(plan, np.random.default_rng(1)), return_counts=True)
    assert sizes.tolist() == [0, 2, 5] and plan.born == 10_800
    assert stats.chisquare(counts, [400, 2400, 1200]).pvalue > 0.001


def test_sex_ratios():
    dams, rng = np.repeat(np.arange(500), 6), np.random.default_rng(2)
    chance, exact, in_litter = (
        mating.males(BreedingDesign(male_share=0.25, sexes=kind), dams, rng).reshape(500, 6)
        for kind in ("random", "exact", "exact_in_litter")
    )
    assert stats.binomtest(int(chance.sum()), 3000, 0.25).pvalue > 0.001
    assert exact.sum() == in_litter.sum() == 750
    assert set(in_litter.sum(axis=1)) == {1, 2} < set(exact.sum(axis=1))
    assert stats.chisquare(in_litter.sum(axis=0)).pvalue > 0.001


def pairs(design, merit=None, relationships=None, sires=3, dams=6, litter=1):
    plan, rng = BreedingDesign(sires=sires, dams=dams, mating=design), np.random.default_rng(3)
    return mating.parents_of_young(plan, np.full(dams, litter), merit, lambda: relationships, rng)


@pytest.mark.parametrize(("design", "best"), [("min_inbreeding", min), ("max_inbreeding", max)])
def test_planned_inbreeding_is_the_best_of_all_pairings(design, best):
    a = np.random.default_rng(4).random((9, 9))
    sires, dams = pairs(design, relationships=a + a.T)
    every = [(a + a.T)[list(mates), dams].sum() for mates in permutations([0, 0, 1, 1, 2, 2])]
    assert (a + a.T)[sires, dams].sum() == pytest.approx(best(every))


def test_assortative_mating_pairs_by_rank():
    merit = np.array([5.0, 9, 1, 6, 2, 3, 1, 5, 4])
    assert pairs("like", merit)[0].tolist() == [1, 2, 0, 2, 1, 0]
    assert pairs("unlike", merit)[0].tolist() == [2, 1, 0, 1, 2, 0]


def test_gametes_unite_at_random():
    sires, dams = pairs("gametes", litter=300)
    assert stats.chisquare(np.bincount(6 * sires + dams - 3, minlength=18)).pvalue > 0.001
    assert np.bincount(dams)[3:].std() > 0


def test_the_simulator_avoids_inbreeding_when_asked():
    f = {
        name: grow({"breeding.mating": name}).pedigree.inbreeding.mean()
        for name in ("min_inbreeding", "random")
    }
    assert f["min_inbreeding"] == 0 < f["random"]


def test_the_lowest_enter_and_the_oldest_leave():
    changes = {"breeding.direction": "low", "breeding.culling": "age", "breeding.dam_replacement": 0.5}
    animals = grow(changes | {"trait.lethal": False}).animals
    for generation in (1, 2, 3):
        young = animals[(animals["generation"] == generation) & ~animals["male"]]
        dams = animals.loc[list(parents(animals, generation + 1)[1])]
        assert dams["generation"].value_counts().to_dict() == {generation - 1: 50, generation: 50}
        assert set(young["liability"].nsmallest(50).index) <= set(dams.index)
        assert not dams["alive"].all()


def test_parents_can_leave_on_another_criterion():
    animals = grow({"breeding.culling": "tbv", "breeding.culled": "high"}).animals
    old, new = parents(animals, 2)[1], parents(animals, 3)[1]
    assert old - new == set(animals.loc[list(old), "tbv"].nlargest(25).index)


def test_males_without_records_are_neither_thresholded_nor_ranked_on_them():
    population = grow({"trait.recorded": "females", "breeding.generations": 3})
    animals, records = population.animals, population.dataset().records
    assert animals["liability"].isna().equals(animals["male"]) and animals["alive"][animals["male"]].all()
    assert records["id"].astype(int).tolist() == (1 + animals.index[110:][~animals["male"][110:]]).tolist()
    assert records.groupby("generation")["y"].mean().to_numpy() == pytest.approx(0.8, abs=0.01)
    rows = np.flatnonzero(~animals["male"])
    y, a = animals["liability"].to_numpy()[rows], population.pedigree.block(np.arange(710))[:, rows]
    inverse = np.linalg.inv(0.3 * a[rows] + 0.7 * np.eye(len(rows)))
    expected = 0.3 * a @ inverse @ (y - (inverse @ y).sum() / inverse.sum())
    assert liability_blup(population)["ebv"].to_numpy() == pytest.approx(expected, abs=1e-4)


def test_the_variance_sets_only_the_unit():
    changes = {"trait.polygenic": 0.5, "breeding.selection": "ebv"}
    plain, scaled = grow(changes), grow(changes | {"trait.variance": 400})
    assert scaled.animals["liability"].to_numpy() == pytest.approx(20 * plain.animals["liability"].to_numpy())
    assert scaled.truth()["tbv_probit"].to_numpy() == pytest.approx(plain.truth()["tbv_probit"].to_numpy())


def test_the_polygene_segregates_less_in_inbred_parents():
    changes = {
        "breeding.sires": 1,
        "breeding.dams": 2,
        "breeding.litter_size": 200,
        "breeding.generations": 10,
    }
    changes |= {"breeding.sire_replacement": 1, "breeding.dam_replacement": 1, "genome.min_segregating": 0}
    population = grow(changes | {"trait.polygenic": 1, "genome.qtl": 0})
    animals, pedigree = population.animals[3:], population.pedigree
    tbv = population.animals["tbv"].to_numpy()
    sampling = animals["tbv"] - (tbv[animals["sire"]] + tbv[animals["dam"]]) / 2
    assert pedigree.mendelian[-1] < 0.2
    assert np.mean(sampling**2 / pedigree.mendelian[3:]) == pytest.approx(0.3, rel=4 * np.sqrt(2 / 4000))


def test_the_trait_is_scaled_in_the_last_historical_generation():
    changes = {"trait.base": "history", "trait.polygenic": 0.25, "breeding.sires": 100, "breeding.dams": 200}
    founders = grow(changes | {"breeding.generations": 0}).animals  # all of that generation
    qtl = founders["tbv"] - founders["polygene"]
    assert (qtl.mean(), qtl.var(ddof=0)) == pytest.approx((0, 0.225))
    assert founders["polygene"].var() == pytest.approx(0.075, rel=4 * np.sqrt(2 / 300))


def test_founders_come_from_earlier_populations_with_their_values_and_kinship():
    lines = all_lines(CROSS | {"breeding.genotyped": [0, 4]})
    up, down, cross = (lines[name].population for name in ("up", "down", "p1"))
    assert up.animals["tbv"][-120:].mean() > 0 > down.animals["tbv"][-120:].mean()
    best = up.animals.query("generation == 3 and male").nlargest(10, "tbv")
    worst = (
        down.animals.assign(ebv=liability_blup(down)["ebv"])
        .query("generation == 2 and not male")
        .nsmallest(25, "ebv")
    )
    carried = ["number", "male", "tbv", "polygene", "liability", "homozygosity"]
    pd.testing.assert_frame_equal(
        cross.animals[carried][:35], pd.concat([best, worst], ignore_index=True)[carried]
    )
    assert cross.animals["number"][35:50].isin(up.animals.query("generation == 3")["number"]).all()
    assert np.array_equal(
        cross.panel.paternal[:10], up.panel.paternal[np.searchsorted(up.panel.rows, best.index)]
    )

    row_in_up = pd.Series(up.animals.index, up.animals["number"])
    young = cross.animals.query("generation == 1 and dam >= 35")
    sires, dams = (row_in_up[cross.animals["number"][young[side]]].to_numpy() for side in ("sire", "dam"))
    kinship = up.pedigree.block(np.arange(len(up.animals)))[sires, dams] / 2
    assert kinship.max() > 0
    assert lines["p1"].herdbook.inbreeding(young["number"].to_numpy()) == pytest.approx(kinship)


def test_a_population_is_the_same_whichever_others_are_bred():
    assert [plan.name for plan in parse(SMALL | CROSS).plans(everyone=False)] == ["up", "down", "p1"]
    alone, together = grow(CROSS).animals, all_lines(CROSS)["p1"].population.animals
    pd.testing.assert_frame_equal(
        alone.drop(columns="number"), together.drop(columns="number"), check_exact=True
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"trait.base": "founders"}, "need trait.base"),
        ({"breeding.name": "UP"}, "names another population"),
        ({"breeding.dams": 20}, "females must add up to 20"),
        ({"breeding.dams": 200}, "needs 175 females, but generation 3 of up has only"),
        ({"populations": []}, "no population up"),
        (
            {"breeding.founders": [{"sex": "male", "population": "p1", "generation": 0}]},
            "descends from itself",
        ),
        ({"breeding.founders": [{"sex": "male", "population": "up", "generation": 4}]}, "from 0 to 3"),
        ({"history.last_male_share": 0.01}, "population up: the founders are 5 males"),
        ({"breeding.other_litters": [[3, 0.6], [4, 0.6]]}, "more than 1"),
        ({"breeding.male_share": 0.01}, "sire_replacement: too few candidates"),
        ({"breeding.genotyped": [1]}, "must count breeding.genotyped"),
        ({"genome.qtl": 0}, "genome.qtl can be 0 only"),
        ({"genome.snp_layout": [{"loci": 5}]}, "must cover the 3 chromosomes"),
        ({"genome.qtl_layout": [{"chromosomes": 3, "loci": 1, "positions": [5]}]}, "one position for each"),
    ],
)
def test_an_impossible_design_names_its_setting(changes, message):
    with pytest.raises(InputError, match=message):
        all_lines(CROSS | changes)
