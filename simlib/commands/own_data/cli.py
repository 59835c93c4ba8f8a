"""The command line of `fit`, `predict`, `validate` and `check`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import simlib
from simlib.commands.own_data.verb_options import CheckOptions, FitOptions, PredictOptions, ValidateOptions
from simlib.errors import InputError

FLAT = Parameter(name="*", negative_iterable="", negative_none="")


def fit(options: Annotated[FitOptions, FLAT]) -> None:
    """Estimate breeding values and variances from your own files."""
    print(_run("fit", options), f"Report: {Path(str(options.out), 'report.html')}", sep="\n\n")


def predict(options: Annotated[PredictOptions, FLAT]) -> None:
    """Predict new animals from a saved fit."""
    print(_run("predict", options), f"Table: {Path(str(options.out), 'breeding_values.csv')}", sep="\n\n")


def validate(options: Annotated[ValidateOptions, FLAT] = ValidateOptions()) -> None:  # noqa: B008
    """Validate an evaluation by the LR method."""
    print(_run("validate", options), f"Report: {Path(str(options.out), 'report.html')}", sep="\n\n")


def check(options: Annotated[CheckOptions, FLAT]) -> None:
    """Check the input files, and fit nothing."""
    print(_run("check", options), end="\n\n")
    print(f"BLUPF90 files are in {options.export}." if options.export else "The files passed the checks.")
    if options.out:
        print(f"\nReport: {Path(options.out, 'report.html')}")


def _run(verb: str, options: Any) -> str:
    if options.out is None and verb != "check":
        raise InputError(f"{verb} needs --out, the folder for its results")
    return getattr(simlib, verb)(**vars(options)).summary()
