import shutil
import subprocess
import sys
from pathlib import Path

import bed_reader
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simlib
from simlib.commands.own_data.load import load
from simlib.errors import InputError
from simlib.genetics.genotypes import Genotypes
from simlib.io.genotypes.bed import write_bed
from simlib.io.genotypes.read import GenotypeFormat, read_genotypes
from simlib.io.log import Log
from simlib.models.engine import fit_dataset
from simlib.options.declared import Options
from tests.commands.herd import make_herd
from tests.io.genotype_files import DIGITS, FORMATS, NA, by_snp, lines, long_report, random_counts, write


def read(*sources, log=None, **format):
    return read_genotypes(sources, log or Log(), GenotypeFormat(**format))


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=8)
@given(n=st.integers(3, 70), m=st.integers(3, 130), seed=st.integers(0, 99))
def test_every_format(tmp_path_factory, name, n, m, seed):
    ids, counts = random_counts(n, m, seed)
    genotypes = read(write(tmp_path_factory.mktemp("format"), name, ids, counts))
    assert list(genotypes.ids) == ids
    assert genotypes.is_unnamed or list(genotypes.snps) == [f"s{k}" for k in range(m)]
    np.testing.assert_array_equal(genotypes.counts(), counts)


def test_every_format_gives_the_same_breeding_values(tmp_path):
    records, pedigree, frame = make_herd(size=30, generations=3, snps=120)
    ids, counts = list(frame["id"]), frame.iloc[:, 1:].to_numpy(np.uint8).copy()
    counts[np.random.default_rng(1).random(counts.shape) < 0.02] = 3
    frame = pd.DataFrame(np.where(counts == 3, np.nan, counts), ids)
    model = {"pedigree": pedigree, "id": "id", "trait": "weight", "variance": {"genetic": 1, "residual": 1}}
    expected = simlib.fit(records, genotypes=frame, **model)
    calls = f"{expected.model.markers.snps.shape[0] * len(ids):,} calls"
    assert any(calls in note and "are missing" in note for note in expected.notes)
    for name in FORMATS:
        inputs = load(records, Options.of(model | {"genotypes": write(tmp_path, name, ids, counts)}))
        ebv = fit_dataset(inputs.dataset, inputs.model, sd=False).ebv[:, 0]
        np.testing.assert_allclose(ebv, expected.breeding_values["ebv"], atol=1e-9, err_msg=name)


@pytest.mark.parametrize("between", [" ", ""])
@pytest.mark.parametrize("codes", [DIGITS, ["0 0", "0 1", "1 1", "5 5"]])
def test_two_alleles_to_a_snp_with_no_header(tmp_path, codes, between):
    rng = np.random.default_rng(0)
    counts = rng.binomial(2, rng.uniform(0.05, 0.95, 60), (200, 60))
    counts[3, 4] = 3
    cells = [code.replace(" ", between) for code in codes]
    cells.append(cells[1][::-1])
    either_order = np.where((counts == 1) & (rng.random(counts.shape) < 0.5), 4, counts)
    (tmp_path / "g.txt").write_text(lines(range(1, 201), either_order, cells, between, " "))
    np.testing.assert_array_equal(read(tmp_path / "g.txt").counts(), counts)


def test_markers_coded_0_and_1_stay_single():
    rng = np.random.default_rng(0)
    counts = rng.binomial(1, rng.uniform(0.05, 0.95, 60), (200, 60))
    assert read(pd.DataFrame(counts, range(1, 201)).rename_axis("id")).shape == (200, 60)


def test_known_animals_tell_a_turned_table_and_an_underscore(tmp_path):
    ids, counts = random_counts(9, 5)
    (tmp_path / "g.csv").write_text(by_snp(["name", *ids], counts, NA, ","))
    np.testing.assert_array_equal(read(tmp_path / "g.csv", known=ids).counts(), counts)
    ids = [f"x_{a}" for a in ids]
    path = write(tmp_path, "plink.traw", ids, counts)
    path.write_text(path.read_text().replace("f_", "farm_2_"))
    assert list(read(path, known=ids).ids) == ids


