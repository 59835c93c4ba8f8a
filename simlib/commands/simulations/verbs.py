"""The Python verbs for simulations: `run`, `init`, `simulate` and `scheme`."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from simlib import threads
from simlib.errors import InputError
from simlib.runner.files import DEFAULT_STUDY, Format, commented, read_study, study_name
from simlib.runner.launch import launch
from simlib.runner.papers import part
from simlib.runner.parsing import parse
from simlib.runner.plan import Plan
from simlib.runner.products import WORKFLOW_LOG
from simlib.runner.scenarios import Study, load_study
from simlib.schemes.own_code import importable
from simlib.store import atomic

if TYPE_CHECKING:
    import pandas as pd

    from simlib.genetics.genotypes import Genotypes
    from simlib.schemes.scheme import Scheme

StudySource = str | Path | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Simulation:
    """One simulated population.

    Attributes
    ----------
    records
        id, generation, y. A survivor's y is 1, and a dead animal's 0. With `traits` or `models`, also sex,
        sire, litter and herd, and a column for each trait.
    pedigree
        id, sire, dam, with "0" for unknown.
    genotypes
        Packed, before quality control; `genotypes.counts()` gives the allele counts. None if there are none.
    truth
        id, tbv, tbv_probit, liability, generation, sex. With `traits`, as tbv_TRAIT for each.
    """

    records: "pd.DataFrame"
    pedigree: "pd.DataFrame"
    genotypes: "Genotypes | None"
    truth: "pd.DataFrame"


def simulate(
    study: StudySource = DEFAULT_STUDY,
    *,
    out: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    scenario: str | None = None,
    format: Format = "csv",
) -> Simulation:
    """Simulate a study's first replicate, which is the very population that `run` evaluates.

    Parameters
    ----------
    study
        A preset, a YAML file, a mapping with the same contents, or a QMSim .prm file.
    out
        A folder to write the files to, in `format`.
    settings
        Changes by dotted name, such as {"trait.heritability": 0.1, "first_replicate": 3}.
    scenario
        The name of a scenario of the study's sweep. The default is the first.

    Examples
    --------
    >>> import simlib
    >>> flock = simlib.simulate("demo", settings={"breeding.dams": 100, "genome.snps": 500})
    >>> flock.records.columns.tolist()
    ['id', 'generation', 'y']
    """
    from simlib.io.export import pedigree_table
    from simlib.io.folder import OutputFolder

    if format not in get_args(Format):
        raise InputError(f"format must be one of {', '.join(get_args(Format))}")
    found = load_study(study, settings).scenario(scenario)
    chosen, export = parse(found.resolved), part(found.settings.paper, "export")
    folder = (
        None if out is None else OutputFolder(out, "simulate", export.file_names(chosen, format), [study])
    )
    with folder.replacing() if folder else nullcontext() as stage, importable(found.code):
        dataset, truth = export.simulate(chosen, stage, format)
    whole = [name for name in dataset.categories if dataset.records[name].notna().all()]
    records = dataset.records.astype(dict.fromkeys(whole, int))
    return Simulation(records, pedigree_table(dataset.pedigree), dataset.genotypes, truth)


def scheme(
    study: StudySource, *, settings: Mapping[str, Any] | None = None, scenario: str | None = None
) -> "Scheme":
    """A population to breed yourself, with the genome, history and traits of a study's first replicate.

    The arguments are as in `simulate`. The study's own `breeding` and `genotyping` play no part.

    Examples
    --------
    >>> import simlib
    >>> flock = simlib.scheme("demo", settings={"genome.snps": 500})
    >>> parents = flock.founders(sires=10, dams=50)
    >>> for _ in range(3):
    ...     young = flock.mate(parents, litter_size=6)
    ...     flock.record(young)
    ...     parents = flock.select(young, flock.evaluate(variance="simulated")["y"], sires=10, dams=50)
    >>> flock.generations()["generation"].tolist()
    [0, 1, 2, 3]
    """
    from simlib.runner import replicate

    chosen = parse(load_study(study, settings, bred=False).scenario(scenario).resolved)
    if not chosen.uses("breeding"):
        raise InputError("this kind of study breeds its own population; see simulate")
    number = chosen.first_replicate
    pool = replicate.founder_pool(chosen, number, *replicate.history(chosen, number))
    return replicate.scheme(chosen, number, pool, chosen.breeding.name)


def run(
    study: StudySource = DEFAULT_STUDY,
    *,
    out: str | Path | None = None,
    cores: int | None = None,
    settings: Mapping[str, Any] | None = None,
    slurm: bool = False,
    jobs: int = 100,
    snakemake: Sequence[str] = (),
) -> Path:
    """Run what is missing of a study, and return its folder: `out`, or results/NAME.

    `study` and `settings` are as in `simulate`; `snakemake` holds further options for Snakemake.
    With `slurm`, at most `jobs` jobs are in the queue at a time, and `cores` are those of each job.
    """
    checked = load_study(study, settings)
    for scenario in checked.feasible:
        scenario.settings.check_validation()
    if (cores is not None and cores < 1) or jobs < 1:
        raise InputError("--cores and --jobs must be at least 1")
    folder = _folder(checked, out)
    for refusal in [] if snakemake else checked.refusals:
        print(refusal, file=sys.stderr)
    if launch(checked, folder, cores or (1 if slurm else threads.count()), snakemake, jobs if slurm else 0):
        messages = "its messages above" if snakemake else folder / WORKFLOW_LOG
        raise ChildProcessError(f"the workflow failed; see {messages} and the logs in {folder}/logs")
    return folder


def estimate(
    study: StudySource = DEFAULT_STUDY,
    *,
    out: str | Path | None = None,
    cores: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> str:
    """The jobs, CPU hours, memory and disk that `run` would still need, as text. Nothing is written."""
    checked = load_study(study, settings)
    plan = Plan(checked, _folder(checked, out))
    return "\n".join([*checked.refusals, plan.estimate(cores or threads.count())])


def _folder(study: Study, out: str | Path | None) -> Path:
    return Path("results", study.settings.name) if out is None else Path(out)


def init(study: str | Path, path: str | Path) -> None:
    """Write a study with every setting and its meaning to a new file."""
    load_study(study)
    if Path(path).exists():
        raise InputError(f"{path} exists already; remove it or choose another name")
    values = read_study(study) | {"name": study_name(Path(path))}
    with atomic(Path(path)) as draft:
        draft.write_text(commented(values), encoding="utf-8")
