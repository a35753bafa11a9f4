"""What a check has found."""

from collections import defaultdict
from dataclasses import dataclass, field

from dibs_shim.queuefile import Note
from dibs_shim.queuefile.source import Spot


@dataclass(frozen=True, slots=True)
class Finding:
    note: Note
    is_error: bool

    def __str__(self) -> str:
        return f"{self.note.place}: {'error' if self.is_error else 'warning'}: {self.note.text}"


@dataclass(slots=True)
class Findings:
    found: list[Finding] = field(default_factory=list)
    checked: set[str] = field(default_factory=set)
    """The files that held anything to check."""
    notes: list[Note] = field(default_factory=list)
    """What each workload will be."""

    def add(self, note: Note, *, is_error: bool) -> None:
        self.found.append(Finding(note, is_error))

    def error(self, spot: Spot, text: str) -> None:
        self.add(spot.note(text), is_error=True)

    def warn(self, spot: Spot, text: str) -> None:
        self.add(spot.note(text), is_error=False)

    def inform(self, spot: Spot, text: str) -> None:
        self.notes.append(spot.note(text))

    def by_file(self) -> defaultdict[str, list[Finding]]:
        """In the order of the file's lines, and once each."""
        files = defaultdict(list)
        for finding in sorted(dict.fromkeys(self.found), key=lambda finding: finding.note.line or 0):
            files[finding.note.file].append(finding)
        return files
