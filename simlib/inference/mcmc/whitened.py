"""The exact joint posterior of effects and variances, in coordinates where it is nearly standard normal.

EP chooses the coordinates, so it decides how fast a sampler mixes but not what it samples.

Each term is written as S xi, where xi keeps the prior of EP's estimate and S depends on the variances.
Then xi = m + inv(L') x for EP's mean m and factor L, and x = J g + stretch(B g) * z. Here g is the
change in the free parameters, levelled off far from the estimate, and J and B follow how the mean and
the factor's diagonal move with them. The map from z is triangular, so its Jacobian is exact.
"""

from typing import NamedTuple

import numpy as np

from simlib.inference.ep import Propagation
from simlib.inference.mcmc.record_density import record_density, residual_terms
from simlib.inference.solvers.direct import ExactPosterior
from simlib.jit import fast_kernel
from simlib.models.parameters import derivative
from simlib.numerics.product import column_dots, times

_REACH = 1.5  # g levels off at this change in a log variance


class Point(NamedTuple):
    """The log density plus |z|^2 / 2, its gradients, and the effects. The last axis is the chain."""

    value: np.ndarray
    z_slope: np.ndarray
    free_slope: np.ndarray
    theta: np.ndarray


class WhitenedPosterior:
    """See the module. z is equations by chains, and `free` is free parameters by chains."""

    def __init__(self, ep: Propagation) -> None:
        self.design, self.parameters, self.likelihood = ep.design, ep.parameters, ep.likelihood
        self.equations, self.centre, values = ep.equations, ep.free, ep.values
        self._unroot = np.linalg.inv(_upper_root(values.covariances[:-1]))
        diagonals = [
            self.equations.factor(
                ep.likelihood.observations(near.values, near.sites), near.values.covariances
            ).log_diagonal()
            for near in ep.neighbours
        ]
        observations = ep.likelihood.observations(values, ep.sites)
        reference = ExactPosterior(self.equations, observations, values.covariances)
        self.factor, self.mean = reference.factor, reference.mean[:, None]
        self.shifts, self.stretches = np.zeros((2, len(self.centre), len(self.mean)))
        for k, (near, diagonal) in enumerate(zip(ep.neighbours, diagonals, strict=True)):
            scales = self._scales(near.values.covariances)
            xi = self.design.scale_terms(np.linalg.inv(scales), near.mean[:, None])
            self.shifts[k] = self.factor.uncolour(xi - ep.posterior.mean[:, None])[:, 0] / near.step
            own = self.design.scale_terms(scales * np.eye(self.design.traits), np.ones_like(xi))[
                self.factor.order, 0
            ]
            self.stretches[k] = (self.factor.log_diagonal() - diagonal - np.log(own)) / near.step

        # The records' sites, which the exact likelihood replaces. Rows after them are part of the prior.
        real = np.arange(len(observations.whitened))[:, None] < self.design.y.size
        self._site_precision = observations.precision.multiply(real).tocsr()
        self._site_pull = (observations.root @ observations.whitened)[:, None] * real

    def at(self, z: np.ndarray, free: np.ndarray, value: bool = True) -> Point:
        """The density. Without `value`, only the gradients are right."""
        design, equations, chains, moving = self.design, self.equations, z.shape[1], len(free) > 0
        terms, t = len(design.terms), design.traits
        sizes = np.cumsum([terms * t * t, 3 * t - 2, max(len(self.likelihood.categories) - 1, 1), len(free)])
        scales, residuals, thresholds, g, log_prior = np.split(self._derived(free.T).T.copy(), sizes)
        scales = scales.reshape(terms, t, t, chains)
        x, total = z, log_prior[0]
        if moving:
            s, x = np.dot(self.stretches.T, g), np.dot(self.shifts.T, g)
            _place(z.ravel(), s.ravel(), x.ravel())
            if value:
                total = total + _log_stretches(s) + 0.5 * (column_dots(z, z) - column_dots(x, x))
        xi = self.factor.colour(x.copy())
        xi += self.mean
        theta = design.scale_terms(scales, xi) if moving else xi
        eta = times(equations.w, theta)
        density = record_density(self.likelihood, eta.reshape(-1, t, chains), residuals, thresholds)
        site_eta = times(equations.w, xi) if moving else eta
        site_slope = times(self._site_precision, site_eta, add_to=np.repeat(-self._site_pull, chains, axis=1))
        total = total + density.value
        if value:
            total += 0.5 * (column_dots(site_eta, site_slope) - self._site_pull[:, 0] @ site_eta)
        if not moving:
            site_slope += density.eta.reshape(-1, chains)
            return Point(total, self.factor.whiten(times(equations.wt, site_slope)), free, theta)

        theta_slope = times(equations.wt, density.eta.reshape(-1, chains))
        xi_slope = times(
            equations.wt, site_slope, add_to=design.scale_terms(scales.swapaxes(1, 2), theta_slope)
        )
        z_slope = self.factor.whiten(xi_slope)
        _pull_back(z.ravel(), s.ravel(), x.ravel(), z_slope.ravel())
        g_slope = self.shifts @ x + self.stretches @ s
        theta_slope, xi = theta_slope.reshape(-1, t, chains), xi.reshape(-1, t, chains)
        scale_slope = [
            np.einsum("iac,ibc->abc", theta_slope[term.nodes], xi[term.nodes]) for term in design.terms
        ]
        slopes = [
            np.reshape(scale_slope, (-1, chains)),
            density.residuals,
            density.thresholds,
            g_slope,
            np.ones(chains),
        ]
        free_slope = np.einsum("kcj,jc->kc", derivative(self._derived, free.T), np.vstack(slopes))
        return Point(total, z_slope, free_slope, theta)

    def _scales(self, covariances: np.ndarray) -> np.ndarray:
        return _upper_root(covariances[..., :-1, :, :]) @ self._unroot

    def _derived(self, free: np.ndarray) -> np.ndarray:
        """All that depends on the free parameters alone, side by side on the last axis."""
        values = self.parameters.values(free)
        parts = [
            self._scales(values.covariances).reshape(*free.shape[:-1], -1),
            residual_terms(self.likelihood, values.covariances[..., -1, :, :]),
            values.thresholds,
            _REACH * np.tanh((free - self.centre) / _REACH),
            self.parameters.log_prior(values)[..., None],
        ]
        return np.concatenate(parts, axis=-1)


