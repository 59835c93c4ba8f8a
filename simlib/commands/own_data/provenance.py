"""A fit as the model that is saved, with where it came from."""

import hashlib
import os
import platform
from dataclasses import asdict, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simlib import __version__
from simlib.commands.own_data.verb_options import FitOptions
from simlib.genetics.genotypes import Genotypes
from simlib.genetics.pedigree import Pedigree
from simlib.io.genotypes.plink import file_set
from simlib.models.fitted import Fit
from simlib.models.saved import FittedModel
from simlib.options.declared import Options
from simlib.options.keywords import several

_INPUTS = ("records", "pedigree", "genotypes", "map")
_LIBRARIES = ("numpy", "scipy", "pandas", "numba")


def saved_model(fit: Fit, options: FitOptions) -> FittedModel:
    """Of the fit's animals, without any stand-ins."""
    levels, animals, merits = fit.predictor.pedigree, len(fit.ebv), fit.merits
    own = {name: getattr(levels, name)[:animals] for name in ("ids", "sire", "dam")}
    pedigree = replace(levels, **own, parent_generations=np.empty(0))
    ebv = fit.breeding_values["ebv"].to_numpy().reshape(len(merits), animals).T
    model = asdict(replace(fit.model, only={})) | {
        "only": [[*key, own] for key, own in fit.model.only.items()]
    }
    description = {
        "model": model,
        "options": {f.name: getattr(options, f.name) for f in fields(Options) if f.name not in _INPUTS},
        "variances": fit.covariances,
        "statistics": fit.statistics,
        "versions": {"threshbreed": __version__, "python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
        "inputs": {
            name: {key: digest for source in sources for key, digest in _digests(source, name).items()}
            for name in _INPUTS
            if (sources := several(getattr(options, name)))
        },
    }
    values = np.vstack([ebv, fit.groups, _unknown_parents(levels, fit.groups)])
    return FittedModel(pedigree, merits, values, fit.links, fit.effects, fit.markers, description)


def _unknown_parents(pedigree: Pedigree, groups: np.ndarray) -> np.ndarray:
    """A new animal's unknown sire and dam: base animals, unless late ones were found to differ."""
    if not len(pedigree.parent_generations):
        return np.zeros((2, groups.shape[1]))
    *late, slope = groups
    return np.array(late) + slope * (pedigree.parent_generations.max() + 1)


def _digests(source: Any, role: str) -> dict[str, str]:
    """SHA-256 by file name. The folder is left out, since a model may be passed on."""
    if isinstance(source, pd.DataFrame):
        return {"data frame": hashlib.sha256(pd.util.hash_pandas_object(source).to_numpy().data).hexdigest()}
    if isinstance(source, Genotypes):
        return {"genotypes": hashlib.sha256(source.one.tobytes() + source.two.tobytes()).hexdigest()}
    path, digests = Path(source), {}
    paths = [path if path.is_file() else Path(os.fspath(source).rpartition("#")[0])]
    if role == "genotypes":
        paths = [path for path in file_set(source) if path.is_file()] or paths
    for path in paths:
        with path.open("rb") as file:
            digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests
