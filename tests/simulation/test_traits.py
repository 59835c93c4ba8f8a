"""Several traits against theory, and their recovery by the engine."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simlib
from simlib.errors import InputError
from simlib.runner.scenarios import load_study

BASE = {"genome": {"karyotype": [100] * 20, "snps": 0, "qtl": 600}, "history.sizes": [[0, 4400]]}
STUDY = BASE | {
    "traits": {
        "weight": {"kind": "linear", "mean": 50, "variance": 25, "heritability": 0.3}
        | {"maternal": 0.15, "litter": 0.1, "herd": 0.1},
        "ease": {
            "kind": "ordinal",
            "shares": [0.2, 0.3, 0.5],
            "heritability": 0.2,
            "litter": 0.15,
            "herd": 0.2,
        },
        "health": {"kind": "binary", "incidence": 0.3, "heritability": 0.4},
    },
    "correlations": {
        "genetic": {"weight:ease": -0.4, "health:weight": 0.5, "weight:weight_maternal": -0.3},
        "residual": {"weight:health": 0.3, "ease:health": -0.2},
        "litter": {"weight:ease": 0.6},
        "herd": {"weight:ease": -0.5},
    },
}
MERITS = ["tbv_weight", "tbv_ease", "tbv_health", "tbv_weight_maternal"]
# Worked out by hand from the shares above.
GENETIC = np.array(
    [[7.5, -0.4899, 0.8660, -1.5910], [-0.4899, 0.2, 0, 0], [0.8660, 0, 0.4, 0], [-1.5910, 0, 0, 3.75]]
)
LITTER = np.array([[2.5, 0.3674, 0], [0.3674, 0.15, 0], [0, 0, 0]])
HERD = np.array([[2.5, -0.3536, 0], [-0.3536, 0.2, 0], [0, 0, 0]])
RESIDUAL = np.array([[10.341, 0, 0.7473], [0, 0.45, -0.1039], [0.7473, -0.1039, 0.6]])


def assert_covariance(values, expected, df=None):
    """Within four of Wishart's standard errors."""
    errors = np.sqrt((np.outer(*2 * [np.diag(expected)]) + expected**2) / (df or len(values)))
    assert (np.abs(values.T @ values / (df or len(values)) - expected) <= 4 * errors).all()


def one_generation(**settings):
    scheme = simlib.scheme(STUDY, settings=settings)
    scheme.record(scheme.mate(scheme.founders(sires=400, dams=4000), 6, herds=1000))
    return scheme


@pytest.fixture(scope="module")
def bred():
    return one_generation()


@pytest.mark.parametrize("polygenic", [0, 0.5])
def test_genetic_covariances_hold_in_the_founders_and_halve_within_families(bred, polygenic):
    animals = (one_generation(**{"trait.polygenic": polygenic}) if polygenic else bred).population().animals
    tbv, young = animals[MERITS].to_numpy(), animals[4400:]
    if not polygenic:
        assert np.cov(tbv[:4400].T, bias=True) == pytest.approx(GENETIC, abs=1e-4)
    assert_covariance(tbv[:4400], GENETIC)
    # The founders' chance linkage disequilibrium counts in their variance, so they limit the precision.
    sampling = tbv[4400:] - (tbv[young["sire"]] + tbv[young["dam"]]) / 2
    assert_covariance(sampling * np.sqrt(2000 / len(sampling)), GENETIC / 2, 2000)


def test_the_environment_has_its_residual_litter_and_herd_covariances(bred):
    animals = bred.population().animals
    young = animals[4400:]
    left = (
        young[["liability_weight", "liability_ease", "liability_health"]].to_numpy()
        - young[MERITS[:3]].to_numpy()
    )
    left[:, 0] -= 50 + animals["tbv_weight_maternal"].to_numpy()[young["dam"]]
    table = pd.DataFrame(left, young.index)
    litters, herds = (table.groupby(young[name]).transform("mean").to_numpy() for name in ("litter", "herd"))
    assert_covariance(left - litters, RESIDUAL, 4000 * 5)
    assert_covariance(litters - herds, RESIDUAL + 6 * LITTER, 1000 * 3)
    assert_covariance(herds, RESIDUAL + 6 * LITTER + 24 * HERD, 1000)


def test_fixed_thresholds_give_the_shares_in_the_first_generation(bred):
    records = bred.records
    shares = [*records["ease"].value_counts(normalize=True).sort_index(), (records["health"] == 0).mean()]
    assert shares == pytest.approx(
        [0.2, 0.3, 0.5, 0.3], abs=4 * 0.006
    )  # herds and sires make most of the error


def test_the_engine_recovers_the_covariances():
    scheme = simlib.scheme(STUDY)
    parents = scheme.founders(sires=100, dams=400)
    for _ in range(3):
        scheme.record(young := scheme.mate(parents, 5, herds=50))
        parents = scheme.select(young, sires=100, dams=400)
    terms = {"maternal": "dam@weight", "random": ["litter@weight", "herd@weight"], "fixed": "generation"}
    fit = simlib.fit(
        scheme.records, pedigree=scheme.pedigree, id="id", trait=["weight", "health:binary"], **terms
    )
    found = fit.variances.set_index(["trait", "component"])
    true = {
        ("weight", "genetic"): 7.5,
        ("weight", "maternal"): 3.75,
        ("weight", "litter"): 2.5,
        ("weight", "herd"): 2.5,
        ("weight", "residual"): 10.341,
        ("health", "genetic"): 0.4 / 0.6,
        ("weight:health", "genetic_correlation"): 0.5,
        ("weight:health", "residual_correlation"): 0.3,
        ("weight", "direct_maternal_correlation"): -0.3,
    }
    errors = (found.loc[list(true), "estimate"] - list(true.values())) / found.loc[list(true), "se"]
    assert errors.abs().max() < 3, found


