"""Who has used what: resource-seconds by day, queue, user, namespace and pool."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from math import inf
from typing import NamedTuple

from dibs_core.history.averages import Average, Averages
from dibs_core.records import Use
from dibs_core.resources import PODS, POOL, Resources

DAY = 86_400
KEPT_DAYS = 400
OTHER = "(other)"
"""Stands for the names of rows that were folded together."""


class Payer(NamedTuple):
    queue: str
    user: str
    namespace: str
    pool: str


Sheet = dict[Payer, Use]


class Part(IntEnum):
    WORK = auto()
    PLACEHOLDER = auto()
    PREEMPTED = auto()
    """Marks work that is counted already."""


class Entry(NamedTuple):
    day: int
    payer: Payer
    size: Resources
    part: Part
    seconds: float


def new_use() -> Use:
    return Use({}, {}, {})


def book(use: Use, size: Resources, part: Part, seconds: float) -> None:
    if part is Part.WORK:
        sums: tuple[dict[str, float], ...] = (use.total,)
    else:
        sums = (use.total, use.placeholders) if part is Part.PLACEHOLDER else (use.preempted,)
    for name, amount in size.pairs:
        if name != PODS and POOL not in name:
            for amounts in sums:
                amounts[name] = amounts.get(name, 0) + amount * seconds


def add(use: Use, more: Iterable[Mapping[str, float]]) -> Use:
    for amounts, others in zip(use, more, strict=True):
        for name, seconds in others.items():
            amounts[name] = amounts.get(name, 0) + seconds
    return use


@dataclass(slots=True, eq=False)
class Tab:
    """The like pods of one payer, so that counting costs what is distinct and not what runs."""

    payer: Payer
    size: Resources
    part: Part
    pods: int = 0
    counted_to: float = 0
    seconds: dict[int, float] = field(default_factory=dict)
    """By day."""
    averages: tuple[Average, ...] = ()

    def count(self, start: float, end: float, pods: int) -> None:
        start = max(start, end - KEPT_DAYS * DAY)
        while pods and start < end:
            day = int(start // DAY)
            until = min(end, (day + 1) * DAY)
            self.seconds[day] = self.seconds.get(day, 0) + (until - start) * pods
            start = until

    def advance(self, now: float) -> None:
        if now > self.counted_to or not self.pods:
            self.count(self.counted_to, now, self.pods)
            self.counted_to = now


class Usage:
    """What has been counted since it was last taken away to be stored."""

    def __init__(self, averages: Averages) -> None:
        self._averages = averages
        self._tabs: dict[tuple[Payer, Resources, Part], Tab] = {}
        self.now = -inf
        self.since: float | None = None
        """When the accounts began."""
        self.through = -inf
        """All before this time is on no tab: it is counted already, perhaps by another leader, or lost."""
        self.complete = False
        """Whether every pod that was found at a start is on a tab, so that `through` may move on."""

    def begin(self, now: float) -> None:
        """With nothing stored, earlier use may or may not be in accounts that cannot be read."""
        if self.since is None:
            self.since = self.through = now

    def interrupt(self) -> None:
        """The books are given up. Their successors make up the time from here from the pods."""
        for tab in self._tabs.values():
            self._change(tab, self.now, -tab.pods)
        if self.since is not None:
            self.through = max(self.through, self.now)
        self.complete = False

    def step(self, seconds: float) -> None:
        self.now, self.through = self.now + seconds, self.through + seconds
        if self.since is not None:
            self.since = min(self.since, self.through)

    def open(self, payer: Payer, size: Resources, part: Part, at: float) -> Tab:
        tab = self._tab(payer, size, part)
        if not tab.pods:
            tab.averages = self._averages.fed_by(payer.queue, payer.user)
        self._change(tab, max(at, self.through), 1)
        return tab

    def close(self, tab: Tab, at: float) -> None:
        self._change(tab, at, -1)

    def mark_preempted(self, payer: Payer, size: Resources, start: float, end: float) -> None:
        self._tab(payer, size, Part.PREEMPTED).count(max(start, self.since or start), end, 1)

    def follow_queues(self) -> None:
        """The queue file has changed, and with it whose use is averaged."""
        self._averages.let_go(self.now)
        for tab in self._tabs.values():
            tab.averages = self._averages.fed_by(tab.payer.queue, tab.payer.user) if tab.pods else ()
            for average in tab.averages:
                average.change(tab.size, tab.pods, self.now, self.now)

    def entries(self, now: float) -> list[Entry]:
        self.now = max(self.now, now)
        found: list[Entry] = []
        for tab in self._tabs.values():
            tab.advance(self.now)
            found += [Entry(day, tab.payer, tab.size, tab.part, n) for day, n in tab.seconds.items()]
        return found

    def take(self, now: float) -> list[Entry]:
        """Whoever stores these must store `through` with them."""
        assert self.complete
        found = self.entries(now)
        self.through = max(self.through, self.now)
        self._tabs = {key: tab for key, tab in self._tabs.items() if tab.pods}
        for tab in self._tabs.values():
            tab.seconds = {}
        return found

    def _tab(self, *key: *tuple[Payer, Resources, Part]) -> Tab:
        return self._tabs.get(key) or self._tabs.setdefault(key, Tab(*key))

    def _change(self, tab: Tab, at: float, pods: int) -> None:
        """So many more pods have been on the tab since `at`."""
        if not at == self.now == tab.counted_to:
            tab.advance(max(at, self.now))
            tab.count(at, tab.counted_to, pods)
        tab.pods += pods
        for average in tab.averages if pods else ():
            average.change(tab.size, pods, at, self.now)
