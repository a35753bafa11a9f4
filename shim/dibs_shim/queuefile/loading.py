"""From a file's bytes to a configuration."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from dibs_core.config import Config
from dibs_shim.queuefile.configmap import unwrap
from dibs_shim.queuefile.document import decode, read_bytes
from dibs_shim.queuefile.partition import read_config
from dibs_shim.queuefile.source import Note, Source, Spot, quoted

_MOST_WARNINGS = 100


@dataclass(frozen=True, slots=True)
class Loaded:
    config: Config
    text: str
    """Without the ConfigMap or Helm values around it."""
    warnings: tuple[Note, ...] = ()
    people_warnings: tuple[Note, ...] = ()
    """About names that no pod has, unless the user annotation is trusted."""

    @property
    def checksum(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest().upper()


DEFAULT = Loaded(
    Config(),
    """\
partitions:
  - name: default
    placementrules:
      - name: tag
        value: namespace
        create: true
    queues:
      - name: root
        submitacl: '*'
""",
)


def load(path: Path, *, reload: bool = False, previous: Loaded | None = None) -> Loaded:
    return parse(read_bytes(path), str(path), reload=reload, previous=previous)


def parse(
    data: bytes, name: str, *, reload: bool = False, previous: Loaded | None = None, strict: bool = False
) -> Loaded:
    """Raises QueueFileError. A reload also refuses what looks half-written beside `previous`."""
    source = Source(name, strict=strict)
    text, document = unwrap(decode(data, name), source)
    if document is None:
        if reload:
            raise source.error(1, "the file is empty, as if half-written")
        source.warnings.append(
            source.note(1, "the file is empty, so each namespace gets a queue, open to all")
        )
        return Loaded(DEFAULT.config, DEFAULT.text, _listed(source.warnings))
    config = read_config(document)
    if reload and previous and len(text) < len(previous.text) and config != previous.config:
        _refuse_if_cut_off(text, document, previous.text)
    return Loaded(config, text, _listed(source.warnings), _listed(source.people_warnings))


def _refuse_if_cut_off(text: str, document: Spot, previous: str) -> None:
    """Most beginnings of a queue file are valid, and `memory: 10` is the beginning of `memory: 10Gi`."""
    if previous.endswith("\n") and not text.endswith("\n"):
        raise document.source.error(
            text.count("\n") + 1,
            "the file has shrunk and stops within a line, as if half-written; "
            "if it is whole, end it with a newline",
        )
    last, key = document, ""
    while last.value and isinstance(last.value, dict | list):
        step = next(reversed(last.value)) if isinstance(last.value, dict) else len(last.value) - 1
        last, key = last.at(step), str(step)
    if last.value is None and text.split()[-1] != previous.split()[-1]:
        raise last.error(
            f"the file has shrunk and stops at {quoted(key)} with no value, as if half-written; "
            "if it is whole, remove that line"
        )


def _listed(notes: list[Note]) -> tuple[Note, ...]:
    """In the file's order, and once each, however many aliases lead to a line."""
    notes = sorted(dict.fromkeys(notes), key=lambda note: note.line or 0)
    if len(notes) <= _MOST_WARNINGS + 1:
        return tuple(notes)
    rest = notes[_MOST_WARNINGS:]
    return (
        *notes[:_MOST_WARNINGS],
        Note(rest[0].file, rest[0].line, f"{len(rest)} more warnings from here on"),
    )
