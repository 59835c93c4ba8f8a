"""What `simulate` writes and returns for the mastitis study."""

from pathlib import Path

import pandas as pd

from simlib.dataset import Dataset
from simlib.errors import InputError
from simlib.io.export import write_dataset, write_table
from simlib.runner.export import table_names
from simlib.runner.files import Format
from simlib.runner.replicate import history
from simlib.simulation.population import snp_map
from simlib.studies.mastitis.population import SIRE_MODEL
from simlib.studies.mastitis.settings import Settings
from simlib.studies.mastitis.steps import population_of


def file_names(_settings: Settings, format: Format) -> list[str]:
    """The tables that will be written."""
    return table_names(format)


def simulate(settings: Settings, out: Path | None, format: Format) -> tuple[Dataset, pd.DataFrame]:
    """The first replicate's full data, and the truth."""
    if format == "qmsim":
        raise InputError("QMSim's layout has no place for a sire's daughters; take csv or blupf90")
    number = settings.first_replicate
    genome, ancestors = history(settings, number)
    population = population_of(settings, number, genome, ancestors)
    dataset, truth = population.dataset(), population.truth()
    if out is not None:
        write_dataset(dataset, out, format, SIRE_MODEL, snp_map(genome))
        write_table(truth, out / "truth.csv")
    return dataset, truth
