"""What a reader of a fit must know, in sentences."""

from collections.abc import Iterator

import numpy as np

from simlib.errors import some
from simlib.models.design import Design
from simlib.models.fitted import Interval
from simlib.models.quantities import HERITABILITY, Quantity
from simlib.models.spec import GROUPS, in_words

_VAGUE_HERITABILITY = 0.5  # width of the 95% interval


def design_notes(design: Design) -> Iterator[str]:
    """Levels that were set to zero or pooled."""
    model = design.model
    for trait, fixed in zip(model.traits, design.fixed, strict=True):
        shown = np.repeat([e.is_shown for e in fixed.effects], [len(e.levels) for e in fixed.effects])
        if len(zero := np.array(fixed.labels, object)[shown & ~fixed.kept]):
            yield f"Set to zero for {in_words(trait.name)}, as a base or as confounded: {some(zero, 10)}."
    for term in (term for term in design.terms if term.kind == "pooled"):
        traits = " and ".join(dict.fromkeys(model.traits[column.trait].name for column in term.columns))
        if term.source == GROUPS:
            yield (
                f"Some unknown-parent groups have too few cases of {traits} to stand alone, so the groups "
                f"share a normal prior. Its variance, {term.name}, is no part of the heritability."
            )
        elif not term.is_shown:
            yield (
                f"The levels of {term.source} fall into {len(term.levels):,} clusters that share families, "
                "as herds do. The clusters differ, so the prior has an effect for each, "
                f"with variance {term.name}."
            )
        else:
            yield (
                f"The levels of {term.source} are too small for flat priors in {traits}, so they share a "
                f"normal prior, whose mean follows their animals' generation. Its variance, {term.name}, "
                "is no part of the heritability."
            )
    if len(design.pedigree.parent_generations):
        yield (
            "The records show that the unknown parents of later generations differ from the base population. "
            f"So their merit follows their sex and generation, as {GROUPS} among the effects shows. "
            "Groups in the pedigree take its place, and --no-auto-groups leaves it out."
        )
    for name in model.stand_ins or ():
        yield (
            f"Nearly all genotyped animals lie in one category of {name}, as when they are survivors. "
            "So their records of it inform on their families, and not on their own genotypes."
        )
    if model.regression and not any(
        name.split(":")[0] in model.regression.columns for _, name in model.effects
    ):
        yield (
            f"The regression on {', '.join(model.regression.columns)} is of the animals' deviations. "
            "Their mean curve must be among the fixed effects."
        )


def variance_notes(design: Design, intervals: list[tuple[Quantity, Interval]]) -> Iterator[str]:
    """Estimates that are not identified, lie on a bound, or are impossible."""
    shown = [(q, i) for q, i in intervals if q.block.kind != "pooled" and not np.isnan(i.lower)]
    if names := [q.name for q, i in shown if i.status == "not identified"]:
        yield (
            f"These are not identified, since the data cannot tell them apart: {some(names, 10)}. "
            "Each estimate is one of many that fit equally well. Leave an effect out, or fix its variance."
        )
    if names := [q.name for q, i in shown if i.status == "on a bound"]:
        yield (
            f"The likelihood is highest on a bound for {some(names, 10)}. "
            "Go by the interval, not the standard error."
        )
    for quantity, interval in shown:
        if quantity.component == HERITABILITY:
            yield from _heritability_notes(design, quantity, interval)
    if any(q.component == HERITABILITY for q, _ in shown) and _has_only_full_sibs(design):
        yield (
            "The recorded animals are related only as full sibs, so the genetic variance includes "
            "dominance and all that a family's environment adds."
        )


def _heritability_notes(design: Design, quantity: Quantity, interval: Interval) -> Iterator[str]:
    trait = design.model.traits[quantity.traits[0]]
    if interval.lower == 0:
        yield f"The data show no genetic variance for {trait.name}: its heritability's interval reaches 0."
    if trait.is_categorical and interval.upper == 1:
        yield (
            f"The data set no upper limit on the genetic variance of {trait.name}, "
            "so the scale of its EBV rests on the prior."
        )
    if interval.estimate > 1:
        yield (
            f"A heritability above 1 is impossible: the families of {trait.name} share more than the model "
            "allows, such as a dam or a pen. Add that effect."
        )
    elif interval.upper - interval.lower > _VAGUE_HERITABILITY:
        yield (
            f"The data do not determine the genetic variance of {trait.name}: its heritability could be "
            f"{interval.lower:.2f} to {interval.upper:.2f}. Fix the variance, or give it a prior."
        )


def _has_only_full_sibs(design: Design) -> bool:
    """Whether the parents are unrecorded founders with one mate each."""
    pedigree, animals = design.pedigree, np.unique(design.animals)
    families = np.column_stack([pedigree.sire[animals], pedigree.dam[animals]])
    families = families[(families >= 0).all(axis=1)]
    if design.model.sire_model or not len(families) or not pedigree.founders[families].all():
        return False
    parents = np.unique(families, axis=0).ravel()
    return len(np.unique(parents)) == len(parents) and not np.isin(parents, animals).any()
