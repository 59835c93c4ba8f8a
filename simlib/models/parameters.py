"""Variances, correlations and thresholds as one unconstrained vector, and their prior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from simlib.errors import InputError
from simlib.models.design import Design
from simlib.models.spec import Covariance, Model

_VARIANCE_RANGE = (1e-7, 1e3)  # as multiples of the trait's variance
_MAX_CORRELATION = 0.9999


class Values(NamedTuple):
    """One covariance matrix per term and then the residual's; and the thresholds, the first of them 0.

    Both arrays may have leading batch axes.
    """

    covariances: np.ndarray
    thresholds: np.ndarray


class Parameters:
    """The free parameters: log variances, Fisher-transformed correlations, log gaps between thresholds."""

    def __init__(self, design: Design, model: Model, start: dict[str, Covariance] | None = None) -> None:
        self.model, self.traits = model, design.traits
        self.components = [*(term.name for term in design.terms), "residual"]
        kinds = np.array([trait.kind != "linear" for trait in model.traits])
        self.categorical = int(kinds.argmax()) if kinds.any() else None
        for name in (*model.variances, *model.priors):
            if name not in self.components:
                raise InputError(
                    f"{name!r} is no variance component of this model: {', '.join(self.components)}"
                )
        for name, prior in model.priors.items():
            if prior.df <= 0:
                raise InputError(f"the prior of {name!r} needs degrees of freedom above 0")
        self._priors = {
            k: (model.priors[name].df, self._matrix(f"prior scale of {name!r}", model.priors[name].scale))
            for k, name in enumerate(self.components)
            if name in model.priors and name not in model.variances
        }
        self.has_default_prior = kinds.any() or model.method == "mcmc"
        self._default = np.array(
            [name not in model.variances | model.priors for name in self.components[:-1]]
        )
        self._breeding_scale = np.ones(len(self.components))
        self._breeding_scale[0] = 4 if model.sire_model else 1
        self._private = _private_shares(design)

        spread = np.where(kinds, 1.0, np.nanvar(design.y, axis=0))
        guess = np.array([np.diag(0.3 * spread / scale) for scale in self._breeding_scale])
        guess[-1] = np.diag(np.where(kinds, 1.0, 0.6 * spread))
        for k, name in enumerate(self.components):
            if name in (given := (start or {}) | model.variances):
                guess[k] = self._matrix(f"variance {name!r}", given[name])
        gaps = np.empty(0)
        if self.categorical is not None:
            categories = design.y[:, self.categorical]
            counts = np.unique(categories[~np.isnan(categories)], return_counts=True)[1]
            total = guess[:, self.categorical, self.categorical].sum()
            gaps = np.diff(ndtri(counts.cumsum()[:-1] / counts.sum())) * np.sqrt(total)
            self._locations = design.estimable[:, self.categorical].sum() + len(gaps)
        packed = self._pack(guess)
        free = np.tile([[name not in model.variances] for name in self.components], packed.shape[1])
        if self.categorical is not None:
            free[-1, 2 * self.categorical] = False
        self._all = np.concatenate([packed.ravel(), np.log(gaps)])
        self._free = np.concatenate([free.ravel(), np.ones(len(gaps), bool)])
        self.estimated = free.any(axis=1)
        self.start = self._all[self._free]
        limits = self._pack(np.multiply.outer(_VARIANCE_RANGE, np.diag(spread)))
        limits[:, 1::2] = np.arctanh([[-_MAX_CORRELATION], [_MAX_CORRELATION]])
        limits = np.hstack([np.tile(limits, len(packed)), np.tile([[-15.0], [10.0]], len(gaps))])
        self.lower, self.upper = limits[:, self._free]

    def __len__(self) -> int:
        return len(self.start)

    def values(self, free: np.ndarray) -> Values:
        """What a vector, or a batch of them, stands for."""
        batch, size = free.shape[:-1], len(self.components) * (2 * self.traits - 1)
        full = np.tile(self._all, (*batch, 1))
        full[..., self._free] = free
        packed = full[..., :size].reshape(*batch, len(self.components), -1)
        sd = np.exp(0.5 * packed[..., ::2])
        covariances = sd[..., :, None] * sd[..., None, :]
        if self.traits == 2:
            covariances[..., [0, 1], [1, 0]] *= np.tanh(packed[..., 1:2])
        thresholds = np.concatenate(
            [np.zeros((*batch, 1)), np.exp(full[..., size:]).cumsum(axis=-1)], axis=-1
        )
        return Values(covariances, thresholds)

    def unbounded_liability(self, free: np.ndarray) -> bool:
        """Whether an estimated variance of the categorical trait has run to its upper limit."""
        if self.categorical is None:
            return False
        variances = self.values(free).covariances[self.estimated, self.categorical, self.categorical]
        return bool((variances > 0.99 * _VARIANCE_RANGE[1]).any())

    def log_prior(self, values: Values) -> np.ndarray:
        """The prior density of the free vector, up to a constant."""
        variances = np.diagonal(values.covariances, axis1=-2, axis2=-1)
        log_variances = np.log(variances).sum(axis=-1)
        log_unexplained = np.zeros_like(log_variances)  # log(1 - r2)
        if self.traits == 2:
            log_unexplained = np.log1p(-(values.covariances[..., 0, 1] ** 2) / variances.prod(axis=-1))
        density = np.log(np.diff(values.thresholds, axis=-1)).sum(axis=-1)
        for k, (df, scale) in self._priors.items():
            log_determinant = log_variances[..., k] + log_unexplained[..., k]
            trace = (np.linalg.inv(values.covariances[..., k, :, :]) * scale).sum(axis=(-2, -1))
            jacobian = (self.traits + 1) / 2 * log_variances[..., k] + log_unexplained[..., k]
            density = density + jacobian - (df + self.traits + 1) / 2 * log_determinant - df / 2 * trace
        if not self.has_default_prior:
            return density
        # Uniform on the shares of the total variance, and on each correlation.
        shares = variances * self._breeding_scale[:, None]
        total, own = shares.sum(axis=-2), shares[..., :-1, :][..., self._default, :]
        rest = shares[..., ~np.append(self._default, False), :].sum(axis=-2)
        density = density + (
            np.log(own).sum(axis=-2) + np.log(rest) - (own.shape[-2] + 1) * np.log(total)
        ).sum(-1)
        unset = [k for k in np.flatnonzero(self.estimated) if k not in self._priors]
        density = density + log_unexplained[..., unset].sum(axis=-1)
        if self.categorical is not None and self._default.any():
            # Variance that belongs to single records only stretches the liability. Flat priors on the
            # fixed effects would reward that without bound, so they are flat on the unstretched scale.
            private = (variances[..., self.categorical] * self._private).sum(axis=-1)
            density = density - 0.5 * self._locations * np.log(private)
        return density

    def score(self, free: np.ndarray, gradient: Values) -> np.ndarray:
        """The log posterior's gradient in the free vector, from the likelihood's gradient in the values."""

        def linearised(points: np.ndarray) -> np.ndarray:
            values = self.values(points)
            change = (values.covariances * gradient.covariances).sum(axis=(-3, -2, -1))
            return change + values.thresholds @ gradient.thresholds + self.log_prior(values)

        return derivative(linearised, free)

    def named(self, values: Values) -> dict[str, Covariance]:
        """The covariances, in the form that `Model.variances` takes."""
        upper = np.triu_indices(self.traits)
        return {name: tuple(values.covariances[k][upper].tolist()) for k, name in enumerate(self.components)}

    def describe_priors(self) -> list[str]:
        """The priors of the estimated variances, in words."""
        family = "scaled inverse chi-square" if self.traits == 1 else "inverse Wishart"
        notes = [
            f"Prior of {self.components[k]}: {family} with {df:g} degrees of freedom and scale "
            + ", ".join(f"{value:g}" for value in scale[np.triu_indices(self.traits)])
            + "."
            for k, (df, scale) in self._priors.items()
        ]
        unset = ", ".join(self.components[k] for k in np.flatnonzero(self.estimated) if k not in self._priors)
        if unset and self.has_default_prior:
            correlations = ", and on each correlation" if self.traits == 2 else ""
            notes.append(f"Prior of {unset}: uniform on the shares of the total variance{correlations}.")
        elif unset:
            notes.append(f"Estimated by REML, with no prior: {unset}.")
        return notes

    def _matrix(self, what: str, entries: Covariance) -> np.ndarray:
        if len(entries) != 2 * self.traits - 1:
            form = "one number" if self.traits == 1 else "three numbers: variance, covariance, variance"
            raise InputError(f"the {what} needs {form}")
        matrix = np.array(entries, float)[np.add.outer(range(self.traits), range(self.traits))]
        if not np.isfinite(matrix).all() or np.linalg.eigvalsh(matrix)[0] <= 0:
            raise InputError(f"the {what} must be positive" + " definite" * (self.traits == 2))
        return matrix

    def _pack(self, covariances: np.ndarray) -> np.ndarray:
        variances = np.diagonal(covariances, axis1=1, axis2=2)
        if self.traits == 1:
            return np.log(variances)
        correlation = covariances[:, 0, 1] / np.sqrt(variances.prod(axis=1))
        return np.column_stack([np.log(variances[:, 0]), np.arctanh(correlation), np.log(variances[:, 1])])


def derivative(function: Callable[[np.ndarray], np.ndarray], free: np.ndarray) -> np.ndarray:
    """Central differences of a cheap function that takes batches. The first axis is the free parameter."""
    step, size = 1e-5, free.shape[-1]
    shifts = (step * np.eye(size)).reshape(size, *[1] * (free.ndim - 1), size)
    if not size:
        return np.zeros((0, *function(free).shape))
    above, below = function(np.stack([free + shifts, free - shifts]))
    return (above - below) / (2 * step)


def _private_shares(design: Design) -> np.ndarray:
    """How much of each component, on average, a record shares with no other record."""
    shares = []
    for term in design.terms:
        alone = np.bincount(term.codes)[term.codes] == 1
        own = np.minimum(design.pedigree.mendelian[term.codes], 0.5) if term.name == "genetic" else 1.0
        shares.append(np.mean(alone * own))
    return np.array([*shares, 1.0])
