"""A study's own models, selection rule and statistic."""

import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

import simlib
from simlib.errors import InputError
from simlib.report.differences import paired_differences
from simlib.runner import replicate
from simlib.runner.judging import Judge
from simlib.runner.parsing import parse
from simlib.runner.plan import Plan
from simlib.runner.scenarios import load_study
from simlib.runner.summary import load_groups
from simlib.simulation.population import Population
from tests.study.test_reruns import SPECIMEN, run_job, run_pending
from tests.study.test_workflow import TINY

RULES = '''"""A user's own file."""
import numpy as np
from helper import WEIGHT


def on_ebv(scheme):
    return WEIGHT * scheme.evaluate(variance="simulated", trait="y:binary")["y"]


def sire_mean(records, pedigree, genotypes):
    means = (records["y"] - records["y"].mean()).groupby(records["sire"]).mean()
    return pedigree.set_index("id")["sire"].map(means).fillna(0)


def slope(partial, benchmark):
    return np.polyfit(partial, benchmark, 1)[0]
'''
OWN = TINY | {
    "replicates": 2,
    "genotyping": {"generations": 0},
    "breeding": TINY["breeding"] | {"selection": "rules:on_ebv"},
    "models": [{"name": "threshold"}, {"name": "mine", "function": "rules:sire_mean", "trait": "y"}],
    "statistics": {"slope": "rules:slope"},
    # More positions than one argument of a command can hold.
    "genome": {"karyotype": [100], "snps": 9000, "qtl": 100}
    | {"snp_layout": [{"loci": 9000, "positions": np.linspace(0, 100, 9000).tolist()}]},
}


def write_study(folder):
    folder.mkdir(exist_ok=True)
    (folder / "rules.py").write_text(RULES)
    (folder / "helper.py").write_text("WEIGHT = 1\n")
    (folder / "own.yaml").write_text(yaml.safe_dump(OWN, sort_keys=False))
    return folder / "own.yaml"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    study = write_study(tmp_path_factory.mktemp("own") / "my files")
    run_pending(load_study(study), study.parent / "out")
    return study, simlib.run(
        study,
        out=study.parent / "out",
        cores=1,
        settings={"sweep.trait.threshold": ["by_generation", "fixed"], "replicates": 1},
    )


def test_own_functions_run_in_a_sweep(own):
    study, out = own
    table = pd.read_csv(out / "statistics.csv")
    values = table.set_index(["statistic", "scenario", "model"]).sort_index()[["estimated", "true"]]
    assert len(values.loc["slope"]) == 4
    pd.testing.assert_frame_equal(values.loc["slope"], values.loc["dispersion"])
    assert simlib.simulate(study).truth.equals(
        simlib.simulate(study, settings={"breeding.selection": "tm"}).truth
    )
    assert not list(study.parent.glob("__pycache__"))


def test_every_study_says_what_its_scheme_achieved(own):
    study, out = own
    flock = simlib.simulate(study, settings={"trait.threshold": "fixed"})
    generations = pd.read_csv(out / "generations.csv").query("`trait.threshold` == 'fixed'")
    tbv, deaths = (
        flock.truth.groupby("generation")["tbv"],
        1 - flock.records.groupby("generation")["y"].mean(),
    )
    expected = np.column_stack([tbv.mean(), tbv.var(ddof=0), deaths.reindex(range(4))])
    assert generations[["response", "variance", "incidence"]].to_numpy() == pytest.approx(
        expected, abs=1e-5, nan_ok=True
    )
    rows = pd.read_csv(out / "statistics.csv").query("model == 'population' and `trait.threshold` == 'fixed'")
    assert rows["true"].tolist() == pytest.approx(generations.iloc[-1][rows["statistic"]].tolist(), abs=1e-5)
    assert sorted(rows["statistic"]) == ["inbreeding", "incidence", "response"]


@pytest.mark.parametrize(
    ("file", "old", "new", "stages"),
    [
        ("rules.py", "import numpy", "# a comment\nimport numpy", set()),
        ("rules.py", "benchmark, 1", "benchmark, 2", {"validation"}),
        ("rules.py", "fillna(0)", "fillna(1)", {"fit", "validation"}),
        ("helper.py", "1", "2", {"breeding", "fit", "validation"}),
    ],
)
def test_a_change_to_a_function_reruns_what_it_affects(tmp_path, file, old, new, stages):
    study = write_study(tmp_path)
    before = Plan(load_study(study), tmp_path).pending
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    assert {job[0] for job in Plan(load_study(study), tmp_path).pending - before} == stages


