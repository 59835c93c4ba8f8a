import gzip

import bed_reader
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simlib.errors import InputError
from simlib.genetics.genotypes import Genotypes
from simlib.io.genotypes import read_genotypes
from simlib.io.log import Log
from simlib.io.plink import write_bed


def random_counts(n, m, seed=0):
    counts = np.random.default_rng(seed).choice(4, (n, m), p=[0.3, 0.35, 0.3, 0.05]).astype(np.uint8)
    return [f"{k:03}" for k in range(n)], counts


def lines(ids, counts, codes, between, after_id=None, front="{}"):
    cells = (between.join(codes[c] for c in row) for row in counts)
    return "".join(
        f"{front.format(a)}{after_id or between}{row}\n" for a, row in zip(ids, cells, strict=True)
    )


def names(counts, between):
    return between.join(f"s{k}_A" for k in range(counts.shape[1])) + "\n"


def vcf(ids, counts, codes, form="GT"):
    head = "##fileformat=VCFv4.3\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t" + "\t".join(ids)
    third = "1\t9\tm\tA\tC,T\t.\t.\t.\tGT\t" + "\t".join(["0/2"] * len(ids))
    front = "1\t{}\t.\tA\tC\t.\t.\t.\t" + form
    return f"{head}\n{third}\n" + lines(range(counts.shape[1]), counts.T, codes, "\t", front=front)


NA = ["0", "1", "2", "NA"]
WRITERS = {
    "blupf90.txt": lambda i, c: lines(i, c, "0125", "", "   "),
    "digits.csv": lambda i, c: "id,genotype\n" + lines(i, c, "0125", "", ","),
    "table.csv": lambda i, c: "Export 2021\nanimal," + names(c, ",") + lines(i, c, NA, ","),
    "floats.csv": lambda i, c: ";" + names(c, ";") + lines(i, c, ["0,0", "1,0", "2,0", ""], ";"),
    "bare.txt": lambda i, c: lines(i, c, "0125", " "),
    "r.txt": lambda i, c: names(c, " ") + lines(i, c, NA, " ", front='"{}"'),
    "plink.raw": lambda i, c: (
        "FID IID PAT MAT SEX PHENOTYPE " + names(c, " ") + lines(i, c, NA, " ", front="f {} 0 0 1 -9")
    ),
    "qmsim.txt": lambda i, c: "ID  Genotypes (0 = a1,a1; 2 = a2,a2; ...\n" + lines(i, c, "0425", "", " "),
    "pairs.txt": lambda i, c: (
        "ID  Genotypes (paternal allele, maternal allele) ...\n"
        + lines(i, c, ["1 1", "2 1", "2 2", "0 0"], " ")
    ),
    "calls.vcf": lambda i, c: vcf(i, c, ["0/0", "1|0", "1/1", "./."]),
    "deep.vcf.gz": lambda i, c: vcf(i, c, ["0/0:9", "0/1:7", "1:3", "."], "GT:DP"),
}


@pytest.mark.parametrize("name", WRITERS)
@given(n=st.integers(3, 70), m=st.integers(3, 130), seed=st.integers(0, 99))
def test_every_text_format(tmp_path_factory, name, n, m, seed):
    ids, counts = random_counts(n, m, seed)
    path, text = tmp_path_factory.getbasetemp() / name, WRITERS[name](ids, counts).encode()
    path.write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    genotypes = read_genotypes(path, Log())
    assert list(genotypes.ids) == ids
    np.testing.assert_array_equal(genotypes.counts(), counts)


@pytest.mark.parametrize(("n", "m"), [(1, 1), (5, 2), (67, 513), (130, 1100)])
def test_bed_agrees_with_bed_reader(tmp_path, n, m):
    ids, counts = random_counts(n, m)
    theirs = np.where(counts == 3, -127, counts.astype(np.int8))
    bed_reader.to_bed(tmp_path / "theirs.bed", theirs, {"iid": ids})
    read = read_genotypes(tmp_path / "theirs", Log())
    expected = Genotypes.from_counts(read.ids, read.snps, counts)
    assert list(read.ids) == ids
    np.testing.assert_array_equal([read.one, read.two], [expected.one, expected.two])  # padding included
    write_bed(read, tmp_path / "ours.bed")
    assert (tmp_path / "ours.bed").read_bytes() == (tmp_path / "theirs.bed").read_bytes()
    (tmp_path / "ours.bed").write_bytes((tmp_path / "ours.bed").read_bytes()[:-1])
    with pytest.raises(InputError, match="cut short"):
        read_genotypes(tmp_path / "ours.bed", Log())


def test_frames_and_workbooks(tmp_path):
    ids, counts = random_counts(9, 5)
    frame = pd.DataFrame(np.where(counts == 3, np.nan, counts), ids, list("vwxyz"))
    last = frame.assign(animal=ids).reset_index(drop=True)
    last.to_excel(tmp_path / "g.xlsx", index=False)
    for source in (frame, frame.reset_index(), last, tmp_path / "g.xlsx"):
        genotypes = read_genotypes(source, Log())
        assert (list(genotypes.ids), list(genotypes.snps)) == (ids, list("vwxyz"))
        np.testing.assert_array_equal(genotypes.counts(), counts)


def test_real_qmsim_files(shared):
    folder = shared / "reference/qmsim/output/small"
    assert list(read_genotypes(folder / "p1_mrk_001.txt", Log()).counts()[0]) == [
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
    assert list(read_genotypes(folder / "p1_mrk_002.txt", Log()).counts()[1]) == [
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
        ("id,p,q\na,AA,AB\nb,BB,AB\n", "'AA' is not"),
        ("a 2.001.000.50\nb 2.001.000.50\n", "fractional"),
        ("a 0120\nb 0110\na 0121\n", "animal a has two different genotypes"),
        ("id,p,q\n", "no animals"),
    ],
)
def test_refusals(tmp_path, text, message):
    (tmp_path / "g.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_genotypes(tmp_path / "g.txt", Log())


def test_a_declared_code_and_a_copied_row(tmp_path):
    (tmp_path / "g.txt").write_text("a 0190\nb 0110\na 0190\n")
    assert read_genotypes(tmp_path / "g.txt", Log(), missing=["9"]).counts().tolist() == [
        [0, 1, 3, 0],
        [0, 1, 1, 0],
    ]


def test_a_negative_position_excludes_a_snp_as_in_plink(tmp_path):
    ids, counts = random_counts(9, 5)
    doses = np.where(counts == 3, np.nan, counts)
    bed_reader.to_bed(tmp_path / "a.bed", doses, properties={"iid": ids, "bp_position": [1, -2, 3, -4, 5]})
    genotypes = read_genotypes(tmp_path / "a.bed", log := Log())
    assert np.array_equal(genotypes.counts(), counts[:, ::2])
    assert log.findings["id"].tolist() == ["sid2", "sid4"]
