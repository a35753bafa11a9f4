"""Who has used what: resource-seconds by day, queue, user, namespace and pool."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from math import inf
from typing import NamedTuple

from dibs_core.budgets import DAY as DAY
from dibs_core.budgets import Budget
from dibs_core.history.averages import Average, Averages
from dibs_core.history.spending import Count, Spending, covering
from dibs_core.records import Use
from dibs_core.resources import PODS, POOL, Resources

KEPT_DAYS = 400
OTHER = "(other)"
"""Stands for the names of rows that were folded together."""


class Payer(NamedTuple):
    queue: str
    user: str
    namespace: str
    pool: str
    labels: tuple[tuple[str, str], ...] = ()
    """Those of the queue file's `usagelabels` that the pod has, sorted."""


class Span(NamedTuple):
    """A part of a pod's life in which what it paid, and who, stayed the same."""

    payer: Payer
    size: Resources
    start: float
    end: float = inf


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
        self.doomed: dict[str, tuple[Span, ...]] = {}
        """By uid, the lives of preempted pods that have yet to leave, and so to be marked."""
        self.urgent = False
        """Whether a crash would lose more than the time since `through`."""
        self.spendings: dict[str, Spending] = {}
        """By the path of the queue that has the budget."""
        self.respent: dict[str, None] = {}
        """The paths of those that have changed other than by time passing."""
        self.first_count = Count.WHOLE
        """Of a new budget. Whoever stores the accounts sets it, and then owes a `recount`."""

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
        for uid, life in self.doomed.items():
            self.doomed[uid] = tuple(
                Span(*span[:2], span.start + seconds, span.end + seconds) for span in life
            )
        for spending in self.spendings.values():
            # It may be in another period now. Until that is counted, the old figures are the best.
            spending.time, spending.count = spending.time + seconds, self.first_count

    def open(self, payer: Payer, size: Resources, part: Part, at: float) -> Tab:
        tab = self._tab(payer, size, part)
        if not tab.pods:
            tab.averages = self._averages.fed_by(payer.queue, payer.user)
        self._change(tab, max(at, self.through), 1)
        return tab

    def close(self, tab: Tab, at: float) -> None:
        self._change(tab, at, -1)

    def doom(self, uid: str, life: tuple[Span, ...]) -> None:
        self.urgent |= uid not in self.doomed
        self.doomed.setdefault(uid, life)

    def mark_preempted(self, uid: str, life: Iterable[Span], ended: float) -> None:
        self.urgent |= self.doomed.pop(uid, None) is None
        for payer, size, start, end in life:
            start, end = max(start, self.since or start), min(end, ended)
            self._tab(payer, size, Part.PREEMPTED).count(start, end, 1)
            for spending in self._touch(payer, self.now):
                spending.give_back(payer.pool, size, start, end)

    def follow_budgets(self, budgets: Mapping[str, Budget], now: float) -> None:
        """A budget keeps its figures while it has the same period and resources."""
        before, self.spendings, new = self.spendings, {}, {}
        for path, budget in budgets.items():
            old = before.get(path)
            if old and (old.budget.period, old.budget.seconds.keys()) == (
                budget.period,
                budget.seconds.keys(),
            ):
                self.spendings[path], old.budget = old, budget
            else:
                self.spendings[path] = new[path] = Spending(path, budget, self.first_count, now)
        self.recount(new, now)

    def recount(self, stored: Mapping[str, Spending], now: float) -> None:
        """Takes these figures of what has been taken away, and adds what has not."""
        if not stored:
            return
        self.now = max(self.now, now)
        for spending in stored.values():
            spending.advance(self.now)
        for tab in self._tabs.values():
            tab.advance(self.now)
            sign = -1 if tab.part is Part.PREEMPTED else 1
            for spending in filter(None, map(stored.get, covering(tab.payer.queue))):
                seconds = sum(n for day, n in tab.seconds.items() if day in spending.days)
                spending.book(tab.payer.pool, tab.size, sign * seconds)
                spending.hold(tab.payer.pool, tab.size, tab.pods)
        self.spendings |= stored
        self.respent |= dict.fromkeys(stored)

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
        self.through, self.urgent = max(self.through, self.now), False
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
        for spending in self._touch(tab.payer, tab.counted_to) if self.spendings else ():
            spending.book(tab.payer.pool, tab.size, pods * spending.within(at, spending.time))
            spending.hold(tab.payer.pool, tab.size, pods)

    def _touch(self, payer: Payer, now: float) -> list[Spending]:
        """Those that the payer spends, brought up to date."""
        found = list(filter(None, map(self.spendings.get, covering(payer.queue))))
        for spending in found:
            spending.advance(now)
            self.respent[spending.path] = None
        return found
