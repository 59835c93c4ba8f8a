"""What is maximised: the log likelihood, and cheap terms beside it (equation 15 of docs/derivations.md).

A step of the search maximises those terms together with a quadratic model of the likelihood, within the
bounds. That needs no further solve.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from simlib.inference.variances.surface import Point, Surface
from simlib.models.priors import LogTerms
from simlib.models.quantities import Ratio

# Weights of the bounds' log barrier, one after the other. The last keeps an estimate on its bound to
# about a millionth of a standard error.
_BARRIERS = (3e-2, 1e-3, 3e-5, 1e-6)
_INWARDS = 0.01  # Newton's method starts this far towards a point well inside the bounds
_NEWTON_STEPS, _SHORTENINGS = 60, 25


class PairModel(NamedTuple):
    """EP's pair term near one `place`. Like a correlation's cube, it is the cube of a linear function.

    The shares are bounded, so unlike a power of the variance this cannot run away.
    """

    place: np.ndarray
    value: float
    slopes: np.ndarray

    @staticmethod
    def slope(value: float, nearby: float, step: float) -> float:
        """From its values at the place and a step away."""
        if value > 0 and 0.5 < nearby / value < 2:
            return 3 * value * (np.cbrt(nearby / value) - 1) / step
        return (nearby - value) / step

    def at(self, place: np.ndarray) -> float:
        return self.value + self._size * (self._root(place) ** 3 - 1)

    def derivatives(self, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the second derivatives."""
        root = self._root(place)
        return root**2 * self.slopes, 2 * root / (3 * self._size) * np.outer(self.slopes, self.slopes)

    @property
    def _size(self) -> float:
        """Its value, or more, so that the cube's root cannot vanish before the shares do."""
        return max(self.value, abs(self.slopes @ self.place) / 3, 1e-12)

    def _root(self, place: np.ndarray) -> float:
        return max(1 + self.slopes @ (place - self.place) / (3 * self._size), 0)

    def scaled(self, share: float) -> "PairModel":
        return self._replace(value=share * self.value, slopes=share * self.slopes)


class Spring(NamedTuple):
    """Pulls a quantity towards `target`. Wherever that leads, the top lies on the quantity's profile."""

    ratio: Ratio
    target: float
    width: float

    def stretch(self, free: np.ndarray) -> float:
        return float(self.ratio.at(free) - self.target) / self.width


@dataclass(frozen=True, eq=False)
class Objective:
    surface: Surface
    prior: LogTerms
    pairs: PairModel | None = None
    spring: Spring | None = None

    def beside(self, free: np.ndarray) -> float:
        """The cheap terms."""
        value = float(self.prior.value(free)) - (self.spring.stretch(free) ** 2 / 2 if self.spring else 0)
        return value + (self.pairs.at(self.surface.coordinates.at(free)) if self.pairs else 0)

    def modelled(self, point: Point, free: np.ndarray) -> float:
        """The objective at `free` less the point's value, with the likelihood as the point foresees it."""
        step = self.surface.coordinates.at(free) - point.place
        return point.slope @ step - step @ point.information @ step / 2 + self.beside(free)

    def derivatives(self, point: Point, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of `modelled` in the parameters, and its curvature."""
        place, jacobian = self.surface.coordinates.at(free), self.surface.coordinates.jacobian(free)
        slope, information = point.slope - point.information @ (place - point.place), point.information
        if self.pairs:
            pair_slope, pair_bend = self.pairs.derivatives(place)
            slope, information = slope + pair_slope, information - pair_bend
        gradient, curvature = self.prior.derivatives(free)
        gradient, curvature = gradient + slope @ jacobian, curvature + jacobian.T @ information @ jacobian
        curvature -= self.surface.coordinates.bend(free, slope)
        if self.spring:
            along = self.spring.ratio.slopes(free) / self.spring.width
            gradient = gradient - self.spring.stretch(free) * along
            curvature = curvature + np.outer(along, along)
        return gradient, curvature

    def best(self, point: Point) -> tuple[np.ndarray, float]:
        """The top of `modelled` within the bounds, and what it gains over the point."""
        inwards, free = _INWARDS * (self.surface.parameters.start - point.free), None
        if np.isfinite(self.surface.priors.bounds.value(point.free - inwards)):
            free = self._newton(point, point.free, _BARRIERS[-1], stop_at_bound=True)
        if free is None:
            free = point.free + inwards
            for barrier in _BARRIERS:
                free = self._newton(point, free, barrier)
        assert free is not None
        heights = [self._height(point, x, _BARRIERS[-1]) for x in (free, point.free)]
        return free, max(heights[0] - heights[1], 0)

    def _height(self, point: Point, free: np.ndarray, barrier: float) -> float:
        inside = float(self.surface.priors.bounds.value(free))
        return barrier * inside + self.modelled(point, free) if inside > -np.inf else inside

    def _newton(
        self, point: Point, free: Any, barrier: float, stop_at_bound: bool = False
    ) -> np.ndarray | None:
        """Damped Newton steps on `_height`. None if one meets a bound, and `stop_at_bound`."""
        height = self._height(point, free, barrier)
        enough = barrier * (1e-3 if barrier == _BARRIERS[-1] else 1)
        for _ in range(_NEWTON_STEPS):
            parts = zip(
                self.derivatives(point, free), self.surface.priors.bounds.derivatives(free), strict=True
            )
            gradient, curvature = (own + barrier * of_bounds for own, of_bounds in parts)
            scale = (np.abs(np.diag(curvature)) + 1e-300) ** -0.5
            values, axes = np.linalg.eigh(curvature * np.outer(scale, scale))
            step = scale * (axes @ ((scale * gradient) @ axes / np.maximum(np.abs(values), 1e-14)))
            if gradient @ step < enough:
                break
            for _ in range(_SHORTENINGS):
                if (higher := self._height(point, free + step, barrier)) >= height + 0.1 * gradient @ step:
                    break
                if stop_at_bound and higher == -np.inf:
                    return None
                step /= 3
            else:
                break
            free, height = free + step, higher
        return free
