"""SNP genotypes, packed in two bit planes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from simlib.genetics import bits

MISSING = 3


@dataclass(frozen=True, eq=False)
class Genotypes:
    """Allele counts of animals (rows) at SNP (columns).

    Attributes
    ----------
    ids, snps
        Names of the animals and of the SNP, as text.
    one, two
        Bit matrices: at least one copy of the counted allele, and two copies. A missing call has only
        its ``two`` bit set. Padding bits are zero.
    snp_map
        Each SNP's chromosome, position in base pairs, counted allele and other_allele, if any is known.
    dropped
        How many of the file's SNP have been left out.
    """

    ids: np.ndarray
    snps: np.ndarray
    one: np.ndarray
    two: np.ndarray
    snp_map: pd.DataFrame | None = None
    dropped: int = 0

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def shape(self) -> tuple[int, int]:
        """Animals and SNP."""
        return len(self.ids), len(self.snps)

    @property
    def snps_read(self) -> int:
        return len(self.snps) + self.dropped

    @property
    def is_unnamed(self) -> bool:
        """Whether the SNP go by their place in the file."""
        return are_unnamed(self.snps, self.snps_read)

    @property
    def places(self) -> pd.DataFrame:
        """`snp_map`, with blanks for all that is not known."""
        blanks = {"chromosome": "", "position": np.nan, "allele": "", "other_allele": ""}
        known = (
            {} if self.snp_map is None else {name: column.to_numpy() for name, column in self.snp_map.items()}
        )
        return pd.DataFrame(blanks | known, range(len(self.snps)))

    def snp_table(self) -> pd.DataFrame:
        """Each SNP's name, place, alleles and frequency."""
        return pd.DataFrame({"snp": self.snps, **self.places, "frequency": self.frequencies})

    @classmethod
    def from_counts(cls, ids: np.ndarray, snps: np.ndarray, counts: np.ndarray) -> "Genotypes":
        """Pack allele counts 0, 1, 2 or MISSING (animals by SNP)."""
        return cls(ids, snps, bits.pack((counts == 1) | (counts == 2)), bits.pack(counts >= 2))

    def counts(self, animals: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Allele counts 0, 1, 2 or MISSING (uint8, animals by SNP)."""
        one, two = (bits.unpack(plane[animals], len(self.snps)) for plane in (self.one, self.two))
        return (one ^ two) | (two << 1)

    def take_animals(self, animals: np.ndarray) -> "Genotypes":
        """The chosen rows (indices or a mask)."""
        return replace(self, ids=self.ids[animals], one=self.one[animals], two=self.two[animals])

    def take_snps(self, snps: np.ndarray, animals: np.ndarray | None = None) -> "Genotypes":
        """The chosen columns (increasing indices or a mask); of the chosen rows (indices), or of all."""
        columns = np.arange(len(self.snps))[snps]
        one, two = (bits.take_columns(plane, columns, animals) for plane in (self.one, self.two))
        ids, snp_map = self.ids if animals is None else self.ids[animals], self.places.iloc[columns]
        return Genotypes(ids, self.snps[snps], one, two, snp_map, self.snps_read - len(columns))

    def flipped(self, snps: np.ndarray) -> "Genotypes":
        """With the other allele counted at the marked SNP. The map stays as it is."""
        if not snps.any():
            return self
        homozygous = ~(self.one ^ self.two) & bits.pack(snps[None])
        return replace(self, one=self.one ^ homozygous, two=self.two ^ homozygous)

    def by_snp(self) -> tuple[np.ndarray, np.ndarray]:
        """Both planes with one row per SNP."""
        return bits.transpose(self.one, len(self.snps)), bits.transpose(self.two, len(self.snps))

    @cached_property
    def tallies(self) -> np.ndarray:
        """Animals with 0, 1, 2 and MISSING at each SNP (SNP by 4)."""
        double = bits.column_counts(self.one, self.two)[: len(self.snps)]
        single, missing = (bits.column_counts(p)[: len(self.snps)] - double for p in (self.one, self.two))
        return np.column_stack([len(self) - single - double - missing, single, double, missing])

    @property
    def frequencies(self) -> np.ndarray:
        """Frequency of the counted allele among the calls; 0 where there is no call."""
        _, single, double, missing = self.tallies.T
        return (single + 2 * double) / (2 * np.maximum(len(self) - missing, 1))


def are_unnamed(snps: np.ndarray, read: int) -> bool:
    """Whether the names are only numbers, up to that of the SNP in the file."""
    return all(name.isdecimal() and int(name) <= read for name in snps)
