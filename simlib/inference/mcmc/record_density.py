"""The exact log likelihood of the records and its gradient, for many chains at once."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from simlib.jit import fast_kernel, kernel
from simlib.models.likelihood import Likelihood
from simlib.numerics.product import column_dots

# log Phi with its first three Taylor coefficients; between the knots the error is below 1e-11.
_LOW, _HIGH, _PER_UNIT = -40.0, 9.0, 64


def _probit_table() -> np.ndarray:
    z = np.arange(_LOW * _PER_UNIT, _HIGH * _PER_UNIT + 1) / _PER_UNIT
    mills = np.exp(-0.5 * z * z - log_ndtr(z)) / np.sqrt(2 * np.pi)
    second = -mills * (z + mills)
    return np.column_stack([log_ndtr(z), mills, second / 2, -(second * (z + 2 * mills) + mills) / 6])


_TABLE = _probit_table()


class Density(NamedTuple):
    """Per chain: the log likelihood and its gradient in the expected values, residuals and thresholds."""

    value: np.ndarray
    eta: np.ndarray
    residuals: np.ndarray
    thresholds: np.ndarray


def residual_terms(likelihood: Likelihood, residual: np.ndarray) -> np.ndarray:
    """The log SD of the main trait; with two traits also that of the other, the log SD of the main trait
    given the other, and its regression on it. `residual` may have batch axes.
    """
    main, other = likelihood.main, likelihood.other
    terms = [0.5 * np.log(residual[..., main, main])]
    if other is not None:
        slope = residual[..., 0, 1] / residual[..., other, other]
        left = residual[..., main, main] - slope * residual[..., 0, 1]
        terms += [0.5 * np.log(residual[..., other, other]), 0.5 * np.log(left), slope]
    return np.stack(terms, axis=-1)


def record_density(
    likelihood: Likelihood, eta: np.ndarray, residuals: np.ndarray, thresholds: np.ndarray
) -> Density:
    """`eta` is records by traits by chains; the `residual_terms` and the thresholds are by chains too."""
    main, other, weights = likelihood.main, likelihood.other, likelihood.design.weights
    out = Density(
        np.zeros(eta.shape[2]), np.zeros_like(eta), np.zeros_like(residuals), np.zeros_like(thresholds)
    )

    def add_normal(rows: np.ndarray, y: np.ndarray, mean: np.ndarray, term: int) -> np.ndarray:
        deviation = y[:, None] - mean
        slope = weights[rows, None] * deviation * np.exp(-2 * residuals[term])
        squares = column_dots(slope, deviation)
        out.value[:] -= 0.5 * squares + len(y) * residuals[term]
        out.residuals[term] += squares - len(y)
        return slope

    def add_main(chosen: np.ndarray | slice, mean: np.ndarray, term: int) -> np.ndarray:
        if not likelihood.is_categorical:
            return add_normal(likelihood.recorded[chosen], likelihood.y[chosen], mean, term)
        precision, slope = np.exp(-residuals[term]), np.empty_like(mean)
        totals = (out.value, out.residuals[term], out.thresholds)
        _probit(
            likelihood.category[chosen],
            np.ascontiguousarray(mean),
            thresholds,
            precision,
            _TABLE,
            slope,
            *totals,
        )
        return slope

    if other is None:
        n = len(likelihood.y)
        out.eta[:n, 0] = add_main(slice(None), eta[:n, 0], 0)
        return out
    known = np.flatnonzero(~np.isnan(likelihood.y_other))
    out.eta[known, other] = add_normal(known, likelihood.y_other[known], eta[known, other], 1)
    alone, paired = likelihood.recorded[~likelihood.paired], likelihood.recorded[likelihood.paired]
    out.eta[alone, main] = add_main(~likelihood.paired, eta[alone, main], 0)
    deviation = likelihood.y_other[paired, None] - eta[paired, other]
    out.eta[paired, main] = slope = add_main(
        likelihood.paired, eta[paired, main] + residuals[3] * deviation, 2
    )
    out.eta[paired, other] -= residuals[3] * slope
    out.residuals[3] += column_dots(slope, deviation)
    return out


@fast_kernel
def _log_phi(z: float, table: np.ndarray) -> tuple[float, float]:
    """log Phi and its slope. Past the table, where no chain stays, the last polynomial goes on."""
    knot = np.uint64((min(_HIGH, z if z > _LOW else _LOW) - _LOW) * _PER_UNIT + 0.5)
    d = z - (knot / _PER_UNIT + _LOW)
    a, b, c = table[knot, 1], table[knot, 2], table[knot, 3]
    return table[knot, 0] + d * (a + d * (b + d * c)), a + d * (2 * b + 3 * d * c)


@kernel
def _probit(
    category: np.ndarray,
    mean: np.ndarray,
    thresholds: np.ndarray,
    precision: np.ndarray,
    table: np.ndarray,
    slope: np.ndarray,
    value: np.ndarray,
    log_sd_slope: np.ndarray,
    threshold_slope: np.ndarray,
) -> None:
    top = len(thresholds)
    for i in range(len(category)):
        k = category[i]
        if k == 0 or k == top:
            sign, edge = (-1.0, 0) if k == 0 else (1.0, top - 1)
            for c in range(mean.shape[1]):
                z = sign * (mean[i, c] - thresholds[edge, c]) * precision[c]
                log_p, mills = _log_phi(z, table)
                value[c] += log_p
                log_sd_slope[c] -= mills * z
                slope[i, c] = pull = sign * mills * precision[c]
                threshold_slope[edge, c] -= pull
            continue
        for c in range(mean.shape[1]):
            low, high = (
                (thresholds[k - 1, c] - mean[i, c]) * precision[c],
                (thresholds[k, c] - mean[i, c]) * precision[c],
            )
            mirrored = low + high > 0
            log_near, near = _log_phi(-low if mirrored else high, table)
            log_far, far = _log_phi(-high if mirrored else low, table)
            left = -math.expm1(log_far - log_near)
            near, far = near / left, far * (1 - left) / left
            at_low, at_high = (near, far) if mirrored else (far, near)
            value[c] += log_near + math.log(left)
            log_sd_slope[c] += at_low * low - at_high * high
            slope[i, c] = (at_low - at_high) * precision[c]
            threshold_slope[k - 1, c] -= at_low * precision[c]
            threshold_slope[k, c] += at_high * precision[c]
