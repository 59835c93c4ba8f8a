"""Every part beside its open peers, as ratios of CPU time on one thread. For Debian.

    python benchmarks/peers.py [--env peers-env] [history] [g] [tm] [gibbs] [gblup] [bayesa]

Missing peers are installed: MCMCglmm, BGLR and SLiM by micromamba from conda-forge, and PLINK 2 by apt.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from processes import ONE_THREAD, measure

os.environ |= ONE_THREAD

import broilers
import numpy as np
from history import MUTATION, SIZES

from simlib.dataset import Dataset
from simlib.genetics.genomic import GenomicRelationship
from simlib.io.export import write_dataset
from simlib.models.engine import fit_dataset
from simlib.models.spec import Genomic, Model, Trait
from simlib.simulation.genome import Genome
from simlib.simulation.history import simulate_history

SLIM = """
initialize() {
  initializeMutationRate(0); initializeMutationType("m1", 0.5, "f", 0);
  initializeGenomicElementType("g1", m1, 1);
  initializeGenomicElement(g1, 0, 1360); initializeRecombinationRate(10 * 0.25 / 1361);
}
1 late() {
  sim.addSubpop("p1", 5000);
  p1.haplosomes.readHaplosomesFromMS("founders.ms", m1);
  defineGlobal("began", clock());
}
2:101 early() { p1.setSubpopulationSize(5000 - 45 * (sim.cycle - 1)); }
101 late() { catn("seconds " + (clock() - began)); }
"""
BGLR = """
suppressMessages(library(BGLR)); options(matprod = "blas"); set.seed(1)
a <- as.numeric(commandArgs(TRUE)); y <- scan("y.txt", quiet = TRUE); n <- length(y)
cpu <- function(x) system.time(x)[["user.self"]]
G <- matrix(readBin("g.bin", "double", n * n), n)
preparing <- cpu(e <- eigen(G, symmetric = TRUE))
sampling <- cpu(for (chain in 1:2) {
  m <- BGLR(y, response_type = "ordinal", nIter = a[1], burnIn = a[1] / 5, thin = 1, verbose = FALSE,
    ETA = list(list(V = e$vectors, d = e$values, model = "RKHS", df0 = 1e8, S0 = 0.5e8),
      list(X = matrix(1, n, 1), model = "FIXED")))  # the threshold alone would mix far more slowly
  write(m$ETA[[1]]$u, paste0("u", chain, ".txt"))
})
cat(preparing, sampling)
"""


def seconds_of(work, *arguments):
    began = time.process_time()
    result = work(*arguments)
    return time.process_time() - began, result


def show(part, peer, ours, theirs, target, remark=""):
    print(
        f"{part}: {ours:.3g} s; {peer}: {theirs:.3g} s; ratio {theirs / ours:.1f} (target {target}). {remark}"
    )
    return theirs / ours >= target


def last_birds(count):
    data = broilers.dataset_of(broilers.simulate(broilers.settings_of()))
    return Dataset(
        data.records[-count:], None, data.genotypes.take_animals(np.arange(-count, 0)), data.categories
    )


def history(folder, env):
    """One chromosome of 25 cM. benchmarks/history.py shows that ours and msprime agree with theory."""
    rng = np.random.default_rng(1)
    genome, times = Genome.random([0.25], 1110, 251, rng), {}
    for engine in ("rescaled", "coalescent"):
        runs = [seconds_of(simulate_history, genome, SIZES, MUTATION, engine, rng)[0] for _ in range(6)]
        times[engine] = np.median(runs)
    (folder / "history.slim").write_text(SLIM)
    positions = " ".join(map(str, np.linspace(0, 1, 1361)))
    alleles, header = rng.integers(0, 2, (10_000, 1361)), f"//\nsegsites: 1361\npositions: {positions}"
    np.savetxt(folder / "founders.ms", alleles, "%d", delimiter="", header=header, comments="")
    slim = float(measure(["slim", "-s", 1, "history.slim"], cwd=folder).output.split()[-1])
    easier = "SLiM is rescaled tenfold, without mutation, and not charged for its set-up."
    return show("History", "msprime", times["rescaled"], times["coalescent"], 2) & show(
        "History", "SLiM", times["rescaled"], slim, 2, easier
    )


def g(folder, env):
    """PLINK scales each SNP by its own variance, which is the same work. It is Debian's, with OpenBLAS."""
    data = last_birds(4500)
    write_dataset(data, folder)
    GenomicRelationship(data.genotypes.take_animals(np.arange(64))).matrix()  # compiles
    ours, _ = seconds_of(GenomicRelationship(data.genotypes).matrix)
    command = "plink2 --bfile genotypes --chr-set 38 --make-rel square bin --threads 1"
    theirs = measure(command.split(), cwd=folder).seconds
    return show(f"G, 4,500 x {len(data.genotypes.snps):,}", "PLINK 2", ours, theirs, 2)


