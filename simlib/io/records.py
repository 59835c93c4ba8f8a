"""Read the records that a model needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.io.log import Log
from simlib.io.tables import values
from simlib.io.tables.columns import (
    NUMBER,
    Column,
    Layout,
    find_column,
    find_header,
    first_row,
    headings,
    is_integer,
    is_position,
    loose,
    read_columns,
)
from simlib.io.tables.sheets import Sheet, Source, open_sheet
from simlib.models.coding import UNKNOWN_DAM
from simlib.models.spec import DAM, Model

# As the `extra` column, these are the pedigree's if the records lack them.
FAMILIES = ("sire", "dam", "family")


@dataclass(frozen=True, eq=False)
class Records:
    """The usable records in the file's order, and the text of the `extra` column for the same rows.

    `listed` has the animal of every row, usable or not.
    """

    name: str
    frame: pd.DataFrame
    categories: dict[str, tuple[str, ...]]
    extra: Column | None
    lines: np.ndarray
    listed: np.ndarray


def read_records(
    source: Source,
    model: Model,
    log: Log,
    missing: Sequence[str] = (),
    orders: Mapping[str, Sequence[str]] | None = None,
    extra: str | None = None,
    keep_copies: bool = False,
) -> Records:
    """Columns are found by name, or by number from 1, and keep the names that the model gives them."""
    traits = [trait.name for trait in model.traits]
    plain = [model.id, *traits, *(name for _, name in model.effects if ":" not in name and name != DAM)]
    sheet = open_sheet(source, "records", lambda sheet: named_header(sheet, plain))
    classes, measured, dams = _columns_of(model, sheet)
    if extra in FAMILIES and not any(
        find_column(sheet, row[1], extra) is not None for row in headings(sheet)
    ):
        extra = None
    names = list(dict.fromkeys([model.id, *classes, *measured, *dams, *traits, *filter(None, [extra])]))
    layout = _layout(sheet, names, traits)
    effects = [name for name in (*model.fixed, *model.covariates) if name in layout.positions]
    _refuse_shared_columns(sheet, layout.positions, [model.id, *effects, *traits])
    columns, codes = read_columns(sheet, layout, log), values.beyond_traits(missing)
    ids = values.identifiers(columns[model.id])
    for code in codes:
        ids[ids == code] = ""
    columns = {name: replace(column, animals=ids) for name, column in columns.items()}
    rows = _Rows(columns[model.id], ids, log)

    def code_traits() -> dict[str, tuple[np.ndarray, tuple[str, ...]]]:
        kept = {name: columns[name].take(rows.kept) for name in traits}
        return {
            t.name: _trait(kept[t.name], t.kind, missing, (orders or {}).get(t.name), log)
            for t in model.traits
        }

    rows.drop(
        np.all([np.isnan(codes) for codes, _ in code_traits().values()], axis=0), "no trait value", quiet=True
    )
    unknown = ((ids == "") | (ids == "0") if model.sire_model else ids == "") & rows.kept
    if unknown.any() and not model.sire_model:
        raise InputError(
            f"{sheet.place(rows.numbers[unknown][0])}: the record has no animal in column {model.id}"
        )
    rows.drop(unknown, "unknown sire")

    data = {model.id: ids}
    for name in dams:
        data[name] = values.identifiers(columns[name])
        data[name][pd.Index(data[name]).isin([*UNKNOWN_DAM, *codes])] = ""
    lost = {name: np.zeros(len(ids), bool) for name in traits}
    for name, needed_by in (classes | measured).items():
        column, is_class = columns[name].take(rows.kept), name not in measured
        data[name] = np.full(len(ids), "", object) if is_class else np.full(len(ids), np.nan)
        data[name][rows.kept] = values.levels(column, codes) if is_class else _measure(column, codes, missing)
        lacking = (data[name] == "" if is_class else np.isnan(data[name])) & rows.kept
        needed_by = needed_by | classes.get(name, set())
        if len(needed_by) < len(traits) and lacking.any():
            # The record keeps the traits that can do without this column.
            has = {trait: np.zeros(len(ids), bool) for trait in traits}
            for trait, (numbers, _) in code_traits().items():
                has[trait][rows.kept] = ~np.isnan(numbers) & ~lost[trait][rows.kept]
            others = np.any([has[trait] for trait in traits if trait not in needed_by], axis=0)
            for trait in (trait for trait in traits if trait in needed_by):
                rows.report(lacking & others & has[trait], f"left without its {trait}", f"no value of {name}")
                lost[trait] |= lacking
            lacking &= ~others
        rows.drop(lacking, f"no value of {name}")
    if model.weight:
        for row in np.flatnonzero(rows.kept & (data[model.weight] < 0)):
            columns[model.weight].refuse(columns[model.weight].codes[row], "is a negative weight")
        if any(trait.kind != "linear" for trait in model.traits):
            for row in np.flatnonzero(rows.kept & (data[model.weight] % 1 != 0)):
                problem = "is not a whole number; with a categorical trait, a weight counts records"
                columns[model.weight].refuse(columns[model.weight].codes[row], problem)
        rows.drop(data[model.weight] == 0, "weight of zero", quiet=True)
    if not model.sire_model:
        _drop_copies(rows, columns, model, keep_copies)

    coded = code_traits()  # again, since a category may have gone with the dropped records
    log.warnings[:] = dict.fromkeys(log.warnings)
    frame = pd.DataFrame({name: column[rows.kept] for name, column in data.items()})
    for name in classes:
        level_of, levels = pd.factorize(data[name][rows.kept])
        if (levels % 1 == 0).all() if name in measured else all(map(is_integer, levels)):
            frame[name] = levels.astype(np.int64)[level_of]
    for name, (codes_or_values, _) in coded.items():
        frame[name] = np.where(lost[name][rows.kept], np.nan, codes_or_values)
    categories = {name: labels for name, (_, labels) in coded.items() if labels}
    further = columns[extra].take(rows.kept) if extra else None
    return Records(sheet.name, frame, categories, further, rows.numbers[rows.kept], ids)


class _Rows:
    """Which rows are still kept."""

    def __init__(self, column: Column, ids: np.ndarray, log: Log) -> None:
        self.sheet, self.numbers, self.ids, self.log = column.sheet, column.numbers, ids, log
        self.kept = np.ones(len(ids), bool)

    def drop(self, rows: np.ndarray, reason: str, quiet: bool = False) -> None:
        rows = rows & self.kept
        self.kept &= ~rows
        if not self.kept.any():
            raise InputError(f"{self.sheet.name}: no record is left once those with {reason} are dropped")
        self.report(rows, "dropped", reason, quiet)

    def report(self, rows: np.ndarray, action: str, reason: str, quiet: bool = False) -> None:
        places = [f"{self.sheet.unit} {number}" for number in self.numbers[rows]]
        self.log.found("record", self.ids[rows], action, reason, places)
        if places and not quiet:
            self.log.warnings.append(f"{self.sheet.name}: {action} for {reason}: {some(places)}.")


def _columns_of(model: Model, sheet: Sheet) -> tuple[dict[str, set[str]], dict[str, set[str]], list[str]]:
    """The columns of classes and of numbers, each with the traits that need it; and the columns of dams.

    A name with a colon is an interaction unless a column has that very name. The pedigree has the dams
    if no column is called so.
    """
    headers = [cells for _, cells in headings(sheet) if loose(model.traits[0].name) in map(loose, cells)]
    classes: dict[str, set[str]] = {}
    curve = model.regression.columns if model.regression else ()
    measured = {name: set(model.trait_names) for name in (model.weight, *curve) if name}
    dams = []
    for role, name in model.effects:
        whole = any(name.casefold() == cell.casefold() for cells in headers for cell in cells)
        for k, part in enumerate([name] if whole or role == "maternal" else name.split(":")):
            if role in ("random", "maternal") and part in (DAM, model.maternal):
                in_records = part != DAM or any(
                    find_column(sheet, cells, DAM) is not None for cells in headers
                )
                dams += [part] if in_records else []
            elif part != model.id:
                needs = measured if role == "covariate" and k == 0 else classes
                needs.setdefault(part, set()).update(
                    model.traits[a].name for a in model.traits_of(role, name)
                )
    return classes, measured, [name for name in dict.fromkeys(dams) if name not in classes]


def named_header(sheet: Sheet, names: list[str]) -> Layout | None:
    """The first row that holds every name. A name that is a number and no heading counts columns."""

    def positions_in(cells: list[str]) -> dict[str, int] | None:
        found = {name: find_column(sheet, cells, name) for name in names}
        if any(k is None and not is_position(name) for name, k in found.items()):
            return None
        return {name: int(name) - 1 if k is None else k for name, k in found.items()}

    return None if all(map(is_position, names)) else find_header(sheet, positions_in)


def _layout(sheet: Sheet, names: list[str], traits: list[str]) -> Layout:
    if header := named_header(sheet, names):
        return header
    if all(map(is_position, names)):
        top, positions = first_row(sheet), {name: int(name) - 1 for name in names}
        column = positions[traits[0]]
        seen = [cells[column].strip().lower() for _, cells in sheet.head if column < len(cells)]
        word = top[1][column].lower() if column < len(top[1]) else ""
        worded = not any(NUMBER.fullmatch(cell) for cell in top[1])
        has_header = worded and word not in values.BLANKS | {"yes", "no"} and seen.count(word) == 1
        return Layout(top, has_header, positions)
    lacking = [([n for n in names if find_column(sheet, row[1], n) is None], row) for row in headings(sheet)]
    absent, (number, cells) = min(lacking, key=lambda pair: len(pair[0]))
    if len(absent) == len(names):
        number, cells = first_row(sheet)
    raise InputError(
        f"{sheet.name} has no column {some([repr(name) for name in absent if not is_position(name)])}. "
        f"Its {sheet.unit} {number} reads: {some(cells, 30)}. "
        "Without a header, give columns by number, from 1"
    )


def _refuse_shared_columns(sheet: Sheet, positions: dict[str, int], names: list[str]) -> None:
    used: dict[int, str] = {}
    for name in names:
        if used.setdefault(positions[name], name) != name:
            raise InputError(f"{name!r} and {used[positions[name]]!r} are the same column of {sheet.name}")


def _measure(column: Column, codes: Sequence[str], missing: Sequence[str], advice: str = "") -> np.ndarray:
    numbers = values.numbers(column, codes, advice)
    if not missing:
        values.refuse_undeclared_code(column, numbers)
    return numbers


def _trait(
    column: Column, kind: str, missing: Sequence[str], order: Sequence[str] | None, log: Log
) -> tuple[np.ndarray, tuple[str, ...]]:
    if kind != "linear":
        return values.categories(column, kind, missing, order, log)
    advice = f". If it means missing, say --missing; for categories, say {column.name}:binary or :ordinal"
    numbers = _measure(column, missing, missing, advice)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if len(distinct) < 2:
        state = f"is {distinct[0]:g} in every record" if len(distinct) else "has no values"
        raise InputError(f"{column.sheet.name}: trait {column.name} {state}")
    if len(distinct) == 2:
        advice = f"For a threshold model say --trait {column.name}:binary."
        log.warnings.append(f"Trait {column.name} has only two values, and is fitted as linear. {advice}")
    elif (
        not missing
        and 0 in distinct
        and distinct[0] == 0
        and distinct[1] > 2 * numbers[numbers > 0].std() > 0
        and len(distinct) > 10
    ):
        log.warnings.append(
            f"Zeros in {column.name} lie far from its other values. If they mean missing, say --missing 0."
        )
    return numbers, ()


def _drop_copies(rows: _Rows, columns: dict[str, Column], model: Model, keep: bool) -> None:
    """A row that repeats another in every cell is a copy, unless animals do have repeated records."""
    if rows.ids.tolist() == columns[model.id].values or pd.Index(rows.ids[rows.kept], object).is_unique:
        return
    alike = pd.DataFrame({name: column.codes for name, column in columns.items()}).duplicated(keep=False)
    is_alike = alike.to_numpy() & rows.kept & (not keep)
    whole = rows.sheet.rows(set(rows.numbers[is_alike].tolist())) if is_alike.any() else ()
    copies = np.zeros(len(is_alike), bool)
    copies[is_alike] = pd.Series([hash(tuple(map(str.strip, cells))) for _, cells in whole]).duplicated()
    repeated = pd.Index(rows.ids[rows.kept & ~copies]).has_duplicates
    if not repeated and model.id not in model.random:
        rows.drop(copies, "an exact copy of an earlier row")
        return
    if copies.any():
        places = some(rows.numbers[copies])
        rows.log.warnings.append(
            f"{rows.sheet.name}: {rows.sheet.unit} {places} repeat earlier ones, "
            "and count as repeated records."
        )
    if model.id not in model.random:
        ids = pd.Index(rows.ids[rows.kept])
        rows.log.warnings.append(
            f"Some animals have several records ({some(ids[ids.duplicated()].unique())}). "
            f"For a permanent environmental effect add --random {model.id}."
        )
