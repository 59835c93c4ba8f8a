"""From chains that have mixed to the parts of a fit, the same for every sampler."""

from dataclasses import replace

import numpy as np

from simlib.inference.mcmc.chains import Posterior
from simlib.models.fitted import Fit, Interval
from simlib.models.quantities import Quantity

_GEWEKE = 3.5  # a standard normal passes this once in 2,000 times
_LAST_DRAWS = 0.015  # an HPD interval that leaves no more than this share beyond it may end at a bound


def sampled_variances(
    posterior: Posterior, quantities: list[Quantity], profiles: list[Interval] | None = None
) -> tuple[dict[str, np.ndarray], list[tuple[Quantity, Interval]]]:
    """The mean covariance matrices; and each quantity's mean, HPD limits and SD.

    No draw lies on a bound. So `profiles`, EP's intervals, say where an interval may reach one.
    """
    covariances = {q.block.name: np.empty(q.block.is_free.shape) for q in quantities}
    spreads, intervals = posterior.diagnostics.set_index("parameter")[["hpd_lower", "hpd_upper", "sd"]], []
    for k, quantity in enumerate(quantities):
        trace = posterior.traces[quantity.name]
        interval = Interval(float(trace.mean()), *spreads.reindex([quantity.name]).to_numpy(float)[0])
        if profiles:
            known = profiles[k]
            if known.lower in (-np.inf, -1, 0) and np.mean(trace < interval.lower) < _LAST_DRAWS:
                interval = interval._replace(lower=known.lower)
            if known.upper in (1, np.inf) and np.mean(trace > interval.upper) < _LAST_DRAWS:
                interval = interval._replace(upper=known.upper)
            interval = interval._replace(status=known.status)
        intervals.append((quantity, interval))
        if quantity.kind in ("variance", "covariance"):
            matrix = covariances[quantity.block.name]
            matrix[quantity.entry] = matrix[quantity.entry[::-1]] = interval.estimate
    return covariances, intervals


def with_chains(fit: Fit, posterior: Posterior) -> Fit:
    """The fit with the chains' diagnostics, traces and note."""
    traces = {name: trace for name, trace in posterior.traces.items() if np.ptp(trace) > 0}
    scores, notes = posterior.diagnostics.set_index("parameter")["geweke"].abs(), list(fit.notes)
    if scores.max() > _GEWEKE:
        notes.append(
            f"A chain's start and end differ in {scores.idxmax()} (Geweke's score {scores.max():.1f}). "
            "Among many short chains that happens by chance, and R-hat passes. A longer --burn-in would tell."
        )
    return replace(fit, notes=[*notes, posterior.note], diagnostics=posterior.diagnostics, traces=traces)
