"""How often the 95% intervals of bias, dispersion and accuracy hold the true value, beside the bootstrap's.

The scenario has 10 sires, 800 dams and 5 generations, the last four of them genotyped. Its 300 cM have the
broiler study's history and density of SNP and QTL; --sparse takes a quarter of that density instead.
"""

import argparse

import broilers
import numpy as np
import pandas as pd

from simlib.runner import replicate
from simlib.validation.evaluation import Evaluation

SCENARIO = {
    "breeding.sires": 10,
    "breeding.dams": 800,
    "breeding.generations": 5,
    "genotyping.generations": 4,
    "trait.incidence": 0.2,
}
DENSE = {"history.sizes": [[0, 50_000], [1000, 5000]], "genome.snps": 13_300, "genome.qtl": 3000}
SPARSE = {"history.sizes": [[0, 5000], [200, 2000]], "genome.snps": 3000, "genome.qtl": 500}
SELECTIONS = {
    "none": {"breeding.selection": "random", "trait.lethal": False},
    "natural": {"breeding.selection": "random"},  # the dead do not breed
    "ebv": {"breeding.selection": "ebv"},
}
STATISTICS = ["bias", "dispersion", "accuracy"]


def bootstrap(evaluation: Evaluation, rng: np.random.Generator) -> np.ndarray:
    """Percentile limits from resampled focal animals: statistics by (lower, upper)."""
    rows = rng.choice(evaluation.focal, (400, len(evaluation.focal)))
    partial, whole = evaluation.partial[rows], evaluation.whole[rows]
    covariance = (partial * whole).mean(axis=1) - partial.mean(axis=1) * whole.mean(axis=1)
    accuracy = np.sqrt(np.maximum(covariance, 0) / evaluation.focal_variance)
    draws = [(partial - whole).mean(axis=1), covariance / partial.var(axis=1), accuracy]
    return np.quantile(draws, [0.025, 0.975], axis=1).T


def coverage(selection: str, replicates: int, genome: dict) -> pd.DataFrame:
    settings, tables = broilers.settings_of("demo", SCENARIO | genome | SELECTIONS[selection]), []
    for number in range(1, replicates + 1):
        population = broilers.simulate(settings, number)
        evaluations = replicate.fit(settings, population.dataset())
        statistics = replicate.statistics(population, evaluations).set_index(["model", "statistic"])
        for evaluation in evaluations:
            table = statistics.loc[[(evaluation.name, name) for name in STATISTICS]]
            lower, upper = bootstrap(evaluation, np.random.default_rng(number)).T
            held = {
                "posterior": table["true"].between(table["lower"], table["upper"]),
                "bootstrap": table["true"].between(lower, upper),
                "error": 4 * (table["realised"] - table["true"]) / (table["upper"] - table["lower"]),
                "width ratio": (table["upper"] - table["lower"]) / np.maximum(upper - lower, 1e-9),
            }
            tables.append(pd.DataFrame(held))
    grouped = pd.concat(tables).groupby(level=[0, 1], sort=False)
    return grouped.agg(
        {"posterior": "mean", "bootstrap": "mean", "width ratio": "median", "error": ["mean", "std"]}
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("selections", nargs="*", default=list(SELECTIONS))
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--sparse", action="store_true")
    arguments = parser.parse_args()
    for chosen in arguments.selections:
        result = coverage(chosen, arguments.replicates, SPARSE if arguments.sparse else DENSE)
        print(f"selection: {chosen}\n{result.round(3)}", flush=True)
        assert chosen != "none" or result["posterior", "mean"].between(0.9, 0.98).all()
