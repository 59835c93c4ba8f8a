"""Columns of text as identifiers, levels, numbers, categories or dates."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from simlib.errors import InputError, some
from simlib.io.log import Log
from simlib.io.tables.columns import NUMBER, Column, matching

BLANKS = frozenset(["", ".", "-", "--", "---", "?", "*", "na", "n/a", "#n/a", "<na>", "nan", "null", r"\n"])
MOST_CATEGORIES = 50

_SYNONYMS = {"y": "yes", "true": "yes", "t": "yes", "n": "no", "false": "no", "f": "no"}
_LOW_HIGH = [("no", "yes"), ("-", "+"), ("control", "case"), ("healthy", "sick"), ("healthy", "diseased"),
             ("unaffected", "affected"), ("alive", "dead"), ("survived", "died")]  # fmt: skip
_BLANK = rf"(?=[^\0]{{0,4}}\0)(?:{'|'.join(map(re.escape, sorted(BLANKS)))})"
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!|#+)")
_POINT_ZERO = re.compile(r"-?\d+[.,]0+")
_EXPONENT = re.compile(r"-?\d(?:[.,]\d+)?[eE]\+\d{1,3}")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_DATES = (
    "%Y-%m-%d",
    "%Y%m%d",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d-%b-%Y",
    "%d-%B-%Y",
    "%b-%d-%Y",
    "%B-%d-%Y",
    "%Y-%m",
)


def identifiers(column: Column) -> np.ndarray:
    """Text for each row; "" where it is blank. Only what a program did to whole numbers is undone."""
    return distinct_identifiers(column)[column.codes]


def distinct_identifiers(column: Column) -> np.ndarray:
    """`identifiers`, for each of the column's distinct values."""
    values, joined = column.values.copy(), "".join(column.values)
    for k in matching(values, _BLANK):
        values[k] = ""
    if all(_POINT_ZERO.fullmatch(value) or _EXPONENT.fullmatch(value) for value in values if value):
        values = [re.sub(r"[.,]0+$", "", value) for value in values]
    for k in matching(values, r"[^\0]*[+#\n][^\0]*") if any(mark in joined for mark in "+#\n") else ():
        if _SPREADSHEET_ERROR.fullmatch(values[k]):
            column.refuse(k, "is a spreadsheet error")
        if "\n" in values[k]:
            column.refuse(k, "runs over several lines; is a quotation mark missing?")
        if _EXPONENT.fullmatch(values[k]):
            whole = Decimal(values[k].replace(",", "."))
            if abs(whole) >= 1e11:  # from here on a spreadsheet rounds
                column.refuse(
                    k, "has lost digits in a spreadsheet; format the column as text and export again"
                )
            values[k] = str(int(whole)) if whole == int(whole) else values[k]
    return np.array(values, object)


def spelling(name: str) -> str:
    """What two spellings of one name have in common. Leading zeros still count."""
    name = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"(?<=\d)[.,]0+$|(?<=\d)[., ](?=\d{3}$)|(?<=[^\W\d])\.$", "", name)


def levels(column: Column, missing: Sequence[str]) -> np.ndarray:
    """The classes of an effect; "" where there is none."""
    merged, names = pd.factorize(distinct_identifiers(column))
    codes = merged[column.codes]
    names[_declared(list(names), missing)] = ""
    commonest = {name.casefold(): name for name in names[np.argsort(np.bincount(codes), kind="stable")]}
    initials = set(commonest) <= {"", "m", "f", "y", "n", "no", "yes"}
    names = np.array(
        [commonest[name.casefold()] if initials or _is_word(name) else name for name in names], object
    )
    seen: dict[str, str] = {}
    for k, name in enumerate(names):
        if (other := seen.setdefault(spelling(name), name)) != name:
            problem = f"and {other!r} may be one level or two; spell them alike, or clearly apart"
            column.refuse(column.codes[np.argmax(codes == k)], problem)
    return names[codes]


def _is_word(name: str) -> bool:
    """Hill and HILL are one herd, but A and a, or AaBB and AABB, may well be two classes."""
    return bool(re.search(r"[^\W\d]{3}", name)) and not re.fullmatch(r"((\w)\2\W?)+", name.casefold())


