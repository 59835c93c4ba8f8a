"""The leading term that EP leaves out of the log likelihood (Opper, Paquet and Winther 2013).

It is the sum, over pairs of records, of skew * skew * correlation^3 / 6. With one binary record per animal
it grows with the genetic variance, and without it that variance comes out several percent too low.
Only records of close relatives, or of one small class, are correlated enough to count.
"""

from math import exp, lgamma

import numpy as np
import scipy.sparse as sp

from simlib.inference.solvers.direct import ExactPosterior
from simlib.inference.solvers.iterative import IterativePosterior
from simlib.jit import fast_kernel
from simlib.models.design import incidence
from simlib.models.likelihood import Likelihood, Sites
from simlib.models.parameters import Values
from simlib.numerics.simd import LANES

_LARGEST_FAMILY = 30  # records; an effect that more of them share is well known, and links them weakly
_TOLERANCE = 0.1  # of solved draws; it moves the value by about 1%, and their noise by 2%


class Correction:
    """Its value near one point of the free parameters, as an exponential in them."""

    def __init__(self, likelihood: Likelihood, seed: int) -> None:
        self._likelihood, self._seed = likelihood, seed
        self._pairs = _close_pairs(likelihood)
        self._model: tuple[np.ndarray, float, np.ndarray] | None = None

    def value(self, posterior: ExactPosterior | IterativePosterior, values: Values, sites: Sites) -> float:
        """With correlations from posterior draws. The seed is always the same, so values differ smoothly."""
        likelihood, rng = self._likelihood, np.random.default_rng([self._seed, 2])
        w, t = posterior.equations.w, likelihood.design.traits
        skew = likelihood.skewness(
            values, sites, (w @ posterior.mean).reshape(-1, t), posterior.marginals.covariance
        )
        if isinstance(posterior, IterativePosterior):
            errors = posterior.errors(rng, LANES, _TOLERANCE)
        else:
            errors = posterior.errors(rng, LANES)
        draws = likelihood.liabilities(values, (w @ errors).reshape(-1, t, LANES))
        draws /= np.maximum(np.linalg.norm(draws, axis=1, keepdims=True), 1e-300)
        return _pair_sum(self._pairs.indptr, self._pairs.indices, skew, draws, unbiased_cube(LANES)) / 6

    def learn(self, free: np.ndarray, value: float, slopes: np.ndarray) -> None:
        """Take its value and gradient at a point."""
        self._model = (free, value, slopes)

    def rescale(self, free: np.ndarray, value: float) -> None:
        """Shrink it to its value in a better-informed model, and keep its rate of growth."""
        assert self._model is not None
        _, old, slopes = self._model
        share = float(np.clip(value / old, 1e-6, 1))
        self._model = (free, share * old, share * slopes)

    def slopes(self, free: np.ndarray) -> np.ndarray:
        """Its gradient, followed no further than to twice or half its size."""
        if self._model is None:
            return np.zeros(len(free))
        centre, value, slopes = self._model
        return slopes * np.exp(np.clip(slopes @ (free - centre) / value, -0.7, 0.7))


def _close_pairs(likelihood: Likelihood) -> sp.csr_array:
    """Pairs of records, each once, that share a small level, or an ancestor within two generations."""
    design, rows = likelihood.design, likelihood.recorded
    animals = len(design.pedigree)
    parents = incidence(design.pedigree.sire, animals) + incidence(design.pedigree.dam, animals)
    own, *others = (incidence(term.codes[rows], len(term.levels)) for term in design.terms)
    classes = design.fixed.matrix[rows][:, np.flatnonzero(design.fixed.labels["is_class"])]
    links = sp.hstack(
        [own + own @ parents, own + own @ parents @ parents, classes, *others], format="csc"
    ).astype(bool)
    links = links[:, np.flatnonzero(np.diff(links.indptr) <= _LARGEST_FAMILY)]
    return sp.triu(links @ links.T, 1, format="csr")


def unbiased_cube(n: int) -> np.ndarray:
    """Weights of r, r^3 and r^5 that estimate a correlation's cube from its value r in n draws.

    The mean of the sphere's third Legendre polynomial goes as the cube for small correlations. A share of
    the fifth makes the estimate exact at 1 too, and between them the bias stays under 2% for 16 draws.
    """
    third = np.array([-3, n + 2, 0]) / (n - 1)
    fifth = np.array([15, -10 * (n + 4), (n + 4) * (n + 6)]) / (n * n - 1)
    gain = exp(lgamma(n / 2) + lgamma(n / 2 + 3) - 2 * lgamma((n + 3) / 2))
    return gain * third + (1 - gain) * fifth


@fast_kernel
def _pair_sum(
    starts: np.ndarray, partners: np.ndarray, skew: np.ndarray, draws: np.ndarray, cube: np.ndarray
) -> float:
    total = 0.0
    for i in range(len(skew)):
        for j in partners[starts[i] : starts[i + 1]]:
            r = 0.0
            for c in range(LANES):
                r += draws[i, c] * draws[j, c]
            total += skew[i] * skew[j] * r * (cube[0] + r * r * (cube[1] + r * r * cube[2]))
    return total