def _upper_root(covariances: np.ndarray) -> np.ndarray:
    """U with U U' = the covariance. Upper, because the factor eliminates a level's first trait first."""
    if covariances.shape[-1] == 1:
        return np.sqrt(covariances)
    root = np.zeros_like(covariances)
    root[..., :, 1] = covariances[..., :, 1] / np.sqrt(covariances[..., 1:, 1])
    root[..., 0, 0] = np.sqrt(covariances[..., 0, 0] - root[..., 0, 1] ** 2)
    return root


@fast_kernel
def _place(z: np.ndarray, s: np.ndarray, x: np.ndarray) -> None:
    """Add the stretched z to x; all flat. The stretch exp(asinh(s)) is positive and needs no exponential."""
    for i in range(len(z)):
        x[i] += (s[i] + np.sqrt(1 + s[i] * s[i])) * z[i]


@fast_kernel
def _pull_back(z: np.ndarray, s: np.ndarray, x: np.ndarray, slope: np.ndarray) -> None:
    """From the remainder's slope in x: overwrite s, x and it with the whole slopes in s, x and z."""
    for i in range(len(z)):
        root = np.sqrt(1 + s[i] * s[i])
        stretch, in_x = s[i] + root, slope[i] - x[i]
        s[i], x[i], slope[i] = (in_x * z[i] * stretch + 1) / root, in_x, in_x * stretch + z[i]


@fast_kernel
def _log_stretches(s: np.ndarray) -> np.ndarray:
    """Column sums of asinh(s), with one logarithm for 16 rows."""
    total, product = np.zeros(s.shape[1]), np.ones(s.shape[1])
    for i in range(len(s)):
        for c in range(s.shape[1]):
            product[c] *= s[i, c] + np.sqrt(1 + s[i, c] * s[i, c])
        if i % 16 == 15 or i == len(s) - 1:
            for c in range(s.shape[1]):
                total[c] += np.log(product[c])
                product[c] = 1
    return total
