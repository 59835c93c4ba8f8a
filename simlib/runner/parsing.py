"""From dotted names and their values to checked settings. Quick to import."""

import difflib
from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import ValidationError

from simlib.errors import InputError
from simlib.runner.papers import FOLDERS, part
from simlib.runner.settings import Settings
from simlib.simulation.section import Section
from simlib.simulation.trait_design import TraitDesign

_NAMED_ENTRIES = ("traits", "models")


def flatten(values: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one mapping with dotted names. A list of traits or models goes by their names."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        if name in _NAMED_ENTRIES and isinstance(value, list) and not prefix and _are_entries(value):
            value = _by_name(name, value)
        inner = flatten(value, f"{name}.") if isinstance(value, Mapping) and value else {name: value}
        if twice := flat.keys() & inner.keys():
            raise InputError(f"{min(twice)} is set twice")
        flat |= inner
    return flat


def _are_entries(values: list) -> bool:
    return all(isinstance(entry, Mapping) for entry in values)


def _by_name(setting: str, entries: list[Mapping[str, Any]]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for number, entry in enumerate(entries, 1):
        own = dict(entry)
        name = str(own.pop("name", f"{setting[:-1]}{number}"))
        if name in named:
            raise InputError(f"{setting}.{name} is set twice")
        named[name] = own
    return named


def settings_class(flat: Mapping[str, Any]) -> type[Settings]:
    """That of the study's paper."""
    paper = flat.get("paper", Settings().paper)
    if paper not in (None, *FOLDERS):
        raise InputError(f"paper cannot be {paper!r}: it should be {', '.join(FOLDERS)} or null")
    return part(paper, "settings").Settings


@cache
def defaults(kind: type[Settings]) -> dict[str, Any]:
    """Every dotted name, with its default. Below one whose default is a mapping, the names are the user's."""

    def listed(section: Section, prefix: str) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for key, value in section:
            flat |= listed(value, f"{prefix}{key}.") if isinstance(value, Section) else {prefix + key: value}
        return flat

    return listed(kind(), "")


def default_of(name: str, kind: type[Settings]) -> Any:
    """Refuse a name that is no setting, and suggest the nearest. A section's default is an empty mapping."""
    known, (first, *rest) = defaults(kind), name.split(".")
    if first == "traits" and len(rest) > 1:
        known = {f"traits.{rest[0]}.{key}": field.default for key, field in TraitDesign.model_fields.items()}
    if name in known:
        return known[name]
    if any(other.startswith(f"{name}.") for other in known) or (first in _NAMED_ENTRIES and len(rest) == 1):
        return {}
    if any(name.startswith(f"{other}.") for other in known if known[other] == {}):
        return False if first == "models" else None  # only a model has options that are yes or no
    inside = [other for other in known if f".{name}." in f".{other}."]
    near = inside or difflib.get_close_matches(name, [*known, "sweep"], n=1)
    hint = f"did you mean {' or '.join(near)}?" if near else "`threshbreed init` writes them all"
    raise InputError(f"{name} is not a setting; {hint}")


def parse(flat: Mapping[str, Any]) -> Settings:
    """Settings from dotted names. Each value is checked on its own; `Settings.check` checks the design."""
    kind, nested = settings_class(flat), dict[str, Any]()
    for name, value in flat.items():
        default = default_of(name, kind)
        if isinstance(value, bool) and not isinstance(default, bool):
            raise InputError(f"{name} cannot be a yes/no value")
        is_empty = default == {} and value in (None, {})  # as a section whose lines are all commented out
        *sections, key = [*name.split("."), ""] if is_empty else name.split(".")
        section = nested
        for inner in sections:
            if not isinstance(section := section.setdefault(inner, {}), dict):
                raise InputError(f"{name} cannot be set, since {inner} has a single value")
        if not is_empty:
            if key in section:
                raise InputError(f"{name} cannot have a single value, since settings within it are set")
            section[key] = value
    try:
        settings = kind.model_validate(nested)
    except ValidationError as error:
        raise InputError("\n".join(dict(_problem(flat, each) for each in error.errors()).values())) from None
    for name, value in flat.items():
        if value not in (None, {}) and (reason := settings.why_unused(name)):
            raise InputError(f"{name} is not a setting of a study {reason}")
    return settings


def _problem(flat: Mapping[str, Any], problem: Mapping[str, Any]) -> tuple[str, str]:
    place = ".".join(map(str, problem["loc"]))
    name = next((name for name in flat if f"{place}.".startswith(f"{name}.")), None)
    reason = problem["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
    if problem["type"] == "missing" and not (name and isinstance(flat[name], list)):
        return place, f"{place} is missing"
    return name or place, f"{name or place} cannot be {flat[name] if name else problem['input']!r}: {reason}"
