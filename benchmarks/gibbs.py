"""The papers' algorithm, a single-site Gibbs sampler, beside EP and our MCMC on the 49,510-bird TM.

It is plain numba, starts at EP's variance, and is timed after its burn-in. All run on one thread, and are
judged as in benchmarks/mcmcglmm.py.
"""

import argparse
import math
import time
from dataclasses import replace

# This import comes first, since it limits the threads before NumPy starts them.
from mcmcglmm import BIRDS, CHAINS, EFFECTIVE_SIZE, ours, rates  # isort: skip

import broilers
import numba
import numpy as np
import pandas as pd

from simlib.inference.mixed_model import MixedModel, Wanted


@numba.njit
def above(limit):
    """A standard normal above the limit; in the tail, by Robert's (1995) exponential proposal."""
    rate = (limit + math.sqrt(limit * limit + 4)) / 2
    while True:
        z = np.random.standard_normal() if limit < 0 else limit + np.random.exponential(1 / rate)
        if (z > limit) if limit < 0 else (np.random.random() < math.exp(-((z - rate) ** 2) / 2)):
            return z


@numba.njit(fastmath=True)
def sample(signs, levels, animals, inverse, state, watched, rounds):
    """One record to an animal. `state` is the fixed effects, the breeding values and the variance."""
    (starts, columns, values), (fixed, u, variance) = inverse, state
    record, sizes = np.full(len(u), -1), np.bincount(levels)
    record[animals] = np.arange(len(animals))
    liability, draws, total = np.empty(len(signs)), np.empty((1 + len(watched), rounds)), np.zeros(len(u))
    for t in range(rounds):
        sums = np.zeros(len(fixed))
        for r in range(len(signs)):
            mean = fixed[levels[r]] + u[animals[r]]
            liability[r] = mean + signs[r] * above(-signs[r] * mean)
            sums[levels[r]] += liability[r] - u[animals[r]]
        for k in range(len(fixed)):
            fixed[k] = sums[k] / sizes[k] + np.random.standard_normal() / math.sqrt(sizes[k])
        squares = 0.0
        for i in range(len(u)):
            earlier = later = diagonal = 0.0
            for q in range(starts[i], starts[i + 1]):
                if columns[q] < i:
                    earlier += values[q] * u[columns[q]]
                elif columns[q] > i:
                    later += values[q] * u[columns[q]]
                else:
                    diagonal = values[q]
            precision, side = diagonal / variance[0], -(earlier + later) / variance[0]
            if record[i] >= 0:
                precision, side = precision + 1, side + liability[record[i]] - fixed[levels[record[i]]]
            u[i] = side / precision + np.random.standard_normal() / math.sqrt(precision)
            squares += u[i] * (diagonal * u[i] + 2 * earlier)
            total[i] += u[i]
        variance[0] = squares / np.random.chisquare(len(u) - 2)  # a flat prior
        draws[0, t], draws[1:, t] = variance[0], u[watched]
    return draws, total / rounds


@numba.njit
def seed(number):
    np.random.seed(number)


def gibbs(mixed, rounds):
    """Its rates, and its posterior means."""
    design, inverse, start = (
        mixed.design,
        mixed.design.pedigree.inverse,
        mixed.pedigree_profile.estimate.point,
    )
    levels, mean = pd.factorize(design.records["generation"], sort=True)[0], start.found.posterior.mean
    data = (2 * design.y[:, 0] - 1, levels, design.animals, (inverse.indptr, inverse.indices, inverse.data))
    watched, seconds, chains = np.arange(len(design.pedigree))[BIRDS], 0.0, []
    seed(1)
    # A draw from EP's posterior is a start that needs little burn-in.
    for theta in mean + start.found.posterior.errors(np.random.default_rng(1), CHAINS).T:
        state = (theta[: design.fixed_size].copy(), theta[design.genetic.equations].copy(), start.free.copy())
        sample(*data, state, watched, rounds // 20)
        began = time.process_time()
        chains.append(sample(*data, state, watched, rounds))
        seconds += time.process_time() - began
    draws, means = zip(*chains, strict=True)
    return rates(np.stack(draws, axis=1), seconds), np.mean(means, axis=0)


def main(rounds):
    data = broilers.simulate(broilers.settings_of()).dataset().without_genotypes()
    fit = MixedModel(data, broilers.SURVIVAL).fit(None, Wanted())
    began = time.process_time()
    MixedModel(data, broilers.SURVIVAL).fit(None, Wanted(sd=False))
    seconds, mixed = time.process_time() - began, MixedModel(data, replace(broilers.SURVIVAL, method="mcmc"))
    theirs, means = gibbs(mixed, rounds)
    table = pd.DataFrame({"our MCMC": ours(mixed, 400), "Gibbs": theirs}).T
    ratio, needed = table.loc["our MCMC"] / table.loc["Gibbs"], EFFECTIVE_SIZE / table.loc["Gibbs"]
    # Each bird's lead over the others of its generation is what selection uses.
    gap = ((means - fit.ebv[:, 0]) / fit.breeding_values["sd"].to_numpy())[-4500:].std()
    milliseconds = 1000 * theirs["seconds"] / (CHAINS * rounds)
    print(table.round(3), f"\nGibbs: {milliseconds:.2f} ms a round; {gap:.3f} SD from EP")
    ratios = pd.DataFrame({"our MCMC": ratio, "EP": needed / seconds}).drop("seconds")
    print(f"EP: {seconds:.2f} s. Ratios to Gibbs, whose time for an effective size of {EFFECTIVE_SIZE} is")
    print(f"EXTRAPOLATED (target 2):\n{ratios.round(1)}")
    assert gap < 0.05 and (ratios >= 2).all(axis=None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20_000, help="of each chain")
    main(**vars(parser.parse_args()))
