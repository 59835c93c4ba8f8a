"""The posterior where a factor is too dear: block conjugate gradients, and probes for the second moments.

An exact posterior of a nearby model, the anchor, preconditions the solves. It is the pedigree model when
genotypes are many, or an earlier round's when the factor has a large dense tail. The probes estimate only
the difference from the anchor's exact moments.
"""

from copy import copy

import numpy as np
from scipy.linalg import blas

from simlib.errors import ConvergenceError
from simlib.genetics.single_step import SingleStep
from simlib.inference.solvers.direct import ExactPosterior, Marginals
from simlib.models.likelihood import Observations
from simlib.numerics.product import column_dots, times
from simlib.numerics.simd import LANES

PROBES = LANES - 1  # with the records themselves, one pass over the genotypes
_MAX_ITERATIONS = 1000
_ROUGHEST = 0.03  # residual; a rougher mean leads the sites astray, the more so the more are genotyped


class Solutions:
    """Solutions of V x + X b = y with X'x = 0, for several columns y. V needs no inverse of G.

    They are kept from one call to the next, so each solve starts where the last one ended. `theta` holds
    the effects that go with x, and `refined` adds the anchor's solution for the residual that is left.
    """

    def __init__(self, anchor: ExactPosterior, genomic: SingleStep | None, columns: int) -> None:
        self.genomic = genomic
        rows, equations = anchor.equations.w.shape
        self.x, self._related = np.zeros((rows, columns)), np.zeros((equations, columns))
        self.theta, self.refined, self.residual = self._related, self._related, self.x
        self.error = np.inf

    def improve(
        self,
        anchor: ExactPosterior,
        observations: Observations,
        covariances: np.ndarray,
        y: np.ndarray,
        tolerance: float,
        reduction: float = 0.0,
    ) -> None:
        """Iterate until the whitened residuals' root mean square is `tolerance`, or fell by `reduction`."""
        equations, noise = anchor.equations, observations.dual @ observations.dual.T
        design, p = equations.design, equations.fixed_equations
        fixed, minus_x, minus_w = np.zeros((p, y.shape[1])), -equations.parts[0], -equations.w

        def scaled(related: np.ndarray) -> np.ndarray:
            return design.scale_terms(covariances, related)

        def precondition(r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            theta = anchor.solve(times(anchor.observations.precision, r))
            z = times(anchor.observations.precision, times(minus_w, theta, add_to=r.copy()))
            times(minus_x, theta, add_to=r)
            fixed[:] += theta[:p]
            return z, theta

        r = times(minus_w, scaled(self._related), add_to=y - times(noise, self.x))
        self.x, self._related = self.x.copy(), self._related.copy()  # a copy of this object keeps the old
        direction, rest = precondition(r)
        size = column_dots(r, direction)
        target = max(tolerance**2 * len(r), min(reduction**2 * size.max(), _ROUGHEST**2 * len(r)))
        for _ in range(_MAX_ITERATIONS):
            if size.max() <= target:
                break
            related = self._relate(anchor, times(equations.wt, direction))
            change = times(equations.w, scaled(related), add_to=times(noise, direction))
            inverse = _pseudo_inverse(_inner(direction, change))
            step = inverse @ _inner(direction, r)
            _add_product(self.x, direction, step)
            _add_product(self._related, related, step)
            _add_product(r, change, -step)
            z, rest = precondition(r)
            size = column_dots(r, z)
            _add_product(z, direction, -inverse @ _inner(change, z))
            direction = z
        else:
            raise ConvergenceError(f"the equations did not converge in {_MAX_ITERATIONS} iterations")
        self.theta, self.residual = scaled(self._related), r
        self.refined = self.theta + rest
        self.theta[:p] = self.refined[:p] = fixed
        self.error = float(np.sqrt(max(size.max(), 0) / len(r)))

    def _relate(self, anchor: ExactPosterior, x: np.ndarray) -> np.ndarray:
        """Multiply the genetic equations by A or H, and clear the fixed ones, in place."""
        design = anchor.equations.design
        by_level, genetic = x.reshape(design.levels, -1), design.terms[0].nodes
        by_level[: genetic.start] = 0
        by_level[genetic] = (self.genomic or design.pedigree).times(by_level[genetic])
        return x


class IterativePosterior:
    """A posterior that follows changing sites and covariances.

    `kinds` sorts the records into groups that are alike in how they differ from the anchor.
    """

    def __init__(
        self, anchor: ExactPosterior, genomic: SingleStep | None, kinds: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.genomic, self._kinds = genomic, kinds
        self._probes = rng.choice([-1.0, 1.0], (anchor.equations.w.shape[0], PROBES))
        self._solutions = Solutions(anchor, genomic, 1 + PROBES)
        self.observations, self.covariances = anchor.observations, anchor.covariances
        self.move_anchor(anchor)

    def move_anchor(self, anchor: ExactPosterior) -> None:
        """Take a nearer exact posterior."""
        self.anchor, self.equations = anchor, anchor.equations
        weighted = times(anchor.observations.root, self._probes)
        leverage, traces = self._probed(weighted, anchor.solve(weighted))
        self._probe_errors = (leverage - anchor.marginals.leverage, traces - anchor.marginals.traces)

    def update(
        self, observations: Observations, covariances: np.ndarray, tolerance: float, reduction: float
    ) -> None:
        """Solve for new sites and covariances; see `Solutions.improve`."""
        self.observations, self.covariances = observations, covariances
        y = times(observations.dual, np.column_stack([observations.whitened, self._probes]))
        self._solutions = copy(self._solutions)
        self._solutions.improve(self.anchor, observations, covariances, y, tolerance, reduction)

    @property
    def error(self) -> float:
        """Root mean square of the whitened residuals."""
        return self._solutions.error

    @property
    def mean(self) -> np.ndarray:
        """One value per equation."""
        return self._solutions.refined[:, 0]

    @property
    def score_factors(self) -> tuple[np.ndarray, np.ndarray]:
        """Stand-ins for the records' weighted residuals and for the mean, in their product for the score.

        The weighted residuals of `mean` would carry the solve's error times the large eigenvalues of G.
        """
        return self._solutions.x[:, 0], 2 * self.mean - self._solutions.theta[:, 0]

    @property
    def marginals(self) -> Marginals:
        """Unbiased leverages and traces, and covariances that pool the probes within each kind of record."""
        observations, solutions = self.observations, self._solutions
        # The residual's share makes the error of the traces second order in that of the solves.
        weighted = times(
            observations.root, self._probes, times(observations.precision, solutions.residual[:, 1:])
        )
        leverage, traces = self._probed(weighted, solutions.theta[:, 1:])
        if traces.size > 1:  # that holds only for their sum, so each takes the anchor's correction instead
            traces = self._probed(times(observations.root, self._probes), solutions.refined[:, 1:])[1]
        leverage, traces = leverage - self._probe_errors[0], traces - self._probe_errors[1]

        covariance = self.anchor.marginals.covariance
        own = np.eye(covariance.shape[1]) + covariance @ (
            observations.blocks - self.anchor.observations.blocks
        )
        covariance = covariance / own if own.shape[1] == 1 else np.linalg.solve(own, covariance)
        expected = np.clip(np.einsum("iac,ica->ia", observations.blocks, covariance), 0, 1)
        stretch = np.column_stack([self._stretch(h, leverage[:, a, a]) for a, h in enumerate(expected.T)])
        return Marginals(covariance * stretch[:, :, None] * stretch[:, None, :], leverage, traces)

    def errors(self, rng: np.random.Generator, count: int, tolerance: float = 0.02) -> np.ndarray:
        """Draws about the mean: simulated effects less their estimates from simulated records."""
        equations, design = self.anchor.equations, self.anchor.equations.design
        effects = rng.standard_normal((design.levels, design.traits * count))
        genetic = design.terms[0].nodes
        effects[: genetic.start] = 0
        effects[genetic] = (
            self.genomic.draw(rng, effects.shape[1])
            if self.genomic
            else design.pedigree.drop(effects[genetic])
        )
        effects = design.scale_terms(np.linalg.cholesky(self.covariances), effects.reshape(-1, count))
        noise = times(self.observations.dual, rng.standard_normal((equations.w.shape[0], count)))
        solutions = Solutions(self.anchor, self.genomic, count)
        solutions.improve(
            self.anchor, self.observations, self.covariances, times(equations.w, effects, noise), tolerance
        )
        return effects - solutions.refined

    def _probed(self, weighted: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shape, theta = (-1, self.anchor.equations.design.traits, PROBES), np.ascontiguousarray(theta)
        by_part = [
            np.einsum("iac,ibc->iab", weighted.reshape(shape), times(part, theta).reshape(shape)) / PROBES
            for part in self.anchor.equations.parts
        ]
        return np.sum(by_part, axis=0), np.sum(by_part[1:], axis=1)

    def _stretch(self, expected: np.ndarray, probed: np.ndarray) -> np.ndarray:
        """Factors on the SDs, from one factor per kind on the cavity variances that matches the probes."""
        kinds = self._kinds
        surplus, ratio = np.bincount(kinds, probed), np.ones(kinds.max() + 1)
        for _ in range(4):
            moved = ratio[kinds] * expected / (1 + (ratio[kinds] - 1) * expected)
            # The 1 keeps a small kind, whose probes are mostly noise, near the anchor.
            gap = surplus - np.bincount(kinds, moved) - np.log(ratio)
            ratio *= np.exp(np.clip(gap / (np.bincount(kinds, moved * (1 - moved)) + 1), -1, 1))
        return np.sqrt(ratio[kinds] / (1 + (ratio[kinds] - 1) * expected))


def _inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a' b in scipy's BLAS, as the factor uses: numpy's has its own threads, which would spin against it."""
    return blas.dgemm(1.0, a.T, b.T, trans_b=True)


def _add_product(y: np.ndarray, x: np.ndarray, matrix: np.ndarray) -> None:
    """y += x @ matrix, with no temporary."""
    blas.dgemm(1.0, matrix.T, x.T, 1.0, y.T, overwrite_c=True)


def _pseudo_inverse(gram: np.ndarray) -> np.ndarray:
    """Leaves out directions that others repeat, as happens when the equations are few."""
    scale = np.maximum(np.diag(gram), 1e-300) ** -0.5
    scales = np.outer(scale, scale)
    return scales * np.linalg.pinv(scales * (gram + gram.T) / 2, 1e-5, hermitian=True)
