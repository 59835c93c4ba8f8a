"""Expectation propagation (EP) at given variances: the sites, the posterior and the score."""

import numpy as np

from simlib.errors import ConvergenceError
from simlib.genetics.single_step import SingleStep
from simlib.inference.pair_term import Correction
from simlib.inference.solvers.direct import Equations, ExactPosterior
from simlib.inference.solvers.iterative import IterativePosterior
from simlib.models.design import Design
from simlib.models.likelihood import Likelihood, Observations, Sites
from simlib.models.parameters import Parameters, Values

DENSE_FROM_THE_START = 3000  # genotyped equations that go straight into the factor
_CHEAP_TAIL = 1500  # dense equations up to which every round gets a new factor
_MAX_DRIFT = 1.2  # change in log variances or log site precisions at which an old factor is given up
_MAX_ROUNDS = 200


class Approximation:
    """A model's Gaussian approximation. Tolerances are in posterior SD.

    Attributes
    ----------
    free, information
        The free parameters, and minus the log posterior's curvature there.
    posterior
        Of all effects.
    """

    def __init__(self, design: Design, parameters: Parameters, genomic: SingleStep | None) -> None:
        self.design, self.parameters, self.genomic = design, parameters, genomic
        self.likelihood = Likelihood(design, parameters.categorical)
        few = genomic is not None and len(genomic.genotyped) * design.traits <= DENSE_FROM_THE_START
        self.equations = Equations(design, self.likelihood.alike, genomic if few else None)
        self.free, self.information = parameters.start, np.eye(len(parameters)) * 100
        self.sites = self.likelihood.first_sites(self.values)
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

    def use_dense_genotypes(self) -> None:
        """From now on, put the genotyped block into the factor."""
        if not self.can_be_exact:
            self.equations = Equations(self.design, self.likelihood.alike, self.genomic)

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