def test_a_report_with_a_sample_run_twice_or_cut_short(tmp_path):
    ids, counts = random_counts(3, 100)
    again = counts[:1].copy()
    again[0, :2] = 0, 3
    path = tmp_path / "report.txt"
    path.write_text(text := long_report([*ids, ids[0]], np.vstack([counts, again])))
    counts[0, 0] = 3
    np.testing.assert_array_equal(read(path, log=(log := Log())).counts(), counts)
    assert log.rows[0][1:3] == (ids[0], "joined")
    for message, damaged in {
        "animal 000 has two different genotypes": text.replace("\t001\t", "\t000\t"),
        "cut short: its last sample has 50 of 100": "".join(text.splitlines(True)[:257]),
        r"line 9 \(animal 000\), SNP s1: 'X'": text.replace("s1\t000\tA", "s1\t000\tX"),
    }.items():
        path.write_text(damaged)
        with pytest.raises(InputError, match=message):
            read(path)


def test_chips_merge_by_name_and_allele(tmp_path):
    ids, counts = random_counts(12, 40)
    counts[4:8, 0], counts[:4, 1] = 2, 2  # one allele only, in one of the files
    snps = np.array([f"s{k}" for k in range(40)])
    letters = np.array([["AA", "AC", "CC", "--"], ["AA", "AT", "TT", "--"]])[(np.arange(40) == 5) * 1]

    def chip(animals, columns, table=letters):
        return pd.DataFrame(
            table[columns, counts[animals][:, columns]], np.array(ids)[animals], snps[columns]
        )

    dense, sparse = chip(np.arange(5), np.arange(40)), chip(np.arange(4, 8), np.arange(30)[::-1])
    other_strand = np.char.translate(letters, str.maketrans("ACGT", "TGCA"))
    both = read(dense, sparse, log=(log := Log()))
    assert (list(both.ids), list(both.snps)) == (ids[:8], list(snps[:30]))
    np.testing.assert_array_equal(both.counts(), counts[:8, :30])
    assert log.findings["reason"].value_counts().to_dict() == {
        "not on every animal's chip": 10,
        "more than one genotype": 1,
    }
    turned = read(chip(np.arange(8), np.arange(40)), chip(np.arange(8, 12), np.arange(40), other_strand))
    np.testing.assert_array_equal(turned.counts(), np.delete(counts, 5, axis=1))  # A/T fits both ways
    by_chromosome = read(chip(np.arange(12), np.arange(25)), chip(np.arange(12)[::-1], np.arange(25, 40)))
    np.testing.assert_array_equal(by_chromosome.counts(), counts)
    with pytest.raises(InputError, match="same coding"):
        read(dense, write(tmp_path, "FinalReport.txt", ids, counts))


def test_counts_without_alleles_merge_only_if_their_frequencies_agree(tmp_path):
    rng = np.random.default_rng(0)
    frame = (
        pd.DataFrame(rng.binomial(2, rng.uniform(0.1, 0.9, 80), (60, 80))).add_prefix("s").rename_axis("id")
    )
    np.testing.assert_array_equal(read(frame[:30], frame[30:]).counts(), frame)
    with pytest.raises(InputError, match="count the other allele"):
        read(frame[:30], 2 - frame[30:])
    ids, counts = random_counts(9, 5)
    with pytest.raises(InputError, match="without names"):
        read(write(tmp_path, "bare.txt", ids, counts), write(tmp_path, "blupf90.txt", ids, counts[:, 1:]))