def test_a_fault_in_a_function_is_named_and_is_no_result(tmp_path, capsys):
    study = write_study(tmp_path)
    (tmp_path / "rules.py").write_text(RULES.replace('["y"]\n', '["z"]\n', 1))
    run_pending(load_study(study), tmp_path, ["history"])
    plan = Plan(load_study(study), tmp_path)
    assert run_job(plan, job := min(plan.pending)) == 2 and job in plan.unfinished()
    assert "rules:on_ebv failed at line 7" in capsys.readouterr().err.splitlines()[-1]
    (tmp_path / "helper.py").write_text("WEIGHT = 3\n")
    assert run_job(plan, job) == 2 and "has changed since" in capsys.readouterr().err
    shutil.copy(tmp_path / "rules.py", tmp_path / "random.py")
    for name, message in (
        ("rules:best", "has no best"),
        ("ruls:on_ebv", "no ruls.py"),
        ("random:slope", "rename"),
    ):
        with pytest.raises(InputError, match=message):
            load_study(study, {"breeding.selection": name})


def test_each_model_is_held_against_the_truth_on_its_own_scale():
    """Without selection, a model at the true variances has a true dispersion of 1.

    That holds without a term for the herds too, since no two relatives share one but by chance.
    """
    held = {"variance": "simulated", "trait": "health:binary"}
    study = {
        "genome": {"karyotype": [100] * 20, "snps": 0, "qtl": 400},
        "history.sizes": [[0, 5200]],
        "genotyping.generations": 0,
        "traits": {
            "health": {"kind": "binary", "incidence": 0.25, "herd": 0.4, "variance": 9},
            "weight": {"kind": "linear", "variance": 100},
        },
        "correlations.genetic": {"health:weight": 0.4},
        "breeding": {
            "sires": 200,
            "dams": 5000,
            "litter_size": 1,
            "generations": 2,
            "herds": 400,
            "selection": "random",
        },
        "models": {
            "both": {"variance": "simulated", "index": {"health": 5, "weight": 1}},
            "no herds": held | {"random": []},
            "linear": held | {"trait": "health"},
            "sires": held | {"sire_model": True},
        },
    }
    settings, tables = parse(load_study(study).scenarios[0].resolved), []
    for number in range(1, 5):
        population = replicate.breeding(settings, number, *replicate.history(settings, number))
        tables.append(
            Judge(
                settings, number, population, replicate.fit(settings, number, population.dataset())
            ).statistics()
        )
    rows = pd.concat(tables).query("statistic == 'dispersion'").groupby(["model", "trait"], sort=False)
    assert rows["scale"].mean().tolist() == pytest.approx(
        [2.7**-0.5, 1, np.nan, 6.3**-0.5, 0.3178 / 3, 4.725**-0.5], rel=0.02, nan_ok=True
    )
    assert (rows["true"].mean() - 1).abs().max() < 4 * np.sqrt(rows["true"].var().mean() / 4) < 0.15


def test_differences_are_paired_and_on_one_scale():
    values = {("a", "A", 1): [1, 2, 6], ("a", "B", 2): [4, 6, 10], ("b", "A", 1): [2, 3, np.nan]}
    rows = [
        (*key, statistic, number, value, value)
        for key, own in values.items()
        for statistic in ("accuracy", "bias")
        for number, value in enumerate(own)
    ]
    names = ["scenario", "model", "scale", "statistic", "replicate", "estimated", "true"]
    table = paired_differences(pd.DataFrame(rows, columns=names).assign(trait="y"))
    assert table[["scenario", "model", "versus_scenario", "versus_model"]][::2].to_numpy().tolist() == [
        list("aBaA"),
        list("bAaA"),
    ]
    expected = [[3, 11 / 3, 1 / 3], [3, 1 / 3, 2 / 3], [2, 1, 0], [2, 1, 0]]
    assert table[["replicates", "true", "true_se"]].to_numpy() == pytest.approx(np.array(expected))


def test_a_population_that_release_0_1_0_stored_opens_whole():
    stored = load_groups(SPECIMEN.with_name("specimen.population.npz"))["population"]
    population = Population.from_arrays(stored)
    young = stored["generation"] > 0
    assert np.array_equal(population.dataset().records["y"], stored["alive"][young])
    assert population.truth()["tbv_probit"].to_numpy() == pytest.approx(stored["tbv"] / np.sqrt(0.7))
    again = Population.from_arrays({name: np.asarray(v) for name, v in population.to_arrays().items()})
    for name in ("sire", "dam", "generation", "male", "alive", "tbv", "liability", "homozygosity"):
        assert np.array_equal(again.animals[name], stored[name])
    assert np.array_equal(again.effects[:, 0], stored["effects"])
