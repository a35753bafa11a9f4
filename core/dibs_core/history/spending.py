"""What the queues with a budget have spent of it, kept up to date as pods come and go."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import lru_cache
from itertools import accumulate
from math import inf

from dibs_core.budgets import DAY, Budget, Exhausted
from dibs_core.resources import POOL

_ROUNDING = 1e-9


class Count(Enum):
    """Whether the figures have what the stored accounts hold of the period."""

    WHOLE = auto()
    AWAITED = auto()
    UNREADABLE = auto()


@lru_cache(maxsize=4096)
def covering(queue: str) -> tuple[str, ...]:
    """The paths whose budgets this queue spends."""
    return tuple(accumulate(queue.split("."), "{}.{}".format))


def budgeted(budget: Budget, pool: str, amounts: Mapping[str, float]) -> Iterator[tuple[str, float]]:
    """These amounts of a pool, under the names that the budget has for them."""
    for name in budget.seconds:
        plain, _, only_in = name.partition(POOL)
        if only_in in ("", pool):
            yield name, amounts.get(plain, 0)


@dataclass(slots=True, eq=False)
class Spending:
    path: str
    budget: Budget
    count: Count
    time: float
    seconds: dict[str, float] = field(default_factory=dict)
    """In the period that has `time`, and up to then."""
    held: dict[str, float] = field(default_factory=dict)
    reached: Mapping[str, float] = field(default_factory=dict)
    """The limits that it had used up when preempted time was given back."""

    @property
    def days(self) -> range:
        return self.budget.period.days(self.time)

    @property
    def renews_at(self) -> float:
        return self.days.stop * DAY

    @property
    def used_up(self) -> list[str]:
        most = self.budget.seconds
        # Were its guarantee to return with the time of the pods that it has lost, it would evict in turn.
        reached = self.reached if self.budget.exhausted is Exhausted.BORROW else {}
        peaks = {name: max(self.seconds.get(name, 0), reached.get(name, 0)) for name in most}
        return [name for name in most if peaks[name] >= most[name] * (1 - _ROUNDING)]

    def at(self, time: float) -> "Spending":
        """For questions, which must change nothing."""
        later = replace(self, seconds=dict(self.seconds))
        later.advance(time)
        return later

    def runs_out_at(self, name: str, pace: float) -> float:
        """If it spends so much a second from now on. Infinite if the budget is renewed before."""
        left = max(0, self.budget.seconds[name] - self.seconds.get(name, 0))
        time = self.time + left / pace if pace > 0 else inf
        return time if time < self.renews_at else inf

    def advance(self, now: float) -> None:
        if now >= self.renews_at:
            self.time, self.seconds, self.reached = self.budget.period.days(now).start * DAY, {}, {}
        if now > self.time:
            for name, amount in self.held.items():
                self.seconds[name] = self.seconds.get(name, 0) + amount * (now - self.time)
            self.time = now

    def hold(self, pool: str, size: Mapping[str, float], pods: int) -> None:
        """So many more pods run from now on."""
        for name, amount in budgeted(self.budget, pool, size):
            self.held[name] = self.held.get(name, 0) + amount * pods

    def book(self, pool: str, size: Mapping[str, float], seconds: float) -> None:
        for name, amount in budgeted(self.budget, pool, size):
            self.seconds[name] = self.seconds.get(name, 0) + amount * seconds

    def give_back(self, pool: str, size: Mapping[str, float], start: float, end: float) -> None:
        """The time of a pod that was preempted."""
        self.reached = {name: self.budget.seconds[name] for name in self.used_up}
        self.book(pool, size, -self.within(start, end))

    def within(self, start: float, end: float) -> float:
        """How many seconds of that time are in this period."""
        return max(0, end - max(start, self.days.start * DAY))
