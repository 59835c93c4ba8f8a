"""The one place that chooses how the equations are solved."""

from contextlib import AbstractContextManager

import numpy as np

from simlib import threads
from simlib.genetics.single_step import SingleStep
from simlib.inference.solvers.direct import Equations, ExactPosterior
from simlib.inference.solvers.iterative import PROBES, IterativePosterior, Probes
from simlib.inference.solvers.sparse_tail import posterior_of
from simlib.models.likelihood import Likelihood, Observations
from simlib.numerics import memory
from simlib.numerics.factor import LARGE_TAIL

Posterior = ExactPosterior | IterativePosterior

DENSE_FROM_THE_START = 3000  # genotyped equations that go straight into the factor
CHEAP_TAIL = 1500  # dense equations up to which every round of EP gets a new factor
SPARSE_TAIL = 4000  # equations; a larger tail stays sparse while the variances are sought
MOST_DENSE = 12_000  # and a larger one than this stays so for a pedigree model's SDs too
_MAX_DRIFT = 1.2  # change in log variances or log site precisions at which an old factor is given up
# A solve's tolerance as a share of the fit's. While EP's sites still move, a rough solve will do.
_LINEAR_SOLVE, _EP_SOLVE, _EP_REDUCTION = 1 / 200, 1 / 20, 0.25
# Rough costs in seconds: of a dense operation, of a sparse one, and of all else for one record and trait.
_DENSE_COST, _SPARSE_COST, _RECORD_COST = 2e-11, 3e-9, 5e-7
# Measured bytes: for each record and equation, by route; for a sparse element; and for what loads later.
_LINEAR_BYTES, _EP_BYTES, _PROBED_BYTES, _ELEMENT_BYTES, _LIBRARY_BYTES = 600, 1000, 1600, 60, 1.5e8
# And for each of a record's effects past its second, of which unknown-parent groups can bring dozens.
_LINEAR_EFFECT_BYTES, _EP_EFFECT_BYTES = 120, 350
_UNCHECKED_BYTES = 2e7


