import numpy as np
import pandas as pd
import pytest
from scipy import stats

from simlib.errors import InputError
from simlib.genetics import bits
from simlib.runner import replicate
from simlib.runner.parsing import parse
from simlib.simulation.genome import Genome
from simlib.simulation.qtl import Architecture, draw_effects
from simlib.simulation.selection import liability_blup
from simlib.simulation.trait_design import DefaultTrait

SMALL = {
    "genome.karyotype": [100, 50, 50],
    "genome.snps": 400,
    "genome.qtl": 150,
    "history.sizes": [[0, 400], [20, 300]],
    "trait.incidence": 0.2,
    "breeding.sires": 10,
    "breeding.dams": 100,
    "breeding.litter_size": 2,
    "breeding.generations": 4,
    "breeding.selection": "phenotype",
    "genotyping.generations": 2,
}


def grow(changes=None, number=1):
    settings = parse(SMALL | (changes or {}))
    return replicate.breeding(settings, number, *replicate.history(settings, number))


def parents(animals, generation):
    young = animals[animals["generation"] == generation]
    return set(young["sire"]), set(young["dam"])


def test_breeding_values_are_sums_of_effects_scaled_in_the_founders():
    rng = np.random.default_rng(1)
    alleles, columns = rng.integers(2, size=(60, 300)), 70 + np.sort(rng.choice(230, 131, replace=False))
    trait = Architecture.scaled(bits.pack(alleles), columns, rng.normal(size=(131, 1)), np.array([[0.4]]))
    sums = (alleles[0::2] + alleles[1::2])[:, columns] @ trait.effects
    assert trait.breeding_values(bits.pack(alleles)) == pytest.approx(sums - sums.mean())
    assert sums.var() == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("name", "sizes"), [("gamma", stats.gamma(0.4)), ("normal", stats.halfnorm), ("uniform", stats.uniform)]
)
def test_effects_have_their_distribution_and_random_signs(name, sizes):
    rng = np.random.default_rng(2)
    effects = draw_effects(Genome.random([1], 0, 4000, rng), DefaultTrait(effects=name), rng)
    assert stats.kstest(np.abs(effects), sizes.cdf).pvalue > 0.001
    assert abs(np.sign(effects).sum()) < 4 * np.sqrt(4000)


def test_the_lowest_liabilities_die_and_never_breed():
    animals = grow({"breeding.selection": "random"}).animals
    assert len(animals) == 110 + 4 * 200
    for _, born in animals[110:].groupby("generation"):
        dead = born[~born["alive"]]
        assert len(dead) == 40
        assert dead["liability"].max() < born[born["alive"]]["liability"].min()
        assert born["sire"].value_counts().tolist() == [20] * 10
    sires, dams = (animals.loc[animals[side][110:]] for side in ("sire", "dam"))
    assert sires["alive"].all() and dams["alive"].all()
    assert sires["male"].all() and not dams["male"].any()
    assert np.var(animals["liability"] - animals["tbv"]) == pytest.approx(0.7, rel=4 * np.sqrt(2 / 910))


@pytest.mark.parametrize(("rounding", "new_sires"), [("up", 3), ("down", 2)])
@pytest.mark.parametrize(("criterion", "column"), [("phenotype", "liability"), ("tbv", "tbv")])
def test_the_best_young_survivors_replace_the_worst_parents(rounding, new_sires, criterion, column):
    animals = grow({"breeding.round_half": rounding, "breeding.selection": criterion}).animals
    for generation in (1, 2, 3):
        young = animals[(animals["generation"] == generation) & animals["alive"]]
        herds = parents(animals, generation), parents(animals, generation + 1)
        for old, new, male, count in zip(*herds, (True, False), (new_sires, 25), strict=True):
            assert new - old == set(young[young["male"] == male][column].nlargest(count).index)
            assert old - new == set(animals.loc[list(old), column].nsmallest(count).index)


