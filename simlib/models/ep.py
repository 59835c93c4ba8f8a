"""Expectation propagation (EP), and the search for the variances. For linear traits: BLUP and REML."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

import numpy as np

from simlib.errors import ConvergenceError
from simlib.genetics.single_step import SingleStep
from simlib.models.correction import Correction
from simlib.models.design import Design
from simlib.models.equations import Equations, ExactPosterior
from simlib.models.iterative import IterativePosterior
from simlib.models.parameters import Parameters, Values
from simlib.models.sites import Likelihood, Observations, Sites
from simlib.sparse.factor import LARGE_TAIL

DENSE_FROM_THE_START = 3000  # genotyped equations that go straight into the factor
_CHEAP_TAIL = 1500  # dense equations up to which every round gets a new factor
_MAX_DRIFT = 1.2  # change in log variances or log site precisions at which an old factor is given up
_CORRECTION_GROWTH = 3  # the correction grows at most as this power of a variance
_MAX_ROUNDS = 200
_MAX_STEPS = 100

# Tolerances, in posterior SD.
_EXACT, _POLISHED, _PROBED, _ROUGH = 1e-4, 2e-3, 0.03, 0.1
_SHORT = 0.5  # a step too short to learn from, where genotypes are an operator
_SECANT = 1.5, 4  # distances over which the score's fall gives the information


class Neighbour(NamedTuple):
    """The converged state a small `step` away from the estimate along one free parameter."""

    step: float
    values: Values
    sites: Sites
    mean: np.ndarray


class Propagation:
    """A model's Gaussian approximation, and the posterior mode of its free parameters.

    Attributes
    ----------
    free, information
        The estimate, and minus the log posterior's curvature there.
    posterior
        Of all effects, at the estimate.
    neighbours
        One for each free parameter.
    """

    def __init__(self, design: Design, parameters: Parameters, genomic: SingleStep | None) -> None:
        self.design, self.parameters, self.genomic = design, parameters, genomic
        self.likelihood = Likelihood(design, parameters.categorical)
        few = genomic is not None and len(genomic.genotyped) * design.traits <= DENSE_FROM_THE_START
        self.equations = Equations(design, self.likelihood.alike, genomic if few else None)
        self.free, self.information = parameters.start, np.eye(len(parameters)) * 100
        self.sites = self.likelihood.first_sites(self.values)
        self.neighbours: list[Neighbour] = []
        self.posterior: ExactPosterior | IterativePosterior
        self._correction: Correction | None = None
        self._anchor: ExactPosterior | None = None
        self._iterative: IterativePosterior | None = None

    @property
    def values(self) -> Values:
        """The covariances and thresholds at the estimate."""
        return self.parameters.values(self.free)

    @property
    def can_be_exact(self) -> bool:
        """Whether the factor holds the whole model."""
        return self.equations.genomic is self.genomic

    @property
    def cheap(self) -> bool:
        """Whether the factor's dense tail is small."""
        return self.equations.dense <= _CHEAP_TAIL

    @property
    def anchor(self) -> ExactPosterior:
        """The posterior, or the exact one nearest to it."""
        return self.posterior if isinstance(self.posterior, ExactPosterior) else self.posterior.anchor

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
            self.genomic, self._iterative = genomic, None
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

    def use_dense_genotypes(self) -> None:
        """From now on, put the genotyped block into the factor."""
        if not self.can_be_exact:
            self.equations = Equations(self.design, self.likelihood.alike, self.genomic)

    def polish(self, fresh_factor: bool) -> None:
        """Remove the probes' noise with a factor at the estimate. `fresh_factor` ends on an exact one."""
        if isinstance(self.posterior, ExactPosterior) or (self.cheap and not self.can_be_exact):
            return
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
        if fresh_factor and self.can_be_exact and not isinstance(self.posterior, ExactPosterior):
            self._anchor = None
            self._solve(
                self.likelihood.observations(self.values, self.sites), self.values.covariances, _POLISHED
            )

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
        else:
            self._measure_information(last, tolerance)

    def _length(self, step: np.ndarray) -> float:
        return float(np.sqrt(step @ self.information @ step))

    def _climb(self, score: np.ndarray, tolerance: float) -> np.ndarray:
        """Quasi-Newton steps on the true score. Average information at fixed sites would be far too steep."""
        parameters, reach = self.parameters, 1.0
        for count in range(1, _MAX_STEPS + 1):
            pressed = np.where(score > 0, self.free >= parameters.upper, self.free <= parameters.lower)
            step, moving = np.zeros(len(score)), np.flatnonzero(~pressed)
            step[moving] = np.linalg.solve(self.information[np.ix_(moving, moving)], score[moving])
            distance = self._length(step)
            if distance < 2 * tolerance:
                return score
            step *= min(1, reach / np.abs(step).max())
            target = np.clip(self.free + step, parameters.lower, parameters.upper)
            step, last, anchor = target - self.free, score, self._anchor
            self.free, score = target, self._converge(target, max(tolerance, min(0.02 * distance, _ROUGH)))
            # A new anchor shifts the probes' error, and a short step's fall is lost in that of rough solves.
            short = not self.can_be_exact and distance < _SHORT
            if (self.cheap or anchor is self._anchor) and not short:
                self.information = _bfgs(self.information, step, last - score)
                reach = 0.5 * np.abs(step).max() if score @ step < -(last @ step) else min(1.0, 2 * reach)
            if count % 15 == 0:
                self._measure_information(score, tolerance)
        raise ConvergenceError(
            f"the variances did not converge in {_MAX_STEPS} steps: the data may not tell the components "
            "apart. Fix one of them, or give it a prior"
        )

    def _around(self, tolerance: float) -> Iterator[tuple[float, Values, np.ndarray]]:
        """Converge a step along each free parameter in turn, giving step, values and score; then go back."""
        state = (self.sites, self.posterior, self._anchor, self._iterative)
        steps = np.clip(np.diag(self.information) ** -0.5, 0.01, 0.2) * (0.1 if tolerance <= _EXACT else 1)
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
        # A series is to be trusted only while it is small: move the estimate by 1.5 SD at most.
        share = min(1, 1.5 / self._length(np.linalg.solve(self.information, slopes)))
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

    def _converge(self, free: np.ndarray, tolerance: float) -> np.ndarray:
        """Update the sites until they and the score are still. Returns the score."""
        values, likelihood, t = self.parameters.values(free), self.likelihood, self.design.traits
        last_mean, last_score, last_move, damping = np.inf, np.full(len(free), np.inf), np.inf, 1.0
        for _ in range(_MAX_ROUNDS):
            observations = likelihood.observations(values, self.sites)
            solved = self._solve(observations, values.covariances, tolerance)
            if not likelihood.is_categorical and not len(free):
                return np.empty(0)
            marginals = self.posterior.marginals
            mean = (self.equations.w @ self.posterior.mean).reshape(-1, t)
            sites, threshold_score = likelihood.update(values, self.sites, mean, marginals.covariance)
            gradient = self._gradient(
                values.covariances, observations, mean, marginals.leverage, marginals.traces
            )
            score = self.parameters.score(free, Values(gradient, threshold_score))
            if not likelihood.is_categorical:
                return score
            if self._correction:
                score += self._correction.slopes(free)
            main = likelihood.main
            shifts = (mean[:, main] - last_mean) ** 2 / np.maximum(marginals.covariance[:, main, main], 1e-12)
            move = max(np.sqrt(shifts.mean()), 0.1 * np.sqrt(shifts.max()))
            change = np.abs(score - last_score) / np.sqrt(np.maximum(np.diag(self.information), 1))
            if solved and max(move, change.max(initial=0)) < tolerance:
                return score
            if move > last_move and move > tolerance:
                damping = max(0.3, 0.7 * damping)
            self.sites = _blend(self.sites, sites, damping)
            last_mean, last_score, last_move = mean[:, main], score, move
        raise self._runaway()

    def _solve(self, observations: Observations, covariances: np.ndarray, tolerance: float) -> bool:
        """Set `posterior`, and say whether it is within the tolerance."""
        fresh = self._anchor is None or self.cheap or self._drifted(observations, covariances)
        if fresh:
            try:
                self._anchor = ExactPosterior(self.equations, observations, covariances)
            except np.linalg.LinAlgError as error:
                raise self._runaway() from error
        assert self._anchor is not None
        if fresh and self.can_be_exact:
            self.posterior = self._anchor
            return True
        if self._iterative is None:
            rng = np.random.default_rng(self.parameters.model.seed)
            self._iterative = IterativePosterior(self._anchor, self.genomic, self._kinds(), rng)
        elif self._iterative.anchor is not self._anchor:
            self._iterative.move_anchor(self._anchor)
        self.posterior = self._iterative
        # While the sites still move, a rough solve will do.
        floor = tolerance / 20 if self.likelihood.is_categorical else tolerance / 200
        self.posterior.update(
            observations, covariances, floor, 0.25 if self.likelihood.is_categorical else 0.0
        )
        return self.posterior.error <= floor

    def _drifted(self, observations: Observations, covariances: np.ndarray) -> bool:
        assert self._anchor is not None
        now, then = observations.precision.diagonal(), self._anchor.observations.precision.diagonal()
        ratios = np.linalg.eigvals(np.linalg.solve(self._anchor.covariances, covariances)).real
        sites = np.sqrt(np.mean(np.log(now[then > 0] / then[then > 0]) ** 2))
        return bool(max(sites, np.abs(np.log(ratios)).max()) > _MAX_DRIFT)

    def _kinds(self) -> np.ndarray:
        """Records grouped by their animal's kind or, without genotypes, by category."""
        kinds = np.ones(len(self.design.y), int)
        if self.genomic:
            kinds += self.genomic.kinds[self.design.terms[0].codes]
        else:
            kinds[self.likelihood.recorded] += self.likelihood.category
        return np.append(kinds, np.zeros(self.likelihood.alike.shape[0], int))

    def _gradient(
        self,
        covariances: np.ndarray,
        observations: Observations,
        mean: np.ndarray,
        leverage: np.ndarray,
        traces: np.ndarray,
    ) -> np.ndarray:
        """The log likelihood's gradient in each covariance matrix."""
        design, n = self.design, len(self.design.y)
        pull = observations.root @ observations.whitened - observations.precision @ mean.ravel()
        own, theta = pull, self.posterior.mean
        if isinstance(self.posterior, IterativePosterior):
            own, theta = self.posterior.score_factors
        pull, own, theta = (each.reshape(-1, design.traits) for each in (pull, own, theta))
        pull, blocks = pull[:n], observations.blocks[:n]
        gradients = [
            (own[:n].T @ theta[term.offset + term.codes] - trace) @ np.linalg.inv(covariance)
            for term, trace, covariance in zip(design.terms, traces, covariances, strict=False)
        ]
        expected = np.einsum(
            "iac,icb->ab", np.eye(design.traits) - leverage[:n], blocks / design.weights[:, None, None]
        )
        return 0.5 * np.array([*gradients, (pull.T / design.weights) @ pull - expected])

    def _runaway(self) -> ConvergenceError:
        cause = "a covariate or a combination of fixed levels may predict the category perfectly"
        if not self.likelihood.is_categorical:
            cause = "fixed effects may be nearly confounded, or omega too large"
        return ConvergenceError(f"the fit did not converge: {cause}")


def _blend(old: Sites, new: Sites, share: float) -> Sites:
    precision = share * new.precision + (1 - share) * old.precision
    weighted = share * new.precision * new.value + (1 - share) * old.precision * old.value
    return Sites(precision, weighted / precision)


def _bfgs(information: np.ndarray, step: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """Update for the score's fall over a step. Powell's damping keeps the matrix positive definite."""
    expected = information @ step
    if fall @ step < 0.2 * (expected @ step):
        share = 0.8 * (expected @ step) / ((expected - fall) @ step)
        fall = share * fall + (1 - share) * expected
    return (
        information + np.outer(fall, fall) / (fall @ step) - np.outer(expected, expected) / (expected @ step)
    )
