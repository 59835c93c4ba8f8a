"""What every method returns."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from simlib.models.spec import Covariance


@dataclass(frozen=True, eq=False)
class FocalDraws:
    """Posterior draws of the focal animals' breeding values, for the first trait.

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
    breeding_values
        id, trait, ebv, sd, reliability, inbreeding, probability: one row per trait and animal, trait by
        trait, in the pedigree's order. sd and reliability are NaN if they were not asked for.
    variances
        trait, component, estimate, lower, upper, scale. Fixed values have no interval.
    effects
        trait, effect, level, estimate, sd: fixed effects, thresholds and independent random effects.
    covariances
        The estimate of each component, in the form that `Model.variances` takes.
    notes
        What a reader must know, in sentences: priors, category order, levels set to zero, approximations.
    predict
        Records to their expected value (records by traits); for a categorical trait, the probability of
        lying above the lowest category. Levels that the fit has not seen count as average.
    focal
        Present if focal animals were given.
    diagnostics, traces
        Samplers only: one row per parameter, and each parameter's draws (chains by draws).
    markers
        Marker models only: trait, snp, effect, sd.
    """

    breeding_values: pd.DataFrame
    variances: pd.DataFrame
    effects: pd.DataFrame
    covariances: dict[str, Covariance]
    notes: list[str]
    predict: Callable[[pd.DataFrame], np.ndarray]
    focal: FocalDraws | None = None
    diagnostics: pd.DataFrame | None = None
    traces: dict[str, np.ndarray] = field(default_factory=dict)
    markers: pd.DataFrame | None = None

    @property
    def ebv(self) -> np.ndarray:
        """Animals by traits."""
        return self.breeding_values["ebv"].to_numpy().reshape(self.breeding_values["trait"].nunique(), -1).T
