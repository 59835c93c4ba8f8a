"""The covariance matrices and thresholds, as one vector of those entries that are to be estimated.

The vector is on the natural scale, where a variance of zero is a point like any other. So every entry of a
matrix, and every sum of entries, is a linear `form` of the vector with a 1 appended.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from simlib.errors import InputError
from simlib.models.design import Design
from simlib.models.spec import GENETIC, RESIDUAL, Covariance, Model
from simlib.models.terms import DIRECT, MATERNAL

# Shares of a trait's variance that the search starts from.
_TERM_START, _MATERNAL_START, _RESIDUAL_START = 0.3, 0.1, 0.6
_TOWARDS_DEFAULT = 0.02  # a start that is given moves this far towards the default, and so off any bound


class Values(NamedTuple):
    """Each component's covariance matrix; and for each trait the limits of its categories.

    A categorical trait's `edges` are -inf, 0, its further thresholds, and then inf. All arrays may have
    leading batch axes. A gradient has the same shapes.
    """

    covariances: dict[str, np.ndarray]
    edges: np.ndarray


class Block(NamedTuple):
    """One component's covariance matrix.

    Attributes
    ----------
    kind
        That of its term, or "residual".
    traits, effects
        Of each column.
    moments
        How much each entry adds to the variance of an average record.
    forms
        Each entry as a form: columns by columns by (parameters + 1).
    is_free
        Which entries are estimated.
    """

    name: str
    kind: str
    traits: np.ndarray
    effects: list[str]
    moments: np.ndarray
    forms: np.ndarray
    is_free: np.ndarray

    def variance_of(self, trait: int, columns: np.ndarray | bool = True) -> np.ndarray:
        """The form of what it adds to that trait's variance, through all its columns or the marked ones."""
        own = (self.traits == trait) & columns
        return np.einsum("ab,abj->j", self.moments * np.outer(own, own), self.forms)


