"""Which queue is served next: by priority, then lowest share, past or present, then most pods waiting."""

from collections.abc import Callable, Mapping
from heapq import heappop, heappush, heapreplace
from itertools import count
from typing import Any

from dibs_core.queues.quota import APPLICATIONS
from dibs_core.queues.tree import Queue
from dibs_core.resources import POOL, plain_name

Bid = tuple[int, int, int]
"""What a queue has to try: the priority, the pods that wait, and the arrival of the first."""

_Entry = tuple[Any, ...]


def share(queue: Queue, capacity: Mapping[str, int]) -> float:
    """The largest fraction that the queue uses of its guarantee, else its maximum, else the cluster."""
    return share_of(queue, queue.account.used, capacity)


def share_of(queue: Queue, amounts: Mapping[str, float], capacity: Mapping[str, int]) -> float:
    largest = 0.0
    measure = queue.measure
    for name, used in amounts.items():
        if used and name != APPLICATIONS:
            if POOL in name and name not in measure and plain_name(name) in measure:
                continue
            whole = (measure[name] if name in measure else capacity.get(name)) or 1
            if used > largest * whole:
                largest = used / whole
    return largest


class QueueOrder:
    """Keeps a heap of each parent's children that have something to try, mended only where it changed."""

    def __init__(
        self,
        root: Queue,
        capacity: Mapping[str, int],
        own_bid: Callable[[Queue], Bid | None],
        past_share: Callable[[Queue], float],
    ) -> None:
        self._past_share = past_share
        self._root = root
        self._serial = count()
        self._capacity = capacity
        self._own_bid = own_bid
        self._heaps: dict[Queue, list[_Entry]] = {}
        self._entries: dict[Queue, _Entry] = {}
        self._waiting: dict[Queue, int] = {}
        self._stale: dict[Queue, dict[Queue, None]] = {}

    def touch(self, queue: Queue) -> None:
        """The queue's usage, or what it has to try, has changed."""
        while parent := queue.parent:
            if parent in self._stale:
                self._stale[parent][queue] = None
                return
            self._stale[parent] = {queue: None}
            queue = parent

    def next(self) -> Queue | None:
        best = self._best(self._root)
        return best[0] if best else None

    def _best(self, queue: Queue) -> tuple[Queue, Bid] | None:
        if queue in self._stale:
            for child in self._stale.pop(queue):
                self._enter(queue, child)
        # A leaf that a reload has made a parent still has its applications.
        if queue.applications and (bid := self._own_bid(queue)):
            return queue, bid
        if queue not in self._heaps:
            return None
        heap = self._heaps[queue]
        while heap and self._entries.get(heap[0][-1]) is not heap[0]:
            heappop(heap)
        if not heap:
            del self._heaps[queue], self._waiting[queue]
            return None
        *_, arrival, _, priority, leaf, _ = heap[0]
        return leaf, (priority, self._waiting[queue], arrival)

    def _enter(self, parent: Queue, child: Queue) -> None:
        if old := self._entries.pop(child, None):
            self._waiting[parent] += old[4]
        if best := self._best(child):
            leaf, (priority, waiting, arrival) = best
            priority, used = child.shown(priority), share(child, self._capacity)
            shares = (False, 0.0, used)
            if parent.policy.history:
                # Room that a sibling has yet to get of its guarantee would only be taken back.
                shares = (used >= 1 or not child.guaranteed, self._past_share(child), used)
            ranks = (-priority, *shares) if parent.policy.priority_first else (*shares, -priority)
            entry = (*ranks, -waiting, arrival, next(self._serial), priority, leaf, child)
            self._entries[child] = entry
            self._waiting[parent] = self._waiting.get(parent, 0) + waiting
            heap = self._heaps.setdefault(parent, [])
            (heapreplace if heap and heap[0] is old else heappush)(heap, entry)
