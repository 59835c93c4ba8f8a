"""Read a pedigree in any row or column order, and put parents first."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.genetics.pedigree import Pedigree, parents_first
from simlib.io import pedigree_columns
from simlib.io.log import Log
from simlib.io.pedigree_columns import NAME_THEM, ROLES, UNKNOWN, PedigreeColumns, shape
from simlib.io.tables import values
from simlib.io.tables.columns import Column, Layout, matching, ragged, read_columns, skip
from simlib.io.tables.sheets import Row, Source, open_sheet

_MANY = 3  # offspring, from which a code that is both their parents is no selfed animal by accident
_PLACEHOLDER = re.compile(r"9{4,}|u{3,}|x{3,}", re.IGNORECASE)


@dataclass(frozen=True)
class PedigreeFormat:
    """What the user, or the other files, say of a pedigree.

    Attributes
    ----------
    groups, possible_groups
        Parent codes that stand for unknown-parent groups, and such codes that the file need not use.
        Negative codes need no listing.
    renumbered
        Whether the records have RENUMF90's numbers. Otherwise its renaddNN.ped gives original identifiers.
    known
        Identifiers that are animals for certain.
    """

    id: str = "id"
    columns: PedigreeColumns = field(default_factory=dict)
    missing: Sequence[str] = ()
    groups: Sequence[str] = ()
    possible_groups: Sequence[str] = ()
    maternal_grandsires: bool = False
    renumbered: bool = False
    known: Sequence[str] | np.ndarray = ()


class PedigreeFile(NamedTuple):
    """The pedigree, whether its parents' columns were named, and the foster dam of those that have one."""

    pedigree: Pedigree
    is_named: bool
    fosters: pd.Series


class _Rows:
    """Each row's animal, sire and dam, as `codes` into `names`. Code 0 is the blank name of an unknown."""

    def __init__(self, columns: dict[str, Column]) -> None:
        self.column, self.sheet = columns["animal"], columns["animal"].sheet
        parts = [values.distinct_identifiers(columns[role]) if role in columns else [""] for role in ROLES]
        codes, self.names = pd.factorize(np.concatenate([[""], *parts], dtype=object))
        own = np.split(codes, np.cumsum([1, *map(len, parts)]))[1:]
        blank = np.zeros_like(self.column.codes)
        self.codes = np.column_stack(
            [own[k][columns[r].codes] if r in columns else blank for k, r in enumerate(ROLES)]
        )
        self.numbers = self.column.numbers
        self.make_unknown(matching(self.names.tolist(), UNKNOWN))

    @property
    def has_row(self) -> np.ndarray:
        """For each name."""
        return np.bincount(self.codes[:, 0], minlength=len(self.names)).astype(bool) & (self.names != "")

    @property
    def rowless(self) -> np.ndarray:
        """The codes of the parents that have no row, in the order in which they first appear."""
        parents = pd.unique(self.codes[:, 1:].ravel())
        return parents[~self.has_row[parents] & (parents > 0)]

    def make_unknown(self, codes: np.ndarray | list[int]) -> None:
        self.codes[np.isin(self.codes, codes)] = 0

    def keep(self, rows: np.ndarray) -> None:
        self.codes, self.numbers = self.codes[rows], self.numbers[rows]

    def row(self, k: int | np.integer) -> Row:
        return int(self.numbers[k]), list(self.names[self.codes[k]])


