"""Time for MCMC to give the full-size TMG's focal EBV an effective size of 400, at a fixed variance.

The time runs from the checked data to the finished fit, so G, its inverse and the factor are in it.
"""

import time
from dataclasses import replace

import broilers
import numpy as np
from arviz_stats.base import array_stats

from simlib.models.engine import fit_dataset
from simlib.models.spec import Chains

CHAINS, ROUNDS, BURN_IN = 16, 60, 15

if __name__ == "__main__":
    data = broilers.dataset_of(broilers.simulate(broilers.settings_of()))
    chains = Chains(CHAINS, rounds=ROUNDS, burn_in=BURN_IN)
    model = replace(broilers.PAPERS_MODEL, method="mcmc", variances={"genetic": (0.836,)}, chains=chains)
    wanted = {"focal": broilers.last_generation(data).focal, "base": data.pedigree.ids[:10], "sd": False}
    began = time.perf_counter()
    draws = fit_dataset(data, model, **wanted).focal[0].values
    seconds = time.perf_counter() - began
    sizes = array_stats.ess(draws.reshape(ROUNDS - BURN_IN, CHAINS, -1).T, method="mean")
    size = 1 / np.mean(1 / sizes)
    print(f"{seconds:.0f} s; the focal EBV's effective sizes have a harmonic mean of {size:.0f}")
    assert size >= 400 and seconds < 600