@pytest.mark.parametrize(
    ("chromosomes", "options", "kept"),
    [
        ("1 X chrZ 23 MT", {}, [0, 3]),
        ("1 X chrZ 23 MT", {"sex_chromosomes": True}, [0, 1, 2, 3, 4]),
        ("1 0 chr30 23 30", {"excluded_chromosomes": ["30"]}, [0, 1, 3]),
        ("I IX X XI Y", {}, [0, 1, 2, 3]),
    ],
)
def test_sex_chromosomes_are_left_out_and_listed(tmp_path, chromosomes, options, kept):
    ids, counts = random_counts(9, 5)
    snp_map = pd.DataFrame({"snp": list("abcde"), "chromosome": chromosomes.split(), "position": 5})
    genotypes = read(write(tmp_path, "bare.txt", ids, counts), maps=[snp_map], log=(log := Log()), **options)
    np.testing.assert_array_equal(genotypes.counts(), counts[:, kept])
    assert sorted([*genotypes.snps, *log.findings["id"]]) == list("abcde")


@pytest.mark.parametrize("suffix", [".zip", ".bz2", ".xz", ".bgen", ".gen", ".tped", ".lgen"])
def test_the_conversion_that_a_refusal_names_works(tmp_path, monkeypatch, suffix):
    """With 29 autosomes and an X, at which PLINK stops unless it is told."""
    monkeypatch.chdir(tmp_path)
    ids, counts = random_counts(9, 5)
    ped = write(Path(), "plink.ped", ids, counts)
    Path("plink.map").write_text("".join(f"{c} s{k} 0 1\n" for k, c in enumerate([1, 23, 28, 29, "X"])))
    plink = shutil.which("plink1.9") or "plink"
    start = f"{plink} --file plink --chr-set 29 --output-chr MT --out g"
    binary = f"{start} --make-bed && plink2 --bfile g --chr-set 29 --out g --export"
    command = {
        ".zip": f"{sys.executable} -m zipfile -c g.zip plink.ped plink.map",
        ".bz2": "bzip2 -c plink.ped > g.ped.bz2 && cp plink.map g.map",
        ".xz": "xz -c plink.ped > g.ped.xz && cp plink.map g.map",
        ".bgen": f"{binary} bgen-1.2 ref-first",
        ".gen": f"{binary} oxford ref-first",
        ".tped": f"{start} --recode transpose",
        ".lgen": f"{start} --recode lgen",
    }[suffix]
    if (status := subprocess.run(command, shell=True, capture_output=True).returncode) == 127:
        pytest.skip("the program is not installed")
    assert status == 0
    with pytest.raises(InputError, match="is not read") as refusal:
        read(next(Path().glob(f"g*{suffix}")))
    advice = str(refusal.value).rpartition(" it: ")[2].replace("plink ", f"{plink} ")
    subprocess.run(advice.replace("python", sys.executable), shell=True, check=True, capture_output=True)
    result = {".zip": "unpacked/plink.ped", ".bz2": "g.ped", ".xz": "g.ped"}.get(suffix, "converted.bed")
    genotypes, expected = read(result), read(ped)
    assert (list(genotypes.ids), list(genotypes.snps)) == (ids, ["s0", "s1", "s2", "s3"])
    flipped = (genotypes.places["allele"] != "G").to_numpy()
    np.testing.assert_array_equal(genotypes.flipped(flipped).counts(), expected.counts())


def test_a_fam_file_with_a_seventh_column(tmp_path):
    ids, counts = random_counts(9, 5)
    fam = write(tmp_path, "plink.bed", ids, counts).with_suffix(".fam")
    fam.write_text(fam.read_text().replace("\n", " 1.5\n"))
    np.testing.assert_array_equal(read(fam).counts(), counts)


@pytest.mark.parametrize(("n", "m"), [(1, 1), (5, 2), (67, 513), (130, 1100)])
def test_bed_agrees_with_bed_reader(tmp_path, n, m):
    ids, counts = random_counts(n, m)
    theirs = np.where(counts == 3, -127, counts.astype(np.int8))
    bed_reader.to_bed(tmp_path / "theirs.bed", theirs, {"iid": ids})
    ours = read(tmp_path / "theirs")
    expected = Genotypes.from_counts(ours.ids, ours.snps, counts)
    assert list(ours.ids) == ids
    np.testing.assert_array_equal([ours.one, ours.two], [expected.one, expected.two])  # padding included
    write_bed(ours, tmp_path / "ours.bed")
    assert (tmp_path / "ours.bed").read_bytes() == (tmp_path / "theirs.bed").read_bytes()
    (tmp_path / "ours.bed").write_bytes((tmp_path / "ours.bed").read_bytes()[:-1])
    with pytest.raises(InputError, match="cut short"):
        read_genotypes([tmp_path / "ours.bed"], Log())


