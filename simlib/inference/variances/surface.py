"""The log likelihood as a function of the variances: its value, slope and curvature at a point."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simlib.inference.ep import Approximation, propagate
from simlib.inference.solvers.route import Solver
from simlib.inference.variances.coordinates import Coordinates
from simlib.inference.variances.information import Information, average_information, threshold_information
from simlib.models.parameters import Parameters
from simlib.models.priors import LogTerms, Priors

_MIDPOINT_TRIALS = 65


class Point(NamedTuple):
    """`place`, `slope` and `information` are in `Coordinates`.

    Where the solver has no determinant, `value` is the integral of the slope along the search's path.
    """

    found: Approximation
    place: np.ndarray
    value: float
    slope: np.ndarray
    information: np.ndarray

    @property
    def free(self) -> np.ndarray:
        return self.found.free


class Surface:
    """It keeps nothing of the points that it has given. `guard` sees each, and may raise an error."""

    def __init__(
        self,
        solver: Solver,
        parameters: Parameters,
        priors: Priors,
        guard: Callable[[Point], None] | None = None,
    ) -> None:
        self.solver, self.parameters, self.priors, self._guard = solver, parameters, priors, guard
        self.coordinates = Coordinates(parameters)
        self.flat_effects = priors.flat_effects if priors.uses_flat_effects else LogTerms()

    def at(
        self, free: np.ndarray, tolerance: float, near: Point | None = None, new_factor: bool = False
    ) -> Point:
        """`near` gives the start, the information, and with that the meaning of a tolerance in SD."""
        place, per_coordinate = self.coordinates.at(free), np.linalg.inv(self.coordinates.jacobian(free)).T
        scale = np.zeros((1, len(free)))
        if near is not None:
            # The 1 stands for the range of a share, where the data say less than that.
            scale = np.linalg.solve(np.linalg.cholesky(near.information + np.eye(len(free))), per_coordinate)
        found = propagate(
            self.solver, self.parameters, free, tolerance, near and near.found, scale, new_factor
        )
        slope = per_coordinate @ (found.score + self.flat_effects.derivatives(free)[0])
        if self.solver.is_exact:
            value = found.log_likelihood(found.posterior.anchor.log_determinant) + float(
                self.flat_effects.value(free)
            )
        else:
            value = 0.0 if near is None else near.value + (near.slope + slope) @ (place - near.place) / 2
        point = Point(found, place, value, slope, np.empty(0) if near is None else near.information)
        if self._guard:
            self._guard(point)
        return point if near is not None else self.informed(point)[0]

    def integrated(self, start: Point, end: Point, tolerance: float) -> Point:
        """`end`, with a value by Simpson's rule from `start`, which is free of the search's own path."""
        if self.solver.is_exact or end.found is start.found:
            return end
        line = np.linspace(start.free, end.free, _MIDPOINT_TRIALS)
        gaps = [np.abs(2 * self.coordinates.at(free) - start.place - end.place).max() for free in line]
        middle = self.at(line[np.argmin(gaps)], tolerance, end)
        # The path is the parabola through the three places, and these are its tangents.
        tangents = np.array([[-3, 4, -1], [-1, 0, 1], [1, -4, 3]]) @ np.array(
            [start.place, middle.place, end.place]
        )
        rises = (tangents * [start.slope, middle.slope, end.slope]).sum(axis=1)
        return end._replace(value=start.value + rises @ [1, 4, 1] / 6)

    def informed(self, point: Point) -> tuple[Point, Information]:
        """The point with its average information; and that information, turned into coordinates."""
        matrix, mean_slopes, flat = average_information(point.found, self.parameters)
        jacobian = self.coordinates.jacobian(point.free)
        inverse = np.linalg.inv(jacobian)
        matrix = positive(inverse.T @ matrix @ inverse) + threshold_information(
            self.solver.likelihood, self.parameters
        )
        return point._replace(information=matrix), Information(matrix, mean_slopes @ inverse, jacobian @ flat)


def positive(matrix: np.ndarray) -> np.ndarray:
    """The matrix with its eigenvalues made positive: far from the top, a curvature can have either sign."""
    values, axes = np.linalg.eigh((matrix + matrix.T) / 2)
    return (axes * np.abs(values)) @ axes.T
