"""A simulated population: what a breeder would see of it, and the truth."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.genetics.genotypes import Genotypes
from simlib.genetics.pedigree import Pedigree
from simlib.models.spec import Model, Trait
from simlib.simulation.genome import Genome

ANIMAL_COLUMNS = ("sire", "dam", "generation", "male", "alive", "tbv", "liability", "homozygosity")

# The threshold model for `Population.dataset`.
SURVIVAL = Model("id", (Trait("y", "binary"),), fixed=("generation",))


def animal_ids(rows: np.ndarray) -> np.ndarray:
    """Animals are named 1, 2, ... in order of birth."""
    return np.array(list(map(str, (rows + 1).tolist())), object)


def snp_map(genome: Genome) -> pd.DataFrame:
    """The chromosome (from 1) and the position in cM of each SNP, by name."""
    snps = genome.take(~genome.is_qtl)
    return pd.DataFrame({"chromosome": snps.chromosome + 1, "cM": 100 * snps.morgans}, snps.snp_names)


@dataclass(frozen=True, eq=False)
class Panel:
    """The phased SNP of the genotyped animals (`rows`), as packed bits."""

    rows: np.ndarray
    paternal: np.ndarray
    maternal: np.ndarray

    def genotypes(self, genome: Genome) -> Genotypes:
        """Counts of allele 1."""
        one, two = self.paternal | self.maternal, self.paternal & self.maternal
        places = snp_map(genome)
        # As in the .bim file that `simulate` writes, a cM is a million base pairs.
        known = {"chromosome": places["chromosome"].astype(str), "position": np.ceil(1e6 * places["cM"])}
        known |= {"allele": "A", "other_allele": "B"}
        return Genotypes(animal_ids(self.rows), genome.snp_names, one, two, pd.DataFrame(known))


@dataclass(frozen=True, eq=False)
class Population:
    """Founders and their descendants.

    Attributes
    ----------
    animals
        ANIMAL_COLUMNS, in order of birth. Parents are rows, -1 if unknown; homozygosity is at the SNP.
        An animal with no record has NaN for its liability.
    effects, centre
        Of one copy of allele 1 at each QTL, and the founders' mean sum of them.
    panel
        None if nobody is genotyped.
    variance
        Of the liability, in the base population.
    """

    animals: pd.DataFrame
    genome: Genome
    effects: np.ndarray
    centre: float
    heritability: float
    panel: Panel | None
    variance: float = 1.0

    @property
    def pedigree(self) -> Pedigree:
        """Of all animals."""
        sire, dam = self.animals["sire"].to_numpy(), self.animals["dam"].to_numpy()
        return Pedigree(animal_ids(np.arange(len(sire))), sire, dam)

    def dataset(self) -> Dataset:
        """What a breeder sees: y is 0 for death and 1 for survival. Founders, all alive, have no record."""
        pedigree, generation = self.pedigree, self.animals["generation"].to_numpy()
        records = pd.DataFrame(
            {"id": pedigree.ids, "generation": generation, "y": self.animals["alive"].to_numpy(float)}
        )
        genotypes = self.panel.genotypes(self.genome) if self.panel else None
        recorded = (generation > 0) & self.animals["liability"].notna()
        return Dataset(records[recorded].reset_index(drop=True), pedigree, genotypes, {"y": ("0", "1")})

    def truth(self) -> pd.DataFrame:
        """What no model may see. tbv_probit is in residual SD, as a threshold model's EBV are."""
        animals = self.animals
        return pd.DataFrame(
            {
                "id": animal_ids(np.arange(len(animals))),
                "tbv": animals["tbv"],
                "tbv_probit": animals["tbv"] / np.sqrt(self.variance * (1 - self.heritability)),
                "liability": animals["liability"],
                "generation": animals["generation"],
                "sex": np.where(animals["male"], "M", "F"),
            }
        )

    def to_arrays(self) -> dict[str, Any]:
        """All but the panel, which is large and is stored on its own."""
        columns = {name: self.animals[name].to_numpy() for name in ANIMAL_COLUMNS}
        trait = {"effects": self.effects, "centre": self.centre, "heritability": self.heritability}
        return columns | self.genome.to_arrays() | trait | {"variance": self.variance}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], panel: Panel | None = None) -> "Population":
        """The reverse of `to_arrays`."""
        animals = pd.DataFrame({name: arrays[name] for name in ANIMAL_COLUMNS})
        centre, heritability, variance = (
            float(arrays[key]) for key in ("centre", "heritability", "variance")
        )
        return cls(
            animals, Genome.from_arrays(arrays), arrays["effects"], centre, heritability, panel, variance
        )
