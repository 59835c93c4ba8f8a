"""A study's design, as sentences."""

from collections.abc import Mapping

from simlib.schemes.model_options import StudyModel
from simlib.simulation.design import SimulationDesign
from simlib.simulation.trait_design import TraitDesign

_CRITERIA = {
    "ebv": "on BLUP of the liabilities, which no model sees",
    "tm": "on the simulated model's EBV from the pedigree",
    "tmg": "on the simulated model's single-step EBV",
    "phenotype": "on their own phenotypes or liabilities",
    "tbv": "on their true breeding values",
    "random": "at random",
}
_GENOTYPED = {
    "all": "animals",
    "survivors": "survivors",
    "candidates": "candidates",
    "selected": "best candidates",
}


def scheme_in_words(design: SimulationDesign, models: Mapping[str, StudyModel]) -> list[str]:
    """One for each trait, the breeding, the genotyping, and each model."""
    plan, genotyping = design.breeding, design.genotyping
    chosen = _CRITERIA.get(plan.selection, f"on {plan.selection}")
    weights = ", ".join(f"{name} {weight:g}" for name, weight in plan.index.items())
    sentences = [_trait(name, trait) for name, trait in design.components.traits.items()]
    sentences.append(
        f"{plan.sires:,} sires and {plan.dams:,} dams have {plan.born:,} offspring in each of "
        f"{plan.generations} generations. New parents are chosen {chosen}"
        f"{f', with the weights {weights}' if weights else ''}."
    )
    if generations := len(design.genotyped(plan)):
        count = f"{genotyping.per_generation:,} " if genotyping.per_generation else "the "
        sentences.append(f"In {generations} generations, {count}{_GENOTYPED[genotyping.who]} are genotyped.")
    return sentences + [_model(name, model) for name, model in models.items()]


def _trait(name: str, trait: TraitDesign) -> str:
    parts = [f"heritability {trait.heritability:g}"]
    parts += [
        f"{part} share {getattr(trait, part):g}"
        for part in ("maternal", "litter", "herd")
        if getattr(trait, part)
    ]
    if trait.kind != "linear":
        when = "in the founders" if trait.threshold == "fixed" else "in every generation"
        parts.append(f"incidence {trait.category_shares[0]:g} {when}")
    who = " and ".join(who for who in trait.conditions if who != "all")
    return (
        f"Trait {name} is {trait.kind}, with {', '.join(parts)}.{f' Only {who} are recorded.' if who else ''}"
    )


def _model(name: str, chosen: StudyModel) -> str:
    model = chosen.model
    traits = " and ".join(f"{trait.name} as {trait.kind}" for trait in model.traits)
    sources = " and ".join(
        word for word, has in (("the pedigree", chosen.pedigree), ("genotypes", chosen.genotypes)) if has
    )
    terms = ", ".join(f"{column} ({role})" for role, column in model.effects) or "a mean"
    how = f"by {chosen.function}" if chosen.function else f"with {terms}"
    return f"Model {name} fits {traits}, {how}, from {sources or 'the records alone'}."
