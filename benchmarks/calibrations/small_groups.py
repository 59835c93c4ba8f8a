"""A yes/no trait with small fixed groups, such as herd-year-seasons, in sire and animal models."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.calibrations.cells import Part, stream
from simlib.dataset import Dataset
from simlib.genetics.pedigree import Pedigree
from simlib.models.engine import fit_dataset
from simlib.models.fitted import Fit
from simlib.models.spec import Model, Trait

GROUP_SD, YEARS, DAUGHTERS, HERD_SIZE, SOLD = 0.45, 5, 50, 40, 0.05
TRUE_H2 = {"sire": 0.1, "animal": 0.2}


class Design(NamedTuple):
    """Groups lie within years. `uneven` sizes are log-normal with that mean.

    With a `climate`, the change of the environment in a year, parents are selected on their records.
    With `bulls`, each herd's own or shared by all, the groups lie within herds too.
    """

    model: str
    size: int
    incidence: float
    uneven: bool = False
    climate: float | None = None
    records: int = 10_000
    bulls: str | None = None


class Herd(NamedTuple):
    """The true breeding value and the year of birth of each animal in the pedigree."""

    data: Dataset
    truth: np.ndarray
    born: np.ndarray


def simulate(design: Design, rng: np.random.Generator) -> Herd:
    h2, count, is_sire_model = TRUE_H2[design.model], design.records // YEARS, design.model == "sire"
    sd = np.sqrt(4 * h2 / (4 - h2) if is_sire_model else h2 / (1 - h2))
    young = count // DAUGHTERS if is_sire_model else count
    truth, sires, dams, years = rng.normal(0, sd, young), [np.full(young, -1)], [np.full(young, -1)], []
    merit, selects = rng.random(young), design.climate is not None
    for year in range(YEARS):
        best = len(truth) - young + np.argsort(-merit)
        if is_sire_model:  # sons of the best quarter of the bulls, out of cows of the base population
            sire, dam = rng.choice(best[: young // 4], young), np.full(young, -1)
            own = truth[sire] / 2 + rng.normal(0, sd * np.sqrt(0.75), young)
        else:
            parents = rng.permutation(best[: young // 2])
            sire, dam = rng.choice(parents[: young // 20], young), rng.choice(parents[young // 20 :], young)
            own = (truth[sire] + truth[dam]) / 2 + rng.normal(0, sd * np.sqrt(0.5), young)
        animal = rng.permutation(np.arange(count) % young)
        groups = count // design.size
        weights = rng.lognormal(0, 1, groups)
        group = (
            rng.choice(groups, count, p=weights / weights.sum())
            if design.uneven
            else np.arange(count) % groups
        )
        liability = own[animal] / (2 if is_sire_model else 1) + rng.normal(0, GROUP_SD, groups)[group]
        liability += rng.normal(size=count) + year * (design.climate or 0)
        if not year:
            threshold = np.quantile(liability, 1 - design.incidence)
        y = 1.0 * (liability > threshold)
        years.append(
            pd.DataFrame({"id": (len(truth) + animal).astype(str), "hys": year * count + group, "y": y})
        )
        merit = np.bincount(animal, y) * selects + rng.random(young) / 2
        truth, sires, dams = np.append(truth, own), [*sires, sire], [*dams, dam]
    pedigree = Pedigree(
        np.arange(len(truth)).astype(str).astype(object), np.concatenate(sires), np.concatenate(dams)
    )
    return Herd(Dataset(pd.concat(years, ignore_index=True), pedigree), truth, np.arange(len(truth)) // young)


def simulate_herds(design: Design, rng: np.random.Generator) -> Herd:
    """Cows stay in their herd, but for a few that are sold. Most of a group's effect is its herd's."""
    count, sd = design.records // YEARS, np.sqrt(TRUE_H2["animal"] / (1 - TRUE_H2["animal"]))
    herd, group = np.arange(count) // HERD_SIZE, np.arange(count) // design.size
    truth, sires, dams, years = rng.normal(0, sd, count), [np.full(count, -1)], [np.full(count, -1)], []
    herd_effects = rng.normal(0, 0.4, herd.max() + 1)
    for year in range(YEARS):
        home = np.where(rng.random(count) < SOLD, rng.permutation(herd), herd)
        bred = herd if design.bulls == "own" else rng.permutation(herd)
        sire = year * count + bred * HERD_SIZE + rng.integers(2, size=count)
        dam = year * count + home * HERD_SIZE + rng.integers(2, HERD_SIZE, count)
        own = (truth[sire] + truth[dam]) / 2 + rng.normal(0, sd * np.sqrt(0.5), count)
        y = own + herd_effects[herd] + rng.normal(0, 0.2, count)[group] + rng.normal(size=count)
        ids = (len(truth) + np.arange(count)).astype(str)
        years.append(pd.DataFrame({"id": ids, "hys": year * count + group, "y": y}))
        truth, sires, dams = np.append(truth, own), [*sires, sire], [*dams, dam]
    records = pd.concat(years, ignore_index=True)
    records["y"] = 1.0 * (records["y"] > records["y"].quantile(1 - design.incidence))
    pedigree = Pedigree(np.arange(len(truth)).astype(str).astype(object), *map(np.concatenate, (sires, dams)))
    return Herd(Dataset(records, pedigree), truth, np.arange(len(truth)) // count)


def fitted(design: Design, herd: Herd, **options) -> Fit:
    model = Model("id", (Trait("y", "binary"),), ("hys",), sire_model=design.model == "sire", **options)
    return fit_dataset(herd.data, model, sd=False)


def one(design: Design, number: int) -> dict:
    herd = (simulate_herds if design.bulls else simulate)(design, stream(design, number))
    fit, true = fitted(design, herd), TRUE_H2[design.model]
    h2 = fit.variances.set_index("component").loc["heritability"]
    recorded = fit.breeding_values.set_index("id")["probability"][herd.data.records["id"]]
    trend, true_trend = (
        x[herd.born == YEARS].mean() - x[herd.born == 0].mean() for x in (fit.ebv[:, 0], herd.truth)
    )
    row = {
        "h2": h2["estimate"],
        "covered": h2["lower"] <= true <= h2["upper"],
        "trend": trend,
        "true trend": true_trend,
    }
    return row | {"probability": recorded.mean() / herd.data.records["y"].mean()}


def judge_heritability(design: Design, rows: pd.DataFrame) -> dict:
    true, mean, error = TRUE_H2[design.model], rows["h2"].mean(), rows["h2"].sem()
    passes = abs(mean - true) <= max(0.25 * true, 2 * error) and abs(rows["probability"].mean() - 1) < 0.05
    return {"h2": mean, "se": error, "covered": rows["covered"].mean(), "passes": bool(passes)}


def judge_trend(design: Design, rows: pd.DataFrame) -> dict:
    trend, true, heritability = (
        rows["trend"].mean(),
        rows["true trend"].mean(),
        judge_heritability(design, rows),
    )
    passes = abs(trend / true - 1) <= 0.2 and heritability.pop("passes")
    error = (rows["trend"] - rows["true trend"]).sem()
    return heritability | {"trend": trend, "true trend": true, "trend se": error, "passes": bool(passes)}


HERITABILITY = Part(
    {
        f"{model}, {'uneven ' if uneven else ''}{size}, {incidence:.0%}": Design(
            model, size, incidence, uneven
        )
        for model in TRUE_H2
        for size, uneven in ((3, False), (8, True), (20, False), (100, False), (100, True))
        for incidence in (0.02, 0.1, 0.5)
    },
    one,
    judge_heritability,
    12,
)
HERDS = Part(
    {
        f"{bulls} bulls, {size}, {incidence:.0%}": Design("animal", size, incidence, bulls=bulls)
        for bulls in ("own", "shared")
        for size, incidence in ((5, 0.2), (20, 0.05), (40, 0.2))
    },
    one,
    judge_heritability,
    12,
)
TREND = Part(
    {
        f"{model}, environment {climate:+}": Design(model, 5, 0.3, climate=climate)
        for model in TRUE_H2
        for climate in (0.0, -0.2, 0.2)
    },
    one,
    judge_trend,
    24,
)
