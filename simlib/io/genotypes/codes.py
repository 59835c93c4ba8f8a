"""What a cell of a genotype table stands for, as one byte.

A count is 0, 1, 2 or MISSING. Letters have a bit each, so a call is its alleles' bits, and 0 is missing.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from simlib.errors import InputError
from simlib.genetics.genotypes import MISSING
from simlib.io.tables.cells import as_text
from simlib.io.tables.columns import NUMBER
from simlib.io.tables.values import BLANKS

BAD = 255
LETTERS, DIGITS = "ACGTBDI", "1234"  # of two alleles, the later one is counted
_NO_ALLELE = "0-.N?"
_HETEROZYGOTES = {"H": "AB", "R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC"}
_CALL = re.compile(r"(\S)[ /|:_]?(\S)(?:\|[\d.,]+|\|NAN)?")  # a FinalReport may add each call's score


class Codes(dict[str, int]):
    """Worked out once for each spelling. The `alphabet` of counts is empty."""

    alphabet = ""

    def __init__(self, missing: Sequence[str]) -> None:
        self.absent = {*BLANKS, "nocall", "nc", *(code.lower() for code in missing)}

    def __missing__(self, cell: str) -> int:
        self[cell] = self.meaning(cell.strip())
        return self[cell]

    def meaning(self, text: str) -> int:
        raise NotImplementedError

    def of(self, cells: Iterable[str]) -> bytes:
        return bytes(map(self.__getitem__, cells))

    def table(self) -> bytes:
        """For `bytes.translate`, where every cell is one character."""
        return bytes(self[chr(byte)] if 32 < byte < 128 else BAD for byte in range(256))


class Counts(Codes):
    """The `digits` stand for 0, 1 and 2 copies, and any fourth for 1 again."""

    def __init__(self, missing: Sequence[str], digits: str = "012") -> None:
        super().__init__([*missing, "5", "./.", ".|."])
        self._counts = dict(zip(digits, (0, 1, 2, 1), strict=False))
        self._counts |= {f"{a}{bar}{b}": a + b for a in (0, 1) for b in (0, 1) for bar in "/|"}

    def meaning(self, text: str) -> int:
        if NUMBER.fullmatch(text) and text.lower() not in self.absent and not re.match(r"0\d", text):
            text = as_text(float(text.replace(",", ".")))
        return MISSING if text.lower() in self.absent else self._counts.get(text, BAD)


class Letters(Codes):
    """Two alleles in a cell, or one letter: a single allele, a homozygote, or a code for a heterozygote."""

    def __init__(self, missing: Sequence[str], alphabet: str = LETTERS) -> None:
        super().__init__(missing)
        self.alphabet = alphabet
        self._bits = {letter: 1 << k for k, letter in enumerate(alphabet)} | dict.fromkeys(_NO_ALLELE, 0)

    def meaning(self, text: str) -> int:
        if text.lower() in self.absent:
            return 0
        text = text.upper()
        pair = _CALL.fullmatch(_HETEROZYGOTES.get(text, text * 2) if len(text) == 1 else text)
        first, second = (self._bits.get(allele, BAD) for allele in pair.groups()) if pair else (BAD, BAD)
        return first | second if (first and second) or BAD in (first, second) else 0


def every_coding(missing: Sequence[str]) -> list[Codes]:
    return [Counts(missing), Letters(missing), Letters(missing, DIGITS)]


def codes_for(cells: Iterable[str], missing: Sequence[str], are_alleles: bool = False) -> Codes:
    """The coding that explains most of a sample of cells. Lone digits are counts, or `are_alleles`."""
    tally = Counter(cells)
    has_digit_alleles = are_alleles or any(
        _CALL.fullmatch(cell.strip()) and cell[-1:] in DIGITS for cell in tally
    )
    is_single = (
        not are_alleles and 2 * sum(n for cell, n in tally.items() if len(cell.strip()) < 2) > tally.total()
    )
    kinds = every_coding(missing)[: 3 if has_digit_alleles and not is_single else 2]
    return min(kinds, key=lambda codes: sum(n for cell, n in tally.items() if codes[cell] == BAD))


def paired(alleles: bytes) -> bytes:
    """The calls that neighbouring alleles make."""
    first, second = np.frombuffer(alleles, np.uint8).reshape(-1, 2).T
    return ((first | second) * ((first > 0) & (second > 0))).tobytes()


def bad_code(place: str, animal: str, snp: str, cell: str) -> InputError:
    return InputError(
        f"{place} (animal {animal.strip()[:60]}), SNP {snp}: "
        f"{cell[:20]!r} is not a genotype code like the others. "
        "Use allele counts 0, 1 and 2, or letters such as AB or AG. "
        "A missing call is 5, NA or the code of --missing-genotype"
    )