def test_the_response_to_an_index_is_that_of_the_breeders_equation():
    traits = {
        "a": {"kind": "linear", "heritability": 0.4},
        "b": {"kind": "linear", "heritability": 0.2, "variance": 4},
    }
    study = BASE | {"traits": traits, "correlations": {"genetic": {"a:b": -0.5}, "residual": {"a:b": 0.3}}}
    breeding = {"sires": 200, "dams": 200, "litter_size": 10, "generations": 2, "selection": "phenotype"}
    breeding |= {"sire_replacement": 1, "dam_replacement": 1, "index": {"a": 1, "b": 0.75}}
    responses = []
    for number in range(1, 13):
        settings = {"breeding": breeding, "genotyping.generations": 0, "first_replicate": number}
        means = (
            simlib.simulate(study, settings=settings).truth.groupby("generation")[["tbv_a", "tbv_b"]].mean()
        )
        responses.append(means.loc[2] - means.loc[1])
    genetic, residual = np.array([[0.4, -0.2828], [-0.2828, 0.8]]), np.array([[0.6, 0.4157], [0.4157, 3.2]])
    weights, intensity = np.array([1, 0.75]), stats.norm.pdf(stats.norm.ppf(0.8)) / 0.2
    expected = intensity * genetic @ weights / np.sqrt(weights @ (genetic + residual) @ weights)
    assert (np.abs(np.mean(responses, axis=0) - expected) < 3.5 * stats.sem(responses)).all()
    assert (stats.sem(responses) < 0.1 * expected).all()


@pytest.mark.parametrize("threshold", ["fixed", "by_generation"])
def test_selection_lowers_the_incidence_only_under_a_fixed_threshold(threshold):
    scheme = simlib.scheme(BASE, settings={"trait.threshold": threshold, "trait.incidence": 0.3})
    parents = scheme.founders(sires=100, dams=1000)
    for _ in range(4):
        scheme.record(young := scheme.mate(parents, 8))
        parents = scheme.select(young, scheme.truth["liability"], sires=100, dams=1000)
    last = scheme.generations().iloc[-1]
    expected = stats.norm.cdf(stats.norm.ppf(0.3), last["response"], np.sqrt(0.7 + last["variance"]))
    assert expected < 0.05
    expected = expected if threshold == "fixed" else 0.3
    assert last["incidence"] == pytest.approx(expected, abs=4 * np.sqrt(expected / 8000))


def test_who_has_a_record():
    traits = {
        "yield": {"kind": "linear", "recorded": ["females", "survivors"]},
        "fillet": {"kind": "linear", "recorded": "sibs"},
        "semen": {"kind": "linear", "recorded": ["males", "candidates"]},
        "survival": {"kind": "binary", "incidence": 0.3, "lethal": True},
    }
    scheme = simlib.scheme(BASE | {"traits": traits})
    scheme.record(young := scheme.mate(scheme.founders(10, 50), 8, sibs=0.25))
    animals = scheme.animals.loc[young.ids]
    is_sib, has = animals["fillet"].notna(), animals.notna()
    assert (is_sib.groupby(animals["litter"]).sum() == 2).all()
    assert has["yield"].equals((animals["sex"] == "F") & (animals["survival"] == 1))
    assert has["semen"].equals((animals["sex"] == "M") & ~is_sib)
    assert animals["candidate"].equals((animals["survival"] == 1) & ~is_sib)
    with pytest.raises(InputError, match="cannot breed"):
        scheme.mate(young)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"traits.survivl.heritability": 0.2}, "traits.survivl.kind is missing"),
        ({"traits.growth.heritabilty": 0.2}, "did you mean traits.growth.heritability"),
        ({"trait.heritability": 0.2}, "not a setting of a study that lists traits"),
        ({"traits.growth.incidence": 0.2}, "no meaning for a linear trait"),
        ({"traits.growth.litter": 0.7}, "add up to more than 1"),
        ({"traits.growth.herd": 0.1}, "needs breeding.herds"),
        ({"traits.score": {"kind": "ordinal", "shares": [0.5, 0.6]}}, "must add up to 1"),
        ({"traits.litter.kind": "linear"}, "another meaning"),
        ({"correlations.genetic.growth:survival": 0.1}, "set twice"),
        ({"correlations.genetic.growth:survival_maternal": 0.9}, "not positive definite"),
        ({"correlations.residual.growth:fat": 0.1}, "two of survival, growth"),
        ({"breeding.index.fat": 1}, "can weigh only"),
        (
            {"breeding.sons_per_sire": 1, "breeding.sons_per_litter": 1, "breeding.sibs": 0.99},
            "too few candidates",
        ),
        ({"models.one-trait.trait": "growth:binary"}, "simulated as linear"),
        ({"models.one-trait.fixed": "year"}, "no column year"),
        ({"models.one-trait.blnd": 0.1}, "did you mean blend"),
        ({"models.one-trait.genotypes": True}, "needs genotypes"),
        ({"models.tm": {}}, "is none of"),
    ],
)
def test_a_setting_without_meaning_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        load_study("piglet-survival", changes)


@pytest.mark.parametrize(
    ("species", "count", "gigabases"), [("pig", 18, 2.27), ("sheep", 26, 2.47), ("salmon", 29, 2.5)]
)
def test_karyotypes(species, count, gigabases):
    lengths = load_study({"genome.karyotype": species}).scenarios[0].lengths
    assert (len(lengths), sum(lengths) / 1000) == (count, pytest.approx(gigabases, abs=0.006))
