"""The search for the variances and thresholds. For linear traits it is average-information REML."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from simlib.errors import ConvergenceError
from simlib.inference.pair_term import PairTerm
from simlib.inference.solvers.route import Solver
from simlib.inference.variances.information import Information
from simlib.inference.variances.objective import Objective, PairModel
from simlib.inference.variances.surface import Point, Surface, positive
from simlib.progress import Progress

_MAX_STEPS, _MAX_MEASUREMENTS = 100, 10
_REACH = 0.4  # the longest step, in shares of a variance or in its log
_FAR = 3.0  # SD; after a longer step, the information is taken afresh
_LEAP = 1.5  # SD; a longer step stops short of a bound, and if it falls, tells nothing of the curvature here
_SHORT = 0.3  # SD; where solves are rough, the change in slope over a shorter step is mostly noise
_NOISE = 0.12  # SD; conjugate gradients leave this much in a slope, and the probes about three times more
_SOLVE_SHARE = 0.02  # of the distance that is left, to which EP converges at a step
_BARRIER_WORTH = 1e-5  # log likelihood that a step may give up to the bounds' barrier
_SECANT = 1.0, 4.0  # SD; a point that the search passed at such a distance can serve as a neighbour
ROUGH = 0.1  # SD


class Precision(NamedTuple):
    """What a route can give, all in SD.

    Attributes
    ----------
    tolerance
        Of the estimate.
    step
        To a neighbour, whose slope gives the curvature.
    near
        How far the estimate may lie from where the curvature and the pair term were measured.
    """

    tolerance: float
    step: float
    near: float

    @classmethod
    def of(cls, solver: Solver) -> "Precision":
        if solver.is_exact:
            return cls(2e-3, 0.2, 0.3) if solver.likelihood.design.model.categorical else cls(1e-4, 0.2, 0.3)
        # A factor of the whole model takes the probes' noise away near it, but may be very dear.
        return (
            cls(0.01, 0.7, 1.5)
            if solver.holds_genotypes and not solver.has_sparse_tail
            else cls(0.03, 1.0, _FAR)
        )


@dataclass(frozen=True, eq=False)
class Estimate:
    """The top of an objective, and what was measured near it. `information` is in coordinates."""

    objective: Objective
    point: Point
    information: Information
    pair_term: PairTerm | None

    @property
    def covariance(self) -> np.ndarray:
        """Of the parameters: the inverse of the objective's curvature, in the directions that have any."""
        coordinates, free = self.objective.surface.coordinates, self.point.free
        gradient, curvature = self.objective.derivatives(self.point, free)
        per_coordinate = np.linalg.inv(coordinates.jacobian(free))
        # On a bound the gradient is not zero, and the curvature then depends on the scale.
        curvature = curvature + coordinates.bend(free, gradient @ per_coordinate)
        inverse = np.linalg.pinv(
            positive(per_coordinate.T @ curvature @ per_coordinate), 1e-12, hermitian=True
        )
        return per_coordinate @ inverse @ per_coordinate.T


def estimate(surface: Surface, start: np.ndarray, earlier: Estimate | None = None) -> Estimate:
    """The posterior mode; with no prior, the REML estimate.

    `earlier` is the estimate of a cheaper model of the same records, which takes the place of `start`.
    """
    parameters, precision = surface.parameters, Precision.of(surface.solver)
    objective, pair_term = Objective(surface, surface.priors.given + surface.priors.default), None
    if surface.coordinates.is_share.any():
        pair_term = earlier.pair_term if earlier else PairTerm(surface.solver.likelihood)
    if earlier is None:
        point = surface.at(start, ROUGH)
    else:
        objective, point = _taken_over(objective, earlier, precision)
    if not parameters.model.categorical and surface.solver.is_exact:
        return Estimate(objective, *surface.informed(climb(objective, point, precision.tolerance)[0]), None)

    # A better-informed model's pair term only shrinks, so solving for its slopes would be a waste.
    learns_pairs = pair_term if objective.pairs is None or surface.solver.is_exact else None
    passed, point = point, climb(objective, point, ROUGH if learns_pairs else precision.tolerance)[0]
    for _ in range(_MAX_MEASUREMENTS):
        if surface.solver.reuses_factor or learns_pairs or surface.solver.is_exact:
            point = surface.at(point.free, precision.tolerance / 3, point, new_factor=True)
        point, information, pairs = measure(surface, point, learns_pairs, passed)
        objective = replace(objective, pairs=pairs or objective.pairs)
        passed, point = point, climb(objective, point, precision.tolerance)[0]
        if _distance(point, passed.place) < precision.near:
            return Estimate(objective, point._replace(information=information.matrix), information, pair_term)
    raise _no_convergence()


