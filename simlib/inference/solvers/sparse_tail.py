"""The posterior where the factor's tail is too large to be dense (equation 21 of docs/derivations.md)."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from simlib.inference.solvers.direct import Equations, ExactPosterior, Marginals
from simlib.models.likelihood import Observations
from simlib.models.terms import Term
from simlib.numerics.factor import SelectedInverse
from simlib.numerics.product import times
from simlib.numerics.simd import LANES
from simlib.numerics.sparse_tail import ROUGH, SparseTailFactor

TAIL_DRAWS = 64
_MEAN_SOLVE, _PROBE_SOLVE = 1e-4, 5e-2  # relative residuals, for each SD of tolerance
_ROUGHEST = 1e-3  # with rougher probes, a few records' variances can come out negative


class SparseTailPosterior(ExactPosterior):
    """The mean is exact, and the second moments nearly so."""

    def __init__(
        self,
        equations: Equations,
        observations: Observations,
        covariances: dict[str, np.ndarray],
        near: ExactPosterior | None,
        tolerance: float,
    ) -> None:
        self._near, self._tolerance = near, tolerance
        super().__init__(equations, observations, covariances)

    def _factor(self, matrix: sp.csr_array) -> SparseTailFactor:
        near, self._near = self._near, None  # or each posterior would keep all the earlier ones alive
        self._start = near.mean[:, None] if near else None
        seed, tolerance = self.equations.design.model.seed, min(_PROBE_SOLVE * self._tolerance, _ROUGHEST)
        return SparseTailFactor(
            matrix, self.equations.elimination, seed, tolerance, near.factor if near else None
        )

    @property
    def log_determinant(self) -> float:
        """Probes would miss it by more than models differ."""
        return np.nan

    def errors(self, rng: np.random.Generator, count: int, tolerance: float = 0.0) -> np.ndarray:
        return self.factor.solve(self._noise(rng, count), ROUGH)

    @cached_property
    def _inverse_by_element(self) -> SelectedInverse:  # type: ignore[override]
        rng = np.random.default_rng([self.equations.design.model.seed, 4])
        noises = (self._noise(rng, LANES) for _ in range(TAIL_DRAWS // LANES))
        return self.factor.sampled_inverse(noises, TAIL_DRAWS)

    @cached_property
    def marginals(self) -> Marginals:
        marginals = super().marginals
        del self._inverse, self._cross  # the search keeps several posteriors, and these are half of each
        return marginals

    def _trace(self, term: Term) -> np.ndarray:
        return super()._trace(term) + self.factor.trace_correction(term.equations, term.width)

    def _solve_roughly(self, weighted: np.ndarray) -> np.ndarray:
        return self.factor.solve(times(self.equations.wt, weighted), ROUGH)

    @cached_property
    def mean(self) -> np.ndarray:
        weighted = (self.equations.wt @ (self.observations.root @ self.observations.whitened))[:, None]
        return self.factor.solve(weighted, _MEAN_SOLVE * self._tolerance, self._start)[:, 0]

    def _noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Right-hand sides whose covariance is the equations' matrix."""
        equations = self.equations
        of_records = times(self.observations.root, rng.standard_normal((equations.w.shape[0], count)))
        effects = equations.prior_draws(rng, count, self.covariances, None)
        return times(
            equations.wt, of_records, add_to=times(equations.prior_precision(self.covariances), effects)
        )


def posterior_of(
    equations: Equations,
    observations: Observations,
    covariances: dict[str, np.ndarray],
    near: ExactPosterior | None,
    tolerance: float,
) -> ExactPosterior:
    """By a factor of these very equations. A sparse tail starts from `near`, and has a `tolerance` in SD."""
    if equations.elimination.has_sparse_tail:
        return SparseTailPosterior(equations, observations, covariances, near, tolerance)
    return ExactPosterior(equations, observations, covariances)
