"""Whether a design can be carried out. Quick to import."""

import re
from collections import Counter
from math import log, prod

from simlib.errors import InputError
from simlib.simulation.design import (
    HISTORY,
    BreedingDesign,
    SimulationDesign,
    too_few_candidates,
    too_few_segregating,
)
from simlib.simulation.theory import expected_heterozygosity
from simlib.simulation.trait_design import MATERNAL_SUFFIX, TraitDesign

MOST_TRAITS = 100
# Columns of the records, and names that the tables give to other things.
_TAKEN = ("id", "generation", "sex", "sire", "dam", "litter", "herd", "index", "alive", "candidate")
_ONLY_FOR = {"incidence": ["binary"], "shares": ["ordinal"], "mean": ["linear"]}
_ONLY_FOR |= {"threshold": ["binary", "ordinal"], "lethal": ["binary", "ordinal"]}


def check_traits(design: SimulationDesign) -> None:
    """Refuse names and settings of the traits that have no meaning."""
    if len(design.traits) > MOST_TRAITS:
        raise InputError(f"traits: a study has at most {MOST_TRAITS}")
    lower = [name.lower() for name in design.traits]
    for name in design.traits:
        if not re.fullmatch(r"[^\W\d]\w*", name) or lower.count(name.lower()) > 1:
            raise InputError(f"traits.{name}: a name has letters, digits and _, and differs from the others")
        if name.lower() in _TAKEN or name.endswith(MATERNAL_SUFFIX) or name.startswith("probit"):
            raise InputError(f"traits.{name}: that name has another meaning here; choose another")
    for prefix, trait in _by_setting(design).items():
        for setting, kinds in _ONLY_FOR.items():
            if trait.kind not in kinds and getattr(trait, setting) not in (
                type(trait).model_fields[setting].default,
                False,
            ):
                raise InputError(f"{prefix}.{setting} has no meaning for a {trait.kind} trait")
        if trait.kind == "ordinal" and (len(trait.shares) < 2 or abs(sum(trait.shares) - 1) > 1e-6):
            raise InputError(f"{prefix}.shares needs the share of each category, and they must add up to 1")


def _by_setting(design: SimulationDesign) -> dict[str, TraitDesign]:
    return {f"traits.{name}": trait for name, trait in design.traits.items()} or {"trait": design.trait}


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
            _check_index(design, plan)
            _check_genotyping(design, plan)
        except InputError as error:
            raise InputError(
                f"population {plan.name}: {error}" if design.populations else str(error)
            ) from None
    check_loci(design)


def check_validation(design: SimulationDesign) -> None:
    """Refuse a population that can be simulated, but whose threshold models cannot be validated."""
    plan = design.breeding
    if plan.generations < 2:
        raise InputError(f"breeding.generations: {plan.name} has {plan.generations}, and validation needs 2")
    for (prefix, trait), residual in zip(
        _by_setting(design).items(), design.components.residual.diagonal(), strict=True
    ):
        if residual <= 1e-9 * trait.variance:
            raise InputError(f"{prefix}.heritability leaves no residual variance, which the models need")
        _check_records(plan, prefix, trait)


def check_loci(design: SimulationDesign) -> None:
    """Refuse a genome or a history that cannot be simulated."""
    genome, past = design.genome, design.history
    genome.check_layouts()
    snps = genome.snps if past.kept_snps is None else past.kept_snps
    qtl = genome.qtl if past.kept_qtl is None else past.kept_qtl
    if snps > genome.snps or qtl > genome.qtl:
        raise InputError("history.kept_snps and history.kept_qtl cannot exceed genome.snps and genome.qtl")
    if not qtl and (design.trait.polygenic < 1 or not snps):
        raise InputError("genome.qtl can be 0 only if there are SNP and trait.polygenic is 1")
    if design.has_several_alleles and past.engine == "coalescent":
        raise InputError("history.engine: coalescent has loci of two alleles only; take rescaled or exact")
    if genome.min_segregating and not design.has_several_alleles:
        sizes = past.effective_sizes
        heterozygosity = expected_heterozygosity(sizes, past.mutation_rate)
        # Watterson's relation, doubled to leave the close cases to the count in the founders.
        share = heterozygosity * (1 + log(2 * sizes[-1]))
        if past.kept_maf is None and 2 * share < genome.min_segregating:
            loci, name = (snps, "SNP") if snps else (qtl, "QTL")
            raise too_few_segregating(
                f"about {share * loci:,.0f} of {loci:,} {name} would, and "
                f"{genome.min_segregating * loci:,.0f} must; "
                f"the expected heterozygosity is only {heterozygosity:.2g}"
            )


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
    if not plan.generations:
        return
    if plan.sires > plan.dams and plan.mating != "gametes":
        raise InputError("breeding.sires is above breeding.dams, so some sires would have no mate")
    if plan.herds > plan.dams:
        raise InputError("breeding.herds is above breeding.dams, so some herds would have no litter")
    for prefix, trait in _by_setting(design).items():
        if trait.herd and plan.herds < 2:
            raise InputError(f"{prefix}.herd needs breeding.herds of 2 or more")
        if trait.lethal:
            _check_records(plan, prefix, trait)
    if plan.generations > 1 and plan.too_few == "stop":
        _check_candidates(design, plan)


