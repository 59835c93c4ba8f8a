"""Populations in overlapping generations under selection."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from simlib.genetics import bits
from simlib.numerics import memory
from simlib.simulation import mating, meiosis
from simlib.simulation.design import BreedingDesign, GenotypingDesign, SimulationDesign, too_few_candidates
from simlib.simulation.founder_pool import Cohort, FounderPool, Herdbook
from simlib.simulation.genome import Genome
from simlib.simulation.meiosis import haplotype_rows
from simlib.simulation.population import Panel, Population
from simlib.simulation.selection import Evaluator, ThresholdModel, best_first, evaluator, liability_blup
from simlib.simulation.traits import survivors

# Is shown each generation's haplotypes, which are not kept: the population, the generation, the haplotypes.
Watcher = Callable[[BreedingDesign, int, np.ndarray], None]


@dataclass(frozen=True, eq=False)
class BredPopulation:
    """A finished population. Its animals also have a polygene, and a number in the herdbook."""

    plan: BreedingDesign
    population: Population
    herdbook: Herdbook


def require_memory(design: SimulationDesign, plans: list[BreedingDesign]) -> None:
    """Refuse populations that cannot fit."""
    per_animal, held = (design.genome.snps + design.genome.qtl) / 4, 0.0
    for plan in plans:
        parents, born = plan.sires + plan.dams, plan.born * bool(plan.generations)
        animals = parents + born * plan.generations
        genotyped = len(design.genotyped(plan)) * (design.genotyping.per_generation or born)
        pairing = 16 * parents**2 * plan.mating.endswith("inbreeding")
        memory.require(
            held + per_animal * (2 * parents + born + 2 * genotyped) + 300 * animals + pairing,
            f"population {plan.name}, with {animals:,} animals (breeding.dams, litter_size, generations),",
        )
        held += 16 * animals + per_animal * born * len(_wanted(plan, plans))


def breed(
    design: SimulationDesign,
    plans: list[BreedingDesign],
    genome: Genome,
    ancestors: np.ndarray,
    stream: Callable[[str], np.random.Generator],
    threshold_model: ThresholdModel,
    watch: Watcher | None = None,
) -> Iterator[BredPopulation]:
    """Breed these populations in turn, from the last historical generation or from each other.

    Each takes its random numbers from `stream` by its name, so it is the same whichever others are bred.
    `threshold_model` prepares the evaluations that tm and tmg select on.
    """
    require_memory(design, plans)
    pool = FounderPool(design, genome, ancestors, stream("trait"))
    for plan in plans:
        suffix = "" if plan.name == BreedingDesign().name else f" {plan.name}"
        evaluators = partial(
            evaluator,
            blup_variance=plan.blup_variance,
            threshold_model=threshold_model,
            rng=stream(f"selection{suffix}"),
        )
        wanted, flock = _wanted(plan, plans), _Flock(pool, evaluators)
        kept = {}
        for generation, haplotypes in enumerate(_generations(plan, flock, stream(f"breeding{suffix}"))):
            if watch:
                watch(plan, generation, haplotypes)
            if generation in wanted:
                kept[generation] = haplotypes
            del haplotypes  # before the next generation is born
        population = flock.population()
        animals = population.animals
        if any("ebv" in criteria for criteria in wanted.values()):
            animals = animals.assign(ebv=liability_blup(population, plan.blup_variance))
        for generation, haplotypes in kept.items():
            pool.cohorts[plan.name, generation] = Cohort(
                animals[animals["generation"] == generation], haplotypes
            )
        yield BredPopulation(plan, population, pool.herdbook)
        del population, flock


def _wanted(plan: BreedingDesign, plans: list[BreedingDesign]) -> dict[int | None, set[str]]:
    """The generations that other populations take founders from, and the criteria that they choose on."""
    wanted: dict[int | None, set[str]] = {}
    for source in (source for other in plans for source in other.founders if source.population == plan.name):
        wanted.setdefault(source.generation, set()).add(source.selection)
    return wanted


def _generations(plan: BreedingDesign, flock: "_Flock", rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Fill the flock, and yield the haplotypes of each generation.

    In each generation some parents leave, and the best candidates of the newest generation take their
    places. Each kind of chance has its own stream, so that who is genotyped does not alter the animals.
    """
    founding, pairing, meioses, residuals, sampling = rng.spawn(5)
    pool, design = flock.pool, flock.pool.design
    genotyping, genotyped = design.genotyping, design.genotyped(plan)
    founders = pool.founders(plan, founding, residuals)
    parents = np.arange(plan.sires + plan.dams)  # rows of the sires, then of the dams
    flock.add(founders.animals.assign(sire=-1, dam=-1), founders.haplotypes)
    if 0 in genotyped:
        flock.genotype(founders.haplotypes, parents)
    yield founders.haplotypes
    haplotypes = founders.haplotypes.copy()  # of the parents
    numbers, polygenes = (founders.animals[name].to_numpy(copy=True) for name in ("number", "polygene"))
    del founders

    for generation in range(1, plan.generations + 1):
        sires, dams = mating.parents_of_young(
            plan,
            mating.litter_sizes(plan, pairing),
            lambda: flock.merit(plan.mating_on)[parents],
            lambda: pool.herdbook.relationships(numbers),
            pairing,
        )
        young = meiosis.offspring(haplotypes, sires, dams, pool.genome, meioses)
        male, born = mating.males(plan, dams, pairing), len(dams)
        f = pool.herdbook.inbreeding(numbers) if design.trait.polygenic else np.zeros(len(parents))
        average, mendelian = (polygenes[sires] + polygenes[dams]) / 2, 0.5 - (f[sires] + f[dams]) / 4
        values = pool.trait.express(young, male, residuals, average, mendelian)
        values["number"] = pool.herdbook.register(numbers[sires], numbers[dams])
        alive = flock.add(pd.DataFrame(values | {"sire": parents[sires], "dam": parents[dams]}), young)

        candidates = alive | (not design.trait.lethal)
        if generation in genotyped:
            if genotyping.who == "selected":  # a first stage of selection, before the genotypes are known
                ranking = best_first(flock.merit(plan.selection, plan.direction)[-born:], candidates)
                chosen = _selected(genotyping, ranking, _entrants(ranking, male, plan.replaced))
                candidates = np.isin(np.arange(born), chosen)
            else:
                chosen = _sampled(genotyping, alive, sampling)
            flock.genotype(young, chosen)
        if generation < plan.generations:
            merit = flock.merit(plan.selection, plan.direction)
            entrants = _entrants(best_first(merit[-born:], candidates), male, plan.replaced)
            leavers = _leavers(_urge_to_cull(plan, flock)[parents], plan.sires, plan.replaced)
            parents[leavers] = len(merit) - born + entrants
            numbers[leavers], polygenes[leavers] = values["number"][entrants], values["polygene"][entrants]
            haplotypes[haplotype_rows(leavers)] = young[haplotype_rows(entrants)]
        yield young
        del young


