"""What users read, as linear functions of the equations' solutions."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from simlib.models.coding import incidence
from simlib.models.design import Design, group_effect, place, trend_effect
from simlib.models.spec import GROUPS, INDEX, cluster_name
from simlib.models.terms import DIRECT, Column, Term


class Merit(NamedTuple):
    """One value that each animal gets: a column of the genetic term, or the selection index.

    `weights` are those of the genetic columns, and `trait_number` is None for the index.
    """

    trait: str
    effect: str
    weights: np.ndarray
    trait_number: int | None


class Readout:
    """The rows of `matrix` are the breeding values, then the `deviations`, then the other effects.

    Attributes
    ----------
    merits, principal
        What each animal gets; and which of those stand for the traits and the index, leaving out maternal
        effects and further regression coefficients.
    breeding, deviations
        The rows of the breeding values (merits by animals), and of the same without unknown-parent groups.
    effects, effect_rows
        The trait, effect and level of the fixed effects and of the other terms, and their rows.
    shared
        Marks the equations of slopes and groups, which enter many rows. Apart from these, a row draws
        on one level only.
    """

    def __init__(self, design: Design) -> None:
        self._design, model, genetic = design, design.model, design.genetic
        unit = model.breeding_factor * np.eye(genetic.width)
        self.merits = [
            Merit(model.traits[column.trait].name, column.effect, unit[k], column.trait)
            for k, column in enumerate(genetic.columns)
        ]
        self.principal = [[column.trait for column in genetic.columns].index(a) for a in range(design.traits)]
        if model.index:
            weights = (
                np.array([model.index.get(name, 0) for name in model.trait_names]) @ unit[self.principal]
            )
            self.principal.append(len(self.merits))
            self.merits.append(Merit(INDEX, DIRECT, weights, None))

        labels, rows = zip(*(part for a in range(design.traits) for part in self._effects_of(a)), strict=True)
        self.effects = pd.concat(labels, ignore_index=True)
        parts = [self._by_merit([self._select(genetic, k) for k in range(genetic.width)])]
        if design.pedigree.groups:
            shares = sp.csr_array(design.pedigree.group_shares)
            parts.insert(0, parts[0] + self._by_merit([shares @ self._groups(c) for c in genetic.columns]))
        self.matrix = sp.vstack([*parts, *rows], format="csr")
        count = parts[0].shape[0]
        self.breeding, self.deviations = slice(0, count), slice(count * (len(parts) - 1), count * len(parts))
        self.effect_rows = slice(self.deviations.stop, self.matrix.shape[0])

        self.shared = np.zeros(design.size, bool)
        for fixed, equations in zip(design.fixed, design.fixed_equations, strict=True):
            self.shared[equations.start + fixed.classes.shape[1] : equations.stop] = True
        for term in design.terms:
            self.shared[term.equations] = term.source == GROUPS

    def by_merit(self, values: np.ndarray, rows: slice | None = None) -> np.ndarray:
        """The breeding values' rows, or these others, as merits by animals."""
        return values[rows or self.breeding].reshape(
            len(self.merits), len(self._design.pedigree), *values.shape[1:]
        )

    def group_effects(self, values: np.ndarray) -> np.ndarray:
        """Unknown-parent groups by merits, from the values of all rows."""
        design, effects = self._design, values[self.effect_rows]
        columns = np.zeros((len(design.pedigree.groups), design.genetic.width))
        for k, column in enumerate(design.genetic.columns if design.pedigree.groups else ()):
            own = self.effects["trait"] == design.model.traits[column.trait].name
            columns[:, k] = effects[own & (self.effects["effect"] == group_effect(column))]
        return columns @ np.array([merit.weights for merit in self.merits]).T

    def of_focal(self, focal: np.ndarray, base: np.ndarray) -> sp.csr_array:
        """For each principal merit: the rows of the focal animals, and then the mean of the base animals."""
        animals = len(self._design.pedigree)
        mean = sp.csr_array(np.bincount(base, minlength=animals)[None] / len(base))
        chosen = sp.vstack([incidence(focal, animals), mean], format="csr")
        return sp.vstack(
            [chosen @ self.matrix[k * animals : (k + 1) * animals] for k in self.principal], format="csr"
        )

    def _by_merit(self, columns: list[sp.csr_array]) -> sp.csr_array:
        sums = [
            [w * rows for w, rows in zip(merit.weights, columns, strict=True) if w] for merit in self.merits
        ]
        return sp.vstack([sum(parts[1:], parts[0]) for parts in sums], format="csr")

    def _select(self, term: Term, column: int) -> sp.csr_array:
        return incidence(term.equations_of(column), self._design.size)

    def _with_prior_mean(self, term: Term, column: int) -> sp.csr_array:
        """A pooled level's effect includes the mean of its prior."""
        trait, rows = term.columns[column].trait, self._select(term, column)
        if term.clusters is not None:
            own = next(other for other in self._design.terms if other.name == cluster_name(term.name))
            rows = rows + self._select(own, column)[term.clusters]
        trend = self._design.trends.get((term.name, trait), np.empty(0))
        if not trend.size or any(earlier.trait == trait for earlier in term.columns[:column]):
            return rows
        return rows + sp.csr_array(trend) @ self._fixed(trait, trend_effect(term))

    def _fixed(self, trait: int, name: str) -> sp.csr_array:
        design, fixed = self._design, self._design.fixed[trait]
        span = fixed.spans[[effect.name for effect in fixed.effects].index(name)]
        return place(
            fixed.to_levels[span], np.arange(design.size)[design.fixed_equations[trait]], design.size
        )

    def _groups(self, column: Column) -> sp.csr_array:
        """The unknown-parent groups' effects on a genetic column, be they pooled or fixed."""
        for term in (term for term in self._design.terms if term.source == GROUPS):
            for k, own in enumerate(term.columns):
                if (own.trait, own.effect) == (column.trait, column.effect):
                    return self._with_prior_mean(term, k)
        return self._fixed(column.trait, group_effect(column))

    def _effects_of(self, trait: int) -> list[tuple[pd.DataFrame, sp.csr_array]]:
        design = self._design
        shown = [effect for effect in design.fixed[trait].effects if effect.is_shown]
        parts = [(effect.name, effect.levels, self._fixed(trait, effect.name)) for effect in shown]
        for term in (term for term in design.terms if term.kind != "genetic" and term.is_shown):
            for k, column in enumerate(term.columns):
                if column.trait == trait:
                    parts.append(
                        (term.effect_name(column.effect), term.levels, self._with_prior_mean(term, k))
                    )
        name = design.model.traits[trait].name
        return [
            (pd.DataFrame({"trait": name, "effect": e, "level": levels}), rows) for e, levels, rows in parts
        ]
