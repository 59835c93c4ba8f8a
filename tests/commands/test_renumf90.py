"""RENUMF90 parameter files, in and out."""

import shlex

import numpy as np
import pandas as pd
import pytest

import simlib
from simlib.cli import main
from simlib.commands.own_data.load import load
from simlib.commands.own_data.parameter_file import confirm, expanded
from simlib.commands.own_data.verb_options import FitOptions
from simlib.errors import InputError
from simlib.models.engine import fit_dataset
from tests.commands.herd import make_herd

pytestmark = pytest.mark.filterwarnings("ignore::simlib.io.log.InputWarning")

EXAMPLES = {
    "tutorial": "renum3.txt",
    "animal-4-traits": "renum.animal.4.txt",
    "repeatability-4-traits": "renum.rep.4.txt",
    "maternal": "renum.mat_mpe.1.txt",
    "random-regression": "symmetric.par",
    "single-step": "renum4.txt",
    "single-step-maternal-4-traits": "renum.ss.mat_mpe.4.txt",
    "qmsim-2-traits": "practice_bivariate.par",
    "ours-three-traits": "renum.par",
    "ours-single-step": "renum.par",
}


def fitted(records, **options):
    """As `simlib.fit`, without the SDs and the report."""
    options, file = expanded(FitOptions.of({"records": records, **options}))
    inputs = load(options.records, options, fit="without SDs")
    confirm(file, options, inputs)
    return fit_dataset(inputs.dataset, inputs.model, sd=False)


def their_names(fit):
    """Our random effects under the names of the examples' solutions."""
    curve = fit.model.regression.columns if fit.model.regression else ()
    names = {"direct": "animal", "maternal": "maternal", "1": "permanent", "dam": "maternal_permanent"}
    names |= {"2": "effect3"} if "2" in fit.model.random else {}
    for k, column in enumerate(curve, 1):
        names |= {column: f"animal_{k}", f"1_{column}": f"permanent_{k}"}
    values = fit.breeding_values.rename(columns={"id": "level", "ebv": "estimate"})
    groups = fit.effects[fit.effects["effect"] == "unknown_parent_group"].assign(effect="direct")
    table = pd.concat([values, groups, fit.effects[fit.effects["effect"].isin(names)]])
    table["trait"] = table["trait"].map({name: k for k, name in enumerate(fit.model.trait_names, 1)})
    table["effect"] = table["effect"].map(names)
    if len(groups):  # they are confounded with the mean, so the solutions are given from the animals' mean
        means = values.groupby("trait", sort=False)["estimate"].mean().to_numpy()
        table["estimate"] -= means[table["trait"] - 1] * (table["effect"] == "animal")
    return table.set_index(["trait", "effect", "level"])["estimate"]


@pytest.mark.parametrize("name", EXAMPLES)
def test_public_files_give_blupf90s_solutions(shared, name):
    folder = shared / "data/renumf90-examples" / name
    theirs = pd.read_csv(folder / "solutions.csv", dtype={"level": str}, index_col=[0, 1, 2])
    ours = their_names(fitted(folder / EXAMPLES[name]))
    assert set(ours.index) == set(theirs.index)
    np.testing.assert_allclose(ours[theirs.index], theirs["recomputed"], rtol=0, atol=1e-5)
    np.testing.assert_allclose(ours[theirs.index], theirs["blupf90"], rtol=0, atol=0.002)


def test_the_public_file_with_a_lopsided_matrix_is_refused(shared):
    with pytest.raises(InputError, match=r"line \d+: \(CO\)VARIANCES is not symmetric"):
        simlib.check(shared / "data/renumf90-examples/random-regression/renum.rrm.1.txt")


PARAMETERS = """# weight, with 0 for none
DATAFILE
 data.txt
TRAITS
 5
FIELDS_PASSED TO OUTPUT

WEIGHT(S)

RESIDUAL_VARIANCE
 0.1D+01
EFFECT
 3 cross alpha  # year
EFFECT
 1 cross alpha
RANDOM
 animal
FILE
 pedigree.txt
(CO)VARIANCES
 0.5 the genetic variance
OPTION alpha_size 30
"""
RECORDS, PEDIGREE, GENOTYPES = make_herd(size=40, snps=150)
OWN = {"id": "id", "trait": "weight", "fixed": "year", "variance": {"genetic": 0.5, "residual": 1}}


