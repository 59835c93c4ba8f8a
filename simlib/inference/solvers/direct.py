"""The mixed-model equations (equation 2 of docs/derivations.md), and their solution by a Cholesky factor."""

from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from simlib.genetics.single_step import SingleStep
from simlib.models.coding import incidence
from simlib.models.likelihood import Likelihood, Observations
from simlib.models.terms import Term
from simlib.numerics import blocks, memory
from simlib.numerics.factor import LARGE_TAIL, DenseBlock, Factor, SelectedInverse
from simlib.numerics.ordering import Elimination, Ordering
from simlib.numerics.product import times
from simlib.numerics.simd import LANES

_SPARSE_DEGREE = 32  # a sparse tail begins where eliminating an equation would link more than these
_CHECKED_TAIL = 2000  # a smaller dense tail takes too little memory to ask for


class Marginals(NamedTuple):
    """The second moments of a Gaussian posterior that EP and the score need.

    `covariance` is that of each record's expected values (records, traits, traits), and `leverage` is the
    record's precision times it. `traces` holds each term's matrix of equation 8.
    """

    covariance: np.ndarray
    leverage: np.ndarray
    traces: dict[str, np.ndarray]


class Response(NamedTuple):
    """For some columns of records: their weighted residuals, and the solutions of the equations."""

    pull: np.ndarray
    theta: np.ndarray


