"""The mastitis study's jobs. They take the place of the broiler study's after the history."""

from pathlib import Path

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.genetics.genotypes import Genotypes
from simlib.runner.replicate import stream
from simlib.runner.summary import load_groups, save_groups
from simlib.simulation.genome import Genome
from simlib.store import load_arrays
from simlib.studies.mastitis.analyses import MARKER_MODELS
from simlib.studies.mastitis.population import TRAITS, DairyPopulation, simulate_dairy
from simlib.studies.mastitis.settings import Settings


def population_of(settings: Settings, number: int, genome: Genome, ancestors: np.ndarray) -> DairyPopulation:
    """The sires and daughters of one replicate."""
    return simulate_dairy(
        settings.dairy, settings.trait, genome, ancestors, stream(settings, number, "breeding")
    )


def breeding(settings: Settings, number: int, past: Path, out: Path, genotypes: Path) -> None:
    """Breed the bulls and record their daughters."""
    arrays = load_arrays(past)
    population = population_of(settings, number, Genome.from_arrays(arrays), arrays["haplotypes"])
    save_groups(genotypes, {name: vars(panel) for name, panel in population.panels.items()})
    typed = {"ids": population.panels["ordinary"].ids}
    save_groups(out, {"bulls": population.bulls, "daughters": population.daughters, "genotyped": typed})


def fit(settings: Settings, number: int, animals: Path, genotypes: Path, out: Path) -> None:
    """Fit every model to each data set."""
    from simlib.studies.mastitis.fits import compare

    seed = int(stream(settings, number, "fit").integers(2**31))
    panels = {
        name: Genotypes(part["ids"].astype(object), part["snps"], part["one"], part["two"])
        for name, part in load_groups(genotypes).items()
    }
    datasets = _datasets(settings, _population(load_groups(animals), panels))
    groups: dict = {}
    for data, found in compare(settings, datasets, seed, out.with_suffix(".chains.npz")).items():
        groups |= {
            f"{data}|model|{name}": evaluation.to_arrays() for name, evaluation in found.evaluations.items()
        }
        groups[f"{data}|variances"] = pd.concat(found.variances)
        groups[f"{data}|reliabilities"] = pd.concat(found.reliabilities)
        groups[f"{data}|deregressed"] = found.deregressed()
    save_groups(out, groups)


def validation(settings: Settings, number: int, animals: Path, fits: Path, out: Path) -> None:
    """Hold the fits against the later daughters and against the truth."""
    from simlib.studies.mastitis.statistics import SireValidation, describe
    from simlib.validation.evaluation import Evaluation

    stored, fitted, rng = load_groups(animals), load_groups(fits), stream(settings, number, "resampling")
    population = _population(stored, {})
    truth, parts = population.truth(), []
    for data, dataset in _datasets(settings, population).items():
        evaluations = {
            name.rpartition("|")[2]: Evaluation.from_arrays(arrays)
            for name, arrays in fitted.items()
            if name.startswith(f"{data}|model|")
        }
        known = truth["id"].isin(stored["genotyped"]["ids"]) & truth["id"].isin(
            dataset.records["sire"].unique()
        )
        sires = SireValidation(settings, dataset, np.flatnonzero(known), truth, restricted=data != "full")
        reliabilities = pd.DataFrame(fitted[f"{data}|reliabilities"])
        tables = {
            "statistics": sires.statistics(evaluations, pd.DataFrame(fitted[f"{data}|deregressed"])),
            "contrasts": sires.contrasts(evaluations, rng),
            "counts": pd.concat([describe(dataset.records, settings.dairy.split_year), sires.counts()]),
            "variances": _beside_simulated(pd.DataFrame(fitted[f"{data}|variances"]), settings),
            "reliabilities": reliabilities,
        }
        parts.append({name: table.assign(data=data) for name, table in tables.items()})
    joined = {name: pd.concat([part[name] for part in parts]) for name in parts[0]}
    save_groups(out, joined | {"achieved": population.achieved()})


def _population(stored: dict[str, dict[str, np.ndarray]], panels: dict[str, Genotypes]) -> DairyPopulation:
    return DairyPopulation(pd.DataFrame(stored["bulls"]), pd.DataFrame(stored["daughters"]), panels)


def _datasets(settings: Settings, population: DairyPopulation) -> dict[str, Dataset]:
    least = settings.dairy.least_daughters
    return {
        "full": population.dataset(),
        "restricted": population.dataset(least),
        "dense": population.dataset(least, "dense"),
    }


def _beside_simulated(variances: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """BayesA's variances are of EBV, and have no simulated value. Nor has that of a pooled class."""
    covariances, both = settings.dairy.covariances(settings.trait.heritability), ":".join(TRAITS)
    simulated: dict[tuple[str, str], float] = {}
    for name, (first, covariance, second) in covariances.items():
        simulated |= {
            (TRAITS[0], name): first,
            (TRAITS[1], name): second,
            (both, f"{name}_covariance"): covariance,
        }
        simulated[both, f"{name}_correlation"] = covariance / np.sqrt(first * second)
    for trait in TRAITS:
        total = sum(simulated[trait, name] for name in covariances)
        simulated[trait, "heritability"] = 4 * simulated[trait, "genetic"] / total
    values = pd.Series(
        [simulated.get(key, np.nan) for key in zip(variances["trait"], variances["component"], strict=True)]
    )
    return variances.assign(simulated=values.mask(variances["model"].isin(MARKER_MODELS)))