@pytest.fixture
def written(tmp_path):
    def written(text=PARAMETERS, records=RECORDS, pedigree=PEDIGREE):
        for name, table in (("data.txt", records), ("pedigree.txt", pedigree)):
            table.to_csv(tmp_path / name, sep=" ", header=False, index=False)
        (tmp_path / "renum.txt").write_text(text)
        return tmp_path / "renum.txt"

    return written


def ebv(fit):
    return fit.breeding_values.set_index("id")["ebv"]


def test_blupf90s_defaults(written):
    """A 0 is missing, a copied row counts twice, and the pedigree is three generations deep."""
    records = pd.concat([RECORDS[80:], RECORDS[-1:]], ignore_index=True)
    records.loc[0, "weight"] = 0
    older = pd.DataFrame({"id": ["old", "a0"], "sire": ["0", "old"], "dam": "0"})
    ours = ebv(fitted(written(records=records, pedigree=pd.concat([older, PEDIGREE[1:]]))))
    kept = set(records["id"])
    for _ in range(3):
        kept |= set(PEDIGREE[PEDIGREE["id"].isin(kept)][["sire", "dam"]].stack()) - {"0"}
    assert set(ours.index) == kept and "a0" in kept
    expected = fitted(
        records[1:].assign(n=range(40)),
        pedigree=PEDIGREE[PEDIGREE["id"].isin(kept)],
        **OWN,
        blupf90_rules=True,
    )
    np.testing.assert_allclose(ours, ebv(expected)[ours.index], atol=1e-9)
    assert expected.statistics["records"] == 40


def test_the_printed_options_are_the_same_model(written, tmp_path, capsys):
    text = PARAMETERS.replace(" animal\n", " animal\nOPTIONAL\nmat mpe\n").replace(
        "0.5 the", "0.5 0.1\n0.1 0.3 #"
    )
    assert main(["fit", str(written(text)), "--out", str(tmp_path / "file")]) == 0
    words = next(line for line in capsys.readouterr().out.splitlines() if " stands for: " in line)
    assert main(["fit", *shlex.split(words.partition(": ")[2]), "--out", str(tmp_path / "options")]) == 0
    for name in ("breeding_values.csv", "variances.csv"):
        assert (tmp_path / "file" / name).read_text() == (tmp_path / "options" / name).read_text()


def test_variances_are_held_unless_estimates_are_asked_for(written):
    free = fitted(RECORDS, pedigree=PEDIGREE, **OWN | {"variance": ()}).covariances["genetic"]
    assert fitted(written()).covariances["genetic"] == (0.5,)
    assert fitted(written(), variance="genetic=0.7").covariances == {"genetic": (0.7,), "residual": (1,)}
    assert fitted(written(), estimate=True).covariances["genetic"] == pytest.approx(free, rel=1e-3)
    assert fitted(written(PARAMETERS + "OPTION method VCE\n")).covariances["genetic"] == pytest.approx(
        free, rel=1e-3
    )


def test_validate_takes_a_parameter_file(written):
    split = {"from_": 2021}
    ours = simlib.validate(written(PARAMETERS.replace("(CO)", "PED_DEPTH\n0\n(CO)")), split_by=3, **split)
    expected = simlib.validate(RECORDS, pedigree=PEDIGREE, **OWN, split_by="year", **split)
    np.testing.assert_allclose(ours.validation["estimate"], expected.validation["estimate"], atol=1e-9)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("alpha_size 30", "hetres_pos 2", "line 22: OPTION hetres_pos 2 is not supported"),
        ("alpha_size 30", "tunedG 4", "line 22: OPTION tunedG 4 is not supported"),
        ("alpha_size 30", "whichfreq 1", "line 22: OPTION whichfreq 1 is not supported"),
        ("alpha_size 30", "cat 2", "is a third category"),
        ("(CO)", "INBREEDING\nno-inbreeding\n(CO)", "line 20: INBREEDING no-inbreeding is not supported"),
        ("(CO)", "UPG_TYPE\nyob\n2001 2005\n(CO)", "line 20: UPG_TYPE yob 2001 2005 is not supported"),
        ("(CO)", "DOMINANCE\n1\n(CO)", "line 20: DOMINANCE is no keyword"),
        ("WEIGHT(S)\n", "WEIGHT(S)\nHETEROGENEOUS", "line 9: HETEROGENEOUS is no keyword"),
        ("3 cross alpha", "3 cov", "line 4: TRAITS has column 5, to which no EFFECT gives a mean"),
        ("3 cross alpha", "6 cross numer", "line 12: EFFECT that is numer, with a 0 in column 6"),
        ("0.5 the", "0.5 0.1", r"line 20: \(CO\)VARIANCES needs 1 number, and has 2"),
        ("0.5 the", "-0.5", r"line 20: \(CO\)VARIANCES must be positive"),
        ("TRAITS", "SKIP_HEADER\n1\nTRAITS", "line 4: SKIP_HEADER skips line 1, which reads as a record"),
        ("TRAITS", "NUMBER_OF_TRAITS", "solver's parameter file"),
        (" pedigree.txt", " absent.txt", "line 18: FILE names absent.txt"),
    ],
)
def test_what_would_change_the_model_is_refused_by_name_and_line(written, old, new, message):
    with pytest.raises(InputError, match=message):
        simlib.check(written(PARAMETERS.replace(old, new)))


