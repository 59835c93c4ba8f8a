"""Standard errors, and 95% intervals from the profile of the likelihood (equation 16 of docs/derivations.md).

A prior that the user gave is part of the profile. The default prior is not: its scale would keep every
interval off zero.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from simlib.inference.variances.objective import Objective, Spring
from simlib.inference.variances.search import Estimate, Precision, climb
from simlib.inference.variances.surface import Point
from simlib.models.fitted import Interval
from simlib.models.priors import MOST_CORRELATION, MOST_EXPLAINED, unbounded_liabilities
from simlib.models.quantities import Quantity
from simlib.progress import Progress

Z95 = float(ndtri(0.975))
PROFILE_SECONDS = 2.0  # a fit whose profiles would cost more follows only those near a bound
_NEAR_BOUND = 4.0  # standard errors
_ON_BOUND = 2e-3  # standard errors
_TOLERANCE = 0.1  # SD; what the last step would gain is taken from the quadratic model
_SLACK = 0.2  # of the signed root; the rest of the way to a limit is interpolated
_SPRING = 0.1  # its width, as a share of the way from the estimate
_MAX_TRIES = 25
_ROUNDS_PER_LIMIT = {"linear": 2, "categorical": 10}

Scale = tuple[Callable[[np.ndarray], np.ndarray], Callable[[np.ndarray], np.ndarray]]


class Summit(NamedTuple):
    """The last point of a climb, the top that it foresees, and the value there."""

    point: Point
    free: np.ndarray
    value: float


class Trial(NamedTuple):
    """How far out from the top a quantity was pulled, and the signed root there."""

    way: float
    root: float


class Profile:
    """The likelihood around its top, which the default prior has kept the estimate a little away from."""

    def __init__(self, estimate: Estimate, quantities: list[Quantity]) -> None:
        self.estimate, self.quantities = estimate, quantities
        self._objective = replace(estimate.objective, prior=estimate.objective.surface.priors.given)

    @property
    def rise(self) -> float:
        """The log likelihood at the top, less that at the estimate."""
        prior, estimate = self._objective.prior, self.estimate.point
        at_estimate = self._value(estimate, estimate.free) - float(prior.value(estimate.free))
        return self._top.value - float(prior.value(self._top.free)) - at_estimate

    @cached_property
    def intervals(self) -> list[Interval]:
        """One for each quantity. Those that are held have no limits."""
        with self._objective.surface.solver.blas_threads():
            return self._all_intervals()

    @cached_property
    def _top(self) -> Summit:
        return self._summit(self._objective, self.estimate.point)

    def _all_intervals(self) -> list[Interval]:
        estimate, surface, quantities = self.estimate, self._objective.surface, self.quantities
        found = {k: self.standard_error(quantity) for k, quantity in enumerate(quantities)}
        wanted = [
            k for k, quantity in enumerate(quantities) if quantity.ratio.slopes(estimate.point.free).any()
        ]
        rounds = _ROUNDS_PER_LIMIT["categorical" if surface.parameters.model.categorical else "linear"]
        limits = 2 * (1 if len(self.estimate.point.free) == 1 else len(wanted))
        cheap = surface.solver.is_exact and limits * rounds * surface.solver.seconds < PROFILE_SECONDS
        with Progress() as progress:
            for count, k in enumerate(sorted(wanted, key=lambda k: quantities[k].kind == "covariance"), 1):
                progress.show(f"Intervals: {count} of {len(wanted)}")
                related: dict[str, Interval] = {
                    q.kind: found[j]
                    for j, q in enumerate(quantities)
                    if q.entry == quantities[k].entry and q.block is quantities[k].block
                }
                variances = [found[j] for j, q in enumerate(quantities) if q.is_variance_in(quantities[k])]
                found[k] = self._interval(quantities[k], found[k], related, variances, cheap)
        return list(found.values())

    def _interval(
        self,
        quantity: Quantity,
        own: Interval,
        related: dict[str, Interval],
        variances: list[Interval],
        cheap: bool,
    ) -> Interval:
        """`related` holds the quantities of the same entry by kind, and `variances` those of its columns."""
        if quantity.kind == "correlation" and any(variance.lower == 0 for variance in variances):
            return own._replace(lower=-1.0, upper=1.0)  # without variance, every correlation fits alike
        if (
            quantity.kind == "heritability"
            and len(self.estimate.point.free) == 1
            and not np.isnan(related["variance"].lower)
        ):
            ends = np.minimum([[related["variance"].lower], [related["variance"].upper]], 1e100)
            lower, upper = quantity.ratio.at(ends)
        elif cheap or _is_near_bound(
            quantity, related["correlation"] if quantity.kind == "covariance" else own
        ):
            lower, upper = (self._limit(quantity, side) for side in (-1, 1))
        elif quantity.kind == "correlation":
            lower, upper = _correlation_limits(own, variances)
        else:
            lower, upper = _quadratic_limits(quantity, own)
        if quantity.kind == "covariance":
            # A covariance has its correlation's sign, though the two limits are found apart.
            correlation, sd = related["correlation"], np.sqrt(np.prod([v.estimate for v in variances]))
            ends = np.array([correlation.lower, correlation.upper])
            agreed = ends * sd if np.abs(ends).min() < 1 else np.zeros(2)
            lower, upper = np.where(np.sign([lower, upper]) == np.sign(ends), [lower, upper], agreed)
        return own._replace(lower=min(float(lower), own.estimate), upper=max(float(upper), own.estimate))

    def standard_error(self, quantity: Quantity) -> Interval:
        """With no limits yet."""
        estimate, free = self.estimate, self.estimate.point.free
        value, slopes = float(quantity.ratio.at(free)), quantity.ratio.slopes(free)
        if not slopes.any():
            return Interval(value)
        per_coordinate = np.linalg.solve(self._objective.surface.coordinates.jacobian(free).T, slopes)
        flat = estimate.information.flat
        if (
            np.abs(per_coordinate @ flat)
            > 1e-3 * np.linalg.norm(per_coordinate) * np.linalg.norm(flat, axis=0)
        ).any():
            return Interval(value, status="not identified")
        se = float(np.sqrt(slopes @ estimate.covariance @ slopes))
        at_top = any(self._end_reached(quantity, self._top.free, se, side) is not None for side in (-1, 1))
        return Interval(value, se=se, status="on a bound" if at_top else "")

    def _end_reached(self, quantity: Quantity, free: np.ndarray, se: float, side: int) -> float | None:
        """The end of the quantity's range on this side, if it has come as near as the search allows."""
        value, parameters = float(quantity.ratio.at(free)), self._objective.surface.parameters
        bound = quantity.bounds[side > 0]
        slack = 2 * (1 - MOST_CORRELATION) if quantity.kind == "correlation" else 0
        if abs(value - bound) < max(_ON_BOUND * se, slack):
            return bound
        for a in set(quantity.traits) & set(unbounded_liabilities(parameters, free)):
            if quantity.kind == "heritability" and side > 0 and value > 3 * MOST_EXPLAINED - 2:
                return max(value, 1.0)
            # An entry that has grown with the liability's scale has no limit either.
            if (
                quantity.kind in ("variance", "covariance")
                and side * value > parameters.total_variances[a, -1]
            ):
                return side * np.inf
        return None

    def _summit(self, objective: Objective, start: Point) -> Summit:
        surface, (point, free) = objective.surface, climb(objective, start, _TOLERANCE)
        point = surface.integrated(self.estimate.point, point, Precision.of(surface.solver).tolerance)
        return Summit(point, free, self._value(point, free))

    def _value(self, point: Point, free: np.ndarray) -> float:
        """Of the likelihood and the given priors, near a point. The pair term is taken afresh there."""
        objective, pair_term = self._objective, self.estimate.pair_term
        value = point.value + objective.modelled(point, free)
        if objective.pairs and pair_term and objective.surface.solver.is_exact:
            value += pair_term.value(point.found) - objective.pairs.at(point.place)
        return value

    def _limit(self, quantity: Quantity, side: int) -> float:
        """Where the signed root of twice the likelihood's fall reaches Z95, by safeguarded Newton steps."""
        slopes, top = quantity.ratio.slopes(self.estimate.point.free), self._top
        se, centre = np.sqrt(slopes @ self.estimate.covariance @ slopes), float(quantity.ratio.at(top.free))
        if (end := self._end_reached(quantity, top.free, se, side)) is not None:
            return end
        point, room = top.point, abs(quantity.bounds[side > 0] - centre)
        inside, outside, wanted, rate = Trial(0, 0), Trial(np.inf, np.inf), Z95 * se, 1 / se
        for _ in range(_MAX_TRIES):
            width = _SPRING * min(wanted, room)
            # The spring must reach past its goal by as much as the likelihood will pull it back.
            reach = min(wanted + Z95 * rate * width**2, 2 * wanted, 1.5 * room)
            spring = Spring(quantity.ratio, centre + side * reach, width)
            point, free, value = self._summit(replace(self._objective, spring=spring), point)
            way = side * (float(quantity.ratio.at(free)) - centre)
            root = np.sqrt(2 * max(top.value - value, 0))
            end = self._end_reached(quantity, free, se, side)
            stalled = way < inside.way + 1e-3 * (wanted - inside.way)
            if end is not None and root < Z95 + (_SLACK if np.isinf(end) else 0):
                return end
            if root < Z95 and stalled and reach - way > width:
                return centre + side * way  # another bound holds it
            inside, outside = (
                (max(inside, Trial(way, root)), outside)
                if root < Z95
                else (inside, min(outside, Trial(way, root)))
            )

            # The spring's pull gives the profile's slope, unless a bound takes some of it.
            rate = max((reach - way) / width**2 / max(root, 1e-9), 1e-9 / se)
            if end is not None:
                rate = (root - inside.root) / max(way - inside.way, 1e-9 * se)
            wanted = way + (Z95 - root) / rate
            if abs(root - Z95) < _SLACK and abs(wanted - way) < way / 5 and wanted < room:
                return centre + side * wanted
            if outside.way < 1.01 * inside.way:
                return centre + side * (inside.way + outside.way) / 2
            wanted = min(wanted, 4 * way + se)
            if not inside.way < wanted < outside.way:
                wanted = (inside.way + outside.way) / 2 if outside.way < np.inf else 2 * inside.way + se
        # A profile with several ridges may not close in. The nearest point that lies outside is then safe.
        return centre + side * min(outside.way, room)


