"""The parameters on a scale without bounds, on which a sampler can move freely.

Variances and the gaps between thresholds go by their logs. Each correlation goes by the inverse tanh of its
place in the range that the earlier entries of its matrix leave it, which keeps the matrix positive definite.
"""

import numpy as np

from simlib.models.parameters import Block, Parameters, with_one

_LEAST_LOG_DETERMINANT = -25.0  # of a correlation matrix that can still be factorised


class Unbounded:
    """Coordinate j belongs to parameter j. Arrays may have leading batch axes."""

    def __init__(self, parameters: Parameters) -> None:
        self._blocks = [block for block in parameters.blocks.values() if block.is_free.any()]
        self._thresholds = [
            forms[1:].argmax(axis=1) for forms in parameters.thresholds.values() if len(forms) > 1
        ]

    def natural(self, unbounded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parameters, and the log Jacobian from the scale of the priors to this one.

        The Jacobian is NaN where held entries leave no positive definite matrix.
        """
        free, log_jacobian = np.empty(unbounded.shape), np.zeros(unbounded.shape[:-1])
        for block in self._blocks:
            log_jacobian += _fill(block, unbounded, free)
        for own in self._thresholds:
            free[..., own] = np.exp(unbounded[..., own]).cumsum(axis=-1)
        return free, log_jacobian

    def of(self, free: np.ndarray) -> np.ndarray:
        """The reverse of `natural`, for one vector."""
        unbounded = np.empty(len(free))
        for block in self._blocks:
            matrix = block.forms @ with_one(free)
            root = np.linalg.cholesky(matrix)
            for a, b in np.argwhere(np.tril(block.is_free)):
                share = root[a, b] / np.linalg.norm(root[a, b:])
                unbounded[block.forms[a, b].argmax()] = np.log(matrix[a, a]) if a == b else np.arctanh(share)
        for own in self._thresholds:
            unbounded[own] = np.log(np.diff(free[own], prepend=0))
        return unbounded


def _fill(block: Block, unbounded: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Write the block's free entries, row by row of its correlations' root. Returns the log Jacobian."""
    width, batch, place = len(block.traits), unbounded.shape[:-1], block.forms.argmax(axis=-1)
    held, sd = block.forms[..., -1], np.empty((*batch, width))
    for a in range(width):
        if block.is_free[a, a]:
            free[..., place[a, a]] = np.exp(unbounded[..., place[a, a]])
        sd[..., a] = np.sqrt(free[..., place[a, a]] if block.is_free[a, a] else held[a, a])
    root, log_jacobian, log_determinant = np.zeros((*batch, width, width)), np.zeros(batch), np.zeros(batch)
    root[..., 0, 0] = 1
    for a in range(1, width):
        left = np.ones(batch)
        for b in range(a):
            centre = (root[..., a, :b] * root[..., b, :b]).sum(axis=-1)
            radius = root[..., b, b] * np.sqrt(left)
            if block.is_free[a, b]:
                share = np.tanh(unbounded[..., place[a, b]])
                free[..., place[a, b]] = (centre + radius * share) * sd[..., a] * sd[..., b]
                log_jacobian += np.log(radius * (1 - share**2))
            else:
                share = (held[a, b] / (sd[..., a] * sd[..., b]) - centre) / radius
            root[..., a, b], left = share * np.sqrt(left), left * (1 - share**2)
        root[..., a, a], log_determinant = np.sqrt(left), log_determinant + np.log(left)
    log_jacobian -= log_determinant if np.triu(block.is_free, 1).any() else 0
    return np.where(log_determinant > _LEAST_LOG_DETERMINANT, log_jacobian, np.nan)
