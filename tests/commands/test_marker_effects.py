"""SNP effects and indirect predictions, against published cases and a simulated QTL."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import simlib
from simlib.errors import InputError
from simlib.inference import size
from simlib.inference.solvers import route
from tests import twins
from tests.nucleus import nucleus

pytestmark = pytest.mark.filterwarnings("ignore::simlib.io.log.InputWarning")
HERD = nucleus(2, size=240)
MODEL = {"pedigree": HERD.ungrouped, "genotypes": HERD.genotypes[300:], "id": "id", "fixed": "year"}


@pytest.mark.parametrize("case", ["mrode-snp-back-solve", "mrode-ssgblup-snp-effects"])
def test_mrodes_snp_effects_and_indirect_predictions(shared, case):
    folder = shared / "cases" / case
    options = {"id": "animal", "trait": "fat_dyd", "quality_control": False, "frequencies": "observed"}
    if (folder / "pedigree.csv").exists():
        options |= {"pedigree": folder / "pedigree.csv", "variance": {"genetic": 35.241, "residual": 245}}
    else:  # G + 0.01 I is 1.01 times a blend with the identity
        options |= {"blend": 0.01 / 1.01, "variance": {"genetic": 35.241 * 1.01, "residual": 245}}
    result = simlib.fit(folder / "records.csv", genotypes=folder / "genotypes.csv", **options)
    expected = dict(list(pd.read_csv(folder / "expected.csv", dtype={"level": str}).groupby("effect")))
    assert_allclose(result.marker_effects["effect"], expected["snp"]["recomputed"], atol=1e-6)
    assert_allclose(result.marker_effects["sd"], expected["snp"]["sd"], atol=1e-6)
    young = pd.read_csv(folder / "genotypes.csv").tail(6)
    predicted = result.predict(genotypes=young).breeding_values
    animals = expected["animal"].set_index("level")["recomputed"]
    assert_allclose(predicted["ebv"], animals[predicted["id"]], atol=1e-6)


def test_single_step_on_a_thousand_animals(shared):
    folder = shared / "data/renumf90-examples/ours-single-step"
    files = {"pedigree": folder / "pedigree.txt", "genotypes": folder / "genotypes.txt"}
    model = {"id": 1, "trait": 3, "fixed": 2, "variance": {"genetic": 40, "residual": 60}}
    result = simlib.fit(folder / "data.txt", **files, **model, frequencies="observed", auto_groups=False)
    expected = pd.read_csv(folder / "snp_effects.csv", dtype={"snp": str}).query("effect.fillna(0) != 0")
    assert list(result.marker_effects["snp"]) == list(expected["snp"])
    assert_allclose(
        result.marker_effects[["frequency", "effect"]], expected[["frequency", "effect"]], atol=1e-5
    )
    predicted = result.predict(genotypes=folder / "new_genotypes.txt").breeding_values.set_index("id")
    indirect = pd.read_csv(folder / "indirect.csv")
    assert len(predicted) == 40
    assert_allclose(predicted["ebv"][indirect["animal"]], indirect["total"], atol=1e-5)


def test_the_effects_are_those_of_a_model_that_fits_snp():
    records, _, genotypes = twins.frames(data := twins.flock(1, snps=40, genotyped=1))
    options = {"id": "id", "trait": "weight", "fixed": "generation", "quality_control": False}
    ours = simlib.fit(
        records, genotypes=genotypes, **options, blend=0, variance={"genetic": 0.5, "residual": 1}
    )
    calls = genotypes.set_index("id").to_numpy(float)
    p = calls.mean(axis=0) / 2
    z = genotypes.set_index("id").loc[records["id"]].to_numpy() - 2 * p
    x, prior = twins.incidences(data, "generation")[0], 0.5 / (2 * p @ (1 - p)) * np.eye(40)
    solutions, errors = twins.henderson(x, z, records["weight"].to_numpy(), prior, np.eye(len(z)))
    assert_allclose(ours.marker_effects["effect"], solutions[3:], atol=1e-4)
    assert_allclose(ours.marker_effects["sd"], np.sqrt(np.diag(errors))[3:], rtol=1e-3)


def test_every_route_gives_the_same_effects(monkeypatch):
    options = MODEL | {"trait": ["weight", "sick:binary"], "index": {"weight": 1, "sick": -2}}
    options |= {"variance": {"genetic": [0.6, 0.25, 0.5], "residual": [1, -0.3, 1]}}
    exact, sampled = (
        simlib.fit(HERD.records, **options, method=how).marker_effects for how in ("ep", "mcmc")
    )
    weight, sick, index = exact["effect"].to_numpy().reshape(3, -1)
    assert_allclose(index, weight - 2 * sick, atol=1e-6)
    monkeypatch.setattr(route, "DENSE_FROM_THE_START", 0)
    monkeypatch.setattr(size, "MAX_DENSE_GENOTYPED", 0)
    iterative = simlib.fit(HERD.records, **options).marker_effects
    for other, limit in ((iterative, 0.02), (sampled, 0.07)):  # in SD; the sampler's own error is 0.05
        assert np.sqrt((((other["effect"] - exact["effect"]) / exact["sd"]) ** 2).mean()) < limit


@pytest.mark.parametrize(
    ("trait", "on_chip"), [("liability", False), ("liability", True), ("y:binary", True)]
)
def test_a_large_qtl_tops_the_plot(trait, on_chip):
    """Linkage disequilibrium is weak here, so 1,200 yes/no records can miss a QTL that is off the chip."""
    flock = simlib.simulate("demo", settings={"breeding.selection": "random", "trait.lethal": False})
    genotypes, rng = flock.genotypes, np.random.default_rng(1)
    common = np.flatnonzero(np.abs(genotypes.frequencies - 0.5) < 0.1)
    qtl = common[len(common) // 2]
    liability = flock.truth.set_index("id")["liability"][genotypes.ids] + 0.8 * genotypes.counts()[:, qtl]
    records = pd.DataFrame({"id": genotypes.ids, "liability": liability.to_numpy()})
    records["y"] = 1 * (records["liability"] + rng.normal(0, 0.1, len(records)) > liability.median())
    chip = genotypes if on_chip else genotypes.take_snps(np.arange(len(genotypes.snps)) != qtl)
    result = simlib.fit(records, pedigree=flock.pedigree, genotypes=chip, id="id", trait=trait)
    top, place = result.windows.loc[result.windows["share"].idxmax()], genotypes.places.iloc[qtl]
    assert top["chromosome"] == place["chromosome"] and abs(top["start"] - place["position"]) < 5e6
    highest = max(line.get_ydata().max() for line in result.plot()["manhattan_1"].axes[0].lines)
    assert highest == pytest.approx(100 * top["share"])


@pytest.mark.parametrize("weights", [{"tau": 1.5}, {"omega": 0.7}])
def test_tau_and_omega_give_the_same_effects_without_a_dense_factor(weights, monkeypatch):
    options = MODEL | weights | {"trait": "weight", "variance": {"genetic": 0.6, "residual": 1}}
    exact = simlib.fit(HERD.records, **options).marker_effects["effect"]
    monkeypatch.setattr(route, "DENSE_FROM_THE_START", 0)
    iterative = simlib.fit(HERD.records, **options, approximate_sd=True).marker_effects["effect"]
    assert_allclose(iterative, exact, atol=0.01 * exact.std())


def test_a_windows_share_is_the_variance_of_its_genomic_values():
    snp_map = pd.DataFrame({"Name": HERD.genotypes.columns[1:], "Chr": np.arange(300) % 3 + 1})
    snp_map["Position"] = np.random.default_rng(1).integers(1, 4e6, 300)
    result = simlib.fit(HERD.records, **MODEL, trait="weight", map=snp_map.sample(frac=1, random_state=1))
    effects, calls = result.marker_effects.set_index("snp"), MODEL["genotypes"].set_index("id")
    assert (effects["position"] == snp_map.set_index("Name")["Position"][effects.index]).all()
    parts = calls[effects.index] * effects["effect"]
    assert len(result.windows) == 12
    for window in result.windows.itertuples():
        own = (effects["chromosome"] == window.chromosome) & effects["position"].between(
            window.start, window.end
        )
        assert window.share == pytest.approx(parts.loc[:, own].sum(axis=1).var() / parts.sum(axis=1).var())


@pytest.mark.parametrize("line", ["{c}\tm{k}\t0\t{p}", "{c} m{k} {p}", "m{k},{c},{p}"])
def test_a_map_without_a_header_names_the_snp_of_a_file_without_names(tmp_path, line):
    calls = MODEL["genotypes"].to_numpy()
    (tmp_path / "snp.txt").write_text("".join(f"{row[0]} {''.join(map(str, row[1:]))}\n" for row in calls))
    lines = [line.format(c=1 + k // 100, k=k, p=1000 * (k + 1)) for k in range(300)]
    options = MODEL | {"trait": "weight", "genotypes": tmp_path / "snp.txt", "map": tmp_path / "map.txt"}
    (tmp_path / "map.txt").write_text("\n".join(lines))
    last = simlib.check(HERD.records, **options).dataset.genotypes.snp_table().iloc[-1]
    assert list(last[["snp", "chromosome", "position"]]) == ["m299", "3", 300_000]
    (tmp_path / "map.txt").write_text("\n".join(lines[1:]))
    with pytest.raises(InputError, match="needs a row for each"):
        simlib.check(HERD.records, **options)
