"""Places in a file, and the errors and warnings that point at them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any


@dataclass(frozen=True, slots=True)
class Note:
    file: str
    line: int | None
    text: str

    @property
    def place(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"

    def __str__(self) -> str:
        return f"{self.place}: {self.text}"


class QueueFileError(Exception):
    """Reads `file:line: cause`."""

    def __init__(self, note: Note) -> None:
        super().__init__(note)
        self.note = note


@dataclass(slots=True)
class Source:
    """A YAML text, which may lie inside another, and the warnings about it."""

    name: str
    lines_before: int = 0
    quoted: bool = False
    """The text is a quoted string, so its lines are not the file's."""
    strict: bool = False
    """It is being checked before use, so what YuniKorn accepts may still be refused."""
    warnings: list[Note] = field(default_factory=list)
    people_warnings: list[Note] = field(default_factory=list)
    pools: tuple[str, ...] = ()
    """Those of the partition that is being read."""

    def note(self, line: int, text: str) -> Note:
        if self.quoted:
            return Note(self.name, self.lines_before, f"{text} (line {line} of this value)")
        return Note(self.name, self.lines_before + line, text)

    def error(self, line: int, text: str) -> QueueFileError:
        return QueueFileError(self.note(line, text))


class LinedDict(dict[str, Any]):
    __slots__ = ("lines",)
    lines: dict[str, int]


class LinedList(list[Any]):
    __slots__ = ("lines",)
    lines: list[int]


@dataclass(slots=True)
class Spot:
    """A value of a document and its line. A part that is missing has the line of what should hold it."""

    source: Source
    value: Any
    line: int

    def at(self, *path: str | int) -> "Spot":
        value, line = self.value, self.line
        for step in path:
            if isinstance(value, LinedDict):
                present = step in value
            else:
                present = isinstance(value, LinedList) and isinstance(step, int) and step < len(value)
            if not present:
                return Spot(self.source, None, line)
            value, line = value[step], value.lines[step]
        return Spot(self.source, value, line)

    def note(self, text: str) -> Note:
        return self.source.note(self.line, text)

    def error(self, text: str) -> QueueFileError:
        return self.source.error(self.line, text)

    def warn(self, text: str) -> None:
        self.source.warnings.append(self.note(text))


def quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else f"{text[:80]}...")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about a misspelt word; empty if no choice is close."""
    close = get_close_matches(word[:80].lower(), list(choices), n=1, cutoff=0.7)
    return f"; did you mean {close[0]!r}?" if close else ""
