"""Simulate, fit and validate breeding values for yes/no traits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from simlib.commands.own_data.verbs import check, fit, predict, validate
    from simlib.commands.simulations.verbs import run, scheme, simulate

__version__ = "0.1.0"

# Imported on first use, so that the command line starts quickly.
_VERBS = {
    "run": "simlib.commands.simulations.verbs",
    "scheme": "simlib.commands.simulations.verbs",
    "simulate": "simlib.commands.simulations.verbs",
    "fit": "simlib.commands.own_data.verbs",
    "predict": "simlib.commands.own_data.verbs",
    "validate": "simlib.commands.own_data.verbs",
    "check": "simlib.commands.own_data.verbs",
}
__all__ = ["check", "fit", "predict", "run", "scheme", "simulate", "validate"]


def __dir__() -> list[str]:
    return [*globals(), *_VERBS]


def __getattr__(name: str) -> Any:
    if name not in _VERBS:
        raise AttributeError(f"module 'simlib' has no attribute {name!r}")
    return getattr(import_module(_VERBS[name]), name)
