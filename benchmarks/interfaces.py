"""Wall seconds of each feature through Python, the command line and Snakemake, on all cores.

    python benchmarks/interfaces.py [small] [large]

The design is a pig line, which nothing was tuned to. "First run" is the command line with no compiled code,
and Python is a call in a process that has made one before. Every call writes its files and its report.
"""

import argparse
import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pandas as pd
import yaml
from processes import measure

import simlib

ROOT = Path(__file__).parents[1]
PROGRAM = [sys.executable, "-m", "simlib"]
MODEL = {"pedigree": "data/pedigree.csv", "id": "id", "trait": "y:binary", "fixed": "generation"}
GENOMIC = MODEL | {"genotypes": "data/genotypes.bed"}
FEATURES = {
    "simulate": ("simulate", "pigs.yaml", {}),
    "check": ("check", "data/records.csv", GENOMIC),
    "fit, pedigree": ("fit", "data/records.csv", MODEL),
    "fit, genotypes": ("fit", "data/records.csv", GENOMIC),
    "validate": ("validate", "data/records.csv", GENOMIC | {"split_by": "generation", "from_": 4}),
    "run": ("run", "pigs.yaml", {}),
}
SAMPLERS = {
    f"fit, {method}": ("fit", "data/records.csv", GENOMIC | {"method": method})
    for method in ("mcmc", "bayesa")
}


def pigs(sires, dams, snps, genotyped):
    return {
        "seed": 7,
        "replicates": 2,
        "genome": {"karyotype": [120] * 18, "snps": snps, "qtl": 1000},
        "history": {"sizes": [[0, 2000], [300, 300], [305, max(2 * dams, 300)]]},
        "trait": {"heritability": 0.2, "incidence": 0.15},
        "breeding": {"sires": sires, "dams": dams, "litter_size": 8, "generations": 4},
        "genotyping": {"generations": 2, "per_generation": genotyped},
    }


SIZES = {"small": pigs(8, 30, 10_000, 240), "large": pigs(150, 3000, 30_000, 4000)}


def seconds(work, *arguments, **options):
    began = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - began


def time_feature(verb, source, options, small):
    flags = [
        word for key, value in options.items() for word in (f"--{key.strip('_').replace('_', '-')}", value)
    ]

    def command(env=None):
        return seconds(measure, [*PROGRAM, verb, source, *flags, "--out", tempfile.mkdtemp(dir=".")], env)

    def call():
        quiet = {"snakemake": ["--quiet", "all"]} if verb == "run" else {}
        return seconds(getattr(simlib, verb), source, out=tempfile.mkdtemp(dir="."), **options, **quiet)

    row = {}
    if small:
        row["first run"] = command({"NUMBA_CACHE_DIR": os.path.abspath(tempfile.mkdtemp(dir="."))})
        call()
    row |= {"command line": command(), "Python": call()}
    if verb == "run":
        snakemake = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile", "--cores", "all"]
        row["Snakemake"] = seconds(measure, [*snakemake, "--configfile", source])
    return row


def main(sizes):
    warnings.simplefilter("ignore")
    rows = {("", "--help"): {"command line": min(seconds(measure, [*PROGRAM, "--help"]) for _ in range(3))}}
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            Path("pigs.yaml").write_text(yaml.safe_dump(SIZES[size]))
            data = simlib.simulate("pigs.yaml", out="data")
            print(f"{size}: {len(data.pedigree):,} animals, genotypes {data.genotypes.shape}", flush=True)
            for name, feature in (FEATURES | (SAMPLERS if size == "small" else {})).items():
                rows[size, name] = time_feature(*feature, size == "small")
            os.chdir(ROOT)
    table = pd.DataFrame.from_dict(rows, "index")
    print(table.round(2).to_string(na_rep=""))
    targets = {("", "--help"): 0.3, ("small", "fit, pedigree"): 3, ("small", "fit, genotypes"): 3}
    assert all(rows[key]["command line"] < limit for key, limit in targets.items() if key in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sizes", nargs="*", default=list(SIZES))
    main(**vars(parser.parse_args()))
