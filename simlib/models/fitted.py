"""What every method returns."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from simlib.models.prediction import Predictor
from simlib.models.saved import Link, MarkerEffects
from simlib.models.spec import Covariance, Model


class Interval(NamedTuple):
    """An estimate with its 95% limits and standard error. A value that was held has neither.

    The status "on a bound" says where the likelihood is highest. A prior keeps the estimate itself inside.
    """

    estimate: float
    lower: float = np.nan
    upper: float = np.nan
    se: float = np.nan
    status: Literal["", "on a bound", "not identified"] = ""


@dataclass(frozen=True, eq=False)
class FocalDraws:
    """Posterior draws of the focal animals' breeding values, for one trait or the index.

    Attributes
    ----------
    values
        Draws by focal animals, with the uncertainty of the variances.
    base
        The mean breeding value of the base animals in each draw.
    variance
        Sorensen's genetic variance among the focal animals, at the fitted variances.
    df
        Degrees of freedom behind the spread of the draws.
    """

    values: np.ndarray
    base: np.ndarray
    variance: float
    df: float


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model.

    Attributes
    ----------
    model
        With all that was left to the data settled.
    breeding_values
        id, trait, ebv, sd, reliability, inbreeding, probability, effect: all animals in the pedigree's
        order, for each trait and effect in turn. sd and reliability are NaN if they were not asked for.
    ebv, genetic_variances
        Animals by traits, and then the index if there is one: the direct effect, or a regression's first
        coefficient. And the variance of each of those columns in the base population.
    variances
        trait, component, estimate, lower, upper, scale, se, status.
    effects
        trait, effect, level, estimate, sd: fixed effects, thresholds and independent random effects.
    statistics
        Of the fit as a whole, such as its log likelihood and the route that solved it.
    covariances
        The estimate of each component, in the form that `Model.variances` takes.
    notes
        What a reader must know, in sentences: priors, levels set to zero, bounds, approximations.
    focal
        One for each column of `ebv`, if focal animals were given.
    diagnostics, traces
        Samplers only: one row per parameter, and each parameter's draws (chains by draws).
    links, groups
        From each categorical trait's EBV to its probabilities; and the unknown-parent groups by merits.
    markers, marker_errors
        The SNP effects of a genomic fit that has SDs; and, from BayesA, their Monte Carlo errors.
    """

    model: Model
    breeding_values: pd.DataFrame
    ebv: np.ndarray
    genetic_variances: list[Interval]
    variances: pd.DataFrame
    effects: pd.DataFrame
    covariances: dict[str, Covariance]
    notes: list[str]
    predictor: Predictor
    links: list[Link]
    groups: np.ndarray
    statistics: dict[str, float | str] = field(default_factory=dict)
    focal: list[FocalDraws] = field(default_factory=list)
    diagnostics: pd.DataFrame | None = None
    traces: dict[str, np.ndarray] = field(default_factory=dict)
    markers: MarkerEffects | None = None
    marker_errors: np.ndarray | None = None

    @property
    def merits(self) -> list[tuple[str, str]]:
        """The trait and the effect of each value that an animal gets."""
        return list(
            self.breeding_values[["trait", "effect"]].drop_duplicates().itertuples(index=False, name=None)
        )

    def predict(self, records: pd.DataFrame) -> np.ndarray:
        """Expected values, records by traits; for a categorical trait, of lying above the lowest category."""
        return self.predictor.predict(records)
