"""The rate of a product with the broiler study's G, beside BLAS at its best, on one thread.

A product is Z (Z' x), for 16 columns. BLAS multiplies square matrices in single precision, which is as near
to the processor's peak as a program comes.
"""

import os
import time
import timeit

from processes import ONE_THREAD

os.environ |= ONE_THREAD

import broilers
import numpy as np

from simlib.genetics.genomic import GenomicRelationship
from simlib.numerics.simd import LANES

SIDE = 2048


def rate(multiply_adds, work):
    """Billions each second, at the best of ten calls."""
    return multiply_adds / min(timeit.repeat(work, timer=time.process_time, number=1, repeat=10)) / 1e9


if __name__ == "__main__":
    genotypes = broilers.dataset_of(broilers.simulate(broilers.settings_of())).genotypes
    g, rng = GenomicRelationship(genotypes), np.random.default_rng(1)
    x, square = rng.standard_normal((len(genotypes), LANES)), rng.standard_normal((SIDE, SIDE), np.float32)
    ours = rate(2 * np.prod(genotypes.shape) * LANES, lambda: g.times(x))
    peak = rate(SIDE**3, lambda: square @ square)
    print(f"{genotypes.shape}: {ours:.0f} billion multiply-adds a second; BLAS: {peak:.0f}")
    assert ours > 2 * peak
