"""What a job needs, from the size of its scenario. The rates are those of the presets at full size."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from simlib.runner.scenarios import Scenario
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
    later = _mastitis if scenario.settings.paper == "mastitis" else _broilers
    work = {"history": _history(scenario), **later(scenario)}
    return {
        stage: Cost(START_SECONDS + seconds, START_MB + memory / 1e6, lasting / 1e6, large / 1e6)
        for stage, (seconds, memory, lasting, large) in work.items()
    }


_Work = tuple[float, float, float, float]  # seconds, then the bytes of the other three parts of a Cost


def _animal_bytes(scenario: Scenario) -> float:
    genome = scenario.settings.genome
    return (genome.snps + genome.qtl) / 4


def _ancestors(scenario: Scenario) -> float:
    return _animal_bytes(scenario) * scenario.settings.history.sizes[-1][1]


def _history(scenario: Scenario) -> _Work:
    past, result = scenario.settings.history, _ancestors(scenario)
    sizes = np.array(sizes_by_generation(past.sizes)[::-1], float)
    if past.engine == "coalescent":
        return sum(scenario.lengths) / 20 * sizes[0] / 5000, 8 * result, 0, result
    merged = np.maximum(1, np.arange(len(sizes)) // 10) if past.engine == "rescaled" else 1
    steps = np.maximum(sizes / merged, np.minimum(sizes, 250))
    longest = max(scenario.lengths) / sum(scenario.lengths)
    memory = 3 * result + 2 * steps.max() * _animal_bytes(scenario) * longest
    return 1.6e-9 * float(np.sum(steps / merged)) * _animal_bytes(scenario), memory, 0, result


def _broilers(scenario: Scenario) -> dict[str, _Work]:
    settings = scenario.settings
    breeding, genotyping = settings.breeding, settings.genotyping
    animals = breeding.sires + breeding.dams + breeding.born * breeding.generations
    genotyped = genotyping.generations * (genotyping.per_generation or breeding.born)
    panel = genotyped * settings.genome.snps / 4
    pedigree_fit, genomic_fit = 8e-5 * animals, 1.5e-7 * panel + 1e-4 * animals * (genotyped > 0)
    # Selection fits the growing population at known variances in every generation.
    share = {"ebv": 0.03, "tm": 0.15, "tmg": 0.15}.get(breeding.selection, 0) * breeding.generations
    selection = share * (pedigree_fit + genomic_fit / 3 * (breeding.selection == "tmg"))
    fit_memory = 4500 * animals + 3 * panel
    flock = 2 * _ancestors(scenario) + 2 * breeding.born * _animal_bytes(scenario) + panel + 1500 * animals
    sampled = settings.fit.method == "mcmc"
    return {
        "breeding": (
            3e-9 * animals * _animal_bytes(scenario) + selection,
            flock + fit_memory * (breeding.selection == "tmg"),
            70 * animals,
            panel,
        ),
        "fit": (
            (pedigree_fit + genomic_fit) * (_SAMPLING if sampled else 1),
            fit_memory + 32 * genotyped**2 * sampled,
            80 * animals + 1000 * breeding.born,
            0,
        ),
        "validation": (0, 1000 * animals, 45 * breeding.born + 1e4, 0),
    }


def _mastitis(scenario: Scenario) -> dict[str, _Work]:
    dairy = scenario.settings.dairy
    panels = (dairy.genotyped * dairy.snps + dairy.proven_sires * dairy.dense_snps) / 4
    bulls = _animal_bytes(scenario) * dairy.sires
    return {
        "breeding": (5e-9 * bulls, 2 * _ancestors(scenario) + bulls / 2, 55 * dairy.records, 1.1 * panels),
        "fit": (
            7e-3 * dairy.records + 1.5e-5 * panels,
            8000 * dairy.records + 60 * dairy.genotyped**2 + 2000 * dairy.dense_snps,
            5000 * dairy.sires,
            0,
        ),
        "validation": (1e-4 * dairy.records, 4000 * dairy.records, 200 * dairy.sires, 0),
    }
