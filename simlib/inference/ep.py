"""The search for the variances and thresholds under EP. For linear traits it is REML."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

import numpy as np

from simlib.errors import ConvergenceError
from simlib.genetics.single_step import SingleStep
from simlib.inference.approximation import Approximation
from simlib.inference.pair_term import Correction
from simlib.inference.solvers.direct import Equations, ExactPosterior
from simlib.models.design import Design
from simlib.models.likelihood import Sites
from simlib.models.parameters import Parameters, Values
from simlib.numerics.factor import LARGE_TAIL

_CORRECTION_GROWTH = 3  # the correction grows at most as this power of a variance
_TRUSTED = 1.5  # SD by which the correction may move the estimate
_MAX_STEPS = 100

# Tolerances, in posterior SD.
_EXACT, _POLISHED, _PROBED, _ROUGH = 1e-4, 2e-3, 0.03, 0.1
_SHORT = 0.5  # a step too short to learn from, where solves are rough
_SECANT = 1.5, 4  # distances over which the score's fall gives the information


class Neighbour(NamedTuple):
    """The converged state a small `step` away from the estimate along one free parameter."""

    step: float
    values: Values
    sites: Sites
    mean: np.ndarray


class Propagation(Approximation):
    """The approximation at the posterior mode of the free parameters, with a neighbour along each."""

    def __init__(self, design: Design, parameters: Parameters, genomic: SingleStep | None) -> None:
        super().__init__(design, parameters, genomic)
        self.neighbours: list[Neighbour] = []
        self._upper = parameters.upper
        self._anchored: Equations | None = None

    def run(self) -> None:
        """Converge the sites and the free parameters."""
        exact = self.can_be_exact and self.cheap
        tolerance, rough = (_EXACT, 10 * _EXACT) if exact else (_PROBED, _ROUGH)
        if not len(self.free) and self.can_be_exact:
            self._converge(self.free, _EXACT if exact else _POLISHED)
            return
        # Begin with what the factor holds: without the genotypes that is far cheaper, and a good start.
        genomic, self.genomic = self.genomic, self.equations.genomic
        score = self._converge(self.free, rough)
        informative = self.genomic is genomic or not self.design.pedigree.founders.all()
        if len(self.free) and informative:
            self._measure_information(score, rough)
            score = self._correct(self._climb(score, _ROUGH), rough)
        if self.genomic is not genomic:
            self.genomic, self._iterative, self._upper = genomic, None, self.parameters.upper
            self.information = 2 * self.information  # genotypes add some, and a short first step is cheap
            score = self._converge(self.free, rough if len(self.free) else tolerance)
            if self._correction:  # genotypes leave less uncertainty to be shared between relatives
                score -= self._correction.slopes(self.free)
                self._correction.rescale(
                    self.free, self._correction.value(self.posterior, self.values, self.sites)
                )
                score += self._correction.slopes(self.free)
        if len(self.free):
            if not informative:
                self._measure_information(score, rough)
            self._finish(score, tolerance)
            self._refuse_runaway()

    def _refuse_runaway(self) -> None:
        """An estimate that only a limit has stopped is no estimate, though it will do to start chains."""
        stopped = (self.free >= self._upper) & (self._upper < self.parameters.upper)
        if self.parameters.model.method != "mcmc" and (
            stopped.any() or self.parameters.unbounded_liability(self.free)
        ):
            raise ConvergenceError(
                "a variance of the liability runs away, as it can when a category is rare and lies in few "
                "families. Fix the variance, give it a prior, or use --method mcmc"
            )

    def polish(self, fresh_factor: bool) -> None:
        """Remove the probes' noise with a factor at the estimate. `fresh_factor` ends on an exact one."""
        if isinstance(self.posterior, ExactPosterior) or (self.cheap and not self.can_be_exact):
            return
        if self._anchored is not self.equations:
            self._anchor_at_estimate()
        if fresh_factor and self.can_be_exact and not isinstance(self.posterior, ExactPosterior):
            self._anchor = None
            self._solve(
                self.likelihood.observations(self.values, self.sites), self.values.covariances, _POLISHED
            )

    def _anchor_at_estimate(self) -> None:
        """Take a new factor and climb again, until the estimate stays near it."""
        tolerance = _POLISHED if self.can_be_exact else _PROBED
        # The error left is under a tenth of the last move, and a large factor is dear.
        near = 3.0 if self.equations.dense > LARGE_TAIL else 0.5
        for _ in range(5):
            self._anchor = None
            score, before = self._converge(self.free, tolerance), self.free
            if len(self.free):
                self._climb(score, min(10 * tolerance, _PROBED))
            if self._length(self.free - before) < near:
                break
        self._anchored = self.equations

    def _finish(self, score: np.ndarray, tolerance: float) -> None:
        """Climb to the estimate, and find the information there."""
        start, before = self.free, (self.values, self.sites, self.posterior.mean)
        last = self._climb(score, tolerance)
        step = start - self.free
        # With one variance the start serves as the neighbour, which saves an eighth of the products with G.
        # MCMC's coordinates need a nearer one.
        dear = self.cheap and not self.can_be_exact and self.parameters.model.method != "mcmc"
        if dear and len(step) == 1 and _SECANT[0] < np.sqrt(max((last - score) @ step, 0)) < _SECANT[1]:
            self.information = np.diag((last - score) / step)
            self.neighbours = [Neighbour(float(step[0]), *before)]
        elif self.cheap and (len(step) == 1 or self.can_be_exact):
            self._measure_information(last, tolerance)
        else:
            if not self.cheap:  # else a far anchor may be replaced within a difference, and spoil it
                self._anchor_at_estimate()
            # Rough solves put noise into each fall. Guessed information may also make a step too short.
            score = self._converge(self.free, tolerance / 3)
            for _ in range(2):
                steps = self._steps()
                self._measure_information(score, tolerance / 3)
                if (steps > _SHORT * self._steps()).all():
                    break

    def _length(self, step: np.ndarray) -> float:
        return float(np.sqrt(step @ self.information @ step))

    def _climb(self, score: np.ndarray, tolerance: float) -> np.ndarray:
        """Quasi-Newton steps on the true score. Average information at fixed sites would be far too steep."""
        parameters, reach = self.parameters, 1.0
        for count in range(1, _MAX_STEPS + 1):
            pressed = np.where(score > 0, self.free >= self._upper, self.free <= parameters.lower)
            step, moving = np.zeros(len(score)), np.flatnonzero(~pressed)
            step[moving] = np.linalg.solve(self.information[np.ix_(moving, moving)], score[moving])
            distance = self._length(step)
            if distance < 2 * tolerance * min(1 + count // 20, 4):  # a long search is circling in the noise
                return score
            step *= min(1, reach / np.abs(step).max())
            target = np.clip(self.free + step, parameters.lower, self._upper)
            step, last, anchor = target - self.free, score, self._anchor
            self.free, score = target, self._converge(target, max(tolerance, min(0.02 * distance, _ROUGH)))
            # A new anchor shifts the probes' error, and a short step's fall is lost in that of rough solves.
            short = not (self.can_be_exact and self.cheap) and distance < _SHORT
            if (self.cheap or anchor is self._anchor) and not short:
                self.information = _bfgs(self.information, step, last - score)
                reach = 0.5 * np.abs(step).max() if score @ step < -(last @ step) else min(1.0, 2 * reach)
            if count % 15 == 0:
                self._measure_information(score, tolerance)
        raise ConvergenceError(
            f"the variances did not converge in {_MAX_STEPS} steps: the data may not tell the components "
            "apart. Fix one of them, or give it a prior"
        )

    def _steps(self) -> np.ndarray:
        """About an SD of each free parameter, given the others."""
        return np.clip(np.diag(self.information) ** -0.5, 0.01, 0.2)

    def _around(self, tolerance: float) -> Iterator[tuple[float, Values, np.ndarray]]:
        """Converge a step along each free parameter in turn, giving step, values and score; then go back."""
        state = (self.sites, self.posterior, self._anchor, self._iterative)
        steps = self._steps() * (0.1 if tolerance <= _EXACT else 1)
        for step, axis in zip(steps, np.eye(len(steps)), strict=True):
            self._iterative, point = copy(self._iterative), self.free + step * axis
            yield step, self.parameters.values(point), self._converge(point, tolerance)
            self.sites, self.posterior, self._anchor, self._iterative = state

    def _correct(self, score: np.ndarray, tolerance: float) -> np.ndarray:
        """From now on add EP's leading error to the score, if that matters. Returns the new score."""
        if not self.likelihood.is_categorical or not self.parameters.estimated.any():
            return score
        correction = Correction(self.likelihood, self.parameters.model.seed)
        value = correction.value(self.posterior, self.values, self.sites)
        if _CORRECTION_GROWTH * abs(value) < 0.05 * np.sqrt(np.diag(self.information).min()):
            return score
        slopes = np.zeros(len(score))
        for k, (step, values, _) in enumerate(self._around(tolerance)):
            growth = correction.value(self.posterior, values, self.sites) / value
            slopes[k] = value * np.log(np.clip(growth, 0.5, 2)) / step
        # A series is to be trusted only while it is small.
        move = self._length(np.linalg.solve(self.information, slopes))
        share = min(1, _TRUSTED / move)
        if move > _TRUSTED / 2:  # further out the information may fall, and the series then runs away
            reach = 2 * _TRUSTED * np.sqrt(np.diag(np.linalg.inv(self.information)))
            self._upper = np.minimum(self._upper, self.free + reach)
        correction.learn(self.free, share * value, share * slopes)
        self._correction = correction
        return score + share * slopes

    def _measure_information(self, score: np.ndarray, tolerance: float) -> None:
        """From differences of the score."""
        falls, self.neighbours = [], []
        for step, values, nearby in self._around(tolerance):
            falls.append((score - nearby) / step)
            self.neighbours.append(Neighbour(step, values, self.sites, self.posterior.mean))
        # Far from the mode the curvature can have either sign.
        roots, axes = np.linalg.eigh(0.5 * (np.array(falls) + np.array(falls).T))
        self.information = (axes * np.maximum(np.abs(roots), 1e-8)) @ axes.T


def _bfgs(information: np.ndarray, step: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """Update for the score's fall over a step. Powell's damping keeps the matrix positive definite."""
    expected = information @ step
    if fall @ step < 0.2 * (expected @ step):
        share = 0.8 * (expected @ step) / ((expected - fall) @ step)
        fall = share * fall + (1 - share) * expected
    return (
        information + np.outer(fall, fall) / (fall @ step) - np.outer(expected, expected) / (expected @ step)
    )
