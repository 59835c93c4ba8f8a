import numpy as np
import pandas as pd
import pytest

from simlib.dataset import Dataset
from simlib.genetics.genotypes import Genotypes
from simlib.genetics.pedigree import Pedigree
from simlib.genetics.single_step import SingleStep
from simlib.models.engine import fit_dataset
from simlib.models.spec import Genomic, Model, Trait
from simlib.models.two_stage import deregress, pseudo_records, saatchi_accuracy
from simlib.validation.approximate_reliability import misztal_reliabilities

TRIO = Pedigree(np.array(["s", "d", "a"], object), np.array([-1, -1, 0]), np.array([-1, -1, 1]))


def test_garricks_example():
    own = deregress(TRIO, np.array([10.0, 2, 15]), np.array([0.97, 0.36, 0.68]), heritability=0.25)
    assert (own.value[2], own.reliability[2], own.weight[2]) == pytest.approx(
        (25.638, 0.6285, 2.7498), rel=1e-4
    )
    assert own.value[:2] == pytest.approx([10 / 0.97, 2 / 0.36])


@pytest.mark.parametrize(("dam", "grandsire"), [(1, False), (1, True), (-1, False)])
def test_deregression_gives_back_the_record_whichever_parents_are_known(dam, grandsire):
    pedigree = Pedigree(TRIO.ids, TRIO.sire, np.array([-1, -1, dam]), maternal_grandsires=grandsire)
    information = np.array([2.0, 999, 0.3])  # the method takes the two parents' errors as independent
    errors = np.linalg.inv(np.diag(information) + pedigree.inverse.toarray())
    own = deregress(pedigree, errors @ (information * [1, -2, 7]), 1 - np.diag(errors))
    assert (own.value[2], own.reliability[2]) == pytest.approx((7, 0.3 / 1.3), rel=1e-3)


def test_an_animal_with_only_its_parent_average_has_no_deregressed_value():
    assert np.isnan(deregress(TRIO, np.array([10.0, 2, 6]), np.array([0.8, 0.4, 0.3])).value[2])


@pytest.fixture(scope="module")
def unrelated_sires():
    """Sixty genotyped sires, the last without daughters, and their pedigree evaluation."""
    rng, ids = np.random.default_rng(3), np.arange(60).astype(str).astype(object)
    genotypes = Genotypes.from_counts(ids, np.arange(150).astype(str), rng.binomial(2, 0.4, (60, 150)))
    records = pd.DataFrame({"sire": np.repeat(ids[:59], rng.integers(3, 40, 59))})
    data = Dataset(records.assign(y=rng.normal(size=len(records))), Pedigree.unrelated(ids), genotypes)
    variances = {"genetic": (0.1,), "residual": (1.0,)}
    model = Model("sire", (Trait("y"),), sire_model=True, variances=variances, genomic=Genomic(tune=False))
    return data, model, fit_dataset(data.without_genotypes(), model)


def test_pseudo_records(unrelated_sires):
    data, _, first = unrelated_sires
    ebv, reliability = (first.breeding_values[name].to_numpy()[:59] for name in ("ebv", "reliability"))
    plain, weighted, own = (
        pseudo_records(data, "sire", first, kind) for kind in ("ebv", "weighted", "deregressed")
    )
    assert plain["y"].to_numpy() == pytest.approx(ebv) and (plain["weight"] == 1).all()
    assert weighted["weight"].to_numpy() == pytest.approx(
        1 / (1 - reliability) / np.mean(1 / (1 - reliability))
    )
    assert own["y"].to_numpy() == pytest.approx(ebv / reliability)


def test_saatchis_accuracy_is_free_of_the_noise_in_deregressed_values():
    truth, error, noise = np.random.default_rng(1).normal(0, 2, (3, 100_000))
    accuracy = saatchi_accuracy(truth + 2 * noise, 0.3 * (truth + error), 4)
    assert accuracy == pytest.approx(0.5**0.5, abs=0.02)


def test_misztal_follows_the_papers_steps_and_is_near_the_exact_value(unrelated_sires):
    data, model, first = unrelated_sires
    reliability = first.breeding_values["reliability"].to_numpy()
    h = SingleStep(data.pedigree, data.genotypes, tune=False)
    q = np.diag(10 * (1 / (1 - reliability) - 1)) + 10 * np.linalg.inv(h.blended())
    found = misztal_reliabilities(h, reliability)
    assert found == pytest.approx(1 - 10 * np.diag(np.linalg.inv(q)))
    exact = 1 - (fit_dataset(data, model).breeding_values["sd"] / 2) ** 2 / 0.1
    assert np.abs(found - exact).max() < 0.05
    assert misztal_reliabilities(SingleStep(data.pedigree, data.genotypes, blend=1), reliability) == (
        pytest.approx(reliability, abs=1e-9)
    )
