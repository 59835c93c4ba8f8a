"""How well breeding values predict yes/no records (Parker Gaddis et al. 2015).

Every array has one element per animal: its EBV, its records (a sire's daughters) and the cases among them.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from skmisc.loess import loess

SPANS = np.arange(10, 0, -1) / 10
EXACT_TRACE = 2000  # animals; past this, the approximate trace of the smoother moves AICC by about 0.001


@dataclass(frozen=True, eq=False)
class Calibration:
    """Log odds of a case = intercept + slope * EBV, and the probability that this gives each animal."""

    intercept: float
    slope: float
    errors: tuple[float, float]
    probability: np.ndarray

    def rows(self, intercept: str, slope: str) -> list[tuple[str, float, float, float]]:
        """The two coefficients under these names, each with its 95% limits."""
        named = zip((intercept, slope), (self.intercept, self.slope), self.errors, strict=True)
        return [(name, value, value - 1.96 * error, value + 1.96 * error) for name, value, error in named]


@dataclass(frozen=True, eq=False)
class Smooth:
    """A local linear regression, with the share of the animals in each neighbourhood."""

    span: float
    aicc: float
    fitted: np.ndarray


def calibrate(ebv: np.ndarray, cases: np.ndarray, records: np.ndarray) -> Calibration | None:
    """Logistic regression; None if it has no finite solution (the EBV separate cases from the rest)."""
    sick, well = ebv[cases > 0], ebv[cases < records]
    if not (len(sick) and len(well) and sick.min() < well.max() and well.min() < sick.max()):
        return None
    x = np.column_stack([np.ones(len(ebv)), (ebv - ebv.mean()) / ebv.std()])

    def deviance(b: np.ndarray) -> float:
        return records @ np.logaddexp(0, x @ b) - cases @ (x @ b)

    b = np.array([logit(cases.sum() / records.sum()), 0])
    for _ in range(200):
        p = expit(x @ b)
        information = (x.T * (records * p * (1 - p))) @ x
        step = np.linalg.solve(information, x.T @ (cases - records * p))
        if np.abs(step).max() < 1e-9 * (1 + np.abs(b).max()):
            back = np.array([[1, -ebv.mean() / ebv.std()], [0, 1 / ebv.std()]])
            errors = np.sqrt(np.diag(back @ np.linalg.solve(information, back.T)))
            intercept, slope = back @ b
            return Calibration(intercept, slope, (errors[0], errors[1]), p)
        while deviance(b + step) > deviance(b) * (1 + 1e-12):
            step /= 2
        b = b + step
    return None


def pearson(probability: np.ndarray, cases: np.ndarray, records: np.ndarray) -> np.ndarray:
    """Each animal's chi-square, over its cases and its other records."""
    excess, variance = cases - records * probability, records * probability * (1 - probability)
    return np.divide(excess**2, variance, out=np.zeros(len(excess)), where=excess != 0)


def wrong_predictions(probability: np.ndarray, cases: np.ndarray, records: np.ndarray) -> float:
    """The median over animals of |expected - observed| cases, as a share of the animal's records."""
    return float(np.median(np.abs(probability - cases / records)))


def smooth(x: np.ndarray, y: np.ndarray) -> Smooth | None:
    """LOESS at the span with the least AICC (Hurvich et al. 1998); None if there is too little to smooth."""
    n, fits = len(x), []
    ties = np.unique(x, return_counts=True)[1].max(initial=0)
    for span in SPANS[np.floor(SPANS * n) >= 2 * ties + 4]:
        model = loess(x, y, span=span, degree=1, trace_hat="exact" if n <= EXACT_TRACE else "approximate")
        try:
            model.fit()
        except ValueError:  # a neighbourhood with no spread in x
            continue
        fitted, trace = np.array(model.outputs.fitted_values), model.outputs.trace_hat
        if trace < n - 2 and np.ptp(y) > 0:
            aicc = np.log(np.mean((y - fitted) ** 2)) + 1 + 2 * (trace + 1) / (n - trace - 2)
            fits.append(Smooth(float(span), float(aicc), fitted))
    return min(fits, key=lambda fit: fit.aicc, default=None)


def predictive_checks(
    partial: np.ndarray,
    cases: np.ndarray,
    records: np.ndarray,
    whole: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None,
) -> pd.DataFrame:
    """All the checks, as statistic, estimate, lower, upper. What the data cannot give is NaN.

    Parameters
    ----------
    partial, cases, records
        EBV from the partial data, and the counts among the held-out records. Animals without records
        are left out. The 95% limits of the regression take the records as independent.
    whole
        The same three arrays for the whole data, which add the LOESS fit of incidence on EBV.
    """
    ebv, cases, records = _recorded(partial, cases, records)
    rows = ["log_odds_intercept", "log_odds_per_ebv", "chi_square", "wrong_predictions"]
    table = pd.DataFrame(np.nan, rows, ["estimate", "lower", "upper"])
    if line := calibrate(ebv, cases, records):
        for name, *numbers in line.rows(*rows[:2]):
            table.loc[name] = numbers
        table.loc["chi_square", "estimate"] = pearson(line.probability, cases, records).sum()
        table.loc["wrong_predictions", "estimate"] = wrong_predictions(line.probability, cases, records)
    if whole is not None:
        ebv, cases, records = _recorded(*whole)
        curve = smooth(ebv, cases / records)
        table.loc["loess_aicc", "estimate"] = curve.aicc if curve else np.nan
        table.loc["loess_span", "estimate"] = curve.span if curve else np.nan
    return table.rename_axis("statistic").reset_index()


def _recorded(ebv: np.ndarray, cases: np.ndarray, records: np.ndarray) -> np.ndarray:
    return np.array([ebv, cases, records], float)[:, np.asarray(records) > 0].copy(order="C")
