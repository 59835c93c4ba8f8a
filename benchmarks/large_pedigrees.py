"""Pedigree models with fixed herd-year-seasons, as whole commands on one thread. Linux and macOS.

python benchmarks/large_pedigrees.py [reml] [million] [traits] [genomic] [error] [cap] [chip_cap]

reml     REML on small data, and the first run's compilation, beside the release
million  a million animals beside a tenth of them, linear and binary
traits   one, two and five traits at 100,000 animals
genomic  the same with the last 10,000 genotyped at 10,240 SNP, and approximate SDs
error    the sparse tail against the dense one, at 100,000 animals
cap      fits under address space limits, each of which must finish or be refused
chip_cap the same with genotypes
"""

import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from dairy_pedigree import GENERATIONS, herds
from processes import ONE_THREAD, RELEASE, ROOT, checked_out, environment_of, measure


def command(folder, animals, *traits, options=(), verb="fit"):
    if not (path := folder / f"{animals}.csv").exists():
        herds(animals, 5 if animals <= 100_000 else 1).to_csv(path, index=False)
    model = ["--pedigree", path, "--id", "id", "--fixed", "hys", *(f"--trait={trait}" for trait in traits)]
    out = tempfile.mkdtemp(dir=folder)
    return [sys.executable, "-m", "simlib", verb, path, *model, *options, "--out", out]


def cost(folder, animals, *traits, source=ROOT, options=(), **more):
    line = command(folder, animals, *traits, options=options)
    found = measure(line, ONE_THREAD | environment_of(source) | more, source)
    print(
        f"{source.name}: {animals:,} animals, {' '.join(traits)}: "
        f"{found.seconds:.1f} s, {found.megabytes / 1000:.2f} GB",
        flush=True,
    )
    return found


def within(what, value, limit):
    print(f"  {what}: {value:.3g} (target {limit:.3g})", flush=True)
    return value <= limit


def reml(folder):
    sources, is_met = (ROOT, checked_out(RELEASE, folder)), True
    ours, theirs = (
        cost(folder, 4_640, "y1", source=s, NUMBA_CACHE_DIR=str(folder / f"cold{k}")).seconds
        for k, s in enumerate(sources)
    )
    is_met &= within("first run, against the release", ours / theirs, 0.5)
    for animals, traits, limit in ((4_640, ["y1"], 0.5), (49_510, ["y1"], 0.5), (4_640, ["y1", "y2"], 1 / 3)):
        ours, theirs = (
            min(cost(folder, animals, *traits, source=s).seconds for _ in range(2)) for s in sources
        )
        is_met &= within("against the release", ours / theirs, limit)
    return is_met


def million(folder):
    is_met = True
    for trait in ("y1", "sick:binary"):
        cost(folder, 100_000, trait)  # compiles
        tenth, whole = (cost(folder, animals, trait) for animals in (100_000, 1_000_000))
        is_met &= within("CPU minutes", whole.seconds / 60, 4) & within("GB", whole.megabytes / 1000, 6)
        is_met &= within("against a tenth", whole.seconds / tenth.seconds, 15)
    return is_met


def traits(folder, options=()):
    one, two, five = (
        cost(folder, 100_000, *(f"y{k + 1}" for k in range(count)), options=options).seconds
        for count in (1, 2, 5)
    )
    return within("two against one", two / one, 4) & within("five against one", five / one, 20)


def chip(folder, animals, genotyped):
    """The option that gives genotypes to so many animals of the last generation."""
    from simlib.genetics.genotypes import Genotypes
    from simlib.io.genotypes.bed import write_bed

    table, rng, words = herds(animals, 5), np.random.default_rng(1), 160
    gametes = rng.integers(0, 2**64, (2, len(table), words), np.uint64)
    for rows in np.split(np.arange(len(table)), GENERATIONS)[1:]:
        for side, name in enumerate(("sire", "dam")):
            first, second = gametes[:, table[name].to_numpy()[rows] - 1]
            picked = rng.integers(0, 2**64, first.shape, np.uint64)
            gametes[side, rows] = first & picked | second & ~picked
    rows = rows[:genotyped]
    (a, b), ids = gametes[:, rows], table["id"].astype(str).to_numpy(object)[rows]
    path = folder / f"{animals}.bed"
    write_bed(Genotypes(ids, np.arange(1, 64 * words + 1).astype(str), a | b, a & b), path)
    return ["--genotypes", path]


