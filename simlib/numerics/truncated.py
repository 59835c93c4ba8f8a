"""Draws from truncated normal distributions, exact however far out in a tail (Robert 1995)."""

import numpy as np

from simlib.jit import kernel


@kernel
def normal_above(rng: np.random.Generator, lower: float) -> float:
    """One standard normal draw above `lower`. NaN gives NaN."""
    if lower < 0:
        while True:
            z = rng.standard_normal()
            if z > lower:
                return z
    if not lower < 1e150:
        return lower
    rate = 0.5 * (lower + np.sqrt(lower * lower + 4))
    while True:
        z = lower + rng.standard_exponential() / rate
        if 2 * rng.standard_exponential() >= (z - rate) ** 2:
            return z


@kernel
def normal_between(rng: np.random.Generator, lower: float, upper: float) -> float:
    """One standard normal draw between two limits, which may be infinite. An empty interval gives NaN."""
    if not lower < upper:
        return lower if lower == upper else np.nan
    sign = 1.0
    if -lower > upper:  # mirror, so that the lower limit is the nearer to zero
        lower, upper, sign = -upper, -lower, -1.0
    peak = max(lower, 0.0)
    narrow = (upper - peak) * (upper + peak) < 2
    while True:
        if narrow:
            z = lower + (upper - lower) * rng.random()
            if 2 * rng.standard_exponential() >= (z - peak) * (z + peak):
                return sign * z
        else:
            z = normal_above(rng, lower)
            if z <= upper:
                return sign * z


@kernel
def truncated_normals(
    rng: np.random.Generator, mean: np.ndarray, sd: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """One draw for each element. The arrays have one shape; `np.broadcast_to` views will do."""
    out = np.empty(mean.shape)
    for i in np.ndindex(mean.shape):
        z = normal_between(rng, (lower[i] - mean[i]) / sd[i], (upper[i] - mean[i]) / sd[i])
        out[i] = mean[i] + sd[i] * z
    return out
