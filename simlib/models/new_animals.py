"""Breeding values of animals that a fit has not seen, from their genotypes and their parents."""

from dataclasses import replace

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.genetics.pedigree import Pedigree
from simlib.models.saved import FittedModel


def joined(fitted: Pedigree, new: Pedigree) -> Pedigree:
    """The fit's pedigree, and then the animals that only the new one has."""
    if fitted.maternal_grandsires != new.maternal_grandsires:
        raise InputError("one pedigree has dams and the other maternal grandsires; give it as the fit had it")
    rows = pd.Index(fitted.ids).get_indexer(new.ids)
    is_new = rows < 0
    rows[is_new] = len(fitted) + np.arange(is_new.sum())
    # A group of the new file is one of the fit's groups, or one of its metafounders, or else unknown.
    codes = {name: -2 - k for k, name in enumerate(fitted.groups)}
    codes |= {name: k for k, name in enumerate(fitted.ids[: len(fitted.gamma)])}
    lookup = np.concatenate([rows, [codes.get(name, -1) for name in new.groups[::-1]], [codes.get("0", -1)]])
    sire, dam = (lookup.astype(int)[side] for side in (new.sire, new.dam))
    for own, theirs, side in ((fitted.sire, sire, new.sire), (fitted.dam, dam, new.dam)):
        had = own[rows[~is_new]]
        if (differs := (side[~is_new] >= 0) & (had >= len(fitted.gamma)) & (theirs[~is_new] != had)).any():
            raise InputError(
                f"the pedigree gives {some(new.ids[~is_new][differs])} other parents than the fit had"
            )
    return replace(
        fitted,
        ids=np.append(fitted.ids, new.ids[is_new]),
        sire=np.append(fitted.sire, sire[is_new]),
        dam=np.append(fitted.dam, dam[is_new]),
    )


def predicted(
    model: FittedModel, pedigree: Pedigree, genotyped: np.ndarray, genomic: np.ndarray
) -> np.ndarray:
    """EBV of a pedigree that starts with the fit's. `genomic` has the SNP part of the `genotyped` rows."""
    known, own = len(model.pedigree), np.full((len(pedigree), len(model.merits)), np.nan)
    if model.markers is not None and len(genotyped):
        stored = model.markers.rest
        rest = _descended(pedigree, np.vstack([stored, stored[-1:]]), known, own)
        own[genotyped] = genomic + rest[genotyped]
    ebv = model.ebv.copy()
    ebv[:known] = np.where(np.isnan(own[:known]), ebv[:known], own[:known])
    return _descended(pedigree, ebv, known, own)


def breeding_values(
    model: FittedModel, pedigree: Pedigree, ebv: np.ndarray, rows: np.ndarray
) -> pd.DataFrame:
    """The table that `fit` gives, for these rows. A prediction has no SD."""
    links, tables = {link.merit: link for link in model.links}, []
    for k, (trait, effect) in enumerate(model.merits):
        table = {"id": pedigree.ids[rows], "trait": trait, "ebv": ebv[rows, k], "sd": np.nan}
        table |= {"reliability": np.nan, "inbreeding": pedigree.inbreeding[rows], "probability": np.nan}
        tables.append(
            pd.DataFrame(
                table | {"effect": effect} | (links[k].probabilities(ebv[rows, k]) if k in links else {})
            )
        )
    return pd.concat(tables, ignore_index=True)


def _descended(pedigree: Pedigree, stored: np.ndarray, known: int, own: np.ndarray) -> np.ndarray:
    """Parent averages for the rows from `known` on, unless they have their `own` values.

    `stored` has the known animals, then the groups, and then an unknown sire and an unknown dam.
    """
    size = len(pedigree)
    values = np.vstack([stored[:known], own[known:], stored[known:]])
    sire, dam = (
        np.select([side >= 0, side == -1], [side, len(values) - 2 + k], size - 2 - side)
        for k, side in enumerate((pedigree.sire, pedigree.dam))
    )
    depth, waiting = pedigree.depth, np.isnan(values[:size, 0])
    for generation in np.unique(depth[waiting]):
        rows = np.flatnonzero(waiting & (depth == generation))
        mothers = values[dam[rows]]
        if pedigree.maternal_grandsires:  # the dam is half her sire and half an unknown animal
            mothers = (mothers + values[-1]) / 2
        values[rows] = (values[sire[rows]] + mothers) / 2
    return values[:size]
