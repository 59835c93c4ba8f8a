"""What is reported of the variances: the entries themselves, heritabilities and correlations."""

from collections.abc import Iterator
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from simlib.models.parameters import Block, Parameters, with_one
from simlib.models.spec import GENETIC
from simlib.models.terms import DIRECT, MATERNAL

HERITABILITY = "heritability"


class Ratio(NamedTuple):
    """top / sqrt(left * right), for three forms of the parameters, or for three stacks of them."""

    top: np.ndarray
    left: np.ndarray
    right: np.ndarray

    def at(self, free: np.ndarray) -> np.ndarray:
        x = with_one(free)
        return x @ self.top.T / np.sqrt((x @ self.left.T) * (x @ self.right.T))

    def slopes(self, free: np.ndarray) -> np.ndarray:
        """The gradient in the parameters."""
        top, left, right = ((form @ with_one(free))[..., None] for form in self)
        return ((self.top - top * (self.left / left + self.right / right) / 2) / np.sqrt(left * right))[
            ..., :-1
        ]


class Quantity(NamedTuple):
    """One row of the table of variances.

    Attributes
    ----------
    traits
        Its trait, or the two of a covariance.
    block, entry
        The entry that it is, or is the correlation of. A heritability has that of its first column.
    """

    traits: tuple[int, ...]
    component: str
    kind: Literal["variance", "heritability", "covariance", "correlation"]
    ratio: Ratio
    block: Block
    entry: tuple[int, int]
    trait: str
    most: float = np.inf

    @property
    def name(self) -> str:
        """In traces and diagnostics."""
        return f"{self.trait} {self.component}"

    def is_variance_in(self, other: "Quantity") -> bool:
        """Whether this is the variance of one of the other's columns."""
        return self.kind == "variance" and self.block is other.block and self.entry[0] in other.entry

    @property
    def bounds(self) -> tuple[float, float]:
        return (0 if self.kind in ("variance", "heritability") else -self.most, self.most)


def quantities(parameters: Parameters, founder_variance: float = 1.0) -> list[Quantity]:
    """Each trait's variances and heritabilities, and then all covariances and correlations."""
    found: list[Quantity] = []
    for a in range(len(parameters.model.traits)):
        found += [*_variances(parameters, a), *_heritabilities(parameters, a, founder_variance)]
    return found + [each for block in parameters.blocks.values() for each in _covariances(parameters, block)]


def _variances(parameters: Parameters, trait: int) -> Iterator[Quantity]:
    for block in parameters.blocks.values():
        for k in np.flatnonzero(block.traits == trait).tolist():
            ratio, name = Ratio(block.forms[k, k], parameters.one, parameters.one), _column_name(block, k)
            yield Quantity(
                (trait,), name, "variance", ratio, block, (k, k), parameters.model.traits[trait].name
            )


def _heritabilities(parameters: Parameters, trait: int, founder_variance: float) -> Iterator[Quantity]:
    """Of a record of weight 1, within the fixed and the pooled classes."""
    model, genetic = parameters.model, parameters.blocks[GENETIC]
    total = founder_variance * genetic.variance_of(trait)
    for block in parameters.blocks.values():
        if block.kind in ("random", "residual"):
            total = total + (
                block.variance_of(trait) if block.kind == "random" else block.forms[trait, trait]
            )
    maternal = np.array(genetic.effects) == MATERNAL
    for name, columns in ((HERITABILITY, ~maternal), (f"{MATERNAL}_{HERITABILITY}", maternal)):
        if len(own := np.flatnonzero(columns & (genetic.traits == trait))):
            top = model.breeding_factor**2 * founder_variance * genetic.variance_of(trait, columns)
            # A negative direct-maternal covariance can leave less than either variance.
            most = model.breeding_factor**2 * (4 / 3 if maternal[genetic.traits == trait].any() else 1)
            entry, label = (int(own[0]), int(own[0])), model.traits[trait].name
            yield Quantity(
                (trait,), name, "heritability", Ratio(top, total, total), genetic, entry, label, most
            )


def _covariances(parameters: Parameters, block: Block) -> Iterator[Quantity]:
    for a, b in combinations(range(len(block.traits)), 2):
        traits = tuple(dict.fromkeys(block.traits[[a, b]].tolist()))
        label, name = ":".join(parameters.model.traits[k].name for k in traits), _column_name(block, a)
        if block.effects[a] != block.effects[b]:
            name = f"{DIRECT if block.effects[a] == DIRECT else name}_{block.effects[b]}"
            name = name if block.kind == "genetic" or block.effects[a] != DIRECT else f"{block.name}_{name}"
        plain = Ratio(block.forms[a, b], parameters.one, parameters.one)
        yield Quantity(traits, f"{name}_covariance", "covariance", plain, block, (a, b), label)
        scaled = Ratio(block.forms[a, b], block.forms[a, a], block.forms[b, b])
        yield Quantity(traits, f"{name}_correlation", "correlation", scaled, block, (a, b), label, 1)


def _column_name(block: Block, column: int) -> str:
    effect = block.effects[column]
    if effect == DIRECT:
        return block.name
    return MATERNAL if effect == MATERNAL and block.kind == "genetic" else f"{block.name}_{effect}"
