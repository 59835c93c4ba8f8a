"""SDs, intervals and posterior draws from a converged EP."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit, ndtri

from simlib.inference.ep import Propagation
from simlib.inference.solvers.direct import ExactPosterior
from simlib.models.fitted import Fit, FocalDraws
from simlib.models.parameters import derivative
from simlib.models.tables import Quantity, Solution, breeding_factor, quantities, summarise
from simlib.numerics.simd import LANES

_Z95 = float(ndtri(0.975))
_EXACT_DRAWS, _SOLVED_DRAWS, _SD_DRAWS = 256, 32, 256
_SCALES: dict[str, tuple[Callable, Callable, float, float]] = {
    "positive": (np.log, np.exp, 0, np.inf),
    "share": (logit, expit, 0, 1),
    "correlation": (np.arctanh, np.tanh, -1, 1),
    "real": (np.asarray, np.asarray, -np.inf, np.inf),
}


def summarise_ep(ep: Propagation, sd: bool, focal: np.ndarray | None, base: np.ndarray | None) -> Fit:
    """The fit. `focal` and `base` are rows of the pedigree."""
    design, notes = ep.design, []
    rng = np.random.default_rng([ep.parameters.model.seed, 1])
    genetic = design.terms[0].nodes
    relationships = np.full(len(design.pedigree), np.nan)
    variances = np.full((design.levels, design.traits), np.nan)
    genetic_variances = variances[genetic]
    if sd and isinstance(ep.posterior, ExactPosterior):
        variances, genetic_variances = ep.posterior.variances, _with_groups(ep.posterior)
        relationships = ep.genomic.diagonal if ep.genomic else 1 + design.pedigree.inbreeding
    elif sd:
        variances, genetic_variances, relationships, error = _sampled_variances(ep, rng)
        notes.append(
            f"SDs and reliabilities are approximate. They come from {_SD_DRAWS} "
            f"posterior draws, pooled with the pedigree model's; an SD's error is about {error:.1%}."
        )
    elif ep.likelihood.is_categorical:
        variances = ep.anchor.variances  # for predicted probabilities

    uncertainty = np.linalg.inv(ep.information)
    slopes = derivative(lambda free: ep.parameters.values(free).thresholds, ep.free)
    threshold_sd = np.sqrt(np.einsum("ka,kl,la->a", slopes, uncertainty, slopes))
    theta = ep.posterior.mean.reshape(design.levels, -1)
    solution = Solution(
        ep.values, theta, variances, genetic_variances, relationships, _intervals(ep), threshold_sd
    )
    fit = summarise(design, ep.parameters, ep.likelihood.alike_levels, solution)
    if not sd:
        fit.effects["sd"] = np.nan
    draws = None if focal is None or base is None else _focal_draws(ep, rng, focal, base)
    return replace(fit, notes=fit.notes + notes, focal=draws)


def _intervals(ep: Propagation) -> dict[Quantity, tuple[float, float, float]]:
    """Wald intervals on the unbounded scale, or on the natural one for an estimate near its bound."""
    estimates, uncertainty, out = quantities(ep.parameters, ep.values), np.linalg.inv(ep.information), {}
    slopes = derivative(
        lambda free: np.stack(list(quantities(ep.parameters, ep.parameters.values(free)).values()), axis=-1),
        ep.free,
    )
    errors = np.sqrt(np.einsum("ka,kl,la->a", slopes, uncertainty, slopes))
    for (quantity, estimate), error in zip(estimates.items(), errors, strict=True):
        forward, back, least, most = _SCALES[quantity.support]
        limits = np.full(2, np.nan)
        if error > 0:
            nudge = 1e-6 * min(error, estimate - least, most - estimate)
            stretched = error * (forward(estimate + nudge) - forward(estimate - nudge)) / (2 * nudge)
            signs = np.array([-_Z95, _Z95])
            bounded = np.clip(estimate + signs * error, least, most)
            limits = back(forward(estimate) + signs * stretched) if stretched < 1.2 else bounded
        out[quantity] = (float(estimate), float(limits[0]), float(limits[1]))
    return out


def _with_groups(posterior: ExactPosterior) -> np.ndarray:
    """The variance of each genetic effect together with its unknown-parent groups."""
    design = posterior.equations.design
    genetic, shares, t = design.terms[0].nodes, design.pedigree.group_shares, design.traits
    variances, groups = (
        posterior.variances[genetic].copy(),
        np.arange(genetic.start - shares.shape[1], genetic.start),
    )
    for a in range(t if len(groups) else 0):
        unit = np.zeros((design.levels * t, len(groups)))
        unit[groups * t + a, np.arange(len(groups))] = 1
        covariance = posterior.covariance_times(unit)[a::t]
        variances[:, a] += ((2 * covariance[genetic] + shares @ covariance[groups]) * shares).sum(axis=1)
    return variances


def _sampled_variances(
    ep: Propagation, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Variances from draws, the relationships' diagonal, and the relative error of an animal's SD."""
    design, genetic = ep.design, ep.design.terms[0].nodes
    assert ep.genomic is not None
    squares, genetic_squares = (
        np.zeros((design.levels, design.traits)),
        np.zeros((len(design.pedigree), design.traits)),
    )
    for _ in range(_SD_DRAWS // LANES):
        errors = ep.posterior.errors(rng, LANES).reshape(design.levels, design.traits, LANES)
        squares += (errors**2).sum(axis=2) / _SD_DRAWS
        genetic_squares += (design.genetic_values(errors) ** 2).sum(axis=2) / _SD_DRAWS
    relationships = 1 + design.pedigree.inbreeding
    change = ep.genomic.sampled_diagonal(rng) / relationships
    genotyped = np.isin(np.arange(len(change)), ep.genomic.genotyped)

    variances, genetic_variances, noise = ep.anchor.variances.copy(), _with_groups(ep.anchor), []
    for a in range(design.traits):
        unexplained = variances[genetic, a] / (ep.values.covariances[0, a, a] * relationships)
        kinds = (
            2 * np.searchsorted(np.quantile(unexplained, np.linspace(0.1, 0.9, 9)), unexplained) + genotyped
        )
        variances[genetic, a], error = _pool(squares[genetic, a], variances[genetic, a] * change, kinds)
        genetic_variances[:, a], _ = _pool(genetic_squares[:, a], genetic_variances[:, a] * change, kinds)
        noise.append(error)
        for levels in (slice(0, genetic.start), *(term.nodes for term in design.terms[1:])):
            known = np.flatnonzero(variances[levels, a]) + levels.start
            variances[known, a], _ = _pool(squares[known, a], variances[known, a], np.zeros(len(known), int))
    return variances, genetic_variances, relationships * change, 0.5 * max(noise)


def _pool(sampled: np.ndarray, expected: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, float]:
    """Shrink sampled variances towards the expected ones times their kind's ratio; and the relative error."""
    noise, size = 2 / _SD_DRAWS, np.maximum(np.bincount(kinds), 1)
    ratio = np.log(sampled / expected) + noise / 2
    centre = (np.bincount(kinds, ratio) / size)[kinds]
    spread = np.maximum(np.bincount(kinds, (ratio - centre) ** 2) / size - noise, 0)[kinds]
    trust = spread / (spread + noise)
    return expected * np.exp(centre + trust * (ratio - centre)), float(np.sqrt(noise * trust.mean()))


def _focal_draws(
    ep: Propagation, rng: np.random.Generator, focal: np.ndarray, base: np.ndarray
) -> FocalDraws:
    design, posterior = ep.design, ep.posterior

    def of_interest(theta: np.ndarray) -> np.ndarray:
        """The focal animals' breeding values for the first trait, and then the base's mean."""
        values = design.genetic_values(theta.reshape(design.levels, design.traits, -1)[:, 0])
        return breeding_factor(ep.parameters.model) * np.vstack([values[focal], values[base].mean(axis=0)])

    count = _EXACT_DRAWS if isinstance(posterior, ExactPosterior) else _SOLVED_DRAWS
    mean = of_interest(posterior.mean)
    errors = np.hstack([of_interest(posterior.errors(rng, LANES)) for _ in range(count // LANES)])
    share = np.bincount(focal, minlength=len(design.pedigree))[:, None] / len(focal)
    if isinstance(posterior, ExactPosterior):  # mean PEV less mean PEC
        weights = np.zeros((design.levels, design.traits))
        genetic, groups = design.terms[0].nodes, len(design.pedigree.groups)
        weights[genetic, :1] = share
        weights[genetic.start - groups : genetic.start, :1] = design.pedigree.group_shares.T @ share
        common = weights.ravel() @ posterior.covariance_times(weights.reshape(-1, 1))[:, 0]
        unknown = _with_groups(posterior)[focal, 0].mean() - common
        unknown *= breeding_factor(ep.parameters.model) ** 2
    else:
        unknown = errors[:-1].var(axis=0).mean()

    draws = mean + errors
    if len(ep.free):
        # Move each draw with a draw of the variances: the mean linearly, and the error by the rule
        # that holds for one effect, d log PEV / d log variance = PEV / variance.
        normals = rng.standard_normal((len(ep.free), count))
        normals /= np.sqrt((normals**2).mean(axis=1, keepdims=True))
        moves = np.clip(np.linalg.cholesky(np.linalg.inv(ep.information)) @ normals, -2, 2)
        slopes = np.hstack([(of_interest(near.mean) - mean) / near.step for near in ep.neighbours])
        variance = ep.values.covariances[0, 0, 0]
        ratio = ep.parameters.values(ep.free + moves.T).covariances[:, 0, 0, 0] / variance
        prior = breeding_factor(ep.parameters.model) ** 2 * variance * design.pedigree.spread(focal)
        draws = mean + slopes @ moves + errors * ratio ** (0.5 * min(unknown / prior, 1))
    return FocalDraws(draws[:-1].T, draws[-1], float(mean[:-1].var() + unknown), count - 1)