def _check_candidates(design: SimulationDesign, plan: BreedingDesign) -> None:
    sexes = (
        ("sire", "females", plan.male_share, plan.sons_per_sire, plan.sons_per_litter),
        ("dam", "males", 1 - plan.male_share, plan.daughters_per_sire, plan.daughters_per_litter),
    )
    for needed, (sex, other_sex, share, per_sire, per_litter) in zip(plan.replaced, sexes, strict=True):
        risks = [
            t
            for t in design.components.traits.values()
            if t.lethal and not {other_sex, "sibs"} & {*t.conditions}
        ]
        living = round(plan.born * share * (1 - plan.sibs) * prod(1 - t.category_shares[0] for t in risks))
        supply = min(living, plan.sires * (per_sire or living), plan.dams * (per_litter or living))
        if needed > supply:
            raise too_few_candidates(sex, needed, f"a generation has about {supply}")


def _check_index(design: SimulationDesign, plan: BreedingDesign) -> None:
    components = design.components
    on_records = {*plan.criteria.values(), *(source.selection for source in plan.founders)} & {
        "ebv",
        "phenotype",
    }
    known = list(components.traits) if on_records else components.merits
    if unknown := [name for name in plan.index if name not in known]:
        raise InputError(f"breeding.index.{unknown[0]}: this selection can weigh only {', '.join(known)}")
    if plan.index and not any(plan.index.values()):
        raise InputError("breeding.index needs a weight other than 0")


def _check_records(plan: BreedingDesign, prefix: str, trait: TraitDesign) -> None:
    if not (recorded := round(plan.born * _recorded_share(plan, trait))):
        raise InputError(f"{prefix}.recorded leaves no record; see breeding.sibs and breeding.male_share")
    if trait.kind == "binary" and (dead := round(trait.incidence * recorded)) in (0, recorded):
        raise InputError(
            f"{prefix}.incidence: {trait.incidence:g} of {recorded} animals leaves a generation "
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
    if typed and not (design.genome.snps and design.history.kept_snps != 0):
        raise InputError("genome.snps is 0, so genotyping.generations must be 0")
    if not typed and plan.selection == "tmg":
        raise InputError("breeding.selection is tmg, but genotyping.generations is 0")
    if not typed - {0}:
        return
    dying = [design.components.traits[name] for name in design.components.deciding_survival]
    living = prod(1 - _dying_share(plan, trait) for trait in dying if trait.threshold == "by_generation")
    most = plan.born if genotyping.who == "all" else round(plan.born * living)
    if (genotyping.per_generation or 0) > most:
        raise InputError(f"genotyping.per_generation is above the {most} animals to choose from")
    parents = sum(plan.replaced)
    if genotyping.who == "selected" and (genotyping.per_generation or parents) < max(parents, 1):
        raise InputError(f"genotyping.per_generation must be at least 1, and cover {parents} new parents")


def _recorded_share(plan: BreedingDesign, trait: TraitDesign) -> float:
    shares = {
        "males": plan.male_share,
        "females": 1 - plan.male_share,
        "sibs": plan.sibs,
        "candidates": 1 - plan.sibs,
    }
    conditions = set(trait.conditions)
    if conditions >= {"males", "females"} or conditions >= {"sibs", "candidates"}:
        return 0
    return prod(shares.get(who, 1) for who in conditions)


def _dying_share(plan: BreedingDesign, trait: TraitDesign) -> float:
    return _recorded_share(plan, trait) * trait.category_shares[0]
