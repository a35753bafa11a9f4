"""Things to do at a later time. The core reads no clock: `decide` is told the time."""

from collections.abc import Callable, Hashable
from heapq import heapify, heappop, heappush
from itertools import count


class Timers:
    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Hashable]] = []
        self._set: dict[Hashable, tuple[float, int, Callable[[], object]]] = {}
        self._serial = count()

    def at(self, time: float, key: Hashable, action: Callable[[], object]) -> None:
        """A key has one timer, the earliest asked for. Whoever needs a later one asks again on waking."""
        if key in self._set and self._set[key][0] <= time:
            return
        serial = next(self._serial)
        self._set[key] = (time, serial, action)
        heappush(self._heap, (time, serial, key))
        if len(self._heap) > 2 * len(self._set) + 64:
            self._heap = [(time, serial, key) for key, (time, serial, _) in self._set.items()]
            heapify(self._heap)

    def cancel(self, key: Hashable) -> None:
        self._set.pop(key, None)

    def next(self) -> float | None:
        while self._heap:
            time, serial, key = self._heap[0]
            if key in self._set and self._set[key][1] == serial:
                return time
            heappop(self._heap)
        return None

    def run(self, now: float) -> bool:
        """Runs what is due, and tells whether anything was."""
        ran = False
        while (time := self.next()) is not None and time <= now:
            self._set.pop(heappop(self._heap)[2])[2]()
            ran = True
        return ran