class Parameters:
    """The free entries of each block's upper triangle, and then each ordinal trait's further thresholds.

    Attributes
    ----------
    blocks, thresholds
        By component; and by categorical trait, the forms of its thresholds, of which the first is 0.
    total_variances
        By trait: the form of an average record's variance, pooled classes included.
    start
        A point well inside the bounds.
    typical
        A rough variance of each trait, for the bounds.
    is_selected
        Traits by traits: whether one is recorded mostly in a single category of the other.
    """

    def __init__(self, design: Design, hold: bool = True) -> None:
        """Without `hold`, every entry of every matrix is a parameter."""
        self.model = model = design.model
        blocks = _blocks(design)
        for name in (*model.variances, *model.priors) if hold else ():
            if name not in blocks:
                raise InputError(f"{name!r} is no variance component of this model: {', '.join(blocks)}")
        held = {
            name: _held_entries(block, design) if hold else block.moments * np.nan
            for name, block in blocks.items()
        }
        counts = {
            a: np.unique(design.y[design.recorded[:, a], a], return_counts=True)[1] for a in model.categorical
        }
        covariances = sum(np.isnan(matrix[np.triu_indices(len(matrix))]).sum() for matrix in held.values())
        unit = np.eye(covariances + sum(len(count) - 2 for count in counts.values()) + 1)
        unused, self.one = iter(unit), unit[-1]

        self.blocks: dict[str, Block] = {}
        for name, block in blocks.items():
            is_free, forms = np.isnan(held[name]), np.multiply.outer(np.nan_to_num(held[name]), self.one)
            for a, b in np.argwhere(np.triu(is_free)):
                forms[a, b] = forms[b, a] = next(unused)
            self.blocks[name] = block._replace(forms=forms, is_free=is_free)
        self.thresholds = {
            a: np.array([0 * self.one, *(next(unused) for _ in count[2:])]) for a, count in counts.items()
        }
        parts = [[block.variance_of(a) for block in self.blocks.values()] for a in range(design.traits)]
        self.total_variances = np.sum(parts, axis=1)
        self.typical = _typical_variances(design) if covariances else np.ones(design.traits)
        self.is_selected = _selected_pairs(design)
        self.start = self.free_entries({name: self._first_guess(name, held[name]) for name in blocks})
        for a, count in counts.items():
            probits = ndtri(count.cumsum()[:-1] / count.sum())
            scaled = (probits - probits[0]) * np.sqrt(self.total_variances[a] @ with_one(self.start))
            self.start += scaled @ self.thresholds[a][:, :-1]

    def __len__(self) -> int:
        return len(self.one) - 1

    @property
    def estimates_variances(self) -> bool:
        return any(block.is_free.any() for block in self.blocks.values())

    def values(self, free: np.ndarray) -> Values:
        """What a vector, or a batch of them, stands for."""
        x = with_one(free)
        covariances = {name: np.tensordot(x, block.forms, (-1, -1)) for name, block in self.blocks.items()}
        most = max(map(len, self.thresholds.values()), default=0)
        edges = np.full((*free.shape[:-1], len(self.model.traits), most + 2), np.inf)
        edges[..., 0] = -np.inf
        for a, forms in self.thresholds.items():
            edges[..., a, 1 : len(forms) + 1] = x @ forms.T
        return Values(covariances, edges)

    def score(self, gradient: Values) -> np.ndarray:
        """The gradient in the vector, from that in the values."""
        parts = [np.tensordot(slope, self.blocks[name].forms) for name, slope in gradient.covariances.items()]
        parts += [gradient.edges[..., a, 1 : len(forms) + 1] @ forms for a, forms in self.thresholds.items()]
        return np.sum(parts, axis=0)[..., :-1]

    def started_at(self, given: dict[str, Covariance]) -> np.ndarray:
        """A start near these covariances, such as another fit's. Held entries stay as they are."""
        covariances = self.values(self.start).covariances
        for name in given.keys() & covariances.keys():
            matrix = symmetric(given[name], len(covariances[name]), f"start of {name!r}")
            covariances[name] = _TOWARDS_DEFAULT * covariances[name] + (1 - _TOWARDS_DEFAULT) * matrix
        start = self.free_entries(covariances)
        for a, forms in self.thresholds.items():
            growth = (
                self.total_variances[a] @ with_one(start) / (self.total_variances[a] @ with_one(self.start))
            )
            start += np.sqrt(growth) * (forms @ with_one(self.start)) @ forms[:, :-1]
        return start

    def free_entries(self, covariances: dict[str, np.ndarray]) -> np.ndarray:
        """The vector, or batch, that has these covariances. Its thresholds are 0."""
        parts = [np.tensordot(np.triu(covariances[name]), block.forms) for name, block in self.blocks.items()]
        return np.sum(parts, axis=0)[..., :-1]

    def _first_guess(self, name: str, held: np.ndarray) -> np.ndarray:
        block = self.blocks[name]
        maternal = np.array(block.effects) == MATERNAL
        share = np.where(maternal, _MATERNAL_START, _RESIDUAL_START if name == RESIDUAL else _TERM_START)
        share /= self.model.breeding_factor**2 if name == GENETIC else 1
        # The coefficients of a regression share their variance, whatever the covariate's origin and unit.
        together = (block.traits[:, None] == block.traits) & (maternal[:, None] == maternal)
        guess = (
            np.linalg.inv(block.moments * together)
            * share
            * self.typical[block.traits]
            / together.sum(axis=0)
        )
        return _completed(guess, held, f"variance {name!r}")


def with_one(free: np.ndarray) -> np.ndarray:
    """A vector of parameters, or a batch, with the 1 that carries the constant of every form."""
    return np.concatenate([free, np.ones((*free.shape[:-1], 1))], axis=-1)


def symmetric(entries: Covariance, width: int, what: str) -> np.ndarray:
    """The matrix that has this upper triangle."""
    rows, columns = np.triu_indices(width)
    if len(entries) != len(rows):
        form = f"{len(rows)} numbers: the upper triangle of a {width} x {width} matrix, row by row"
        raise InputError(f"the {what} needs {'one number, with a decimal point' if width == 1 else form}")
    matrix = np.empty((width, width))
    matrix[rows, columns] = matrix[columns, rows] = entries
    return matrix


def positive_definite(entries: Covariance, width: int, what: str) -> np.ndarray:
    """`symmetric`, for a matrix that must be whole and positive definite."""
    matrix = symmetric(entries, width, what)
    if not np.isfinite(matrix).all() or not _is_positive_definite(matrix):
        raise _not_positive(what, width)
    return matrix


def check_given(model: Model) -> None:
    """Refuse variances that are no covariance matrices of this model's terms, before any file is read."""
    widths = {GENETIC: model.genetic_width, RESIDUAL: len(model.traits)}
    for name in model.random:
        widths[name] = len(model.traits_of("random", name)) * (model.coefficients if name == model.id else 1)
    for name in model.variances.keys() & widths.keys():
        held = symmetric(model.variances[name], widths[name], f"variance {name!r}")
        largest = np.nanmax(np.abs(held), initial=0) or 1
        _completed(largest * np.eye(len(held)), held, f"variance {name!r}")


