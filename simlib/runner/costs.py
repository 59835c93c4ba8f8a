"""What a job needs, from the size of its scenario. The rates are those of the presets at full size."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from simlib.models.spec import Model
from simlib.runner.papers import part
from simlib.runner.scenarios import Scenario
from simlib.schemes.model_options import StudyModel
from simlib.simulation.theory import sizes_by_generation

START_SECONDS, START_MB = 1.2, 250  # of Python and the libraries
_SAMPLING = 40  # how many times longer MCMC takes than EP


@dataclass(frozen=True)
class Cost:
    """One job's CPU seconds, peak memory, and the disk space of its lasting and of its large files."""

    seconds: float
    memory_mb: float
    lasting_mb: float = 0
    large_mb: float = 0

    def memory_limit(self, attempt: int) -> int:
        """MB to ask for: half as much again, room to compile, and twice that on each retry."""
        return ceil(300 + 1.5 * self.memory_mb) * 2 ** (attempt - 1)

    def time_limit(self, attempt: int) -> int:
        """Minutes to ask for: enough for a node four times as slow that must compile first."""
        return ceil(2 + 4 * self.seconds / 60) * 2 ** (attempt - 1)


def costs(scenario: Scenario) -> dict[str, Cost]:
    """By stage."""
    later = part(scenario.settings.paper, "costs").after_history
    work = {"history": _history(scenario), **later(scenario)}
    return {
        stage: Cost(START_SECONDS + seconds, START_MB + memory / 1e6, lasting / 1e6, large / 1e6)
        for stage, (seconds, memory, lasting, large) in work.items()
    }


Work = tuple[float, float, float, float]  # seconds, then the bytes of the other three parts of a Cost


def animal_bytes(scenario: Scenario) -> float:
    genome = scenario.settings.genome
    return (genome.snps + genome.qtl) / 4


def ancestor_bytes(scenario: Scenario) -> float:
    return animal_bytes(scenario) * scenario.settings.history.sizes[-1][1]


def _history(scenario: Scenario) -> Work:
    past, result = scenario.settings.history, ancestor_bytes(scenario)
    sizes = np.array(sizes_by_generation(past.sizes)[::-1], float)
    if past.engine == "coalescent":
        return sum(scenario.lengths) / 20 * sizes[0] / 5000, 8 * result, 0, result
    merged = np.maximum(1, np.arange(len(sizes)) // 10) if past.engine == "rescaled" else 1
    steps = np.maximum(sizes / merged, np.minimum(sizes, 250))
    width = 8 if scenario.settings.has_several_alleles else 1
    longest = max(scenario.lengths) / sum(scenario.lengths)
    memory = 3 * width * result + 2 * width * steps.max() * animal_bytes(scenario) * longest
    return 1.6e-9 * width * float(np.sum(steps / merged)) * animal_bytes(scenario), memory, 0, result


def after_history(scenario: Scenario) -> dict[str, Work]:
    settings = scenario.settings
    breeding, genotyping = settings.breeding, settings.genotyping
    animals = breeding.sires + breeding.dams + breeding.born * breeding.generations
    genotyped = genotyping.generations * (genotyping.per_generation or breeding.born)
    panel = genotyped * settings.genome.snps / 4
    models, merits = settings.study_models(1), len(settings.components.merits)

    def work(model: Model, genomic: bool) -> tuple[float, float]:
        """The factor grows with the square of an animal's equations, and the search with their number."""
        width = model.genetic_width + len(model.random) / 2
        seconds = 8e-5 * animals * width**2 + genomic * width * (1.5e-7 * panel + 1e-4 * animals)
        dense = 8 * (1 + 3 * model.genetic_width**2) * genotyped**2 * (genomic and model.method != "ep")
        memory = animals * (4000 + 4500 * width**1.5) + 3 * panel * genomic + dense
        return seconds * (1 if model.method == "ep" else _SAMPLING), memory

    fits = [work(chosen.model, chosen.genotypes) for chosen in models.values()]
    # Selection fits the growing population in every generation, which is quick at known variances.
    selection, selection_memory = 0.0, 0.0
    for criterion in {*breeding.criteria.values()} - {"phenotype", "tbv", "random", "age"}:
        chosen = models.get(criterion) or StudyModel.of({}, settings.components, {})
        seconds, memory = work(chosen.model, chosen.genotypes or criterion not in ("ebv", "tm", *models))
        share = 0.03 if criterion == "ebv" else 0.4 if criterion in models and not chosen.is_held else 0.1
        selection += share * breeding.generations * seconds
        selection_memory = max(selection_memory, memory * (criterion != "ebv" or merits > 1))
    flock = 2 * ancestor_bytes(scenario) + 2 * breeding.born * animal_bytes(scenario) + panel + 1500 * animals
    judged = sum(len(chosen.model.traits) for chosen in models.values())
    return {
        "breeding": (
            3e-9 * animals * animal_bytes(scenario) + selection,
            flock + selection_memory,
            (60 + 25 * merits) * animals,
            panel,
        ),
        "fit": (
            sum(seconds for seconds, _ in fits),
            max(memory for _, memory in fits),
            judged * (40 * animals + 500 * breeding.born),
            0,
        ),
        "validation": (0, 1000 * animals, 45 * breeding.born + 1e4, 0),
    }
