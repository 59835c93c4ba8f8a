"""Hard calls (GT) from a VCF or BCF file, as copies of the alternative allele."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from simlib.errors import InputError
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.io.genotypes import packing
from simlib.io.genotypes.extras import library
from simlib.io.genotypes.plink import snp_name
from simlib.io.log import Log
from simlib.io.tables.columns import Column
from simlib.io.tables.sheets import Sheet, Text

_ALLELES = bytes({ord("0"): 0, ord("1"): 1, ord("."): 4}.get(byte, 16) for byte in range(256))
# A haploid call counts as a homozygote, as in PLINK.
_CALLS = {f"{a}{bar}{b}": a + b for a in (0, 1) for b in (0, 1) for bar in "/|"} | {"0": 0, "1": 2}
_CALLS |= dict.fromkeys(
    [".", *(f"{a}{bar}{b}" for a, b in ("..", ".0", ".1", "0.", "1.") for bar in "/|")], MISSING
)


def read_vcf(text: Text, log: Log) -> Genotypes:
    """The genotypes at the sites with one alternative allele."""
    lines = ((number, line) for number, line in text.lines() if line.strip() and not line.startswith("##"))
    top, header = next(lines, (1, ""))
    samples = header.rstrip().split("\t")[9:]
    if not header.startswith("#CHROM") or not samples:
        raise InputError(
            f"{text.place(top)}: a VCF file needs a tab-separated #CHROM line that names the samples"
        )
    places: list[list[str]] = []

    def rows() -> Iterator[packing.Calls]:
        for number, line in lines:
            fields = line.rstrip().split("\t", 9)
            if len(fields) < 10:
                raise InputError(f"{text.place(number)} has no genotypes; is the file cut short?")
            name = snp_name(fields[2], *fields[:2])
            if _is_usable(name, fields[4].split(","), fields[8].split(":"), log):
                places.append([fields[0], fields[1], fields[4], fields[3]])
                yield (
                    number,
                    name,
                    _counts(fields[9], samples, f"{text.place(number)} (SNP {name})").tobytes(),
                )

    return packing.by_snp(
        text, rows(), Column.of(text, "sample", samples, np.full(len(samples), top)), "", log, places
    )


def read_bcf(path: Path, log: Log) -> Genotypes:
    """The same, from the binary form."""
    sheet, cyvcf2 = Sheet(), library("cyvcf2", path)
    places: list[list[str]] = []
    sheet.name, sheet.unit = str(path), "record"

    def rows() -> Iterator[packing.Calls]:
        for number, site in enumerate(file, 1):
            name = snp_name(site.ID or ".", site.CHROM, site.POS)
            if _is_usable(name, site.ALT, site.FORMAT, log):
                if site.ploidy > 2:
                    raise InputError(f"{sheet.place(number)} (SNP {name}) has calls of more than two alleles")
                places.append([site.CHROM, site.POS, "".join(site.ALT), site.REF])
                yield number, name, site.gt_types.astype(np.uint8).tobytes()

    try:
        # An absolute path cannot be taken for an address to fetch from.
        with closing(cyvcf2.VCF(str(path.absolute()), gts012=True, strict_gt=True)) as file:
            samples = Column.of(sheet, "sample", file.samples, np.zeros(len(file.samples), int))
            return packing.by_snp(sheet, rows(), samples, "", log, places)
    except InputError:
        raise
    except Exception as error:  # the library raises nothing more specific
        raise InputError(f"cannot read {path}: {error}") from None


def _is_usable(name: str, alternatives: list[str], keys: list[str], log: Log) -> bool:
    reason = "more than two alleles" if len(alternatives) > 1 else "" if keys[:1] == ["GT"] else "no GT field"
    log.found("snp", [name] * bool(reason), "dropped", reason)
    return not reason


def _counts(calls: str, samples: list[str], place: str) -> np.ndarray:
    calls = re.sub(r":[^\t]*", "", calls) if ":" in calls else calls
    raw = calls.encode()
    if (
        len(raw) == 4 * len(samples) - 1
        and not raw[3::4].strip(b"\t")
        and not raw[1::4].translate(None, b"/|")
    ):
        alleles = np.frombuffer(raw[::2].translate(_ALLELES), np.uint8)
        if (total := alleles[::2] + alleles[1::2]).max() < 16:
            return np.minimum(total, MISSING)
    cells = [cell.lstrip("/|") for cell in calls.split("\t")]  # VCF 4.4 may mark the first allele's phase
    if len(cells) != len(samples):
        raise InputError(f"{place} has {len(cells):,} calls for {len(samples):,} samples")
    for sample, cell in zip(samples, cells, strict=True):
        if cell not in _CALLS:
            raise InputError(f"{place}, animal {sample}: {cell[:20]!r} is not a genotype code such as 0/1")
    return np.array([_CALLS[cell] for cell in cells], np.uint8)
