import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simlib.cli import main
from simlib.commands.simulations.verbs import run, simulate
from simlib.errors import InputError
from simlib.io.qmsim.keywords import KEYWORDS
from simlib.runner.files import WORKFLOW
from simlib.runner.scenarios import Study, load_study
from tests.io.qmsim_files import PRM, outcome


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("prm") / "lines.PRM"

    def save(text=PRM):
        path.write_bytes(text.encode("utf-8", "surrogateescape"))
        return path

    return save


def test_a_file_becomes_settings(saved):
    settings = load_study(saved()).settings
    genome, history, trait, cross = settings.genome, settings.history, settings.trait, settings.breeding
    (high,) = settings.populations
    assert (settings.name, settings.replicates) == ("lines", 2)
    assert settings.output.title == "Two lines // and their cross; a test"
    assert (trait.heritability, trait.polygenic, trait.variance) == pytest.approx((0.4, 0.25, 25))
    assert (trait.effects, trait.gamma_shape, trait.lethal, trait.base) == ("gamma", 0.4, False, "history")
    assert (history.sizes, settings.last_males) == ([(0, 100), (10, 200)], 40)
    assert (history.mutation_rates, history.frequencies) == ((2.5e-5, 0), ("random", "half"))
    assert (genome.karyotype, genome.snps, genome.qtl) == ([80, 80, 50], 240, 6)
    assert (high.litters, high.sexes, high.replaced) == ([(2, 0.5), (4, 0.5)], "rounded_in_litter", (5, 15))
    assert (high.mating, high.mating_on, high.selection, high.culling) == (
        "like",
        "phenotype",
        "phenotype",
        "age",
    )
    assert (cross.mating, cross.selection, cross.direction, cross.culling) == (
        "min_inbreeding",
        "ebv",
        "high",
        None,
    )
    assert [tuple(dict(source).values()) for source in cross.sources] == [
        ("male", 6, "high", 2, "random", "high"),
        ("female", 10, "high", 1, "phenotype", "low"),
        ("female", 50, "hp", None, "random", "high"),
    ]
    assert (high.blup_variance, cross.blup_variance) == ("base", "newest")
    assert (settings.genotyped(high), settings.genotyped(cross)) == ({1}, {2, 3})


@pytest.mark.parametrize(
    ("designs", "expected"),
    [
        ("sd = ebv /l; cd = ebv /h;", ("ebv", "low", None, "low")),
        ("sd = ebv /h; cd = ebv /h;", ("ebv", "high", "ebv", "high")),
        ("sd = tbv; cd = phen;", ("tbv", "high", "phenotype", "low")),
        ("sd = tbv; cd = phen /l;", ("tbv", "high", "phenotype", "low")),
        ("", ("random", "high", "age", "low")),
    ],
)
def test_selection_and_culling_designs(saved, designs, expected):
    plan = load_study(saved(PRM.replace("sd = ebv /h; cd = ebv /l;", designs))).settings.breeding
    assert (plan.selection, plan.direction, plan.culling, plan.culled) == expected


def test_settings_can_be_changed_and_the_population_chosen(saved):
    changes = {"breeding.name": "high", "breeding.dams": 40, "trait.heritability": 0.1, "genome.snps": 60}
    settings = load_study(saved(), changes).settings
    assert [plan.name for plan in settings.plans()] == ["high", "cross"]
    assert (settings.breeding.generations, settings.breeding.born) == (2, 120)
    result = simulate(saved(), settings=changes)
    assert result.genotypes.counts().shape == ((result.truth["generation"] == 1).sum(), 60)
    with pytest.raises(InputError, match="no population low; it has high, cross"):
        load_study(saved(), {"breeding.name": "low"})


def test_init_writes_the_same_study(saved, tmp_path):
    assert main(["init", str(saved()), str(tmp_path / "lines.yaml")]) == 0
    study = load_study(saved())
    assert load_study(tmp_path / "lines.yaml") == study == Study.from_config(study.to_config())


BLANKS = [" ", "\t", "\r\n", "\r", "\xa0", " /* “a;\n b” \udce9 */ ", ' // "c; /*\n']


