"""`python -m simlib` is the `threshbreed` command."""

from simlib.cli import run

run()
