"""The verbs as a Python user meets them."""

import doctest
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from mypy import api

import simlib
import threshbreed
from simlib.errors import InputError
from tests.nucleus import nucleus

pytestmark = pytest.mark.filterwarnings("ignore::simlib.io.log.InputWarning")
HERD = nucleus(1)
MODEL = {"pedigree": HERD.ungrouped, "id": "id", "trait": "sick:binary"}
VERBS = ["check", "fit", "predict", "validate"]


@pytest.mark.parametrize("name", VERBS)
def test_every_keyword_is_in_the_signature_and_the_docstring(name):
    verb = getattr(threshbreed, name)
    parameters = inspect.signature(verb).parameters
    assert "genotypes" in parameters and all(p.kind != p.VAR_KEYWORD for p in parameters.values())
    assert [name for name in parameters if f"\n{name}\n    " not in verb.__doc__] == []


@pytest.mark.parametrize("name", [*VERBS, "simulate"])
def test_the_docstrings_examples_run(name):
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(getattr(simlib, name)), {}, name, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed


def test_a_type_checker_knows_the_keywords(tmp_path):
    (script := tmp_path / "use.py").write_text(
        "import simlib\n"
        "simlib.fit('r.csv', id=1, trait=['a', 'b'], fixed='year', variance={'genetic': 0.2}).predict\n"
        "simlib.fit('r.csv', sire_modle=True)\n"
        "simlib.validate('r.csv', folds='five')\n"
    )
    errors = [line for line in api.run([str(script)])[0].splitlines() if ": error" in line]
    assert [line.split(":")[1] for line in errors] == ["3", "4"]


def test_an_ordered_categorical_keeps_its_order():
    words = pd.Categorical.from_codes(HERD.records["sick"].astype(int), ["low", "high"], ordered=True)
    plain, worded = (
        simlib.fit(r, **MODEL).breeding_values for r in (HERD.records, HERD.records.assign(sick=words))
    )
    pd.testing.assert_frame_equal(plain, worded)


def test_numbers_may_be_numpys():
    given = {"seed": np.int64(2), "blend": np.float32(0.25), "tune": np.False_}
    options = simlib.fit(HERD.records, **MODEL, **given).model.description["options"]
    assert [options[name] for name in given] == [2, 0.25, False]
    assert simlib.fit(HERD.records, **MODEL, seed=2.0).model.description["model"]["seed"] == 2
    with pytest.raises(InputError, match="whole number"):
        simlib.fit(HERD.records, **MODEL, seed=2.5)


def test_simulated_genotypes_fit_as_their_files_do(tmp_path):
    flock = simlib.simulate("demo", out=tmp_path, settings={"breeding.dams": 100, "genome.snps": 500})
    model = {"pedigree": flock.pedigree, "id": "id", "trait": "y:binary"}
    fits = [
        simlib.fit(flock.records, **model, genotypes=g) for g in (flock.genotypes, tmp_path / "genotypes.bed")
    ]
    pd.testing.assert_frame_equal(fits[0].marker_effects, fits[1].marker_effects)


def test_a_result_prints_plots_pickles_and_saves(tmp_path):
    records = HERD.records.rename(columns={"sick": "<b>sick"})
    options = MODEL | {"trait": "<b>sick:binary", "genotypes": HERD.genotypes}
    result = pickle.loads(pickle.dumps(simlib.fit(records, **options, out=tmp_path / "first")))
    assert "heritability" in repr(result) and len(repr(result).splitlines()) < 30
    assert "<table" in result._repr_html_() and "<b>" not in result._repr_html_()
    assert list(result.plot()) == ["breeding_values_1", "manhattan_1"]
    result.save(tmp_path / "second")
    first, second = (
        {path.name: path.read_bytes() for path in (tmp_path / name).rglob("[!.]*.*") if path.suffix != ".npz"}
        for name in ("first", "second")
    )
    assert first == second and "manhattan_1.svg" in first
    assert (tmp_path / "second/model.npz").exists()
