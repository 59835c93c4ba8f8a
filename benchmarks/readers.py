"""CPU seconds and peak memory of the readers and of quality control, each beside a peer.

Run from the root: OMP_NUM_THREADS=1 python benchmarks/readers.py [GENOTYPED]
The default is 13,500 genotyped animals; it needs 7 GB of scratch space.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bed_reader
import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.genetics.genotypes import Genotypes
from simlib.io.export import write_dataset
from simlib.io.genotypes.bed import write_bed
from simlib.io.genotypes.read import read_genotypes
from simlib.io.log import Log
from simlib.io.pedigree import read_pedigree
from simlib.io.quality import control_quality
from simlib.io.records import named_header, read_records
from simlib.io.tables.columns import read_columns
from simlib.io.tables.sheets import Text
from simlib.models.spec import Model, Trait

ANIMALS, WORDS, TEXT_ANIMALS = 500_000, 656, 2_000  # 41,984 SNP


def timed(name: str, work: Callable[[], Any]) -> Any:
    def cpu() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = cpu()
    result = work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{name:<58}{cpu() - start:7.2f} s   peak so far {peak:.2f} GB", flush=True)
    return result


def tables(folder: Path, rng: np.random.Generator) -> None:
    ids = np.char.add("bird", np.arange(ANIMALS).astype(str)).astype(object)
    before = np.arange(ANIMALS) // 50_000 * 50_000 - 50_000
    sire, dam = (
        np.where(before < 0, "0", ids[before + rng.integers(*span, ANIMALS)])
        for span in ((0, 100), (100, 50_000))
    )
    pd.DataFrame({"id": ids, "sire": sire, "dam": dam}).sample(frac=1, random_state=1).to_csv(
        folder / "p.csv", index=False
    )
    columns = {
        "herd": rng.integers(0, 999, ANIMALS),
        "x": rng.normal(size=ANIMALS).round(3),
        "y": rng.integers(0, 2, ANIMALS),
    }
    pd.DataFrame({"id": ids} | columns).to_csv(folder / "r.csv", index=False)
    model = Model("id", (Trait("y", "binary"),), ("herd",), ("x",))
    sheet = Text(folder / "r.csv")
    layout = named_header(sheet, ["id", "herd", "x", "y"])
    timed("500,000 records, as columns", lambda: read_columns(Text(folder / "r.csv"), layout, Log()))
    records = timed("and with every value checked", lambda: read_records(folder / "r.csv", model, Log()))
    timed("  pandas, as text, unchecked", lambda: pd.read_csv(folder / "r.csv", dtype=str))
    read_pedigree(pd.DataFrame({"id": ["b", "a"], "sire": ["a", "0"], "dam": "0"}), Log())  # compile
    file = timed(
        "500,000 shuffled pedigree rows, checked and sorted", lambda: read_pedigree(folder / "p.csv", Log())
    )
    timed("  pandas, as text, unchecked", lambda: pd.read_csv(folder / "p.csv", dtype=str))
    assert len(records.frame) == len(file.pedigree) == ANIMALS


def write_genotypes(folder: Path, n: int, rng: np.random.Generator) -> pd.DataFrame:
    """Ten sires and their families, with rare SNP and one duplicate. Returns the pedigree."""
    a, b = (rng.integers(0, 2**64, (n, WORDS), np.uint64) for _ in "ab")
    a[:, :10] = b[:, :10] = 0
    sire, dam = rng.integers(0, 10, n), rng.integers(10, n // 3, n)
    for i in range(n // 3, n):
        first = rng.random((2, WORDS)) < 0.5
        a[i], b[i] = (
            np.where(pick, a[parent], b[parent])
            for pick, parent in zip(first, (sire[i], dam[i]), strict=True)
        )
    a[-1], b[-1] = a[-2], b[-2]
    ids, snps = (np.arange(1, size + 1).astype(str).astype(object) for size in (n, 64 * WORDS))
    a ^= b
    b &= ~a
    a |= b
    write_bed(Genotypes(ids, snps, a, b), folder / "g.bed")
    known = np.arange(n) >= n // 3
    return pd.DataFrame({"id": ids, "sire": (sire + 1) * known, "dam": (dam + 1) * known})


def genotypes(folder: Path, n: int, rng: np.random.Generator) -> None:
    pedigree = read_pedigree(write_genotypes(folder, n, rng), Log()).pedigree
    read = timed(f"PLINK .bed, {n:,} x {64 * WORDS:,}", lambda: read_genotypes([folder / "g.bed"], Log()))
    with bed_reader.open_bed(folder / "g.bed", num_threads=1) as bed:
        blocks = [np.s_[:, k : k + 1024] for k in range(0, 64 * WORDS, 1024)]
        timed(
            "  bed-reader, in blocks, not packed", lambda: [bed.read(block, "int8").shape for block in blocks]
        )
    few = read.take_animals(np.arange(TEXT_ANIMALS))
    control_quality(few, pedigree)  # compile
    findings = timed("quality control", lambda: control_quality(read, pedigree)[1])
    assert set(findings["id"][findings["reason"].str.startswith("duplicate")]) == set(read.ids[-2:])
    if shutil.which("plink2"):
        filters = "--geno 0.1 --mind 0.1 --maf 0.05 --hwe 1e-6 --make-bed --threads 1 --memory 4000 --silent"
        command = ["plink2", "--bfile", folder / "g", *filters.split(), "--out", folder / "plink"]
        timed(
            "  PLINK 2, file to file, without conflicts or duplicates",
            lambda: subprocess.run(command, check=True),
        )

    records = pd.DataFrame({"id": few.ids, "y": rng.normal(size=len(few))})
    write_dataset(Dataset(records, None, few), folder, "blupf90")
    rows = (line.split() for line in (folder / "genotypes.txt").read_text().splitlines())
    (folder / "g.csv").write_text("".join(f"{name},{','.join(digits)}\n" for name, digits in rows))
    for name, file in (("BLUPF90 text", "genotypes.txt"), ("CSV", "g.csv")):
        again = timed(
            f"{name}, {TEXT_ANIMALS:,} animals", lambda file=file: read_genotypes([folder / file], Log())
        )
        assert np.array_equal(again.one, few.one)
    timed(
        "  pandas, the same CSV",
        lambda: pd.read_csv(folder / "g.csv", header=None, index_col=0, low_memory=False),
    )


def final_report(folder: Path, rng: np.random.Generator, animals: int = 2_000, snps: int = 50_000) -> None:
    """With the eleven columns that labs commonly send, which makes 6.9 GB."""
    counts = rng.integers(0, 3, (animals, snps), np.uint8)
    header = "SNP Name\tSample ID\t" + "".join(
        f"Allele{k} - {strand}\t" for strand in ("Forward", "Top", "AB") for k in (1, 2)
    )
    calls = ("A\tA\tA\tA\tA\tA", "A\tG\tA\tG\tA\tB", "G\tG\tG\tG\tB\tB")
    lines = np.array(
        [[f"ARS-BFGL-NGS-{k}\t@\t{call}\t0.8712\t0.412\t1.094\n" for call in calls] for k in range(snps)],
        object,
    )
    with (folder / "report.txt").open("w") as file:
        file.write(f"[Header]\nNum SNPs\t{snps}\n[Data]\n{header}GC Score\tX\tY\n")
        for k, row in enumerate(counts):
            file.write("".join(lines[np.arange(snps), row]).replace("@", f"HOLNLD{k:08}"))
    read = timed(
        f"FinalReport, {animals:,} x {snps:,}", lambda: read_genotypes([folder / "report.txt"], Log())
    )
    assert np.array_equal(read.counts(), counts)
    (folder / "report.txt").unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        generator = np.random.default_rng(1)
        tables(Path(place), generator)
        final_report(Path(place), generator)
        genotypes(Path(place), int(sys.argv[1]) if sys.argv[1:] else 13_500, generator)
