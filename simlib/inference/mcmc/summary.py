"""From chains that have mixed to the parts of a fit, the same for every sampler."""

from dataclasses import replace

import numpy as np

from simlib.inference.mcmc.chains import Posterior
from simlib.models.fitted import Fit
from simlib.models.parameters import Parameters
from simlib.models.tables import Quantity, quantities


def sampled_variances(
    posterior: Posterior, parameters: Parameters
) -> tuple[np.ndarray, dict[Quantity, tuple[float, float, float]]]:
    """The mean covariance matrices; and the mean and HPD limits of each quantity that was traced."""
    start, intervals = parameters.values(parameters.start), {}
    limits = posterior.diagnostics.set_index("parameter")[["hpd_lower", "hpd_upper"]]
    for quantity in quantities(parameters, start):
        if quantity.name in posterior.traces:
            lower, upper = limits.reindex([quantity.name]).to_numpy(float)[0]
            intervals[quantity] = (float(posterior.traces[quantity.name].mean()), lower, upper)
    means = {quantity[:2]: interval[0] for quantity, interval in intervals.items()}
    names, covariances = [trait.name for trait in parameters.model.traits], np.empty_like(start.covariances)
    for k, component in enumerate(parameters.components):
        covariances[k] = means.get((":".join(names), f"{component}_covariance"), 0)
        np.fill_diagonal(covariances[k], [means[name, component] for name in names])
    return covariances, intervals


def with_chains(fit: Fit, posterior: Posterior) -> Fit:
    """The fit with the chains' diagnostics, traces and note."""
    traces = {name: trace for name, trace in posterior.traces.items() if np.ptp(trace) > 0}
    return replace(fit, notes=[*fit.notes, posterior.note], diagnostics=posterior.diagnostics, traces=traces)
