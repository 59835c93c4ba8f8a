"""The leading term that EP leaves out of the log likelihood (equation 11 of docs/derivations.md).

It is the sum, over pairs of records, of skew * skew * correlation^3 / 6 (Opper, Paquet and Winther 2013).
With one binary record per animal it grows with the genetic variance, and without it that variance comes out
several percent too low. Only records of close relatives, or of one small level, are correlated enough.
"""

from math import exp, lgamma

import numpy as np
import scipy.sparse as sp

from simlib.inference.ep import Approximation
from simlib.inference.sites import third_derivatives
from simlib.jit import fast_kernel
from simlib.models.coding import incidence
from simlib.models.design import Design
from simlib.models.likelihood import Likelihood
from simlib.models.spec import GROUPS, RESIDUAL
from simlib.numerics.blocks import product
from simlib.numerics.product import times
from simlib.numerics.simd import LANES

# An effect that many records share is well known, and links them weakly: families of over 30 hold a tenth
# of the sum, and those of over 100 a fiftieth. The limit falls with the records, to keep the pairs few.
_LARGEST_FAMILY, _PAIRS = (30, 100), 1_000_000
_TOLERANCE = 0.1  # of solved draws; it moves the value by about 1%, and their noise by 2%
_DRAWN_RECORDS, _MOST_DRAWS = 100_000, 256  # few records get more draws, since less of their noise cancels


class PairTerm:
    """Summed over the categorical traits. Pairs across traits are too weakly correlated to count."""

    def __init__(self, likelihood: Likelihood) -> None:
        self._likelihood, design = likelihood, likelihood.design
        self._pairs = {a: _close_pairs(design, a) for a in design.model.categorical}
        self._draws = int(np.clip(_DRAWN_RECORDS // len(design.y) // LANES * LANES, LANES, _MOST_DRAWS))

    def value(self, found: Approximation) -> float:
        """With correlations from posterior draws. The seed is always the same, so values differ smoothly."""
        likelihood, design = self._likelihood, self._likelihood.design
        if not any(pairs.nnz for pairs in self._pairs.values()):
            return 0.0
        errors = found.posterior.errors(
            np.random.default_rng([design.model.seed, 2]), self._draws, _TOLERANCE
        )
        eta = times(likelihood.w, errors).reshape(likelihood.rows, design.traits, -1)
        skews, draws = np.zeros(design.y.T.shape), np.zeros((*design.y.T.shape, self._draws))
        for k, cavity in found.cavities.items():
            pattern = likelihood.patterns[k]
            # Taking out each record's own site turns posterior errors into those of the cavities.
            widening = np.eye(len(pattern.categorical)) + product(cavity.covariance, found.sites[k].precision)
            variances = np.diagonal(product(widening, cavity.covariance), axis1=1, axis2=2)
            own = product(
                widening, pattern.liabilities(found.values.covariances[RESIDUAL])[0], eta[pattern.rows]
            )
            places = np.ix_(pattern.categorical, pattern.rows)
            skews[places] = (third_derivatives(pattern, found.values, cavity) * variances**1.5).T
            draws[places] = (own / np.maximum(np.linalg.norm(own, axis=2, keepdims=True), 1e-300)).swapaxes(
                0, 1
            )
        cube = unbiased_cube(self._draws)
        return (
            sum(_pair_sum(p.indptr, p.indices, skews[a], draws[a], cube) for a, p in self._pairs.items()) / 6
        )


def _close_pairs(design: Design, trait: int) -> sp.csr_array:
    """Pairs of records, each once, that share a small level, or an ancestor within two generations."""
    animals = len(design.pedigree)
    parents = incidence(design.pedigree.sire, animals) + incidence(design.pedigree.dam, animals)
    shared = [effect.matrix for effect in design.fixed[trait].effects if effect.is_class]
    for term in (term for term in design.terms if term.source != GROUPS):
        for own in (abs(column.incidence) for column in term.columns if column.trait == trait):
            shared += (
                [own + own @ parents, own + own @ parents @ parents] if term.kind == "genetic" else [own]
            )
    links = sp.hstack(shared, format="csc").astype(bool)
    links = links[
        :, np.flatnonzero(np.diff(links.indptr) <= np.clip(_PAIRS // len(design.y), *_LARGEST_FAMILY))
    ]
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
            for c in range(draws.shape[1]):
                r += draws[i, c] * draws[j, c]
            total += skew[i] * skew[j] * r * (cube[0] + r * r * (cube[1] + r * r * cube[2]))
    return total
