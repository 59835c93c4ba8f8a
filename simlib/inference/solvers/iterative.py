"""The posterior where a factor is too dear: block conjugate gradients, and probes for the second moments.

An exact posterior of a nearby model, the anchor, preconditions the solves. It is the pedigree model when
genotypes are many, or an earlier round's when the factor has a large dense tail. The probes estimate only
the difference from the anchor's exact moments (equation 10 of docs/derivations.md).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from simlib.errors import ConvergenceError
from simlib.genetics.single_step import SingleStep
from simlib.inference.solvers.direct import ExactPosterior, Marginals, Response
from simlib.models.likelihood import Observations
from simlib.numerics import blocks
from simlib.numerics.product import add_product, column_dots, inner, times
from simlib.numerics.simd import LANES

PROBES = LANES - 1  # with the records themselves, one pass over the genotypes
_MAX_ITERATIONS = 1000
_ROUGHEST = 0.03  # residual; a rougher mean leads the sites astray, the more so the more are genotyped
_RESPONSE_TOLERANCE = 0.02  # of other records; the error of their information is its square
_REPEATED = 1e-5  # a search direction that others repeat to this share is left out
_POOLING_STEPS = 4


class Solutions(NamedTuple):
    """Solutions of V x + X b = y with X'x = 0, for several columns y. V needs no inverse of G.

    Attributes
    ----------
    x, related
        The weighted residuals, and the relationships times their sums by level. A solve can start there.
    theta, refined
        The effects that go with x; and the same plus the anchor's solution for the `residual`.
    error
        The largest root mean square of a column's whitened residuals.
    """

    x: np.ndarray
    related: np.ndarray
    theta: np.ndarray
    refined: np.ndarray
    residual: np.ndarray
    error: float


class Probes(NamedTuple):
    """Random signs for each record, and their estimates of an anchor's leverages and traces.

    `strata` sorts the records into groups that are alike in how they differ from the anchor.
    """

    signs: np.ndarray
    strata: np.ndarray
    anchor: ExactPosterior
    leverage: np.ndarray
    traces: dict[str, np.ndarray]

    @classmethod
    def on(cls, anchor: ExactPosterior, signs: np.ndarray, strata: np.ndarray) -> "Probes":
        weighted = times(anchor.observations.root, signs)
        theta = anchor.solve(weighted)
        leverage, traces = _leverage(anchor, weighted, theta), _traces(anchor, weighted, theta)
        return cls(signs, strata, anchor, leverage, traces)


class IterativePosterior:
    """Solved until the whitened residuals' root mean square is `tolerance`, or has fallen by `reduction`."""

    def __init__(
        self,
        probes: Probes,
        genomic: SingleStep | None,
        observations: Observations,
        covariances: dict[str, np.ndarray],
        start: Solutions | None,
        tolerance: float,
        reduction: float,
    ) -> None:
        self.probes, self.anchor, self.equations = probes, probes.anchor, probes.anchor.equations
        self.genomic, self.observations, self.covariances = genomic, observations, covariances
        y = times(observations.noise_root, np.column_stack([observations.whitened, probes.signs]))
        self.solutions = self._solve(y, tolerance, reduction, start)
        self.is_solved = self.solutions.error <= tolerance

    @property
    def mean(self) -> np.ndarray:
        """One value for each equation."""
        return self.solutions.refined[:, 0]

    @cached_property
    def pull(self) -> np.ndarray:
        """The records' weighted residuals."""
        return self.observations.pull(self.equations.w @ self.mean)

    @property
    def state(self) -> Response:
        """Weighted residuals, and effects that go with them exactly. `mean` is nearer to the solution."""
        return Response(self.solutions.x[:, 0], self.solutions.theta[:, 0])

    @property
    def score_factors(self) -> tuple[np.ndarray, np.ndarray]:
        """Stand-ins for the weighted residuals and the mean, whose product has an error of second order.

        The weighted residuals of `mean` would carry the solve's error times the large eigenvalues of G.
        """
        return self.solutions.x[:, 0], 2 * self.mean - self.solutions.theta[:, 0]

    def exact(self) -> ExactPosterior:
        """A factor at these very sites and covariances. It has the genotypes only if the anchor has."""
        return ExactPosterior(self.equations, self.observations, self.covariances)

    def respond(self, records: np.ndarray) -> Response:
        """What the equations make of other columns of records."""
        size = np.sqrt(np.mean((self.observations.root.T @ records) ** 2, axis=0)) + 1e-300
        solutions = self._solve(records / size, _RESPONSE_TOLERANCE)
        return Response(solutions.x * size, solutions.refined * size)

    def probed(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The probes' own estimates of the leverages and the traces, which need no inverse of the anchor."""
        observations, solutions, probes = self.observations, self.solutions, self.probes
        # With the residual's share, the error of the leverages' sum is of second order in the solves'.
        left = times(observations.precision, solutions.residual[:, 1:])
        weighted, theta = times(observations.root, probes.signs, left), solutions.theta[:, 1:]
        leverage = _leverage(self.anchor, weighted, theta)
        if sum(trace.size for trace in probes.traces.values()) > 1:
            # The parts of that sum are not of second order, so they use the refined solutions instead.
            weighted, theta = times(observations.root, probes.signs), solutions.refined[:, 1:]
        return leverage, _traces(self.anchor, weighted, theta)

    @cached_property
    def marginals(self) -> Marginals:
        """Unbiased leverages and traces, and covariances that pool the probes within each stratum."""
        observations, probes, exact = self.observations, self.probes, self.anchor.marginals
        leverage, traces = self.probed()
        leverage -= probes.leverage - exact.leverage
        traces = {name: trace - (probes.traces[name] - exact.traces[name]) for name, trace in traces.items()}

        # The anchor's covariances, with each record's own site exchanged for its present one.
        covariance, change = exact.covariance, observations.blocks - self.anchor.observations.blocks
        own = np.eye(covariance.shape[1]) + blocks.product(covariance, change)
        covariance = blocks.product(blocks.inverse(own), covariance)
        expected = np.clip(np.einsum("iac,ica->ia", observations.blocks, covariance), 0, 1)
        stretch = np.column_stack(
            [_stretch(probes.strata, h, leverage[:, a, a]) for a, h in enumerate(expected.T)]
        )
        return Marginals(covariance * stretch[:, :, None] * stretch[:, None, :], leverage, traces)

    def errors(self, rng: np.random.Generator, count: int, tolerance: float = 0.02) -> np.ndarray:
        """Draws about the mean: simulated effects less their estimates from simulated records."""
        w, effects = self.equations.w, self.equations.prior_draws(rng, count, self.covariances, self.genomic)
        noise = times(self.observations.noise_root, rng.standard_normal((w.shape[0], count)))
        return effects - self._solve(times(w, effects, noise), tolerance).refined

    def _solve(
        self, y: np.ndarray, tolerance: float, reduction: float = 0.0, start: Solutions | None = None
    ) -> Solutions:
        anchor, equations, design = self.anchor, self.equations, self.equations.design
        noise, p = self.observations.noise_root @ self.observations.noise_root.T, design.fixed_size
        fixed, minus_x, minus_w = np.zeros((p, y.shape[1])), -equations.w[:, :p], -equations.w

        def precondition(r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Also moves the part of r that the fixed effects explain to them."""
            theta = anchor.solve(times(anchor.observations.precision, r))
            z = times(anchor.observations.precision, times(minus_w, theta, add_to=r.copy()))
            times(minus_x, theta, add_to=r)
            fixed[:] += theta[:p]
            return z, theta

        x = np.zeros(y.shape) if start is None else start.x.copy()
        related = np.zeros((design.size, y.shape[1])) if start is None else start.related.copy()
        r = times(minus_w, design.scale_terms(self.covariances, related), add_to=y - times(noise, x))
        direction, rest = precondition(r)
        size = column_dots(r, direction)
        target = max(tolerance**2 * len(r), min(reduction**2 * size.max(), _ROUGHEST**2 * len(r)))
        for _ in range(_MAX_ITERATIONS):
            if size.max() <= target:
                break
            along = self._relate(times(equations.wt, direction))
            change = times(
                equations.w, design.scale_terms(self.covariances, along), add_to=times(noise, direction)
            )
            inverse = _pseudo_inverse(inner(direction, change))
            step = inverse @ inner(direction, r)
            add_product(x, direction, step)
            add_product(related, along, step)
            add_product(r, change, -step)
            z, rest = precondition(r)
            size = column_dots(r, z)
            add_product(z, direction, -inverse @ inner(change, z))
            direction = z
        else:
            raise ConvergenceError(f"the equations did not converge in {_MAX_ITERATIONS} iterations")
        theta = design.scale_terms(self.covariances, related)
        refined = theta + rest
        theta[:p] = refined[:p] = fixed
        return Solutions(x, related, theta, refined, r, float(np.sqrt(max(size.max(), 0) / len(r))))

    def _relate(self, x: np.ndarray) -> np.ndarray:
        """Multiply the genetic equations by A or H, and clear the fixed ones, in place."""
        design = self.equations.design
        x[: design.fixed_size] = 0
        by_animal = x[design.genetic.equations].reshape(len(design.pedigree), -1)
        by_animal[:] = (self.genomic or design.pedigree).times(by_animal)
        return x


def _leverage(anchor: ExactPosterior, weighted: np.ndarray, theta: np.ndarray) -> np.ndarray:
    shape = (-1, anchor.equations.design.traits, PROBES)
    eta = times(anchor.equations.w, theta)
    return np.einsum("iac,ibc->iab", weighted.reshape(shape), eta.reshape(shape)) / PROBES


def _traces(anchor: ExactPosterior, weighted: np.ndarray, theta: np.ndarray) -> dict[str, np.ndarray]:
    sums = times(anchor.equations.wt, weighted)
    return {
        term.name: np.einsum("lac,lbc->ab", term.by_level(sums), term.by_level(theta)) / PROBES
        for term in anchor.equations.design.terms
    }


def _stretch(strata: np.ndarray, expected: np.ndarray, probed: np.ndarray) -> np.ndarray:
    """Factors on the SDs, from one factor for each stratum's cavity variances that matches the probes."""
    surplus, ratio = np.bincount(strata, probed), np.ones(strata.max() + 1)
    for _ in range(_POOLING_STEPS):
        moved = ratio[strata] * expected / (1 + (ratio[strata] - 1) * expected)
        # The 1 keeps a small stratum, whose probes are mostly noise, near the anchor.
        gap = surplus - np.bincount(strata, moved) - np.log(ratio)
        ratio *= np.exp(np.clip(gap / (np.bincount(strata, moved * (1 - moved)) + 1), -1, 1))
    return np.sqrt(ratio[strata] / (1 + (ratio[strata] - 1) * expected))


def _pseudo_inverse(gram: np.ndarray) -> np.ndarray:
    """Leaves out directions that others repeat, as happens when the equations are few."""
    scale = np.maximum(np.diag(gram), 1e-300) ** -0.5
    scales = np.outer(scale, scale)
    return scales * np.linalg.pinv(scales * (gram + gram.T) / 2, _REPEATED, hermitian=True)
