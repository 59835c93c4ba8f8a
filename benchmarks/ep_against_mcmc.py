"""EP against exact sampling: breeding values, SDs, variances and the LR statistics.

`tm` and `tmg` are one full-size broiler replicate. `ordinal` cuts the liability of a smaller one into four
categories, and `two-trait` adds a correlated linear trait to its binary one.
"""

import argparse
import time
from dataclasses import replace

import broilers
import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.models.engine import fit_dataset, single_step
from simlib.models.spec import Chains, Model, Trait
from simlib.validation.evaluation import evaluate, from_solutions
from simlib.validation.lr import lr_statistics

LIMIT = 0.05  # posterior SD
SMALLER = {"breeding.sires": 40, "breeding.dams": 1000, "breeding.generations": 5, "trait.incidence": 0.15}


def case(name: str) -> tuple[Dataset, Model]:
    population = broilers.simulate(broilers.settings_of(changes={} if name in ("tm", "tmg") else SMALLER))
    data = broilers.dataset_of(population) if name == "tmg" else population.dataset().without_genotypes()
    truth, rng = population.truth().set_index("id").loc[data.records["id"]], np.random.default_rng(1)
    if name == "ordinal":
        data.records["y"] = 1.0 * pd.qcut(truth["liability"].to_numpy(), [0, 0.07, 0.3, 0.8, 1], labels=False)
        return replace(data, categories={}), replace(broilers.SURVIVAL, traits=(Trait("y", "ordinal"),))
    if name == "two-trait":
        own = data.pedigree.drop(rng.normal(size=(len(data.pedigree), 1)))[-len(truth) :, 0]
        shared = 0.4 * truth["tbv"] + 0.3 * truth["liability"]
        data.records["weight"] = shared.to_numpy() + 0.5 * own + 0.7 * rng.normal(size=len(truth))
        return data, replace(broilers.SURVIVAL, traits=(*broilers.SURVIVAL.traits, Trait("weight")))
    return data, broilers.SURVIVAL


def compare(name: str, variance_size: int) -> None:
    data, model = case(name)
    split, genomic, columns = (
        broilers.last_generation(data),
        single_step(data, model),
        ["estimate", "lower", "upper"],
    )
    (ep, *_), _, ep_whole = evaluate(data, model, split)
    wanted = {"focal": split.focal, "base": ep.ids[ep.base], "genomic": genomic, "sd": False}

    def sample(records: Dataset, size: int, variances: dict, what: str):
        began = time.perf_counter()
        chains = Chains(effective_size=size)
        fit = fit_dataset(
            records, replace(model, method="mcmc", chains=chains, variances=variances), **wanted
        )
        print(f"{name}: MCMC, {what}: {time.perf_counter() - began:.0f} s. {fit.notes[-1]}", flush=True)
        return fit

    # The paper's procedure: sample the variances, and hold their posterior means for both fits.
    sampled = sample(data, variance_size, {}, "variances sampled")
    whole = sample(data, 1000, sampled.covariances, "whole data")
    partial = sample(data.without_records(split.held_out), 1000, sampled.covariances, "partial data")
    held = replace(model, variances=sampled.covariances)
    same = fit_dataset(data, held, sd=False, genomic=genomic)
    sd = whole.breeding_values["sd"]
    noise = whole.diagnostics["effective_size"].iloc[-1] ** -0.5
    gaps = {}
    for label, fit in (("at the same variances", same), ("each at its own variances", ep_whole)):
        gap = np.sqrt((((fit.breeding_values["ebv"] - whole.breeding_values["ebv"]) / sd) ** 2).mean())
        gaps[label] = np.sqrt(max(gap**2 - noise**2, 0))
        print(f"EBV {label}: RMS gap {gap:.4f} SD, Monte Carlo error {noise:.4f}, left {gaps[label]:.4f}")
    ratio = fit_dataset(data, held, genomic=genomic).breeding_values["sd"] / sd
    print(f"SD, EP over MCMC: mean {ratio.mean():.4f}, spread {ratio.std():.4f}")

    both = {"EP": ep_whole.variances, "MCMC": sampled.variances}
    print(
        pd.concat({k: v.set_index(["trait", "component"])[columns] for k, v in both.items()}, axis=1).round(3)
    )
    errors = sampled.diagnostics.set_index("parameter")["mcse"]
    print("MCMC's median genetic variance:", np.median(sampled.traces["y genetic"]).round(3), end="; ")
    print(f"Monte Carlo error of its mean: {errors['y genetic']:.3f}")
    variance = sampled.covariances["genetic"][0]
    mcmc = from_solutions(
        ep.name, ep.ids, partial.ebv[:, 0], whole.ebv[:, 0], split.focal, data.pedigree, variance
    )
    both = {"EP": ep, "MCMC": replace(mcmc, focal_variance=whole.focal[0].variance)}
    print(
        pd.DataFrame(
            {k: lr_statistics([v]).set_index("statistic")["estimate"] for k, v in both.items()}
        ).round(3)
    )
    assert max(gaps.values()) < LIMIT


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["tm", "tmg", "ordinal", "two-trait"])
    parser.add_argument("--variance-size", type=int, default=400, help="effective size of the variances")
    arguments = parser.parse_args()
    for chosen in arguments.cases:
        compare(chosen, arguments.variance_size)
