"""What a scheme achieved, generation by generation."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from simlib.simulation.population import Population
from simlib.simulation.trait_design import column


def by_generation(
    generation: np.ndarray,
    inbreeding: np.ndarray,
    tbv: Mapping[str, np.ndarray],
    incidences: Mapping[str, pd.Series],
) -> pd.DataFrame:
    """generation, trait, response, variance, incidence, inbreeding. `incidences` are by generation already.

    The response is the mean true value less that of the first generation. The variance is of those values.
    """
    tables, mean_inbreeding = [], pd.Series(inbreeding).groupby(generation).mean()
    for name, values in tbv.items():
        groups = pd.Series(values).groupby(generation)
        table = {
            "trait": name,
            "response": groups.mean() - groups.mean().iloc[0],
            "variance": groups.var(ddof=0),
        }
        tables.append(
            pd.DataFrame(table).assign(incidence=incidences.get(name, np.nan), inbreeding=mean_inbreeding)
        )
    return pd.concat(tables).rename_axis("generation").reset_index()


def achieved(population: Population) -> pd.DataFrame:
    """`by_generation`, where the incidence is the share of the records in the lowest category."""
    animals, components, incidences = population.animals, population.components, {}
    for name, trait in components.traits.items():
        if trait.kind != "linear":
            incidences[name] = (
                animals[column("record", name)].dropna().eq(0).groupby(animals["generation"]).mean()
            )
    tbv = {name: population.tbv(name) for name in components.merits}
    return by_generation(animals["generation"].to_numpy(), population.pedigree.inbreeding, tbv, incidences)
