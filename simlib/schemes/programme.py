"""The loop of the breeder's verbs that a study's settings describe, in overlapping generations."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from simlib.io.log import InputWarning
from simlib.numerics import memory
from simlib.schemes.criteria import Criteria
from simlib.schemes.scheme import Scheme
from simlib.simulation.design import BreedingDesign, SimulationDesign, too_few_candidates
from simlib.simulation.flock import Animals
from simlib.simulation.founder_pool import BredPopulation, Cohort, FounderPool
from simlib.simulation.selection import best_first, liability_blup

# Is shown each generation, whose haplotypes are not kept.
Watcher = Callable[[BreedingDesign, int, Animals], None]


def require_memory(design: SimulationDesign, plans: list[BreedingDesign]) -> None:
    """Refuse populations that cannot fit."""
    per_animal, held = (design.genome.snps + design.genome.qtl) / 4, 0.0
    per_record = 200 + 100 * len(design.components.merits)
    for plan in plans:
        parents, born = plan.sires + plan.dams, plan.born * bool(plan.generations)
        animals = parents + born * plan.generations
        genotyped = len(design.genotyped(plan)) * (design.genotyping.per_generation or born)
        pairing = 16 * parents**2 * plan.mating.endswith("inbreeding")
        memory.require(
            held + per_animal * (2 * parents + born + 2 * genotyped) + per_record * animals + pairing,
            f"population {plan.name}, with {animals:,} animals (breeding.dams, litter_size, generations),",
        )
        held += 16 * animals + per_animal * born * len(_wanted(plan, plans))


def breed(
    pool: FounderPool,
    plans: list[BreedingDesign],
    scheme_of: Callable[[str], Scheme],
    models: Mapping[str, Mapping[str, Any]],
    watch: Watcher | None = None,
) -> Iterator[BredPopulation]:
    """Breed these populations in turn, from the last historical generation or from each other.

    Each gets its scheme by its name, so it is the same whichever others are bred.
    """
    require_memory(pool.design, plans)
    for plan in plans:
        scheme, wanted, kept = scheme_of(plan.name), _wanted(plan, plans), {}
        generation = 0  # counted by hand, since `enumerate` would hold on to the animals
        for born in _generations(scheme, pool.design, plan, Criteria(scheme, plan, models)):
            if watch:
                watch(plan, generation, born)
            if generation in wanted:
                kept[generation] = born.haplotypes
            generation += 1  # noqa: SIM113
            del born  # before the next generation is born
        population = scheme.population()
        animals = population.animals
        if any("ebv" in criteria for criteria in wanted.values()):
            animals = animals.join(liability_blup(population, plan.blup_variance))
        for generation, haplotypes in kept.items():
            pool.cohorts[plan.name, generation] = Cohort(
                animals[animals["generation"] == generation], haplotypes
            )
        yield BredPopulation(plan, population, pool.herdbook)
        del population, scheme


def _wanted(plan: BreedingDesign, plans: list[BreedingDesign]) -> dict[int | None, set[str]]:
    """The generations that other populations take founders from, and the criteria that they choose on."""
    wanted: dict[int | None, set[str]] = {}
    for source in (source for other in plans for source in other.founders if source.population == plan.name):
        wanted.setdefault(source.generation, set()).add(source.selection)
    return wanted


def _generations(
    scheme: Scheme, design: SimulationDesign, plan: BreedingDesign, criteria: Criteria
) -> Iterator[Animals]:
    """In each generation some parents leave, and the best candidates of the newest one take their places."""
    genotyping, genotyped = design.genotyping, design.genotyped(plan)
    parents = scheme.founders(plan.sires, plan.dams, plan.founders)
    if 0 in genotyped:
        scheme.genotype(parents)
    yield parents

    for generation in range(1, plan.generations + 1):
        young = candidates = scheme.mate(
            parents,
            plan.litter_size,
            other_litters=plan.other_litters,
            male_share=plan.male_share,
            sexes=plan.sexes,
            sibs=plan.sibs,
            herds=plan.herds,
            design=plan.mating,
            on=criteria.merit(plan.mating_on)[parents.rows] if "mating_on" in plan.criteria else None,
        )
        scheme.record(young)
        criteria.forget()
        if generation in genotyped:
            if genotyping.who == "selected":  # a first stage of selection, before the genotypes are known
                candidates = _shortlist(scheme, plan, criteria, young, genotyping.per_generation)
                scheme.genotype(candidates)
            else:
                are = {"all": slice(None), "survivors": young.alive, "candidates": young.candidate}
                scheme.genotype(young[are[genotyping.who]], genotyping.per_generation)
            criteria.forget()
        if generation < plan.generations:
            entrants = _entrants(scheme, plan, criteria, candidates)
            parents = scheme.replace(parents, entrants, _claim_to_stay(plan, criteria)[parents.rows])
        yield young
        del young, candidates


def _entrants(scheme: Scheme, plan: BreedingDesign, criteria: Criteria, candidates: Animals) -> Animals:
    sires, dams = plan.replaced
    chosen = scheme.select(
        candidates,
        criteria.merit(plan.selection, plan.direction)[candidates.rows],
        sires=sires,
        dams=dams,
        sons_per_sire=plan.sons_per_sire,
        daughters_per_sire=plan.daughters_per_sire,
        sons_per_litter=plan.sons_per_litter,
        daughters_per_litter=plan.daughters_per_litter,
        or_fewer=True,
    )
    for sex, needed, found in (("sire", sires, chosen.male.sum()), ("dam", dams, (~chosen.male).sum())):
        if found < needed and plan.too_few == "stop":
            raise too_few_candidates(sex, needed, f"one generation had only {found}")
        if found < needed:
            text = f"{plan.name} had too few candidates for {needed} new {sex}s, so fewer were culled."
            warnings.warn(text, InputWarning, stacklevel=1)
    return chosen


def _shortlist(
    scheme: Scheme, plan: BreedingDesign, criteria: Criteria, young: Animals, count: int | None
) -> Animals:
    """The new parents as they are ranked so far, and then the next best."""
    enters = np.isin(young.rows, _entrants(scheme, plan, criteria, young).rows)
    others = best_first(criteria.merit(plan.selection, plan.direction)[young.rows], young.candidate & ~enters)
    return young[np.sort(np.append(np.flatnonzero(enters), others)[: count or enters.sum()])]


def _claim_to_stay(plan: BreedingDesign, criteria: Criteria) -> np.ndarray:
    if plan.culling is None:
        return criteria.merit(plan.selection, plan.direction)
    highest_leave = plan.culled == "high" and plan.culling != "age"  # "age" is the generation of birth
    return criteria.merit(plan.culling, "low" if highest_leave else "high")
