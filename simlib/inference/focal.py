"""Posterior draws of the focal animals' breeding values, which give the LR statistics their intervals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from simlib.inference.solvers.direct import ExactPosterior
from simlib.inference.solvers.iterative import IterativePosterior
from simlib.inference.solvers.route import Posterior
from simlib.inference.solvers.sparse_tail import SparseTailPosterior
from simlib.inference.variances.information import error_slopes
from simlib.models.fitted import FocalDraws
from simlib.models.parameters import Parameters
from simlib.models.readout import Readout
from simlib.numerics import memory
from simlib.numerics.product import times
from simlib.numerics.simd import LANES

_EXACT_DRAWS, _SOLVED_DRAWS = 256, 32
_COPIES = 8  # of the draws, while they are moved with the variances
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
    posterior: Posterior,
    readout: Readout,
    focal: Focal,
    uncertainty: Uncertainty | None,
    rng: np.random.Generator,
) -> list[FocalDraws]:
    """For each principal merit. Without an uncertainty, the variances count as known."""
    rows, shape = readout.of_focal(*focal), (len(readout.principal), len(focal.animals) + 1, -1)
    draws_by_solving = isinstance(posterior, IterativePosterior | SparseTailPosterior)
    count = _SOLVED_DRAWS if draws_by_solving else _EXACT_DRAWS
    memory.require(
        8 * _COPIES * count * rows.shape[0], f"drawing {len(focal.animals):,} focal animals' values"
    )
    means, first = (rows @ posterior.mean).reshape(shape), posterior.errors(rng, LANES)
    later = (times(rows, posterior.errors(rng, LANES)) for _ in range(count // LANES - 1))
    errors = np.hstack([times(rows, first), *later]).reshape(shape)
    draws = []
    for k, (mean, error) in enumerate(zip(means, errors, strict=True)):
        if isinstance(posterior, ExactPosterior):  # mean PEV less mean PEC
            own = rows[k * shape[1] : (k + 1) * shape[1] - 1]
            unknown = posterior.variances(own, readout.shared).mean() - posterior.variance(own.mean(axis=0))
        else:
            unknown = error[:-1].var(axis=0).mean()
        values = mean + error
        draws.append(FocalDraws(values[:-1].T, values[-1], float(mean[:-1].var() + unknown), count - 1))
    if uncertainty is None:
        return draws
    return with_uncertain_variances(draws, posterior, first, rows, uncertainty, rng)


def with_uncertain_variances(
    draws: list[FocalDraws],
    posterior: Posterior,
    errors: np.ndarray,
    rows: sp.csr_array,
    uncertainty: Uncertainty,
    rng: np.random.Generator,
) -> list[FocalDraws]:
    """Move each draw with a draw of the variances. Its mean follows linearly, and so does the log of its PEV.

    `errors` are draws of all effects about their mean, and `rows` come from `Readout.of_focal`.
    """
    parameters, free, covariance, mean_slopes = uncertainty
    normals = rng.standard_normal((len(free), len(draws[0].values)))
    normals /= np.sqrt((normals**2).mean(axis=1, keepdims=True))
    values, axes = np.linalg.eigh(covariance)
    moves = (axes * np.sqrt(np.maximum(values, 0))) @ normals
    for block in parameters.blocks.values():
        for j in (block.forms[k, k].argmax() for k in np.flatnonzero(np.diag(block.is_free))):
            moves[j] = np.clip(moves[j], -_FURTHEST * free[j], _FURTHEST * free[j])

    def of_focal(effects: np.ndarray) -> np.ndarray:
        columns = times(rows, effects.reshape(len(effects), -1))
        return columns.reshape(len(draws), -1, *effects.shape[1:])

    slopes, widened = of_focal(error_slopes(posterior, parameters, errors)), []
    parts = of_focal(posterior.mean[:, None]), of_focal(mean_slopes) @ moves, of_focal(errors), slopes
    for own, centre, shift, error, slope in zip(draws, *parts, strict=True):
        growth = np.exp(np.clip(_log_pev_slopes(error[:-1], slope[:-1]) @ moves, -_FURTHEST, _FURTHEST) / 2)
        moved = centre + shift + (np.vstack([own.values.T, own.base]) - centre) * growth
        widened.append(replace(own, values=moved[:-1].T, base=moved[-1]))
    return widened


def _log_pev_slopes(errors: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Equation 24 of docs/derivations.md, from animals by draws, and from the slopes of the first draws."""
    spread = (errors - errors.mean(axis=0))[:, : slopes.shape[1]]
    return np.tensordot(spread, slopes) / (spread**2).sum()
