from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import stats

from simlib.dataset import Dataset
from simlib.errors import ConvergenceError, InputError
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.genetics.pedigree import Pedigree
from simlib.inference.bayesa.fit import fit_bayesa
from simlib.inference.bayesa.markers import Markers, fill_normals
from simlib.inference.bayesa.sampler import BayesA
from simlib.inference.bayesa.terms import LIABILITY_PRIOR_SD, FixedBlock, Priors
from simlib.inference.mcmc import chains
from simlib.models.design import Design
from simlib.models.engine import fit_dataset
from simlib.models.spec import Chains, Model, Prior, Regression, Trait
from tests.models.bayesa_twin import gibbs

A, B, SICK = Trait("a"), Trait("b"), Trait("sick", "binary")
QUICK = Model("id", (A,), chains=Chains(effective_size=100))


def simulate(animals=50, snps=11, records=160, missing=0.05, correlation=0.6):
    """The last five animals have no record. Returns the data, centred genotypes and true values."""
    rng = np.random.default_rng(7)
    counts = rng.binomial(2, rng.uniform(0.1, 0.9, snps), (animals, snps))
    counts[rng.random(counts.shape) < missing] = MISSING
    ids = np.array([f"x{i}" for i in range(animals)], object)
    genotypes = Genotypes.from_counts(ids, np.arange(snps).astype(str), counts)
    z = np.where(counts == MISSING, 0, counts - 2 * genotypes.frequencies)
    truth = z @ rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], snps)
    truth *= 0.7 / truth.std(axis=0)
    animal, herd, sex = (
        np.arange(records) % (animals - 5),
        rng.integers(8, size=records),
        rng.integers(2, size=records),
    )
    age = rng.normal(size=records)
    y = truth[animal] + rng.normal(0, 0.5, (8, 2))[herd] + (0.5 * sex + 0.3 * age)[:, None]
    y += rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], records)
    table = pd.DataFrame({"id": ids[animal], "herd": herd, "sex": sex, "age": (age - age.mean()) / age.std()})
    table = table.assign(
        a=y[:, 0], b=10 + 3 * y[:, 1], sick=1.0 * (y[:, 0] > 0.5), w=rng.uniform(0.3, 3, records)
    )
    return Dataset(table, genotypes=genotypes), z, truth


@pytest.mark.parametrize(
    ("traits", "weight", "priors"),
    [
        ((A,), "w", {}),
        ((SICK,), None, {}),
        ((A, B), "w", {}),
        ((A, B), None, {"marker": Prior(4, (0.02, 0.01, 0.3))}),
        ((SICK, B), None, {}),
    ],
)
def test_matches_the_slow_twin(traits, weight, priors):
    data, z, _ = simulate()
    records, t = data.records, len(traits)
    if t == 2:
        records.loc[:14, "b"] = records.loc[150:, traits[0].name] = np.nan
    plan = Chains(chains=32, rounds=500)
    model = Model("id", traits, ("sex",), ("age",), ("herd",), weight, priors=priors, chains=plan)
    fit = fit_bayesa(data, model)

    design = Design(data, model)
    blocks = [FixedBlock(design, k) for k in range(t)]
    spreads = Priors.of(design, blocks, (z**2).sum(axis=1))
    x, herds = np.column_stack([np.eye(2)[records["sex"]], records["age"]]), np.eye(8)[records["herd"]]
    arrays = design.y, design.weights, x, z[design.animals], herds
    twin = gibbs(*arrays, traits[0] is SICK, spreads, LIABILITY_PRIOR_SD, 3000, np.random.default_rng(1))
    values, upper = z @ twin["effects"], np.triu_indices(t)

    def same(mean, sd, draws):
        draws = draws.reshape(len(draws), -1).T
        draws, mean, sd = (np.asarray(array)[draws.std(axis=1) > 0] for array in (draws, mean, sd))
        if len(draws):
            size = 1 / (
                1 / array_stats.ess(draws[:, None], method="mean")
                + 1 / fit.diagnostics["effective_size"].min()
            )
            assert np.abs((mean - draws.mean(axis=1)) / sd * np.sqrt(size)).max() < 4
            assert np.abs((sd / draws.std(axis=1) - 1) * np.sqrt(size)).max() < 8  # variances have long tails

    same(fit.markers.effects.T.ravel(), fit.markers.sd.T.ravel(), twin["effects"].mT)
    same(fit.breeding_values["ebv"], fit.breeding_values["sd"], values.mT)
    same(
        fit.effects["estimate"], fit.effects["sd"], np.concatenate([twin["fixed"], twin["herds"]], axis=1).mT
    )
    twin["genetic"] = values.mT @ values / 49
    names = [f"{traits[0].name} {{}}", f"{traits[0].name}:b {{}}_covariance", "b {}"][: 2 * t - 1]
    for component in ("genetic", "herd", "residual"):
        sd = [fit.traces.get(name.format(component), np.zeros(1)).std() for name in names]
        same(fit.covariances[component], sd, twin[component][:, *upper])


