"""With nothing compiled, the vector instructions' NumPy twins give the kernels' own answers."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from simlib.genetics.genomic import GenomicRelationship
from simlib.inference.bayesa.markers import Markers
from simlib.inference.bayesa.sampler import BayesA
from simlib.models.design import Design
from simlib.models.engine import fit_dataset, rows_of
from simlib.models.spec import Model, Trait
from tests import twins


def answers():
    """Between them, these use every instruction."""
    data = twins.flock(1, size=12, generations=2, snps=24, genotyped=1)
    g, traits = GenomicRelationship(data.genotypes), (Trait("alive", "binary"), Trait("height"))
    variances = {"genetic": (0.5, 0.5, 4), "residual": (1, 0.5, 9)}
    markers = Model("id", traits, variances={"residual": variances["residual"]}, method="bayesa")
    return {
        "g": g.matrix(),
        "product": g.times(np.random.default_rng(1).normal(size=(36, 3))),
        "ep": fit_dataset(data, Model("id", traits, variances=variances)).ebv,
        "bayesa": first_rounds(data, markers),
    }


def first_rounds(data, model):
    design, rng = Design(data, model), np.random.default_rng(1)
    rows = rows_of(data.genotypes.ids, data.records["id"])
    sampler = BayesA(design, Markers(data.genotypes, rows, design.weights), np.arange(len(rows)), keep=True)
    state = sampler.start(rng, 4)
    return [sampler.step(state, rng, warming=True).effects.copy() for _ in range(2)]


def test_the_twins_agree_with_the_instructions(tmp_path):
    script = f"import numpy, {__name__} as test; numpy.savez({str(tmp_path / 'plain')!r}, **test.answers())"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, cwd=Path(__file__).parents[2], check=True)
    for name, compiled in answers().items():
        np.testing.assert_allclose(np.load(tmp_path / "plain.npz")[name], compiled, atol=1e-4, err_msg=name)
