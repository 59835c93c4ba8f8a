"""The jobs of the workflow, from files to files: `python -m simlib.runner.steps STEP ARGUMENTS`.

A replicate's step takes the file of its settings, the number of the replicate, its inputs and its outputs.
A replicate that cannot be fitted is a result too: its files then hold the group `failure`, and nothing else.
"""

import json
import sys
import time
import traceback
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.linalg import LinAlgError

from simlib import threads
from simlib.errors import ConvergenceError, InputError, OwnCodeError, TooLargeError
from simlib.numerics import memory
from simlib.process import exit_with
from simlib.runner import replicate
from simlib.runner.papers import part
from simlib.runner.parsing import parse
from simlib.runner.settings import Settings
from simlib.runner.stages import INPUTS
from simlib.schemes import own_code
from simlib.simulation.genome import Genome
from simlib.store import load_arrays, save_arrays

if TYPE_CHECKING:
    from simlib.dataset import Dataset


def history(settings: Settings, number: int, out: Path) -> None:
    """Simulate the genome and the historical population."""
    genome, ancestors = replicate.history(settings, number)
    save_arrays(out, genome.to_arrays() | {"haplotypes": ancestors})


def breeding(settings: Settings, number: int, past: Path, out: Path, genotypes: Path) -> None:
    """Breed the recorded population."""
    from simlib.runner import summary

    arrays = load_arrays(past)
    population = replicate.breeding(settings, number, Genome.from_arrays(arrays), arrays["haplotypes"])
    save_arrays(genotypes, vars(population.panel) if population.panel else {})
    linkage = summary.linkage(population, arrays["haplotypes"])
    summary.save_groups(out, {"population": population.to_arrays(), "linkage": linkage})


def fit(settings: Settings, number: int, animals: Path, genotypes: Path, out: Path) -> None:
    """Fit each model to the whole and the partial data."""
    from simlib.runner.summary import save_groups

    evaluations = replicate.fit(settings, number, _dataset(animals, genotypes), out.with_suffix(".chains"))
    save_groups(out, {str(k): evaluation.to_arrays() for k, evaluation in enumerate(evaluations)})


def validation(settings: Settings, number: int, animals: Path, fits: Path, out: Path) -> None:
    """Compare the fits with each other and with the truth."""
    from simlib.runner import summary
    from simlib.runner.judging import Judge
    from simlib.simulation.achieved import achieved
    from simlib.simulation.population import Population
    from simlib.validation.evaluation import Evaluation

    stored = summary.load_groups(animals)
    population = Population.from_arrays(stored["population"])
    evaluations = [Evaluation.from_arrays(arrays) for arrays in summary.load_groups(fits).values()]
    judge = Judge(settings, number, population, evaluations)
    tables = {
        "statistics": judge.statistics(),
        "generations": judge.trends(),
        "focal": judge.focal(),
        "linkage": stored["linkage"],
        "achieved": achieved(population),
    }
    summary.save_groups(out, tables)


def _dataset(animals: Path, genotypes: Path) -> "Dataset":
    from simlib.runner.summary import load_groups
    from simlib.simulation.population import Panel, Population

    arrays = load_arrays(genotypes)
    panel = Panel(**arrays) if arrays else None
    return Population.from_arrays(load_groups(animals)["population"], panel).dataset()


def _run(step: str, settings: Settings, number: int, files: list[Path]) -> None:
    """Run the step or, if this replicate cannot be fitted, pass on why."""
    work = history if step == "history" else getattr(part(settings.paper, "steps"), step)
    count = len(INPUTS[step])
    failure: dict[str, Any] | None = next(
        filter(None, (load_arrays(path, "failure/") for path in files[:count])), None
    )
    if failure is None:
        try:
            # BLAS's sums differ by its number of threads.
            with nullcontext() if step == "history" else threads.for_blas(1):
                work(settings, number, *files)
            return
        except (TooLargeError, OwnCodeError):
            raise  # not the replicate's fault, so it is tried again
        except (InputError, ConvergenceError, LinAlgError) as error:
            print(_line(error), file=sys.stderr)
            kind, _, reason = _line(error).partition(": ")
            failure = {"failure/stage": step, "failure/error": kind, "failure/reason": reason}
    for path in files[count:]:
        save_arrays(path, failure)


def _line(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).splitlines())}"


def main(step: str, *arguments: str) -> int:
    """Run a step. The last line of a refused job's log is the error's class and its message."""
    try:
        if step == "report":
            from simlib.runner.results import write_results

            write_results(Path(arguments[0]), Path())
        else:
            job = json.loads(Path(arguments[0]).read_bytes())
            with own_code.importable(job["code"]):
                _run(step, parse(job["settings"]), int(arguments[1]), list(map(Path, arguments[2:])))
    except (InputError, ConvergenceError) as error:
        if isinstance(error, OwnCodeError) and error.__cause__:
            traceback.print_exception(error.__cause__)
        print(_line(error), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 3
    except OSError as error:
        print(f"OSError: {error}", file=sys.stderr)
        return 2
    print(
        f"{step} took {time.process_time():.1f} CPU seconds and {memory.peak() / 2**20:.0f} MB",
        file=sys.stderr,
    )
    return 0


if __name__ == "__main__":
    exit_with(lambda: main(*sys.argv[1:]))
