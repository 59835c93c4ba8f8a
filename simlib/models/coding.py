"""Columns of the records as levels and incidence matrices."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from simlib.errors import InputError
from simlib.genetics.pedigree import Pedigree
from simlib.models.spec import DAM, Model

UNKNOWN_DAM = ("", "0")
_SWEEPS = 10


class Classes(NamedTuple):
    """Each record's level, or -1 if it has none, and the levels' labels."""

    codes: np.ndarray
    levels: pd.Index


def incidence(codes: np.ndarray, levels: int, values: np.ndarray | float = 1.0) -> sp.csr_array:
    """Records by levels, with each record's value at its level; a negative code gives an empty row."""
    known = codes >= 0
    starts = np.concatenate([[0], np.cumsum(known)])
    data = np.broadcast_to(np.asarray(values, float), codes.shape)[known]
    return sp.csr_array((data, codes[known], starts), (len(codes), levels))


def parts_of(name: str, records: pd.DataFrame) -> list[str]:
    """The columns of an effect: the one of that very name, or else those of an interaction."""
    parts = [name] if name in records else name.split(":")
    if lacking := [part for part in parts if part not in records]:
        raise InputError(f"the records have no column {lacking[0]!r}")
    return parts


def classes_of(records: pd.DataFrame, columns: list[str], rows: np.ndarray) -> Classes:
    """The combinations of these columns among the marked records. With no column, all share one level."""
    codes, labels = np.zeros(rows.sum(), int), None
    for name in columns:
        own, levels = _sorted_levels(records[name][rows])
        found, codes = np.unique(codes * len(levels) + own, return_inverse=True)
        earlier, last = np.divmod(found, len(levels))
        labels = levels[last] if labels is None else labels[earlier] + ":" + levels[last]
    everyone = np.full(len(records), -1)
    everyone[rows] = codes
    levels = pd.Index([""] if labels is None else labels)
    if levels.has_duplicates:
        raise InputError(f"two levels of {':'.join(columns)} both read {levels[levels.duplicated()][0]!r}")
    return Classes(everyone, levels)


def codes_among(levels: pd.Index, records: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """Where other records' levels stand among known ones; -1 for a new level."""
    own = classes_of(records, columns, records[columns].notna().all(axis=1).to_numpy())
    return np.append(levels.get_indexer(own.levels), -1)[own.codes]


def plain_codes(records: pd.DataFrame, name: str) -> np.ndarray:
    """An effect's levels as numbers, without labels. A missing value is a level like any other."""
    return records.groupby(parts_of(name, records), dropna=False).ngroup().to_numpy()


def within(values: np.ndarray, classes: list[np.ndarray]) -> np.ndarray:
    """Values less their mean and their classes' means. A few sweeps come near enough for a test."""
    values = values - values.mean()
    for codes in classes * _SWEEPS:
        values = values - (np.bincount(codes, values) / np.bincount(codes).clip(1))[codes]
    return values


def with_dams(records: pd.DataFrame, pedigree: Pedigree, model: Model) -> pd.DataFrame:
    """The records with the pedigree's dams, if the model names that column and they lack it."""
    named = [name for name in (*model.random, model.maternal) if name and name not in records]
    if not any(DAM in name.split(":") for name in named) or DAM in records:
        return records
    if model.sire_model or pedigree.maternal_grandsires:
        raise InputError(f"the records have no column {DAM!r}, and a sire model's pedigree has no dams")
    dams = np.where(pedigree.dam >= len(pedigree.gamma), pedigree.ids[pedigree.dam.clip(0)], "")
    rows = pd.Index(pedigree.ids).get_indexer(records[model.id])
    return records.assign(**{DAM: np.append(dams, "")[rows]})


def with_known_dam(records: pd.DataFrame, columns: list[str], model: Model) -> np.ndarray:
    """Which records have a level of an effect that may name dams: an unknown dam is no level."""
    dams = [name for name in columns if name in (DAM, model.maternal)]
    return ~records[dams].fillna("").astype(str).isin(UNKNOWN_DAM).any(axis=1).to_numpy()


def _sorted_levels(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Codes and text labels. Labels are sorted, as numbers if they all are numbers."""
    codes, values = pd.factorize(column)
    if (codes < 0).any():
        raise InputError(f"column {column.name!r} has missing values")
    merged, labels = pd.factorize(values.astype(str), sort=True)
    numbers = pd.to_numeric(labels.to_numpy(), errors="coerce")
    order = np.arange(len(labels)) if np.isnan(numbers).any() else np.argsort(numbers, kind="stable")
    return np.argsort(order)[merged][codes], labels.to_numpy(object)[order]
