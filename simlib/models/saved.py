"""A fit as plain arrays: all that is needed to predict new animals, and to say where the fit came from."""

import json
import zipfile
import zlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from simlib.errors import InputError
from simlib.genetics.pedigree import Pedigree
from simlib.store import load_arrays, save_arrays

MODEL_FILE = "model.npz"
_KIND = "threshbreed fitted model"
_PEDIGREE = ("ids", "sire", "dam", "groups", "maternal_grandsires", "gamma")


class Link(NamedTuple):
    """From one merit's EBV to probabilities: above category k, it is Phi(slope * EBV + shifts[k]).

    `labels` name the categories of an ordinal trait, and are empty for a binary one.
    """

    merit: int
    slope: float
    shifts: list[float]
    labels: list[str]

    def probabilities(self, ebv: np.ndarray) -> dict[str, np.ndarray]:
        """The columns of the table of breeding values."""
        above = ndtr(self.slope * ebv + np.array(self.shifts)[:, None])
        each = -np.diff(above, axis=0, prepend=1, append=0)
        return {"probability": above[0]} | {f"probability_{c}": each[k] for k, c in enumerate(self.labels)}


@dataclass(frozen=True, eq=False)
class MarkerEffects:
    """A genotyped animal's EBV is its centred calls times `effects`, plus a rest that its pedigree gives.

    Attributes
    ----------
    snps
        The name, chromosome, position, allele, other_allele and frequency of each SNP of the fit.
    read
        How many SNP the file had before quality control. Those without names go by their place among them.
    effects, sd
        SNP by merits, for one more copy of the allele. `sd` is NaN where it is not known.
    rest
        Of each animal of the pedigree, then of each unknown-parent group, and last of an unknown parent.
    """

    snps: pd.DataFrame
    read: int
    effects: np.ndarray
    sd: np.ndarray
    rest: np.ndarray


@dataclass(frozen=True, eq=False)
class FittedModel:
    """What `fit` saves as model.npz, and `predict` reads.

    Attributes
    ----------
    merits
        The trait and the effect of each value that an animal gets.
    ebv
        By merit: of each animal of the pedigree, then of each unknown-parent group, and last of an unknown
        sire and an unknown dam.
    effects
        The table of the other effects.
    description
        The model with all that was left to the data settled, its variances, the versions of the software, and
        the SHA-256 of each input.
    """

    pedigree: Pedigree
    merits: list[tuple[str, str]]
    ebv: np.ndarray
    links: list[Link]
    effects: pd.DataFrame
    markers: MarkerEffects | None
    description: dict[str, Any]

    def save(self, path: Path) -> None:
        """Nothing is pickled."""
        text = {"merits": self.merits, "links": self.links, "description": self.description}
        arrays = {"kind": _KIND, "text": json.dumps(text), "ebv": self.ebv}
        arrays |= {f"pedigree/{name}": getattr(self.pedigree, name) for name in _PEDIGREE}
        arrays |= _columns("effects", self.effects)
        if self.markers:
            arrays |= _columns("snps", self.markers.snps)
            own = [field.name for field in fields(MarkerEffects) if field.name != "snps"]
            arrays |= {f"markers/{name}": getattr(self.markers, name) for name in own}
        save_arrays(path, arrays)

    @classmethod
    def load(cls, path: Path) -> "FittedModel":
        """From the file, or from the folder that `fit` wrote."""
        path = path / MODEL_FILE if path.is_dir() else path
        if not path.is_file():
            raise InputError(f"there is no {path}. `threshbreed fit --out DIR` saves the model in DIR")
        try:
            return cls._from_arrays(load_arrays(path))
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, IndexError, EOFError, zipfile.BadZipFile, zlib.error):
            raise InputError(f"{path} is damaged, or is no model that `threshbreed fit` saved") from None

    @classmethod
    def _from_arrays(cls, arrays: dict[str, np.ndarray]) -> "FittedModel":
        def part(group: str) -> dict[str, Any]:
            return {
                key.partition("/")[2]: value for key, value in arrays.items() if key.startswith(f"{group}/")
            }

        text, stored, markers = json.loads(str(arrays["text"])), part("pedigree"), None
        stored |= {"ids": stored["ids"].astype(object), "groups": tuple(stored["groups"].tolist())}
        stored["maternal_grandsires"] = bool(stored["maternal_grandsires"])
        pedigree = Pedigree(**stored)
        parents, width = len(pedigree) + len(pedigree.groups), len(text["merits"])
        fits = arrays["kind"] == _KIND and arrays["ebv"].shape == (parents + 2, width)
        if own := part("markers"):
            own |= {"snps": pd.DataFrame(part("snps")), "read": int(own["read"])}
            markers = MarkerEffects(**own)
            fits &= markers.effects.shape == (len(markers.snps), width)
            fits &= markers.rest.shape == (parents + 1, width)
        if not fits:
            raise ValueError
        merits, links = [(a, b) for a, b in text["merits"]], [Link(*link) for link in text["links"]]
        effects = pd.DataFrame(part("effects"))
        return cls(pedigree, merits, arrays["ebv"], links, effects, markers, text["description"])


def _columns(group: str, table: pd.DataFrame) -> dict[str, np.ndarray]:
    return {f"{group}/{name}": table[name].to_numpy() for name in table}
