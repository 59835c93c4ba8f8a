"""An output folder, in which a command replaces its own earlier files and nothing else."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from simlib.errors import InputError, some
from simlib.store import DRAFT, atomic

MANIFEST, _LOCK = ".threshbreed.json", ".threshbreed.lock"
_STAGE = f"{DRAFT}threshbreed-"
_REPLACEABLE = ("check", "check --export")  # these fit nothing, so any command may take their place


class Written(NamedTuple):
    """A line of the manifest. A file whose contents have changed since is the user's."""

    name: str
    command: str
    sha256: str


class OutputFolder:
    """Refuses a bad place at once, and changes nothing there until every result is ready.

    `names` are the files that the command will write, and `inputs` are all that it was given to read.
    """

    def __init__(
        self, path: str | os.PathLike[str], command: str, names: Iterable[str], inputs: Iterable[object] = ()
    ) -> None:
        self.path, self._command = Path(path), command
        nearest = next(place for place in (self.path, *self.path.absolute().parents) if place.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"cannot write to {self.path}: {nearest} is not a folder that you may write in")
        sources = [Path(source) for source in inputs if isinstance(source, str | os.PathLike)]
        self._sources = [source for source in sources if source.exists()]
        self._outdated(list(names), self._own_files())

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Give an empty folder to write in. If the block ends well, its files replace the earlier run's.

        All old files go before any new one comes, so not even a kill leaves two runs' results together.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / _LOCK):
            for abandoned in self.path.glob(f"{_STAGE}*"):
                shutil.rmtree(abandoned)
            with tempfile.TemporaryDirectory(prefix=_STAGE, dir=self.path) as stage:
                yield Path(stage)
                files = {
                    path.relative_to(stage).as_posix(): path
                    for path in Path(stage).rglob("*")
                    if path.is_file()
                }
                own = self._own_files()
                outdated = self._outdated(list(files), own)
                new = [Written(name, self._command, _digest(path)) for name, path in sorted(files.items())]
                self._record(own + new)
                for file in outdated:
                    (self.path / file.name).unlink(missing_ok=True)
                for name, path in files.items():
                    (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                    path.replace(self.path / name)
                self._record([file for file in own if file not in outdated] + new)

    def _own_files(self) -> list[Written]:
        """Those of the manifest that are still as they were written."""
        if not (manifest := self.path / MANIFEST).exists():
            return []
        try:
            listed = [Written(**line) for line in json.loads(manifest.read_bytes())["files"]]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{manifest} is damaged. Choose another folder, or empty this one") from None
        inside = [
            file for file in listed if (self.path / file.name).resolve().is_relative_to(self.path.resolve())
        ]
        return [
            file
            for file in inside
            if (path := self.path / file.name).is_file() and _digest(path) == file.sha256
        ]

    def _outdated(self, names: list[str], own: list[Written]) -> list[Written]:
        """The earlier files that writing these will remove. Raises InputError if others are in the way."""
        replaced = {file.command for file in own if file.name in names and file.command in _REPLACEABLE}
        outdated = [file for file in own if file.command in (self._command, *replaced)]
        for path in filter(
            Path.exists, (self.path / name for name in (*names, *(file.name for file in outdated)))
        ):
            if any(path.samefile(source) for source in self._sources):
                raise InputError(f"{path} is an input, and would be overwritten; choose another folder")
        taken = {name for name in names if os.path.lexists(self.path / name)} - {
            file.name for file in outdated
        }
        if other := next((file.command for file in own if file.name in taken), None):
            raise InputError(
                f"{self.path} holds the results of `{other}`; give `{self._command}` a folder of its own"
            )
        if taken:
            raise foreign_files(self.path, sorted(taken))
        return outdated

    def _record(self, files: list[Written]) -> None:
        with atomic(self.path / MANIFEST) as draft:
            draft.write_text(
                json.dumps({"files": [file._asdict() for file in files]}, indent=1), encoding="utf-8"
            )


def foreign_files(folder: Path, names: list[str]) -> InputError:
    return InputError(
        f"{folder} already has {some(names)}, which threshbreed has no record of writing as they are, and "
        "will not overwrite. Choose another folder, or move those files away"
    )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
