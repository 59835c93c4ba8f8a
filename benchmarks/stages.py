"""CPU time and peak memory of each job of a study, beside another version in the same run. Linux and macOS.

python benchmarks/stages.py [--study bermann2021] [--replicates 5] [--cores 2] [--against e69aeed]

The study goes through the real workflow, so its total includes Snakemake and every job's start-up.
"""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from processes import RELEASE, ROOT, checked_out, environment_of, measure

MEMORY_LIMIT_MB = 3000


def stages(source, study, replicates, cores, folder):
    run, place = [sys.executable, "-m", "simlib", "run", study, "--cores", cores], environment_of(source)
    measure([*run, "--set", "replicates=1", "--out", folder / "warm"], place, source)  # compile the kernels
    started = time.perf_counter()
    _, seconds, peak = measure(
        [*run, "--set", f"replicates={replicates}", "--out", folder / "study"], place, source
    )
    wall = time.perf_counter() - started
    logs = "".join(log.read_text() for log in (folder / "study/logs").rglob("*.log"))
    jobs = pd.DataFrame(
        re.findall(r"(\w+) took ([\d.]+) CPU seconds and (\d+) MB", logs), columns=["stage", "CPU s", "MB"]
    )
    table = jobs.astype({"CPU s": float, "MB": float}).groupby("stage").agg({"CPU s": "sum", "MB": "max"})
    table = table.loc[["history", "breeding", "fit", "validation", "report"]]
    table.loc["workflow", "CPU s"] = seconds - table["CPU s"].sum()
    table.loc["total"] = seconds, peak
    table.loc["wall seconds", "CPU s"] = wall
    return table


def main(study, replicates, cores, against):
    with tempfile.TemporaryDirectory() as name:
        table = stages(ROOT, study, replicates, cores, Path(name, "ours"))
        source = checked_out(against, Path(name))
        table[against] = stages(source, study, replicates, cores, Path(name, "theirs"))["CPU s"]
    table["ratio"] = table["CPU s"] / table[against]
    print(table.round(2).to_string(na_rep=""))
    if study == "bermann2021":
        assert table["MB"].max() < MEMORY_LIMIT_MB
        assert against != RELEASE or table.loc["total", "ratio"] <= 0.55


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--study", default="bermann2021")
    parser.add_argument("--replicates", type=int, default=5)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--against", default=RELEASE, help="a commit")
    main(**vars(parser.parse_args()))
