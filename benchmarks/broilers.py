"""Simulated broiler data for the benchmarks."""

from dataclasses import replace

from simlib.dataset import Dataset
from simlib.genetics.quality_limits import QualityLimits
from simlib.io.quality import control_quality
from simlib.models.spec import Genomic, Model, Trait
from simlib.runner import replicate
from simlib.runner.parsing import parse
from simlib.runner.scenarios import load_study
from simlib.runner.settings import Settings
from simlib.simulation.population import Population
from simlib.validation.evaluation import Split

SURVIVAL = Model("id", (Trait("y", "binary"),), fixed=("generation",))
PAPERS_MODEL = replace(SURVIVAL, genomic=Genomic(frequencies="observed", variances_from="joint"))


def settings_of(study: str = "bermann2021", changes: dict | None = None) -> Settings:
    return parse(load_study(study, changes).scenarios[0].resolved)


def simulate(settings: Settings, number: int = 1) -> Population:
    return replicate.breeding(settings, number, *replicate.history(settings, number))


def dataset_of(population: Population) -> Dataset:
    """After quality control."""
    data = population.dataset()
    genotypes = data.genotypes and control_quality(data.genotypes, data.pedigree, QualityLimits())[0]
    return Dataset(data.records, data.pedigree, genotypes, data.categories)


def last_generation(data: Dataset) -> Split:
    held_out = (data.records["generation"] == data.records["generation"].max()).to_numpy()
    return Split(held_out, data.records["id"].to_numpy()[held_out])
