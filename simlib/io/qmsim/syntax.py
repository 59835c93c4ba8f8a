"""The grammar of a QMSim parameter file: statements in nested blocks. Quick to import."""

import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

Value = TypeVar("Value")
LARGEST = 10**12

_PIECES = re.compile(
    r'(?P<skip>\s+|//[^\n]*|/\*.*?\*/)|(?P<open>/\*|"(?![^"\n]*"))|"[^"\n]*"|[;=\[\],/]|[^\s;=\[\],/"]+', re.S
)
_NUMBER = re.compile(r"[+-]?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})(e[+-]?[0-9]{1,3})?")


class Refusal(Exception):
    """What is wrong with a line."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


class Statement:
    """The words up to a semicolon, read from left to right. Outside quotes they are in lower case."""

    def __init__(self, words: list[tuple[str, int]]) -> None:
        self._words, self._place = words, 1
        self.keyword, self.line = _short(words[0][0]), words[0][1]

    @property
    def next(self) -> str:
        """The first unread word, or nothing."""
        return self._words[self._place][0] if self._place < len(self._words) else ""

    @property
    def at_number(self) -> bool:
        """Whether a number comes next."""
        return bool(_NUMBER.fullmatch(self.next))

    def refuse(self, problem: str) -> Refusal:
        """The error for the first unread word."""
        return Refusal(self._words[min(self._place, len(self._words) - 1)][1], f"{self.keyword}: {problem}")

    def accept(self, word: str) -> bool:
        """Read this word if it comes next."""
        found = self.next == word
        self._place += found
        return found

    def expect(self, word: str) -> None:
        """Read this word."""
        if not self.accept(word):
            raise self._expected(word)

    def number(self, low: float = 0, high: float = LARGEST, *, strictly: bool = False) -> float:
        """Read a number within these limits."""
        value = float(self.next) if self.at_number else None
        if value is None or not low <= value <= high or (strictly and value in (low, high)):
            limits = f"above {low:g} and below {high:g}" if strictly else f"from {low:g} to {high:g}"
            raise self._expected(f"a number {limits}")
        self._place += 1
        return value

    def whole(self, low: int = 0, high: int = LARGEST) -> int:
        """Read a whole number within these limits."""
        if not (self.at_number and float(self.next).is_integer() and low <= float(self.next) <= high):
            raise self._expected(f"a whole number from {low:,} to {high:,}")
        return int(self.number(low, high))

    def several(self, read: Callable[[], Value]) -> list[Value]:
        """Read once, and again for as long as a number comes next."""
        values = [read()]
        while self.at_number:
            values.append(read())
        return values

    def bracketed(self, read: Callable[[], Value]) -> Value:
        """Read a value in square brackets."""
        self.expect("[")
        value = read()
        self.expect("]")
        return value

    def text(self) -> str:
        """Read a text in double quotes."""
        text = self.next
        if not text.startswith('"'):
            raise self._expected('a text in straight double quotes (")')
        self._place += 1
        return text[1:-1]

    def choice(self, meanings: Mapping[str, Value], prefix: str = "") -> Value:
        """Read one of these words, and return its meaning."""
        word, known = self.next, ", ".join(prefix + word for word in meanings) or "none"
        if not word:
            raise self._expected(f"one of {known}")
        if word not in meanings:
            raise self.refuse(f"{prefix}{_short(word)} is not supported; supported here: {known}")
        self._place += 1
        return meanings[word]

    def options(self, readers: Mapping[str, Callable[[], dict[str, Any]]]) -> dict[str, Any]:
        """Read any /options, and merge what their readers return."""
        values: dict[str, Any] = {}
        while self.accept("/"):
            self.merge(values, self.choice(readers, "/")())
        return values

    def merge(self, values: dict[str, Any], more: dict[str, Any]) -> None:
        """Add to the values of this statement, none of which may be given twice."""
        if values.keys() & more.keys():
            raise self.refuse("an option is repeated, or contradicts another")
        values |= more

    def finish(self) -> None:
        """Refuse whatever is unread."""
        self.options({})
        if self.next:
            raise self._expected(";")

    def _expected(self, what: str) -> Refusal:
        return self.refuse(f"expected {what}, but found {_short(self.next) or ';'}")


@dataclass
class Block:
    """begin_NAME; ... end_NAME; The whole file is a block with no name."""

    name: str
    opening: Statement
    statements: list[Statement] = field(default_factory=list)
    blocks: list["Block"] = field(default_factory=list)

    def line_of(self, keyword: str) -> int:
        """Of this keyword, or else of the block."""
        return next((s.line for s in self.statements if s.keyword == keyword), self.opening.line)


def read_blocks(text: str) -> Block:
    """The nested blocks of a file."""
    stack = [Block("", Statement([("the file", 1)]))]
    for statement in _statements(text):
        kind, _, name = statement.keyword.partition("_")
        if kind == "begin" and name:
            stack[-1].blocks.append(block := Block(name, statement))
            stack.append(block)
        elif kind == "end" and name:
            if stack[-1].name != name:
                problem = (
                    f"end_{stack[-1].name} must come first" if len(stack) > 1 else f"begin_{name} is missing"
                )
                raise statement.refuse(problem)
            statement.finish()
            stack.pop()
        else:
            stack[-1].statements.append(statement)
    if len(stack) > 1:
        raise stack[-1].opening.refuse(f"end_{stack[-1].name} is missing")
    return stack[0]


def nearest(keyword: str, known: list[str]) -> str:
    """A hint for a misspelt keyword."""
    return "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(keyword, known, 1, 0.75))


def _statements(text: str) -> Iterator[Statement]:
    words: list[tuple[str, int]] = []
    line = 1
    for match in _PIECES.finditer(text):
        piece = match[0]
        if match["open"]:
            raise Refusal(line, f"{piece} is never closed")
        if match["skip"]:
            line += piece.count("\n")
        elif piece != ";":
            words.append((piece if piece.startswith('"') else piece.lower(), line))
        elif words:
            yield Statement(words)
            words = []
    if any(word != "/" for word, _ in words):  # QMSim ignores a stray one at the end
        raise Statement(words).refuse("the ; is missing")


def _short(word: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in word[:40])
