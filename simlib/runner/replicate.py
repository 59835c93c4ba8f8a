"""The stages of one replicate, in memory. Each imports its own libraries, so that a short job starts soon."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from simlib.runner.settings import Settings
from simlib.simulation.design import BreedingDesign
from simlib.simulation.genome import Genome

if TYPE_CHECKING:
    import pandas as pd

    from simlib.dataset import Dataset
    from simlib.models.spec import Model
    from simlib.simulation.breeding import BredPopulation, Watcher
    from simlib.simulation.population import Population
    from simlib.validation.evaluation import Evaluation


def stream(settings: Settings, replicate: int, purpose: str) -> np.random.Generator:
    """Random numbers that depend on the seed, the replicate and their purpose, and on nothing else."""
    key = (replicate, zlib.crc32(purpose.encode()))
    return np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=key))


def history(settings: Settings, replicate: int) -> tuple[Genome, np.ndarray]:
    """The genome, and the haplotypes of the last historical generation. The karyotype must be resolved."""
    from simlib.simulation.history import designed_history

    return designed_history(settings, partial(stream, settings, replicate), partial(stream, settings, 0))


def populations(
    settings: Settings,
    replicate: int,
    plans: list[BreedingDesign],
    genome: Genome,
    ancestors: np.ndarray,
    watch: "Watcher | None" = None,
) -> Iterator["BredPopulation"]:
    """These populations, one after the other."""
    from simlib.simulation.breeding import breed

    streams, evaluation = partial(stream, settings, replicate), partial(_threshold_model, settings, replicate)
    return breed(settings, plans, genome, ancestors, streams, evaluation, watch)


def breeding(settings: Settings, replicate: int, genome: Genome, ancestors: np.ndarray) -> "Population":
    """The recorded population."""
    every = populations(settings, replicate, settings.plans(everyone=False), genome, ancestors)
    return next(bred.population for bred in every if bred.plan.name == settings.breeding.name)


def fit(
    settings: Settings, replicate: int, dataset: "Dataset", checkpoints: Path | None = None
) -> list["Evaluation"]:
    """TM, and TMG if there are genotypes, on the whole data and without the last generation's records."""
    from simlib.validation.evaluation import Split, evaluate_models

    options, (dataset, model) = settings.fit, _threshold_model(settings, replicate, dataset)
    model = replace(model, method=options.method)
    if options.genetic_variance:
        model = replace(model, variances={"genetic": (options.genetic_variance,)})
    held_out = (dataset.records["generation"] == dataset.records["generation"].max()).to_numpy()
    split = Split(held_out, dataset.records["id"].to_numpy()[held_out])
    return [evaluation for (evaluation,), _, _ in evaluate_models(dataset, model, split, checkpoints)]


def statistics(population: "Population", evaluations: list["Evaluation"]) -> "pd.DataFrame":
    """Every LR statistic beside its true value."""
    from simlib.validation.lr import lr_statistics

    table = lr_statistics(evaluations, population.truth().set_index("id")["tbv_probit"])
    columns = ["model", "statistic", "estimated", "true", "lower", "upper", "realised"]
    return table.rename(columns={"estimate": "estimated"})[columns]


def _threshold_model(settings: Settings, replicate: int, dataset: "Dataset") -> tuple["Dataset", "Model"]:
    """The data and the model as the study's settings have them, for selection and for validation alike."""
    from simlib.simulation.population import SURVIVAL

    # The first replicate has the study's own seed, so that `validate --seed` gives its very numbers.
    seed = settings.seed + (replicate - 1) * 2**32
    return _controlled(dataset, settings.fit.maf), replace(SURVIVAL, genomic=settings.fit.genomic, seed=seed)


def _controlled(dataset: "Dataset", maf: float) -> "Dataset":
    """After the quality control that users' genotypes get."""
    from simlib.errors import InputError
    from simlib.genetics.quality_limits import QualityLimits
    from simlib.io.quality import control_quality

    if dataset.genotypes is None:
        return dataset
    limits = QualityLimits(maf=maf)
    try:
        return replace(dataset, genotypes=control_quality(dataset.genotypes, dataset.pedigree, limits)[0])
    except InputError as error:
        cause = str(error).partition(". ")[0]
        raise InputError(f"{cause}. Raise genome.snps or history.sizes, or lower fit.maf") from None
