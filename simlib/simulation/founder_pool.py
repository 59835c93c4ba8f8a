"""What the populations of a replicate share: the traits, one pedigree, and the animals that found them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from simlib.errors import InputError
from simlib.genetics.pedigree import Pedigree
from simlib.simulation.design import HISTORY, BreedingDesign, SimulationDesign, too_few_segregating
from simlib.simulation.diversity import minor_frequencies
from simlib.simulation.genome import Genome
from simlib.simulation.meiosis import haplotype_rows
from simlib.simulation.population import Population
from simlib.simulation.selection import best_first, own_merit
from simlib.simulation.traits import Traits


@dataclass(frozen=True, eq=False)
class Cohort:
    """Animals of one generation, with their haplotypes."""

    animals: pd.DataFrame
    haplotypes: np.ndarray


class Herdbook:
    """The parents of every animal since the history, whatever its population."""

    def __init__(self, ancestors: int) -> None:
        self.size = ancestors
        self._generations = [(0, np.full((ancestors, 2), -1))]

    def register(self, sires: np.ndarray, dams: np.ndarray) -> np.ndarray:
        """Enter a generation, and return its numbers."""
        self._generations.append((self.size, np.column_stack([sires, dams])))
        self.size += len(sires)
        return np.arange(self.size - len(sires), self.size)

    def inbreeding(self, numbers: np.ndarray) -> np.ndarray:
        """Of these animals."""
        pedigree, rows = self._ancestry(numbers)
        return pedigree.inbreeding[rows]

    def relationships(self, numbers: np.ndarray) -> np.ndarray:
        """The block of A."""
        pedigree, rows = self._ancestry(numbers)
        return pedigree.block(rows)

    def _ancestry(self, numbers: np.ndarray) -> tuple[Pedigree, np.ndarray]:
        """The pedigree of these animals and their ancestors, and their rows in it."""
        needed, parts = np.zeros(self.size + 1, bool), []  # the extra place is the unknown parent's
        needed[numbers] = True
        for first, parents in reversed(self._generations):
            parts.append(parents[needed[first : first + len(parents)]])
            needed[parts[-1]] = True
        row = np.append(np.cumsum(needed[:-1]) - 1, -1)
        sire, dam = row[np.concatenate(parts[::-1])].T
        return Pedigree(np.flatnonzero(needed[:-1]), sire, dam), row[numbers]


@dataclass(frozen=True, eq=False)
class BredPopulation:
    """A finished population. Its animals also have a polygene, and a number in the herdbook."""

    plan: BreedingDesign
    population: Population
    herdbook: Herdbook


class FounderPool:
    """The last historical generation, and the later ones that are kept in `cohorts` to give founders."""

    traits: Traits

    def __init__(
        self, design: SimulationDesign, genome: Genome, ancestors: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.design, self.genome, self.ancestors = design, genome, ancestors
        self.herdbook = Herdbook(len(ancestors) // 2)
        self.cohorts: dict[tuple[str, int | None], Cohort] = {}
        if design.trait.base == "history":
            numbers = np.arange(self.herdbook.size)
            self.cohorts[HISTORY, None] = self._base(ancestors, numbers, design.last_males, rng, rng)

    def founders(
        self, plan: BreedingDesign, rng: np.random.Generator, residuals: np.random.Generator
    ) -> Cohort:
        """The sires, then the dams. An animal's number is its place in the herdbook."""
        if self.design.trait.base == "history":
            founders = self._chosen(plan, rng)
            self._check_segregating(founders.haplotypes)
            return founders
        if plan.sires + plan.dams > len(self.ancestors) // 2:
            raise InputError(f"history.sizes ends with too few animals for {plan.sires + plan.dams} founders")
        drawn = rng.choice(len(self.ancestors) // 2, plan.sires + plan.dams, replace=False)
        haplotypes = self.ancestors[haplotype_rows(drawn)]
        self._check_segregating(haplotypes)
        return self._base(haplotypes, drawn, plan.sires, rng, residuals)

    def _base(
        self,
        haplotypes: np.ndarray,
        numbers: np.ndarray,
        males: int,
        rng: np.random.Generator,
        residuals: np.random.Generator,
    ) -> Cohort:
        """Scale the traits in these animals, and give them their values."""
        self.traits = Traits.drawn(self.design.components, self.design.trait, self.genome, haplotypes, rng)
        values = self.traits.of_founders(haplotypes, np.arange(len(numbers)) < males, residuals)
        return Cohort(pd.DataFrame({"number": numbers, **values}), haplotypes)

    def _chosen(self, plan: BreedingDesign, rng: np.random.Generator) -> Cohort:
        animals, haplotypes, taken = [], [], np.empty(0, int)
        for source in plan.sources:
            cohort = self.cohorts[source.population, source.generation]
            pool = cohort.animals
            eligible = (pool["male"] == (source.sex == "male")) & ~pool["number"].isin(taken)
            merit = own_merit(pool, source.selection, self.traits.components.weights(plan.index), rng)
            merit *= 1 if source.direction == "high" else -1
            rows = best_first(merit, (eligible & pool["candidate"]).to_numpy())[: source.count]
            if len(rows) != source.count:
                raise InputError(
                    f"breeding.founders: {plan.name} needs {source.count} {source.sex}s, but generation "
                    f"{source.generation} of {source.population} has only {len(rows)}"
                )
            animals.append(pool[["number", "male", *self.traits.inborn]].iloc[rows])
            haplotypes.append(cohort.haplotypes[haplotype_rows(rows)])
            taken = np.append(taken, animals[-1]["number"])
        return Cohort(pd.concat(animals, ignore_index=True), np.vstack(haplotypes))

    def _check_segregating(self, founders: np.ndarray) -> None:
        genome, least = self.genome, self.design.genome.min_segregating
        if not least:
            return
        segregates, is_qtl = minor_frequencies(genome, founders) > 0, genome.is_qtl[genome.first_bits]
        for name, loci in (("QTL", is_qtl), ("SNP", ~is_qtl)):
            if (count := segregates[loci].sum()) < least * loci.sum():
                raise too_few_segregating(f"{count} of {loci.sum()} {name}")