def genomic(folder):
    return traits(folder, [*chip(folder, 100_000, 10_000), "--approximate-sd"])


def error(folder):
    import simlib
    from simlib.inference.solvers import route
    from simlib.models.engine import fit_dataset
    from simlib.options.declared import Options

    table, is_met = herds(100_000, 2), True
    for names in (["y1"], ["sick:binary"], ["y1", "y2"]):
        options = {"id": "id", "fixed": "hys", "trait": names}
        data, model = simlib.check(table, pedigree=table, **options).dataset, Options.of(options).model()
        route.SPARSE_TAIL = np.inf
        dense = fit_dataset(data, model)
        route.SPARSE_TAIL, exact = 0, dense.breeding_values
        for seed in (1, 2):
            sparse = fit_dataset(data, replace(model, seed=seed), exact_sd=False)
            gaps = (sparse.variances["estimate"] - dense.variances["estimate"]) / dense.variances["se"]
            ebv = (sparse.breeding_values["ebv"] - exact["ebv"]) / exact["sd"]
            sd = sparse.breeding_values["sd"] / exact["sd"] - 1
            print(f"{' '.join(names)}, seed {seed}: the worst SD is off by {sd.abs().max():.1%}")
            is_met &= within("variances, in standard errors", gaps.abs().max(), 0.3)
            errors = (sparse.variances["se"] / dense.variances["se"] - 1)[dense.variances["status"] == ""]
            is_met &= within("their standard errors", errors.abs().max(), 0.1)
            is_met &= within("EBV, in posterior SD", np.sqrt((ebv**2).mean()), 0.05)
            is_met &= within("SDs", np.sqrt((sd**2).mean()), 0.02)
    return is_met


def finishes(label, line):
    """Under the first limit of the address space that is not refused."""
    for tenths in range(8, 100, 2):
        capped = ["bash", "-c", f'ulimit -v {tenths}00000 && exec "$@"', "bash", *line]
        run = subprocess.run(capped, capture_output=True, text=True, env=ONE_THREAD, cwd=ROOT)
        if "are allowed" not in run.stderr:
            break
    print(f"{label}: status {run.returncode} under {tenths / 10} GB", flush=True)
    print(run.stderr[-200:], end="")
    return run.returncode == 0


def with_groups(folder, animals, groups):
    """A folder whose pedigree has groups for the founders' parents, and for one in twenty of the others."""
    table, rng = herds(animals, 5), np.random.default_rng(2)
    for parent in ("sire", "dam"):
        unknown = (table[parent] == 0) | (rng.random(animals) < 0.05)
        table.loc[unknown, parent] = -1 - rng.integers(0, groups, unknown.sum())
    (folder / "groups").mkdir()
    table.to_csv(folder / "groups" / f"{animals}.csv", index=False)
    return folder / "groups"


def cap(folder):
    fits = (
        (30_000, "sick:binary"),
        (100_000, "y1"),
        (100_000, "sick:binary"),
        (100_000, "y1", "y2"),
        (300_000, "y1"),
    )
    lines = {fit: command(folder, *fit) for fit in fits}
    lines["folds"] = command(folder, 100_000, "y1", options=["--folds", "3"], verb="validate")
    lines["groups"] = command(with_groups(folder, 100_000, 200), 100_000, "sick:binary")
    finished = [finishes(*case) for case in lines.items()]
    return all(finished)


def chip_cap(folder):
    """One fit for each route."""
    fits = (
        (20_000, 2_000, "sick:binary", []),  # dense from the start
        (
            100_000,
            1_000,
            "y1",
            [],
        ),  # the same, where most of the dense equations are not of genotyped animals
        (50_000, 5_000, "y1", []),  # dense for the SDs alone
        (100_000, 10_000, "y1", ["--approximate-sd"]),  # never dense
    )
    finished = []
    for animals, genotyped, trait, more in fits:
        line = command(folder, animals, trait, options=[*chip(folder, animals, genotyped), *more])
        finished.append(finishes((animals, genotyped, trait, *more), line))
    return all(finished)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (reml, million, traits, genomic, error, cap, chip_cap)}
    with tempfile.TemporaryDirectory() as place:
        missed = [name for name in sys.argv[1:] or parts if not parts[name](Path(place))]
    assert not missed, missed
