"""The stages of one replicate, in memory. Each imports its own libraries, so that a short job starts soon."""

import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from simlib.runner.settings import Settings
from simlib.simulation.design import BreedingDesign
from simlib.simulation.genome import Genome

if TYPE_CHECKING:
    from simlib.dataset import Dataset
    from simlib.schemes.programme import Watcher
    from simlib.schemes.scheme import Scheme
    from simlib.simulation.founder_pool import BredPopulation, FounderPool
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


def founder_pool(settings: Settings, replicate: int, genome: Genome, ancestors: np.ndarray) -> "FounderPool":
    """What the replicate's populations share."""
    from simlib.simulation.founder_pool import FounderPool

    return FounderPool(settings, genome, ancestors, stream(settings, replicate, "trait"))


def scheme(settings: Settings, replicate: int, pool: "FounderPool", name: str) -> "Scheme":
    """The population of this name, before its founders are drawn."""
    from simlib.schemes.scheme import Scheme

    return Scheme(pool, partial(stream, settings, replicate), settings.model_defaults(replicate), name)


def populations(
    settings: Settings,
    replicate: int,
    plans: list[BreedingDesign],
    genome: Genome,
    ancestors: np.ndarray,
    watch: "Watcher | None" = None,
) -> Iterator["BredPopulation"]:
    """These populations, one after the other."""
    from simlib.schemes.programme import breed

    pool = founder_pool(settings, replicate, genome, ancestors)
    return breed(pool, plans, partial(scheme, settings, replicate, pool), settings.models, watch)


def breeding(settings: Settings, replicate: int, genome: Genome, ancestors: np.ndarray) -> "Population":
    """The recorded population."""
    every = populations(settings, replicate, settings.plans(everyone=False), genome, ancestors)
    return next(bred.population for bred in every if bred.plan.name == settings.breeding.name)


def fit(
    settings: Settings, replicate: int, dataset: "Dataset", checkpoints: Path | None = None
) -> list["Evaluation"]:
    """Each model, on the whole data and without the last generation's records."""
    from simlib.schemes.fitting import validated

    return validated(settings.study_models(replicate), dataset, settings.components, checkpoints)
