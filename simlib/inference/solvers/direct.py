"""The mixed-model equations, and their exact solution by a Cholesky factor."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from simlib.genetics.single_step import SingleStep
from simlib.models.design import Design, incidence
from simlib.models.likelihood import Observations
from simlib.numerics import memory, product
from simlib.numerics.factor import LARGE_TAIL, DenseBlock, Factor, SelectedInverse
from simlib.numerics.ordering import eliminate


class Marginals(NamedTuple):
    """The second moments of a Gaussian posterior that EP and the variances' score need.

    `covariance` is that of each record's expected value (records, traits, traits), and `leverage` is the
    record's precision times it. `traces` sums, for each term, the part of the leverage that is the term's.
    """

    covariance: np.ndarray
    leverage: np.ndarray
    traces: np.ndarray


class Equations:
    """What stays the same from one solution to the next. Equation level * traits + trait is one unknown.

    With `genomic`, the genotyped animals form a dense block; without it, the pedigree alone relates them.
    """

    def __init__(self, design: Design, alike: sp.csr_array, genomic: SingleStep | None = None) -> None:
        self.design, self.genomic, t = design, genomic, design.traits
        unrelated = np.full(alike.shape[0], -1)
        blocks = [sp.vstack([design.fixed.matrix, alike])]
        blocks += [incidence(np.append(term.codes, unrelated), len(term.levels)) for term in design.terms]
        by_level = sp.hstack(blocks, format="csr")
        self.fixed_equations = design.estimable.size
        active = np.append(design.estimable.ravel(), np.ones(design.levels * t - self.fixed_equations))
        self.active = active[:, None]
        self.w = sp.csr_array(sp.kron(by_level, sp.eye_array(t), format="csr") @ sp.diags_array(active))
        self.wt = self.w.T.tocsr()

        # The prior precision is a fixed pattern, whose elements are scaled by the inverse covariances.
        inverses = [design.pedigree.inverse, *(sp.eye_array(len(term.levels)) for term in design.terms[1:])]
        structure = sp.block_diag([sp.csr_array((len(design.estimable),) * 2), *inverses], format="csr")
        set_to_zero = sp.diags_array(1 - active, format="csr")  # the fixed effects that cannot be estimated
        self._prior = sp.csr_array(sp.kron(structure, np.ones((t, t)), format="csr") + set_to_zero)
        rows = np.repeat(np.arange(design.levels * t), np.diff(self._prior.indptr))
        term = np.searchsorted([term.offset * t for term in design.terms], rows, side="right") - 1
        self._prior_element = np.where(term < 0, -1, (term * t + rows % t) * t + self._prior.indices % t)

        last = np.zeros(design.levels, bool)
        if genomic:
            last[design.terms[0].offset + genomic.genotyped] = True
        graph = abs(by_level).T @ abs(by_level) + abs(structure)
        self.elimination = eliminate(graph, last, t)
        if self.elimination.dense - t * last.sum() > LARGE_TAIL and len(design.terms) > 1:
            # Where two large factors are crossed, taking one of them whole can beat minimum degree.
            largest = max(design.terms[1:], key=lambda term: len(term.levels))
            other = eliminate(graph, last, t, np.arange(design.levels)[largest.nodes])
            self.elimination = min(self.elimination, other, key=lambda elimination: elimination.dense)
        self.dense = self.elimination.dense

    def factor(self, observations: Observations, covariances: np.ndarray) -> Factor:
        """The factor of W' T W plus the prior precision."""
        precisions = np.linalg.inv(covariances[: len(self.design.terms)])
        prior = self._prior.copy()
        prior.data *= np.append(precisions, 1)[self._prior_element]
        if self.dense > 2000:
            memory.require(16 * self.dense**2, f"a dense factor of {self.dense:,} equations")
        block = None
        if self.genomic:
            first = (self.design.terms[0].offset + self.genomic.genotyped) * self.design.traits
            block = DenseBlock(first, self.genomic.inverse_change, precisions[0])
        matrix = self.wt @ (observations.precision @ self.w) + prior
        return Factor(matrix, self.elimination, block)

    @cached_property
    def parts(self) -> list[sp.csr_array]:
        """W with the columns of the fixed effects alone, and then of each term alone."""
        t, size = self.design.traits, self.w.shape[1]
        edges = [0, *(term.nodes.stop * t for term in self.design.terms)]
        edges.insert(1, self.fixed_equations)
        column = np.arange(size)
        masks = [(edges[k] <= column) & (column < edges[k + 1]) for k in range(len(edges) - 1)]
        return [sp.csr_array(self.w @ sp.diags_array(mask.astype(float))) for mask in masks]

    @cached_property
    def by_trait(self) -> list[list[sp.csr_array]]:
        """The rows of each trait, for W and then for each of its parts."""
        t = self.design.traits
        return [[matrix[a::t] for a in range(t)] for matrix in (self.w, *self.parts)]


class ExactPosterior:
    """The Gaussian posterior of all effects, at given sites and covariances."""

    def __init__(self, equations: Equations, observations: Observations, covariances: np.ndarray) -> None:
        self.equations, self.observations, self.covariances = equations, observations, covariances
        self.factor = equations.factor(observations, covariances)

    def solve(self, weighted: np.ndarray) -> np.ndarray:
        """Solutions for columns of T times the records."""
        return self.factor.solve(product.times(self.equations.wt, weighted))

    @cached_property
    def mean(self) -> np.ndarray:
        """One value per equation."""
        return self.solve((self.observations.root @ self.observations.whitened)[:, None])[:, 0]

    @property
    def variances(self) -> np.ndarray:
        """Levels by traits."""
        return self._second_moments[0]

    @property
    def marginals(self) -> Marginals:
        """By selected inversion."""
        return self._second_moments[1]

    def covariance_times(self, x: np.ndarray) -> np.ndarray:
        """The posterior covariance times columns of weights on the equations."""
        return self.factor.solve(x * self.equations.active)

    def errors(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws about the mean, equations by draws."""
        return (
            self.factor.colour(rng.standard_normal((len(self.factor.order), count))) * self.equations.active
        )

    @cached_property
    def _second_moments(self) -> tuple[np.ndarray, Marginals]:
        inverse, blocks = SelectedInverse(self.factor), self.observations.blocks
        whole, *parts = self.equations.by_trait
        shared = np.array(
            [[[inverse.between(left, right) for right in part] for left in whole] for part in parts]
        )
        covariance = shared.sum(axis=0).transpose(2, 0, 1)
        leverage = np.einsum("iac,icb->iab", blocks, covariance)
        marginals = Marginals(covariance, leverage, np.einsum("iac,kcbi->kab", blocks, shared[1:]))
        return (inverse.diagonal[:, None] * self.equations.active).reshape(-1, len(whole)), marginals
