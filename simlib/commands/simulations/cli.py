"""The command line of `run`, `init` and `simulate`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

Assignments = Annotated[tuple[str, ...], Parameter(name="--set", negative="")]


def run(
    study: str = "bermann2021",
    /,
    *snakemake: str,
    out: Path | None = None,
    cores: int | None = None,
    slurm: Annotated[bool, Parameter(negative="")] = False,
    jobs: int = 100,
    dry_run: Annotated[bool, Parameter(negative="")] = False,
    assignments: Assignments = (),
) -> None:
    """Run a simulation study and write its tables and report.

    Parameters
    ----------
    study
        A preset (such as demo, bermann2021, gaddis2015 or piglet-survival), a YAML file or a QMSim file.
    snakemake
        Options for Snakemake, after --.
    out
        The folder for the results. The default is results/NAME. Finished work there is reused.
    cores
        The default is all of them. With --slurm, the cores of each job; the default is then 1.
    slurm
        Submit the jobs to a Slurm cluster.
    jobs
        With --slurm, the most jobs in the queue at a time.
    dry_run
        Only estimate the jobs, CPU hours, memory and disk that are still needed.
    assignments
        KEY=VALUE: change a setting, such as trait.heritability=0.1. May be repeated.
    """
    from simlib.commands.simulations import verbs
    from simlib.runner.files import read_assignments
    from simlib.runner.products import RESULT

    if study.startswith("-"):  # no study was named before the --
        study, snakemake = verbs.DEFAULT_STUDY, (study, *snakemake)
    settings = read_assignments(assignments)
    if dry_run:
        print(verbs.estimate(study, out=out, cores=jobs if slurm else cores, settings=settings))
        return
    try:
        folder = verbs.run(
            study, out=out, cores=cores, settings=settings, slurm=slurm, jobs=jobs, snakemake=snakemake
        )
    except KeyboardInterrupt:
        print("threshbreed: interrupted. The same command goes on from the finished jobs", file=sys.stderr)
        sys.exit(130)
    if not snakemake:
        print((folder / RESULT).read_text(encoding="utf-8"))
        print(f"The tables are in {folder}, and the report is {folder / 'report.html'}")


def init(study: str, file: Path, /) -> None:
    """Write a commented copy of a study's settings, to edit.

    Parameters
    ----------
    study
        A preset, a YAML file or a QMSim .prm file.
    file
        The YAML file to write.
    """
    from simlib.commands.simulations import verbs

    verbs.init(study, file)
    print(f"Wrote {file}. Edit it, then: threshbreed run {file}")


def simulate(
    study: str = "bermann2021",
    /,
    *,
    out: Path,
    assignments: Assignments = (),
    scenario: str | None = None,
    format: Literal["csv", "blupf90", "qmsim"] = "csv",
) -> None:
    """Simulate one population and write its files.

    Parameters
    ----------
    study
        A preset, a YAML file or a QMSim .prm file.
    out
        The folder to write to.
    assignments
        KEY=VALUE: change a setting. first_replicate=3 gives the study's third replicate.
    scenario
        A scenario of the study's sweep. The default is the first.
    format
        The layout of the files.
    """
    from simlib.commands.simulations import verbs
    from simlib.runner.files import read_assignments

    result = verbs.simulate(
        study, out=out, settings=read_assignments(assignments), scenario=scenario, format=format
    )
    genotyped = len(result.genotypes or ())
    print(f"Wrote {len(result.truth):,} animals, {genotyped:,} of them genotyped, to {out}")
