"""BayesA beside BGLR at 7,883 sires by 37,506 SNP: effective samples per CPU second, on one thread.

python benchmarks/bayesa.py [--rscript PATH] [--iterations 900] [--only-ours]

Both fit one trait of heritability 0.3 under the same priors, and one estimator gives both effective sizes.
Our time is the whole process, set-up and burn-in included. BGLR is charged only for the draws that are
kept, as if its chain were long. BGLR needs up to 14 GB.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from processes import ONE_THREAD, measure

DF, WATCHED, BGLR_BURN_IN = 5, 200, 100
BGLR = """
suppressMessages(library(BGLR))
a <- as.numeric(commandArgs(TRUE)); n <- a[1]; m <- a[2]
X <- matrix(0, n, m); input <- file("counts.bin", "rb")
for (j in seq_len(m)) { x <- as.numeric(readBin(input, "raw", n)); X[, j] <- x - mean(x) }
y <- scan("y.txt", quiet = TRUE); S <- a[3]; set.seed(1)
# Each iteration prints a line, which is where the clock is read. A tight prior holds the scale.
clock <- c(); tick <- quote(if (grepl("Iter=", paste(...))) clock <<- c(clock, sum(proc.time()[1:2])))
invisible(suppressMessages(trace("message", tick, print = FALSE)))
fit <- suppressMessages(BGLR(y, df0 = a[4], S0 = a[4] * 0.7, nIter = a[5], burnIn = a[6], thin = 1,
  ETA = list(snp = list(X = X, model = "BayesA", df0 = a[4], S0 = S, shape0 = 1e8, rate0 = 1e8 / S,
                        saveEffects = TRUE))))
