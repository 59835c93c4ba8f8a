"""Files that are either whole or absent, and versioned arrays."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from simlib.errors import InputError

FORMAT_VERSION = 1
DRAFT = ".draft-"  # how the name of an unfinished file starts


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a path to write to, which replaces `path` only if the block ends without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{DRAFT}{secrets.token_hex(6)}.{path.name}")  # process ids repeat across nodes
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write a text file with Unix line ends, for other programs to read."""
    with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an .npz file. Text is stored as fixed-width strings, so that nothing is pickled."""
    plain = {name: np.asarray(value) for name, value in arrays.items()}
    plain = {name: value.astype(str) if value.dtype == object else value for name, value in plain.items()}
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, **plain)


def load_arrays(path: Path, prefix: str = "") -> dict[str, np.ndarray]:
    """Read what `save_arrays` wrote: the arrays whose names start with `prefix`."""
    with np.load(path, allow_pickle=False) as file:
        version = file.get("format_version", "unknown")
        arrays = {name: file[name] for name in file if name.startswith(prefix) and name != "format_version"}
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; this release reads version {FORMAT_VERSION}")
    return arrays