def numbers(column: Column, missing: Sequence[str] = (), advice: str = "") -> np.ndarray:
    """Floats, with NaN for a blank or a declared code. A decimal comma is read where it is certain."""
    joined = unicodedata.normalize("NFKC", "\0".join(column.values)).replace("\u2212", "-")
    texts, values = joined.split("\0"), np.full(len(column.values), np.nan)
    is_given = np.ones(len(texts), bool)
    others = matching(texts, rf"(?!(?a:{NUMBER.pattern})\0)[^\0]*")
    for k in others[~_declared([texts[k] for k in others], missing, BLANKS)]:
        column.refuse(k, f"is not a plain number{advice}")
    is_given[others] = False
    values[is_given] = np.array(joined.replace(",", ".").split("\0"), object)[is_given].astype(float)
    is_given &= ~np.isin(values, [float(_category(code)) for code in missing if NUMBER.fullmatch(code)])
    values[~is_given] = np.nan

    def marked(mark: str) -> Iterator[int]:
        return (int(k) for k in np.flatnonzero(is_given) if mark in texts[k]) if mark in joined else iter(())

    comma, point = next(marked(","), None), next(marked("."), None)
    if comma is not None and point is not None:
        column.refuse(comma, f"has a comma, but {texts[point]!r} has a point; use one decimal mark")
    for first, mark in ((comma, ","), (point, ".")):
        is_open = first is not None and all(_THOUSANDS.fullmatch(texts[k]) for k in marked(mark))
        if first is not None and is_open and _decimal_mark(column) != mark:
            column.refuse(
                first, "may have a decimal mark or a thousands mark; write it with a decimal point only"
            )
    for k in np.flatnonzero(np.abs(values) > 1e100):
        column.refuse(k, "is too large")
    return values[column.codes]


def _decimal_mark(column: Column) -> str:
    """The file's mark, judged from its other numbers or else from its separator."""
    cells = (cell.strip() for _, row in column.sheet.head for cell in row)
    telling = "".join(cell for cell in cells if NUMBER.fullmatch(cell) and not _THOUSANDS.fullmatch(cell))
    if "," in telling or "." in telling:
        return "." if "." in telling else ","
    return "," if column.sheet.separator == ";" and any("," in value for value in column.values) else "."


def refuse_undeclared_code(column: Column, values: np.ndarray) -> None:
    """A lone -999 far from every other value is a code for missing, and would wreck the fit."""
    for code in (-9999, -999, -99, -9, 999, 9999):
        rest = values[~np.isnan(values) & (values != code)]
        if (values == code).any() and len(rest) > 4 and np.abs(rest - code).min() > 5 * rest.std():
            problem = (
                f"looks like a code for missing. Say --missing={code}, or --missing=NA if it is a real value"
            )
            column.refuse(column.codes[np.argmax(values == code)], problem)


