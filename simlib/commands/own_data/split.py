"""Which records are held out, and whose EBV are judged."""

import numpy as np
import pandas as pd

from simlib.commands.own_data.load import Inputs
from simlib.commands.own_data.verb_options import ValidateOptions
from simlib.errors import InputError
from simlib.io.log import Log
from simlib.io.solutions import read_animals
from simlib.io.tables import values
from simlib.io.tables.sheets import Source
from simlib.models.design import animals_of
from simlib.validation.evaluation import FEWEST_FOCAL, Split


def listed_animals(focal: object, log: Log, id: str, known: np.ndarray) -> np.ndarray:
    """The focal animals of a file, a data frame or a Python list."""
    source: Source
    if isinstance(focal, str | pd.DataFrame) or hasattr(focal, "__fspath__"):
        source = focal  # type: ignore[assignment]
    else:
        source = pd.DataFrame({"id": list(focal)})  # type: ignore[call-overload]
    return read_animals(source, log, id, pd.Index(known, object))


def split_records(inputs: Inputs, options: ValidateOptions) -> tuple[Split, pd.Series | None, str]:
    """The split; each recorded animal's first generation, year or date, if known; and the split in words."""
    model, records, column = inputs.model, inputs.dataset.records, inputs.split_column
    ids, whose = pd.Index(records[model.id], object), "sires" if model.sire_model else "animals"
    if options.folds is not None:
        split = _folds(inputs, options.folds, options.fold_by)
        how = "at random" if options.fold_by is None else f"by {options.fold_by}"
        words = f"The {len(split.focal):,} recorded {whose} are dealt {how} into {options.folds} folds."
        return _checked(inputs, split), None, f"{words} Each fold is judged by EBV that lack its records."
    held_out, born, parts, start, focal = np.zeros(len(ids), bool), None, [], options.from_, options.focal
    if options.split_by is not None and column is None:
        raise InputError(f"the records have no column {options.split_by!r}")
    if column is not None:
        times, held_out = values.times(column, str(start))
        born = pd.Series(times, ids, name=column.name).groupby(level=0, sort=False).min()
        parts.append(f"with {column.name} from {start} on")
        if held_out.all() or not held_out.any():
            first, last = (column.values[column.codes[row]] for row in (times.argmin(), times.argmax()))
            raise InputError(
                f"--from {start} leaves no record on one side: {column.name} runs from {first} to {last}"
            )
    if focal is not None:
        animals = listed_animals(focal, inputs.log, model.id, animals_of(inputs.dataset, model).ids)
        if not (model.sire_model and column is not None):  # a sire's records are his offspring's, not his own
            held_out = held_out | ids.isin(animals)
            parts.append(f"of the listed {whose}")
        who = f"the {len(animals):,} listed {whose}"
    else:
        animals, who = _animals_of_late_records(ids, held_out, model.sire_model)

    if not held_out.any():
        raise InputError(
            f"no record is held out: the listed {whose} have none. "
            "To judge them by their relatives' later records, add --split-by and --from"
        )
    which = ", and those ".join(parts)
    words = f"The partial data leave out {held_out.sum():,} of {len(ids):,} records: those {which}."
    return _checked(inputs, Split(held_out, animals)), born, f"{words} The focal animals are {who}."


def same_split(first: Inputs, split: Split, second: Inputs) -> Split:
    """The folds for a second model, which may have more or fewer of the file's records."""
    animals, theirs = first.dataset.records[first.model.id], second.dataset.records[second.model.id]
    folds = pd.Series(split.fold_of_records, first.lines).reindex(second.lines)
    # A record that the first model lacks goes with its animal.
    by_animal = pd.Series(split.fold_of_records).groupby(animals.to_numpy()).min()
    folds = folds.fillna(pd.Series(theirs.map(by_animal).to_numpy(), second.lines)).fillna(-1).to_numpy(int)
    return _checked(second, Split(folds >= 0, split.focal, folds))


def _folds(inputs: Inputs, count: int, by: str | None) -> Split:
    """All records of an animal share its fold, or they would give its held-out ones away."""
    animals, ids = pd.factorize(inputs.dataset.records[inputs.model.id])
    ids, units = np.asarray(ids, object), np.arange(len(ids))
    if (column := inputs.split_column) is not None:
        levels = values.levels(column, ())[np.unique(animals, return_index=True)[1]]
        units = np.where(levels == "", -1 - units, pd.factorize(levels)[0])
    elif by is not None:
        pedigree = animals_of(inputs.dataset, inputs.model)
        if not pedigree.relates_animals:
            raise InputError(f"--fold-by {by} needs a column of that name, or a pedigree with known parents")
        parents = np.column_stack([pedigree.sire, pedigree.dam])[pd.Index(pedigree.ids).get_indexer(ids)]
        parents = parents[:, {"sire": [0], "dam": [1], "family": [0, 1]}[by]]
        families = np.unique(parents, axis=0, return_inverse=True)[1]
        units = np.where((parents < len(pedigree.gamma)).all(axis=1), -1 - units, families)
    units = pd.factorize(units)[0]
    if (sizes := np.bincount(units[animals])).size < count:
        raise InputError(f"--folds {count} is more than the {len(sizes)} levels of {by or inputs.model.id}")
    # The largest go first, each to the fold that is then smallest.
    order = np.random.default_rng(inputs.model.seed).permutation(len(sizes))
    fold, filled = np.empty(len(sizes), int), np.zeros(count, int)
    for unit in order[np.argsort(-sizes[order], kind="stable")]:
        fold[unit] = filled.argmin()
        filled[fold[unit]] += sizes[unit]
    return Split(np.ones(len(animals), bool), ids, fold[units[animals]])


def _checked(inputs: Inputs, split: Split) -> Split:
    records = inputs.dataset.records
    for held_out in split.parts:
        for name in inputs.model.trait_names:
            if (left := records[name][~held_out].dropna()).nunique() < 2:
                raise InputError(
                    f"{name} does not vary among the {len(left):,} records left in the partial data"
                )
        for name, labels in inputs.dataset.categories.items():
            if lost := [label for k, label in enumerate(labels) if not (records[name][~held_out] == k).any()]:
                raise InputError(
                    f"category {lost[0]} of {name} is only in the held-out records; "
                    "merge it or split elsewhere"
                )
    return split


def _animals_of_late_records(ids: pd.Index, held_out: np.ndarray, sire_model: bool) -> tuple[np.ndarray, str]:
    """The data are cut as they stood on that day, so earlier records stay in whoever they belong to."""
    late = ids[held_out].unique()
    proven = late.isin(ids[~held_out])
    count = int(proven.sum())
    if sire_model:
        return (
            late.to_numpy(),
            f"the {len(late):,} sires of those records, {count:,} of whom have earlier offspring too",
        )
    if len(late) - count < FEWEST_FOCAL <= count:
        return (
            late.to_numpy(),
            f"the {len(late):,} animals with such records; {count:,} have earlier ones too, which stay in",
        )
    others = f"; {count:,} others keep their earlier records and are not focal" if count else ""
    return late[~proven].to_numpy(), f"the {len(late) - count:,} animals that have no other record{others}"
