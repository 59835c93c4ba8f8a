"""Effective samples per CPU second on the 49,510-bird TM, variance sampled: our MCMC beside MCMCglmm.

Needs Rscript with MCMCglmm on PATH. Both start at EP's variance and run on one thread. Both are timed after
their burn-in, and judged by one estimator on the same 100 focal birds (their median) and on the variance.
"""

import argparse
import os
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import broilers
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from simlib.inference.mcmc.hamiltonian import Hamiltonian
from simlib.inference.mcmc.whitened import WhitenedPosterior
from simlib.inference.mixed_model import MixedModel, Wanted

BIRDS = slice(-4500, None, 45)
CHAINS = 4  # of a peer, since one chain hardly shows how slowly the variance and the genetic trend move
EFFECTIVE_SIZE = 400  # gives a mean to 0.05 posterior SD, which is EP's limit
SCRIPT = """
suppressMessages(library(MCMCglmm))
a <- as.numeric(commandArgs(TRUE)); set.seed(a[4])
d <- read.csv("records.csv"); p <- read.csv("pedigree.csv"); p[p <= 0] <- NA
d$id <- factor(d$id); d$generation <- factor(d$generation)
inverse <- inverseA(p)$Ainv
seconds <- system.time(m <- MCMCglmm(y ~ generation, random = ~id, data = d, family = "threshold",
  ginverse = list(id = inverse),
  prior = list(R = list(V = 1, fix = 1), G = list(G1 = list(V = 1, nu = 0.002))),
  start = list(R = 1, G = list(G1 = a[3])), nitt = a[1], burnin = a[2], thin = 1, pr = TRUE, DIC = FALSE,
  verbose = FALSE))[["user.self"]]
birds <- paste0("id.", read.csv("birds.csv")$id)
write.csv(cbind(m$VCV[, "id"], m$Sol[, birds]), "draws.csv", row.names = FALSE)
cat(seconds * (1 - a[2] / a[1]))
"""


def rates(draws: np.ndarray, seconds: float) -> dict[str, float]:
    """Draws are (the variance and then the birds, chains, rounds). A lead is over the birds' mean."""
    variance, *birds = (float(array_stats.ess(trace, method="mean")) for trace in draws)
    leads = [float(array_stats.ess(trace, method="mean")) for trace in draws[1:] - draws[1:].mean(axis=0)]
    sizes = {"EBV": np.median(birds), "lead": np.median(leads), "variance": variance}
    return {"seconds": seconds} | {name: size / seconds for name, size in sizes.items()}


def ours(mixed: MixedModel, rounds: int) -> dict[str, float]:
    found, rng, draws = mixed.pedigree_profile.estimate, np.random.default_rng(1), []
    target = WhitenedPosterior(found.objective.surface, found.point.found, found.covariance)
    sampler = Hamiltonian(target, mixed.readout, mixed.quantities, None)
    state = sampler.start(rng, sampler.chains)
    for _ in range(sampler.burn_in):
        sampler.step(state, rng, True)
    began = time.process_time()
    for _ in range(rounds):
        draw = sampler.step(state, rng, False)
        draws.append(np.vstack([draw.parameters["y genetic"], draw.effects[sampler.watched][BIRDS]]))
    return rates(np.stack(draws, axis=-1), time.process_time() - began)


def theirs(mixed: MixedModel, rounds: int) -> dict[str, float]:
    pedigree, (variance,) = mixed.design.pedigree, mixed.pedigree_profile.estimate.point.free
    numbers = np.arange(1, len(pedigree) + 1)
    tables = {
        "records": mixed.design.records.assign(id=mixed.design.animals + 1),
        "pedigree": pd.DataFrame({"id": numbers, "dam": pedigree.dam + 1, "sire": pedigree.sire + 1}),
        "birds": pd.DataFrame({"id": numbers[BIRDS]}),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            table.to_csv(Path(folder, f"{name}.csv"), index=False)
        Path(folder, "run.R").write_text(SCRIPT)
        seconds, draws = 0.0, []
        for seed in range(1, CHAINS + 1):
            command = ["Rscript", "run.R", *map(str, (rounds, rounds // 8, variance, seed))]
            seconds += float(subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)
            draws.append(pd.read_csv(Path(folder, "draws.csv")).to_numpy().T)
        return rates(np.stack(draws, axis=1), seconds)


def main(rounds: int) -> None:
    data = broilers.simulate(broilers.settings_of()).dataset().without_genotypes()
    began = time.process_time()
    MixedModel(data, broilers.SURVIVAL).fit(None, Wanted(sd=False))
    seconds, mixed = time.process_time() - began, MixedModel(data, replace(broilers.SURVIVAL, method="mcmc"))
    table = pd.DataFrame({"ours": ours(mixed, rounds // 10), "MCMCglmm": theirs(mixed, rounds)}).T
    ratio = table.loc["ours"] / table.loc["MCMCglmm"]
    print(table.round(3), f"\nratio: EBV {ratio['EBV']:.1f}, variance {ratio['variance']:.0f}")
    needed = EFFECTIVE_SIZE / table.loc["MCMCglmm"]
    print(f"TM: {seconds:.2f} s. MCMCglmm, EXTRAPOLATED to 0.05 posterior SD, with no charge for burn-in:")
    for name, target in (("lead", 2), ("EBV", 20)):
        print(f"{name}: {needed[name]:.0f} s; ratio {needed[name] / seconds:.1f} (target {target})")
    assert ratio["EBV"] >= 10 and ratio["variance"] >= 2
    assert needed["lead"] / seconds >= 2 and needed["EBV"] / seconds >= 20


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rounds", type=int, default=4000, help="of each of MCMCglmm's chains; our 8 get a tenth"
    )
    main(**vars(parser.parse_args()))
