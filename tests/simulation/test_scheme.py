"""The breeder's verbs, and the manual's scheme in Python and as a study."""

import numpy as np
import pandas as pd
import pytest
import yaml

import simlib
from simlib.errors import InputError
from simlib.io.log import InputWarning
from tests.simulation.test_breeding import SMALL, grow
from tests.test_docs import ROOT, blocks


def test_the_tutorials_scheme_gives_the_same_numbers_in_python_and_as_yaml():
    page, names = ROOT / "docs/schemes.md", {}
    script = blocks(page, "python")[0]
    exec(script, names)
    study, scheme = simlib.simulate(yaml.safe_load(blocks(page, "yaml")[0])), names["flock"]
    assert len(script.splitlines()) < 40
    pd.testing.assert_frame_equal(study.truth.set_index("id"), scheme.truth, check_exact=True)
    pd.testing.assert_frame_equal(study.records, scheme.records, check_dtype=False, check_exact=True)
    assert study.pedigree.equals(scheme.pedigree)
    assert np.array_equal(study.genotypes.counts(), scheme.genotypes.counts())


def test_two_schemes_share_no_state():
    alone, one, other = (simlib.scheme(SMALL) for _ in range(3))
    alone.mate(alone.founders(5, 20), 3)
    parents = one.founders(5, 20)
    other.mate(strangers := other.founders(7, 9), 2)
    one.mate(parents, 3)
    assert one.truth.equals(alone.truth)
    with pytest.raises(InputError, match="this scheme's"):
        one.mate(strangers)
    joined = parents[parents.male] + parents[3:9]
    assert joined.ids.tolist() == parents.ids[:9].tolist() and np.array_equal(
        joined.haplotypes, parents.haplotypes[:18]
    )


def test_selection_within_limits_is_that_of_going_down_the_list():
    scheme = simlib.scheme(SMALL)
    scheme.record(young := scheme.mate(scheme.founders(8, 40), 10))
    merit, limits = scheme.truth["tbv"], {"M": (6, 2, 1), "F": (30, 5, 2)}
    chosen = scheme.select(
        young,
        merit,
        sires=6,
        dams=30,
        sons_per_sire=2,
        sons_per_litter=1,
        daughters_per_sire=5,
        daughters_per_litter=2,
    )
    table, expected = scheme.animals.loc[young.ids].query("candidate").assign(merit=merit), []
    for sex, (count, per_sire, per_litter) in limits.items():
        taken = []
        for animal in table[table["sex"] == sex].sort_values("merit", ascending=False).itertuples():
            sibs = [(other.sire == animal.sire, other.litter == animal.litter) for other in taken]
            if (
                len(taken) < count
                and sum(a for a, _ in sibs) < per_sire
                and sum(b for _, b in sibs) < per_litter
            ):
                taken.append(animal)
        expected += [animal.Index for animal in taken]
    assert chosen.ids.tolist() == expected != scheme.select(young, merit, sires=6, dams=30).ids.tolist()
    with pytest.raises(InputError, match="9 sires are needed, and there are 8"):
        scheme.select(young, merit, sires=9, sons_per_sire=1)


def test_limits_hold_the_inbreeding_down():
    changes = {"breeding.selection": "ebv", "breeding.sire_replacement": 1, "breeding.generations": 8}
    changes |= {"breeding.litter_size": 6, "breeding.dam_replacement": 1}
    free, held = (
        np.array([grow(changes | limit, n).pedigree.inbreeding[-600:].mean() for n in (1, 2, 3)])
        for limit in ({}, {"breeding.sons_per_sire": 1})
    )
    assert (held < free).all()


def test_with_too_few_candidates_fewer_are_culled_if_asked():
    with pytest.warns(InputWarning, match="100 new dams, so fewer were culled"):
        animals = grow({"breeding.dam_replacement": 1, "breeding.too_few": "cull_fewer"}).animals
    dams = set(animals.query("generation == 2")["dam"])
    daughters = set(animals.query("generation == 1 and alive and not male").index)
    assert len(dams) == 100 > len(daughters) and daughters < dams


@pytest.mark.filterwarnings("ignore::simlib.io.log.InputWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"trait": "y"},
        {"trait": "y:binary", "genotypes": True, "random": "litter"},
        {"trait": "y:binary", "sire_model": True, "id": "sire"},
        {"trait": "y:binary", "genotypes": True, "pedigree": False, "fixed": "generation:sex"},
    ],
)
def test_evaluate_gives_what_fit_gives(options):
    scheme = simlib.scheme(SMALL)
    scheme.record(young := scheme.mate(scheme.founders(20, 100), 4))
    scheme.genotype(young)
    data = {"pedigree": scheme.pedigree if options.get("pedigree", True) else None}
    data["genotypes"] = scheme.genotypes if options.get("genotypes") else None
    fit = simlib.fit(scheme.records, **{"id": "id", "fixed": "generation"} | options | data)
    expected = fit.breeding_values.set_index("id")["ebv"]
    assert scheme.evaluate(**options)["y"][expected.index].to_numpy() == pytest.approx(
        expected, abs=0.01 * expected.std()
    )