def climb(objective: Objective, point: Point, tolerance: float) -> tuple[Point, np.ndarray]:
    """Quasi-Newton steps, until less than twice `tolerance` SD are left. Also gives the top that is foreseen.

    A step that falls is taken back, and the next is held to half its length. So where probes and rough
    solves put noise into the slopes, the steps close in on the top instead of circling it.
    """
    surface, reach, learnt = objective.surface, _REACH, point
    finest, is_rough = min(tolerance, Precision.of(surface.solver).tolerance), not surface.solver.is_exact
    with Progress() as progress:
        for count in range(1, _MAX_STEPS + 1):
            target, gain = objective.best(point)
            distance = np.sqrt(2 * gain)
            if distance < max(2 * tolerance, 0 if surface.solver.holds_genotypes else _NOISE):
                return point, target
            progress.show(f"Variances: step {count}, about {distance:.2g} standard errors to go")
            target = _within_reach(objective, point, target, gain, reach)
            if objective.modelled(point, target) - objective.beside(point.free) < min(
                tolerance**2 / 100, gain / 1e4
            ):
                return point, point.free  # the model has a higher top somewhere, but no way up to it
            # A million records put the start so many SD from the top that a slope to a tenth of one is waste.
            roughest = np.inf if surface.solver.has_sparse_tail else ROUGH
            new = surface.at(target, float(np.clip(_SOLVE_SHARE * distance, finest, roughest)), point)

            step, length = new.place - point.place, _distance(point, new.place)
            if new.slope @ step < min(0, point.slope @ step - max(_FAR, 2 * length) ** 2):
                # The slope fell far more than was foreseen, so the mean of its ends may have the wrong sign.
                new = surface.integrated(point, new, ROUGH)
            is_noisy, information = is_rough and length < _SHORT, point.information
            # Short steps teach nothing of the curvature until they add up to a longer one.
            origin = learnt if is_noisy else point
            if not is_noisy or _distance(new, origin.place) >= _SHORT:
                information = _bfgs(information, new.place - origin.place, origin.slope - new.slope)
                learnt = new
            # Over a short step, the mean slope gives the rise more precisely than two values do.
            rise = new.value - point.value if length > 1 else (point.slope + new.slope) @ step / 2
            rise += objective.beside(new.free) - objective.beside(point.free)
            if rise < -_BARRIER_WORTH:
                if is_noisy and length < 2 * tolerance:
                    return point, point.free
                point = point if length > _LEAP else point._replace(information=information)
                reach = np.abs(step).max() / 2
            elif length > _FAR and (surface.solver.holds_genotypes or len(step) > 1):
                point, reach = surface.informed(new)[0], min(2 * reach, _REACH)
            else:
                point = new._replace(information=information)
                reach = reach if is_noisy else min(2 * reach, _REACH)
    raise _no_convergence()


def _within_reach(
    objective: Objective, point: Point, target: np.ndarray, gain: float, reach: float
) -> np.ndarray:
    """As far towards the target as the quadratic model is trusted."""
    surface, step = objective.surface, target - point.free
    if gain > _LEAP**2 / 2 and not np.isfinite(surface.priors.bounds.value(point.free + 1.05 * step)):
        step *= 0.9  # the slope on a bound can be wild
    while np.abs(surface.coordinates.at(point.free + step) - point.place).max() > reach:
        step *= 0.8
    if objective.modelled(point, point.free + step) > objective.beside(point.free):
        return point.free + step
    # The straight way leads down first, as it can along a curved bound. A stiffer model finds the way round.
    return objective.best(
        point._replace(information=point.information + gain / reach**2 * np.eye(len(step)))
    )[0]


