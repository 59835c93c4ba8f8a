"""Coordinates in which the log likelihood is nearly quadratic (equation 12 of docs/derivations.md).

Each parameter is divided by its traits' total SD, so a variance becomes a share. A linear trait's residual
variance gives way to the log of its total. A share of zero is still a point like any other.
"""

import numpy as np

from simlib.models.parameters import Parameters, with_one
from simlib.models.quantities import Ratio


class Coordinates:
    """One for each parameter.

    Attributes
    ----------
    is_share
        Which coordinates are shares of a liability's variance.
    needs_neighbour
        Those whose curvature average information cannot give: the variances, covariances and thresholds
        of liabilities alone, and the residual covariance with a trait that only survivors have.
    """

    def __init__(self, parameters: Parameters) -> None:
        size, totals, categorical = len(parameters), parameters.total_variances, parameters.model.categorical
        self._ratio = Ratio(np.eye(size, size + 1), *np.tile(parameters.one, (2, size, 1)))
        self._is_log, self.is_share, self.needs_neighbour = np.zeros((3, size), bool)
        for block in parameters.blocks.values():
            for a, b in np.argwhere(np.triu(block.is_free)):
                j, traits = block.forms[a, b].argmax(), block.traits[[a, b]]
                if block.kind == "residual" and a == b:
                    self._ratio.top[j], self._is_log[j] = totals[a], True
                    continue
                self._ratio.top[j] *= np.sqrt(block.moments[a, a] * block.moments[b, b])
                self._ratio.left[j], self._ratio.right[j] = totals[traits]
                self.needs_neighbour[j] = np.isin(traits, categorical).all()
                self.is_share[j] = self.needs_neighbour[j] and a == b
                self.needs_neighbour[j] |= block.kind == "residual" and parameters.is_selected[a, b]
        for a, forms in parameters.thresholds.items():
            own = forms[1:].argmax(axis=1)
            self._ratio.left[own], self.needs_neighbour[own] = totals[a], True

    def at(self, free: np.ndarray) -> np.ndarray:
        ratios = self._ratio.at(free)
        return np.log(ratios, out=ratios, where=self._is_log)

    def bend(self, free: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The second derivatives in the parameters of a weighted sum of the coordinates."""
        top, left, right = (forms[:, :-1] for forms in self._ratio)
        at_top, at_left, at_right = (forms @ with_one(free) for forms in self._ratio)
        left, right = left / at_left[:, None], right / at_right[:, None]
        scaled, shared = weights / np.sqrt(at_left * at_right), (left + right) / 2
        cross, own = (top.T * scaled) @ shared, scaled * at_top
        logs = np.divide(weights, at_top**2, out=np.zeros(len(weights)), where=self._is_log)
        squares = (shared.T * own) @ shared + ((left.T * own) @ left + (right.T * own) @ right) / 2
        return squares - cross - cross.T - (top.T * logs) @ top

    def jacobian(self, free: np.ndarray) -> np.ndarray:
        """Coordinates by parameters."""
        return self._ratio.slopes(free) / np.where(self._is_log, self._ratio.top @ with_one(free), 1)[:, None]
