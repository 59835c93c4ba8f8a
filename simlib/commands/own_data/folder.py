"""A command's output folder."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from simlib.errors import InputError
from simlib.io.export import write_table
from simlib.report.page import write_html


class Folder:
    """Refuses a bad place at once, and writes nothing until every result is ready."""

    def __init__(self, path: str | os.PathLike[str], names: Iterable[str], inputs: Iterable[object]) -> None:
        self.path = Path(path)
        nearest = next(place for place in (self.path, *self.path.absolute().parents) if place.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"cannot write to {self.path}: {nearest} is not a folder that you may write in")
        sources = [Path(source) for source in inputs if isinstance(source, str | os.PathLike)]
        for target in filter(Path.exists, (self.path / name for name in names)):
            if target.is_dir():
                raise InputError(f"cannot write {target}: a folder has that name")
            if any(source.exists() and target.samefile(source) for source in sources):
                raise InputError(f"{target} is an input, and would be overwritten; choose another folder")

    def write(self, tables: Mapping[str, pd.DataFrame | None], html: str) -> None:
        """A table that this run lacks is removed, lest an earlier run's pass for it."""
        for name, table in tables.items():
            if table is None:
                (self.path / f"{name}.csv").unlink(missing_ok=True)
            else:
                write_table(table, self.path / f"{name}.csv")
        write_html(self.path / "report.html", html)
