"""The animals that a fit's report lists, with the columns to sort and filter them by."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simlib.dataset import Dataset
from simlib.genetics.pedigree import Pedigree
from simlib.models.fitted import Fit
from simlib.models.spec import INDEX, in_words
from simlib.models.terms import DIRECT

MOST_LISTED = 20_000  # a page with more is too large to send, and slow to sort


class SelectionList(NamedTuple):
    """`table` starts with the animal and the EBV to rank by. `generations` is of all animals."""

    table: pd.DataFrame
    is_parent: np.ndarray
    generations: pd.Series
    genotyped: int

    def as_json(self) -> dict[str, Any]:
        """For the page's script. A column of the user's is numeric if all its cells are plain numbers."""
        columns = []
        for k, name in enumerate(self.table.columns):
            cells = self.table.iloc[:, k]
            is_ours = pd.api.types.is_numeric_dtype(cells)
            numeric = is_ours or (k > 0 and cells.dropna().str.fullmatch(r"-?\d+(\.\d+)?").all())
            if pd.api.types.is_float_dtype(cells):
                decimals = int(np.clip(2 - np.floor(np.log10(cells.abs().max() or 1)), 0, 12))
                cells = cells.map(f"{{:.{decimals}f}}".format, na_action="ignore")
            text = cells.astype(object).where(cells.notna(), "").astype(str)
            columns.append({"name": name, "numeric": bool(numeric), "cells": text.tolist()})
        return {"columns": columns, "is_parent": self.is_parent.astype(int).tolist()}


def selection_list(fit: Fit, pedigree: Pedigree, dataset: Dataset, own: pd.DataFrame) -> SelectionList:
    """Of the youngest animals, if there are too many. `own` has the user's columns, by animal."""
    ids, columns = pd.Index(pedigree.ids, object), [("Animal", pedigree.ids)]
    merits = list(fit.breeding_values.groupby(["trait", "effect"], sort=False))
    for (trait, effect), rows in sorted(
        merits, key=lambda merit: not (fit.model.index and merit[0][0] == INDEX)
    ):
        name = in_words(trait) if effect == DIRECT else f"{in_words(trait)}, {effect}"
        suffix = f" ({name})" if len(merits) > 1 else ""
        wanted = {"EBV": "ebv", "Reliability": "reliability", "Probability": "probability"}
        columns += [
            (title + suffix, rows[c].to_numpy()) for title, c in wanted.items() if rows[c].notna().any()
        ]
    columns += [(in_words(name), own[name].reindex(ids).to_numpy()) for name in own]
    if pedigree.relates_animals:
        names, third = np.append(pedigree.ids, ""), "Dam's sire" if pedigree.maternal_grandsires else "Dam"
        columns += [("Sire", names[pedigree.sire.clip(-1)]), (third, names[pedigree.dam.clip(-1)])]
        columns.append(("Inbreeding", pedigree.inbreeding))
        columns += [("Generation", pedigree.generations)] if own.empty else []
    if dataset.genotypes is not None:
        columns.append(("Genotyped", np.where(ids.isin(dataset.genotypes.ids), "yes", "no")))
    animals = np.arange(len(pedigree.gamma), len(pedigree))
    listed = np.sort(animals[np.argsort(pedigree.generations[animals], kind="stable")][-MOST_LISTED:])
    table = pd.concat([pd.Series(cells[listed], name=name) for name, cells in columns], axis=1)
    is_parent = np.isin(listed, [pedigree.sire, pedigree.dam])
    generations = pd.Series(pedigree.depth, ids, name="Generation in the pedigree")
    return SelectionList(table, is_parent, generations, len(dataset.genotypes or ()))
