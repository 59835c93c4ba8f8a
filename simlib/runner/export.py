"""What `simulate` writes and returns."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from simlib.dataset import Dataset
from simlib.errors import InputError
from simlib.io.blupf90.export import BLUPF90_FILES
from simlib.io.export import CSV_FILES, write_dataset, write_table
from simlib.io.qmsim.output import QmsimWriter
from simlib.runner import replicate
from simlib.runner.files import Format
from simlib.runner.settings import Settings
from simlib.schemes.model_options import StudyModel
from simlib.schemes.programme import require_memory
from simlib.simulation.population import Population, snp_map


def table_names(format: Format) -> list[str]:
    """Of one population. QMSim's own files are checked when they are ready."""
    return [*(BLUPF90_FILES if format == "blupf90" else CSV_FILES), "truth.csv"]


def file_names(settings: Settings, format: Format) -> list[str]:
    """The tables that will be written."""
    studied = settings.breeding.name
    folders = ["" if plan.name == studied else f"{plan.name}/" for plan in settings.plans(everyone=True)]
    return [folder + name for folder in folders for name in table_names(format)]


def simulate(settings: Settings, out: Path | None, format: Format) -> tuple[Dataset, pd.DataFrame]:
    """The data and the truth of `breeding`. Its tables go to `out`, and another population's to out/NAME."""
    if format == "qmsim" and settings.traits:
        raise InputError("QMSim's layout has one trait; a study that lists traits takes csv or blupf90")
    number, plans = settings.first_replicate, settings.plans(everyone=out is not None)
    require_memory(settings, plans)  # before the history is spent
    genome, ancestors = replicate.history(settings, number)
    writer = QmsimWriter(settings, genome, out, number) if out and format == "qmsim" else None
    if writer:
        writer.write_history(ancestors)
    for bred in replicate.populations(
        settings, number, plans, genome, ancestors, writer.watch if writer else None
    ):
        studied = bred.plan.name == settings.breeding.name
        if writer:
            writer.write_population(bred)
        if out:
            _write_tables(settings, bred.population, out if studied else out / bred.plan.name, format)
        if studied:
            population = bred.population
        del bred  # before the next one is bred
    return _dataset(settings, population), population.truth()


def _dataset(settings: Settings, population: Population) -> Dataset:
    """A study of y alone, on which only genes and generation act, has no use for the other columns."""
    dataset, trait = population.dataset(), settings.trait
    if settings.is_plain and not (trait.litter or trait.herd):
        return replace(dataset, records=dataset.records[["id", "generation", *population.components.traits]])
    return dataset


def _write_tables(settings: Settings, population: Population, folder: Path, format: Format) -> None:
    if format == "qmsim":  # whose layout has no binary trait
        write_dataset(_dataset(settings, replace(population, panel=None)), folder)
    else:
        model = StudyModel.of({}, population.components, {}).model
        write_dataset(_dataset(settings, population), folder, format, model, snp_map(population.genome))
    write_table(population.truth(), folder / "truth.csv")
