"""A node's maintenance window and reservations, from its annotations."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import pairwise

from dibs_core.records import Window
from dibs_shim.objects.names import MAINTENANCE

RESERVATION = "dibs/reservation"
RESERVED_NODES = "dibs/reserved-nodes"
"""How many nodes each reservation was made with, so that a deleted one is missed after a restart too."""

_PATH = re.compile(r"[^.\s]+(\.[^.\s]+)*")
_EXAMPLE = "2030-01-31T22:00:00Z/2030-02-01T02:00:00Z"
_LAST_YEAR = 2999
_LONGEST_PATH = 1000


def read_window(text: str, key: str = MAINTENANCE) -> Window:
    """Raises ValueError with the cause."""
    parts = text.split("/")
    if len(parts) != 2:
        raise ValueError(f"{key} must be START/END, as in {_EXAMPLE}, not {text[:80]!r}")
    start, end = (read_time(part, key) for part in parts)
    if end <= start:
        raise ValueError(f"{key} must end after it starts, which {text[:80]!r} does not")
    return Window(start, end)


def read_reservations(annotations: Mapping[str, str]) -> tuple[Window, ...]:
    """In the order of their starts. Raises ValueError with the cause."""
    entries = [entry.split() for entry in annotations.get(RESERVATION, "").split(",") if entry.strip()]
    sizes = [size.strip() for size in annotations.get(RESERVED_NODES, "").split(",")]
    if len(sizes) != len(entries) or not all(re.fullmatch("[0-9]{1,6}", size) for size in sizes):
        sizes = ["0"] * len(entries)
    found = sorted(_reservation(words, int(size)) for words, size in zip(entries, sizes, strict=True))
    for first, second in pairwise(found):
        if first.overlaps(second):
            raise ValueError(f"{RESERVATION} has overlapping times, for {first.queue} and {second.queue}")
    return tuple(found)


def reservation_annotations(reservations: Iterable[Window]) -> dict[str, str | None]:
    """As a merge patch takes them."""
    ordered = sorted(reservations)
    return {
        RESERVATION: ", ".join(f"{_text(w.start)}/{_text(w.end)} {w.queue}" for w in ordered) or None,
        RESERVED_NODES: ", ".join(str(window.nodes) for window in ordered) or None,
    }


def full_path(queue: str) -> str:
    path = queue.lower()
    return path if path.partition(".")[0] == "root" else f"root.{path}"


def _reservation(words: list[str], nodes: int) -> Window:
    if len(words) != 2 or not _PATH.fullmatch(words[1]) or len(words[1]) > _LONGEST_PATH:
        given = " ".join(words)[:80]
        raise ValueError(f"{RESERVATION} must be START/END QUEUE, as in {_EXAMPLE} root.ml, not {given!r}")
    return read_window(words[0], RESERVATION)._replace(queue=full_path(words[1]), nodes=nodes)


def _text(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z")


def read_time(text: str, key: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None or not 1970 <= moment.year <= _LAST_YEAR:
        raise ValueError(f"{key} needs RFC 3339 times with their zones, as in {_EXAMPLE}, not {text[:80]!r}")
    return moment.timestamp()