class Solver:
    """From sites and covariances to a posterior.

    Attributes
    ----------
    holds_genotypes
        Whether the factor is that of the whole model. If not, conjugate gradients add the genotypes.
    reuses_factor
        Whether a factor is so dear that it preconditions the following rounds.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        genomic: SingleStep | None,
        dense: bool = False,
        pedigree_equations: Equations | None = None,
    ) -> None:
        """`dense` puts the genotyped animals into the factor, however many they are."""
        self.likelihood, self.genomic, design = likelihood, genomic, likelihood.design
        few = genomic is None or len(genomic.genotyped) * design.genetic.width <= DENSE_FROM_THE_START
        self.holds_genotypes, self._is_linear = few or dense, not design.model.categorical
        in_factor = genomic if self.holds_genotypes else None
        given = None if in_factor else pedigree_equations
        self.equations = given or Equations(likelihood, in_factor, np.inf if in_factor else SPARSE_TAIL)
        if not self.holds_genotypes:
            # A sparse tail would make each step of conjugate gradients a solve of its own.
            self.equations = self.equations.with_dense_tail(np.inf)
        self.has_sparse_tail = self.equations.elimination.has_sparse_tail
        # A linear model needs one factor for each step of the search, and EP several.
        self.reuses_factor = self.equations.dense > (LARGE_TAIL if self._is_linear else CHEAP_TAIL)
        self._require_memory()

    @property
    def is_exact(self) -> bool:
        """Whether every round has a factor of the whole model, and so no probes."""
        return self.holds_genotypes and not self.reuses_factor and not self.has_sparse_tail

    @property
    def route(self) -> str:
        """For the report."""
        if not self.holds_genotypes:
            return "conjugate gradients"
        if self.has_sparse_tail:
            return "sparse tail"
        return "reused factor" if self.reuses_factor else "exact factor"

    @property
    def seconds(self) -> float:
        """A guess at the cost of an exact round. It depends on the model alone, not on the machine."""
        columns = np.diff(self.equations.elimination.starts).astype(float)
        dense = _DENSE_COST * self.equations.dense**3
        return dense + _SPARSE_COST * (columns @ columns) + _RECORD_COST * self.equations.w.shape[0]

    def blas_threads(self) -> AbstractContextManager[object]:
        """One, unless the factor is dense: idle BLAS threads spin on the cores that products with G need."""
        sparse = self.equations.dense <= CHEAP_TAIL and not self.equations.genomic
        return threads.for_blas(1 if sparse else None)

    def solve(
        self,
        observations: Observations,
        covariances: dict[str, np.ndarray],
        near: Posterior | None,
        tolerance: float,
        new_factor: bool = False,
    ) -> Posterior:
        """`near` is an earlier posterior, whose factor and solutions may serve as a start."""
        near = near if near and near.equations is self.equations else None
        anchor = near.anchor if near and self.reuses_factor and not new_factor else None
        if anchor is None or _has_drifted(anchor, observations, covariances):
            anchor = posterior_of(
                self.equations, observations, covariances, near.anchor if near else None, tolerance
            )
            if self.holds_genotypes:
                return anchor
        earlier = near if isinstance(near, IterativePosterior) and near.genomic is self.genomic else None
        if earlier is None:
            signs = np.random.default_rng(self.likelihood.design.model.seed).choice(
                [-1.0, 1.0], (self.equations.w.shape[0], PROBES)
            )
            probes, start = Probes.on(anchor, signs, self._strata()), None
        else:
            probes, start = earlier.probes, earlier.solutions
            probes = probes if probes.anchor is anchor else Probes.on(anchor, probes.signs, probes.strata)
        precision = (
            (tolerance * _LINEAR_SOLVE, 0.0) if self._is_linear else (tolerance * _EP_SOLVE, _EP_REDUCTION)
        )
        return IterativePosterior(probes, self.genomic, observations, covariances, start, *precision)

    def _require_memory(self) -> None:
        """Only the ordering tells the factor's size. The search keeps a few posteriors at a time."""
        equations, design = self.equations, self.likelihood.design
        per_line = _LINEAR_BYTES if self._is_linear else _EP_BYTES
        if self.reuses_factor or not self.holds_genotypes:
            per_line = _PROBED_BYTES * min(len(design.terms), 2)
        # The genotyped animals' dense matrices were asked for with the size of the data.
        factors = 0 if equations.genomic else 4 if equations.dense <= SPARSE_TAIL else 1
        further_effects = max(equations.w.nnz - 2 * equations.w.shape[0], 0)
        needed = (
            per_line * (equations.w.shape[0] + design.size)
            + _ELEMENT_BYTES * len(equations.elimination.rows)
            + (_LINEAR_EFFECT_BYTES if self._is_linear else _EP_EFFECT_BYTES) * further_effects
            + 16 * factors * equations.dense**2
        )
        if needed > _UNCHECKED_BYTES:
            memory.require(needed + _LIBRARY_BYTES, f"solving {design.size:,} equations")

    def _strata(self) -> np.ndarray:
        """Records grouped by their animal's stratum or, without genotypes, by category. Priors are apart."""
        design = self.likelihood.design
        own = self.genomic.strata[design.animals] if self.genomic else self.likelihood.category.max(axis=1)
        return np.append(1 + own, np.zeros(self.likelihood.rows - len(own), int))


def _has_drifted(
    anchor: ExactPosterior, observations: Observations, covariances: dict[str, np.ndarray]
) -> bool:
    now, then = observations.precision.diagonal(), anchor.observations.precision.diagonal()
    drifts = [np.sqrt(np.mean(np.log(now[then > 0] / then[then > 0]) ** 2))]
    for name, matrix in covariances.items():
        drifts.append(
            np.abs(np.log(np.linalg.eigvals(np.linalg.solve(anchor.covariances[name], matrix)).real)).max()
        )
    return bool(max(drifts) > _MAX_DRIFT)
