"""Expectation propagation (EP) at given variances: the sites, the posterior, the likelihood and its score.

With linear traits alone there is nothing to update, and the result is BLUP with the restricted likelihood.
"""

from dataclasses import dataclass, replace

import numpy as np

from simlib.errors import ConvergenceError
from simlib.inference import sites as site_update
from simlib.inference.sites import Cavity, Tilted
from simlib.inference.solvers.route import Posterior, Solver
from simlib.models.likelihood import Likelihood, Sites
from simlib.models.parameters import Parameters, Values, with_one
from simlib.models.spec import RESIDUAL
from simlib.progress import Progress

_MAX_ROUNDS = 300
_ROUGHEST = 0.1  # SD; a wider tolerance holds for the score alone
_LEAST_SHARE, _DAMPING = 0.3, 0.7  # the share of an update that is taken shrinks whenever the means move more
_CAUTION, _LEAST_RATE = 2, 0.15  # on the rate at which the changes shrink
_WORST_RECORD = 0.1  # the largest move of a record counts this much, beside the root mean square


@dataclass(frozen=True, eq=False)
class Approximation:
    """The Gaussian approximation at one point of the parameters.

    `sites` has one entry for each pattern of records. `cavities` and `tilted` are keyed by the number of
    each pattern that has a categorical trait. `score` is the log likelihood's gradient, if it was wanted.
    """

    free: np.ndarray
    values: Values
    sites: list[Sites]
    posterior: Posterior
    cavities: dict[int, Cavity]
    tilted: dict[int, Tilted]
    score: np.ndarray

    def log_likelihood(self, log_determinant: float) -> float:
        """Equation 7 of docs/derivations.md, given the posterior's log determinant."""
        posterior, observations = self.posterior, self.posterior.observations
        design, w = posterior.equations.design, posterior.equations.w
        left = observations.whitened - observations.root.T @ (w @ posterior.mean)
        # The mean times the prior precision is W' times the weighted residuals.
        pull, theta = posterior.state
        squares = (
            left @ left
            + (w.T @ pull)[design.fixed_size :] @ (2 * posterior.mean - theta)[design.fixed_size :]
        )
        flat = design.fixed_size * np.log(2 * np.pi) / 2 + sum(fixed.log_scale for fixed in design.fixed)
        scales = sum(
            site_update.log_scale(self.sites[k], self.cavities[k], self.tilted[k]) for k in self.tilted
        )
        return float(observations.log_constant + flat + scales - (squares + log_determinant) / 2)


def propagate(
    solver: Solver,
    parameters: Parameters,
    free: np.ndarray,
    tolerance: float,
    near: Approximation | None = None,
    score_scale: np.ndarray | None = None,
    new_factor: bool = False,
) -> Approximation:
    """Update the sites until the means are still, to `tolerance` posterior SD.

    `near` is a start. With `score_scale`, a matrix that puts a score into SD, the score must be still too.
    """
    likelihood, values = solver.likelihood, parameters.values(free)
    score_tolerance, tolerance = tolerance, min(tolerance, _ROUGHEST)
    sites = (
        _first_sites(likelihood, parameters, free)
        if near is None
        else _carried(likelihood, parameters, near, free)
    )
    posterior, last, last_move, share = near.posterior if near else None, None, np.inf, 1.0
    with Progress() as progress:
        for count in range(_MAX_ROUNDS):
            try:
                observations = likelihood.observations(values, sites)
                posterior = solver.solve(
                    observations, values.covariances, posterior, tolerance, new_factor and not count
                )
                found = _measured(
                    likelihood, Approximation(free, values, sites, posterior, {}, {}, np.empty(0))
                )
            except np.linalg.LinAlgError as error:
                raise _no_convergence(likelihood) from error
            if score_scale is not None:
                found = replace(found, score=parameters.score(_gradient(likelihood, found)))
            if not found.tilted:
                return found
            move = np.inf if last is None else _move(likelihood, last, found)
            change = (
                0.0
                if score_scale is None or last is None
                else np.abs(score_scale @ (found.score - last.score)).max()
            )
            if solver.has_sparse_tail and last_move < np.inf:
                # These rounds are dear and converge steadily, so the next change is foreseen, not awaited.
                change *= np.clip(_CAUTION * move / last_move, _LEAST_RATE, 1)
            if posterior.is_solved and move < tolerance and change < score_tolerance:
                return found
            if np.isnan(move):
                break
            if move > max(last_move, tolerance):
                share = max(_LEAST_SHARE, _DAMPING * share)
            sites = [
                site_update.blended(old, site_update.matched(found.cavities[k], found.tilted[k]), share)
                if k in found.tilted
                else old
                for k, old in enumerate(sites)
            ]
            last, last_move = found, move
            progress.show(f"Breeding values: round {count + 1}")
    raise _no_convergence(likelihood)


