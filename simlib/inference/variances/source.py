"""What a single-step fit estimates its variances from.

Where only some animals are genotyped, who they are depends on the records, through survival or the selection
of their parents, and H's estimate is then far too high. Where nearly all are, it is the more precise, but it
lacks the variance that the SNP do not capture. So it is taken only where the pedigree says little.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simlib.errors import ConvergenceError, InputError
from simlib.genetics.single_step import SingleStep
from simlib.inference.variances.intervals import Profile
from simlib.inference.variances.search import Estimate
from simlib.inference.variances.surface import Point
from simlib.models.design import Design
from simlib.models.parameters import with_one
from simlib.models.spec import GENETIC
from simlib.models.stand_ins import RELATED

_NEARLY_ALL = 0.9  # of the records, that must be of genotyped animals for H to be safe
_PRECISE = 1 / 3  # standard error over estimate; a sparse panel can miss nearly as large a share
_SELECTIVE = 3.0  # standard errors between the records of the genotyped and of the others
_RUNAWAY = 3.0  # times the pedigree's upper limit of a liability's genetic variance


class Source(NamedTuple):
    """`selective` lists the categorical traits on which being genotyped depends, if the source is joint."""

    is_joint: bool
    note: str
    selective: tuple[int, ...] = ()


def variance_source(design: Design, genomic: SingleStep, pedigree: Callable[[], Profile]) -> Source:
    """`pedigree` gives the search without genotypes. It is called only if the choice depends on it."""
    asked, genotyped = design.model.genomic.variances_from, np.isin(design.animals, genomic.genotyped)
    if asked == "pedigree":
        return _from_pedigree("as asked")
    # In a sire model every sire has a family, whatever is known of his parents.
    related = design.model.sire_model or (~design.pedigree.founders[design.animals]).mean() >= RELATED
    if asked == "auto" and related and (share := genotyped.mean()) < _NEARLY_ALL:
        return _from_pedigree(
            f"since only {share:.0%} of records are of genotyped animals, which can inflate a joint estimate"
        )
    selective = [a for a in range(design.traits) if _depends_on_record(design, a, genotyped)]
    if asked == "auto" and related:
        if selective or design.model.stand_ins:
            return _from_pedigree("since genotyping depends on the record, which inflates a joint estimate")
        if _is_precise(pedigree):
            return _from_pedigree("since it gives them precisely, and SNP can miss a part of them")
    reason = "says little and nearly all are genotyped" if related else "relates few animals"
    note = "The variances are from pedigree and genotypes jointly, "
    note += "as asked." if asked == "joint" else f"since the pedigree {reason}."
    if selective:
        note += " Being genotyped depends on the record here, which makes them too high."
    categorical = tuple(a for a in selective if a in design.model.categorical)
    if categorical and not related:
        raise _runs_away(design, categorical[0], "Give --variance, or a pedigree")
    return Source(True, note, categorical)


def runaway_guard(design: Design, source: Source, pedigree: Estimate) -> Callable[[Point], None]:
    """A check that stops the joint search once it is far past the pedigree's estimate."""
    genetic, limits = pedigree.objective.surface.parameters.blocks[GENETIC], {}
    for a in source.selective:
        form = genetic.variance_of(a)
        upper = form @ with_one(pedigree.point.free) + 2 * np.sqrt(
            form[:-1] @ pedigree.covariance @ form[:-1]
        )
        limits[a] = form, _RUNAWAY * upper

    def guard(point: Point) -> None:
        for a, (form, limit) in limits.items():
            if form @ with_one(point.free) > limit and point.found.score @ form[:-1] > 0:
                raise _runs_away(design, a, "Use --variances-from auto or pedigree")

    return guard


def _from_pedigree(reason: str) -> Source:
    return Source(False, f"The variances are from the pedigree alone, {reason}. Single-step holds them.")


def _is_precise(pedigree: Callable[[], Profile]) -> bool:
    """Whether genetic variances are estimated, and each lies well above its standard error."""
    try:
        profile = pedigree()
    except ConvergenceError:
        return False
    variances = [q for q in profile.quantities if q.kind == "variance" and q.block.name == GENETIC]
    found = [profile.standard_error(q) for q in variances if q.block.is_free[q.entry]]
    return bool(found) and all(each.se < _PRECISE * each.estimate for each in found)


def _depends_on_record(design: Design, trait: int, genotyped: np.ndarray) -> bool:
    """Whether the genotyped animals' records differ from the others', within the fixed effects."""
    rows, fixed = design.recorded[:, trait], design.fixed[trait]
    both = np.column_stack([np.nan_to_num(design.y[:, trait]), genotyped]) * rows[:, None]
    left = both - fixed.basis @ fixed.least_squares(both, 1.0 * rows)
    (squares, cross), (_, contrast) = left.T @ left
    return bool(contrast > 1e-6 and cross**2 * rows.sum() > _SELECTIVE**2 * squares * contrast)


def _runs_away(design: Design, trait: int, advice: str) -> InputError:
    return InputError(
        f"being genotyped depends on {design.model.traits[trait].name} itself, as when only survivors are "
        f"genotyped, and a joint estimate of its genetic variance runs away. {advice}"
    )
