"""How often the 95% intervals of bias, dispersion and accuracy hold the true value, beside the bootstrap's.

The scenario has 10 sires, 800 dams and 5 generations, the last four of them genotyped. Its 300 cM have the
broiler study's history and density of SNP and QTL.
"""

import numpy as np
import pandas as pd

from benchmarks.calibrations.cells import Part
from benchmarks.calibrations.selection import SELECTIONS, Design, settings_of
from simlib.runner import replicate
from simlib.runner.judging import Judge
from simlib.validation.evaluation import Evaluation

SCENARIO = {
    "breeding.sires": 10,
    "breeding.dams": 800,
    "breeding.generations": 5,
    "genotyping.generations": 4,
    "trait.incidence": 0.2,
    "history.sizes": [[0, 50_000], [1000, 5000]],
    "genome.snps": 13_300,
    "genome.qtl": 3000,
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


def one(design: Design, number: int) -> dict:
    settings, row = settings_of(design.study, design.changes), {}
    population = replicate.breeding(settings, number, *replicate.history(settings, number))
    evaluations = replicate.fit(settings, number, population.dataset())
    statistics = (
        Judge(settings, number, population, evaluations).statistics().set_index(["model", "statistic"])
    )
    for evaluation in evaluations:
        resampled = bootstrap(evaluation, np.random.default_rng(number))
        for name, (lower, upper) in zip(STATISTICS, resampled, strict=True):
            own = statistics.loc[evaluation.name, name]
            row[f"{evaluation.name} {name}"] = own["lower"] <= own["true"] <= own["upper"]
            row[f"{evaluation.name} {name}, bootstrap"] = lower <= own["true"] <= upper
    return row


def judge(design: Design, rows: pd.DataFrame) -> dict:
    """Selection on the liability uses what no model here sees, so nothing is promised of it."""
    coverage = rows.mean()
    ours = coverage[~coverage.index.str.endswith("bootstrap")]
    unseen = design.changes["breeding.selection"] == "ebv"
    return coverage.to_dict() | {"passes": None if unseen else bool(ours.between(0.9, 0.98).all())}


_SELECTIONS = {how: SELECTIONS[how] for how in ("none", "natural", "on TM")} | {
    "on the liability": {"breeding.selection": "ebv"}
}
COVERAGE = Part(
    {how: Design("demo", SCENARIO | changes) for how, changes in _SELECTIONS.items()}, one, judge, 200
)
