"""Random terms. A term has levels and columns, and its columns share one covariance matrix."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.polynomial.legendre import legvander

from simlib.errors import InputError
from simlib.genetics.pedigree import Pedigree
from simlib.models.coding import classes_of, incidence, parts_of, with_known_dam
from simlib.models.spec import GENETIC, Model
from simlib.models.stand_ins import carriers

DIRECT, MATERNAL = "direct", "maternal"


class Column(NamedTuple):
    """One value of each level: its trait, what it is, and the records by levels that it enters.

    `effect` is DIRECT, MATERNAL or the name of a regression coefficient.
    """

    trait: int
    effect: str
    incidence: sp.csr_array


@dataclass(frozen=True, eq=False)
class Term:
    """Equation `offset + level * width + column` is one of its unknowns.

    A "genetic" term's levels are related by A or H. Those of a "random" term are independent. A "pooled"
    term is a fixed class whose levels share a prior, so its variance is no part of the heritability.
    `source` is the effect of the model that it comes from. A pooled term may give each level's cluster.
    The clusters are a term of their own, which is not shown: it is part of the levels' effects.
    """

    name: str
    kind: Literal["genetic", "random", "pooled"]
    levels: pd.Index
    columns: tuple[Column, ...]
    source: str
    offset: int = 0
    clusters: np.ndarray | None = None
    is_shown: bool = True

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def equations(self) -> slice:
        return slice(self.offset, self.offset + len(self.levels) * self.width)

    def effect_name(self, effect: str) -> str:
        """What the table of effects calls one of its columns."""
        return self.name if effect == DIRECT else f"{self.name}_{effect}"

    def equations_of(self, column: int) -> np.ndarray:
        return np.arange(self.offset + column, self.equations.stop, self.width)

    def by_level(self, theta: np.ndarray) -> np.ndarray:
        """A view of the term's rows of theta, as levels by the term's columns by theta's."""
        return theta[self.equations].reshape(len(self.levels), self.width, *theta.shape[1:])

    def moments(self, recorded: np.ndarray) -> np.ndarray:
        """How much each entry of the covariance matrix adds to the variance of an average record."""
        sums = [column.incidence.sum(axis=1) for column in self.columns]
        out = np.zeros((self.width, self.width))
        for a, first in enumerate(self.columns):
            rows = recorded[:, first.trait] & (np.diff(first.incidence.indptr) > 0)
            for b, second in enumerate(self.columns[: a + 1]):
                if first.trait == second.trait and rows.any():
                    # An animal and its dam are related by a half (Willham 1963).
                    related = 0.5 if (first.effect == MATERNAL) != (second.effect == MATERNAL) else 1
                    out[a, b] = out[b, a] = related * np.mean(sums[a][rows] * sums[b][rows])
        return out


def coefficients(records: pd.DataFrame, model: Model) -> dict[str, np.ndarray]:
    """What multiplies each of an animal's own values in its records."""
    regression, ones = model.regression, np.ones(len(records))
    if regression is None:
        return {DIRECT: ones}
    if regression.others:
        return {name: records[name].to_numpy(float) for name in regression.columns}
    x = records[regression.column].to_numpy(float)
    if regression.order is None:
        return {"intercept": ones, regression.column: x}
    assert regression.span is not None
    first, last = regression.span
    orders = np.arange(regression.order + 1)
    polynomials = legvander(2 * (x - first) / (last - first) - 1, regression.order) * np.sqrt(orders + 0.5)
    return {f"{regression.column}_{k}": polynomials[:, k] for k in orders}


def genetic_term(records: pd.DataFrame, recorded: np.ndarray, pedigree: Pedigree, model: Model) -> Term:
    """The animal's own columns, coefficient by coefficient, and then the maternal ones.

    `recorded` is records by traits: whether the record has the trait.
    """
    ids = pd.Index(pedigree.ids)
    animals = animal_rows(ids, records[model.id], np.ones(len(records), bool))
    traits = list(range(len(model.traits)))
    stand_ins = model.stand_ins or ()
    own = [carriers(ids, animals) if name in stand_ins else animals for name in model.trait_names]
    columns = _columns(np.column_stack(own), len(ids), recorded, traits, coefficients(records, model))
    if model.maternal:
        (name,) = parts_of(model.maternal, records)
        dams = animal_rows(ids, records[name], with_known_dam(records, [name], model))
        traits = model.traits_of("maternal", model.maternal)
        columns += _columns(dams, len(ids), recorded, traits, {MATERNAL: np.ones(len(records))})
    return _checked(Term(GENETIC, "genetic", ids, columns, model.id), model)


def random_term(records: pd.DataFrame, recorded: np.ndarray, name: str, model: Model) -> Term:
    """Independent levels. The animal's permanent effect has the same regression as its genetic one."""
    traits, parts = model.traits_of("random", name), parts_of(name, records)
    rows = recorded[:, traits].any(axis=1) & with_known_dam(records, parts, model)
    codes, levels = classes_of(records, parts, rows)
    values = coefficients(records, model) if name == model.id else {DIRECT: np.ones(len(records))}
    columns = _columns(codes, len(levels), recorded, traits, values)
    return _checked(Term(name, "random", levels, columns, name), model)


def animal_rows(ids: pd.Index, animals: pd.Series, known: np.ndarray) -> np.ndarray:
    """Where the animals stand in the pedigree; -1 for those that are not `known`."""
    rows = np.where(known, ids.get_indexer(animals), -1)
    if (lacking := known & (rows < 0)).any():
        raise InputError(f"animal {animals.iloc[lacking.argmax()]!r} is not in the pedigree")
    return rows


def _columns(
    codes: np.ndarray, levels: int, recorded: np.ndarray, traits: list[int], values: dict[str, np.ndarray]
) -> tuple[Column, ...]:
    """`codes` has each record's level, or a column of them for each trait."""
    codes = np.where(recorded, codes.reshape(len(recorded), -1), -1)
    return tuple(
        Column(a, effect, incidence(codes[:, a], levels, value))
        for effect, value in values.items()
        for a in traits
    )


def _checked(term: Term, model: Model) -> Term:
    for column in term.columns:
        if not column.incidence.nnz:
            name = MATERNAL if column.effect == MATERNAL else term.name
            trait = model.traits[column.trait].name
            raise InputError(f"no record of {trait} has a known dam, so it can have no {name} effect")
    return term
