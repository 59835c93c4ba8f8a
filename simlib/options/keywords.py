"""Options that are declared once, in a dataclass, and serve the command line and Python alike."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeAlias, TypeVar

from simlib import threads

Declared = ParamSpec("Declared")
Chosen = TypeVar("Chosen")
Returned = TypeVar("Returned")
Given = TypeVar("Given")
Kept = TypeVar("Kept")

if TYPE_CHECKING:
    from simlib.genetics.genotypes import Genotypes
    from simlib.io.tables.sheets import Source
    from simlib.models.saved import FittedModel

    class Accepts(Generic[Given, Kept]):
        """Tells a type checker that a field is given in one type, and kept in another."""

        def __get__(self, instance: object, owner: type) -> Kept: ...
        def __set__(self, instance: object, value: Given) -> None: ...

    Name: TypeAlias = Accepts[object, str | None]
    Names: TypeAlias = Accepts[str | float | Iterable[str | float] | Mapping[str, Any], tuple[str, ...]]
    Table: TypeAlias = Source
    Tables: TypeAlias = Source | Sequence[Source]
    GenotypeTables: TypeAlias = Source | Genotypes | Sequence[Source | Genotypes]
    AnimalList: TypeAlias = Source | Iterable[str]
    Folder: TypeAlias = str | os.PathLike[str]
    Saved: TypeAlias = Folder | FittedModel
else:  # the command line has only words and paths
    Name, Names = str | None, tuple[str, ...]
    Table = AnimalList = Folder = Saved = Path
    Tables = GenotypeTables = tuple[Path, ...]

NO_NAME: Any = None
NO_NAMES: Any = ()


def several(given: Any) -> tuple[Any, ...]:
    """An option that takes no table, one, or a list of them."""
    return tuple(given) if isinstance(given, list | tuple) else () if given is None else (given,)


def verb(
    declared: Callable[Declared, Chosen],
) -> Callable[[Callable[[Chosen], Returned]], Callable[Declared, Returned]]:
    """Turn a function of one dataclass into a function of its fields, for `help` and type checkers too."""
    kind: Any = declared

    def decorate(function: Callable[[Chosen], Returned]) -> Callable[Declared, Returned]:
        @wraps(function)
        def with_keywords(*first: Any, **keywords: Any) -> Returned:
            given = signature.bind_partial(*first).arguments
            with threads.for_blas():
                return function(kind.of(dict(**given, **keywords)))

        returned = inspect.signature(function).return_annotation
        signature = inspect.signature(declared).replace(return_annotation=returned)
        text, heading, examples = inspect.cleandoc(function.__doc__ or "").partition("Examples\n")
        listed = [
            inspect.cleandoc(part.__doc__).partition("----------\n")[2] for part in kind.__mro__[-2::-1]
        ]
        with_keywords.__doc__ = f"{text}Parameters\n----------\n" + "\n".join(
            [*filter(None, listed), "", heading + examples]
        )
        with_keywords.__signature__ = signature  # type: ignore[attr-defined]
        return with_keywords

    return decorate