class Equations:
    """What stays the same from one solution to the next.

    With `genomic`, the genotyped animals form a dense block; without it, the pedigree alone relates them.
    A tail of over `most_dense` equations stays sparse.
    """

    def __init__(
        self, likelihood: Likelihood, genomic: SingleStep | None = None, most_dense: float = np.inf
    ) -> None:
        self.design, self.genomic = likelihood.design, genomic
        self.w, self.wt = likelihood.w, likelihood.w.T.tocsr()
        design, fixed = self.design, sp.csr_array((self.design.fixed_size,) * 2)

        # The prior precision is a fixed pattern, whose elements are scaled by the inverse covariances.
        patterns, elements, first = [], [], 0
        for term in design.terms:
            pattern = sp.kron(self._inverse_relationships(term), np.ones((term.width,) * 2), format="csr")
            rows = np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr))
            patterns.append(pattern)
            elements.append(first + rows % term.width * term.width + pattern.indices % term.width)
            first += term.width**2
        self._prior, self._prior_element = _stacked([fixed, *patterns]), np.concatenate(elements)
        self.elimination, self._tail = self._eliminate(most_dense)

    @property
    def dense(self) -> int:
        """Equations in a dense tail."""
        return self.elimination.dense

    def with_dense_tail(self, most_dense: float) -> "Equations":
        """These equations with a dense tail, unless that would be larger than this."""
        if not self.elimination.has_sparse_tail or self._tail > most_dense:
            return self
        memory.require(24 * self._tail**2, f"a dense factor of {self._tail:,} equations")
        equations = copy(self)
        equations.elimination, equations._tail = self._eliminate(most_dense)
        return equations

    def prior_precision(self, covariances: dict[str, np.ndarray]) -> sp.csr_array:
        """Without the genotypes' block."""
        scales = np.concatenate([np.linalg.inv(covariances[term.name]).ravel() for term in self.design.terms])
        prior = self._prior
        return sp.csr_array(
            (prior.data * scales[self._prior_element], prior.indices, prior.indptr), prior.shape
        )

    def factor(self, matrix: sp.csr_array, covariances: dict[str, np.ndarray]) -> Factor:
        """Of the matrix together with the genotypes' block."""
        if self.dense > _CHECKED_TAIL:
            memory.require(16 * self.dense**2, f"a dense factor of {self.dense:,} equations")
        block, genetic = None, self.design.genetic
        if self.genomic:
            first = genetic.equations_of(0)[self.genomic.genotyped]
            block = DenseBlock(
                first, self.genomic.dense.inverse_change, np.linalg.inv(covariances[genetic.name])
            )
        return Factor(matrix, self.elimination, block)

    def prior_draws(
        self,
        rng: np.random.Generator,
        count: int,
        covariances: dict[str, np.ndarray],
        genomic: SingleStep | None,
    ) -> np.ndarray:
        """Random effects, equations by draws."""
        design, related = self.design, genomic or self.design.pedigree
        effects = np.zeros((design.size, count))
        for term in design.terms:
            own = effects[term.equations].reshape(len(term.levels), -1)
            own[:] = (
                related.draw(rng, own.shape[1]) if term.kind == "genetic" else rng.standard_normal(own.shape)
            )
        return design.scale_terms({name: np.linalg.cholesky(m) for name, m in covariances.items()}, effects)

    @cached_property
    def by_trait(self) -> list[sp.csr_array]:
        """W's rows of each trait."""
        return [self.w[a :: self.design.traits] for a in range(self.design.traits)]

    def log_prior_determinant(self, covariances: dict[str, np.ndarray]) -> float:
        """Of the covariance matrix of all random effects."""
        design = self.design
        total = (
            design.genetic.width * (self.genomic.dense if self.genomic else design.pedigree).log_determinant
        )
        return total + sum(
            len(term.levels) * np.linalg.slogdet(covariances[term.name])[1] for term in design.terms
        )

    def _inverse_relationships(self, term: Term) -> sp.csr_array:
        return (
            self.design.pedigree.inverse
            if term.kind == "genetic"
            else sp.eye_array(len(term.levels), format="csr")
        )

    def _eliminate(self, most_dense: float) -> tuple[Elimination, int]:
        """Also gives about how large a dense tail is. A level's columns stay together, as one node."""
        design, fixed = self.design, self.design.fixed_size
        widths = np.concatenate(
            [np.ones(fixed, int), *(np.full(len(t.levels), t.width) for t in design.terms)]
        )
        node = np.repeat(np.arange(len(widths)), widths)
        record = np.repeat(np.arange(self.w.shape[0]) // design.traits, np.diff(self.w.indptr))
        shape = (self.w.shape[0] // design.traits, len(widths))
        links = sp.csr_array((np.ones(len(record), bool), (record, node[self.w.indices])), shape)
        related = _stacked([sp.csr_array((fixed, fixed)), *map(self._inverse_relationships, design.terms)])
        graph, last = links.T @ links + related.astype(bool), np.zeros(len(widths), bool)
        if self.genomic:
            last[node[design.genetic.equations_of(0)[self.genomic.genotyped]]] = True
        ordering = Ordering(graph, last, widths).advance(_SPARSE_DEGREE)
        if ordering.hubs > most_dense:
            return ordering.elimination(sparse_tail=True), ordering.hubs
        early = copy(ordering)
        best = ordering.advance().elimination()
        others = [term for term in design.terms if term.kind != "genetic"]
        if best.dense - widths[last].sum() > LARGE_TAIL and others:
            # Where two large factors are crossed, taking one of them whole can beat minimum degree.
            largest = max(others, key=lambda term: len(term.levels))
            other = Ordering(graph, last, widths).advance(_SPARSE_DEGREE, node[largest.equations_of(0)])
            if other.left < 2 * best.dense:  # or it has linked the animals, and would take very long to lose
                best = min(best, other.advance().elimination(), key=lambda elimination: elimination.dense)
        return best if best.dense <= most_dense else early.elimination(sparse_tail=True), best.dense


class ExactPosterior:
    """The Gaussian posterior of all effects, at given sites and covariances."""

    is_solved = True

    def __init__(
        self, equations: Equations, observations: Observations, covariances: dict[str, np.ndarray]
    ) -> None:
        self.equations, self.observations, self.covariances = equations, observations, covariances
        self._cross = equations.wt @ (observations.precision @ equations.w)
        self.factor = self._factor(self._cross + equations.prior_precision(covariances))

    def _factor(self, matrix: sp.csr_array) -> Any:
        return self.equations.factor(matrix, self.covariances)

    @property
    def anchor(self) -> "ExactPosterior":
        """The exact posterior that is nearest to this one."""
        return self

    def exact(self) -> "ExactPosterior":
        """A factor at these very sites and covariances."""
        return self

    def solve(self, weighted: np.ndarray) -> np.ndarray:
        """Solutions for columns of T times the records."""
        return self.factor.solve(times(self.equations.wt, weighted))

    def respond(self, records: np.ndarray) -> Response:
        """What the equations make of other columns of records."""
        theta = self._solve_roughly(times(self.observations.precision, records))
        return Response(times(self.observations.precision, records - times(self.equations.w, theta)), theta)

    @cached_property
    def mean(self) -> np.ndarray:
        """One value for each equation."""
        return self.solve((self.observations.root @ self.observations.whitened)[:, None])[:, 0]

    @cached_property
    def pull(self) -> np.ndarray:
        """The records' weighted residuals."""
        return self.observations.pull(self.equations.w @ self.mean)

    @property
    def state(self) -> Response:
        """The response to the records themselves."""
        return Response(self.pull, self.mean)

    @property
    def score_factors(self) -> tuple[np.ndarray, np.ndarray]:
        """The weighted residuals and the mean, whose product is the first part of equation 8."""
        return self.pull, self.mean

    @property
    def log_determinant(self) -> float:
        """Of the equations, times that of the random effects' covariance."""
        return 2 * self.factor.log_diagonal().sum() + self.equations.log_prior_determinant(self.covariances)

    def errors(self, rng: np.random.Generator, count: int, tolerance: float = 0.0) -> np.ndarray:
        """Draws about the mean, equations by draws. They are exact, whatever the tolerance."""
        return self.factor.colour(rng.standard_normal((len(self.factor.order), count)))

    def variance(self, weights: np.ndarray) -> float:
        """Of one linear function of any effects."""
        return float(weights @ self.factor.solve(weights[:, None])[:, 0])

    def variances(self, rows: sp.csr_array, shared: np.ndarray) -> np.ndarray:
        """Of linear functions of the effects. Each draws on one level, and on any `shared` equations."""
        own = sp.csr_array(rows @ sp.diags_array(1.0 * ~shared))
        variances, rest = self._inverse_by_element.between(own, own), (rows - own).tocsc()
        used = np.flatnonzero(np.diff(rest.indptr))
        for columns in np.split(used, range(LANES, len(used), LANES)) if len(used) else ():
            covariance = self.factor.solve(incidence(columns, len(shared)).T.toarray())
            variances += (rest[:, columns] * times(rows + own, covariance)).sum(axis=1)
        return np.maximum(variances, 0)

    @cached_property
    def marginals(self) -> Marginals:
        """By selected inversion."""
        design, by_trait, between = self.equations.design, self.equations.by_trait, self._inverse.between
        covariance = np.empty(self.observations.roots.shape)
        for a, b in zip(*np.triu_indices(design.traits), strict=True):
            covariance[:, a, b] = covariance[:, b, a] = between(by_trait[a], by_trait[b])
        traces = {term.name: self._trace(term) for term in design.terms}
        return Marginals(covariance, blocks.product(self.observations.blocks, covariance), traces)

    def _solve_roughly(self, weighted: np.ndarray) -> np.ndarray:
        return self.solve(weighted)

    def _trace(self, term: Term) -> np.ndarray:
        return self._inverse.block_trace(self._cross, term.equations, term.width)

    @cached_property
    def _inverse(self) -> SelectedInverse:
        return SelectedInverse(self.factor)

    @property
    def _inverse_by_element(self) -> SelectedInverse:
        return self._inverse


def _stacked(matrices: list[sp.csr_array]) -> sp.csr_array:
    """Square matrices along a diagonal, with their elements in the same order."""
    edges = np.cumsum([0, *(matrix.shape[0] for matrix in matrices)])
    shifted = [
        sp.csr_array((matrix.data, matrix.indices + start, matrix.indptr), (matrix.shape[0], edges[-1]))
        for matrix, start in zip(matrices, edges, strict=False)
    ]
    return sp.vstack(shifted, format="csr")
