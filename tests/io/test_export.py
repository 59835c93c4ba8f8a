import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simlib
from simlib.io.export import write_dataset, write_table
from simlib.io.log import Log
from simlib.io.pedigree import read_pedigree
from tests.commands.herd import make_herd

MODEL = {"id": "id", "trait": ["sick:binary", "weight"], "fixed": "year", "random": "sex"}


@given(
    st.lists(
        st.text("=+-@'1a,\"", min_size=2, max_size=5).filter(lambda s: s.strip("-")), min_size=1, unique=True
    )
)
def test_identifiers_stay_text_and_read_back(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "ids.csv"
    ids = [*ids, "plain"]
    write_table(pd.DataFrame({"id": ids, "sire": "0", "dam": "0"}), path)
    for cell, *_ in csv.reader(path.read_text().splitlines()):
        assert cell[0] not in "=+-@" or float(cell) < 0
    assert list(read_pedigree(path, Log()).pedigree.ids) == ids


@pytest.fixture(scope="module")
def herd():
    records, pedigree, genotypes = make_herd()
    records.loc[3, "sick"], records.loc[4, "weight"], records.loc[5, "weight"] = np.nan, np.nan, 0
    pedigree.loc[:9, "sire"], pedigree.loc[5:20, "dam"] = "-1", "-2"
    return {"records": records, "pedigree": pedigree, "genotypes": genotypes}


def assert_same_animals(a, b):
    for name in ("ids", "sire", "dam", "groups"):
        np.testing.assert_array_equal(getattr(a.pedigree, name), getattr(b.pedigree, name))
    np.testing.assert_array_equal(a.genotypes.ids, b.genotypes.ids)
    np.testing.assert_array_equal(a.genotypes.counts(), b.genotypes.counts())


@pytest.mark.filterwarnings("ignore:Zeros")
def test_csv_round_trip(herd, tmp_path):
    dataset = simlib.check(**herd, **MODEL).dataset
    write_dataset(dataset, tmp_path)
    files = {"pedigree": tmp_path / "pedigree.csv", "genotypes": tmp_path / "genotypes.bed"}
    again = simlib.check(tmp_path / "records.csv", **files, **MODEL).dataset
    pd.testing.assert_frame_equal(again.records, dataset.records)
    assert_same_animals(again, dataset)


@pytest.mark.filterwarnings("ignore:Zeros")
def test_blupf90_files_hold_the_data_and_the_model(herd, tmp_path):
    held = {"genetic": (0.5, 0.1, 2), "sex": (0.1, 0, 0.1), "residual": (1, 0, 3)}
    options = {"variance": held, "frequencies": "observed", "blupf90_rules": True}
    dataset = simlib.check(**herd, **MODEL, **options, export=tmp_path).dataset
    parameters = (tmp_path / "renum.par").read_text()
    for block in (
        "DATAFILE\ndata.txt\nTRAITS\n4 5\nFIELDS_PASSED TO OUTPUT\n\nWEIGHT(S)\n\nRESIDUAL_VARIANCE\n1 ",
        "EFFECT\n2 2 cross alpha\nEFFECT\n7 7 cross alpha\nRANDOM\ndiagonal\n",
        "EFFECT\n1 1 cross alpha\nRANDOM\nanimal\nFILE\npedigree.txt\nFILE_POS\n1 2 3 0 0\nSNP_FILE\n",
        "PED_DEPTH\n0\nUPG_TYPE\nin_pedigrees\nINBREEDING\npedigree\n",
        "pedigree\n(CO)VARIANCES\n0.5 0.1\n0.1 2\nOPTION cat 2 0",
    ):
        assert block in parameters
    assert "OPTION fixed_var mean" in parameters and "OPTION exact_upg" in parameters
    files = {"pedigree": tmp_path / "pedigree.txt", "genotypes": tmp_path / "genotypes.txt"}
    again = simlib.check(tmp_path / "data.txt", **files, id=1, trait=["4:binary", "5"], missing=0).dataset
    assert again.categories["4"] == ("1", "2")
    np.testing.assert_allclose(again.records[["4", "5"]], dataset.records[["sick", "weight"]], atol=1e-9)
    assert_same_animals(again, dataset)
    assert len({line.rindex(" ") for line in (tmp_path / "genotypes.txt").read_text().splitlines()}) == 1


def test_counted_records_are_exported_once_for_each_count(herd, tmp_path):
    records = pd.DataFrame({"sire": ["a1", "a1", "a2"], "sick": ["no", "yes", "no"], "n": [2, 1, 0]})
    options = {
        "id": "sire",
        "trait": "sick:binary",
        "weight": "n",
        "sire_model": True,
        "variance": "genetic=0.1",
    }
    simlib.check(records, pedigree=herd["pedigree"], **options, blupf90_rules=True, export=tmp_path)
    assert [line.split()[2] for line in (tmp_path / "data.txt").read_text().splitlines()] == ["1", "1", "2"]
    assert "WEIGHT(S)\n\n" in (tmp_path / "renum.par").read_text()
