"""The second model of `validate --versus`."""

import shlex
from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any

from simlib.commands.own_data.verb_options import ValidateOptions
from simlib.errors import InputError
from simlib.options.declared import Options


def second_options(options: ValidateOptions) -> ValidateOptions:
    """An option that `versus` names takes the place of all the first model's values for it."""
    changes = dict(options.versus) if isinstance(options.versus, Mapping) else _parsed(str(options.versus))
    if not changes:
        raise InputError('--versus needs the options that differ, such as "--trait sick"')
    if others := changes.keys() - {field.name for field in fields(Options)}:
        raise InputError(f"--versus can change the data and the model, but not {', '.join(sorted(others))}")
    return ValidateOptions.of(vars(options) | changes | {"versus": None})


def _parsed(text: str) -> dict[str, Any]:
    from cyclopts import App, CycloptsError

    from simlib.commands.own_data.cli import FLAT

    def model(options: Annotated[Options, FLAT] = Options()) -> Options:  # noqa: B008
        return options

    try:
        words = shlex.split(text)
        app = App(default_command=model, help_flags=(), version_flags=())
        parsed = app(words, exit_on_error=False, print_error=False, result_action="return_value")
    except (CycloptsError, ValueError) as error:
        raise InputError(f"--versus {text!r}: {error}") from None
    flags = [word[2:].partition("=")[0].removeprefix("no-") for word in words if word.startswith("--")]
    return {name: getattr(parsed, name) for name in (flag.replace("-", "_") for flag in flags)}
