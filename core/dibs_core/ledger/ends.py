"""When running work is expected to leave: by a bound where it has one, else by a guess."""

from collections.abc import Iterable, Iterator
from copy import copy
from heapq import merge
from itertools import chain, count, takewhile
from math import inf
from operator import itemgetter

from sortedcontainers import SortedList

from dibs_core.ledger.predictor import Predictor
from dibs_core.model.application import Allocation
from dibs_core.model.ask import Ask
from dibs_core.model.deadlines import time_limit_of
from dibs_core.rules import Rules

LEAST_OVERRUN = 60.0
USUAL_GRACE = 30.0

Entry = tuple[float, int, Allocation]


class Ends:
    def __init__(self, rules: Rules, predictor: Predictor) -> None:
        self._rules = rules
        self.now = 0.0
        self._asked_at: float | None = None
        """In a copy that answers questions, the time of the last decision. Its lists stay as of then."""
        self.bounded = 0
        """How many allocations have a bound."""
        self.leaving: dict[Allocation, None] = {}
        """Those whose pods are terminating, or about to."""
        self._due: SortedList[Entry] = SortedList()
        self._overdue: SortedList[Entry] = SortedList()
        """Youngest first, which is the order of their expected ends at any time."""
        self._serial = count()
        self.predictor = predictor

    def at(self, now: float) -> "Ends":
        """The same ends as seen from a later time, for questions only."""
        later = copy(self)
        later.now, later._asked_at = now, self.now
        return later

    def punctual(self, ask: Ask) -> bool:
        """Whether its deadlines tell when it ends. Work that waits for volumes starts at no known time."""
        return ask.time_limit is not None and not (
            ask.stateful and any(self._rules.needs_preparing(task.pod.traits, False) for task in ask.members)
        )

    def time_limit(self, ask: Ask) -> float | None:
        """How long it would hold its room at most."""
        if self.punctual(ask):
            return self.duration(ask)
        return None if ask.ends_by is None else max(0, ask.ends_by - self.now)

    def duration(self, ask: Ask) -> float:
        if ask.ends_by is not None:
            return min(max(0, ask.ends_by - self.now), inf if ask.time_limit is None else ask.time_limit)
        if ask.time_limit is not None:
            return ask.time_limit
        return self.predictor.guess(ask.app).longest if ask.finite else inf

    def estimate_end(self, allocation: Allocation) -> tuple[float, bool]:
        """The allocation's end, and whether that is a bound."""
        task, slot, app = allocation.task, allocation.slot, allocation.app
        if task and task.pod.application is None:
            return inf, False
        if task and allocation.leaving:
            if task.pod.leaves_by is not None:
                return task.pod.leaves_by, True
            return (task.removed_at or self.now) + (1 if task.pod.placeholder else USUAL_GRACE), False
        if app is None or app.queue is None:
            return inf, False
        member = slot.member if slot else task
        pod, limit = (member.pod, time_limit_of(member)) if member else (app.first_pod, None)
        if pod.ends_by is not None and (limit is None or pod.ends_by <= allocation.since + limit):
            return pod.ends_by, True
        if limit is not None:
            return allocation.since + limit, allocation.punctual
        if not pod.ends:
            return inf, False
        return allocation.since + self.predictor.guess(app).longest, False

    def add(self, allocation: Allocation) -> None:
        self.bounded += allocation.bounded
        allocation.entry = allocation.end, next(self._serial), allocation
        self._due.add(allocation.entry)
        if allocation.leaving:
            self.leaving[allocation] = None

    def remove(self, allocation: Allocation) -> None:
        self.bounded -= allocation.bounded
        self.leaving.pop(allocation, None)
        assert allocation.entry
        for entries in (self._due, self._overdue):
            entries.discard(allocation.entry)
        allocation.entry = None

    def expected(self, allocation: Allocation) -> float:
        """Work that has outrun its end is expected to last as long again."""
        if allocation.end > self.now:
            return allocation.end
        return self.now + max(LEAST_OVERRUN, self.now - _anchor(allocation))

    def on_its_way(self, allocation: Allocation) -> bool:
        """Whether its pod is leaving, and is not stuck."""
        return allocation.leaving and self.now < allocation.end + LEAST_OVERRUN

    def is_bound(self, allocation: Allocation) -> bool:
        return allocation.bounded and allocation.end > self.now

    def upcoming(self) -> Iterator[Entry]:
        """All finite work, by expected end."""
        self._age()
        if self._asked_at is not None and self.next_due() <= self.now:
            passed = list(takewhile(lambda entry: entry[0] <= self.now, self._due))
            entries = chain(passed, self._overdue)
            since = sorted((self.expected(a), serial, a) for _, serial, a in entries)
            return merge(self._due.islice(len(passed)), since, key=itemgetter(0))
        if not self._overdue:
            return iter(self._due)
        past = ((self.expected(a), serial, a) for _, serial, a in self._overdue)
        return merge(self._due, past, key=itemgetter(0))

    def in_order(self, allocations: Iterable[Allocation]) -> Iterator[Entry]:
        """Like `upcoming`, of these alone."""
        self._age()
        return iter(sorted((self.expected(a), a.entry[1], a) for a in allocations if a.entry))

    def next_due(self) -> float:
        self._age()
        return self._due[0][0] if self._due else inf

    def any_overdue(self) -> bool:
        self._age()
        return bool(self._overdue)

    def _age(self) -> None:
        now = self.now if self._asked_at is None else self._asked_at
        while self._due and self._due[0][0] <= now:
            _, serial, allocation = self._due.pop(0)
            allocation.entry = -_anchor(allocation), serial, allocation
            self._overdue.add(allocation.entry)


def _anchor(allocation: Allocation) -> float:
    # A pod past its bound is being killed: only the time since then says how slowly that goes.
    return allocation.end if allocation.bounded else allocation.since
