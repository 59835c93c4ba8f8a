"""Read a pedigree in any row or column order, and put parents first."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.genetics.pedigree import Pedigree
from simlib.io.log import Log
from simlib.io.tables import values
from simlib.io.tables.columns import Column, first_row, headings, is_animal_column, loose, read_columns, stem
from simlib.io.tables.sheets import Row, Sheet, Source, open_sheet

_ROLES = {
    "sire": {"sire", "father", "pat", "paternal", "vater", "père", "pere", "padre", "pai", "parent1"},
    "dam": {"dam", "mother", "mat", "maternal", "mutter", "mère", "mere", "madre", "mãe", "parent2"},
    "mgs": {"mgs", "mgsire", "maternalgrandsire", "maternalgrandfather", "damsire", "sireofdam"},
}
# These name parents only as a pair: "cow" or "ram" alone may head the animals.
_PAIRS = [
    ("ram", "ewe"), ("tup", "ewe"), ("boar", "sow"), ("bull", "cow"), ("stallion", "mare"), ("buck", "doe"),
    ("cock", "hen"), ("rooster", "hen"), ("dad", "mum"), ("dad", "mom"), ("s", "d"), ("male", "female"),
]  # fmt: skip
_SEXES = {"m", "f", "male", "female"}
_NO_PARENT = re.compile(r"sex|gender|gen|generation|year|yob|born|birth.*|dob|breed|line|herd")
_UNKNOWN = re.compile(r"0+([.,]0+)?|unknown|unk|none|missing", re.IGNORECASE)


def read_pedigree(
    source: Source,
    log: Log,
    id: str = "id",
    missing: Sequence[str] = (),
    groups: Sequence[str] = (),
    maternal_grandsires: bool = False,
    renumbered: bool = False,
    possible_groups: Sequence[str] = (),
) -> Pedigree:
    """A file that has parents first keeps its order; parents without a row go in front of it.

    `groups` are parent codes that stand for unknown-parent groups; negative codes need no listing.
    `possible_groups` are such codes that the file need not use.
    RENUMF90's renaddNN.ped is read with its original identifiers, unless the records are `renumbered` too.
    """
    sheet = open_sheet(source, "pedigree", lambda sheet: named_layout(sheet, id) is not None)
    top, has_header, positions = named_layout(sheet, id) or _plain_layout(sheet)
    if "mgs" in positions:
        positions["dam"], maternal_grandsires = positions.pop("mgs"), True
    renadd = not has_header and len(top[1]) == 10 and Path(sheet.name).name.lower().startswith("renadd")
    if not has_header and (renadd or len(top[1]) == 4):
        positions["last"] = len(top[1]) - 1
    columns, _ = read_columns(sheet, top, has_header, positions, log)
    animals, sires, dams = (
        _names(columns[role], missing)
        if role in columns
        else np.full(len(columns["animal"].codes), "", object)
        for role in ("animal", "sire", "dam")
    )
    for role, parents in (("sire", sires), ("dam", dams)):
        _refuse_sexes(columns.get(role), parents, animals)
    if "last" in columns:
        last = values.identifiers(columns["last"])
        groups = [*groups, *_numbered_groups(animals, sires, dams, None if renadd else last)]
        if renadd and not renumbered:
            original = dict(zip(animals, last, strict=True)) | {code: f"-{code}" for code in groups}
            animals, sires, dams = (
                np.array([original.get(a, a) for a in c], object) for c in (animals, sires, dams)
            )
            groups = [original[code] for code in groups]
            log.notes.append(f"{sheet.name}: animals are named by the original identifiers in column 10.")
    groups = [*groups, *(code for code in possible_groups if code in sires or code in dams)]
    rows = _distinct_rows(columns["animal"], animals, sires, dams, log)
    return _link(sheet.name, animals[rows], sires[rows], dams[rows], groups, maternal_grandsires, log)


def refuse_misspelt(strangers: np.ndarray, known: np.ndarray, where: str, log: Log) -> None:
    """Stop if animals that have no pedigree row look like others that do.

    007 is not 7, so one or two such pairs only get a warning; more mean that a spreadsheet took the zeros.
    """
    if not len(strangers):
        return
    wanted = {values.spelling(name).lstrip("0"): name for name in strangers}
    pairs = [(wanted[key], name) for name in known if (key := values.spelling(name).lstrip("0")) in wanted]
    listed = some([f"{stranger!r} and {name!r}" for stranger, name in pairs], 3)
    if len(pairs) > 2 or any(stranger.lstrip("0") != name.lstrip("0") for stranger, name in pairs):
        raise InputError(
            f"{where}: some identifiers differ from the pedigree's only in case, zeros or number format: "
            f"{listed}. Spell them alike or, if they are different animals, give each a pedigree row"
        )
    if pairs:
        log.warnings.append(f"{where}: {listed} are taken as different animals.")


def named_layout(sheet: Sheet, id: str) -> tuple[Row, bool, dict[str, int]] | None:
    for number, cells in headings(sheet):
        if len(cells) == sheet.width and "0" in cells[1:3]:
            break  # a founder: below here, Sire and Dam are animals
        stems = [stem(cell) for cell in cells]
        found = {
            role: k for role, names in _ROLES.items() for k in range(len(cells))[::-1] if stems[k] in names
        }
        for pair in _PAIRS if not found else ():
            if set(pair) <= set(stems[1:]):
                found = {"sire": stems.index(pair[0], 1), "dam": stems.index(pair[1], 1)}
        free = [k for k, cell in enumerate(cells) if k not in found.values() and cell]
        animal = [k for k in free if loose(cells[k]) == loose(id)] or [
            k for k in free if is_animal_column(cells[k])
        ]
        if len(found) + bool(animal) < 2 or len(cells) < sheet.width - 1:
            continue
        if "dam" in found:
            found.pop("mgs", None)
        if animal:
            # "No" or "Name" may not be the identifier: prefer a plain word, then the sire's neighbour.
            vague = {k: stems[k] == "" and loose(cells[k]) != "id" for k in animal}
            found["animal"] = min((vague[k], vague[k] * abs(k - found.get("sire", 0)), k) for k in animal)[-1]
        elif found.get("sire") == 0 and 1 in free:  # a sire model's pedigree: sire, his sire, his dam
            found |= {"animal": 0, "sire": 1}
        elif free or not cells[0]:
            found["animal"] = free[0] if free and (cells[0] or free[0] < found.get("sire", 0)) else 0
        else:
            raise InputError(f"{sheet.place(number)} names no animal column: {some(cells)}")
        free = [k for k in free if k < 3 and k not in found.values() and not _NO_PARENT.fullmatch(stems[k])]
        for role in ("sire", "dam"):
            if role not in found and free and not (role == "dam" and "mgs" in found):
                found[role] = free.pop(0)
        if len(found) < 3 <= sum(map(bool, cells)):
            raise InputError(
                f"{sheet.place(number)} ({some(cells, 10)}) must name an animal, a sire and a dam column"
            )
        return (number, cells), True, found
    return None


def _plain_layout(sheet: Sheet) -> tuple[Row, bool, dict[str, int]]:
    number, cells = top = first_row(sheet)
    first = int(sheet.name.lower().endswith(".fam"))
    if len(cells) < first + 3:
        raise InputError(
            f"{sheet.place(number)} ({some(cells)}): a pedigree needs animal, sire and dam columns"
        )
    names = cells[first : first + 3]
    below = [row[first] for n, row in sheet.head if n > number and len(row) > first]
    worded = not any(
        re.search(r"\d", name) or name.lower() in values.BLANKS or _UNKNOWN.fullmatch(name) for name in names
    )
    has_header = (
        worded and (is_animal_column(names[0]) or all(re.search(r"\d", name) for name in below))
    ) or all(re.fullmatch(rf"(v|x|col|column){k}", loose(name)) for k, name in enumerate(names, 1))
    if has_header and any(_NO_PARENT.fullmatch(stem(name)) for name in names[1:]):
        raise InputError(
            f"{sheet.place(number)} ({some(cells, 10)}): the second and third columns would be read as the "
            "parents, but their headings say otherwise. Head the parents' columns sire and dam"
        )
    return top, has_header, {"animal": first, "sire": first + 1, "dam": first + 2}


def _refuse_sexes(column: Column | None, parents: np.ndarray, animals: np.ndarray) -> None:
    named = pd.unique(parents[parents != ""])
    if (
        column
        and len(named) > 1
        and {name.lower() for name in named} <= _SEXES
        and not np.isin(named, animals).any()
    ):
        raise InputError(
            f"{column.sheet.name}: the column of {column.name}s holds {some(named)}, which are sexes. "
            "Put animal, sire and dam first, or head their columns so"
        )


def _names(column: Column, missing: Sequence[str]) -> np.ndarray:
    """Identifiers, with "" for every way of writing an unknown parent."""
    codes, names = pd.factorize(values.identifiers(column))
    declared = set(values.beyond_traits(missing))
    names[[name in declared or _UNKNOWN.fullmatch(name) is not None for name in names]] = ""
    return names[codes]


def _numbered_groups(
    animals: np.ndarray, sires: np.ndarray, dams: np.ndarray, code: np.ndarray | None
) -> list[str]:
    """BLUPF90 numbers groups after the animals, and its fourth column is 3 less the real parents."""
    index = pd.Index(pd.unique(animals))
    known = [index.get_indexer(parents) >= 0 for parents in (sires, dams)]
    if code is not None and (code != (3 - np.sum(known, axis=0)).astype(str)).any():
        return []
    return [name for name in pd.unique(np.concatenate([sires[~known[0]], dams[~known[1]]])) if name]


def _distinct_rows(
    column: Column, animals: np.ndarray, sires: np.ndarray, dams: np.ndarray, log: Log
) -> np.ndarray:
    unnamed = animals == ""
    for row in np.flatnonzero(unnamed & ((sires != "") | (dams != ""))):
        column.refuse(column.codes[row], "has parents, but it means unknown and cannot name an animal")
    if unnamed.all():
        raise InputError(f"{column.sheet.name} names no animal")
    codes = pd.factorize(animals)[0]
    first = np.unique(codes, return_index=True)[1][codes]
    for row in np.flatnonzero((sires != sires[first]) | (dams != dams[first])):
        sets = [
            f"{sires[k] or 'unknown'} x {dams[k] or 'unknown'} ({column.sheet.unit} {column.numbers[k]})"
            for k in (first[row], row)
        ]
        raise InputError(
            f"{column.sheet.name}: animal {animals[row]} has two sets of parents: {' and '.join(sets)}"
        )
    copies = (first != np.arange(len(first))) & ~unnamed
    places = [f"{column.sheet.unit} {number}" for number in column.numbers[copies]]
    log.found("pedigree row", animals[copies], "dropped", "an exact copy of an earlier row", places)
    return ~copies & ~unnamed


def _link(
    name: str,
    animals: np.ndarray,
    sires: np.ndarray,
    dams: np.ndarray,
    listed: Sequence[str],
    grandsires: bool,
    log: Log,
) -> Pedigree:
    codes, names = pd.factorize(np.concatenate([animals, np.column_stack([sires, dams]).ravel()]))
    absent = names[len(animals) :]
    if wrong := [code for code in listed if code not in absent]:
        raise InputError(f"{name}: the group {some(wrong)} is not a parent code, or has a row of its own")
    negative = [code for code in absent if re.fullmatch(r"-[0-9]{1,18}", code) and code not in listed]
    groups = [*dict.fromkeys(listed), *sorted(negative, key=int, reverse=True)]
    real = ~pd.Index(absent, object).isin(["", *groups])
    founders = absent[real]
    if len(negative) == len(groups) == 1 and "" not in absent:
        log.notes.append(f"{name}: {groups.pop()} is taken to mean an unknown parent.")
    elif groups:
        log.notes.append(f"{name}: the unknown-parent groups are {some(groups, 10)}.")
    refuse_misspelt(founders, animals, name, log)
    log.found("animal", founders, "added as a founder", "parent without a pedigree row")

    ids = np.concatenate([founders, animals])
    links = np.full((len(ids), 2), -1)
    group = pd.Index(groups, object).get_indexer(absent)  # -1 for an unknown parent
    rows = np.where(real, real.cumsum() - 1, np.where(group >= 0, -2 - group, -1))
    rows = np.concatenate([np.arange(len(founders), len(ids)), rows])
    links[len(founders) :] = rows[codes[len(animals) :]].reshape(-1, 2)
    if (links >= np.arange(len(ids))[:, None]).any():
        order = _parents_first(name, ids, links)
        ids, links = ids[order], np.where(links >= 0, np.argsort(order)[np.maximum(links, 0)], links)[order]
    both = np.intersect1d(links[:, 0], links[:, 1])
    if not grandsires and (both >= 0).any():
        log.warnings.append(
            f"{name}: used both as sire and as dam: {some(ids[both[both >= 0]])}. "
            "If the third column holds maternal grandsires, say --maternal-grandsires."
        )
    return Pedigree(ids, links[:, 0], links[:, 1], tuple(groups), grandsires)


def _parents_first(name: str, ids: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Depth first, so that each animal moves up only as far as its offspring require."""
    sires, dams = links.T.tolist()
    state, order = bytearray(len(ids)), []  # 1: its ancestors are being placed; 2: placed
    for start in range(len(ids)):
        path = [] if state[start] else [start]
        while path:
            animal = path[-1]
            state[animal] = 1
            for parent in (sires[animal], dams[animal]):
                if parent >= 0 and state[parent] == 1:
                    loop = ids[[*path[path.index(parent) :], parent]]
                    raise InputError(
                        f"{name} has a loop: animal {ids[parent]} is its own ancestor. "
                        f"Each of these is the offspring of the next: {some(loop, 20)}"
                    )
                if parent >= 0 and not state[parent]:
                    path.append(parent)
                    break
            else:
                state[animal] = 2
                order.append(path.pop())
    return np.array(order)
