"""The values of options, to and from their text on the command line."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, get_args

from simlib.errors import InputError
from simlib.models.spec import Kind, Regression, Trait

_FREE = ("", "na", "nan", "?", "none")  # ways to write an entry that is to be estimated
_MOST_ORDER = 10


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def joined(item: Any) -> str:
    return str(item) if isinstance(item, str) or not hasattr(item, "__iter__") else ",".join(map(str, item))


def as_names(option: str, value: Any) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        if option == "prior":
            value = {k: v if isinstance(v, str) else ":".join(map(joined, v)) for k, v in value.items()}
        return tuple(
            f"{name}{':' if option == 'trait' else '='}{joined(item)}" for name, item in value.items()
        )
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        value = [] if value is None else [value]
    return tuple(filter(None, map(str, value)))


def parse_trait(text: str) -> Trait:
    name, colon, word = text.rpartition(":")
    for kind in get_args(Kind):
        if colon and word.lower() == kind:
            return Trait(name, kind)
    if colon:
        raise InputError(f"--trait {text}: after the last colon comes one of {', '.join(get_args(Kind))}")
    return Trait(text)


def for_traits(option: str, text: str, traits: list[str]) -> tuple[str, list[str]]:
    """An effect's name and its traits. An @ that no trait follows is part of the name."""
    name, at, listed = text.rpartition("@")
    spelt = {trait.casefold(): trait for trait in traits}
    chosen = [spelt.get(word.strip().casefold()) for word in listed.split(",")]
    if not at or not any(chosen):
        return text, traits
    if not all(chosen):
        raise InputError(f"--{option} {text}: after the @ come some of the traits {', '.join(traits)}")
    return name, [trait for trait in traits if trait in chosen]


def parse_regression(text: str) -> Regression:
    name, colon, order = text.rpartition(":")
    if not colon or not order.isdecimal():
        first, *others = (column.strip() for column in text.split(","))
        return Regression(first, others=tuple(others))
    if not 1 <= int(order) <= _MOST_ORDER:
        raise InputError(f"--regression {text}: the order must be from 1 to {_MOST_ORDER}")
    return Regression(name, int(order))


def assigned(option: str, texts: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.rpartition("=")
        matches = [known for known in names if known.casefold() == name.strip().casefold()]
        if not equals or not matches:
            raise InputError(
                f"--{option} {text} must read NAME=VALUE, where NAME is one of: {', '.join(names)}"
            )
        if found.setdefault(matches[0], value) != value:
            raise InputError(f"--{option} gives {matches[0]} twice")
    return found


def parse_numbers(option: str, text: str, may_be_free: bool = False) -> tuple[float, ...]:
    def number(word: str) -> float:
        if may_be_free and word.strip().lower() in _FREE and text.strip():
            return math.nan
        with suppress(ValueError):
            if abs(float(word)) < 1e100:
                return float(word)
        raise InputError(f"--{option}: {text!r} is not a number")

    return tuple(map(number, text.split(",")))
