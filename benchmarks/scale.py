"""Time and memory of TMG, whole and partial with the variance estimated, from a tenth to ten times the paper.

    python benchmarks/scale.py [--sizes 0.1 0.3 1 3 10] [--figure docs/scale.png]

Sires and dams are both multiplied. Each fit is a process of its own, on all cores, from stored data.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from processes import measure

COLUMNS = ("id", "generation", "y")


def simulate(size: float, path: Path) -> None:
    import broilers

    from simlib.store import save_arrays

    dams, sires = round(4500 * size), max(round(10 * size), 4)
    history = [[0, 50_000], [1000, max(5000, round(1.1 * dams))]]
    settings = broilers.settings_of(
        changes={"breeding.sires": sires, "breeding.dams": dams, "history.sizes": history}
    )
    data = broilers.dataset_of(broilers.simulate(settings))
    pedigree = {"animals": data.pedigree.ids, "sire": data.pedigree.sire, "dam": data.pedigree.dam}
    genotypes = {name: getattr(data.genotypes, name) for name in ("ids", "snps", "one", "two")}
    save_arrays(path, pedigree | genotypes | {name: data.records[name].to_numpy() for name in COLUMNS})


def fit(path: Path) -> None:
    import broilers

    from simlib.dataset import Dataset
    from simlib.genetics.genotypes import Genotypes
    from simlib.genetics.pedigree import Pedigree
    from simlib.store import load_arrays
    from simlib.validation.evaluation import evaluate

    arrays = load_arrays(path)
    data = Dataset(
        pd.DataFrame({name: arrays[name] for name in COLUMNS}),
        Pedigree(*(arrays[name] for name in ("animals", "sire", "dam"))),
        Genotypes(*(arrays[name] for name in ("ids", "snps", "one", "two"))),
    )
    (evaluation,), _, _ = evaluate(data, broilers.PAPERS_MODEL, broilers.last_generation(data))
    print(len(data.pedigree), len(data.genotypes), len(data.genotypes.snps), evaluation.genetic_variance)


def plot(table: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3.2), layout="constrained")
    for axes, column in zip(figure.subplots(1, 2), ("wall s", "MB"), strict=True):
        animals, last = table["animals"], table.iloc[-1]
        axes.loglog(animals, table[column], "o-", label="measured")
        axes.loglog(animals, last[column] * animals / last["animals"], ":", color="grey", label="linear")
        axes.set(xlabel="Animals", ylabel={"wall s": "Seconds", "MB": "Peak memory, MB"}[column])
        axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main(sizes: list[float], figure: Path | None) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        job = [sys.executable, __file__, "--data", Path(folder, "data.npz")]
        for size in sizes:
            measure([*job, "--sizes", size, "--job", "simulate"])
            if not rows:
                measure([*job, "--job", "fit"])  # compiles
            began, cost = time.perf_counter(), measure([*job, "--job", "fit"])
            rows.append([*map(float, cost.output.split()[-4:]), time.perf_counter() - began, *cost[1:]])
            table = pd.DataFrame(
                rows, columns=["animals", "genotyped", "SNP", "variance", "wall s", "CPU s", "MB"]
            )
            print(table.tail(1).round(2).to_string(index=False, header=len(rows) == 1), flush=True)
    if figure:
        plot(table, figure)
    assert (table["wall s"] < 1800).all() and (table["MB"] < 12_000).all()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", type=float, nargs="+", default=[0.1, 0.3, 1, 3, 10])
    parser.add_argument("--figure", type=Path)
    parser.add_argument("--job", help=argparse.SUPPRESS)
    parser.add_argument("--data", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job == "simulate":
        simulate(options.sizes[0], options.data)
    elif options.job == "fit":
        fit(options.data)
    else:
        main(options.sizes, options.figure)
