"""Which records are held out, and whose EBV are judged."""

import numpy as np
import pandas as pd

from simlib.commands.own_data.load import Inputs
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


def split_records(inputs: Inputs, start: object, focal: object) -> tuple[Split, pd.Series | None, str]:
    """The split; each recorded animal's first generation, year or date, if known; and the split in words."""
    model, records, column = inputs.model, inputs.dataset.records, inputs.split_column
    ids, whose = pd.Index(records[model.id], object), "sires" if model.sire_model else "animals"
    held_out, born, parts = np.zeros(len(ids), bool), None, []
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
    for name in model.trait_names:
        if (left := records[name][~held_out].dropna()).nunique() < 2:
            raise InputError(f"{name} does not vary among the {len(left):,} records left in the partial data")
    for name, labels in inputs.dataset.categories.items():
        if lost := [label for k, label in enumerate(labels) if not (records[name][~held_out] == k).any()]:
            raise InputError(
                f"category {lost[0]} of {name} is only in the held-out records; merge it or split elsewhere"
            )
    which = ", and those ".join(parts)
    words = f"The partial data leave out {held_out.sum():,} of {len(ids):,} records: those {which}."
    return Split(held_out, animals), born, f"{words} The focal animals are {who}."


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