def upper_triangles(values: Values) -> dict[str, Covariance]:
    """The covariances, in the form that `Model.variances` takes."""
    return {name: tuple(m[np.triu_indices(len(m))].tolist()) for name, m in values.covariances.items()}


def _blocks(design: Design) -> dict[str, Block]:
    """With no forms yet."""
    none, blocks = np.empty(0), {}
    for term in design.terms:
        traits, effects = np.array([c.trait for c in term.columns]), [c.effect for c in term.columns]
        blocks[term.name] = Block(
            term.name, term.kind, traits, effects, term.moments(design.recorded), none, none
        )
    # The mean weight makes everything but the residual variance itself free of the weights' unit.
    moments = np.diag([1 / design.weights[rows].mean() for rows in design.recorded.T])
    traits = np.arange(design.traits)
    return blocks | {
        RESIDUAL: Block(RESIDUAL, "residual", traits, [DIRECT] * len(traits), moments, none, none)
    }


def _held_entries(block: Block, design: Design) -> np.ndarray:
    """The block's matrix, with NaN where it is to be estimated."""
    model, width = design.model, len(block.traits)
    held = np.full((width, width), np.nan)
    if block.name in model.variances:
        held = symmetric(model.variances[block.name], width, f"variance {block.name!r}")
    if block.kind == "residual":
        # Nothing tells of the covariance of traits that share no record, or of a liability's scale.
        held[np.isnan(held) & ~(design.recorded.T @ design.recorded)] = 0
        for a in model.categorical:
            held[a, a] = 1 if np.isnan(held[a, a]) else held[a, a]
    return held


def _selected_pairs(design: Design) -> np.ndarray:
    """Those whose shared records vary less than half as much in the categories as all records do."""
    pairs = np.zeros((design.traits,) * 2, bool)
    for a in design.model.categorical:
        y, has = design.y[design.recorded[:, a], a], design.recorded[design.recorded[:, a]]
        pairs[a] = [shared.any() and y[shared].var() < y.var() / 2 for shared in has.T]
    return pairs | pairs.T


def _typical_variances(design: Design) -> np.ndarray:
    """A linear trait's variance about its fixed effects, and 1 for a liability."""
    variances = np.ones(design.traits)
    for a, (fixed, rows) in enumerate(zip(design.fixed, design.recorded.T, strict=True)):
        if a not in design.model.categorical:
            y, weights = np.where(rows, design.y[:, a], 0), design.weights * rows
            left = y - fixed.basis @ fixed.least_squares(y[:, None], weights)[:, 0]
            df = rows.sum() - fixed.basis.shape[1]
            if df < 1 or left.std() <= 1e-12 * y.std():
                raise InputError(
                    f"the fixed effects explain every record of {design.model.traits[a].name}, "
                    "which leaves nothing to estimate variances from"
                )
            variances[a] = np.average(left**2, weights=weights) * rows.sum() / df
    return variances


def _completed(guess: np.ndarray, held: np.ndarray, what: str) -> np.ndarray:
    """A positive definite matrix that has the held entries, by alternating projections from the guess."""
    is_free = np.isnan(held)
    if np.isinf(held).any() or (np.diag(held) <= 0).any():
        raise _not_positive(what, len(held))
    matrix = np.where(is_free, guess, held)
    for attempt in range(1000 if is_free.any() else 0):
        sd = np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
        values, vectors = np.linalg.eigh(matrix / sd)
        margin = 0.2 * 0.99**attempt  # far inside at first, and nearer if the held entries leave little room
        if values[0] > margin / 2 or (attempt == 0 and is_free.all()):
            break
        matrix = np.where(is_free, sd * ((vectors * np.maximum(values, margin)) @ vectors.T), held)
    if not _is_positive_definite(matrix):
        raise _not_positive(what, len(held))
    return matrix


def _is_positive_definite(matrix: np.ndarray) -> bool:
    variances = np.diag(matrix)
    return bool(
        (variances > 0).all() and np.linalg.eigvalsh(matrix / np.sqrt(np.outer(variances, variances)))[0] > 0
    )


def _not_positive(what: str, width: int) -> InputError:
    return InputError(f"the {what} must be {'positive' if width == 1 else 'positive definite'}")