def read_pedigree(source: Source, log: Log, format: PedigreeFormat | None = None) -> PedigreeFile:
    """A file that has parents first keeps its order; parents without a row go in front of it."""
    format = format or PedigreeFormat()
    sheet = open_sheet(
        source, "pedigree", lambda s: pedigree_columns.named_layout(s, format.id, format.columns)
    )
    layout = pedigree_columns.layout_of(sheet, format.id, format.columns)
    (_, top), has_header, positions = layout
    grandsires = format.maternal_grandsires or "mgs" in positions
    if "mgs" in positions:
        positions["dam"] = positions.pop("mgs")
    renadd = not has_header and len(top) == 10 and Path(sheet.name).name.lower().startswith("renadd")
    if not has_header and (renadd or len(top) == 4) and len(top) - 1 not in positions.values():
        positions["last"] = len(top) - 1
    short: list[Row] = []
    columns = read_columns(sheet, layout, log, short)
    rows, guessed = _Rows(columns), pedigree_columns.guessed_roles(layout, format.columns)
    for k, role in ((1, "sire"), (2, "dam")):
        if role in columns:
            parents, is_doubtful = pd.unique(rows.codes[:, k]), role in guessed and len(top) > 3
            pedigree_columns.refuse_other_content(
                columns[role], rows.names[parents], rows.has_row[parents], is_doubtful
            )
    if has_header and guessed:
        headings = [top[positions[role]] for role in ROLES if role in positions]
        if headings[0] in format.known:
            raise InputError(
                f"{sheet.place(layout.top[0])} may be a header, or the row of {headings[0]}. "
                "Head the columns id, sire and dam"
            )
        log.notes.append(f"{sheet.name}: {some(headings)} are taken as the headings of animal, sire and dam.")
    _apply_missing(rows, format.missing)
    _check_short_rows(rows, short, layout, log)
    groups = list(format.groups)
    if "last" in columns:
        last = values.identifiers(columns["last"])
        numbered = list(rows.names[rows.rowless]) if renadd or _counts_parents(rows, last, groups) else []
        if renadd and not format.renumbered:
            rows.names[rows.rowless] = numbered = [f"-{code}" for code in numbered]
            rows.names[rows.codes[:, 0]] = last
            if (twice := pd.Index(last).duplicated() | (last == "")).any():
                columns["last"].refuse(columns["last"].codes[twice.argmax()], "does not name one animal")
            log.notes.append(f"{sheet.name}: animals are named by the original identifiers in column 10.")
        groups += numbered
    fosters = pd.Series(dtype=object)
    if "foster" in columns:
        fosters = pd.Series(values.identifiers(columns["foster"]), rows.names[rows.codes[:, 0]], object)
        fosters = fosters[
            ~fosters.str.fullmatch(f"{UNKNOWN}|-\\d+|", case=False) & ~fosters.index.duplicated()
        ]
    _skip_text(rows, format.known, not has_header and bool(guessed), log)
    _drop_copies(rows, log)
    groups += [name for name in format.possible_groups if name in rows.names[rows.rowless]]
    _refuse_placeholders(rows, groups, format.known, grandsires)
    return PedigreeFile(_link(rows, groups, grandsires, log), not guessed, fosters)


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


def _apply_missing(rows: _Rows, missing: Sequence[str]) -> None:
    """A code such as 9 or 99 may also be a real animal's number. Then that animal has a row."""
    everywhere = values.beyond_traits(missing)
    for name in missing:
        for code in np.intersect1d(np.flatnonzero(rows.names == name), rows.codes):
            if name not in everywhere and rows.has_row[code]:
                continue
            if name not in everywhere and len(name) < 3 and name.isdigit() and len(rows.rowless) > 1:
                raise InputError(
                    f"{rows.sheet.name}: the parent {name} has no row, and --missing has that code. "
                    "If it is an "
                    "animal, give it a row; if it means unknown, write 0"
                )
            rows.make_unknown([code])


def _check_short_rows(rows: _Rows, short: list[Row], layout: Layout, log: Log) -> None:
    """The cell that a row lacks might have been a parent. Then the next one stands in its place."""
    if not short:
        return
    is_short = np.isin(rows.numbers, [number for number, _ in short])
    is_sure = rows.has_row
    is_sure[0] = is_sure[rows.codes[~is_short]] = True
    for k in np.flatnonzero(~is_sure[rows.codes[is_short]].all(axis=1)):
        raise ragged(rows.sheet, short[k], layout.top)
    places = some(rows.numbers[is_short])
    log.warnings.append(
        f"{rows.sheet.name}: {rows.sheet.unit} {places} lacks a cell, taken to be none of the parents."
    )


