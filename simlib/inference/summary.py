"""The effects' posterior variances, and the log likelihood, from a converged EP."""

import numpy as np
from numpy.polynomial.legendre import leggauss

from simlib.inference.ep import Approximation
from simlib.inference.solvers.direct import ExactPosterior
from simlib.inference.solvers.iterative import IterativePosterior, Probes
from simlib.models.readout import Readout
from simlib.models.spec import GENETIC
from simlib.numerics.product import times
from simlib.numerics.simd import LANES

SD_DRAWS = 256
_STRATA = np.linspace(0.1, 0.9, 9)  # quantiles of the pedigree reliability, within which draws are pooled
_PATH_NODES, _PATH_TOLERANCE = 5, 0.01


def sampled_variances(
    posterior: IterativePosterior, readout: Readout, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """The readout's variances from draws, H's diagonal, and the relative error of an animal's SD."""
    design, genomic = posterior.equations.design, posterior.genomic
    assert genomic is not None
    squares = np.zeros(readout.matrix.shape[0])
    for _ in range(SD_DRAWS // LANES):
        squares += (times(readout.matrix, posterior.errors(rng, LANES)) ** 2).sum(axis=1) / SD_DRAWS
    pedigree_diagonal, diagonal = 1 + design.pedigree.inbreeding, genomic.sampled_diagonal(rng)
    genotyped = np.isin(np.arange(len(diagonal)), genomic.genotyped)

    expected = posterior.anchor.variances(readout.matrix, readout.shared)
    variances, errors = expected.copy(), []
    for k in range(len(readout.merits)):
        unexplained = readout.by_merit(expected, readout.deviations)[k] / pedigree_diagonal
        strata = 2 * np.searchsorted(np.quantile(unexplained, _STRATA), unexplained) + genotyped
        for rows in (readout.deviations, readout.breeding):
            scaled = readout.by_merit(expected, rows)[k] * diagonal / pedigree_diagonal
            readout.by_merit(variances, rows)[k], error = _pool(
                readout.by_merit(squares, rows)[k], scaled, strata
            )
            errors.append(error)
    known = np.flatnonzero(expected[readout.effect_rows])
    strata = readout.effects.groupby(["trait", "effect"]).ngroup().to_numpy()[known]
    rows = readout.effect_rows.start + known
    variances[rows] = _pool(squares[rows], expected[rows], strata)[0]
    return variances, diagonal, max(errors) / 2


def _pool(sampled: np.ndarray, expected: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, float]:
    """Sampled variances, shrunk towards the expected ones times their stratum's ratio; and their error."""
    noise, size = 2 / SD_DRAWS, np.maximum(np.bincount(strata), 1)
    ratio = np.log(sampled / expected) + noise / 2
    centre = (np.bincount(strata, ratio) / size)[strata]
    signal = np.maximum(np.bincount(strata, (ratio - centre) ** 2) / size - noise, 0)[strata]
    trust = signal / (signal + noise)
    return expected * np.exp(centre + trust * (ratio - centre)), float(np.sqrt(noise * trust.mean()))


def log_likelihood(found: Approximation) -> float:
    """EP's own, or the restricted one. Without a factor of the whole model it is estimated."""
    posterior = found.posterior
    if isinstance(posterior, ExactPosterior):
        return found.log_likelihood(posterior.log_determinant)
    return found.log_likelihood(_estimated_log_determinant(posterior))


def _estimated_log_determinant(posterior: IterativePosterior) -> float:
    """The pedigree model's, plus the integral of the traces' difference (equation 19 of docs/derivations.md).

    The path scales the genetic variance from 0, where the two models are one, to its value.
    """
    equations, observations, probes = posterior.equations, posterior.observations, posterior.probes
    total, start = posterior.exact().log_determinant, None
    for node, weight in zip(*leggauss(_PATH_NODES), strict=True):
        # The scale is a cube, which gives nodes to the small variances where G's large eigenvalues act.
        root = (node + 1) / 2
        covariances = posterior.covariances | {GENETIC: root**3 * posterior.covariances[GENETIC]}
        anchor = ExactPosterior(equations, observations, covariances)
        own = Probes.on(anchor, probes.signs, probes.strata)
        nearby = IterativePosterior(
            own, posterior.genomic, observations, covariances, start, _PATH_TOLERANCE, 0
        )
        _, traces = nearby.probed()
        total += 1.5 * weight / root * np.trace(traces[GENETIC] - own.traces[GENETIC])
        start = nearby.solutions
    return total
