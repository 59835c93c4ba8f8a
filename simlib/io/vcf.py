"""Hard calls (GT) from a VCF file, as copies of the alternative allele."""

import re

import numpy as np

from simlib.errors import InputError
from simlib.genetics import bits
from simlib.genetics.genotypes import MISSING, Genotypes
from simlib.io.genotype_size import refuse_size
from simlib.io.log import Log
from simlib.io.snp_map import placed
from simlib.io.tables.sheets import Text

_ALLELES = bytes({ord("0"): 0, ord("1"): 1, ord("."): 4}.get(byte, 16) for byte in range(256))
# A haploid call counts as a homozygote, as in PLINK.
_CALLS = {f"{a}{bar}{b}": a + b for a in (0, 1) for b in (0, 1) for bar in "/|"} | {"0": 0, "1": 2}
_CALLS |= dict.fromkeys(
    [".", *(f"{a}{bar}{b}" for a, b in ("..", ".0", ".1", "0.", "1.") for bar in "/|")], MISSING
)


def read_vcf(text: Text, log: Log) -> tuple[Genotypes, int]:
    """The genotypes at the sites with one alternative allele, and the line that names the samples."""
    lines = ((number, line) for number, line in text.lines() if line.strip() and not line.startswith("##"))
    top, header = next(lines, (1, ""))
    samples = header.rstrip().split("\t")[9:]
    if not header.startswith("#CHROM") or not samples:
        raise InputError(
            f"{text.place(top)}: a VCF file needs a tab-separated #CHROM line that names the samples"
        )
    snps: list[str] = []
    places: list[list[str]] = []
    one, two = bytearray(), bytearray()
    for number, line in lines:
        fields = line.rstrip().split("\t", 9)
        if len(fields) < 10:
            raise InputError(f"{text.place(number)} has no genotypes; is the file cut short?")
        name = fields[2] if fields[2] != "." else f"{fields[0]}:{fields[1]}"
        if "," in fields[4]:
            log.found("snp", [name], "dropped", "more than two alleles")
            continue
        if fields[8].split(":")[0] != "GT":
            raise InputError(f"{text.place(number)} (SNP {name}) has no GT field; dosages are not read")
        counts = _counts(fields[9], samples, f"{text.place(number)} (SNP {name})")
        packed = Genotypes.from_counts(counts[:0], counts[:0], counts[None])
        one += packed.one.tobytes()
        two += packed.two.tobytes()
        snps.append(name)
        places.append([fields[0], fields[1], fields[4], fields[3]])
        if len(snps) % 1024 == 1:
            refuse_size(text.name, len(samples), len(snps), whole=False)
    if not snps:
        raise InputError(f"{text.name} has no SNP with two alleles")
    planes = [
        bits.transpose(np.frombuffer(p, np.uint64).reshape(len(snps), -1), len(samples)) for p in (one, two)
    ]
    ids, snp_map = np.array(samples, object), placed(*np.array(places, object).T)
    return Genotypes(ids, np.array(snps, object), planes[0], planes[1], snp_map), top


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
    cells = calls.split("\t")
    if len(cells) != len(samples):
        raise InputError(f"{place} has {len(cells):,} calls for {len(samples):,} samples")
    for sample, cell in zip(samples, cells, strict=True):
        if cell not in _CALLS:
            raise InputError(f"{place}, animal {sample}: {cell[:20]!r} is not a genotype code such as 0/1")
    return np.array([_CALLS[cell] for cell in cells], np.uint8)