def _counts_parents(rows: _Rows, last: np.ndarray, listed: list[str]) -> bool:
    """Whether the fourth column is BLUPF90's, by which a parent without a row is a group.

    It is 3 less the real parents or, with inbreeding, 1000 over the share of Mendelian variance.
    """
    code = pd.to_numeric(pd.Series(last), errors="coerce").to_numpy()
    stated = np.where(code >= 1000, np.searchsorted([1333, 2000], code, "right"), 3 - code)
    fits = stated == rows.has_row[rows.codes[:, 1:]].sum(axis=1)
    in_question = [k for k in rows.rowless if rows.names[k] not in listed and rows.names[k][0] != "-"]
    is_telling = np.isin(rows.codes[:, 1:], in_question).any(axis=1)
    if not is_telling.any() or fits.mean() < 0.75 or fits[is_telling].mean() <= 0.5:
        return False
    for k in np.flatnonzero(~fits):
        raise InputError(
            f"{rows.sheet.place(rows.numbers[k])} (animal {rows.names[rows.codes[k, 0]]}): "
            f"column 4 is {last[k]!r}, "
            "but in most rows it counts the real parents as BLUPF90 does, which would make "
            f"{some(rows.names[in_question])} "
            "unknown-parent groups. Mend that row, name the groups with --groups, or remove the column"
        )
    return True


