"""A line on the terminal that says what a long job is doing."""

import sys
import time

_INTERVAL = 0.5  # seconds before the first line, and between two


class Progress:
    """Rewrites one line, and clears it at the end. It is silent unless the error stream is a terminal."""

    def __enter__(self) -> "Progress":
        self._due = time.monotonic() + _INTERVAL if sys.stderr.isatty() else float("inf")
        self._width = 0
        return self

    def show(self, line: str) -> None:
        if time.monotonic() >= self._due:
            print(f"\r{line:{self._width}}", end="", file=sys.stderr, flush=True)
            self._due, self._width = time.monotonic() + _INTERVAL, len(line)

    def __exit__(self, *_: object) -> None:
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)
