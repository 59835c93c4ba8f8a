"""A simulated population: what a breeder would see of it, and the truth."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.genetics.genotypes import Genotypes
from simlib.genetics.pedigree import Pedigree
from simlib.simulation.components import Components
from simlib.simulation.genome import Genome
from simlib.simulation.trait_design import ONLY_TRAIT, DefaultTrait, column

ANIMAL_COLUMNS = (
    *("sire", "dam", "generation", "male", "litter", "herd"),
    *("sib", "alive", "candidate", "homozygosity"),
)
# What a model may use beside the traits. Litters and herds are numbered on through the generations.
RECORD_COLUMNS = ("id", "generation", "sex", "sire", "litter", "herd")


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
        In order of birth: ANIMAL_COLUMNS, and each trait's tbv, liability and record, named by `column`.
        Parents are rows, -1 if unknown; homozygosity is at the SNP. What was not recorded is NaN.
    effects, centre
        Of one copy of allele 1, as QTL by merits; and the base's mean sums of them.
    panel
        None if nobody is genotyped.
    """

    animals: pd.DataFrame
    genome: Genome
    effects: np.ndarray
    centre: np.ndarray
    components: Components
    panel: Panel | None

    @property
    def pedigree(self) -> Pedigree:
        """Of all animals."""
        sire, dam = self.animals["sire"].to_numpy(), self.animals["dam"].to_numpy()
        return Pedigree(animal_ids(np.arange(len(sire))), sire, dam)

    def tbv(self, merit: str) -> np.ndarray:
        """The true values of a trait, or of its maternal effect."""
        return self.animals[column("tbv", merit)].to_numpy()

    def described(self) -> pd.DataFrame:
        """RECORD_COLUMNS and the records, of all animals."""
        animals, ids = self.animals, animal_ids(np.arange(len(self.animals)))
        known = {"id": ids, "sire": np.append(ids, "0")[animals["sire"]], "sex": _sexes(animals)}
        table = {name: known[name] if name in known else animals[name] for name in RECORD_COLUMNS}
        return pd.DataFrame(
            table | {name: animals[column("record", name)] for name in self.components.traits}
        )

    def dataset(self) -> Dataset:
        """What a breeder sees. A categorical trait counts from 0, in increasing order of liability."""
        traits = self.components.traits
        records = self.described().dropna(how="all", subset=list(traits)).reset_index(drop=True)
        labels = {name: tuple(map(str, range(len(trait.category_shares)))) for name, trait in traits.items()}
        genotypes = self.panel.genotypes(self.genome) if self.panel else None
        return Dataset(records, self.pedigree, genotypes, {name: own for name, own in labels.items() if own})

    def truth(self) -> pd.DataFrame:
        """What no model may see. tbv_probit is in residual SD, as a threshold model's EBV are."""
        animals, components = self.animals, self.components
        table = {"id": animal_ids(np.arange(len(animals)))}
        table |= {column("tbv", name): self.tbv(name) for name in components.merits}
        for name, residual in zip(components.traits, np.diag(components.residual), strict=True):
            if components.traits[name].kind != "linear":
                table[column("tbv_probit", name)] = table[column("tbv", name)] / np.sqrt(residual or np.nan)
                table[column("liability", name)] = animals[column("liability", name)]
        return pd.DataFrame(table | {"generation": animals["generation"], "sex": _sexes(animals)})

    def to_arrays(self) -> dict[str, Any]:
        """All but the panel, which is large and is stored on its own."""
        columns = {name: self.animals[name].to_numpy() for name in _stored_columns(self.components)}
        qtl = {"effects": self.effects, "centre": self.centre, "components": self.components.to_json()}
        return columns | self.genome.to_arrays() | qtl

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], panel: Panel | None = None) -> "Population":
        """The reverse of `to_arrays`."""
        if "components" not in arrays:
            arrays = _of_one_trait(arrays)
        components = Components.from_json(str(arrays["components"]))
        animals = pd.DataFrame({name: arrays[name] for name in _stored_columns(components)})
        return cls(
            animals, Genome.from_arrays(arrays), arrays["effects"], arrays["centre"], components, panel
        )


def _sexes(animals: pd.DataFrame) -> np.ndarray:
    return np.where(animals["male"], "M", "F")


def _stored_columns(components: Components) -> list[str]:
    shown = [column(kind, name) for kind in ("liability", "record") for name in components.traits]
    return [*ANIMAL_COLUMNS, *(column("tbv", name) for name in components.merits), *shown]


def _of_one_trait(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """A population as release 0.1.0 stored it, with what has been added since."""
    generation, alive = arrays["generation"], arrays["alive"]
    trait = DefaultTrait(heritability=float(arrays["heritability"]), variance=float(arrays["variance"]))
    litters = np.unique(np.column_stack([generation, arrays["dam"]]), axis=0, return_inverse=True)[1]
    return dict(arrays) | {
        "components": Components.of({ONLY_TRAIT: trait.alone}).to_json(),
        "effects": arrays["effects"][:, None],
        "centre": arrays["centre"][None],
        "record": np.where((generation > 0) & np.isfinite(arrays["liability"]), alive, np.nan),
        "litter": litters,
        "herd": generation,
        "sib": np.zeros(len(alive), bool),
        "candidate": alive,
    }
