"""One trait's fixed effects, in a basis that has full rank and is well conditioned."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.linalg import lapack

from simlib.errors import InputError
from simlib.models.coding import Classes, incidence
from simlib.numerics.factor import Factor

MAX_CROSSED_LEVELS = 20_000  # fixed levels outside the largest class; their rank needs a dense matrix
_CONFOUNDED = 1e-11  # a column is set to zero if the others leave less than this share of its squares


class Effect(NamedTuple):
    """Some columns of X, with an empty row for each record that lacks the trait.

    Attributes
    ----------
    is_class
        Whether the columns are the levels of a class. Otherwise they are covariates.
    centred_within
        For covariates whose origin has no bearing on the fit: the column that each record is centred in.
    is_shown
        Whether the tables list it.
    """

    name: str
    levels: pd.Index
    matrix: sp.csr_array
    is_class: bool = False
    centred_within: np.ndarray | None = None
    is_shown: bool = True

    @classmethod
    def of_classes(cls, name: str, classes: Classes) -> "Effect":
        return cls(name, classes.levels, incidence(classes.codes, len(classes.levels)), is_class=True)

    @classmethod
    def of_slopes(cls, name: str, classes: Classes, values: np.ndarray, centred: bool) -> "Effect":
        """A slope for each level. It may be `centred` if the classes give each level a mean of its own."""
        matrix = incidence(classes.codes, len(classes.levels), values)
        return cls(name, classes.levels, matrix, centred_within=classes.codes if centred else None)


class FixedEffects:
    """The first class keeps all its levels, each later one loses its first, and confounded columns go.

    Attributes
    ----------
    effects, spans
        The classes and then the covariates, and where each lies among all levels.
    kept
        The levels that are not set to zero. Each has one equation.
    basis
        Records by equations. Covariates are centred, scaled and made orthogonal here, so that neither
        their origin nor their unit can cost precision.
    to_levels
        Turns solutions of the equations into the levels' effects, in the user's units.
    log_scale
        The log determinant of that map, which keeps the likelihood in the user's units.
    """

    def __init__(self, effects: list[Effect]) -> None:
        classes = [effect for effect in effects if effect.is_class]
        covariates = [effect for effect in effects if not effect.is_class]
        self.effects = [*classes, *covariates]
        edges = np.cumsum([0, *(len(effect.levels) for effect in self.effects)])
        self.spans = [slice(*pair) for pair in pairwise(edges)]
        self.basis = sp.hstack([effect.matrix for effect in classes], format="csr")
        self.kept = _independent_levels(self.basis, self.spans[: len(classes)])
        self.basis = self.classes = self.basis[:, self.kept]
        self.to_levels = sp.eye_array(len(self.kept), format="csr")[:, self.kept]
        self.log_scale = 0.0
        if covariates:
            self._add_covariates(covariates)

    @property
    def labels(self) -> list[str]:
        """Each level's name, for messages."""
        names = [f"column {e.name} level" if e.name.isdecimal() else e.name for e in self.effects]
        return [
            f"{name} {level}".strip()
            for name, e in zip(names, self.effects, strict=True)
            for level in e.levels
        ]

    def least_squares(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The equations' solutions with no random effect, for columns of y."""
        weighted = sp.csr_array(self.basis.T * weights)
        return Factor(weighted @ self.basis).solve(weighted @ y)

    @cached_property
    def _class_factor(self) -> Factor:
        return Factor(self.classes.T @ self.classes)

    def _add_covariates(self, covariates: list[Effect]) -> None:
        centred, offsets = (
            sp.hstack(parts, format="csr") for parts in zip(*map(_centred, covariates), strict=True)
        )
        _refuse_too_many(centred.shape[1])
        squares, link = (centred.T @ centred).toarray(), (self.classes.T @ centred).toarray()
        kept = _independent_columns(squares - link.T @ self._class_factor.solve(link), np.diag(squares))
        squares = squares[np.ix_(kept, kept)] / self.classes.count_nonzero(axis=1).astype(bool).sum()

        # Single slopes become orthogonal. The others are only scaled, which keeps them sparse.
        single = np.concatenate([[len(effect.levels) == 1] * len(effect.levels) for effect in covariates])[
            kept
        ]
        unmix = np.diag(np.diag(squares) ** -0.5)
        unmix[np.ix_(single, single)] = np.linalg.inv(np.linalg.cholesky(squares[np.ix_(single, single)]).T)
        mix = sp.eye_array(len(kept), format="csr")[:, kept] @ sp.csr_array(np.triu(unmix))

        # What centring took out of a covariate lies in the span of the classes, and goes back to them.
        moved = self._class_factor.solve((self.classes.T @ offsets).toarray())
        moved[np.abs(moved) < _CONFOUNDED * np.abs(moved).max(axis=0)] = 0
        shift = -self.to_levels @ sp.csr_array(moved) @ mix
        self.to_levels = sp.block_array([[self.to_levels, shift], [None, mix]], format="csr")
        self.basis = sp.hstack([self.classes, centred @ mix], format="csr")
        self.kept, self.log_scale = np.append(self.kept, kept), float(np.log(np.diag(unmix)).sum())


def _centred(effect: Effect) -> tuple[sp.csr_array, sp.csr_array]:
    """The effect's columns less their means, and those means in the same places."""
    codes, count = effect.centred_within, len(effect.levels)
    if codes is None:
        return effect.matrix, sp.csr_array(effect.matrix.shape)
    values = pd.Series(effect.matrix.sum(axis=1))
    # Starting from one of its values leaves a constant covariate at exactly zero.
    values -= values.groupby(codes).transform("first")
    values -= values.groupby(codes).transform("mean")
    centred = incidence(codes, count, values.to_numpy())
    return centred, effect.matrix - centred


def _independent_levels(x: sp.csr_array, spans: list[slice]) -> np.ndarray:
    """A full-rank set of the classes' levels. The largest class is absorbed, so its size costs nothing."""
    cross = sp.csr_array(x.T @ x)
    size, kept = cross.diagonal(), np.ones(x.shape[1], bool)
    kept[[span.start for span in spans[1:]]] = False
    absorbed = max((np.arange(len(kept))[span][kept[span]] for span in spans), key=len)
    rest = np.setdiff1d(np.flatnonzero(kept), absorbed)
    _refuse_too_many(len(rest))
    if len(rest):
        link = cross[absorbed][:, rest]
        reduced = cross[rest][:, rest] - link.T @ sp.diags_array(1 / size[absorbed]) @ link
        kept[rest] = _independent_columns(reduced.toarray(), size[rest])
    return kept


def _independent_columns(reduced: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """By pivoted Cholesky of the cross products that are left after other columns are taken out."""
    scale = np.divide(1, np.sqrt(squares), out=np.zeros(len(squares)), where=squares > 0)
    reduced = reduced * np.outer(scale, scale)
    _, pivots, rank, _ = lapack.dpstrf(reduced, tol=_CONFOUNDED)
    return np.isin(
        np.arange(len(squares)), pivots[: rank if reduced.diagonal().max() > _CONFOUNDED else 0] - 1
    )


def _refuse_too_many(levels: int) -> None:
    if levels > MAX_CROSSED_LEVELS:
        raise InputError(
            f"the fixed effects other than the largest class have {levels:,} levels, and the limit is "
            f"{MAX_CROSSED_LEVELS:,}: fit one of them as random"
        )
