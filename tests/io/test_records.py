import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simlib.errors import InputError
from simlib.io.log import Log
from simlib.io.records import read_records
from simlib.io.tables import values
from simlib.models.spec import Model, Trait

MODEL = Model("id", (Trait("sick", "binary"), Trait("birth_weight")), fixed=("herd",))
CLEAN = "id,herd,sick,birth_weight\n007,A,0,1.5\n7,B,1,0\nx9,A,1,-2.25\n"
LINEAR = Model("id", (Trait("y"),))


@pytest.fixture
def read(tmp_path):
    def read(text, model=MODEL, log=None, **options):
        path = tmp_path / "records.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_records(path, model, log or Log(), **options)

    return read


def assert_clean(records):
    expected = {
        "id": ["007", "7", "x9"],
        "herd": list("ABA"),
        "sick": [0, 1, 1],
        "birth_weight": [1.5, 0, -2.25],
    }
    assert records.frame.to_dict("list") == expected


MESSY = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "blanks and decimal commas": CLEAN.replace(",", "   ").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with tabs": CLEAN.replace(",", "\t").replace("7\tB", "7\t\tB"),
    "title": "Herd book, spring 2021\n\n" + CLEAN,
    "padded title": "Herd book,,,\n,,,\n" + CLEAN + ",,,\n",
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "header in words": CLEAN.replace("id,herd,sick,birth_weight", "ID ,Herd,SICK,Birth weight"),
    "commented header": "# " + CLEAN.replace(",", " "),
    "yes and no": CLEAN.replace("A,0", "A,No").replace("B,1", "B,YES").replace("A,1", "A,y"),
    "1 and 2": CLEAN.replace("A,1", "A,2").replace("B,1", "B,2.0").replace("A,0", "A,1"),
    "quotes and padding": CLEAN.replace(",A,", ', "A",').replace("x9", '"x9"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "duplicate row": CLEAN + "7,B,1,0\n",
    "repeated header": CLEAN.replace("x9", "id,herd,sick,birth_weight\nx9"),
    "row without traits": CLEAN + "z,,NA,.\n",
    "typeset minus": CLEAN.replace("-", "\u2212"),
}


@pytest.mark.parametrize("name", MESSY)
def test_messy_files_give_the_clean_result(read, name):
    assert_clean(read(MESSY[name]))