def test_recovers_a_genetic_correlation_with_more_snp_than_animals():
    data, _, truth = simulate(animals=600, snps=900, records=2400, missing=0)
    fit = fit_bayesa(data, replace(QUICK, traits=(A, B), fixed=("herd", "sex"), covariates=("age",)))
    trace = fit.traces["a:b genetic_correlation"]
    assert trace.std() < 0.04
    assert abs(trace.mean() - np.corrcoef(truth.T)[0, 1]) < 3 * trace.std()
    assert fit.covariances["genetic"][::2] == pytest.approx((0.49, 9 * 0.49), rel=0.2)


@pytest.mark.parametrize(("animals", "missing"), [(9, 0), (700, 0), (700, 0.1)])
def test_codes_multiply_as_the_genotypes_do(animals, missing):
    data, z, _ = simulate(animals, 23, missing=missing)
    rng, recorded = np.random.default_rng(1), np.arange(2, animals)
    weights = rng.uniform(1, 2, len(recorded))
    markers = Markers(data.genotypes, recorded, weights)
    effects = rng.normal(size=(1, markers.size, 8)).astype(np.float32)
    expected = (z - np.average(z[recorded], axis=0, weights=weights)) @ effects[0, markers.place]
    assert markers.times(effects, markers.codes) == pytest.approx(expected[2:].T, abs=1e-4)
    assert markers.times(effects, markers.other_codes) == pytest.approx(expected[:2].T, abs=1e-4)
    assert markers.squares == pytest.approx((z**2).sum(axis=1), rel=1e-5)


def test_normals_are_normal_and_independent():
    normals = np.empty((25_000, 2, 2), np.float32)
    fill_normals(np.random.default_rng(1), normals)
    flat = normals.ravel().astype(float)
    assert stats.kstest(flat, "norm").pvalue > 0.001
    assert abs(np.corrcoef(flat[:16384] ** 2, flat[16384:32768] ** 2)[0, 1]) < 0.03


def test_units_do_not_matter_and_a_sire_model_doubles():
    data, z, _ = simulate()
    model = replace(QUICK, covariates=("age",), variances={"genetic": (0.5,)}, chains=Chains(rounds=300))
    fit = fit_bayesa(data, model)
    assert z @ fit.markers.effects.T.ravel() == pytest.approx(fit.ebv[:, 0], abs=1e-4)
    moved = replace(
        data, records=data.records.assign(a=1e9 + 1e4 * data.records["a"], age=2000 + data.records["age"])
    )
    other = fit_bayesa(moved, replace(model, sire_model=True, variances={"genetic": (0.5e8,)}))
    assert other.ebv == pytest.approx(2e4 * fit.ebv, abs=5)
    assert z @ other.markers.effects.T.ravel() == pytest.approx(other.ebv[:, 0], abs=1)
    assert other.predict(moved.records) == pytest.approx(1e9 + 1e4 * fit.predict(data.records), abs=5)
    assert fit.predict(data.records).mean() == pytest.approx(data.records["a"].mean(), abs=0.02)


