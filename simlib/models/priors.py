"""The priors of the variances, and their bounds (equation 14 of docs/derivations.md).

The densities are on the scale of log variances, Fisher's z and log gaps between thresholds, where a mode
never lies on a bound.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simlib.errors import InputError
from simlib.models.parameters import Block, Parameters, positive_definite, with_one
from simlib.models.spec import GENETIC, RESIDUAL

LEAST_VARIANCE = 1e-7  # of a trait's typical variance; the equations need its inverse
MOST_CORRELATION = 0.9999
MOST_EXPLAINED = 0.99  # of a liability's variance, by the estimated components; at 1 its scale is infinite
# EP's estimate is a mode, and needs a prior only to keep it off zero, where all EBV would vanish. On weak
# data the uniform one would lift it by about half a standard error; this weight, by about a tenth.
_LIGHT_PULL = 0.25
_SINGULAR = 1e-12  # an eigenvalue of a correlation matrix that rounding could turn negative


class MatrixTerm(NamedTuple):
    """weight * log det M - trace(squares inv(M)) / 2, for a matrix M of forms."""

    weight: float
    forms: np.ndarray
    squares: np.ndarray


@dataclass
class LogTerms:
    """A sum of weighted logs of forms, and of terms in matrices of forms. Every prior here is one."""

    scalars: list[tuple[float, np.ndarray]] = field(default_factory=list)
    matrices: list[MatrixTerm] = field(default_factory=list)

    def __add__(self, other: "LogTerms") -> "LogTerms":
        return LogTerms(self.scalars + other.scalars, self.matrices + other.matrices)

    def add_determinant(self, weight: float, forms: np.ndarray) -> None:
        if len(forms) == 1:
            self.scalars.append((weight, forms[0, 0]))
        else:
            self.matrices.append(MatrixTerm(weight, forms, np.zeros(forms.shape[:2])))

    def value(self, free: np.ndarray) -> np.ndarray:
        """For a vector or a batch; minus infinity outside the domain."""
        x, (weights, forms) = with_one(free), self._stacked_scalars
        with np.errstate(all="ignore"):
            total = np.log(x @ forms.T) @ weights if len(weights) else np.zeros(free.shape[:-1])
            for weight, forms, squares in self.matrices:
                matrix = (x @ forms.reshape(-1, x.shape[-1]).T).reshape(*free.shape[:-1], *squares.shape)
                sd = np.sqrt(np.abs(matrix.diagonal(0, -2, -1))) + 1e-150
                scales = sd[..., None] * sd[..., None, :]
                values = np.linalg.eigvalsh(matrix / scales)
                total = total + weight * np.log(np.where(values > _SINGULAR, values, np.nan) * sd**2).sum(
                    axis=-1
                )
                if squares.any():
                    total = (
                        total
                        - (np.linalg.pinv(matrix / scales, hermitian=True) * squares / scales).sum((-2, -1))
                        / 2
                    )
        return np.where(np.isfinite(total), total, -np.inf)

    @cached_property
    def _stacked_scalars(self) -> tuple[np.ndarray, np.ndarray]:
        """No term is added once the sum has been used."""
        return np.array([weight for weight, _ in self.scalars]), np.array([form for _, form in self.scalars])

    def gradients(self, free: np.ndarray) -> np.ndarray:
        """For a batch, within the domain."""
        x, (weights, forms) = with_one(free), self._stacked_scalars
        total = (weights / (x @ forms.T)) @ forms if len(weights) else np.zeros(x.shape)
        for weight, forms, squares in self.matrices:
            flat = forms.reshape(-1, x.shape[-1])
            inverse = np.linalg.inv((x @ flat.T).reshape(-1, *squares.shape))
            total += (weight * inverse + inverse @ squares @ inverse / 2).reshape(len(x), -1) @ flat
        return total[:, :-1]

    def derivatives(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and minus the second derivatives."""
        x = with_one(free)
        gradient, curvature = np.zeros(len(x)), np.zeros((len(x), len(x)))
        if self.scalars:
            weights, forms = self._stacked_scalars
            relative = forms / (forms @ x)[:, None]
            gradient, curvature = weights @ relative, (relative.T * weights) @ relative
        for weight, forms, squares in self.matrices:
            inverse = np.linalg.inv(forms @ x)
            relative, pull = inverse @ forms.T, inverse @ squares
            gradient += np.einsum("jab,ba->j", relative, weight * np.eye(len(pull)) + pull / 2)
            pairs = (
                relative.reshape(len(x), -1) @ (weight * relative + relative @ pull).mT.reshape(len(x), -1).T
            )
            curvature += (pairs + pairs.T) / 2
        return gradient[:-1], curvature[:-1, :-1]


