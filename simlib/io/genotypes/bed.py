"""PLINK 1 binary files. A call's two bits are the complements of ours, so nothing is ever unpacked."""

from pathlib import Path

import numpy as np
import pandas as pd

from simlib.errors import InputError
from simlib.genetics import bits
from simlib.genetics.genotypes import Genotypes
from simlib.jit import kernel
from simlib.store import atomic

MAGIC = b"\x6c\x1b\x01"
BLOCK = 512  # SNP at a time: a whole number of words


def write_bed(genotypes: Genotypes, path: Path, snp_map: pd.DataFrame | None = None) -> None:
    """Write `path` with its .bim and .fam. The counted allele is A1.

    `snp_map` has the chromosome and the cM of each SNP, by name. A cM is written as a million base pairs.
    """
    places = [(0, 0)] * len(genotypes.snps) if snp_map is None else snp_map.loc[genotypes.snps].to_numpy()
    lines = (
        f"{chromosome:.0f}\t{snp}\t{cm:.9g}\t{np.ceil(1e6 * cm):.0f}\tA\tB\n"
        for snp, (chromosome, cm) in zip(genotypes.snps, places, strict=True)
    )
    n, m = len(genotypes), len(genotypes.snps)
    spread = _spread()
    with (
        atomic(path) as bed,
        atomic(path.with_suffix(".bim")) as bim,
        atomic(path.with_suffix(".fam")) as fam,
    ):
        fam.write_text("".join(f"0\t{name}\t0\t0\t0\t-9\n" for name in genotypes.ids), encoding="utf-8")
        bim.write_text("".join(lines), encoding="utf-8")
        with bed.open("wb") as file:
            file.write(MAGIC)
            for start in range(0, m, BLOCK):
                words, count = slice(start // 64, (start + BLOCK) // 64), min(BLOCK, m - start)
                low, high = (
                    _clear_padding(~bits.transpose(plane[:, words], count), n).view(np.uint8)
                    for plane in (genotypes.one, genotypes.two)
                )
                codes = spread[low] | (spread[high] << 1)
                file.write(codes.view(np.uint8)[:, : -(-n // 4)].tobytes())


def read_bed(path: Path, ids: np.ndarray, snps: np.ndarray) -> Genotypes:
    """Counts of A1, for the animals and SNP that the .fam and .bim name."""
    n, m, width = len(ids), len(snps), -(-len(ids) // 4)
    with path.open("rb") as file:
        if file.read(3) != MAGIC:
            raise InputError(f"{path} is not a SNP-major PLINK 1 .bed file; write it again with --make-bed")
        if path.stat().st_size != 3 + m * width:
            raise InputError(
                f"{path} has {path.stat().st_size} bytes, but the {n} animals and {m} SNP of its .fam and "
                f".bim need {3 + m * width}: the files do not belong together, or one is cut short"
            )
        planes = [np.empty((n, -(-m // 64)), np.uint64) for _ in range(2)]
        block = np.zeros((BLOCK, -(-n // 64) * 16), np.uint8)
        by_snp = np.empty((2, BLOCK, -(-n // 64)), np.uint64)
        for start in range(0, m, BLOCK):
            count = min(BLOCK, m - start)
            for row in block[:count]:
                file.readinto(row[:width].data)
            _separate(block[:count].view(np.uint64), by_snp.view(np.uint32))
            for half, plane in zip(by_snp, planes, strict=True):
                plane[:, start // 64 : (start + BLOCK) // 64] = bits.transpose(half[:count], n)
    return Genotypes(ids, snps, planes[0], planes[1])


@kernel
def _separate(codes: np.ndarray, out: np.ndarray) -> None:
    """The complements of each word's even bits, and of its odd bits."""
    for half in range(2):
        for i in range(len(codes)):
            for w in range(codes.shape[1]):
                x = (~codes[i, w] >> np.uint64(half)) & np.uint64(0x5555555555555555)
                x = (x | x >> np.uint64(1)) & np.uint64(0x3333333333333333)
                x = (x | x >> np.uint64(2)) & np.uint64(0x0F0F0F0F0F0F0F0F)
                x = (x | x >> np.uint64(4)) & np.uint64(0x00FF00FF00FF00FF)
                x = (x | x >> np.uint64(8)) & np.uint64(0x0000FFFF0000FFFF)
                out[half, i, w] = np.uint32(x | x >> np.uint64(16))


def _spread() -> np.ndarray:
    """Each byte with its bits moved to the even places of 16."""
    return (((np.arange(256)[:, None] >> np.arange(8)) & 1) @ 4 ** np.arange(8)).astype(np.uint16)


def _clear_padding(words: np.ndarray, columns: int) -> np.ndarray:
    words &= bits.pack(np.ones((1, columns), bool))
    return words
