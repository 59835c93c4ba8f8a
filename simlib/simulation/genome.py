"""Where the loci lie, on the map and in a packed haplotype."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simlib.simulation.genome_design import GenomeDesign, Layout


@dataclass(frozen=True, eq=False)
class Genome:
    """Loci in map order. A haplotype is a row of words: those of the SNP, then those of the QTL.

    A locus of several alleles is a run of two-allele ones at one position: one for each allele but the first.

    Attributes
    ----------
    chromosome
        Of each locus, from 0.
    morgans
        Position of each locus on its chromosome.
    is_qtl
        A locus is either a QTL or a SNP.
    allele
        The allele that each bit marks, counted from 0. None if all loci have two.
    """

    chromosome: np.ndarray
    morgans: np.ndarray
    is_qtl: np.ndarray
    allele: np.ndarray | None = None

    @classmethod
    def random(cls, morgans: Sequence[float], snps: int, qtl: int, rng: np.random.Generator) -> "Genome":
        """Scatter the loci uniformly over chromosomes of these lengths."""
        return cls(*_scatter(morgans, snps + qtl, rng), rng.permutation(snps + qtl) < qtl)

    @classmethod
    def laid_out(cls, design: GenomeDesign, rng: np.random.Generator, once: np.random.Generator) -> "Genome":
        """The loci of a design whose karyotype lists lengths. `once` is the same in every replicate."""
        morgans = (np.array(design.karyotype, float) / 100).tolist()
        if design.snp_layout == design.qtl_layout == "random":
            return cls.random(morgans, design.snps, design.qtl, rng)
        streams = {"random": rng, "random_once": once}
        snps = _place(design.snp_layout, design.snps, morgans, streams)
        qtl = _place(design.qtl_layout, design.qtl, morgans, streams)
        chromosome, positions = map(np.concatenate, zip(snps, qtl, strict=True))
        order = np.lexsort((positions, chromosome))
        return cls(chromosome[order], positions[order], order >= design.snps)

    def take(self, loci: np.ndarray) -> "Genome":
        """The loci that a mask marks."""
        return Genome(**{name: values[loci] for name, values in self.to_arrays().items()})

    def to_arrays(self) -> dict[str, np.ndarray]:
        """For `simlib.store`."""
        arrays = {"chromosome": self.chromosome, "morgans": self.morgans, "is_qtl": self.is_qtl}
        return arrays if self.allele is None else arrays | {"allele": self.allele}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Genome":
        """The reverse of `to_arrays`."""
        return cls(arrays["chromosome"], arrays["morgans"], arrays["is_qtl"], arrays.get("allele"))

    @cached_property
    def maps(self) -> list[np.ndarray]:
        """The positions on each chromosome that carries a locus."""
        return np.split(self.morgans, np.flatnonzero(np.diff(self.chromosome)) + 1)

    @property
    def alleles(self) -> np.ndarray:
        """The allele that each bit marks."""
        return np.ones(len(self.is_qtl), int) if self.allele is None else self.allele

    @property
    def whole_loci(self) -> np.ndarray:
        """For each bit, the number of the locus that it is part of."""
        return np.cumsum(self.alleles == 1) - 1

    @property
    def first_bits(self) -> np.ndarray:
        """Where each whole locus starts."""
        return np.flatnonzero(self.alleles == 1)

    @property
    def snps(self) -> int:
        """How many loci are SNP."""
        return int(np.sum(~self.is_qtl))

    @property
    def qtl(self) -> int:
        """How many loci are QTL."""
        return int(np.sum(self.is_qtl))

    @property
    def snp_words(self) -> int:
        """How many words of a haplotype hold SNP."""
        return -(-self.snps // 64)

    @property
    def columns(self) -> np.ndarray:
        """The bit of each locus."""
        return (
            np.where(self.is_qtl, 64 * self.snp_words + np.cumsum(self.is_qtl), np.cumsum(~self.is_qtl)) - 1
        )

    @property
    def snp_columns(self) -> np.ndarray:
        """The bit of each SNP."""
        return self.columns[~self.is_qtl]

    @property
    def qtl_columns(self) -> np.ndarray:
        """The bit of each QTL."""
        return self.columns[self.is_qtl]

    @property
    def places(self) -> np.ndarray:
        """The positions on one line, with a gap of at least a Morgan between chromosomes."""
        return self.morgans + self.chromosome * (self.morgans.max() + 1)

    @property
    def snp_names(self) -> np.ndarray:
        """M1, M2, ... through the genome. The third allele of M2 is M2_3."""
        snps = self.take(~self.is_qtl)
        pairs = zip((snps.whole_loci + 1).tolist(), (snps.alleles + 1).tolist(), strict=True)
        return np.array(
            [f"M{locus}" if allele == 2 else f"M{locus}_{allele}" for locus, allele in pairs], object
        )


def _scatter(morgans: Sequence[float], count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    starts = np.concatenate([[0], np.cumsum(morgans)])
    places = np.sort(rng.uniform(0, starts[-1], count))
    chromosome = np.searchsorted(starts[1:-1], places, side="right")
    return chromosome, places - starts[chromosome]


def _place(
    layout: str | list[Layout],
    total: int,
    morgans: Sequence[float],
    streams: Mapping[str, np.random.Generator],
) -> tuple[np.ndarray, np.ndarray]:
    """Chromosomes and positions. A total other than the layout's is shared out in its proportions."""
    if isinstance(layout, str):
        return _scatter(morgans, total, streams[layout])
    if not total:
        return np.empty(0, int), np.empty(0)
    parts = [part for part in layout for _ in range(part.chromosomes)]
    planned = np.cumsum([0] + [part.loci for part in parts])
    counts = np.diff(np.round(planned / planned[-1] * total).astype(int))
    positions = []
    for part, count, length in zip(parts, counts, morgans, strict=True):
        if isinstance(part.positions, list):
            positions.append(np.array(part.positions) / 100)
        elif part.positions == "even":
            positions.append(np.array([length / 2]) if count == 1 else np.linspace(0, length, count))
        else:
            positions.append(streams[part.positions].uniform(0, length, count))
    return np.repeat(np.arange(len(parts)), counts), np.concatenate(positions)