class Priors:
    """A model's priors, in parts.

    Attributes
    ----------
    given
        The inverse Wishart priors that the user gave.
    default
        For the other components. A sampler's is uniform on the shares of each trait's variance and on the
        correlations. EP's is lighter on the shares, and with linear traits alone it has none and is REML.
    flat_effects
        What makes a liability's flat priors flat on its standardised scale. It belongs to the likelihood:
        without it, every fixed effect would reward a stretched liability.
    bounds
        Finite just where the parameters are allowed.
    notes
        All this in words.
    """

    def __init__(self, parameters: Parameters, flat_levels: dict[int, int]) -> None:
        """`flat_levels` counts each categorical trait's fixed effects that have a flat prior."""
        model, self._parameters = parameters.model, parameters
        self.given, self.default, self.flat_effects, self.bounds = (LogTerms() for _ in range(4))
        self.notes: list[str] = []
        estimated = [block for block in parameters.blocks.values() if block.is_free.any()]
        unset = [block for block in estimated if block.name not in model.priors]
        for block in estimated:
            self._add_bounds(block)
            if block.name in model.priors:
                self._add_inverse_wishart(block)
        for a, forms in parameters.thresholds.items():
            gaps = [(1.0, gap) for gap in np.diff(forms, axis=0)]
            self.default.scalars += gaps
            self.bounds.scalars += gaps
            total = parameters.total_variances[a]
            self.flat_effects.scalars.append((-(flat_levels[a] + len(gaps)) / 2, total))
            if total[:-1].any():
                self.bounds.scalars.append((1.0, total[-1] * parameters.one - (1 - MOST_EXPLAINED) * total))
        # Priors that the user gave for every term are the whole prior, as in other programs.
        self.uses_flat_effects = any(block.kind != "residual" for block in unset)
        names = ", ".join(block.name for block in unset)
        if unset and (model.categorical or model.method == "mcmc"):
            self._add_default(unset, 1 if model.method == "mcmc" else _LIGHT_PULL)
            note = f"Estimated by maximum likelihood, with a light penalty against the bounds: {names}."
            if model.method == "mcmc":
                correlations = " and the correlations" if any(len(b.traits) > 1 for b in unset) else ""
                note = f"Prior of {names}: uniform on the shares of the total variance{correlations}."
            self.notes.append(note)
        elif unset:
            self.notes.append(f"Estimated by REML, with no prior: {names}.")

    def _add_bounds(self, block: Block) -> None:
        forms, one = block.forms.copy(), self._parameters.one
        for k in np.flatnonzero(block.is_free.any(axis=0)):
            least = LEAST_VARIANCE * self._parameters.typical[block.traits[k]] / block.moments[k, k]
            forms[k, k] = MOST_CORRELATION * forms[k, k] - block.is_free[k, k] * least * one
        self.bounds.add_determinant(1, forms)

    def _add_inverse_wishart(self, block: Block) -> None:
        prior, width = self._parameters.model.priors[block.name], len(block.traits)
        if prior.df <= 0:
            raise InputError(f"the prior of {block.name!r} needs degrees of freedom above 0")
        scale = positive_definite(prior.scale, width, f"prior scale of {block.name!r}")
        self.given.matrices.append(MatrixTerm(-(prior.df + width + 1) / 2, block.forms, prior.df * scale))
        for k in range(width):
            self.given.scalars.append(((block.is_free[k].sum() + block.is_free[k, k]) / 2, block.forms[k, k]))
        self.given += correlation_determinant(block)
        family = "scaled inverse chi-square" if width == 1 else "inverse Wishart"
        numbers = ", ".join(f"{value:g}" for value in prior.scale)
        self.notes.append(
            f"Prior of {block.name}: {family} with {prior.df:g} degrees of freedom and scale {numbers}."
        )

    def _add_default(self, unset: list[Block], weight: float) -> None:
        parameters, names = self._parameters, {block.name for block in unset} - {RESIDUAL}
        for block in unset:
            self.default += correlation_determinant(block)
        for a in range(len(parameters.model.traits)):
            shares: list[np.ndarray] = []
            pooled: list[np.ndarray] = []
            rest = 0 * parameters.one
            for block in parameters.blocks.values():
                factor = parameters.model.breeding_factor**2 if block.name == GENETIC else 1
                for k in np.flatnonzero(block.traits == a):
                    form = factor * block.moments[k, k] * block.forms[k, k]
                    if block.name in names and block.is_free[k, k]:
                        if block.kind == "pooled":
                            pooled.append(block.forms[k, k])
                        else:
                            shares.append(form)
                    elif block.kind != "pooled":
                        rest = rest + form
            self.default += _shares(shares, rest, weight)
            # A pooled class is held against all else together, so it leaves the heritability's prior alone.
            for form in pooled:
                self.default += _shares([form], np.sum([*shares, rest], axis=0))


def unbounded_liabilities(parameters: Parameters, free: np.ndarray) -> list[int]:
    """The categorical traits whose variance has grown until only its bound holds it."""
    totals = {a: parameters.total_variances[a] for a in parameters.model.categorical}
    return [
        a for a, total in totals.items() if total[-1] < 1.02 * (1 - MOST_EXPLAINED) * (total @ with_one(free))
    ]


def correlation_determinant(block: Block) -> LogTerms:
    """The log determinant of the block's correlations, if any is estimated. For two it is log(1 - r2)."""
    terms = LogTerms()
    if np.triu(block.is_free, 1).any():
        terms.add_determinant(1, block.forms)
        terms.scalars += [(-1.0, block.forms[k, k]) for k in range(len(block.traits))]
    return terms


def _shares(parts: list[np.ndarray], rest: np.ndarray, weight: float = 1.0) -> LogTerms:
    """A Dirichlet density with this weight for each part, and 1 for the rest. A weight of 1 is uniform."""
    total = np.sum([*parts, rest], axis=0)
    return LogTerms([*((weight, part) for part in parts), (1.0, rest), (-weight * len(parts) - 1, total)])