def categories(
    column: Column, kind: str, missing: Sequence[str], order: Sequence[str] | None, log: Log
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Codes 0, 1, ... (NaN for missing) in increasing order of liability, and the categories' names."""
    blanks = BLANKS - {"-"} if "+" in column.values else BLANKS
    absent = _declared(column.values, missing, blanks)
    keys = [_category(value) for value in column.values]
    if all(absent[k] or _SYNONYMS.get(key, key) in ("yes", "no") for k, key in enumerate(keys)) and not order:
        keys = [_SYNONYMS.get(key, key) for key in keys]
    counts = pd.Series(np.bincount(column.codes), keys)[~absent].groupby(level=0).sum()
    found = list(counts.sort_values(ascending=False, kind="stable").index)
    tally = some([f"{key} ({counts[key]:,} records)" for key in found], 4)
    if order:
        ranked = [_category(name) for name in order]
        for key in [key for key in found if key not in ranked]:
            column.refuse(keys.index(key), f"is not among the categories {', '.join(order)}")
    if len(found) < 2:
        raise InputError(
            f"{column.sheet.name}: trait {column.name} has only one category: {tally or 'missing'}"
        )
    if kind == "binary" and len(found) > 2:
        advice = f"If one means missing, say --missing; if they are ordered, say {column.name}:ordinal"
        column.refuse(
            keys.index(found[2]), f"is a third category of a binary trait, which has {tally}. {advice}"
        )
    if len(found) > MOST_CATEGORIES:
        raise InputError(f"trait {column.name} has {len(found):,} categories; the limit is {MOST_CATEGORIES}")
    names = sorted(found, key=ranked.index) if order else _ordered(column, found, keys, log)
    rank = {name: float(k) for k, name in enumerate(names)}
    codes = np.where(absent, np.nan, [rank.get(key, np.nan) for key in keys])
    spelt = {key: value for key, value in zip(keys, column.values, strict=True) if value.casefold() == key}
    shown = [name if name in ("yes", "no") else spelt.get(name, name) for name in names]
    return codes[column.codes], tuple(shown)


def _category(value: str) -> str:
    value = unicodedata.normalize("NFKC", value).strip().casefold().replace("\u2212", "-")
    return f"{float(value.replace(',', '.')) + 0:.15g}" if NUMBER.fullmatch(value) else value


def _ordered(column: Column, found: list[str], keys: list[str], log: Log) -> list[str]:
    words = [key for key in found if not NUMBER.fullmatch(key)]
    if not words:
        return sorted(found, key=float)
    if (ranks := numbered(found)) is not None:
        return [found[k] for k in np.argsort(ranks)]
    for pair in _LOW_HIGH:
        if set(found) == set(pair):
            return list(pair)
    advice = f"Give the order, lowest first: --categories {column.name}=A,B,..."
    if len(found) > 2 or len(words) == 1:
        column.refuse(keys.index(words[-1]), f"has no known order among {some(found)}. {advice}")
    log.warnings.append(f"The categories of {column.name} were put in alphabetical order. {advice}")
    return sorted(found)


def numbered(labels: Sequence[str]) -> np.ndarray | None:
    """The numbers of labels such as G1, G2, G10, if all have the same word in front."""
    parts = [re.fullmatch(r"([^\W\d]+)[ -]?([0-9]{1,15})", label.casefold()) for label in labels]
    matched = [part for part in parts if part]
    if len(matched) < len(labels) or len({part[1] for part in matched}) != 1:
        return None
    return np.array([float(part[2]) for part in matched])


def times(column: Column, start: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's generation, year or date, and whether it is `start` or later."""
    for k in np.flatnonzero(_declared(column.values, (), BLANKS)):
        column.refuse(k, "is missing, so the record falls on neither side of the split")
    start = start.strip()
    if (ranks := numbered([*column.values, start])) is not None:
        return ranks[column.codes], ranks[column.codes] >= ranks[-1]
    compact = all(re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d", value) for value in column.values)
    if NUMBER.fullmatch(column.values[0]) and not compact:
        if not NUMBER.fullmatch(start):
            column.refuse(0, f"is a number, but --from {start} is not")
        values = numbers(column)
        return values, values >= float(start.replace(",", "."))
    readings = {form: _dates(column.values, form) for form in _DATES}
    best = min(readings, key=lambda form: readings[form].isna().sum())
    dates = readings[best]
    for k in np.flatnonzero(dates.isna()):
        column.refuse(k, "is not a number, nor a date like the others. Write dates as 2021-03-31")
    if best == "%d-%m-%Y" and readings["%m-%d-%Y"].notna().all() and "." not in column.values[0]:
        for k in np.flatnonzero(dates != readings["%m-%d-%Y"]):
            column.refuse(k, "may have the day or the month first. Write dates as 2021-03-31")
    for form in ("%Y", "%Y-%m-%d", "%Y-%m", best):
        if (first := _dates([start], form)).notna().all():
            return dates.to_numpy()[column.codes], np.asarray(dates >= first[0])[column.codes]
    raise InputError(
        f"column {column.name} holds dates, but --from {start} is not one. Write it as 2021-03-31"
    )


def _dates(texts: Sequence[str], form: str) -> pd.DatetimeIndex:
    days = [re.sub(r"[./, ]+", "-", re.sub(r"[T ]\d\d?:\d\d.*", "", text)) for text in texts]
    days = [day if re.search(r"\d{4}", day) else "" for day in days]  # pandas would accept "today"
    return pd.to_datetime(days, format=form, errors="coerce")


def _declared(
    values: Sequence[str], missing: Sequence[str], blanks: frozenset[str] = frozenset()
) -> np.ndarray:
    """Which values are blank, or equal a code of --missing as text or as numbers (0 is 0.0)."""
    absent = np.array([value.lower() in blanks for value in values], bool)
    if codes := {_category(code) for code in missing}:
        absent |= np.array([_category(value) in codes for value in values], bool)
    return absent


def beyond_traits(missing: Sequence[str]) -> list[str]:
    """The codes that can mean missing in any column. 0 or 9 may well be a herd, an age or an animal."""
    return [code for code in missing if not NUMBER.fullmatch(code) or float(code.replace(",", ".")) <= -9]
