"""The animals of a population that is being bred."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from simlib.errors import InputError
from simlib.simulation.diversity import homozygosity
from simlib.simulation.founder_pool import FounderPool
from simlib.simulation.meiosis import haplotype_rows
from simlib.simulation.population import Panel, Population, animal_ids
from simlib.simulation.trait_design import column
from simlib.simulation.traits import as_records, is_recorded


class Flock:
    """All born so far, as `columns` in order of birth. Only the genotyped keep their SNP."""

    def __init__(self, pool: FounderPool) -> None:
        self.pool = pool
        self.columns: dict[str, np.ndarray] = {}
        self.panel: Panel | None = None

    def __len__(self) -> int:
        return len(self.columns.get("male", ()))

    def add(self, values: Mapping[str, Any], haplotypes: np.ndarray) -> "Animals":
        """Enter newborn animals, which have no records yet."""
        count, first, traits = len(haplotypes) // 2, len(self), self.pool.traits.components.traits
        new = {column(kind, name): np.nan for kind in ("liability", "record") for name in traits} | dict(
            values
        )
        new |= {"alive": True, "candidate": np.logical_not(new["sib"])}
        new["homozygosity"] = homozygosity(self.pool.genome, haplotypes)
        for name, own in new.items():
            own = np.broadcast_to(own, count)
            self.columns[name] = np.append(self.columns.get(name, own[:0]), own)
        return Animals(self, first + np.arange(count), haplotypes, np.arange(count))

    def values(self, kind: str, rows: np.ndarray) -> np.ndarray:
        """These animals' tbv or polygene, by merit."""
        merits = self.pool.traits.components.merits
        return np.column_stack([self.columns[column(kind, name)][rows] for name in merits])

    def record(self, rows: np.ndarray, names: Iterable[str]) -> None:
        """Survival comes first, since it may decide who has the other records."""
        components, columns = self.pool.traits.components, self.columns
        deciding = components.deciding_survival
        for name in sorted(names, key=lambda name: name not in deciding):
            trait, records = components.traits[name], columns[column("record", name)]
            own = rows[is_recorded(trait, columns)[rows] & np.isnan(records[rows])]
            columns[column("liability", name)][own] = columns[column("latent", name)][own]
            records[own] = as_records(trait, columns[column("latent", name)][own])
            if name in deciding:
                columns["alive"][own] &= records[own] > 0
            if trait.lethal:
                columns["candidate"][own] &= records[own] > 0

    def genotype(self, animals: "Animals") -> None:
        """Keep their SNP."""
        new = animals[~np.isin(animals.rows, self.panel.rows)] if self.panel else animals
        if len(new):
            parts = [
                new.rows,
                *(new.source[2 * new.places + side, : self.pool.genome.snp_words] for side in (0, 1)),
            ]
            if self.panel:
                earlier = (self.panel.rows, self.panel.paternal, self.panel.maternal)
                parts = [np.concatenate(pair) for pair in zip(earlier, parts, strict=True)]
            self.panel = Panel(*parts)

    def population(self) -> Population:
        """As it stands."""
        traits, animals = self.pool.traits, pd.DataFrame(self.columns)
        return Population(
            animals, self.pool.genome, traits.qtl.effects, traits.qtl.centre, traits.components, self.panel
        )


@dataclass(frozen=True, eq=False, repr=False)
class Animals:
    """Some animals of a scheme. Pick from them with a mask or a slice, and join two groups with +.

    They alone hold their haplotypes, at their `places` in `source`. So memory is freed when they are dropped.
    """

    flock: Flock
    rows: np.ndarray
    source: np.ndarray
    places: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<{self.male.sum():,} males and {(~self.male).sum():,} females>"

    def __getitem__(self, chosen: Any) -> "Animals":
        chosen = chosen if isinstance(chosen, slice) else np.atleast_1d(chosen)
        return replace(self, rows=self.rows[chosen], places=self.places[chosen])

    def __add__(self, other: "Animals") -> "Animals":
        if other.flock is not self.flock:
            raise InputError("the animals of two schemes cannot be joined")
        other = other[~np.isin(other.rows, self.rows)]
        rows, haplotypes = np.append(self.rows, other.rows), np.vstack([self.haplotypes, other.haplotypes])
        return Animals(self.flock, rows, haplotypes, np.arange(len(rows)))

    @property
    def ids(self) -> np.ndarray:
        """As in the records and the pedigree."""
        return animal_ids(self.rows)

    @property
    def male(self) -> np.ndarray:
        return self.flock.columns["male"][self.rows]

    @property
    def alive(self) -> np.ndarray:
        """Which are survivors, as far as they have been recorded."""
        return self.flock.columns["alive"][self.rows]

    @property
    def candidate(self) -> np.ndarray:
        """Which may breed: neither set aside for tests, nor dead of a lethal trait."""
        return self.flock.columns["candidate"][self.rows]

    @property
    def haplotypes(self) -> np.ndarray:
        """Two rows for each animal."""
        is_all = np.array_equal(self.places, np.arange(len(self.source) // 2))
        return self.source if is_all else self.source[haplotype_rows(self.places)]

    def with_others(self, places: np.ndarray, others: "Animals") -> "Animals":
        """With the others in place of these of its animals."""
        rows, haplotypes = self.rows.copy(), self.source.take(haplotype_rows(self.places), axis=0)
        rows[places], haplotypes[haplotype_rows(places)] = others.rows, others.haplotypes
        return Animals(self.flock, rows, haplotypes, np.arange(len(rows)))

    def apart(self) -> "Animals":
        """With haplotypes of their own, so that those of the group that they came from can go."""
        return replace(self, source=self.haplotypes, places=np.arange(len(self)))
