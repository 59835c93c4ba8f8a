"""Posterior draws of the focal animals' breeding values, which give the LR statistics their intervals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simlib.inference.solvers.direct import ExactPosterior
from simlib.inference.solvers.iterative import IterativePosterior
from simlib.inference.solvers.route import Posterior
from simlib.inference.solvers.sparse_tail import SparseTailPosterior
from simlib.models.design import Design
from simlib.models.fitted import FocalDraws
from simlib.models.parameters import Parameters, with_one
from simlib.models.readout import Readout
from simlib.models.spec import GENETIC
from simlib.numerics.product import times
from simlib.numerics.simd import LANES

_EXACT_DRAWS, _SOLVED_DRAWS = 256, 32
_FURTHEST = 2.0  # change in a log variance, up to which the breeding values are taken to follow it linearly


class Focal(NamedTuple):
    """Rows of the pedigree: the animals to judge, and those whose mean is the base."""

    animals: np.ndarray
    base: np.ndarray


class Uncertainty(NamedTuple):
    """The estimated parameters, their covariance, and how the effects' posterior mean moves with each."""

    parameters: Parameters
    free: np.ndarray
    covariance: np.ndarray
    mean_slopes: np.ndarray


def focal_draws(
    posterior: Posterior, readout: Readout, focal: Focal, rng: np.random.Generator
) -> list[FocalDraws]:
    """At the fitted variances, for each principal merit."""
    rows, shape = readout.of_focal(*focal), (len(readout.principal), len(focal.animals) + 1, -1)
    draws_by_solving = isinstance(posterior, IterativePosterior | SparseTailPosterior)
    count = _SOLVED_DRAWS if draws_by_solving else _EXACT_DRAWS
    means = (rows @ posterior.mean).reshape(shape)
    errors = np.hstack([times(rows, posterior.errors(rng, LANES)) for _ in range(count // LANES)]).reshape(
        shape
    )
    draws = []
    for k, (mean, error) in enumerate(zip(means, errors, strict=True)):
        if isinstance(posterior, ExactPosterior):  # mean PEV less mean PEC
            own = rows[k * shape[1] : (k + 1) * shape[1] - 1]
            unknown = posterior.variances(own, readout.shared).mean() - posterior.variance(own.mean(axis=0))
        else:
            unknown = error[:-1].var(axis=0).mean()
        values = mean + error
        draws.append(FocalDraws(values[:-1].T, values[-1], float(mean[:-1].var() + unknown), count - 1))
    return draws


def with_uncertain_variances(
    draws: list[FocalDraws],
    mean: np.ndarray,
    design: Design,
    readout: Readout,
    focal: Focal,
    uncertainty: Uncertainty,
    rng: np.random.Generator,
) -> list[FocalDraws]:
    """Move each draw with a draw of the variances. `mean` is the posterior mean of the readout.

    The mean follows linearly, and the error by the rule that holds for one effect:
    d log PEV / d log variance = PEV / variance.
    """
    parameters, free, covariance, mean_slopes = uncertainty
    normals = rng.standard_normal((len(free), len(draws[0].values)))
    normals /= np.sqrt((normals**2).mean(axis=1, keepdims=True))
    values, axes = np.linalg.eigh(covariance)
    moves = (axes * np.sqrt(np.maximum(values, 0))) @ normals
    for block in parameters.blocks.values():
        for j in (block.forms[k, k].argmax() for k in np.flatnonzero(np.diag(block.is_free))):
            moves[j] = np.clip(moves[j], -_FURTHEST * free[j], _FURTHEST * free[j])
    shifts = (readout.of_focal(*focal) @ mean_slopes @ moves).reshape(len(draws), len(focal.animals) + 1, -1)

    widened, among = [], design.pedigree.variance_among(focal.animals)
    for k, own, shift in zip(readout.principal, draws, shifts, strict=True):
        weights, ebv = readout.merits[k].weights, readout.by_merit(mean)[k]
        form = np.einsum("a,b,abj->j", weights, weights, parameters.blocks[GENETIC].forms)
        variance = form @ with_one(free)
        centre = np.append(ebv[focal.animals], ebv[focal.base].mean())[:, None]
        unknown = np.clip((own.variance - centre[:-1].var()) / (variance * among), 0, 1)
        growth = np.exp(np.clip(form[:-1] @ moves / variance, -_FURTHEST, _FURTHEST) * unknown / 2)
        moved = centre + shift + (np.vstack([own.values.T, own.base]) - centre) * growth
        widened.append(replace(own, values=moved[:-1].T, base=moved[-1]))
    return widened
