"""Trying a way again without some of its victims.

A cheap victim can use up what a guarantee or an owner allows. Then a grave one must follow it, or none may.
"""

from collections import deque
from collections.abc import Collection, Iterator
from operator import attrgetter
from typing import NamedTuple

from dibs_core.model.application import Application, Task
from dibs_core.planning.preemption.harm import Harm, Price
from dibs_core.planning.preemption.victims import Taken, Victim
from dibs_core.planning.preemption.ways import Way

_MOST_SUSPECTS = 6
"""Among more victims under a guarantee, the choice of one hardly makes a way fail."""
_MOST_WITHOUT_A_PLAN = 16
"""Tries. A search that finds nothing is repeated for as long as its ask waits."""


class _Plan(NamedTuple):
    price: Price
    way: Way
    victims: dict[Victim, Taken]


class SecondThoughts:
    """It must be told how each way has gone, its own included."""

    def __init__(self) -> None:
        self._best: _Plan | None = None
        self._plans: list[_Plan] = []
        self._failures: deque[tuple[Way, list[Victim]]] = deque()
        self._tried: set[tuple[object, frozenset[Task | Application]]] = set()

    def succeeded(self, way: Way, price: Price, victims: dict[Victim, Taken]) -> None:
        self._plans.append(plan := _Plan(price, way, victims))
        if self._best is None or price < self._best.price:
            self._best = plan

    def failed(self, way: Way, victims: Collection[Victim]) -> None:
        """With these victims, on one node or on all."""
        suspects = [victim for victim in victims if victim.terms.guarantees]
        if way.local and way.refines and 0 < len(suspects) <= _MOST_SUSPECTS:
            self._failures.append((way, suspects))

    def ways(self) -> Iterator[Way]:
        """Another victim may take a barred one's part, and is then barred as well."""
        while self._could_be_better():
            if self._failures:
                yield from self._without_each(*self._failures.popleft())
            elif self._plans:
                self._plans.sort(key=attrgetter("price"))
                plan = self._plans.pop(0)
                yield from self._without_each(plan.way, self._doubtful(plan))
            else:
                return

    def _could_be_better(self) -> bool:
        if self._best is None:
            return len(self._tried) < _MOST_WITHOUT_A_PLAN
        return any(map(_grave, self._best.victims.values()))

    def _doubtful(self, plan: _Plan) -> list[Victim]:
        if len(plan.victims) == 1:
            return []
        return [victim for victim, taken in plan.victims.items() if plan is self._best or not _grave(taken)]

    def _without_each(self, way: Way, victims: Collection[Victim]) -> Iterator[Way]:
        for victim in victims:
            barred = way.barred | {victim.task or victim.app}
            if (way.follow, barred) not in self._tried:
                self._tried.add((way.follow, barred))
                yield way._replace(refines=True, barred=barred)


def _grave(taken: Taken) -> bool:
    return taken.loss.harm > Harm.REPLACEABLE
