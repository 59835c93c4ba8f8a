"""Wall seconds of each feature through Python, the command line and Snakemake, on all cores.

    python benchmarks/interfaces.py [small] [large] [--features NAME ...]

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

import numpy as np
import pandas as pd
import yaml
from processes import measure

import simlib

ROOT = Path(__file__).parents[1]
PROGRAM = [sys.executable, "-m", "simlib"]
MODEL = {"pedigree": "data/pedigree.csv", "id": "id", "trait": "y:binary", "fixed": "generation"}
GENOMIC = MODEL | {"genotypes": "data/genotypes.bed"}
WEIGHT = MODEL | {"trait": "weight"}
LAST = {"split_by": "generation", "from_": 4}
RECORDS = "data/records.csv"
FEATURES = {
    "simulate": ("simulate", "pigs.yaml", {}),
    "check": ("check", RECORDS, GENOMIC),
    "fit, pedigree": ("fit", RECORDS, MODEL),
    "fit, genotypes": ("fit", RECORDS, GENOMIC),
    "validate": ("validate", RECORDS, GENOMIC | LAST),
    "run": ("run", "pigs.yaml", {}),
    "two traits": ("fit", RECORDS, MODEL | {"trait": ["y:binary", "weight"]}),
    "maternal": ("fit", RECORDS, WEIGHT | {"maternal": "dam"}),
    "regression": ("fit", "tests.csv", WEIGHT | {"regression": "day", "covariate": "day", "random": "id"}),
    "metafounders": (
        "fit",
        RECORDS,
        GENOMIC | {"pedigree": "lines.csv", "metafounders": True, "approximate_sd": True},
    ),
    "predict": ("predict", "saved", {"genotypes": "data/genotypes.bed"}),
    "folds": ("validate", RECORDS, MODEL | {"folds": 5}),
    "versus": ("validate", RECORDS, MODEL | LAST | {"versus": "--trait y"}),
    "export": ("check", RECORDS, GENOMIC | {"trait": "weight", "export": None}),
    "renum.par": ("fit", "exported/renum.par", {"approximate_sd": True}),
    "scheme": ("run", "scheme.yaml", {}),
}
SAMPLERS = {f"fit, {method}": ("fit", RECORDS, GENOMIC | {"method": method}) for method in ("mcmc", "bayesa")}
FIRST_RUNS = ("simulate", "fit, pedigree", "fit, genotypes", "run")
# The same pigs with a second trait, selected on an index.
SCHEME = {
    "trait": {},
    "traits": {
        "y": {"kind": "binary", "heritability": 0.2, "incidence": 0.15},
        "weight": {"kind": "linear", "heritability": 0.3},
    },
    "correlations": {"genetic": {"y:weight": 0.3}},
    "models": {"index": {"variance": "simulated", "genotypes": False}},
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


def prepare(design):
    """The files that the features read."""
    Path("pigs.yaml").write_text(yaml.safe_dump(design))
    breeding = design["breeding"] | {"selection": "index", "index": {"y": 1, "weight": 1}}
    Path("scheme.yaml").write_text(yaml.safe_dump(design | SCHEME | {"breeding": breeding}))
    data = simlib.simulate("scheme.yaml", out="data")
    print(f"{len(data.pedigree):,} animals, genotypes {data.genotypes.shape}", flush=True)
    lines = pd.read_csv("data/pedigree.csv")
    founders = lines.index[lines["sire"] == 0]
    lines.loc[founders, "sire"] = lines.loc[founders, "dam"] = -1 - founders % 2  # of two lines
    lines.to_csv("lines.csv", index=False)
    # Each weight is taken on three days, with a slope for each animal and an error for each record.
    rng, records = np.random.default_rng(1), pd.read_csv(RECORDS)
    slopes = rng.normal(0, 0.3, len(records))
    tests = [
        records.assign(day=day, weight=records["weight"] + slopes * day + rng.normal(0, 0.5, len(records)))
        for day in (-1, 0, 1)
    ]
    pd.concat(tests).to_csv("tests.csv", index=False)
    linear = GENOMIC | {"trait": "weight"}
    simlib.fit(RECORDS, **linear, approximate_sd=True, out="saved")
    simlib.check(RECORDS, **linear, export="exported")


def flags(options):
    for key, values in options.items():
        flag = f"--{key.strip('_').replace('_', '-')}"
        for value in values if isinstance(values, list) else [values]:
            yield flag if value is True else f"{flag}={value}"


def time_feature(verb, source, options, warm, first):
    def with_folders():
        return {key: value or tempfile.mkdtemp(dir=".") for key, value in (options | {"out": None}).items()}

    def command(env=None):
        return seconds(measure, [*PROGRAM, verb, source, *flags(with_folders())], env)

    def call():
        quiet = {"snakemake": ["--quiet", "all"]} if verb == "run" else {}
        return seconds(getattr(simlib, verb), source, **with_folders(), **quiet)

    row = {}
    if first:
        row["first run"] = command({"NUMBA_CACHE_DIR": os.path.abspath(tempfile.mkdtemp(dir="."))})
    if warm and verb != "run":  # its jobs are processes of their own
        call()
    row |= {"command line": command(), "Python": call()}
    if verb == "run":
        snakemake = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile", "--cores", "all"]
        row["Snakemake"] = seconds(measure, [*snakemake, "--configfile", source])
    return row


def main(sizes, features):
    warnings.simplefilter("ignore")
    rows = {("", "--help"): {"command line": min(seconds(measure, [*PROGRAM, "--help"]) for _ in range(3))}}
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            prepare(SIZES[size])
            small = size == "small"
            for name, feature in (FEATURES | (SAMPLERS if small else {})).items():
                if not features or name in features:
                    rows[size, name] = time_feature(*feature, small, small and name in FIRST_RUNS)
                    print(size, name, pd.Series(rows[size, name]).round(2).to_dict(), flush=True)
            os.chdir(ROOT)
    table = pd.DataFrame.from_dict(rows, "index")
    print(table.round(2).to_string(na_rep=""))
    targets = {("", "--help"): 0.3, ("small", "fit, pedigree"): 3, ("small", "fit, genotypes"): 3}
    assert all(rows[key]["command line"] < limit for key, limit in targets.items() if key in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sizes", nargs="*", default=list(SIZES))
    parser.add_argument("--features", nargs="+", help="only these")
    main(**vars(parser.parse_args()))
