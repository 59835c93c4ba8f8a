import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simlib
from simlib.errors import InputError
from simlib.io.blupf90.export import parent_codes
from simlib.io.log import Log
from simlib.io.pedigree import PedigreeFormat, read_pedigree

PARENTS = {"1": ("0", "0"), "2": ("0", "0"), "3": ("1", "2"), "4": ("1", "0"), "5": ("4", "3")}
BODY = "".join(f"{animal},{sire},{dam}\n" for animal, (sire, dam) in PARENTS.items())


def parents(pedigree):
    return dict(zip(pedigree.ids, zip(*parent_codes(pedigree, pedigree.ids), strict=True), strict=True))


@pytest.fixture
def read(tmp_path):
    def read(text, log=None, name="pedigree.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_pedigree(tmp_path / name, log or Log(), PedigreeFormat(**options)).pedigree

    return read


MESSY = {
    "no header": BODY,
    "header": "Animal ID,Father_ID,Mother_ID\n" + BODY,
    "unknown header": "dier,vader,moeder\n" + BODY,
    "R's header": "V1,V2,V3\n" + BODY,
    "sire model's header": "sire,ss,dam\n" + BODY,
    "title": "Pedigree of 2021\n\n" + BODY,
    "column order": "dam,sex,id,sire\n" + "".join(f"{d},M,{a},{s}\n" for a, (s, d) in PARENTS.items()),
    "row numbers": "No,Tag,Sire,Dam\n" + "".join(f"{9 - k},{row}\n" for k, row in enumerate(BODY.split())),
    "pandas": ",id,sire,dam\n0,1,,\n1,2,,\n2,3,1.0,2.0\n3,4,1.0,\n4,5,4.0,3.0\n",
    "NA": BODY.replace("0", "NA"),
    "blank": BODY.replace("0", ""),
    "full-width zero": BODY.replace("0", "\uff10"),
    "minus one": BODY.replace("0", "-1"),
    "offspring first": "".join(BODY.splitlines(True)[::-1]),
    "founders left out": "".join(BODY.splitlines(True)[2:]),
    "duplicate row": BODY + "3,1,2\n",
    "row of zeros": "0,0,0\n" + BODY,
}


@pytest.mark.parametrize("name", MESSY)
def test_messy_pedigrees(read, name):
    assert parents(read(MESSY[name])) == PARENTS


def test_an_ordered_pedigree_keeps_its_order(read):
    assert list(read("b,0,0\nz,b,0\n007,0,0\n7,z,007\n").ids) == ["b", "z", "007", "7"]


def test_added_parents_are_counted(read):
    log = Log()
    read(MESSY["founders left out"], log)
    assert [row[1:3] for row in log.rows] == [("1", "added as a founder"), ("2", "added as a founder")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BODY.replace("1,0,0", "1,5,0"), "loop.*1, 5, 4, 1"),
        (BODY + "6,6,2\n", "animal 6 is its own ancestor"),
        (BODY + "3,4,2\n", r"animal 3 has two sets of parents: 1 x 2 \(line 3\) and 4 x 2 \(line 6\)"),
        (BODY + "0,1,2\n", "line 6.*cannot name an animal"),
        (BODY + "6,1\n", "line 6.*2 cells"),
        ("Bull1,0,0\nc2,BULL1,0\n", "'BULL1' and 'Bull1'"),
        ("01,0,0\n02,0,0\n03,0,0\n4,1,2\n5,3,2\n", "zeros"),
        ("id,sire,sex\n1,0,M\n2,1,F\n", "must name an animal, a sire and a dam"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_groups(read):
    for text, options in (
        ("1,-1,-2\n2,1,-2\n", {}),
        ("1,US,NZ\n2,1,NZ\n", {"groups": ["US", "NZ"]}),
        ("1 3 4 3\n2 1 4 2\n", {}),
    ):
        np.testing.assert_array_equal(read(text, **options).group_shares, [[0.5, 0.5], [0.25, 0.75]])


def test_maternal_grandsires(read):
    assert read("bull,sire,MGS\n" + BODY).maternal_grandsires
    assert read(BODY, maternal_grandsires=True).maternal_grandsires
    assert not read("id,sire,dam,mgs\n" + BODY.replace("\n", ",0\n")).maternal_grandsires


def test_renadd_has_renumf90s_inbreeding(shared):
    folder = shared / "data/pic-pig"
    pedigree = read_pedigree(folder / "renadd03.ped", Log()).pedigree
    expected = pd.read_csv(folder / "renf90.inb", sep=r"\s+", header=None, dtype={0: str}).set_index(0)[1]
    np.testing.assert_allclose(pedigree.inbreeding, expected[pedigree.ids], atol=1e-6)


@given(st.data())
def test_any_row_and_column_order(data):
    n = data.draw(st.integers(1, 25))
    rows = {
        f"x{i}": tuple(f"x{k}" if (k := data.draw(st.integers(-1, i - 1))) >= 0 else "0" for _ in "sd")
        for i in range(n)
    }
    frame = pd.DataFrame([(a, *p) for a, p in rows.items()], columns=["id", "sire", "dam"])
    shuffled = frame.loc[data.draw(st.permutations(range(n))), data.draw(st.permutations(list(frame)))]
    assert parents(read_pedigree(shuffled, Log()).pedigree) == rows


# Two sires and three dams, and ten offspring with a record.
YOUNG = [(f"k{k}", f"d{k % 2}", f"m{k % 3}") for k in range(10)]
RECORDS = pd.DataFrame({"tag": [row[0] for row in YOUNG], "y": np.arange(10) ** 1.5})


def laid_out(header, form):
    return header + "".join(form.format(*row, n=k + 1, sex=k % 2 + 1) + "\n" for k, row in enumerate(YOUNG))


@pytest.fixture
def check(tmp_path):
    def check(text, records=RECORDS, **options):
        (tmp_path / "pedigree.txt").write_text(text, encoding="utf-8")
        return simlib.check(records, pedigree=tmp_path / "pedigree.txt", id="tag", trait="y", **options)

    return check


RIGHT = {
    "mum and dad": (laid_out("no,tag,mum,dad\n", "{n},{0},{2},{1}"), {}),
    "a colony first": (laid_out("colony,tag,mum,dad\n", "north,{0},{2},{1}"), {}),
    "sex before ram and ewe": (laid_out("id,sex,ram,ewe\n", "{0},{sex},{1},{2}"), {}),
    "year before SID and DID": (laid_out("id,year,SID,DID\n", "{0},202{sex},{1},{2}"), {}),
    "named by heading": (
        laid_out("nr,oor,moeder,vader\n", "{n},{0},{2},{1}"),
        {"animal_column": "oor", "sire_column": "Vader", "dam_column": "moeder"},
    ),
    "named by number": (
        laid_out("", "{2} {sex} {1} {0}"),
        {"animal_column": 4, "sire_column": 3, "dam_column": 1},
    ),
    "numbers under a header": (
        laid_out("moeder,vader,dier\n", "{2},{1},{0}"),
        {"animal_column": 3, "dam_column": 1},
    ),
    "a comment of three words": (laid_out("% first flock\n", "{0} {1} {2}") + "end of file\n", {}),
    "a sentence in the first cell": (laid_out("", "{0},{1},{2}") + "Checked by hand in 2021,,\n", {}),
    "Unk.": (laid_out("d0,Unk.,Unk.\nd1,Unk.,Unk.\nm0,Unk.,Unk.\n", "{0},{1},{2}"), {}),
    "a declared code": (laid_out("d0,9999,9999\nd1,9999,9999\n", "{0},{1},{2}"), {"missing": 9999}),
}


@pytest.mark.parametrize("name", RIGHT)
def test_the_parents_are_found(check, name):
    text, options = RIGHT[name]
    found = parents(check(text, **options).dataset.pedigree)
    assert {a: p for a, p in found.items() if p != ("0", "0")} == {a: (s, d) for a, s, d in YOUNG}
    assert len(found) == 15


MISREAD = {
    "which are sexes": laid_out("", "{0} {sex} {1} {2}").replace(" 1 ", " M ").replace(" 2 ", " F "),
    "look like sexes": laid_out("", "{0} {sex} {1} {2}"),
    "look like years": laid_out("", "{0} 20{sex}{sex} {1} {2}"),
    "heading 'tag' says otherwise": laid_out("nr,tag,moeder,vader\n", "{n},{0},{2},{1}"),
    "a parent to only 0 of the 10.*--animal-column": laid_out("", "{n},{0},{2},{1}"),
    "a parent to only 0 of the 10.*not in it": laid_out("id,sire,dam\nk0,0,0\n", "UK-{0},{1},{2}"),
    "may be a header": "dier,vader,moeder\nBella,Max,Luna\nk0,Max,Bella\n",
    "MF_1 has no row, and is both parents of 3": laid_out(
        "".join(f"m{k} MF_1 MF_1\n" for k in range(3)), "{} {} {}"
    ),
    "9999 has no row": laid_out("m0 9999 d0\nm1 9999 d0\nm2 d1 9999\n", "{} {} {}"),
}


@pytest.mark.filterwarnings("ignore::simlib.io.log.InputWarning")
@pytest.mark.parametrize("message", MISREAD)
def test_content_gives_a_misreading_away(check, message):
    with pytest.raises(InputError, match=message):
        check(MISREAD[message])


def test_a_base_populations_code_is_no_selfed_animal_but_a_selfed_animal_can_be_had(read):
    text = "".join(f"{k} MF_1 MF_1\n" for k in (1, 2, 3)) + "4 1 2\n"
    assert not read(text, groups=["MF_1"]).inbreeding.any()
    assert read("MF_1 0 0\n" + text).inbreeding[1:4].tolist() == [0.5] * 3


def test_a_header_with_digits(read):
    assert parents(read("ID1 P1 P2\n" + BODY.replace(",", " "), log := Log())) == PARENTS
    assert "headings" in log.notes[0]


def test_a_declared_code_is_no_animal(check):
    records = pd.concat([RECORDS, pd.DataFrame({"tag": ["9999"], "y": [1.0]})])
    with pytest.raises(InputError, match="9999 is a code of --missing"):
        check(laid_out("", "{} {} {}"), records, missing=9999)


def test_a_small_declared_code_may_be_an_animals_number(read):
    assert parents(read(BODY, missing=["4"])) == PARENTS
    assert parents(read(BODY.replace("0", "9"), missing=["9"])) == PARENTS
    with pytest.raises(InputError, match="parent 9 has no row"):
        read("1,9,8\n2,9,7\n", missing=["9"])


def test_one_odd_row_in_blupf90s_fourth_column(read):
    text = "1 11 12 3\n2 11 12 3\n3 13 12 3\n4 1 12 {}\n5 1 2 1\n6 4 2 1\n"
    assert read(text.format(2)).groups == ("11", "12", "13")
    with pytest.raises(InputError, match=r"line 4 \(animal 4\): column 4 is '3'.*--groups"):
        read(text.format(3))
    assert not read(text.format(3), groups=["11", "12", "13"]).inbreeding[:5].any()


def test_a_row_may_lack_a_cell_that_is_no_parent(read):
    text = "A,0,0,2001,m\nB,0,0,f\nC,A,B,2005,f\nD,A,B,2006,m\n"
    assert len(read(text, log := Log())) == 4
    assert "line 2 lacks a cell" in log.warnings[0]
    with pytest.raises(InputError, match=r"line 4 .* has 4 cells"):
        read(text.replace("D,A,B", "D,B").replace("0,f", "0,2002,f"))


def test_depth_keeps_every_link_among_the_kept(check):
    text = "a,0,0\nb,a,0\nc,b,0\nk0,c,0\nk1,k0,b\nk2,k0,0\nz,k0,0\n"
    kept = parents(check(text, RECORDS[:3], pedigree_depth=1).dataset.pedigree)
    assert kept == {"b": ("0", "0"), "c": ("b", "0"), "k0": ("c", "0"), "k1": ("k0", "b"), "k2": ("k0", "0")}