@given(st.randoms(use_true_random=True), st.booleans())
def test_spacing_comments_and_letter_case_change_nothing(saved, random, bom):
    words = re.findall(
        r'"[^"]*"|[;=\[\],/]|[^\s;=\[\],/]+', PRM.replace("// a comment inside a statement", "")
    )
    text = "\ufeff" * bom
    for word in words:
        text += word if word[0] == '"' or random.random() < 0.5 else word.upper()
        text += random.choice(BLANKS + [""] * 3 * (word in ";=[],/"))
    assert load_study(saved(text)) == load_study(saved())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "nrep = 2;",
            'system = "touch ran";',
            "line 2: system is not supported: other programs are never run",
        ),
        ("nrep = 2;", "joint_pop;", "line 2: joint_pop is not supported"),
        ("nrep = 2;", "nreps = 2;", "line 2: nreps is not supported in the file; did you mean nrep"),
        ("nrep = 2;", "ng = 2;", "line 2: ng: it belongs in begin_pop"),
        ("nrep = 2;", "h2 = 0.5;", "line 2: h2: it is set twice"),
        ("nrep = 2;", "nrep = 2", "line 2: nrep: expected ;, but found h2"),
        ("nrep = 2;", "nrep = 2.5;", "line 2: nrep: expected a whole number"),
        (
            "nrep = 2;",
            "begin_hist; nhg = 5; end_hist;",
            "line 2: begin_hist is not supported: .* before QMSim 1.10",
        ),
        ("nrep = 2;", "/* nrep", r"line 2: /\* is never closed"),
        (" h2 = 0.4;", " h2 = 0,4;", "line 2: h2: expected a number from 1e-09 to 1"),
        (" h2 = 0.4;", "", "line 1: the file lacks h2"),
        ("qtlh2 = 0.3", "qtlh2 = 0.5", "line 2: qtlh2: it cannot exceed h2"),
        ("200 [10]", "200 [x]", "line 5: hg_size: expected a whole number"),
        ("200 [10]", "200 [0]", "line 5: hg_size: the generations must start"),
        ("nmlhg = 40", "nmlhg = 200", "line 6: nmlhg: it leaves no female"),
        ("end_hp;", "", "line 3: begin_hp: end_hp is missing"),
        ('= "high";', '= "../high";', "line 8: begin_pop: a name has"),
        ('= "cross";', '= "High";', "line 19: begin_pop: High names another"),
        (
            '30, pop = "hp"]',
            '30, pop = "hp"] /not_founder_yet',
            "line 9: female: /not_founder_yet is not supported",
        ),
        ("/fix_litter", "/fix /fix_litter", "line 11: pmp: an option is repeated"),
        ("p_assort /phen", "p_assort", "line 13: md: assortative mating needs"),
        ("sr = 1;", "sr = 1 0.1;", "line 14: sr: a growth rate is not supported"),
        ("ls = 2 4 [0.5];", "", "line 8: begin_pop: ls is missing"),
        ("genotype /gen 1", "genotype /binary", "line 17: genotype: /binary is not supported"),
        ("genotype /gen 1", "genotype /gen 3", "line 17: genotype: /gen 3 is past ng = 2"),
        ('"high", gen = 2', '"low", gen = 2', 'line 21: male: no earlier population is called "low"'),
        ('"high", gen = 2', '"high"', "line 21: male: it needs gen"),
        ("blup /true_av", 'external_bv "touch ran"', "line 26: ebv_est: external_bv is not supported"),
        ("blup /true_av", "accur 0.7", "line 26: ebv_est: accur is not supported"),
        ("nma = all 2", "nma = rnd 2 3", "line 36: nma: values that differ between chromosomes"),
        ("40.5 70", "40.5", "line 34: qpos: it lists 2 positions, but nqloci is 3"),
        ("40.5 70", "40.5 90", "line 34: qpos: 90 cM is past the end"),
        ("rnd; maf = rnd", "rnd; maf = eql", "line 36: maf: values that differ between chromosomes"),
        ("mmutr = 2.5e-5 /recurrent", "interference = 25", "line 37: interference is not supported"),
        ("end_output;", "end_output", "line 39: end_output: the ; is missing"),
    ],
)
def test_what_is_not_supported_is_refused_by_name_and_line(saved, old, new, message):
    assert PRM.count(old) == 1
    with pytest.raises(InputError, match=rf"lines\.PRM, {message}"):
        load_study(saved(PRM.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("200 [10]", "1e12 [10]", "history.sizes.*GB of memory"),
        ("100 [0]", "1e12 [0]", "history.sizes.*GB of memory"),
        ("nmloci = 100", "nmloci = 1e11", "GB of memory"),
        ("ls = 2;", "ls = 1e12;", "population cross.*GB of memory"),
        ("begin_chr = 2", "begin_chr = 1e9", "begin_chr: expected a whole number from 1 to 10,000"),
        ("nrep = 2;", " " * 10_000_000, "too large"),
    ],
    ids=lambda value: value[:20],
)
def test_absurd_sizes_are_refused(saved, old, new, message):
    with pytest.raises(InputError, match=message):
        simulate(saved(PRM.replace(old, new)))


def test_run_refuses_a_population_that_it_cannot_validate(saved, tmp_path):
    with pytest.raises(InputError, match="cross has 1, and validation needs 2"):
        run(saved(), out=tmp_path, settings={"breeding.generations": 1})


@pytest.mark.parametrize(("simulated", "count"), [(False, 300), (True, 40)])
def test_a_spoiled_file_runs_or_is_refused(tmp_path, simulated, count):
    assert {outcome(seed, tmp_path, simulated) for seed in range(count)} == {"accepted", "refused"}


@pytest.mark.parametrize(
    ("name", "populations", "loci"),
    [
        ("qzwslrm_test", 1, 54_990),
        ("qtl_100", 2, 100_100),
        ("intermittent", 7, 101_000),
        ("intensity", 4, 101_000),
    ],
)
def test_real_files_are_read(shared, name, populations, loci):
    settings = load_study(shared / f"reference/qmsim/prm/{name}.prm").settings
    assert (len(settings.plans()), settings.genome.snps + settings.genome.qtl) == (populations, loci)


def test_every_refused_line_is_named_at_once(saved):
    with pytest.raises(InputError) as refusal:
        load_study(saved(PRM.replace("nrep = 2;", "joint_pop;").replace("sr = 1;", "sr = 2;")))
    assert re.findall(r"line (\d+): (\w+)", str(refusal.value)) == [("2", "joint_pop"), ("14", "sr")]


def test_the_manual_lists_every_keyword():
    manual = (WORKFLOW / "docs/qmsim.md").read_text(encoding="utf-8")
    assert [
        word for block in KEYWORDS.values() for word in block if not re.search(rf"`{word}\b", manual)
    ] == []
