"""What is maximised: the log likelihood, and cheap terms beside it (equation 15 of docs/derivations.md).

A step of the search maximises those terms together with a quadratic model of the likelihood, within the
bounds. That needs no further solve.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simlib.inference.variances.surface import Point, Surface
from simlib.models.priors import LogTerms
from simlib.models.quantities import Ratio

# Weights of the bounds' log barrier, one after the other. The last keeps an estimate on its bound to
# about a millionth of a standard error.
_BARRIERS = (3e-2, 1e-3, 3e-5, 1e-6)
_INWARDS = 0.01  # Newton's method starts this far towards a point well inside the bounds
_NEWTON_STEPS, _HALVINGS = 60, 40


class PairModel(NamedTuple):
    """EP's pair term near one `place`: linear in the squares of the shares, and in the other coordinates.

    The shares are bounded, so unlike a power of the variance this cannot run away.
    """

    place: np.ndarray
    value: float
    slopes: np.ndarray
    is_share: np.ndarray

    def at(self, place: np.ndarray) -> float:
        step = place - self.place
        return self.value + self.slopes @ step + self.bend @ step**2 / 2

    @property
    def bend(self) -> np.ndarray:
        """The second derivatives."""
        return np.divide(self.slopes, self.place, out=np.zeros(len(self.place)), where=self.is_share)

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
            slope = slope + self.pairs.slopes + self.pairs.bend * (place - self.pairs.place)
            information = information - np.diag(self.pairs.bend)
        gradient, curvature = self.prior.derivatives(free)
        gradient, curvature = gradient + slope @ jacobian, curvature + jacobian.T @ information @ jacobian
        if self.spring:
            along = self.spring.ratio.slopes(free) / self.spring.width
            gradient, curvature = (
                gradient - self.spring.stretch(free) * along,
                curvature + np.outer(along, along),
            )
        return gradient, curvature

    def best(self, point: Point) -> tuple[np.ndarray, float]:
        """The top of `modelled` within the bounds, and what it gains over the point."""
        bounds = self.surface.priors.bounds
        free = point.free + _INWARDS * (self.surface.parameters.start - point.free)
        for weight in _BARRIERS:

            def value(x: np.ndarray, weight: float = weight) -> float:
                barrier = float(bounds.value(x))
                return weight * barrier + self.modelled(point, x) if barrier > -np.inf else barrier

            def derivatives(x: np.ndarray, weight: float = weight) -> list[np.ndarray]:
                pairs = zip(self.derivatives(point, x), bounds.derivatives(x), strict=True)
                return [own + weight * barrier for own, barrier in pairs]

            free = _newton(value, derivatives, free, weight * (1e-4 if weight == _BARRIERS[-1] else 0.1))
        return free, max(value(free) - value(point.free), 0)


def _newton(
    value: Callable[[np.ndarray], float],
    derivatives: Callable[[np.ndarray], list[np.ndarray]],
    x: np.ndarray,
    least_gain: float,
) -> np.ndarray:
    height = value(x)
    for _ in range(_NEWTON_STEPS):
        gradient, curvature = derivatives(x)
        scale = (np.abs(np.diag(curvature)) + 1e-300) ** -0.5
        values, axes = np.linalg.eigh(curvature * np.outer(scale, scale))
        step = scale * (axes @ ((scale * gradient) @ axes / np.maximum(np.abs(values), 1e-14)))
        if gradient @ step < 2 * least_gain:
            break
        for _ in range(_HALVINGS):
            if (higher := value(x + step)) >= height + 0.1 * gradient @ step:
                break
            step /= 2
        else:
            break
        x, height = x + step, higher
    return x