write(clock[a[5]] - clock[a[6]], "seconds.txt")
"""


def make(folder):
    from simlib.runner.parsing import parse
    from simlib.runner.replicate import history
    from simlib.runner.scenarios import load_study
    from simlib.store import save_arrays
    from simlib.studies.mastitis.steps import population_of

    settings = parse(load_study("gaddis2015").scenarios[0].resolved)
    population = population_of(settings, 1, *history(settings, 1))
    rng, truth = np.random.default_rng(1), population.truth().set_index("id")["tbv"]
    for name, genotypes in population.panels.items():
        values = truth[genotypes.ids].to_numpy()
        y = np.sqrt(0.3) * values / values.std() + rng.normal(0, np.sqrt(0.7), len(values))
        p = genotypes.frequencies
        scale = 0.3 / (2 * p @ (1 - p)) * (DF - 2) / DF
        arrays = {part: getattr(genotypes, part) for part in ("ids", "snps", "one", "two")}
        save_arrays(folder / f"{name}.npz", arrays | {"y": y, "scale": scale})


def load(path):
    from simlib.genetics.genotypes import Genotypes
    from simlib.store import load_arrays

    arrays = load_arrays(path)
    y, scale = arrays.pop("y"), float(arrays.pop("scale"))
    return Genotypes(**arrays | {"ids": arrays["ids"].astype(object)}), y, scale


def ours(folder, job):
    import pandas as pd

    from simlib.dataset import Dataset
    from simlib.inference.bayesa.fit import fit_bayesa
    from simlib.inference.focal import Focal
    from simlib.models.spec import Chains, Model, Prior, Trait

    genotypes, y, scale = load(folder / f"{'dense' if job == 'dense' else 'ordinary'}.npz")
    if job == "compile":
        genotypes, y = genotypes.take_animals(np.arange(300)).take_snps(np.arange(50)), y[:300]
    priors = {"marker": Prior(DF, (scale,)), "residual": Prior(DF, (0.7,))}
    # With 8 chains of 256 draws, no draw of the watched sires is thinned away.
    options = {"priors": priors, "chains": Chains(rounds=316, burn_in=60)} if job == "same" else {}
    data = Dataset(pd.DataFrame({"id": genotypes.ids, "y": y}), genotypes=genotypes)
    watched = Focal(np.linspace(0, len(y) - 1, WATCHED).astype(int), np.arange(len(y)))
    fit = fit_bayesa(data, Model("id", (Trait("y"),), **options), focal=watched)
    if job == "same":
        np.savez(
            folder / "ours.npz",
            values=fit.focal[0].values.reshape(-1, 8, WATCHED).T,
            residual=fit.traces["y residual"],
        )
    elif job != "compile":
        print(
            fit.diagnostics[["parameter", "mean", "sd", "effective_size"]].to_string(index=False),
            fit.notes[-1],
            sep="\n",
        )


def child(label, command, folder):
    """CPU seconds and peak GB of one process."""
    output, seconds, megabytes = measure(command, ONE_THREAD, cwd=folder)
    gigabytes = megabytes / 1000
    print(output, end="")
    print(f"{label}: {seconds:.1f} CPU s, {gigabytes:.2f} GB", flush=True)
    return seconds, gigabytes


def effective_sizes(values, residual):
    """Harmonic mean over the sires (sires by chains by draws), and that of the residual variance."""
    from arviz_stats.base import array_stats

    return np.array(
        [1 / np.mean(1 / array_stats.ess(values, method="mean")), array_stats.ess(residual, method="mean")]
    )


def main(folder, rscript, iterations, only_ours):
    def job(name, label):
        return child(label, [sys.executable, str(Path(__file__).resolve()), "--job", name], folder)

    job("make", "Simulating")
    job("compile", "Compiling")
    if only_ours:
        job("default", "Default settings, 7,883 x 37,506")
        job("dense", "Default settings, 177 x 281,868")
        return
    seconds, gigabytes = job("same", "threshbreed")
    genotypes, y, scale = load(folder / "ordinary.npz")
    counts = genotypes.counts()
    counts.T.tofile(folder / "counts.bin")
    np.savetxt(folder / "y.txt", y)
    z = counts[np.linspace(0, len(y) - 1, WATCHED).astype(int)] - 2 * genotypes.frequencies
    arguments = map(str, (*counts.shape, DF * scale, DF, iterations, BGLR_BURN_IN))
    del counts
    (folder / "peer.R").write_text(BGLR)
    child("BGLR", [rscript, "peer.R", *arguments], folder)

    effects = np.fromfile(folder / "ETA_snp_b.bin")[2:].reshape(-1, z.shape[1])
    peer = (z @ effects.T)[:, None], np.loadtxt(folder / "varE.dat")[None, BGLR_BURN_IN:]
    own, peer_seconds = (
        tuple(np.load(folder / "ours.npz").values()),
        float(np.loadtxt(folder / "seconds.txt")),
    )
    sizes, peer_sizes = effective_sizes(*own), effective_sizes(*peer)
    ratios = sizes / seconds / (peer_sizes / peer_seconds)
    print(f"BGLR's {len(effects)} kept draws: {peer_seconds:.1f} CPU s")
    for row in zip(("genomic values", "residual variance"), sizes, peer_sizes, ratios, strict=True):
        print("{}: effective size {:.0f} against BGLR's {:.0f}; per second, {:.1f} times BGLR".format(*row))
    error = own[0].std(axis=(1, 2)) * np.sqrt(1 / sizes[0] + 1 / peer_sizes[0])
    distance = np.sqrt(np.mean(((own[0].mean(axis=(1, 2)) - peer[0].mean(axis=(1, 2))) / error) ** 2))
    print(f"The posterior means differ by {distance:.2f} Monte Carlo errors (root mean square)")
    assert ratios.min() >= 4 and gigabytes < 1.5 and distance < 1.3


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--iterations", type=int, default=900)
    parser.add_argument("--only-ours", action="store_true", help="time our default settings at both sizes")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        make(Path()) if options.job == "make" else ours(Path(), options.job)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch), options.rscript, options.iterations, options.only_ours)
