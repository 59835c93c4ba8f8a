import pytest

from simlib.cli import main
from simlib.errors import InputError
from simlib.runner.files import WORKFLOW, read_assignments
from simlib.runner.scenarios import Study, load_study
from simlib.runner.stages import stage_key

PRESETS = sorted(path.stem for path in (WORKFLOW / "config/studies").glob("*.yaml"))


def keys(scenario):
    return [stage_key(scenario, stage) for stage in ("history", "breeding", "fit")]


def test_the_default_study_has_the_papers_totals():
    (scenario,) = load_study("bermann2021").scenarios
    genome, breeding = scenario.settings.genome, scenario.settings.breeding
    assert breeding.sires + breeding.dams + breeding.generations * breeding.born == 49_510
    assert scenario.settings.genotyping.generations * breeding.born == 13_500
    assert (len(scenario.lengths), round(sum(scenario.lengths)), genome.snps, genome.qtl) == (
        38,
        946,
        41_989,
        9_505,
    )
    assert breeding.replaced == (3, 1125)
    assert sum(load_study({"genome.map": "genetic"}).scenarios[0].lengths) == 3424


def test_the_field_stand_in_has_the_papers_shape():
    settings = load_study("broiler-field").settings
    breeding, genotyping = settings.breeding, settings.genotyping
    assert breeding.generations * breeding.born == pytest.approx(186_596, rel=0.001)
    assert genotyping.generations * genotyping.per_generation == pytest.approx(18_047, rel=0.001)


@pytest.mark.parametrize("preset", PRESETS)
def test_init_writes_the_same_study_and_overwrites_nothing(preset, tmp_path):
    path = tmp_path / f"{preset}.yaml"
    assert main(["init", preset, str(path)]) == 0
    assert load_study(path) == load_study(preset) == Study.from_config(load_study(preset).to_config())
    assert main(["init", "demo", str(path)]) == 2
    assert load_study(path) == load_study(preset)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("trait.heritabilty=0.2", "trait.heritabilty is not a setting; did you mean trait.heritability"),
        ("incidence=0.2", "did you mean trait.incidence"),
        ("trait.heritability=30", "trait.heritability cannot be 30"),
        ("trait.heritability=.nan", "trait.heritability cannot be nan"),
        ("trait.heritability=0,3", "trait.heritability cannot be '0,3'"),
        ("seed=yes", "seed cannot be a yes/no value"),
        ("seed", "KEY=VALUE"),
        ("breeding.selection=best", "breeding.selection cannot be 'best'"),
        ("breeding.dams=5000", "history.sizes ends with 1000"),
        ("breeding.dam_replacement=0.6", "breeding.dam_replacement: too few candidates"),
        ("trait.incidence=0.0001", "trait.incidence.*no deaths"),
        ("history.sizes=[[0, 10], [900, 10], [901, 700]]", "genome.min_segregating"),
        ("history.sizes=[[5, 1000]]", "history.sizes.*start at 0"),
        ("genotyping.generations=7", "genotyping.generations"),
        ("genotyping.per_generation=601", "genotyping.per_generation"),
        ("genome.karyotype=duck", "genome.karyotype.*cattle, chicken, pig"),
        ("genome.karyotype=[100, -1]", "genome.karyotype"),
        ("genome.map=genetic", "genome.map has no meaning"),
        ("sweep.trait.incidence=0.1", "needs one list"),
        ("sweep.trait.incidence=[0.1, 0.1]", "two scenarios"),
        ("sweep.trait.incidence=[0.1, 2]", "scenario trait.incidence=2: trait.incidence cannot be 2"),
        ("sweep.name=[a, b]", "cannot be swept"),
        ("sweep=[{trait.incidence: 0.1}]", "needs a name"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(InputError, match=message):
        load_study("demo", read_assignments([assignment]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trait: {incidence: 0.1}\ntrait: {heritability: 0.2}", "trait is set twice"),
        ("trait: {incidence: 0.1}\ntrait.incidence: 0.2", "trait.incidence is set twice"),
        ("trait: [", "not valid YAML"),
        ("- 1", "setting: value"),
    ],
)
def test_a_bad_file_is_refused_before_any_work(tmp_path, capsys, text, message):
    (tmp_path / "study.yaml").write_text(text)
    assert main(["run", str(tmp_path / "study.yaml"), "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_file_as_people_type_it(tmp_path):
    (tmp_path / "map.csv").write_text("\ufeffChromosome,CM\n1,120\n,\n2,80\n", encoding="utf-8")
    text = "\ufefftrait:\n  # incidence: 0.1\nhistory.mutation_rate: 1e-8\n"
    text += "genome: {karyotype: map.csv, map: genetic}\n"
    (tmp_path / "my study.yaml").write_text(text, encoding="utf-8")
    (scenario,) = load_study(tmp_path / "my study.yaml").scenarios
    assert (scenario.lengths, scenario.settings.history.mutation_rate) == ([120, 80], 1e-8)
    assert scenario.settings.name == "my_study"


def test_scenarios_share_the_stages_that_their_settings_do_not_touch():
    sweep = [
        {"name": "plain"},
        {"name": "more", "replicates": 9},
        {"name": "fit", "fit": {"blend": 0.1}},
        {"name": "trait", "trait.heritability": 0.1},
        {"name": "map", "genome.map": "genetic"},
        {"name": "seed", "seed": 2},
    ]
    plain, *others = map(keys, load_study({"sweep": sweep}).scenarios)
    shared = [sum(a == b for a, b in zip(plain, other, strict=True)) for other in others]
    assert shared == [3, 2, 1, 0, 0]
    assert plain == keys(load_study({}).scenarios[0])
    assert plain[:2] == keys(load_study("bermann2021", {"trait.effects_per": "locus"}).scenarios[0])[:2]


def test_the_sweep_preset_is_a_grid_and_named_scenarios():
    study = load_study("sweep")
    assert [scenario.settings.replicates for scenario in study.scenarios] == [10] * 8 + [5] * 20 + [10] * 9
    assert study.scenarios[27].name == "half-die, trait.heritability=0.5, trait.incidence=0.5"
    assert len({stage_key(scenario, "history") for scenario in study.scenarios}) == 2
    assert {
        scenario.settings.replicates for scenario in load_study("sweep", {"replicates": 1}).scenarios
    } == {1}
    with pytest.raises(InputError, match="is swept"):
        load_study("sweep", {"trait.incidence": 0.1})


def test_the_manual_lists_every_setting():
    manual = (WORKFLOW / "docs/settings.md").read_text(encoding="utf-8")
    assert [name for name in load_study("demo").scenarios[0].values if f"`{name}`" not in manual] == []
