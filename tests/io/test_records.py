import csv
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simlib.errors import InputError
from simlib.io.log import Log
from simlib.io.records import read_records
from simlib.io.tables import values
from simlib.io.tables.columns import Layout, read_columns
from simlib.io.tables.sheets import Text
from simlib.io.tables.text import TextFile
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
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": ("Poids à la naissance\n" + CLEAN).encode("cp1252"),
    "blanks for a tab": CLEAN.replace(",", "\t").replace("B\t1", "B 1"),
    "blanks for a tab, and a last tab": CLEAN.replace(",", "\t").replace("B\t1\t0", "B\t1    0\t"),
    "blanks in the header alone": CLEAN.replace(",", "\t").replace("\t", " ", 3),
    "a note of two lines": CLEAN.replace("\n", ",\n")
    .replace("t,\n", "t,note\n")
    .replace("0,\n", '0,"ill,\nsold"\n'),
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
    assert (
        len(read("2 2\n3 1.5\n4 4\n", Model("1", (Trait("2"),))).frame) == 3
    )  # no row is a header of numbers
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
    "is not text": b"\x1f\x8b\0\x81" + CLEAN.encode(),
    "next lines part of one cell": 'id,herd,sick,birth_weight,note\na,A,0,1,"5\nb,A,1,2,6"\nc,B,1,3,\n',
    "line 3: the record has no animal": CLEAN.replace("7,B", "-999,B"),
    "is empty": "\n",
    "no rows": CLEAN.splitlines()[0],
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause(read, message):
    with pytest.raises(InputError, match=message):
        read(REFUSED[message], missing=["-999"])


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


@given(name=st.text(st.characters(categories=["L", "S"], min_codepoint=128), min_size=1, max_size=9))
def test_utf8_is_never_taken_for_another_encoding(tmp_path_factory, name):
    path = tmp_path_factory.getbasetemp() / "names.txt"
    path.write_text(f"id y\n{name} 1\n", encoding="utf-8")
    assert list(TextFile(path).lines())[1] == (2, f"{name} 1")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
def test_one_accent_far_down_a_file(read, encoding):
    text = "id,y\n" + "".join(f"a{k},{k}\n" for k in range(20_000)) + "TROVÃO,5\n"
    assert read(text.encode(encoding), LINEAR, log := Log()).frame["id"].iloc[-1] == "TROVÃO"
    assert ("Windows-1252" in "".join(log.notes)) == (encoding == "cp1252")


def test_blanks_between_missing_values_of_a_tabbed_file(read):
    rows = [
        "tree\tmother\ty\theight",
        "1\tA\t20\t9",
        "2\tB\tNA    NA\t",
        "3\tA\t22\t8",
        "4\tB\t27\t9",
        "5\tB\t19\t7",
    ]
    assert read("\n".join(rows), Model("tree", (Trait("y"),))).frame["y"].tolist() == [20, 22, 27, 19]


def test_every_row_is_a_record_or_is_listed(read):
    body = CLEAN.splitlines()
    lines = ["Herd book", *body[:2], "# checked", "", body[0], *body[2:], "z,A,,", "```", body[1]]
    records = read("\n".join(lines), log=(log := Log()))
    listed = [int(detail.split()[-1]) for detail in log.findings["detail"]]
    assert sorted([2, *records.lines, *listed]) == [k for k, line in enumerate(lines, 1) if line]


@given(st.data())
def test_pandas_reads_the_body_as_the_line_by_line_reader_does(tmp_path_factory, data):
    between = data.draw(st.sampled_from(",;\t "))
    cell = st.sampled_from(
        ["a", "b", "7", "", " c", '"d e"', '"f""g"', f'"h{between}i"', "#", "# j", "id", "é"]
    )
    odd = data.draw(st.lists(st.lists(cell, max_size=4).map(between.join), max_size=4))
    path = tmp_path_factory.getbasetemp() / "body.txt"
    path.write_text("\n".join([between.join(["id", "p", "q"]), *[between.join("xyz")] * 12, *odd]), "utf-8")
    outcomes = []
    for is_bulk in (True, False):
        sheet, log = Text(path), Log()
        if not is_bulk:
            sheet.in_bulk = lambda *_: None
        try:
            columns = read_columns(sheet, Layout(sheet.head[0], True, {"p": 1, "q": 2}), log)
            outcomes.append([(list(c.cells), list(c.numbers)) for c in columns.values()])
        except InputError as error:
            outcomes.append(str(error))
    assert outcomes[0] == outcomes[1]


def workbook(path, cells):
    book = openpyxl.Workbook()
    for row in (["id", "y", "twice"], ["a", 1, "=2*B2"], ["b", 2, "=2*B3"], ["c", 4, "=2*B4"]):
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save(path)
    return path


def test_a_formula_without_a_value_is_refused_where_it_is_needed(tmp_path):
    path = workbook(tmp_path / "r.xlsx", {})
    assert len(read_records(path, LINEAR, Log()).frame) == 3
    with pytest.raises(InputError, match=r"row 2, column twice: .* formula with no stored value"):
        read_records(path, Model("id", (Trait("twice"),)), Log())


def test_stray_far_cells_of_a_workbook(tmp_path):
    path = workbook(tmp_path / "r.xlsx", {"XFD2": "x", "XFD3": " ", "XFD1048576": "end", "B1000000": " "})
    assert read_records(path, LINEAR, Log()).frame["y"].tolist() == [1, 2, 4]
