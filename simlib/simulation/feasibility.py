"""Whether a design can be carried out. Quick to import."""

from collections import Counter
from math import log

from simlib.errors import InputError
from simlib.simulation.design import (
    HISTORY,
    BreedingDesign,
    SimulationDesign,
    too_few_candidates,
    too_few_segregating,
)
from simlib.simulation.theory import expected_heterozygosity


def check_design(design: SimulationDesign) -> None:
    """Raise InputError with the name of the setting at fault."""
    names = Counter(
        name.lower() for name in (HISTORY, *(p.name for p in (*design.populations, design.breeding)))
    )
    if max(names.values()) > 1:
        raise InputError(f"breeding.name: {names.most_common(1)[0][0]} names another population already")
    if (design.populations or design.breeding.founders) and design.trait.base != "history":
        raise InputError("populations and breeding.founders need trait.base: history")
    for plan in design.plans():
        try:
            _check_founders(design, plan)
            _check_animals(design, plan)
            _check_genotyping(design, plan)
        except InputError as error:
            raise InputError(
                f"population {plan.name}: {error}" if design.populations else str(error)
            ) from None
    _check_loci(design)


def check_validation(design: SimulationDesign) -> None:
    """Refuse a population that can be simulated, but whose threshold models cannot be validated."""
    plan = design.breeding
    if plan.generations < 2:
        raise InputError(f"breeding.generations: {plan.name} has {plan.generations}, and validation needs 2")
    _check_threshold(design, plan)


def _check_loci(design: SimulationDesign) -> None:
    genome, past = design.genome, design.history
    genome.check_layouts()
    snps = genome.snps if past.kept_snps is None else past.kept_snps
    qtl = genome.qtl if past.kept_qtl is None else past.kept_qtl
    if snps > genome.snps or qtl > genome.qtl:
        raise InputError("history.kept_snps and history.kept_qtl cannot exceed genome.snps and genome.qtl")
    if not qtl and (design.trait.polygenic < 1 or not snps):
        raise InputError("genome.qtl can be 0 only if there are SNP and trait.polygenic is 1")
    if not snps and any(map(design.genotyped, design.plans())):
        raise InputError("genome.snps is 0, so genotyping.generations must be 0")
    if genome.min_segregating:
        sizes = past.effective_sizes
        heterozygosity = expected_heterozygosity(sizes, past.mutation_rate)
        # Watterson's relation, doubled to leave the close cases to the count in the founders.
        if past.kept_maf is None and 2 * heterozygosity * (1 + log(2 * sizes[-1])) < genome.min_segregating:
            raise too_few_segregating(f"the expected heterozygosity is only {heterozygosity:.2g}")


def _check_founders(design: SimulationDesign, plan: BreedingDesign) -> None:
    lengths = {other.name: other.generations for other in (*design.populations, design.breeding)}
    drawn: Counter[str] = Counter()
    for source in plan.sources:
        name = source.population
        if name == HISTORY:
            if source.generation is not None or source.selection == "ebv":
                raise InputError("breeding.founders: animals of the history have no generation and no EBV")
            drawn[source.sex] += source.count or 0
        elif name not in lengths:
            raise InputError(f"breeding.founders: there is no population {name}")
        elif source.generation is None or source.generation > lengths[name]:
            raise InputError(f"breeding.founders needs a generation of {name}, from 0 to {lengths[name]}")
    last, males = design.history.sizes[-1][1], design.last_males
    if drawn.total() > last:
        raise InputError(
            f"breeding.sires and breeding.dams need {drawn.total()} founders, "
            f"but history.sizes ends with {last} animals"
        )
    if drawn["male"] > males or drawn["female"] > last - males:
        raise InputError(
            f"the founders are {drawn['male']} males and {drawn['female']} females, but history.sizes and "
            f"history.last_male_share leave {males} and {last - males}"
        )


def _check_animals(design: SimulationDesign, plan: BreedingDesign) -> None:
    if sum(p for _, p in plan.other_litters) > 1 + 1e-9:
        raise InputError("breeding.other_litters: the probabilities add up to more than 1")
    if not plan.generations:
        return
    if plan.sires > plan.dams and plan.mating != "gametes":
        raise InputError("breeding.sires is above breeding.dams, so some sires would have no mate")
    if design.trait.lethal:
        _check_threshold(design, plan)
    if plan.generations > 1:
        living = 1 - design.trait.incidence * design.trait.lethal
        shares = (
            plan.male_share * (living if design.trait.recorded == "all" else 1),
            (1 - plan.male_share) * living,
        )
        for sex, needed, share in zip(("sire", "dam"), plan.replaced, shares, strict=True):
            if needed > (supply := round(share * plan.born)):
                raise too_few_candidates(sex, needed, f"a generation has about {supply}")


def _check_threshold(design: SimulationDesign, plan: BreedingDesign) -> None:
    recorded, dead = _recorded(design, plan), _dead(design, plan)
    if dead in (0, recorded):
        raise InputError(
            f"trait.incidence: {design.trait.incidence:g} of {recorded} animals leaves a generation "
            f"with no {'survivors' if dead else 'deaths'}"
        )


def _check_genotyping(design: SimulationDesign, plan: BreedingDesign) -> None:
    genotyping, typed = design.genotyping, design.genotyped(plan)
    if plan is design.breeding and genotyping.generations != len(typed):
        if plan.genotyped is not None:
            raise InputError("genotyping.generations must count breeding.genotyped, unless that is null")
        raise InputError(
            f"genotyping.generations is {genotyping.generations}, but there are only the founders and "
            f"{plan.generations} breeding.generations"
        )
    if max(typed, default=0) > plan.generations:
        raise InputError(f"breeding.genotyped goes past the {plan.generations} breeding.generations")
    if not typed and plan.selection == "tmg":
        raise InputError("breeding.selection is tmg, but genotyping.generations is 0")
    if plan.mating in ("like", "unlike") and plan.mating_on in ("tm", "tmg"):
        raise InputError(f"breeding.mating_on cannot be {plan.mating_on}, since the founders have no records")
    if not typed - {0}:
        return
    most = plan.born - _dead(design, plan) * (genotyping.who != "all")
    if (genotyping.per_generation or 0) > most:
        raise InputError(f"genotyping.per_generation is above the {most} animals to choose from")
    parents = sum(plan.replaced)
    if genotyping.who == "selected" and (genotyping.per_generation or parents) < max(parents, 1):
        raise InputError(f"genotyping.per_generation must be at least 1, and cover {parents} new parents")


def _recorded(design: SimulationDesign, plan: BreedingDesign) -> int:
    return plan.born if design.trait.recorded == "all" else round(plan.born * (1 - plan.male_share))


def _dead(design: SimulationDesign, plan: BreedingDesign) -> int:
    return round(design.trait.incidence * _recorded(design, plan))
