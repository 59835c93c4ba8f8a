"""The small tables that a replicate leaves for the report."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from simlib.store import load_arrays, save_arrays

if TYPE_CHECKING:
    from simlib.simulation.population import Population


def linkage(population: "Population", ancestors: np.ndarray) -> dict[str, np.ndarray]:
    """LD by distance at the end of the history, and among the youngest genotyped animals."""
    from simlib.simulation.diversity import LD_DISTANCES, ld_decay

    genome, panel = population.genome, population.panel
    table = {"morgans": LD_DISTANCES, "history": ld_decay(ancestors, genome.columns, genome.places)}
    if panel:
        generation = population.animals["generation"].to_numpy()[panel.rows]
        youngest = np.vstack(
            [side[generation == generation.max()] for side in (panel.paternal, panel.maternal)]
        )
        places = genome.places[~genome.is_qtl]
        table["last generation"] = ld_decay(youngest, np.arange(len(places)), places)
    return table


def save_groups(path: Path, groups: Mapping[str, Mapping[str, np.ndarray] | pd.DataFrame]) -> None:
    """Named tables, or named sets of arrays, in one file."""
    save_arrays(path, {f"{name}/{key}": group[key] for name, group in groups.items() for key in group})


def load_groups(path: Path, only: str = "") -> dict[str, dict[str, np.ndarray]]:
    """Read what `save_groups` wrote, or only the group of that name."""
    groups: dict[str, dict[str, np.ndarray]] = {}
    for label, values in load_arrays(path, only and f"{only}/").items():
        name, key = label.split("/", 1)
        groups.setdefault(name, {})[key] = values
    return groups