def test_the_blup_for_selection_solves_the_dense_equations():
    population = grow({"breeding.generations": 2})
    y, a = population.animals["liability"].to_numpy(), population.pedigree.block(np.arange(510))
    inverse = np.linalg.inv(0.3 * a + 0.7 * np.eye(510))
    expected = 0.3 * a @ inverse @ (y - (inverse @ y).sum() / inverse.sum())
    assert liability_blup(population)["ebv"].to_numpy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("criterion", ["ebv", "tm", "tmg"])
def test_selection_on_ebv_raises_the_true_values(criterion):
    def gain(selection, number):
        changes = {"breeding.selection": selection, "genotyping.generations": 4, "trait.incidence": 0.4}
        return grow(changes, number).animals["tbv"][-200:].mean()

    gains = [gain(criterion, number) - gain("random", number) for number in range(1, 7)]
    assert stats.ttest_1samp(gains, 0, alternative="greater").pvalue < 0.02


def test_genotypes_change_the_parents_under_tmg_only_once_they_exist():
    tm, tmg = (grow({"breeding.selection": name}).animals for name in ("tm", "tmg"))
    assert parents(tm, 3) == parents(tmg, 3)
    assert parents(tm, 4) != parents(tmg, 4)


def test_a_population_needs_no_snp():
    population = grow({"genome.snps": 0, "genotyping.generations": 0})
    assert population.dataset().genotypes is None
    assert population.animals["tbv"][:110].var(ddof=0) == pytest.approx(0.3)


def test_genotypes_are_mendelian():
    population = grow({"genotyping.generations": 5})
    counts, animals = population.dataset().genotypes.counts(), population.animals
    for side, plane in (("sire", population.panel.paternal), ("dam", population.panel.maternal)):
        parent, passed = counts[animals[side][110:]], bits.unpack(plane, 400)[110:]
        assert np.array_equal(2 * passed[parent != 1], parent[parent != 1])
    assert animals["homozygosity"].to_numpy() == pytest.approx((counts != 1).mean(axis=1))


def test_who_is_genotyped_does_not_alter_the_animals():
    everyone = grow()
    animals, young = everyone.animals, np.arange(510, 910)
    assert np.array_equal(everyone.panel.rows, young)
    survivors = grow({"genotyping.who": "survivors"})
    assert np.array_equal(survivors.panel.rows, young[animals["alive"][young]])
    sample = grow({"genotyping.per_generation": 50})
    assert len(sample.panel.rows) == 100 and not animals["alive"][sample.panel.rows].all()
    assert np.array_equal(sample.panel.paternal, everyone.panel.paternal[sample.panel.rows - 510])
    selected = grow({"genotyping.who": "selected", "genotyping.per_generation": 50})
    chosen = animals.loc[selected.panel.rows]
    assert chosen["generation"].value_counts().tolist() == [50, 50] and chosen["alive"].all()
    assert {row for row in set.union(*parents(animals, 4)) if row >= 510} <= set(chosen.index)
    assert chosen["liability"].min() > animals["liability"][young].quantile(0.3)
    for other in (survivors, sample, selected, grow({"genotyping.generations": 0})):
        pd.testing.assert_frame_equal(other.animals, animals)


@pytest.mark.parametrize("criterion", ["ebv", "tmg"])
def test_one_and_two_threads_give_the_same_population(monkeypatch, criterion):
    populations = []
    for count in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", count)
        populations.append(grow({"breeding.selection": criterion}))
    one, two = populations
    pd.testing.assert_frame_equal(one.animals, two.animals, check_exact=True)
    assert np.array_equal(one.panel.paternal, two.panel.paternal)


@pytest.mark.parametrize(
    ("changes", "setting"),
    [
        ({"breeding.dam_replacement": 1}, "breeding.dam_replacement"),
        ({"history.sizes": [[0, 5], [50, 5], [51, 300]]}, "genome.min_segregating"),
        (
            {
                "history.sizes": [[0, 2], [300, 2], [301, 300]],
                "history.mutation_rate": 0,
                "genome.min_segregating": 0,
            },
            "genome.qtl",
        ),
    ],
)
def test_a_design_that_fails_midway_names_its_setting(changes, setting):
    with pytest.raises(InputError, match=setting):
        grow(changes)
