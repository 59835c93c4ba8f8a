"""Users' own functions, which a study names as module:function. Quick to import."""

import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from simlib.code_fingerprint import Sources
from simlib.errors import ConvergenceError, InputError, OwnCodeError


class Located(NamedTuple):
    """The folder that a function is imported from, and the fingerprint of all that it reaches there."""

    folder: str
    fingerprint: str


def is_reference(text: object) -> bool:
    """Whether it reads module:function."""
    return isinstance(text, str) and bool(re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*", text))


def locate(reference: str, beside: Path) -> Located:
    """Sought in the folder `beside`, in the working one, and among the installed modules. Nothing is run."""
    module, name = reference.split(":")
    top, installed = module.partition(".")[0], None
    with suppress(ValueError):  # a script or a notebook, which a job cannot import
        if (spec := None if top == "__main__" else find_spec(top)) and spec.origin:
            installed = Path(spec.origin).resolve().parents[bool(spec.submodule_search_locations)]
    for folder in (beside.resolve(), Path.cwd().resolve(), *filter(None, [installed])):
        if path := Sources(folder).path(module):
            if installed not in (None, folder):
                raise InputError(f"{reference}: Python has another module called {top}; rename {path}")
            if not re.search(rf"\b{name}\b|import \*".encode(), path.read_bytes()):
                raise InputError(f"{reference}: {path} has no {name}")
            return Located(str(folder), _fingerprint(reference, folder))
    raise InputError(
        f"{reference}: there is no {module.replace('.', '/')}.py in {beside.resolve()}, nor is it installed"
    )


def _fingerprint(reference: str, folder: Path) -> str:
    module, name = reference.split(":")
    # The libraries around an installed package are not followed.
    package = module.partition(".")[0] if folder.name in ("site-packages", "dist-packages") else None
    try:
        return Sources(folder, package).fingerprint((module, name))
    except (SyntaxError, ImportError) as error:
        raise OwnCodeError(f"{reference}: its code cannot be read: {error}") from None


@contextmanager
def importable(code: Mapping[str, Located]) -> Iterator[None]:
    """Let `call` find these functions, as they are on disk now. No bytecode is left among users' files."""
    for reference, (folder, fingerprint) in code.items():
        if _fingerprint(reference, Path(folder)) != fingerprint:
            raise OwnCodeError(f"{reference} has changed since the study was started; run it again")
    added = [
        folder for folder in dict.fromkeys(folder for folder, _ in code.values()) if folder not in sys.path
    ]
    before, wrote = set(sys.modules), sys.dont_write_bytecode
    sys.path += added
    sys.dont_write_bytecode = wrote or bool(code)
    invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = wrote
        for folder in added:
            sys.path.remove(folder)
        for name in set(sys.modules) - before:
            if any(Sources(Path(folder)).path(name) for folder in added):
                del sys.modules[name]


def call(reference: str, *arguments: Any) -> Any:
    """A refusal or a failure to converge is a replicate's result. Any other error stops the job."""
    module, name = reference.split(":")
    try:
        return getattr(import_module(module), name)(*arguments)
    except (InputError, ConvergenceError):
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[:2][-1]
        where = f"{reference} failed at line {place.lineno} of {place.filename}"
        raise OwnCodeError(f"{where}: {type(error).__name__}: {error}") from error
