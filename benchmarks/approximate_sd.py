"""The SDs that very many genotyped animals get, against the exact ones, where both can be had."""

from dataclasses import replace

import broilers
import numpy as np

from simlib.models import engine

if __name__ == "__main__":
    changes = {"breeding.dams": 1200, "genome.snps": 10_000, "genome.qtl": 2000}
    data = broilers.dataset_of(broilers.simulate(broilers.settings_of(changes=changes)))
    model = replace(broilers.SURVIVAL, variances={"genetic": (0.43,)})
    exact = engine.fit_dataset(data, model).breeding_values
    fit = engine.fit_dataset(data, model, exact_sd=False)
    print(f"{len(exact):,} animals, {len(data.genotypes):,} genotyped. {fit.notes[-1]}")
    genotyped = exact["id"].isin(data.genotypes.ids)
    for label, rows in (("genotyped", genotyped), ("others", ~genotyped)):
        sd = np.sqrt(((fit.breeding_values["sd"] / exact["sd"] - 1)[rows] ** 2).mean())
        reliability = np.sqrt(((fit.breeding_values["reliability"] - exact["reliability"])[rows] ** 2).mean())
        print(f"{label}: RMS error of an SD {sd:.1%}, and of a reliability {reliability:.3f}")
        assert sd < np.sqrt(0.5 / 256)
