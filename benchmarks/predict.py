"""Time of `predict` for 10,000 new birds at 42,000 SNP, and its agreement with a refit that has them.

The fit has the two generations before them genotyped. The time is of the command, start-up included.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from processes import measure

import simlib
from simlib.io.genotypes.bed import write_bed

SETTINGS = {"breeding.dams": 2500, "breeding.litter_size": 4, "breeding.sires": 50, "breeding.generations": 5}

if __name__ == "__main__":
    flock = simlib.simulate("bermann2021", settings=SETTINGS)
    young = flock.records["id"][flock.records["generation"] == 5]
    records, is_new = flock.records.drop(young.index), pd.Index(flock.genotypes.ids).isin(young)
    model = {"id": "id", "trait": "y:binary", "fixed": "generation", "approximate_sd": True}
    with tempfile.TemporaryDirectory() as folder:
        old = {"pedigree": flock.pedigree[~flock.pedigree["id"].isin(young)]}
        simlib.fit(
            records, **old, genotypes=flock.genotypes.take_animals(~is_new), **model, out=f"{folder}/fit"
        )
        write_bed(flock.genotypes.take_animals(is_new), Path(folder, "new.bed"))
        flock.pedigree[flock.pedigree["id"].isin(young)].to_csv(Path(folder, "new.csv"), index=False)
        command = "-m simlib predict fit --genotypes new.bed --pedigree new.csv --out new"
        for _ in range(2):  # the first run compiles
            began = time.perf_counter()
            measure([sys.executable, *command.split()], cwd=folder)
        seconds = time.perf_counter() - began
        ours = pd.read_csv(Path(folder, "new/breeding_values.csv"), dtype={"id": str}).set_index("id")["ebv"]
    refit = simlib.fit(records, pedigree=flock.pedigree, genotypes=flock.genotypes, **model)
    theirs = refit.breeding_values.set_index("id")["ebv"][ours.index]
    shift, ratio = (ours.mean() - theirs.mean()) / theirs.std(), ours.std() / theirs.std()
    print(f"{len(ours):,} birds at {len(flock.genotypes.snps):,} SNP: {seconds:.1f} s")
    print(f"With the refit: r {ours.corr(theirs):.4f}, mean {shift:+.3f} SD, SD ratio {ratio:.3f}")
    assert seconds < 5 and ours.corr(theirs) > 0.99 and np.abs([shift, ratio - 1]).max() < 0.05
