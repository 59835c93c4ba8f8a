"""A text file, perhaps gzipped, as lines."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer

from simlib.errors import InputError

LONGEST_LINE = 100_000_000
MOST_EXPANSION, ALWAYS_UNPACKED = 300, 20_000_000  # real genotypes shrink up to about a hundredfold
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BLOCK, _SAMPLE = 2**24, 2**26


class TextFile:
    """UTF-8, UTF-16 or Windows-1252."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        with self._bytes() as file:
            sample = file.read(_SAMPLE)
        sample = sample[: sample.rfind(b"\n")] if len(sample) == _SAMPLE else sample
        # Its own ranking can take UTF-8 with a rare sign for Windows-1252, so it says only what is possible.
        matches = charset_normalizer.from_bytes(
            sample, cp_isolation=_ENCODINGS, threshold=99, preemptive_behaviour=False
        )
        if not matches:
            raise self._no_text()
        self.encoding = min(
            (name for match in matches for name in match.could_be_from_charset), key=_ENCODINGS.index
        )

    def blocks(self) -> Iterator[tuple[int, str]]:
        """Whole lines, many at a time, and the number of the first."""
        number, size = 1, 0
        with self._bytes() as raw, io.TextIOWrapper(raw, self.encoding) as file:
            # The first block is small, since most readers look at the head of a file first.
            while text := file.read(_BLOCK if size else 2**16):
                text = (text if size else text.removeprefix("\ufeff")) + (rest := file.readline(LONGEST_LINE))
                size += len(text)
                if "\0" in text:
                    raise self._no_text()
                if len(rest) == LONGEST_LINE:
                    raise InputError(f"{self.name} has a line past the limit of {LONGEST_LINE:,} characters")
                refuse_expansion(self.path, size, MOST_EXPANSION)
                yield number, text if text.endswith("\n") else text + "\n"
                number += text.count("\n")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line's number, and its text without the line end."""
        for number, text in self.blocks():
            yield from enumerate(text.split("\n")[:-1], number)

    @contextmanager
    def _bytes(self) -> Iterator[Any]:
        opener: Any = gzip.open if self.path.suffix.lower() in (".gz", ".bgz") else open
        try:
            with opener(self.path, "rb") as file:
                yield file
        except UnicodeError:
            raise self._no_text() from None
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(
                f"cannot read {self.name}: {getattr(error, 'strerror', None) or error}"
            ) from None

    def _no_text(self) -> InputError:
        return InputError(
            f"{self.name} is not text in one of UTF-8, UTF-16 and Windows-1252. "
            "Save it as 'CSV UTF-8' or .xlsx"
        )


def refuse_expansion(path: Path, size: int, most: int) -> None:
    """A small file that unpacks hugely is damaged or hostile, and would take minutes to show it."""
    if size > max(ALWAYS_UNPACKED, most * path.stat().st_size):
        raise InputError(
            f"{path} unpacks to over {most} times its size, which is the limit. If its contents are real, "
            "give them as plain text"
        )
