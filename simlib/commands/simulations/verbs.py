"""The Python verbs for simulations: `run`, `init` and `simulate`."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from simlib import threads
from simlib.errors import InputError
from simlib.runner.files import DEFAULT_STUDY, commented, read_study, study_name
from simlib.runner.launch import launch
from simlib.runner.plan import Plan
from simlib.runner.scenarios import Study, load_study
from simlib.runner.settings import parse
from simlib.simulation.feasibility import check_validation
from simlib.store import atomic

if TYPE_CHECKING:
    import pandas as pd

    from simlib.genetics.genotypes import Genotypes

Format = Literal["csv", "blupf90", "qmsim"]
StudySource = str | Path | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Simulation:
    """One simulated population.

    Attributes
    ----------
    records
        id, generation, y. A survivor's y is 1, and a dead animal's 0.
    pedigree
        id, sire, dam, with "0" for unknown.
    genotypes
        Packed, before quality control; `genotypes.counts()` gives the allele counts. None if there are none.
    truth
        id, tbv, tbv_probit, liability, generation, sex.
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
    import pandas as pd

    from simlib.commands.simulations.files import file_names, simulate_populations
    from simlib.io.blupf90 import parent_codes
    from simlib.io.folder import OutputFolder

    if format not in get_args(Format):
        raise InputError(f"format must be one of {', '.join(get_args(Format))}")
    chosen = parse(load_study(study, settings).scenario(scenario).resolved)
    folder = None if out is None else OutputFolder(out, "simulate", file_names(chosen, format), [study])
    with folder.replacing() if folder else nullcontext() as stage:
        if chosen.paper == "mastitis":
            from simlib.studies.mastitis.steps import simulate_files

            return Simulation(*simulate_files(chosen, stage, format))
        population = simulate_populations(chosen, stage, format)
    dataset, pedigree = population.dataset(), population.pedigree
    sire, dam = parent_codes(pedigree, pedigree.ids)
    parents = pd.DataFrame({"id": pedigree.ids, "sire": sire, "dam": dam})
    return Simulation(dataset.records.astype({"y": int}), parents, dataset.genotypes, population.truth())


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
    if checked.settings.uses("breeding"):
        for scenario in checked.feasible:
            check_validation(scenario.settings)
    if (cores is not None and cores < 1) or jobs < 1:
        raise InputError("--cores and --jobs must be at least 1")
    folder = _folder(checked, out)
    if launch(checked, folder, cores or (1 if slurm else threads.count()), snakemake, jobs if slurm else 0):
        raise ChildProcessError(f"the workflow failed; see its messages above and the logs in {folder}/logs")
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
