"""English that the core and the commands share."""

import re
from collections.abc import Sequence
from functools import lru_cache

_NUMBER = re.compile(r"\d+")
_DISTINCTION = re.compile(r"~[0-9a-f]{6}$")


def listing(items: Sequence[str], most: int = 4) -> str:
    shown = [*items[:most], f"{len(items) - most} more"] if len(items) > most else list(items)
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def shown_id(application: str) -> str:
    """An id that was made from an object's name has an ending, to tell it from namesakes."""
    return _DISTINCTION.sub("", application)


@lru_cache(maxsize=16384)
def natural(name: str) -> str:
    """A key that sorts team-2 before team-10."""
    return _NUMBER.sub(lambda digits: digits[0].zfill(20), name)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
