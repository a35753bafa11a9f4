"""What is kept of an application for people to read. No decision rests on it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from dibs_core.records import Fate, GroupSpec, Pod


class Ending(NamedTuple):
    """The departure that gives an application its outcome, should it end now."""

    fate: Fate
    pod: Pod
    cause: str
    stands_until: int = 0
    """Only a pod of a later arrival can make up for it."""


@dataclass(slots=True)
class Setback:
    """The pods that a live application has lost to mishaps, since it last had all that it asked for."""

    fates: Counter[Fate] = field(default_factory=Counter)
    cause: str = ""
    """Of the last."""
    bound_since: int = 0


@dataclass(slots=True)
class Journal:
    """A lone pod that runs and ends has none."""

    summaries: dict[str, tuple[int, tuple[float, str]]] = field(default_factory=dict)
    """By topic, the latest line of the story that sums it up, after how many things that line counts."""
    removal: tuple[Fate, str] | None = None
    """Why dibs last ended pods of it."""
    verdict: tuple[Fate, str] | None = None
    """How its owner has ended."""
    setback: Setback | None = None
    untold: dict[Fate, tuple[int, str]] = field(default_factory=dict)
    """The mishaps that are yet to be put in the story: how many, and the cause of the last."""
    last_fate: Fate | None = None
    driver: Fate | None = None
    """How its driver has left."""
    fates: Counter[Fate] = field(default_factory=Counter)
    groups: tuple[GroupSpec, ...] = ()
    came: Counter[str | None] = field(default_factory=Counter)
    """By group, the pods that have left."""
    ran: Counter[str | None] = field(default_factory=Counter)
    timed_out: Counter[str] = field(default_factory=Counter)
