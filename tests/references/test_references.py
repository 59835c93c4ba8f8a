"""The answers of release 0.1.0 on a spread of models. No reshaping of the engine may move them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import simlib
from tests import twins

ANSWERS = Path(__file__).with_name("answers.json")
PAPERS = {"genotypes": True, "frequencies": "observed", "variances_from": "joint"}
KNOWN = {"genetic": 0.5, "residual": 1.2}
MODELS = {
    "REML": {"trait": "weight", "covariate": "age", "random": "pen", "weight": "w"},
    "REML of two traits": {"trait": ["weight", "height"]},
    "sire model": {"trait": "weight", "id": "sire", "sire_model": True, "fixed": ["generation", "pen"]},
    "groups": {"trait": "weight", "grouped": True, "variance": KNOWN},
    "single-step REML": {"trait": "weight", **PAPERS},
    "tau and omega": {"trait": "weight", "variance": KNOWN, "tau": 1.2, "omega": 0.7, "blend": 0.1, **PAPERS},
    "binary": {"trait": "alive:binary", "covariate": "age", "variance": {"genetic": 0.5}},
    "binary single-step": {"trait": "alive:binary", "variance": {"genetic": 0.5}, **PAPERS},
    "ordinal": {"trait": "score:ordinal", "random": "pen", "variance": {"genetic": 0.5, "pen": 0.2}},
    "binary sire model with priors": {
        "trait": "alive:binary",
        "id": "sire",
        "sire_model": True,
        "random": "pen",
        "prior": {"genetic": (4, 0.1), "pen": (4, 0.2)},
    },
    "binary with linear": {
        "trait": ["alive:binary", "height"],
        "variance": {"genetic": (0.5, 0.9, 5), "residual": (1, 0.6, 9)},
    },
}


def answers(options):
    """Every tenth breeding value with its SD and reliability, and all the effects and variances."""
    records, pedigree, genotypes = twins.frames(twins.flock(11, size=120, sires=12))
    records["w"] = 0.5 + records["age"] % 2
    records.loc[::6, "height"] = np.nan
    options = {"id": "id", "fixed": "generation"} | options
    if options.pop("grouped", False):
        pedigree.loc[:119, "dam"] = [str(-1 - k % 3) for k in range(120)]
    if options.get("genotypes"):
        options["genotypes"] = genotypes
    fit = simlib.fit(records, pedigree=pedigree, **options)
    variances = fit.variances.set_index(["trait", "component"])["estimate"]
    found = dict(fit.breeding_values[["ebv", "sd", "reliability"]][::10].items())
    found["effects"] = fit.effects["estimate"]
    return found | {" ".join(name): pd.Series(value) for name, value in variances.items()}


@pytest.mark.parametrize("name", MODELS)
def test_the_answers_have_not_moved(name):
    found = answers(MODELS[name])
    for quantity, stored in json.loads(ANSWERS.read_text())[name].items():
        # The stored variances were converged to a thousandth of their standard errors.
        assert_allclose(found[quantity], stored, rtol=2e-3, atol=1e-3, err_msg=quantity)
