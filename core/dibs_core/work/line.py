"""One leaf's waiting line. Its lists are many and mostly short, so they are plain ones, kept sorted."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterator
from heapq import heappop, heappush, merge
from typing import TYPE_CHECKING

from dibs_core.queues.quota import APPLICATIONS
from dibs_core.queues.tree import Queue
from dibs_core.work.application import Application
from dibs_core.work.ask import Ask, Order

if TYPE_CHECKING:
    from dibs_core.work.waits import Blocker


class Lane:
    """Asks so alike that whatever stops the first stops them all. Only the first is ever tried."""

    __slots__ = ("aside", "asks", "awake", "blocker", "first", "key", "line", "order")

    def __init__(self, key: Hashable, line: Line, first: Ask) -> None:
        self.key = key
        self.line = line
        self.first = first
        self.asks: list[tuple[Order, Ask]] = []
        self.order: Order = ()
        self.awake = False
        self.aside = False
        """It could not start even if all finite work left, so it is out of the line and blocks no one."""
        self.blocker: Blocker | None = None


def order_of(ask: Ask) -> Order:
    """Two parts, between which a `fair` leaf puts the application's share."""
    app, unpromised = ask.app, ask.promise is None
    if ask.queue.policy.priority_first:
        return (not ask.urgent, -ask.priority, unpromised), (app.created, app.arrival, ask.since, ask.serial)
    if ask.queue.policy.fair:
        return (not ask.urgent, 0, unpromised), (-ask.priority, app.created, app.arrival, ask.serial)
    return (not ask.urgent, 0, unpromised), (app.created, -ask.priority, app.arrival, ask.serial)


def lane_key(ask: Ask) -> Hashable:
    app, need, running = ask.app, ask.needs[0], ask.app.running
    own: Hashable = None
    if ask.whole:
        # The clock of a timeout, and the placeholders shown to autoscalers, are each gang's own.
        gang = app.gang
        if gang and (ask.particular or ask.urgent or gang.spec.style or gang.missing):
            own = ask
    elif ask.vacates or ask.spare:
        own = ask
    elif ask.particular:
        own = need.traits
    if ask.preempting:
        own = ask
    return (
        ask.counts,
        ask.whole,
        ask.urgent,
        ask.priority,
        ask.bound,
        ask.finite,
        app.routed.user.name,
        app.routed.user.groups,
        running and (True, ask.yields_before),
        app.gang and (app.gang.spec.topology, app.gang.spec.preferred_topology),
        app if running and (app.own or ask.topological) else None,
        (need.task.pod if need.task else app.origin).preempts,
        own,
    )


class Line:
    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.by_key: dict[Hashable, Lane] = {}
        self.aside: dict[Lane, None] = {}
        self.head: Ask | None = None
        self.pods = 0
        self.awake = 0
        self._lanes: list[tuple[Order, Lane]] = []
        self._behind: list[tuple[Order, int, Lane]] = []
        self._pushes = 0
        self._sharing: dict[Application, dict[Lane, None]] = {}

    @property
    def front(self) -> Lane | None:
        return self._lanes[0][1] if self._lanes else None

    def asks(self) -> Iterator[Ask]:
        """In order, without those that wait aside."""

        def ordered(lane: Lane) -> Iterator[tuple[Order, Ask]]:
            return (((order[0], lane.order[1], order[1]), ask) for order, ask in lane.asks)

        return (ask for _, ask in merge(*(ordered(lane) for _, lane in self._lanes)))

    def add(self, ask: Ask) -> Lane:
        key = lane_key(ask)
        lane = self.by_key.get(key)
        if lane is None:
            lane = self.by_key[key] = Lane(key, self, ask)
            if ask.app.running and ask.app.own:
                self._sharing.setdefault(ask.app, {})[lane] = None
        ask.lane, ask.order = lane, order_of(ask)
        if lane.asks and ask.order < lane.asks[-1][0]:
            insort(lane.asks, (ask.order, ask))
        else:
            lane.asks.append((ask.order, ask))
        self.pods += len(ask.needs)
        if not lane.order or ask.order < lane.first.order:
            self._sort(lane)
        return lane

    def remove(self, ask: Ask, lane: Lane) -> None:
        ask.lane = None
        self.pods -= len(ask.needs)
        if ask is not lane.first:
            del lane.asks[-1 if lane.asks[-1][1] is ask else bisect_left(lane.asks, (ask.order,))]
            return
        lane.asks.pop(0)
        self._sort(lane)
        if not lane.asks:
            del self.by_key[lane.key]
            self.aside.pop(lane, None)
            if lanes := self._sharing.get(ask.app):
                lanes.pop(lane, None)
                if not lanes:
                    del self._sharing[ask.app]

    def reorder(self, ask: Ask, lane: Lane) -> None:
        del lane.asks[bisect_left(lane.asks, (ask.order,))]
        ask.order = order_of(ask)
        insort(lane.asks, (ask.order, ask))
        self._sort(lane)

    def reshare(self, app: Application) -> None:
        for lane in self._sharing.get(app, ()):
            self._sort(lane)

    def set_aside(self, lane: Lane, aside: bool) -> None:
        if aside != lane.aside:
            lane.aside = aside
            if aside:
                del self._lanes[bisect_left(self._lanes, (lane.order,))]
                self.aside[lane] = None
            else:
                insort(self._lanes, (lane.order, lane))
                del self.aside[lane]

    def offer(self, lane: Lane, duration: float) -> None:
        """Has a lane that is awake tried even while it is behind the head: the shortest first."""
        self._pushes += 1
        heappush(
            self._behind, ((lane.order[0], not lane.first.exempt, duration, lane.order), self._pushes, lane)
        )

    def next(self) -> Lane | None:
        if not self.awake:
            self._behind.clear()
            return None
        if (front := self._lanes[0][1]).awake:
            return front
        while not self._behind[0][2].awake:
            heappop(self._behind)
        return self._behind[0][2]

    def _sort(self, lane: Lane) -> None:
        lanes = self._lanes
        if lane.order and not lane.aside:
            del lanes[0 if lanes[0][1] is lane else bisect_left(lanes, (lane.order,))]
        if lane.asks:
            lane.first = first = lane.asks[0][1]
            lane.order = (first.order[0], self._share(first.app) if first.app.own else (), first.order[1])
            if lane.aside:
                return
            if lanes and lanes[0][0] < lane.order:
                insort(lanes, (lane.order, lane))
            else:
                lanes.insert(0, (lane.order, lane))

    def _share(self, app: Application) -> tuple[float, ...]:
        """Each resource's use against the guarantee, or its bare amount, largest first."""
        if not (app.own and app.running):
            return ()
        used = ((name, amount) for name, amount in app.own.used.items() if amount and name != APPLICATIONS)
        return tuple(sorted((n / self.queue.guaranteed.get(name, 1) for name, n in used), reverse=True))