def wide_records():
    rng = np.random.default_rng(2)
    records = RECORDS.assign(
        age=rng.uniform(1, 9, len(RECORDS)).round(1),
        pen=rng.choice([f"pen {k}" for k in range(24)], len(RECORDS)),
        score=np.digitize(RECORDS["weight"] + rng.normal(size=len(RECORDS)), [9.3, 10.8]),
        nurse=rng.choice(PEDIGREE["id"][8:40], len(RECORDS)),
        share=rng.uniform(0.5, 2, len(RECORDS)).round(2),
    )
    records.loc[:5, "sick"] = np.nan
    return records


WIDE = wide_records()
TWICE = pd.concat(
    [WIDE, WIDE.assign(age=WIDE["age"] + 9, weight=WIDE["weight"][::-1].to_numpy() / 2 + WIDE["weight"])]
)
LACKING = PEDIGREE.assign(dam=PEDIGREE["dam"].mask(PEDIGREE.index % 19 == 0, "0"))
GROUPED = PEDIGREE.assign(
    sire=PEDIGREE["sire"].replace("0", "-1"), dam=LACKING["dam"].mask(LACKING["dam"] == "0", "-2")
)
TWO = {"trait": ["sick:binary", "weight"], "fixed": ["year", "sex@weight"]}
ROUND_TRIPS = {
    "estimated by REML": {"weight": "share", "fixed": "year:sex", "covariate": "age:sex", "random": "pen"},
    "one variance held": {"variance": "genetic=0.4"},
    "a covariance held at 0": TWO | {"variance": "residual=1,0,NA"},
    "a random effect of one trait": TWO | {"random": "pen@weight"}
    | {"variance": ["genetic=.5,.1,.4", "pen=.1", "residual=1,.2,1"]},
    "pooled levels": {"trait": "sick:binary", "fixed": ["year", "pen"]},
    "ordinal": {"trait": "score:ordinal", "variance": "genetic=0.4"},
    "ordinal, estimated": {"trait": "score:ordinal"},
    "maternal": TWO
    | {"maternal": "dam@weight", "random": "dam", "pedigree": LACKING, "phantom_dams": True}
    | {"variance": ["genetic=.5,.1,0,.4,-.1,.2", "dam=.1,0,.2", "residual=1,.2,1"]},
    "foster dams": {"maternal": "nurse", "variance": ["genetic=.5,-.1,.2", "residual=1"]},
    "random regression": {"records": TWICE, "regression": "age:1", "random": "id", "covariate": "age"}
    | {"variance": ["genetic=.5,.1,.2", "id=.2,0,.1", "residual=1"]},
    "groups": {"pedigree": GROUPED},
    "single-step": {"genotypes": GENOTYPES[40:], "trait": "sick:binary"},
    "BLUPF90's single-step": {"genotypes": GENOTYPES, "frequencies": "observed", "variances_from": "joint"}
    | {"pedigree": GROUPED, "blend": 0.1, "tau": 1.1, "omega": 0.9},
    "genotypes alone": {"genotypes": GENOTYPES, "pedigree": None},
}  # fmt: skip


@pytest.mark.parametrize("name", ROUND_TRIPS)
def test_an_export_reads_back_to_the_same_breeding_values(tmp_path, name):
    options = {"records": WIDE, "pedigree": PEDIGREE, "id": "id", "trait": "weight", "fixed": "year"}
    options |= ROUND_TRIPS[name]
    simlib.check(**options, export=tmp_path)
    ours, back = fitted(**options), fitted(tmp_path / "renum.par")
    assert bool(ours.model.pooled) == (name == "pooled levels")
    assert list(back.breeding_values["id"]) == list(ours.breeding_values["id"].str.replace(" ", "_"))
    np.testing.assert_allclose(ebv(back), ebv(ours), rtol=0, atol=1e-3 * ebv(ours).std())


