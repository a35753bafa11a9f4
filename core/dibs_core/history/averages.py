"""What queues and users have held on average, the recent past counting most. It is kept for `dibs.share`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from dibs_core.queues.policy import Policy
from dibs_core.queues.tree import Tree
from dibs_core.resources import PODS, Resources, Tally, plain_name

_NEGLIGIBLE = 1e-6


@dataclass(slots=True, eq=False)
class Average:
    halflife: float
    time: float
    amounts: dict[str, float] = field(default_factory=dict)
    """As of `time`."""
    held: Tally = field(default_factory=Tally)

    def at(self, time: float) -> dict[str, float]:
        kept, held = self._weight(time - self.time), self.held
        return {name: n * kept + held.get(name, 0) * (1 - kept) for name, n in self.amounts.items()}

    def change(self, size: Resources, pods: int, since: float, now: float) -> None:
        """So many more pods have been held since that time."""
        self.advance(now)
        weight = 1 - self._weight(self.time - since)
        for name, amount in size.pairs:
            if plain_name(name) != PODS:
                self.amounts[name] = max(0, self.amounts.get(name, 0) + amount * pods * weight)
                self.held[name] = self.held.get(name, 0) + amount * pods

    def advance(self, now: float) -> None:
        if now > self.time:
            self.amounts, self.time = self.at(now), now

    def _weight(self, age: float) -> float:
        return float(0.5 ** (max(0, age) / self.halflife))


class Saved(NamedTuple):
    queue: str
    user: str | None
    halflife: float
    amounts: dict[str, float]


class Averages:
    def __init__(self) -> None:
        self._all: dict[tuple[str, str | None], Average] = {}
        self.tree: Tree | None = None
        """None unless a queue goes by history."""

    def of(self, queue: str, user: str | None, time: float) -> Mapping[str, float]:
        average = self._all.get((queue, user))
        return average.at(time) if average else {}

    def fed_by(self, path: str, user: str) -> tuple[Average, ...]:
        """Those that count a user's use in this leaf. A dynamic queue that has gone inherits as it did."""
        if self.tree is None:
            return ()
        found, policy = [], Policy()
        for part in accumulate(path.split("."), "{}.{}".format):
            if policy.history:
                found.append(self._average(part, None, policy.halflife))
            policy = queue.policy if (queue := self.tree.by_path.get(part)) else policy
        if policy.history and policy.fair:
            found.append(self._average(path, user, policy.halflife))
        return tuple(found)

    def let_go(self, now: float) -> None:
        for average in self._all.values():
            average.advance(now)
            average.held.clear()

    def step(self, seconds: float) -> None:
        for average in self._all.values():
            average.time += seconds

    def save(self, now: float) -> list[Saved]:
        """It also forgets those that have faded."""
        saved = []
        for key, average in list(self._all.items()):
            if amounts := {name: n for name, n in average.at(now).items() if n > _NEGLIGIBLE}:
                saved.append(Saved(*key, average.halflife, amounts))
            elif not any(average.held.values()):
                del self._all[key]
        return saved

    def restore(self, saved: Iterable[Saved], time: float) -> None:
        """Adds what others had counted by that time."""
        for queue, user, halflife, amounts in saved:
            average = self._all.setdefault((queue, user), Average(halflife, time))
            average.advance(time)
            for name, amount in Average(halflife, time, amounts).at(average.time).items():
                average.amounts[name] = average.amounts.get(name, 0) + amount

    def _average(self, queue: str, user: str | None, halflife: float) -> Average:
        average = self._all.setdefault((queue, user), Average(halflife, float("-inf")))
        average.halflife = halflife
        return average
