"""What to look at again, and when. The core reads no clock: `decide` is told the time."""

from collections.abc import Iterator
from enum import StrEnum, auto
from heapq import heappop, heappush
from itertools import count
from math import inf

from dibs_core.model.application import Gang, Slot, Task
from dibs_core.model.ask import Ask


class Chore(StrEnum):
    SWEEP_QUEUES = auto()
    RECHECK_HEADS = auto()
    REPLAN = auto()
    SHARE_PLACEHOLDERS = auto()
    REPAIR = auto()
    END_WINDOWS = auto()
    MARK_NODES = auto()
    REVIEW_BUDGETS = auto()


Due = Task | Slot | Gang | Ask | Chore


class Timers:
    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Due]] = []
        self._set: dict[Due, tuple[float, int, Due]] = {}
        self._serial = count()

    def at(self, time: float, subject: Due) -> None:
        """A subject has one timer, the earliest asked for. Whoever needs a later one asks again on waking."""
        if time < (self._set[subject][0] if subject in self._set else inf):
            entry = self._set[subject] = (time, next(self._serial), subject)
            heappush(self._heap, entry)
            if len(self._heap) > 2 * len(self._set) + 64:
                self._heap = sorted(self._set.values())

    def cancel(self, subject: Due) -> None:
        self._set.pop(subject, None)

    def next(self) -> float | None:
        while self._heap and self._set.get(self._heap[0][2]) is not self._heap[0]:
            heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def due(self, now: float) -> Iterator[Due]:
        while (time := self.next()) is not None and time <= now:
            yield self._set.pop(heappop(self._heap)[2])[2]
