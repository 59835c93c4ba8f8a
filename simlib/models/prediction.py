"""The expected values of other records, from a fit's effects."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from simlib.genetics.pedigree import Pedigree
from simlib.models.coding import codes_among, parts_of, with_dams
from simlib.models.spec import Model
from simlib.models.terms import MATERNAL, coefficients


class Part(NamedTuple):
    """What one effect adds to one trait.

    Attributes
    ----------
    role, source
        What it is in the model, and the effect of the model that it comes from.
    effect
        For a term, which of its columns.
    means, variances
        By level, with one more entry at the end for a level that the fit has not seen.
    """

    trait: int
    role: str
    source: str
    effect: str
    levels: pd.Index
    means: np.ndarray
    variances: np.ndarray


class Expected(NamedTuple):
    """Records by traits: the animal's own genetic value, all other effects, and the variance about both."""

    own: np.ndarray
    other: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True, eq=False)
class Predictor:
    """A level that the fit has not seen counts as average."""

    model: Model
    pedigree: Pedigree
    parts: list[Part]
    residual: np.ndarray

    def predict(self, records: pd.DataFrame) -> np.ndarray:
        own, other, variance = self.expected(records)
        return self.observed_scale(own + other, variance)

    def observed_scale(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """A liability becomes the probability of lying above the lowest category."""
        return np.where(
            [trait.is_categorical for trait in self.model.traits], ndtr(mean / np.sqrt(variance)), mean
        )

    def expected(self, records: pd.DataFrame) -> Expected:
        records = with_dams(records, self.pedigree, self.model)
        shape, regression = (len(records), len(self.residual)), coefficients(records, self.model)
        out = Expected(np.zeros(shape), np.zeros(shape), np.tile(self.residual, (len(records), 1)))
        for part in self.parts:
            columns = parts_of(part.source, records) if part.source else []
            values = regression.get(part.effect, 1.0)
            if part.role == "covariate":
                values = records[columns.pop(0)].to_numpy(float)
            codes = codes_among(part.levels, records, columns)
            total = out.own if part.role == "genetic" and part.effect != MATERNAL else out.other
            total[:, part.trait] += values * part.means[codes]
            out.variance[:, part.trait] += values**2 * part.variances[codes]
        return out
