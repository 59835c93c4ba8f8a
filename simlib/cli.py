"""The `threshbreed` command. Each verb is imported only when it is used."""

import sys
import warnings
from collections.abc import Sequence
from functools import cache

from cyclopts import App, CycloptsError

from simlib import __version__
from simlib.errors import ConvergenceError, InputError
from simlib.process import exit_with

_VERBS = (
    ("simulations", "run", "Run a simulation study and write its tables and report."),
    ("simulations", "init", "Write a commented copy of a study's settings, to edit."),
    ("simulations", "simulate", "Simulate one population and write its files."),
    ("own_data", "fit", "Estimate breeding values and variances from your own files."),
    ("own_data", "predict", "Predict new animals from a saved fit."),
    ("own_data", "validate", "Validate an evaluation by the LR method."),
    ("own_data", "check", "Check the input files, and fit nothing."),
)


def _app() -> App:
    app = App(
        name="threshbreed",
        help="Simulate, fit and validate breeding values for yes/no traits.",
        help_format="plaintext",
        version=__version__,
    )
    for order, (module, verb, summary) in enumerate(_VERBS):
        app.command(f"simlib.commands.{module}.cli:{verb}", name=verb, help=summary, sort_key=order)
    return app


def run() -> None:
    """The command as a process of its own."""
    exit_with(main)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for bad input, 3 for a fit that did not converge."""
    once = cache(lambda text: print(f"warning: {text}", file=sys.stderr))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: once(str(message))
            return _app()(arguments, exit_on_error=False, result_action="return_int_as_exit_code_else_zero")
    except CycloptsError:  # already printed
        return 2
    except MemoryError as error:  # an estimate was too low
        print(f"threshbreed: out of memory. {error}", file=sys.stderr)
        return 2
    except (InputError, ConvergenceError, OSError) as error:
        print(f"threshbreed: {error}", file=sys.stderr)
        return 3 if isinstance(error, ConvergenceError) else 2
