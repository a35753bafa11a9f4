"""A node's maintenance window, from its annotation."""

from datetime import datetime

from dibs_core.records import Window
from dibs_shim.objects.names import MAINTENANCE

_EXAMPLE = "2030-01-31T22:00:00Z/2030-02-01T02:00:00Z"
_LAST_YEAR = 2999


def read_window(text: str) -> Window:
    """Raises ValueError with the cause."""
    parts = text.split("/")
    if len(parts) != 2:
        raise ValueError(f"{MAINTENANCE} must be START/END, as in {_EXAMPLE}, not {text[:80]!r}")
    start, end = map(_time, parts)
    if end <= start:
        raise ValueError(f"{MAINTENANCE} must end after it starts, which {text[:80]!r} does not")
    return Window(start, end)


def _time(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None or not 1970 <= moment.year <= _LAST_YEAR:
        raise ValueError(
            f"{MAINTENANCE} needs RFC 3339 times with their zones, as in {_EXAMPLE}, not {text[:80]!r}"
        )
    return moment.timestamp()