def test_frames_and_workbooks(tmp_path):
    ids, counts = random_counts(9, 5)
    frame = pd.DataFrame(np.where(counts == 3, np.nan, counts), ids, list("vwxyz"))
    last = frame.assign(animal=ids).reset_index(drop=True)
    last.to_excel(tmp_path / "g.xlsx", index=False)
    for source in (frame, frame.reset_index(), last, tmp_path / "g.xlsx"):
        genotypes = read_genotypes([source], Log())
        assert (list(genotypes.ids), list(genotypes.snps)) == (ids, list("vwxyz"))
        np.testing.assert_array_equal(genotypes.counts(), counts)


def test_real_qmsim_files(shared):
    folder = shared / "reference/qmsim/output/small"
    assert list(read_genotypes([folder / "p1_mrk_001.txt"], Log()).counts()[0]) == [
        1,
        2,
        0,
        0,
        0,
        0,
        0,
        1,
        0,
        0,
        1,
    ]
    assert list(read_genotypes([folder / "p1_mrk_002.txt"], Log()).counts()[1]) == [
        1,
        2,
        0,
        0,
        0,
        0,
        0,
        1,
        0,
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 0120\nb 0130\n", r"line 2 \(animal b\), SNP 3: '3' is not a genotype code"),
        ("a 0x20\nb 0110\n", r"line 1 \(animal a\), SNP 2"),
        ("a 0120\nb 012\nc 0120\n", r"line 2 \(animal b\) has 3 SNP"),
        ("a 0\nb 0120\nc 0120\n", "has 4 SNP, but the first animal has 1"),
        ("id,p,q\na,0,1\nb,-1,1\n", r"line 3 \(animal b\), SNP p: '-1'"),
        ("a,0,7,1\nb,0,1,1\n", r"line 1 \(animal a\), SNP 2: '7'"),
        ("id,p,q\na,0,0.4\nb,1,1\n", "'0.4' is not"),
        ("id,p,q\na,AA,AB\nb,BB,2\n", "'2' is not"),
        ("id,p,q\na,AA,AG\nb,CC,TT\nc,GG,CC\n", "2 of 2 SNP have more than two alleles"),
        ("".join(f"a{k} 1 2 2 1 1 1 2 2\n" for k in range(6)), "counts or two alleles"),
        ("a 2.001.000.50\nb 2.001.000.50\n", "fractional"),
        ("a 0120\nb 0110\na 0121\n", "animal a has two different genotypes"),
        ("id,p,q\n", "no animals"),
    ],
)
def test_refusals(tmp_path, text, message):
    (tmp_path / "g.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_genotypes([tmp_path / "g.txt"], Log())


def test_a_declared_code_and_a_copied_row(tmp_path):
    (tmp_path / "g.txt").write_text("a 0190\nb 0110\na 0190\n")
    assert read_genotypes([tmp_path / "g.txt"], Log(), GenotypeFormat(missing=["9"])).counts().tolist() == [
        [0, 1, 3, 0],
        [0, 1, 1, 0],
    ]


def test_a_negative_position_excludes_a_snp_as_in_plink(tmp_path):
    ids, counts = random_counts(9, 5)
    doses = np.where(counts == 3, np.nan, counts)
    bed_reader.to_bed(tmp_path / "a.bed", doses, properties={"iid": ids, "bp_position": [1, -2, 3, -4, 5]})
    genotypes = read_genotypes([tmp_path / "a.bed"], log := Log())
    assert np.array_equal(genotypes.counts(), counts[:, ::2])
    assert log.findings["id"].tolist() == ["sid2", "sid4"]
