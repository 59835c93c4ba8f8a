"""A RENUMF90 parameter file as its keywords and their values."""

import os
import re
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import NoReturn

import numpy as np

from simlib.errors import InputError
from simlib.io.tables.text import TextFile

OF_FILE = ("COMBINE", "DATAFILE", "SKIP_HEADER", "TRAITS", "FIELDS_PASSED", "WEIGHT(S)", "RESIDUAL_VARIANCE")
OF_EFFECT = (
    *(
        "EFFECT",
        "NESTED",
        "RANDOM",
        "OPTIONAL",
        "FILE",
        "FILE_POS",
        "SNP_FILE",
        "PED_DEPTH",
        "GEN_INT",
        "REC_SEX",
    ),
    *("UPG_TYPE", "INBREEDING", "RANDOM_REGRESSION", "FIXED_REGRESSION", "RR_POSITION"),
    *("(CO)VARIANCES", "(CO)VARIANCES_PE", "(CO)VARIANCES_MPE"),
)
_LARGEST = 2**20  # bytes; the matrix of a hundred genetic values takes a tenth of that
_SPELLINGS = {"WEIGHT": "WEIGHT(S)", "WEIGHTS": "WEIGHT(S)"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([ed][+-]?\d{1,2})?", re.IGNORECASE | re.ASCII)


@dataclass
class Entry:
    """A keyword or an OPTION, and the words of its value. Words after those that are needed are comments."""

    name: str
    place: str
    words: list[str] = field(default_factory=list)

    def refuse(self, problem: str) -> NoReturn:
        raise InputError(f"{self.place}: {self.name} {problem}")

    def lacking(self, what: str = "") -> NoReturn:
        """For what would change the model."""
        what = what or " ".join(self.words)[:60]
        self.refuse(f"{what} is not supported, and leaving it out may change the model".lstrip())

    def word(self, position: int = 0) -> str:
        return self.words[position] if position < len(self.words) else self.refuse("lacks a value")

    def numbers(self, count: int | None = None) -> list[float]:
        """So many of the leading numbers, or all of them."""
        found = [float(word.lower().replace("d", "e")) for word in takewhile(_NUMBER.fullmatch, self.words)]
        if count is not None and len(found) != count:
            self.refuse(f"needs {count} number{'s' * (count != 1)}, and has {len(found)}")
        return found

    def columns(self, count: int | None = None, least: int = 0) -> list[int]:
        numbers = self.numbers(count)
        if not numbers or any(number % 1 or not least <= number < 1e9 for number in numbers):
            self.refuse(f"needs whole numbers from {least}")
        return list(map(int, numbers))

    def matrix(self, width: int) -> np.ndarray:
        matrix = np.reshape(self.numbers(width**2), (width, width))
        for a, b in np.argwhere(~np.isclose(matrix, matrix.T, rtol=1e-6, atol=0)):
            self.refuse(
                f"is not symmetric: row {a + 1} has {matrix[a, b]:g} in column {b + 1}, "
                f"but row {b + 1} has {matrix[b, a]:g} in column {a + 1}"
            )
        return matrix


Entries = dict[str, Entry]


@dataclass
class Keywords:
    """Those of the whole file, those of each EFFECT, and the options by their names in lower case."""

    path: Path
    general: Entries = field(default_factory=dict)
    combined: list[Entry] = field(default_factory=list)
    effects: list[Entries] = field(default_factory=list)
    options: Entries = field(default_factory=dict)

    def file(self, entry: Entry) -> Path:
        """BLUPF90 looks in the working folder, which is usually that of the parameter file."""
        places = [
            path for path in (self.path.parent / entry.word(), Path(entry.word())) if os.path.isfile(path)
        ]
        if not places:
            entry.refuse(
                f"names {entry.word()[:200]}, which is neither beside {self.path.name} nor in the "
                "working folder"
            )
        if not places[0].samefile(places[-1]):
            entry.refuse(
                f"could mean {places[0]} or {places[-1]}; run this in the folder of the one that is meant"
            )
        return places[0]


def is_parameter_file(source: object) -> bool:
    """Whether it has the keyword DATAFILE. Such files have any ending."""
    if (
        not isinstance(source, str | os.PathLike)
        or not os.path.isfile(source)
        or os.path.getsize(source) > _LARGEST
    ):
        return False
    if Path(source).suffix.lower() in (".xlsx", ".xlsm", ".gz", ".bgz"):
        return False
    return Path(source).suffix.lower() == ".par" or any(
        line.partition("#")[0].strip() == "DATAFILE" for _, line in TextFile(Path(source)).lines()
    )


def read_keywords(path: Path) -> Keywords:
    """Each keyword takes one line of values, except a matrix and the years of UPG_TYPE."""
    lines = [(n, words) for n, line in TextFile(path).lines() if (words := line.partition("#")[0].split())]
    if any(words[0] == "NUMBER_OF_TRAITS" for _, words in lines):
        raise InputError(
            f"{path} is the solver's parameter file, which RENUMF90 writes. Give the one that it reads"
        )
    found, entry = Keywords(path), None
    for number, (first, *rest) in lines:
        name, place = _SPELLINGS.get(first, first), f"{path}, line {number}"
        if name.upper() == "OPTION" and rest:
            entry, option = None, Entry(f"OPTION {rest[0][:40]}", place, rest[1:])
            earlier = found.options.setdefault(rest[0].lower().replace("-", "_"), option)
            if earlier.words != option.words and not re.match(r"save|se_covar|store", rest[0]):
                option.refuse("is given twice")
        elif name in (*OF_FILE, *OF_EFFECT):
            entry = Entry(name, place, [] if name == "FIELDS_PASSED" else rest)
            _add(found, entry)
        elif entry and "VARIANCE" in entry.name and _NUMBER.fullmatch(first):
            entry.words += takewhile(_NUMBER.fullmatch, [first, *rest])
        elif entry and (_takes(entry, first) or (entry.name == "UPG_TYPE" and _NUMBER.fullmatch(first))):
            entry.words += [first, *rest]
        else:
            raise InputError(
                f"{place}: {first[:40]} is no keyword that is read here, and no value of the one before"
            )
    for name in ("DATAFILE", "TRAITS", "RESIDUAL_VARIANCE"):
        if name not in found.general:
            raise InputError(f"{path} has no {name}, which a RENUMF90 parameter file needs")
    return found


def _takes(entry: Entry, first: str) -> bool:
    """An unknown keyword must not pass for the value of one that may be empty."""
    needs_number = entry.name in ("FIELDS_PASSED", "WEIGHT(S)") or "VARIANCE" in entry.name
    return not entry.words and (not needs_number or _NUMBER.fullmatch(first) is not None)


def _add(found: Keywords, entry: Entry) -> None:
    if entry.name == "COMBINE":
        found.combined.append(entry)
    elif entry.name == "EFFECT":
        found.effects.append({entry.name: entry})
    elif entry.name in OF_EFFECT and not found.effects:
        entry.refuse("comes before any EFFECT")
    elif (found.general if entry.name in OF_FILE else found.effects[-1]).setdefault(
        entry.name, entry
    ) is not entry:
        entry.refuse("is given twice")