def test_the_export_of_survivors_genotypes_keeps_their_stand_ins(tmp_path):
    records, pedigree, genotypes = make_herd(size=60, snps=150)
    records["died"] = (records["weight"] < records["weight"].quantile(0.15)) * 1
    options = {
        "records": records,
        "pedigree": pedigree,
        "id": "id",
        "trait": "died:binary",
        "variance": "genetic=0.3",
    }
    options["genotypes"] = genotypes[records["died"] == 0]
    simlib.check(**options, export=tmp_path)
    ours, back = fitted(**options), fitted(tmp_path / "renum.par")
    assert ours.model.stand_ins == ("died",)
    np.testing.assert_allclose(ebv(back)[ebv(ours).index], ebv(ours), rtol=0, atol=1e-3 * ebv(ours).std())


def test_the_export_asks_blupf90_for_what_it_needs(tmp_path):
    def options_of(folder, **model):
        names = {name: f"FARM-NORTH-2021-LINE-A-{name}" for name in PEDIGREE["id"]}
        simlib.check(
            WIDE.replace(names), pedigree=PEDIGREE.replace(names), id="id", **model, export=tmp_path / folder
        )
        return [
            line[7:]
            for line in (tmp_path / folder / "renum.par").read_text().splitlines()
            if "OPTION " in line
        ]

    assert options_of("linear", trait="weight") == ["missing -999", "method VCE", "alpha_size 28"]
    assert options_of("binary", trait="sick:binary")[:2] == ["cat 2", "solution mean"]
    held = options_of("ordinal", trait="score:ordinal", variance="genetic=0.4")
    assert held[:2] == ["cat 3", "fixed_var mean"] and held[2].startswith("thresholds 0 ")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maternal": "dam", "pedigree": LACKING}, "--phantom-dams"),
        ({"genotypes": GENOTYPES, "pedigree": GROUPED}, "--frequencies observed"),
        ({"pedigree": GROUPED, "metafounders": True, "gamma": (0.5, 0.3, 0.6)}, "metafounders"),
    ],
)
def test_the_export_never_writes_another_model(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        simlib.check(WIDE, id="id", trait="weight", **options, export=tmp_path)
    assert not (tmp_path / "renum.par").exists()


@pytest.fixture
def runs(tmp_path):
    """Writes the solutions of the partial and the whole data, each with the animals in a given order."""
    focal = list(RECORDS["id"][80:])
    values = [ebv(fitted(part, pedigree=PEDIGREE, **OWN)) for part in (RECORDS[:80], RECORDS)]

    def judged(*orders, is_original=False):
        for name, own, order in zip(("partial", "whole"), values, orders, strict=True):
            rows = [(1, 1, 2019, 0.5), *((2, k, animal, own[animal]) for k, animal in enumerate(order, 1))]
            form = "1 {0} {1} {2} {3}\n" if is_original else "1 {0} {1} {3}\n"
            header = (
                "trait effect level original_id solution\n"
                if is_original
                else "trait/effect level solution\n"
            )
            (tmp_path / name).write_text(header + "".join(form.format(*row) for row in rows))
        number = {"0": 0} | {animal: k for k, animal in enumerate(orders[1], 1)}
        key = "".join(
            f"{number[a]} {number[s]} {number[d]} 1 0 0 0 0 0 {a}\n" for a, s, d in PEDIGREE.to_numpy()
        )
        if not is_original:
            (tmp_path / "renadd02.ped").write_text(key)
        return simlib.validate(partial=tmp_path / "partial", whole=tmp_path / "whole", focal=focal).validation

    return judged


def test_two_numberings_are_refused_and_solutions_orig_needs_none(runs):
    order, rng = PEDIGREE["id"].to_numpy(), np.random.default_rng(1)
    original = runs(rng.permutation(order), order, is_original=True)
    pd.testing.assert_frame_equal(original, runs(order, order))
    with pytest.raises(InputError, match=r"not both numbered as in .*renadd02.ped: .* correlate only"):
        runs(rng.permutation(order), order)
    with pytest.raises(InputError, match="the EBV of --partial do not follow their parents'"):
        runs([*order[:120], *rng.permutation(order[120:])], order)
