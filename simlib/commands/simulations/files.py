"""The files that `simulate` writes."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from simlib.io.blupf90 import BLUPF90_FILES
from simlib.io.export import CSV_FILES, write_dataset, write_table
from simlib.io.qmsim.output import QmsimWriter
from simlib.runner import replicate
from simlib.runner.settings import Settings
from simlib.simulation.breeding import require_memory
from simlib.simulation.population import SURVIVAL, Population, snp_map


def file_names(settings: Settings, format: Literal["csv", "blupf90", "qmsim"]) -> list[str]:
    """The tables that will be written. QMSim's own files are checked when they are ready."""
    names = [*(BLUPF90_FILES if format == "blupf90" else CSV_FILES), "truth.csv"]
    if settings.paper == "mastitis":
        return names
    studied = settings.breeding.name
    folders = ["" if plan.name == studied else f"{plan.name}/" for plan in settings.plans(everyone=True)]
    return [folder + name for folder in folders for name in names]


def simulate_populations(
    settings: Settings, out: Path | None, format: Literal["csv", "blupf90", "qmsim"]
) -> Population:
    """Return the population of `breeding`. Its tables go to `out`, and any other's to out/NAME."""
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
            _write_tables(bred.population, out if studied else out / bred.plan.name, format)
        if studied:
            population = bred.population
        del bred  # before the next one is bred
    return population


def _write_tables(population: Population, folder: Path, format: Literal["csv", "blupf90", "qmsim"]) -> None:
    if format == "qmsim":  # whose layout has no binary trait
        write_dataset(replace(population, panel=None).dataset(), folder)
    else:
        write_dataset(population.dataset(), folder, format, SURVIVAL, snp_map(population.genome))
    write_table(population.truth(), folder / "truth.csv")
