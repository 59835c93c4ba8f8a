"""Average information: the curvature from one more solve (equation 13 of docs/derivations.md)."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from simlib.inference.ep import Approximation
from simlib.inference.solvers.direct import Response
from simlib.inference.solvers.route import Posterior
from simlib.models.likelihood import Likelihood
from simlib.models.parameters import Parameters
from simlib.models.spec import RESIDUAL
from simlib.numerics.product import column_dots, inner, times
from simlib.numerics.simd import LANES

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
    changes, used = _used(_changes_with_scales(parameters, found.values.covariances))
    effects, working = _working(posterior, changes, posterior.state)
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


def error_slopes(posterior: Posterior, parameters: Parameters, errors: np.ndarray) -> np.ndarray:
    """For draws about the mean: equations by draws by parameters (equation 24 of docs/derivations.md).

    Only as many of the draws are taken as one solve has room for, and at least one.
    """
    changes, used = _used({name: block.forms[..., :-1] for name, block in parameters.blocks.items()})
    if not len(used):  # thresholds alone are estimated
        return np.zeros((*errors.shape, len(parameters)))
    errors = errors[:, : max(LANES // len(used), 1)]
    pulls = -times(posterior.observations.precision, times(posterior.equations.w, errors))
    parts = [_working(posterior, changes, Response(*state)) for state in zip(pulls.T, errors.T, strict=True)]
    effects, working = map(np.hstack, zip(*parts, strict=True))
    slopes = np.zeros((*errors.shape, len(parameters)))
    slopes[..., used] = (effects - posterior.respond(working).theta).reshape(*errors.shape, -1)
    return slopes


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


def _changes_with_scales(parameters: Parameters, covariances: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each matrix's change with each parameter, and then with the scale of each liability."""
    changes = {}
    for name, block in parameters.blocks.items():
        own = 0.5 * (block.traits[:, None] == parameters.model.categorical)
        stretch = covariances[name][..., None] * (own[:, None] + own)
        changes[name] = np.concatenate([block.forms[..., :-1], stretch], axis=-1)
    return changes


def _used(changes: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Leave out the columns that change no matrix. The second result numbers the rest."""
    used = np.flatnonzero(sum(np.abs(change).sum(axis=(0, 1)) for change in changes.values()))
    return {name: change[..., used] for name, change in changes.items()}, used


def _working(
    posterior: Posterior, changes: dict[str, np.ndarray], state: Response
) -> tuple[np.ndarray, np.ndarray]:
    """The columns f of equation 13, after the effects that make up their random part."""
    design = posterior.equations.design
    effects = np.zeros((design.size, changes[RESIDUAL].shape[-1]))
    for term in design.terms:
        related = term.by_level(state.theta) @ np.linalg.inv(posterior.covariances[term.name])
        term.by_level(effects)[:] = np.tensordot(related, changes[term.name], 1)
    working = times(posterior.equations.w, effects)
    pull = state.pull.reshape(-1, design.traits)[: len(design.y)] / design.weights[:, None]
    own = np.tensordot(pull, changes[RESIDUAL], 1)
    working[: design.y.size] += (own * design.recorded[..., None]).reshape(design.y.size, -1)
    return effects, working