def measure(
    surface: Surface, point: Point, pair_term: PairTerm | None = None, passed: Point | None = None
) -> tuple[Point, Information, PairModel | None]:
    """The curvature at a point, how the effects move there, and the pair term's slopes.

    Average information serves for all but some of the liabilities' parameters, which each take a neighbour.
    `passed` is a point of the search, which spares the neighbour of a single parameter.
    """
    coordinates, size = surface.coordinates, len(point.free)
    spares = size == 1 and coordinates.needs_neighbour.all() and not surface.solver.holds_genotypes
    if spares:
        matrix = point.information
        mean_slopes = np.empty((len(point.found.posterior.mean), 1))
        flat = np.empty((1, 0))
    else:
        matrix, mean_slopes, flat = surface.informed(point)[1]
    value, slopes, falls = pair_term.value(point.found) if pair_term else 0.0, np.zeros(size), matrix.copy()
    own = np.flatnonzero(coordinates.needs_neighbour)
    for j in own.tolist():
        if (
            spares
            and passed is not None
            and not pair_term
            and _SECANT[0] < _distance(point, passed.place) < _SECANT[1]
        ):
            nearby = passed
        else:
            nearby = _neighbour(surface, point._replace(information=matrix), j)
        step = nearby.place[j] - point.place[j]
        falls[:, j] = (point.slope - nearby.slope) / step
        mean_slopes[:, j] = (nearby.found.posterior.mean - point.found.posterior.mean) / step
        if pair_term:
            slopes[j] = PairModel.slope(value, pair_term.value(nearby.found), step)
    others = np.flatnonzero(~coordinates.needs_neighbour)
    falls[np.ix_(own, others)] = falls[np.ix_(others, own)].T
    matrix = positive(falls)
    pairs = PairModel(point.place, value, slopes) if pair_term else None
    return point._replace(information=matrix), Information(matrix, mean_slopes, flat), pairs


def _neighbour(surface: Surface, point: Point, coordinate: int) -> Point:
    """A point that differs in this coordinate, on whichever side is within the bounds."""
    precision = Precision.of(surface.solver)
    step = min(precision.step / np.sqrt(point.information[coordinate, coordinate] + 1), 0.1 * precision.step)
    axis = np.linalg.inv(surface.coordinates.jacobian(point.free))[:, coordinate]
    while not np.isfinite(surface.priors.bounds.value(point.free + 2 * step * axis)):
        step *= -0.7
    free = point.free + step * axis
    # One correction keeps the other coordinates where they were, though the map to them is curved.
    wanted = point.place + step * np.eye(len(free))[coordinate]
    corrected = free + np.linalg.solve(
        surface.coordinates.jacobian(free), wanted - surface.coordinates.at(free)
    )
    inside = np.isfinite(surface.priors.bounds.value(corrected))
    return surface.at(corrected if inside else free, precision.tolerance / 3, point)


def _taken_over(objective: Objective, earlier: Estimate, precision: Precision) -> tuple[Objective, Point]:
    """The objective and the first point of a model that knows more than the earlier one."""
    surface, known = objective.surface, earlier.objective.surface.solver
    adds_genotypes = known.genomic is not surface.solver.genomic
    # Genotypes add some information, and a short first step is cheap.
    near = earlier.point._replace(information=(1 + adds_genotypes) * earlier.point.information)
    point = surface.at(near.free, ROUGH if adds_genotypes else precision.tolerance, near)
    if adds_genotypes and (surface.solver.holds_genotypes or len(point.free) > 1):
        point = surface.informed(point)[0]
    pairs = earlier.objective.pairs
    if pairs and earlier.pair_term and adds_genotypes and pairs.value > 0:
        pairs = pairs.scaled(float(np.clip(earlier.pair_term.value(point.found) / pairs.value, 0, 1)))
    return replace(objective, pairs=pairs), point


def _distance(point: Point, place: np.ndarray) -> float:
    """In SD. The 1 stands for the range of a share, where the data say less than that."""
    step = place - point.place
    return float(np.sqrt(step @ point.information @ step + step @ step))


def _bfgs(information: np.ndarray, step: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """Update for the slope's fall over a step. Powell's damping keeps the matrix positive definite."""
    expected = information @ step
    if expected @ step <= 1e-12 * (step @ step):
        return information + (
            np.outer(fall, fall) / (fall @ step) if fall @ step > 1e-6 * (step @ step) else 0
        )
    if fall @ step < 0.2 * (expected @ step):
        share = 0.8 * (expected @ step) / ((expected - fall) @ step)
        fall = share * fall + (1 - share) * expected
    return (
        information + np.outer(fall, fall) / (fall @ step) - np.outer(expected, expected) / (expected @ step)
    )


def _no_convergence() -> ConvergenceError:
    return ConvergenceError(
        "the variances did not converge: the data may not tell the components apart. "
        "Fix one of them, or give it a prior"
    )
