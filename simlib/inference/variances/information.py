"""Average information: the curvature from one more solve (equation 13 of docs/derivations.md)."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from simlib.inference.ep import Approximation
from simlib.models.likelihood import Likelihood
from simlib.models.parameters import Parameters
from simlib.models.spec import RESIDUAL
from simlib.numerics.product import column_dots, inner, times

_FLAT = 1e-9  # the share of its information that a combination keeps, below which it is not identified


class Information(NamedTuple):
    """All three are in the parameters, with nothing for thresholds.

    Attributes
    ----------
    matrix
        Right for linear traits, and for a liability's covariances with them. For the rest it is a guess.
    mean_slopes
        How the effects' posterior mean moves with each parameter, with the same proviso.
    flat
        The directions, as columns, in which the likelihood does not change at all.
    """

    matrix: np.ndarray
    mean_slopes: np.ndarray
    flat: np.ndarray


def average_information(found: Approximation, parameters: Parameters) -> Information:
    posterior, design, size = found.posterior, found.posterior.equations.design, len(parameters)
    pull, theta = posterior.state
    changes = _changes(parameters, found.values.covariances)
    used = np.flatnonzero(sum(np.abs(change).sum(axis=(0, 1)) for change in changes.values()))
    effects = np.zeros((design.size, len(used)))
    for term in design.terms:
        related = term.by_level(theta) @ np.linalg.inv(found.values.covariances[term.name])
        term.by_level(effects)[:] = np.tensordot(related, changes[term.name][..., used], 1)
    working = times(posterior.equations.w, effects)
    n, residual = len(design.y), changes[RESIDUAL][..., used]
    own = np.tensordot(pull.reshape(-1, design.traits)[:n] / design.weights[:, None], residual, 1)
    working[: design.y.size] += (own * design.recorded[..., None]).reshape(design.y.size, -1)
    response = posterior.respond(working)

    count = size + len(design.model.categorical)
    matrix, mean_slopes = np.zeros((count, count)), np.zeros((design.size, count))
    cross = inner(working, response.pull)
    matrix[np.ix_(used, used)], mean_slopes[:, used] = (cross + cross.T) / 4, effects - response.theta

    gross = np.sqrt(column_dots(working, times(posterior.observations.precision, working))) + 1e-150
    shares, axes = np.linalg.eigh((cross + cross.T) / 2 / np.outer(gross, gross))
    flat = np.zeros((count, np.count_nonzero(shares < _FLAT)))
    flat[used] = axes[:, shares < _FLAT] / gross[:, None]

    # Sites that are held would tell a liability's scale, which the categories cannot. So it is taken out.
    scale = slice(size, count)
    told = matrix[:size, scale] @ np.linalg.pinv(matrix[scale, scale]) @ matrix[scale, :size]
    return Information(matrix[:size, :size] - told, mean_slopes[:, :size], flat[:size])


def threshold_information(likelihood: Likelihood, parameters: Parameters) -> np.ndarray:
    """Of the standardised thresholds, as if the records were independent and had one unknown mean."""
    matrix = np.zeros((len(parameters) + 1,) * 2)
    for a, forms in parameters.thresholds.items():
        counts = np.bincount(likelihood.category[likelihood.design.recorded[:, a], a])
        density = np.exp(-(ndtri(counts.cumsum()[:-1] / counts.sum()) ** 2) / 2) / np.sqrt(2 * np.pi)
        slopes = np.diff(np.diag(density), axis=1, prepend=0, append=0)
        free = counts.sum() ** 2 * (slopes / counts) @ slopes.T
        shared = free.sum(axis=0)
        matrix += forms.T @ (free - np.outer(shared, shared) / shared.sum()) @ forms
    return matrix[:-1, :-1]


def _changes(parameters: Parameters, covariances: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each matrix's change with each parameter, and then with the scale of each liability."""
    changes = {}
    for name, block in parameters.blocks.items():
        own = 0.5 * (block.traits[:, None] == parameters.model.categorical)
        stretch = covariances[name][..., None] * (own[:, None] + own)
        changes[name] = np.concatenate([block.forms[..., :-1], stretch], axis=-1)
    return changes
