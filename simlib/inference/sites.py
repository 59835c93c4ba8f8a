"""One update of EP's sites, for the records of one pattern (equations 4 and 6 of docs/derivations.md).

Vectors are stacks of columns: records by liabilities by 1.
"""

from typing import NamedTuple

import numpy as np

from simlib.models.likelihood import Pattern, Sites
from simlib.models.parameters import Values
from simlib.models.spec import RESIDUAL
from simlib.numerics import blocks, normal_boxes
from simlib.numerics.blocks import product

_LEAST_CURVATURE = 1e-8  # of a record whose category was a foregone conclusion; its site needs an inverse
_MOST_LEVERAGE = 1 - 1e-6  # of a record that alone decides a fixed level
_SKEW_STEP = 1e-3  # in the liability's SD


class Cavity(NamedTuple):
    """What all other records say of the liabilities' means."""

    mean: np.ndarray
    covariance: np.ndarray


class Tilted(NamedTuple):
    """Each record's log probability under its cavity, with slope and curvature in the cavity's mean.

    `edges` is the slope of their sum in the edges of the pattern's categorical traits.
    """

    value: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray
    edges: np.ndarray


def cavity_of(
    pattern: Pattern, values: Values, sites: Sites, eta: np.ndarray, covariance: np.ndarray
) -> Cavity:
    """From the posterior mean and covariance of every record's expected values."""
    mapping, offset = pattern.liabilities(values.covariances[RESIDUAL])
    mean = (eta[pattern.rows] @ mapping.T + offset)[..., None]
    root = blocks.cholesky(sites.precision)
    leverage = product(root.mT, mapping, covariance[pattern.rows], mapping.T, root)
    leverage, unroot = blocks.clip_eigenvalues(leverage, 0, _MOST_LEVERAGE), blocks.inverse(root)
    without = product(unroot.mT, leverage, blocks.inverse(np.eye(len(mapping)) - leverage), unroot)
    return Cavity(mean - product(without, sites.precision, sites.value - mean), without)


def tilt(pattern: Pattern, values: Values, cavity: Cavity) -> Tilted:
    root = blocks.cholesky(cavity.covariance + pattern.given_linear(values.covariances[RESIDUAL])[2])
    found = normal_boxes.integrated(
        pattern.category, cavity.mean[..., 0], root, values.edges[pattern.categorical]
    )
    slope, unroot = found.mean[..., None], blocks.inverse(root)
    # A normal probability's second derivative in the mean is twice its derivative in the covariance.
    curvature = product(slope, slope.mT) - 2 * blocks.slope_in_matrix(root, found.root)
    relative = blocks.clip_eigenvalues(product(root.mT, curvature, root), _LEAST_CURVATURE, 1)
    return Tilted(found.value, slope, product(unroot.mT, relative, unroot), found.edges)


def matched(cavity: Cavity, tilted: Tilted) -> Sites:
    """The sites that give these cavities the mean and covariance which the true likelihood gives them."""
    wide = blocks.inverse(tilted.curvature)
    return Sites(blocks.inverse(wide - cavity.covariance), cavity.mean + product(wide, tilted.slope))


def blended(old: Sites, new: Sites, share: float) -> Sites:
    """A damped update."""
    if share == 1:
        return new
    precision = share * new.precision + (1 - share) * old.precision
    weighted = share * product(new.precision, new.value) + (1 - share) * product(old.precision, old.value)
    return Sites(precision, product(blocks.inverse(precision), weighted))


def log_scale(sites: Sites, cavity: Cavity, tilted: Tilted) -> float:
    """The log of the factors that make the sites integrate to the records' probabilities (equation 7)."""
    widening = np.eye(sites.value.shape[1]) + product(cavity.covariance, sites.precision)
    gap = sites.value - cavity.mean
    squares = product(gap.mT, sites.precision, blocks.inverse(widening), gap)
    return float(tilted.value.sum() + (blocks.log_determinant(widening).sum() + squares.sum()) / 2)


def third_derivatives(pattern: Pattern, values: Values, cavity: Cavity) -> np.ndarray:
    """Of each record's log probability, in each of its liabilities: records by liabilities."""
    out = np.empty(cavity.mean.shape[:2])
    for k, trait in enumerate(pattern.categorical):
        shift = np.zeros(cavity.mean.shape)
        shift[:, k, 0] = _SKEW_STEP * np.sqrt(
            cavity.covariance[:, k, k] + values.covariances[RESIDUAL][trait, trait]
        )
        above, below = (tilt(pattern, values, cavity._replace(mean=cavity.mean + s)) for s in (shift, -shift))
        out[:, k] = (below.curvature - above.curvature)[:, k, k] / (2 * shift[:, k, 0])
    return out
