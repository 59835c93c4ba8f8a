"""Records of dairy cows in herd-year-seasons, with sires that serve all herds."""

import numpy as np
import pandas as pd

GENERATIONS, HERD, SEASON, DAUGHTERS = 10, 100, 50, 100
HERITABILITY, INCIDENCE = 0.2, 0.2


def herds(animals: int, traits: int = 1, seed: int = 1) -> pd.DataFrame:
    """Pedigree and records. y1, y2, ... correlate by one half, and `sick` is y1 above a threshold."""
    rng, size = np.random.default_rng(seed), animals // GENERATIONS
    root, males = np.linalg.cholesky((np.eye(traits) + 1) / 2).T, max(size // DAUGHTERS, 10)
    place, parts, values = np.arange(size), [], None
    for generation in range(GENERATIONS):
        sire = rng.integers(0, males, size)
        dam = np.clip(place // HERD * HERD + rng.integers(0, HERD, size), males, size - 1)
        own = np.sqrt(HERITABILITY) * rng.standard_normal((size, traits)) @ root
        values = own if values is None else (values[sire] + values[dam]) / 2 + np.sqrt(0.5) * own
        y = values + np.sqrt(1 - HERITABILITY) * rng.standard_normal((size, traits)) @ root
        y += rng.normal(0, 0.27, (size // SEASON + 1, traits))[place // SEASON]
        first, is_known = generation * size + 1, generation > 0
        columns = {
            "id": first + place,
            "sire": is_known * (first - size + sire),
            "dam": is_known * (first - size + dam),
        }
        columns |= {"hys": first + place // SEASON} | {f"y{k + 1}": y[:, k].round(3) for k in range(traits)}
        parts.append(pd.DataFrame(columns))
    table = pd.concat(parts, ignore_index=True)
    return table.assign(sick=(table["y1"] > table["y1"].quantile(1 - INCIDENCE)).astype(int))
