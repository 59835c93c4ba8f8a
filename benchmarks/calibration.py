"""Does a fit with default options recover the simulated truth, on the designs that breeders have?

Each part simulates its designs, prints a table, and fails if a cell misses its limits. docs/accuracy.md has
the tables and the limits. The tests run a few replicates of some cells.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pandas as pd

from benchmarks.calibrations import intervals, lr_intervals, selection, small_groups
from benchmarks.calibrations.cells import Part

PARTS: dict[str, Part] = {
    "selection": selection.MID_SIZED,
    "full-size": selection.FULL_SIZE,
    "genomic-selection": selection.GENOMIC_SELECTION,
    "small-groups": small_groups.HERITABILITY,
    "herds": small_groups.HERDS,
    "group-trend": small_groups.TREND,
    "intervals": intervals.HERITABILITY,
    "correlation": intervals.CORRELATION,
    "lr-intervals": lr_intervals.COVERAGE,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--replicates", type=int, help="in place of each part's own number")
    parser.add_argument("--cells", default="", help="only those whose name has this text")
    parser.add_argument("--cores", type=int, default=2)
    arguments, failed = parser.parse_args(), []
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(arguments.cores, get_context("spawn")) as pool:
        for name in arguments.parts:
            part, rows = PARTS[name], {}
            for cell in (cell for cell in part.cells if arguments.cells in cell):
                rows[cell] = part.measure(cell, arguments.replicates, pool.map)
                print(f"{name}: {cell}: {pd.Series(rows[cell]).to_json(double_precision=3)}", flush=True)
            table = pd.DataFrame.from_dict(rows, orient="index")
            print(table.round(3).to_string(), flush=True)
            failed += [f"{name}: {cell}" for cell, row in rows.items() if row["passes"] is False]
    assert not failed, failed
