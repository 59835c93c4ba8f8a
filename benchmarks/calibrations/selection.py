"""Single-step under selection, by who is genotyped."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.broilers import SURVIVAL
from benchmarks.calibrations.cells import Part
from simlib.dataset import Dataset
from simlib.errors import InputError
from simlib.genetics.pedigree import Pedigree
from simlib.inference.late_parents import with_late_parents
from simlib.runner import replicate
from simlib.runner.files import read_study
from simlib.runner.parsing import parse
from simlib.runner.scenarios import load_study
from simlib.runner.settings import Settings
from simlib.validation.lr import lr_statistics

DEFAULTS = {"fit.frequencies": "base", "fit.variances_from": "auto"}
MID = {
    "genome.karyotype": [100] * 10,
    "genome.snps": 6000,
    "genome.qtl": 1000,
    "history.sizes": [[0, 5000], [200, 2000]],
    "trait.incidence": 0.15,
    "breeding.sires": 25,
    "breeding.dams": 500,
    "breeding.litter_size": 3,
    "breeding.generations": 6,
}
SELECTIONS = {
    "none": {"breeding.selection": "random", "trait.lethal": False},
    "natural": {"breeding.selection": "random"},  # the dead do not breed
    "on TM": {"breeding.selection": "tm"},
    "on TMG": {"breeding.selection": "tmg"},
}
GENOTYPED = {
    "last generations": {"genotyping.generations": 3},
    "survivors": {"genotyping.generations": 3, "genotyping.who": "survivors"},
    "selected survivors": {
        "genotyping.generations": 3,
        "genotyping.who": "selected",
        "genotyping.per_generation": 400,
    },
    "random 30%": {"genotyping.generations": 6, "genotyping.per_generation": 450},
    "everyone": {"genotyping.generations": 6},
}
SHALLOW = {"breeding.generations": 2, "genotyping.generations": 2}


class Design(NamedTuple):
    """A preset with changes, and what is then lost of its pedigree."""

    study: str
    changes: dict
    pedigree: str = "whole"


def settings_of(study: str, changes: dict) -> Settings:
    """With the default single-step options, whatever the preset asks for."""
    values = {name: value for name, value in read_study(study).items() if name != "sweep"}
    return parse(load_study(values, DEFAULTS | changes).scenarios[0].resolved)


def damaged(data: Dataset, how: str, rng: np.random.Generator) -> Dataset:
    pedigree, records = data.pedigree, data.records
    born = records.set_index("id")["generation"].reindex(pedigree.ids, fill_value=0).to_numpy()
    if (
        how == "cut to three generations"
    ):  # records began three generations ago, and the parents of then are the founders
        recorded = born > born.max() - 3
        kept = recorded | np.isin(np.arange(len(born)), [pedigree.sire[recorded], pedigree.dam[recorded]])
        sire, dam = (
            np.where(recorded, kept.cumsum()[side] - 1, -1)[kept] for side in (pedigree.sire, pedigree.dam)
        )
        records = records[records["id"].isin(pedigree.ids[recorded])]
        return replace(data, records=records, pedigree=Pedigree(pedigree.ids[kept], sire, dam))
    if how.startswith("20% unknown"):
        grouped = how.endswith("groups")  # one for the unknown sires and one for the dams of each generation
        codes = [-2 * born - side if grouped else -1 for side in range(2)]
        sire, dam = (
            np.where((rng.random(len(born)) < 0.2) & (born > 0), code, side)
            for code, side in zip(codes, (pedigree.sire, pedigree.dam), strict=True)
        )
        groups = tuple(f"-{k}" for k in range(1, 2 * born.max() + 1)) if grouped else ()
        return replace(data, pedigree=Pedigree(pedigree.ids, sire, dam, groups))
    return data


def one(design: Design, number: int) -> dict:
    settings = settings_of(design.study, design.changes)
    population = replicate.breeding(settings, number, *replicate.history(settings, number))
    data = damaged(population.dataset(), design.pedigree, np.random.default_rng(number))
    data = with_late_parents(data, SURVIVAL)  # as `fit` and `validate` do
    truth = population.truth().set_index("id")
    models = replicate.fit(settings, number, data)
    table = lr_statistics(models, truth["tbv_probit"]).set_index(["model", "statistic"])
    tm, tmg = models
    true, born = (truth[name].reindex(tmg.ids).to_numpy() for name in ("tbv_probit", "generation"))
    # The trend runs from the true founders, or in a pedigree that was cut from those that it has.
    base = tmg.base if design.pedigree.startswith("cut") else np.flatnonzero(born == 0)
    row = {
        name: values[tmg.focal].mean() - values[base].mean()
        for name, values in (("true trend", true), ("trend", tmg.whole), ("TM trend", tm.whole))
    }
    row |= {
        "true variance": true[base].var(),
        "variance": tmg.genetic_variance,
        "TM variance": tm.genetic_variance,
    }
    row |= {"slope": table["true"]["TMG", "dispersion"], "accuracy": table["true"]["TMG", "accuracy"]}
    row["TM accuracy"] = table["true"]["TM", "accuracy"]
    if settings.breeding.selection == "tmg":
        joint = settings_of(design.study, design.changes | {"fit.variances_from": "joint"})
        try:
            row["joint variance"] = replicate.fit(joint, number, data)[1].genetic_variance
        except InputError:  # it ran away
            row["joint variance"] = np.inf
    return row


def judge(design: Design, rows: pd.DataFrame) -> dict:
    """The gain from genotypes may lie below 0 by twice its Monte Carlo error: survivors alone add little.

    No limit holds for a pedigree that was cut after selection: the records that selection used are gone.
    """
    lost = design.pedigree.startswith("cut") and design.changes["breeding.selection"] == "tm"
    mean, gain = rows.mean(), rows["accuracy"] - rows["TM accuracy"]
    # A trend near zero is held to a share of the genetic SD.
    trend_limit = max(0.2 * abs(mean["true trend"]), 0.15 * np.sqrt(mean["true variance"]))
    passes = (
        abs(mean["variance"] / mean["true variance"] - 1) <= 0.2
        and abs(mean["trend"] - mean["true trend"]) <= trend_limit
        and 0.85 <= mean["slope"] <= 1.2
        and gain.mean() >= -2 * gain.sem()
    )
    errors = {"variance se": rows["variance"].sem(), "slope se": rows["slope"].sem()}
    return (
        mean.to_dict()
        | errors
        | {"trend se": (rows["trend"] - rows["true trend"]).sem(), "passes": None if lost else bool(passes)}
    )


def _mid(selection: str, genotyped: str, pedigree: str = "whole") -> Design:
    return Design("demo", MID | SELECTIONS[selection] | GENOTYPED[genotyped], pedigree)


MID_SIZED = Part(
    {f"{how}, {who}": _mid(how, who) for how in list(SELECTIONS)[:3] for who in GENOTYPED}
    | {
        f"{how}, survivors, two generations": Design("demo", _mid(how, "survivors").changes | SHALLOW)
        for how in ("none", "on TM")
    }
    | {
        f"{how}, survivors, {lost}": _mid(how, "survivors", lost)
        for lost in ("20% unknown in groups", "20% unknown", "cut to three generations")
        for how in ("none", "on TM")
    },
    one,
    judge,
    16,
)
FULL_SIZE = Part(
    {f"broilers, {how}": Design("bermann2021", SELECTIONS[how]) for how in list(SELECTIONS)[:3]}
    | {"broilers, on TM, survivors": Design("bermann2021", SELECTIONS["on TM"] | GENOTYPED["survivors"])}
    | {
        f"broiler-field, {who}": Design("broiler-field", {"genotyping.who": who})
        for who in ("selected", "all")
    },
    one,
    judge,
    6,
)
GENOMIC_SELECTION = Part({f"on TMG, {who}": _mid("on TMG", who) for who in GENOTYPED}, one, judge, 12)
