"""CPU time and peak memory of each job of a study, beside the prototype in the same run. Linux and macOS.

THRESHBREED_SHARED=FOLDER python benchmarks/stages.py [--study bermann2021] [--replicates 1]

The study goes through the real workflow, so its total includes Snakemake and every job's start-up. The
prototype (FOLDER/prototype, which needs qdldl) runs once per replicate, and only beside bermann2021.
"""

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from processes import ONE_THREAD, measure

MEMORY_LIMIT_MB = 3000


def ours(study, replicates, cores, folder):
    run = [sys.executable, "-m", "simlib", "run", "--cores", str(cores)]
    measure([*run, "demo", "--set", "replicates=1", "--out", folder / "warm"])  # compile the kernels
    started = time.perf_counter()
    _, seconds, peak = measure([*run, study, "--set", f"replicates={replicates}", "--out", folder / "study"])
    print(f"{study}, {replicates} replicates: {time.perf_counter() - started:.0f} s wall on {cores} cores")
    logs = "".join(log.read_text() for log in (folder / "study/logs").rglob("*.log"))
    jobs = pd.DataFrame(
        re.findall(r"(\w+) took ([\d.]+) CPU seconds and (\d+) MB", logs), columns=["stage", "CPU s", "MB"]
    )
    table = jobs.astype({"CPU s": float, "MB": float}).groupby("stage").agg({"CPU s": "sum", "MB": "max"})
    table = table.loc[["history", "breeding", "fit", "validation", "report"]]
    table.loc["workflow", "CPU s"] = seconds - table["CPU s"].sum()
    table.loc["total"] = seconds, peak
    return table


def prototype(shared, replicates, folder):
    for part in ("prototype", "reference/genomes"):  # a copy, for numba's cache
        shutil.copytree(shared / part, folder / part)
    command = [sys.executable, folder / "prototype/replicate.py"]
    measure([*command, "0"], ONE_THREAD)  # compile its kernels too
    table = pd.DataFrame(0.0, ["history", "breeding", "fit", "total"], ["prototype CPU s"])
    peak = 0
    for seed in range(1, replicates + 1):
        output, seconds, memory = measure([*command, str(seed)], ONE_THREAD)
        laps = {
            k: v for line in output.splitlines() if line.startswith("{") for k, v in json.loads(line).items()
        }
        fits = sum(value for name, value in laps.items() if name.startswith("cpu_tm"))
        table["prototype CPU s"] += [laps["cpu_history"], laps["cpu_breed"], fits, seconds]
        peak = max(peak, memory)
    table.loc["total", "prototype MB"] = peak
    return table


def main(study, replicates, cores):
    shared = os.environ.get("THRESHBREED_SHARED")
    with tempfile.TemporaryDirectory() as name:
        table = ours(study, replicates, cores, Path(name))
        if shared and study == "bermann2021":
            table = table.join(prototype(Path(shared), replicates, Path(name)))
            table["ratio"] = table["CPU s"] / table["prototype CPU s"]
    print(table.round(2).to_string(na_rep=""))
    if study == "bermann2021":
        assert table["MB"].max() < MEMORY_LIMIT_MB
        assert "ratio" not in table or table.loc["total", "ratio"] <= 0.5


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--study", default="bermann2021")
    parser.add_argument("--replicates", type=int, default=1)
    parser.add_argument("--cores", type=int, default=1)
    main(**vars(parser.parse_args()))
