"""The errors that users can act on."""

from collections.abc import Sequence
from typing import Any


class InputError(ValueError):
    """A file, setting or model is wrong. The command line exits with status 2."""


class TooLargeError(InputError):
    """The job needs more memory than this machine allows."""


class OwnCodeError(InputError):
    """A user's own function failed, perhaps for a reason outside the study. So it is tried again."""


class ConvergenceError(RuntimeError):
    """A fit did not converge, or its chains did not mix. The command line exits with status 3."""


def some(names: Sequence[Any] | Any, limit: int = 5) -> str:
    """The first few names, for a message."""
    shown = ", ".join(str(name)[:60] for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"
