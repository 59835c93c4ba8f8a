"""BLUPF90's solutions, as the breeding values of the original identifiers."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.io.log import Log
from simlib.io.tables import values
from simlib.io.tables.columns import Layout, loose, read_columns
from simlib.io.tables.sheets import Sheet, open_sheet

_FEWEST = 8  # animals, among which EBV that do not go together say something
_LEAST_CORRELATION = 0.5  # of partial and whole EBV, for animals whose records both runs have
_LEAST_SLOPE = 0.5  # of EBV on parent averages, which is 1 in any BLUP
_IN_PEDIGREE = 0.9  # of an effect's levels, for it to be the animals'


class Numbering(NamedTuple):
    """The renaddNN.ped that gave the identifiers, the effect's number of levels, and the parent averages."""

    path: Path
    levels: int
    parent_average: pd.Series


class Wanted(NamedTuple):
    """The user's trait, effect and renaddNN.ped, and the animals of their pedigree."""

    trait: str | None = None
    effect: int | None = None
    renadd: Path | None = None
    animals: np.ndarray | None = None


def holds_solutions(sheet: Sheet) -> bool:
    return loose("".join(sheet.head[0][1])).startswith("traiteffectlevel")


def read_solutions(sheet: Sheet, wanted: Wanted, log: Log) -> tuple[pd.Series, Numbering | None]:
    """Rows of trait, effect, level and solution. In solutions.orig the identifier follows the level."""
    if len(sheet.head) < 2:
        raise InputError(f"{sheet.name} has a header but no solutions")
    is_original = "orig" in "".join(sheet.head[0][1]).lower()
    positions = {"trait": 0, "effect": 1, "level": 2 + is_original, "ebv": 3 + is_original}
    columns = read_columns(sheet, Layout(sheet.head[1], False, positions), Log())
    table = pd.DataFrame(
        {name: values.identifiers(columns[name]) for name in ("trait", "effect", "level")}, dtype=object
    )
    table["ebv"], trait = values.numbers(columns["ebv"]), wanted.trait or "1"
    if not trait.isdigit() and table["trait"].nunique() > 1:
        raise InputError(f"{sheet.name} has several traits; give the number of one with --trait")
    table = table[table["trait"] == (trait if trait.isdigit() else table["trait"].iloc[0])].dropna()
    effects = {effect: rows.set_index("level")["ebv"] for effect, rows in table.groupby("effect", sort=False)}
    if not effects or (wanted.effect and str(wanted.effect) not in effects):
        raise InputError(
            f"{sheet.name} has no solutions of trait {trait}" + f" for effect {wanted.effect}" * bool(effects)
        )
    beside = sorted(Path(sheet.name).parent.glob("renadd*.ped"))
    renadd = wanted.renadd or (beside[0] if len(beside) == 1 else None)
    numbered = re.match(r"renadd0*([0-9]+)", renadd.name.lower()) if renadd else None
    if number := str(wanted.effect or (numbered[1] if numbered else "")):
        effects = {effect: ebv for effect, ebv in effects.items() if effect == number}
    if is_original:
        effect = _animal_effect(sheet, effects, wanted.animals)
        log.notes.append(f"{sheet.name}: effect {effect}.")
        return effects[effect], None
    if renadd is None:
        raise InputError(
            f"{sheet.name} has renumbered animals; give its renaddNN.ped with --renadd, or solutions.orig"
        )
    return _renamed(sheet, effects, renadd, log)


def _animal_effect(sheet: Sheet, effects: dict[str, pd.Series], animals: np.ndarray | None) -> str:
    """The one with most levels. Plain numbers might be herds as well, unless the pedigree has them."""
    for effect in sorted(effects, key=lambda effect: -len(effects[effect])):
        levels = effects[effect].index
        if len(effects) == 1 or (animals is not None and levels.isin(animals).mean() >= _IN_PEDIGREE):
            return effect
        if animals is None:
            if levels.str.fullmatch(r"-?\d+").all():
                break
            return effect
    sizes = some([f"{effect} ({len(ebv):,} levels)" for effect, ebv in effects.items()], 12)
    raise InputError(
        f"which effect of {sheet.name} holds the animals? Say --effect: {sizes or 'none fits renaddNN.ped'}"
    )


def _renamed(
    sheet: Sheet, effects: dict[str, pd.Series], renadd: Path, log: Log
) -> tuple[pd.Series, Numbering]:
    key = open_sheet(renadd, "renumbered pedigree")
    columns = read_columns(key, Layout(key.head[0], False, {"level": 0, "sire": 1, "dam": 2, "id": 9}), log)
    level, sire, dam, ids = (pd.Index(values.identifiers(column), object) for column in columns.values())
    fitting = [
        effect for effect, ebv in effects.items() if level.isin(ebv.index).all() and ebv.index.is_unique
    ]
    if len(fitting) != 1 or level.has_duplicates:
        raise InputError(
            f"cannot tell which effect in {sheet.name} holds the {len(level):,} animals of {renadd}. "
            "The two must come from one run, and NN in renaddNN.ped must be the effect's number"
        )
    log.notes.append(f"{sheet.name}: effect {fitting[0]}, with identifiers from {renadd}.")
    ebv = effects[fitting[0]]
    own, of_sire, of_dam = (ebv.reindex(names).to_numpy() for names in (level, sire, dam))
    return pd.Series(own, ids), Numbering(renadd.resolve(), len(ebv), pd.Series((of_sire + of_dam) / 2, ids))


def refuse_other_numbering(
    ebv: tuple[pd.Series, pd.Series], numberings: list[Numbering | None], focal: np.ndarray
) -> None:
    """Each run of RENUMF90 numbers the animals anew, and overwrites the renaddNN.ped of the last."""
    keys = [numbering for numbering in numberings if numbering]
    if not keys:
        return
    others = pd.concat(ebv, axis=1, join="inner").drop(focal, errors="ignore")
    evidence = ""
    if len(keys) == 2 and keys[0].path == keys[1].path and keys[0].levels != keys[1].levels:
        evidence = f"they have {keys[0].levels:,} and {keys[1].levels:,} levels"
    elif len(others) >= _FEWEST and (correlation := others.corr().iloc[0, 1]) < _LEAST_CORRELATION:
        evidence = f"the EBV of the animals that are not focal correlate only {correlation:.2f}"
    elif len(keys) == 2:
        for animals in (focal, others.index):
            fits = [
                _follows_parents(own[animals], key.parent_average[animals])
                for own, key in zip(ebv, keys, strict=True)
            ]
            if fits[0] != fits[1]:
                evidence = f"the EBV of {'--whole' if fits[0] else '--partial'} do not follow their parents'"
    if evidence:
        named = " and ".join(dict.fromkeys(str(key.path) for key in keys))
        raise InputError(
            "--partial and --whole are not both numbered as in "
            f"{named}: {evidence}. "
            "Give each run's own renaddNN.ped with --renadd, partial first, or use OPTION origID and "
            "solutions.orig"
        )


def _follows_parents(ebv: pd.Series, parent_average: pd.Series) -> bool:
    """True unless the data show otherwise."""
    x, y = (part[parent_average.notna()].to_numpy() for part in (parent_average, ebv))
    if len(x) < _FEWEST or not np.ptp(x):
        return True
    x, y = x - x.mean(), y - y.mean()
    slope = x @ y / (x @ x)
    return bool(slope > _LEAST_SLOPE or slope + 4 * np.std(y - slope * x, ddof=2) / np.sqrt(x @ x) > 1)