def test_gzip_workbook_and_frame(tmp_path):
    (tmp_path / "r.txt.GZ").write_bytes(gzip.compress(CLEAN.encode()))
    frame = pd.read_csv(tmp_path / "r.txt.GZ", dtype={"id": str}, compression="gzip")
    with pd.ExcelWriter(tmp_path / "r.xlsx") as book:
        pd.DataFrame({"about": ["notes"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    for source in ("r.txt.GZ", "r.xlsx", "r.xlsx#data"):
        assert_clean(read_records(tmp_path / source, MODEL, Log()))
    assert_clean(read_records(frame.set_index("id"), MODEL, Log()))


@pytest.mark.parametrize("header", ["", "animal y\n"])
def test_columns_by_number(read, header):
    records = read(header + "a 1.5\nb 2\nc 4\n", Model("1", (Trait("2"),)))
    assert records.frame.to_dict("list") == {"1": list("abc"), "2": [1.5, 2, 4]}


REFUSED = {
    r"line 5 \(animal z\), column sick: '2' is a third category": CLEAN + "z,A,2,1\n",
    "only one category": CLEAN.replace("A,0", "A,1"),
    r"line 3 \(animal 7\), column birth_weight: '3 kg' is not a plain number": CLEAN.replace("1,0", "1,3 kg"),
    "'inf' is not": CLEAN.replace("1,0", "1,inf"),
    "line 2 .* has 5 cells": CLEAN.replace("1.5", "1,5"),
    "line 3 .* has 3 cells": CLEAN.replace("B,1,0", "B,1"),
    "no column 'herd'": CLEAN.replace("herd", "farm"),
    "are all called 'id'": CLEAN.replace("herd", "id"),
    "row of totals": CLEAN + "Total,,2,-0.75\n",
    "one level or two": CLEAN.replace("x9,A", "x9,a"),
    "lost digits": CLEAN.replace("x9", "2.76E+14"),
    "line 4: the record has no animal": CLEAN.replace("x9", ""),
    "quotation mark": CLEAN.replace("x9", '"x9'),
    "thousands mark": CLEAN.replace("1.5", '"1,500"').replace("-2.25", "900"),
    "one decimal mark": CLEAN.replace("1.5", '"1,5"'),
    "not UTF-8": CLEAN.encode("utf-16"),
    "is empty": "\n",
    "no rows": CLEAN.splitlines()[0],
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause(read, message):
    with pytest.raises(InputError, match=message):
        read(REFUSED[message])


def test_zero_is_missing_only_when_declared_and_only_in_traits(read):
    model = Model("id", (Trait("y"),), covariates=("x",))
    text = "id,x,y\na,0,1\nb,1,0.0\nc,2,3\nd,-999,4\n"
    assert len(read(text, model).frame) == 4
    assert read(text, model, missing=["0", "-999"]).frame.to_dict("list") == {
        "id": ["a", "c"],
        "x": [0, 2],
        "y": [1, 3],
    }


def test_an_undeclared_code_is_refused(read):
    with pytest.raises(InputError, match="--missing=-999"):
        read("id,y\n" + "".join(f"a{k},{k}\n" for k in range(9)) + "z,-999\n", LINEAR)


def test_equal_rows_stay_where_they_can_be_real(read):
    text = "id,y\na,1\na,1\nb,2\nc,3\n"
    assert len(read(text, LINEAR).frame) == 3
    assert len(read(text + "b,5\n", LINEAR).frame) == 5
    assert len(read(text, Model("id", (Trait("y"),), sire_model=True)).frame) == 4


def test_letter_case_in_levels(read):
    model = Model("id", (Trait("y"),), fixed=("h",))
    assert list(read("id,h,y\na,Hill,1\nb,HILL,2\nc,Hill,4\n", model).frame["h"]) == ["Hill"] * 3
    assert list(read("id,h,y\na,M,1\nb,m,2\nc,M,4\nd,F,4\n", model).frame["h"]) == list("MMMF")
    with pytest.raises(InputError, match="one level or two"):
        read("id,h,y\na,AABB,1\nb,AaBB,2\nc,aaBB,4\n", model)


def test_a_record_without_its_class_is_reported(read):
    log = Log()
    assert_clean(read(CLEAN + "z,,1,3\n", log=log))
    assert log.rows == [("record", "z", "dropped", "no value of herd", "line 5")]
    assert "line 5" in log.warnings[0]


def test_whole_numbers_written_as_floats(read):
    assert list(read("id,y\n12.0,1\n1e+05,2\n3.0,4\n", LINEAR).frame["id"]) == ["12", "100000", "3"]
    assert list(read("id,y\n1.0,1\n1.1,2\n1.10,4\n", LINEAR).frame["id"]) == ["1.0", "1.1", "1.10"]


@pytest.mark.parametrize(
    ("cells", "order", "expected"),
    [
        ("10 9 2", None, ("2", "9", "10")),
        ("S10 S2 S1", None, ("S1", "S2", "S10")),
        ("dead alive", None, ("alive", "dead")),
        ("+ -", None, ("-", "+")),
        ("severe none Mild", ["none", "mild", "severe"], ("none", "Mild", "severe")),
    ],
)
def test_category_order(read, cells, order, expected):
    text = "id,y\n" + "".join(f"a{k},{cell}\n" for k, cell in enumerate(cells.split()))
    records = read(text, Model("id", (Trait("y", "ordinal"),)), orders={"y": order})
    assert records.categories["y"] == expected
    assert [expected[int(k)] for k in records.frame["y"]] == cells.split()


def test_words_need_an_order(read):
    with pytest.raises(InputError, match="--categories"):
        read("id,y\na,easy\nb,hard\nc,assisted\n", Model("id", (Trait("y", "ordinal"),)))


@pytest.mark.parametrize(
    ("cells", "start"),
    [
        ("9|10|11", "10"),
        ("G9|G10|G11", "G10"),
        ("2020-12-31|2021-01-02 08:00:00|2021-03-01", "2021"),
        ("31/12/2020|02/01/2021|01/03/2021", "2021-01-02"),
        ("12/31/2020|1/2/2021|3/1/2021", "2021-01-02"),
        ("1.1.2021|2.1.2021|1.3.2021", "2.1.2021"),
        ("1 Jan 2021|2 Jan 2021|1 Mar 2021", "2021-01-02"),
        ("20201231|20210102|20210301", "2021"),
    ],
)
def test_times(read, cells, start):
    text = "id,y,t\n" + "".join(f"a{k},{k},{cell}\n" for k, cell in enumerate(cells.split("|")))
    assert list(values.times(read(text, LINEAR, extra="t").extra, start)[1]) == [False, True, True]


def test_an_ambiguous_date_is_refused(read):
    column = read("id,y,t\na,1,01/02/2021\nb,2,03/04/2021\n", LINEAR, extra="t").extra
    with pytest.raises(InputError, match=r"line 2.*day or the month"):
        values.times(column, "2021-03-01")


@given(
    ids=st.lists(
        st.text("ab7 ,;\"'<é", min_size=1).map(lambda s: f"q{s}q"), min_size=3, max_size=8, unique=True
    ),
    separator=st.sampled_from(",;\t"),
    numbers=st.lists(st.floats(-50, 50), min_size=8, max_size=8, unique=True),
)
def test_any_quoted_table_reads_back(tmp_path_factory, ids, separator, numbers):
    path = tmp_path_factory.mktemp("table") / "records.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([("id", "y"), *zip(ids, numbers, strict=False)])
    frame = read_records(path, LINEAR, Log(), missing=["NA"]).frame
    assert list(frame["id"]) == ids
    np.testing.assert_array_equal(frame["y"], numbers[: len(ids)])