def _skip_text(rows: _Rows, known: Sequence[str] | np.ndarray, may_be_header: bool, log: Log) -> None:
    """Leave out a comment or a heading that has as many cells as a row. Nothing else refers to such a row."""
    is_lone = np.bincount(rows.codes.ravel(), minlength=len(rows.names)) == 1
    lone = np.flatnonzero((is_lone[rows.codes] | (rows.codes == 0)).all(axis=1) & (rows.codes[:, 0] > 0))
    lone = lone[matching(rows.names[rows.codes[lone, 0]].tolist(), r"[^\d\0]+|[^\0]* [^\0]* [^\0]*")]
    lone = lone[~np.any([pd.Index(rows.names[rows.codes[lone, k]]).isin(known) for k in range(3)], axis=0)]
    others = np.delete(rows.codes[:, 0], lone)
    shapes = set(map(shape, rows.names[others[:: 1 + len(others) // 1000]]))
    is_kept = np.ones(len(rows.codes), bool)
    for k in lone if shapes else ():
        number, cells = rows.row(k)
        if shape(cells[0]) not in shapes and (all(cells) or " " in cells[0]):
            skip(rows.sheet, (number, cells), "text that names no animal", log)
            is_kept[k] = False
        elif k == 0 and may_be_header and all(cells) and not re.search(r"\d", "".join(cells)):
            raise InputError(
                f"{rows.sheet.place(number)} ({some(cells)}) may be a header or an animal: none of its names "
                f"appears anywhere else. Head the columns id, sire and dam. Or: {NAME_THEM}"
            )
    rows.keep(is_kept)


def _drop_copies(rows: _Rows, log: Log) -> None:
    animals, unit = rows.codes[:, 0], rows.sheet.unit
    for k in np.flatnonzero((animals == 0) & rows.codes.any(axis=1)):
        cell = rows.column.codes[np.searchsorted(rows.column.numbers, rows.numbers[k])]
        rows.column.refuse(cell, "has parents, but it means unknown and cannot name an animal")
    if not animals.any():
        raise InputError(f"{rows.sheet.name} names no animal")
    first = np.empty(len(rows.names), int)
    first[animals[::-1]] = np.arange(len(animals))[::-1]
    first = first[animals]
    for k in np.flatnonzero((rows.codes != rows.codes[first]).any(axis=1)):
        sets = [
            f"{s or 'unknown'} x {d or 'unknown'} ({unit} {n})"
            for n, (_, s, d) in map(rows.row, (first[k], k))
        ]
        raise InputError(
            f"{rows.sheet.name}: animal {rows.names[animals[k]]} has two sets of parents: "
            f"{' and '.join(sets)}"
        )
    copies = (first != np.arange(len(first))) & (animals > 0)
    for dropped, reason in ((copies, "an exact copy of an earlier row"), (animals == 0, "no animal")):
        places = [f"{unit} {number}" for number in rows.numbers[dropped]]
        log.found("pedigree row", rows.names[animals[dropped]], "dropped", reason, places)
    rows.keep(~copies & (animals > 0))


def _refuse_placeholders(
    rows: _Rows, groups: list[str], known: Sequence[str] | np.ndarray, grandsires: bool
) -> None:
    """Taken for an animal, a code for unknown parents would make all its offspring sibs."""
    _, sire, dam = rows.codes.T
    selfed, as_sire, as_dam = (
        np.bincount(c, minlength=len(rows.names)) for c in (sire[sire == dam], sire, dam)
    )
    rowless = rows.rowless
    for code in rowless[(as_sire + as_dam)[rowless] >= _MANY]:
        name, is_both = rows.names[code], as_sire[code] and as_dam[code] and not grandsires
        if selfed[code] >= _MANY:
            evidence = f"is both parents of {selfed[code]:,} animals"
        elif (is_both or len(rowless) == 1) and _PLACEHOLDER.fullmatch(name):
            evidence = f"is a parent {as_sire[code] + as_dam[code]:,} times"
        else:
            continue
        if name not in groups and name not in known and not re.fullmatch(r"-\d+", name):
            raise InputError(
                f"{rows.sheet.name}: {name} has no row, and {evidence}. "
                "If it is a base population, say --groups "
                f"{name}; if it means unknown, say --missing {name}; if it is an animal, give it a row"
            )


def _link(rows: _Rows, listed: list[str], grandsires: bool, log: Log) -> Pedigree:
    name, rowless = rows.sheet.name, rows.rowless
    absent, animals = rows.names[rowless], rows.names[rows.codes[:, 0]]
    if wrong := [code for code in listed if code not in absent]:
        raise InputError(f"{name}: the group {some(wrong)} is not a parent code, or has a row of its own")
    negative = [code for code in absent[matching(absent.tolist(), "-[0-9]{1,18}")] if code not in listed]
    groups = [*dict.fromkeys(listed), *sorted(negative, key=int, reverse=True)]
    is_real = ~pd.Index(absent, object).isin(groups)
    if len(negative) == len(groups) == 1 and rows.codes.all():
        log.notes.append(f"{name}: {groups.pop()} is taken to mean an unknown parent.")
    elif groups:
        log.notes.append(f"{name}: the unknown-parent groups are {some(groups, 10)}.")
    founders = absent[is_real]
    refuse_misspelt(founders, animals, name, log)
    log.found("animal", founders, "added as a founder", "parent without a pedigree row")

    ids, place = np.concatenate([founders, animals]), np.full(len(rows.names), -1)
    group = pd.Index(groups, object).get_indexer(absent)
    place[rowless] = np.where(group >= 0, -2 - group, -1)
    place[np.concatenate([rowless[is_real], rows.codes[:, 0]])] = np.arange(len(ids))
    links = np.vstack([np.full((len(founders), 2), -1), place[rows.codes[:, 1:]]])
    if (links >= np.arange(len(ids))[:, None]).any():
        order, loop = parents_first(links)
        if len(loop):
            raise InputError(
                f"{name} has a loop: animal {ids[loop[0]]} is its own ancestor. "
                f"Each of these is the offspring of the next: {some(ids[loop], 20)}"
            )
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order))
        ids, links = ids[order], np.where(links >= 0, rank[np.maximum(links, 0)], links)[order]
    is_sire, is_dam = (np.bincount(side[side >= 0], minlength=len(ids)) > 0 for side in links.T)
    if not grandsires and (is_sire & is_dam).any():
        log.warnings.append(
            f"{name}: used both as sire and as dam: {some(ids[is_sire & is_dam])}. If the third column holds "
            "maternal grandsires, say --maternal-grandsires; for a code that means unknown, say --missing."
        )
    return Pedigree(ids, links[:, 0], links[:, 1], tuple(groups), grandsires)
