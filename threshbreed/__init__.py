"""The verbs of `simlib`, under the name of the project."""

from simlib import __version__, check, fit, predict, run, scheme, simulate, validate

__all__ = ["__version__", "check", "fit", "predict", "run", "scheme", "simulate", "validate"]
