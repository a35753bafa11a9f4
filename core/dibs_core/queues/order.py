"""Which queue is served next: within budget, by priority, then lowest share, then most pods waiting."""

from collections.abc import Callable, Mapping
from heapq import heappop, heappush, heapreplace
from itertools import count
from typing import Any

from dibs_core.queues.policy import Division
from dibs_core.queues.quota import APPLICATIONS
from dibs_core.queues.tree import Queue
from dibs_core.queues.weights import level
from dibs_core.resources import POOL, plain_name

Bid = tuple[int, int, int]
"""What a queue has to try: the priority, the pods that wait, and the arrival of the first."""

_Entry = tuple[Any, ...]
"""What a child is sorted by, then the priority that it shows, its best leaf and itself."""
_NO_PAST = False, 0.0


def share_of(queue: Queue, amounts: Mapping[str, float], capacity: Mapping[str, int]) -> float:
    """The largest fraction that these are of the queue's guarantee, else its maximum, else the cluster."""
    largest = 0.0
    measure = queue.measure
    for name, used in amounts.items():
        if name == APPLICATIONS:
            continue
        if name in measure:
            share = used / (measure[name] or 1)
        elif POOL in name and plain_name(name) in measure:
            continue
        else:
            share = used / (capacity.get(name) or 1)
        if share > largest:
            largest = share
    return largest


def among_siblings(queue: Queue, amounts: Mapping[str, float], capacity: Mapping[str, int]) -> float:
    """The lowest is served first."""
    in_turn = queue.parent is None or queue.parent.division is Division.IN_TURN
    return share_of(queue, amounts, capacity) if in_turn else level(queue, amounts, capacity)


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
        if (heap := self._heaps.get(queue)) is None:
            return None
        while heap and self._entries.get(heap[0][-1]) is not heap[0]:
            heappop(heap)
        if not heap:
            del self._heaps[queue], self._waiting[queue]
            return None
        _, _, _, _, _, arrival, _, priority, leaf, _ = heap[0]
        return leaf, (priority, self._waiting[queue], arrival)

    def _enter(self, parent: Queue, child: Queue) -> None:
        if old := self._entries.pop(child, None):
            self._waiting[parent] += old[4]
        if best := self._best(child):
            leaf, (priority, waiting, arrival) = best
            priority, used = child.shown(priority), among_siblings(child, child.account.used, self._capacity)
            policy, past = parent.policy, _NO_PAST
            if policy.history:
                # Room that a sibling has yet to get of its guarantee would only be taken back.
                past = used >= 1 or not child.guaranteed, self._past_share(child)
            first, serial = -priority if policy.priority_first else 0, next(self._serial)
            entry = (
                (leaf.demoted_by is not None, first),
                past,
                used,
                -priority,
                -waiting,
                arrival,
                serial,
                priority,
                leaf,
                child,
            )
            self._entries[child] = entry
            if heap := self._heaps.get(parent):
                self._waiting[parent] += waiting
                (heapreplace if heap[0] is old else heappush)(heap, entry)
            else:
                self._heaps[parent], self._waiting[parent] = [entry], waiting