def gblup(folder, env, birds=4500, rounds=1000):
    """A probit GBLUP at a fixed variance. BGLR is handed our G for nothing."""
    data = last_birds(birds)
    model = Model("id", (Trait("y", "binary"),), variances={"genetic": (0.5,)}, genomic=Genomic(blend=0))
    fit_dataset(data, model, sd=False)  # compiles
    ours, fit = seconds_of(lambda: fit_dataset(data, model, sd=False))
    sd = fit_dataset(data, model).breeding_values["sd"].to_numpy()
    GenomicRelationship(data.genotypes).matrix().tofile(folder / "g.bin")
    np.savetxt(folder / "y.txt", data.records["y"])
    (folder / "run.R").write_text(BGLR)
    preparing, sampling = map(float, measure(["Rscript", "run.R", rounds], cwd=folder).output.split()[-2:])
    first, second = (np.array((folder / f"u{chain}.txt").read_text().split(), float) for chain in (1, 2))
    error = np.sqrt(np.mean(((first - second) / 2 / sd) ** 2))
    gap = np.sqrt(np.mean((((first + second) / 2 - fit.ebv[:, 0]) / sd) ** 2))
    needed = preparing + 0.8 * sampling * (error / 0.05) ** 2
    remark = (
        f"EXTRAPOLATED to 0.05 posterior SD, from {error:.3f} after {preparing + sampling:.0f} s; "
        f"its means lie {gap:.3f} from ours."
    )
    return show(f"Threshold GBLUP, {birds:,} birds", "BGLR", ours, needed, 20, remark) and gap < 1.5 * error


def script(name):
    return lambda folder, env: not subprocess.run([sys.executable, Path(__file__).with_name(name)]).returncode


PARTS = {
    "history": history,
    "g": g,
    "tm": script("mcmcglmm.py"),
    "gibbs": script("gibbs.py"),
    "gblup": gblup,
    "bayesa": script("bayesa.py"),
}


def main(parts, env):
    env = env.resolve()
    if not env.exists():
        packages = ["r-mcmcglmm", "r-bglr", "slim"]
        subprocess.run(["micromamba", "create", "-y", "-p", env, "-c", "conda-forge", *packages], check=True)
    debian = ["plink2", "libopenblas0"]
    if "g" in parts and subprocess.run(["dpkg", "--status", *debian], capture_output=True).returncode:
        subprocess.run(["apt-get", "update"], check=True)
        subprocess.run(["apt-get", "install", "-y", *debian], check=True)
    os.environ["PATH"] += os.pathsep + str(env / "bin")
    missed = []
    for part in parts:
        with tempfile.TemporaryDirectory() as folder:
            missed += [] if PARTS[part](Path(folder), env) else [part]
    assert not missed, missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--env", type=Path, default=Path("peers-env"))
    main(**vars(parser.parse_args()))
