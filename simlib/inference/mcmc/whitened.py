"""The exact joint posterior of effects and variances, in coordinates where it is nearly standard normal.

EP chooses the coordinates, so it decides how fast a sampler mixes but not what it samples.
Equation 17 of docs/derivations.md has the map.

Each term is written as S xi, where xi keeps the prior of EP's estimate and S depends on the variances.
Then xi = m + inv(L') x for EP's mean m and factor L, and x = J g + stretch(B g) * z. Here g is the
change in the free parameters, levelled off far from the estimate, and J and B follow how the mean and
the factor's diagonal move with them. The map from z is triangular, so its Jacobian is exact.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from simlib.inference.ep import Approximation, propagate
from simlib.inference.mcmc.record_density import node_count, record_density
from simlib.inference.mcmc.unbounded import Unbounded
from simlib.inference.variances.search import Precision
from simlib.inference.variances.surface import Surface, positive
from simlib.jit import fast_kernel
from simlib.models.parameters import Values
from simlib.numerics.blocks import cholesky
from simlib.numerics.product import column_dots, times

_REACH = 1.5  # g levels off at this change in a log variance
_NEIGHBOUR = 0.02, 0.2  # the least and the most by which a neighbour's coordinate differs
_DIFFERENCE = 1e-5


class Point(NamedTuple):
    """The log density plus |z|^2 / 2, its gradients, and the effects. The last axis is the chain."""

    value: np.ndarray
    z_slope: np.ndarray
    free_slope: np.ndarray
    theta: np.ndarray


class WhitenedPosterior:
    """See the module. Both z and `free`, the parameters on their `Unbounded` scale, are by chains.

    z has one row for each equation, and then the records' nodes.

    Attributes
    ----------
    centre, information
        EP's estimate of `free`, and its precision.
    """

    def __init__(self, surface: Surface, found: Approximation, covariance: np.ndarray) -> None:
        """`covariance` is that of the estimate that `found` is at."""
        solver, priors = surface.solver, surface.priors
        self.parameters = surface.parameters
        self.likelihood = solver.likelihood
        self.equations = solver.equations
        self.design, self.scale = self.likelihood.design, Unbounded(self.parameters)
        self._prior = priors.given + priors.default + surface.flat_effects
        self.centre, self.size = self.scale.of(found.free), self.design.size + node_count(self.likelihood)
        inverse = np.linalg.inv(_derivative(lambda free: self.scale.natural(free)[0], self.centre).T)
        self.information = np.linalg.inv(positive(inverse @ covariance @ inverse.T))
        self._unroot = {
            name: np.linalg.inv(_upper_root(m)) for name, m in found.posterior.covariances.items()
        }

        # Only what is needed of each neighbour is kept, since a factor can be very large.
        steps, means, diagonals = np.clip(np.diag(self.information) ** -0.5, *_NEIGHBOUR), [], []
        for k in range(len(steps)):
            while np.isnan((nearby := self.scale.natural(self.centre + steps[k] * np.eye(len(steps))[k]))[1]):
                steps[k] *= -0.7
            near = propagate(solver, self.parameters, nearby[0], Precision.of(solver).tolerance, found)
            scales, posterior = self._scales(near.values), near.posterior
            own = self.design.scale_terms(
                {n: np.diag(np.diag(m)) for n, m in scales.items()}, np.ones((self.design.size, 1))
            )
            means.append(
                self.design.scale_terms(
                    {n: np.linalg.inv(m) for n, m in scales.items()}, posterior.mean[:, None]
                )
            )
            factor = posterior.exact().factor
            diagonals.append(factor.log_diagonal() + np.log(own[factor.order, 0]))
        reference = found.posterior.exact()
        self.factor, self.mean = reference.factor, reference.mean[:, None]
        self.shifts, self.stretches = np.zeros((2, len(steps), self.design.size))
        for k, (step, mean, diagonal) in enumerate(zip(steps, means, diagonals, strict=True)):
            self.shifts[k] = self.factor.uncolour(mean - found.posterior.mean[:, None])[:, 0] / step
            self.stretches[k] = (self.factor.log_diagonal() - diagonal) / step

        # The records' sites, which the exact likelihood replaces. Rows after them are part of the prior.
        observations = reference.observations
        real = np.arange(len(observations.whitened))[:, None] < self.design.y.size
        self._site_precision = observations.precision.multiply(real).tocsr()
        self._site_pull = (observations.root @ observations.whitened)[:, None] * real

    def at(self, z: np.ndarray, free: np.ndarray, value: bool = True) -> Point:
        """The density. Without `value`, only the gradients are right."""
        design, equations, chains, moving = self.design, self.equations, z.shape[1], len(free) > 0
        (z, nodes), (natural, log_jacobian) = np.split(z, [design.size]), self.scale.natural(free.T)
        values = self.parameters.values(natural)
        x, total = z, np.zeros(chains)
        if moving:
            g = _REACH * np.tanh((free - self.centre[:, None]) / _REACH)
            scales = {name: np.moveaxis(matrix, 0, -1) for name, matrix in self._scales(values).items()}
            s, x = np.dot(self.stretches.T, g), np.dot(self.shifts.T, g)
            _place(z.ravel(), s.ravel(), x.ravel())
            if value:
                total = (
                    self._prior.value(natural)
                    + log_jacobian
                    + _log_stretches(s)
                    + (column_dots(z, z) - column_dots(x, x)) / 2
                )
        xi = self.factor.colour(x.copy())
        xi += self.mean
        theta = design.scale_terms(scales, xi) if moving else xi
        eta = times(equations.w, theta)
        density = record_density(self.likelihood, eta.reshape(-1, design.traits, chains), values, nodes)
        site_eta = times(equations.w, xi) if moving else eta
        site_slope = times(self._site_precision, site_eta, add_to=np.repeat(-self._site_pull, chains, axis=1))
        total += density.value
        if value:
            total += (column_dots(site_eta, site_slope) - self._site_pull[:, 0] @ site_eta) / 2
        if not moving:
            site_slope += density.eta.reshape(-1, chains)
            return Point(
                total,
                _stacked(self.factor.whiten(times(equations.wt, site_slope)), density.nodes),
                free,
                theta,
            )

        theta_slope = times(equations.wt, density.eta.reshape(-1, chains))
        through_scales = design.scale_terms(
            {name: m.swapaxes(0, 1) for name, m in scales.items()}, theta_slope
        )
        z_slope = self.factor.whiten(times(equations.wt, site_slope, add_to=through_scales))
        _pull_back(z.ravel(), s.ravel(), x.ravel(), z_slope.ravel())
        slopes = [
            *(
                np.einsum("iac,ibc->abc", t.by_level(theta_slope), t.by_level(xi)).reshape(-1, chains)
                for t in design.terms
            ),
            (self.parameters.score(density.values) + self._prior.gradients(natural)).T,
            np.ones(chains),
        ]
        free_slope = np.einsum("kcj,jc->kc", _derivative(self._derived, free.T), np.vstack(slopes))
        free_slope += (self.shifts @ x + self.stretches @ s) * (1 - (g / _REACH) ** 2)
        return Point(total, _stacked(z_slope, density.nodes), free_slope, theta)

    def _scales(self, values: Values) -> dict[str, np.ndarray]:
        return {
            t.name: _upper_root(values.covariances[t.name]) @ self._unroot[t.name] for t in self.design.terms
        }

    def _derived(self, free: np.ndarray) -> np.ndarray:
        """All that depends on the parameters alone, side by side: the scales, themselves, the Jacobian."""
        natural, log_jacobian = self.scale.natural(free)
        # A difference may step over a bound that held entries set. Its NaN then rejects the trajectory.
        inside = np.where(np.isnan(log_jacobian)[..., None], self.parameters.start, natural)
        scales = [
            m.reshape(*free.shape[:-1], -1) for m in self._scales(self.parameters.values(inside)).values()
        ]
        return np.concatenate([*scales, natural, log_jacobian[..., None]], axis=-1)


def _stacked(effects: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    return np.vstack([effects, nodes]) if len(nodes) else effects


def _derivative(function: Callable[[np.ndarray], np.ndarray], free: np.ndarray) -> np.ndarray:
    """Central differences of a cheap function that takes batches. The first axis is the parameter."""
    size = free.shape[-1]
    shifts = (_DIFFERENCE * np.eye(size)).reshape(size, *[1] * (free.ndim - 1), size)
    above, below = function(np.stack([free + shifts, free - shifts]))
    return (above - below) / (2 * _DIFFERENCE)


def _upper_root(covariances: np.ndarray) -> np.ndarray:
    """U with U U' = the covariance. Upper, because the factor eliminates a level's first column first."""
    return cholesky(covariances[..., ::-1, ::-1])[..., ::-1, ::-1]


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