def _entrants(ranking: np.ndarray, male: np.ndarray, replaced: tuple[int, int]) -> np.ndarray:
    """The best males, then the best females."""
    entrants = []
    for sex, is_sex, needed in zip(("sire", "dam"), (male, ~male), replaced, strict=True):
        candidates = ranking[is_sex[ranking]]
        if len(candidates) < needed:
            raise too_few_candidates(sex, needed, f"one generation had only {len(candidates)}")
        entrants.append(candidates[:needed])
    return np.concatenate(entrants)


def _urge_to_cull(plan: BreedingDesign, flock: "_Flock") -> np.ndarray:
    if plan.culling is None:
        return -flock.merit(plan.selection, plan.direction)
    return flock.merit(plan.culling, "low" if plan.culling == "age" else plan.culled)


def _leavers(urge: np.ndarray, sires: int, replaced: tuple[int, int]) -> np.ndarray:
    """The places of the sires that leave, then of the dams."""
    is_sire = np.arange(len(urge)) < sires
    pairs = zip((is_sire, ~is_sire), replaced, strict=True)
    return np.concatenate([best_first(urge, is_sex)[:count] for is_sex, count in pairs])


def _selected(genotyping: GenotypingDesign, ranking: np.ndarray, entrants: np.ndarray) -> np.ndarray:
    queue = np.concatenate([entrants, ranking[~np.isin(ranking, entrants)]])
    return np.sort(queue[: genotyping.per_generation or len(entrants)])


def _sampled(genotyping: GenotypingDesign, alive: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    eligible = np.flatnonzero(alive | (genotyping.who == "all"))
    return np.sort(rng.permutation(eligible)[: genotyping.per_generation])


class _Flock:
    """The animals born so far. Only the genotyped keep their SNP."""

    def __init__(self, pool: FounderPool, evaluators: Callable[[str], Evaluator]) -> None:
        self.pool, self.evaluators = pool, evaluators
        self.generations: list[pd.DataFrame] = []
        self.panel: Panel | None = None
        self.merits: dict[str, np.ndarray] = {}

    def add(self, animals: pd.DataFrame, haplotypes: np.ndarray) -> np.ndarray:
        """Record a generation, and return who survives."""
        genome, incidence = self.pool.genome, self.pool.design.trait.incidence
        alive = survivors(animals["liability"].to_numpy(), incidence if self.generations else 0)
        blocks = np.split(haplotypes[:, : genome.snp_words], range(64, len(haplotypes), 64))  # fit the cache
        heterozygous = np.concatenate([bits.row_counts(snps[0::2] ^ snps[1::2]) for snps in blocks])
        homozygosity = 1 - heterozygous / max(genome.snps, 1)
        self.generations.append(
            animals.assign(generation=len(self.generations), alive=alive, homozygosity=homozygosity)
        )
        self.merits.clear()
        return alive

    def genotype(self, haplotypes: np.ndarray, chosen: np.ndarray) -> None:
        """Keep the SNP of these animals of the newest generation."""
        rows = sum(map(len, self.generations[:-1])) + chosen
        planes = [haplotypes[2 * chosen + side, : self.pool.genome.snp_words] for side in (0, 1)]
        parts = [rows, *planes]
        if self.panel:
            earlier = (self.panel.rows, self.panel.paternal, self.panel.maternal)
            parts = [np.concatenate(pair) for pair in zip(earlier, parts, strict=True)]
        self.panel = Panel(*parts)
        self.merits.clear()

    def merit(self, criterion: str, direction: str = "high") -> np.ndarray:
        """Of every animal, from all that is known now. The values in this direction come out highest."""
        if criterion not in self.merits:
            self.merits[criterion] = self.evaluators(criterion)(self.population())
        return self.merits[criterion] if direction == "high" else -self.merits[criterion]

    def population(self) -> Population:
        animals = pd.concat(self.generations, ignore_index=True)
        qtl, trait = self.pool.trait.qtl, self.pool.design.trait
        return Population(
            animals,
            self.pool.genome,
            qtl.effects,
            qtl.centre,
            trait.heritability,
            self.panel,
            trait.variance,
        )
