"""Wall time of multi-trait REML on real data, through the command line, start-up and report included.

THRESHBREED_SHARED=FOLDER python benchmarks/many_traits.py
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from processes import measure

PIGS = "phenotypes.txt --pedigree pedigree.txt --id ID" + "".join(f" --trait t{k}" for k in range(1, 6))
SALMON = (
    "pheno_salmon.csv --pedigree ped_salmon.csv --genotypes geno_salmon.txt.gz --id ID "
    "--trait mean_gill_score --trait amoebic_load"
)
# The data set, the options, and the target in seconds.
JOBS = {
    "Pigs, five traits": ("pic-pig", PIGS, 30),
    "Salmon, two traits": ("salmon-gill-disease", SALMON, 20),
    "The same, jointly with the genotypes": ("salmon-gill-disease", f"{SALMON} --variances-from joint", 20),
}

if __name__ == "__main__":
    missed = []
    for name, (data, options, target) in JOBS.items():
        with tempfile.TemporaryDirectory() as out:
            command = [sys.executable, "-m", "simlib", "fit", *options.split(), "--out", out]
            for _ in range(2):  # the first run compiles
                began = time.perf_counter()
                cost = measure(command, cwd=Path(os.environ["THRESHBREED_SHARED"], "data", data))
            seconds = time.perf_counter() - began
        print(f"{name}: {seconds:.1f} s wall, {cost.seconds:.1f} CPU s (target {target} s)", flush=True)
        missed += [name] if seconds > target else []
    assert not missed, missed