def _measured(likelihood: Likelihood, found: Approximation) -> Approximation:
    """With the cavities, and what the true likelihood makes of them."""
    cavities, tilted, eta = {}, {}, _expected(likelihood, found)
    for k, pattern in enumerate(likelihood.patterns):
        if len(pattern.categorical):
            covariance = found.posterior.marginals.covariance
            cavities[k] = site_update.cavity_of(pattern, found.values, found.sites[k], eta, covariance)
            tilted[k] = site_update.tilt(pattern, found.values, cavities[k])
    return replace(found, cavities=cavities, tilted=tilted)


def _expected(likelihood: Likelihood, found: Approximation) -> np.ndarray:
    return (likelihood.w @ found.posterior.mean).reshape(likelihood.rows, -1)


def _move(likelihood: Likelihood, last: Approximation, found: Approximation) -> float:
    """How far the expected liabilities moved, in posterior SD."""
    design, traits = likelihood.design, likelihood.design.model.categorical
    variances = np.diagonal(found.posterior.marginals.covariance, axis1=1, axis2=2)
    shifts = (_expected(likelihood, found) - _expected(likelihood, last)) ** 2 / np.maximum(variances, 1e-12)
    shifts = shifts[: len(design.y), traits][design.recorded[:, traits]]
    return float(np.maximum(np.sqrt(shifts.mean()), _WORST_RECORD * np.sqrt(shifts.max())))


def _gradient(likelihood: Likelihood, found: Approximation) -> Values:
    """Of the log likelihood, in each covariance matrix (equations 8 and 9) and in the thresholds."""
    design, posterior, n = likelihood.design, found.posterior, len(likelihood.design.y)
    marginals, (pull, theta) = posterior.marginals, posterior.score_factors
    sums, gradients = posterior.equations.wt @ pull, {}
    for term in design.terms:
        surplus = term.by_level(sums).T @ term.by_level(theta) - marginals.traces[term.name]
        gradients[term.name] = surplus @ np.linalg.inv(found.values.covariances[term.name]) / 2
    pull = posterior.pull.reshape(-1, design.traits)[:n]
    precision = posterior.observations.blocks[:n] / design.weights[:, None, None]
    expected = np.tensordot(np.eye(design.traits) - marginals.leverage[:n], precision, ([0, 2], [0, 1]))
    gradients[RESIDUAL] = ((pull.T / design.weights) @ pull - expected) / 2
    edges = np.zeros(found.values.edges.shape)
    for k, tilted in found.tilted.items():
        edges[likelihood.patterns[k].categorical] += tilted.edges
    return Values(gradients, edges)


def _first_sites(likelihood: Likelihood, parameters: Parameters, free: np.ndarray) -> list[Sites]:
    """Sites for records that are known only through the overall incidence."""
    values, total, sites = parameters.values(free), _total_variances(parameters, free), []
    explained = total - np.diag(values.covariances[RESIDUAL])
    for pattern in likelihood.patterns:
        traits, count = pattern.categorical, len(pattern.rows)
        mean = np.array([likelihood.above_lowest[a] * np.sqrt(total[a]) for a in traits]).reshape(-1, 1)
        cavity = Cavity(np.tile(mean, (count, 1, 1)), np.tile(np.diag(explained[traits]), (count, 1, 1)))
        if len(traits):
            sites.append(site_update.matched(cavity, site_update.tilt(pattern, values, cavity)))
        else:
            sites.append(Sites(cavity.covariance, cavity.mean))
    return sites


def _carried(
    likelihood: Likelihood, parameters: Parameters, near: Approximation, free: np.ndarray
) -> list[Sites]:
    """Another point's sites, stretched with the liabilities."""
    stretch, sites = np.sqrt(_total_variances(parameters, free) / _total_variances(parameters, near.free)), []
    for pattern, (precision, value) in zip(likelihood.patterns, near.sites, strict=True):
        own = stretch[pattern.categorical, None]
        sites.append(Sites(precision / (own * own.T), value * own))
    return sites


def _total_variances(parameters: Parameters, free: np.ndarray) -> np.ndarray:
    return parameters.total_variances @ with_one(free)


def _no_convergence(likelihood: Likelihood) -> ConvergenceError:
    cause = "fixed effects may be nearly confounded, or omega too large"
    if likelihood.design.model.categorical:
        cause = "a covariate or a combination of fixed levels may predict the category perfectly"
    return ConvergenceError(f"the fit did not converge: {cause}")
