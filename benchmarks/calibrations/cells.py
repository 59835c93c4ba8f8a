"""What the parts of the calibration benchmark have in common."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd


class Part(NamedTuple):
    """Designs by name; a replicate of one, as a row of numbers; and a judgement of those rows.

    The judgement is a row of the table. Its "passes" is None for a design that has no limits.
    """

    cells: dict[str, tuple]
    replicate: Callable[[tuple, int], dict]
    judge: Callable[[tuple, pd.DataFrame], dict]
    replicates: int

    def measure(self, cell: str, replicates: int | None = None, mapper: Callable = map) -> dict:
        design, numbers = self.cells[cell], range(1, (replicates or self.replicates) + 1)
        return self.judge(design, pd.DataFrame(mapper(partial(self.replicate, design), numbers)))


def stream(design: tuple, number: int) -> np.random.Generator:
    """Random numbers that depend on the design and the replicate alone."""
    return np.random.default_rng([zlib.crc32(repr(tuple(design)).encode()), number])