def _is_near_bound(quantity: Quantity, interval: Interval) -> bool:
    """For a covariance, `interval` is that of its correlation."""
    least, most = (-1, 1) if quantity.kind == "covariance" else quantity.bounds
    return not min(interval.estimate - least, most - interval.estimate) > _NEAR_BOUND * interval.se


def _quadratic_limits(quantity: Quantity, own: Interval) -> np.ndarray:
    """On a scale where, far from the bounds, the profile is close to a parabola."""
    most = quantity.most
    scales: dict[str, Scale] = {
        "variance": (np.cbrt, lambda x: x**3),
        "heritability": (lambda x: np.arcsin(np.sqrt(x / most)), lambda x: most * np.sin(x) ** 2),
        "covariance": (np.asarray, np.asarray),
    }
    forward, back = scales[quantity.kind]
    nudged = forward(own.estimate + np.array([-1e-3, 0, 1e-3]) * own.se)
    return back(nudged[1] + np.array([-Z95, Z95]) * (nudged[2] - nudged[0]) / 2e-3)


def _correlation_limits(own: Interval, variances: list[Interval]) -> np.ndarray:
    """Fisher's z for the error that comes from having few levels, and a plain parabola for the rest.

    This is equation 22 of docs/derivations.md.
    """
    r, reach = own.estimate, np.array([-Z95, Z95]) * own.se
    levels = max((2 * (v.estimate / v.se) ** 2 for v in variances if v.se > 0), default=np.inf)
    share = min((1 - r**2) ** 2 / levels / own.se**2, 1)
    return share * np.tanh(np.arctanh(r) + reach / (1 - r**2)) + (1 - share) * (r + reach)