def test_relatives_without_genotypes_get_parent_averages_and_focal_draws():
    data, _, _ = simulate()
    parents = np.full((2, 51), -1)
    parents[:, -1] = 0, 1
    pedigree = Pedigree(np.append(data.genotypes.ids, "calf"), *parents)
    records = pd.concat([data.records, data.records[:1].assign(id="calf")])
    focal = np.array(["calf", "x3"], object)
    model = replace(QUICK, chains=Chains())
    fit = fit_dataset(
        Dataset(records, pedigree, data.genotypes),
        replace(model, method="bayesa"),
        focal=focal,
        base=focal[1:],
    )
    assert fit.ebv[-1] == pytest.approx(fit.ebv[:2].mean())
    assert "cannot use the 1 records" in " ".join(fit.notes)
    table = fit.breeding_values.set_index("id").loc[focal]
    assert fit.focal[0].values.mean(axis=0) == pytest.approx(table["ebv"], abs=0.06)
    assert fit.focal[0].values.std(axis=0) == pytest.approx(table["sd"], rel=0.1)
    assert np.array_equal(fit.focal[0].base, fit.focal[0].values[:, 1])
    assert table["reliability"]["calf"] < 0.5 < table["reliability"]["x3"]


def test_a_level_whose_records_are_all_alike_stays_finite():
    data, _, _ = simulate()
    data.records.loc[data.records["herd"] == 0, "sick"] = 0
    fit = fit_bayesa(data, replace(QUICK, traits=(SICK,), fixed=("herd",)))
    assert -3 * LIABILITY_PRIOR_SD < fit.effects["estimate"][0] < -1
    assert fit.predict(data.records).mean() == pytest.approx(data.records["sick"].mean(), abs=0.03)


def test_resumes_exactly(tmp_path, monkeypatch):
    data, model, path = (
        simulate()[0],
        replace(QUICK, traits=(SICK, B), random=("herd",)),
        tmp_path / "chain.npz",
    )
    step = BayesA.step

    def dying(self, state, rng, warming):
        if state["counts"][1] == 70:
            raise KeyboardInterrupt
        return step(self, state, rng, warming)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(chains, "CHECKPOINT_SECONDS", 0)
        patch.setattr(BayesA, "step", dying)
        fit_bayesa(data, model, checkpoint=path)
    assert path.exists()
    resumed, unbroken = fit_bayesa(data, model, checkpoint=path).markers, fit_bayesa(data, model).markers
    assert (resumed.effects == unbroken.effects).all() and (resumed.sd == unbroken.sd).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"traits": (Trait("sick", "ordinal"),)}, "cannot fit an ordinal trait"),
        ({"traits": (A, B, SICK)}, "cannot fit more than two traits"),
        ({"maternal": "dam"}, "cannot fit a maternal effect"),
        ({"regression": Regression("age")}, "cannot fit a random regression"),
        ({"priors": {"genetic": Prior(4, (1,))}}, "no prior 'genetic'"),
        ({"priors": {"marker": Prior(4, (1, 0, 1))}}, "one number"),
        ({"variances": {"marker": (0,)}}, "must be positive"),
        ({"covariates": ("a_again",)}, "explain every record"),
    ],
)
def test_refusals(change, message):
    data = simulate()[0]
    data.records["a_again"] = data.records["a"]
    with pytest.raises(InputError, match=message):
        fit_bayesa(data, replace(QUICK, **change))


def test_needs_genotypes_and_mixed_chains():
    with pytest.raises(InputError, match="needs genotypes"):
        fit_bayesa(simulate()[0].without_genotypes(), QUICK)
    with pytest.raises(ConvergenceError):
        fit_bayesa(simulate()[0], replace(QUICK, chains=Chains(effective_size=10_000, max_rounds=100)))
