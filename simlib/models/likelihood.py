"""The records, and the Gaussian pseudo-records that stand for them in the equations.

Records are grouped by the traits that they have. Within a group, the linear traits are Gaussian, and the
liabilities are taken given them (equation 3 of docs/derivations.md).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from simlib.models.coding import incidence
from simlib.models.design import Design, place
from simlib.models.parameters import Values
from simlib.models.spec import RESIDUAL
from simlib.numerics import blocks

EXTREME_PRIOR_SD = 2.0  # in residual SD, for a fixed level whose records all lie in one extreme category


class Pattern(NamedTuple):
    """The records that have the same traits. `y` holds their linear ones, and `category` the others."""

    rows: np.ndarray
    linear: np.ndarray
    categorical: np.ndarray
    y: np.ndarray
    category: np.ndarray

    def given_linear(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The precision of the linear residuals, the liabilities' regression on them, and what is left.

        `residual` may have batch axes.
        """

        def part(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            return residual[..., rows[:, None], columns]

        precision, across = np.linalg.inv(part(self.linear, self.linear)), part(self.categorical, self.linear)
        regression = across @ precision
        return precision, regression, part(self.categorical, self.categorical) - regression @ across.mT

    def liabilities(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A map and an offset: the liabilities' means given the linear traits are map @ eta + offset."""
        regression, traits = self.given_linear(residual)[1], np.eye(len(residual))
        return traits[self.categorical] - regression @ traits[self.linear], self.y @ regression.T


class Sites(NamedTuple):
    """A pattern's categories as Gaussian observations of the liabilities' means: one stack of each."""

    precision: np.ndarray
    value: np.ndarray


@dataclass(frozen=True, eq=False)
class Observations:
    """Gaussian pseudo-records, with one row for each record and trait.

    `roots` holds a root of each record's precision matrix T, and `whitened` is its transpose times the
    pseudo-records. `log_constant` is the log of the linear traits' normalising constant.
    """

    roots: np.ndarray
    whitened: np.ndarray
    log_constant: float

    @cached_property
    def blocks(self) -> np.ndarray:
        """Each record's T."""
        return blocks.product(self.roots, self.roots.mT)

    @cached_property
    def precision(self) -> sp.csr_array:
        return blocks.block_diagonal(self.blocks)

    @cached_property
    def root(self) -> sp.csr_array:
        return blocks.block_diagonal(self.roots)

    @cached_property
    def noise_root(self) -> sp.csr_array:
        """A root of the pseudo-records' covariance: the inverse of `root` transposed, where recorded."""
        absent = (np.diagonal(self.roots, axis1=1, axis2=2) == 0)[:, None] * np.eye(self.roots.shape[1])
        return blocks.block_diagonal(blocks.inverse(self.roots.mT + absent) - absent)

    def pull(self, eta: np.ndarray) -> np.ndarray:
        """T (y - eta): the weighted residuals about expected values."""
        return self.root @ (self.whitened - self.root.T @ eta)


class Likelihood:
    """After the records come prior pseudo-records: one for each fixed level that a flat prior cannot hold.

    Attributes
    ----------
    w
        The rows (record * traits + trait) by the equations.
    extreme_levels
        The names of those levels, whose records all lie in one extreme category.
    flat_levels
        By categorical trait: how many of its fixed effects have no prior.
    above_lowest
        By categorical trait: the probit of the share of records above the lowest category.
    """

    def __init__(self, design: Design) -> None:
        self.design, categorical = design, design.model.categorical
        self.category = np.zeros(design.y.shape, np.int64)
        for a in categorical:
            rows = design.recorded[:, a]
            self.category[rows, a] = np.unique(design.y[rows, a], return_inverse=True)[1]
        self.above_lowest = {
            a: ndtri(np.mean(self.category[design.recorded[:, a], a] > 0)) for a in categorical
        }
        self.patterns = _patterns(design, self.category)

        self.extreme_levels: list[str] = []
        self.flat_levels: dict[int, int] = {}
        self._extreme_traits = np.empty(0, int)
        priors: list[sp.csr_array] = []
        for a in categorical:
            means, names = self._extreme_levels(a)
            self.flat_levels[a] = max(design.fixed[a].basis.shape[1] - len(names), 0)
            self.extreme_levels += (
                names if len(categorical) == 1 else [f"{n} of {design.model.traits[a].name}" for n in names]
            )
            self._extreme_traits = np.append(self._extreme_traits, np.full(len(names), a))
            priors.append(place(means, np.arange(design.size)[design.fixed_equations[a]], design.size))
        n, t = design.y.shape
        self.rows = n + len(self._extreme_traits)
        targets = [np.arange(n) * t + a for a in range(t)] + [
            np.arange(n, self.rows) * t + self._extreme_traits
        ]
        placing = incidence(np.concatenate(targets), self.rows * t).T
        self.w = sp.csr_array(placing @ sp.vstack([*design.by_trait, *priors], format="csr"))

    def observations(self, values: Values, sites: list[Sites]) -> Observations:
        """The Gaussian model that stands for the records."""
        design, residual = self.design, values.covariances[RESIDUAL]
        roots = np.zeros((self.rows, design.traits, design.traits))
        whitened = np.zeros((self.rows, design.traits))
        log_constant = 0.0
        for pattern, site in zip(self.patterns, sites, strict=True):
            rows, linear, categorical = pattern.rows, pattern.linear, pattern.categorical
            if len(linear):
                root = np.linalg.cholesky(pattern.given_linear(residual)[0])
                weights = np.sqrt(design.weights[rows])
                roots[np.ix_(rows, linear, linear)] = weights[:, None, None] * root
                whitened[np.ix_(rows, linear)] = weights[:, None] * (pattern.y @ root)
                log_constant += len(rows) * np.log(np.diag(root) / np.sqrt(2 * np.pi)).sum()
                log_constant += len(linear) * np.log(weights).sum()
            if len(categorical):
                (mapping, offset), root = pattern.liabilities(residual), blocks.cholesky(site.precision)
                roots[np.ix_(rows, np.arange(design.traits), categorical)] = blocks.product(mapping.T, root)
                whitened[np.ix_(rows, categorical)] = blocks.product(root.mT, site.value - offset[..., None])[
                    ..., 0
                ]
        rows, traits = np.arange(len(design.y), self.rows), self._extreme_traits
        roots[rows, traits, traits] = 1 / (EXTREME_PRIOR_SD * np.sqrt(residual[traits, traits]))
        whitened[rows, traits] = [self.above_lowest[a] / EXTREME_PRIOR_SD for a in traits]
        log_constant += np.log(roots[rows, traits, traits] / np.sqrt(2 * np.pi)).sum()
        return Observations(roots, whitened.ravel(), log_constant)

    def _extreme_levels(self, trait: int) -> tuple[sp.csr_array, list[str]]:
        """The mean row of the basis, and the name, of each level that a flat prior would send to infinity."""
        fixed, rows = self.design.fixed[trait], self.design.recorded[:, trait]
        members, names = [], []
        for effect in fixed.effects:
            if effect.is_class:
                members.append(effect.matrix[rows])
                names += [f"{effect.name} {level}" for level in effect.levels]
            elif len(effect.levels) == 1 and effect.is_shown:  # a covariate with two values is a class
                found, codes = np.unique(effect.matrix[rows].toarray(), return_inverse=True)
                if len(found) == 2:
                    members.append(incidence(codes.ravel(), 2))
                    names += [f"{effect.name} {value:g}" for value in found]
        member, category = sp.hstack(members, format="csc"), self.category[rows, trait]
        size, total = member.sum(axis=0), category @ member
        extreme = np.flatnonzero((total == 0) | (total == size * category.max()))
        means = sp.diags_array(1 / size[extreme]) @ member[:, extreme].T @ fixed.basis[rows]
        return sp.csr_array(means), [names[k] for k in extreme]


def _patterns(design: Design, category: np.ndarray) -> list[Pattern]:
    is_categorical = np.isin(np.arange(design.traits), design.model.categorical)
    packed = np.ascontiguousarray(np.packbits(design.recorded, axis=1))
    first, codes = np.unique(
        packed.view(f"S{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
    )[1:]
    patterns = []
    for k, has in enumerate(design.recorded[first]):
        rows = np.flatnonzero(codes == k)
        linear, categorical = np.flatnonzero(has & ~is_categorical), np.flatnonzero(has & is_categorical)
        patterns.append(
            Pattern(
                rows, linear, categorical, design.y[np.ix_(rows, linear)], category[np.ix_(rows, categorical)]
            )
        )
    return patterns
