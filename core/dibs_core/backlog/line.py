"""One leaf's waiting line. Its lists are many and mostly short, so they are plain ones, kept sorted."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from heapq import heappop, heappush, merge
from itertools import islice

from dibs_core.backlog.standing import NO_PLACE, Place, Standing
from dibs_core.model.application import Application
from dibs_core.model.ask import SERVICE_LEAD, Ask, Kind, SortKey
from dibs_core.queues.policy import Discipline
from dibs_core.queues.quota import APPLICATIONS
from dibs_core.queues.tree import Queue
from dibs_core.rules import Rules


class LaneState(Enum):
    ACTIVE = auto()
    BLOCKED = auto()
    INFEASIBLE = auto()
    """Waiting its turn would not start it, so it is out of the line's order and blocks no one."""


@dataclass(slots=True, eq=False, repr=False)
class Lane:
    """Asks so alike that whatever stops the first stops them all. Only the first is ever tried."""

    key: Hashable
    line: Line
    first: Ask
    asks: list[tuple[SortKey, Ask]] = field(default_factory=list)
    order: SortKey = ()
    state: LaneState = LaneState.BLOCKED


def order_of(ask: Ask) -> SortKey:
    """Two parts, between which goes its lane's place by shares and expected work."""
    app, unpromised = ask.app, ask.promise is None
    created, arrival = app.created, app.arrival
    if ask.next_pod or ask.scales_up:
        created, arrival = ask.since, ask.serial
    elif ask.dispatched:
        created, arrival = ask.since - SERVICE_LEAD, ask.serial
    tier = 0 if ask.kind.urgent else 1 if ask.boosted else 2
    if ask.kind.urgent:
        return (tier, -ask.priority * ask.queue.policy.priority_first, unpromised), ask.urgency
    if ask.queue.policy.priority_first:
        return (tier, -ask.priority, unpromised), (created, arrival, ask.since, ask.serial)
    if ask.queue.policy.fair:
        return (tier, 0, unpromised), (-ask.priority, created, arrival, ask.serial)
    return (tier, 0, unpromised), (created, -ask.priority, arrival, ask.serial)


def lane_key(ask: Ask, rules: Rules) -> Hashable:
    app, need, running = ask.app, ask.first, ask.app.running
    own: Hashable = None
    if ask.kind.whole:
        # The clock of a timeout, and the placeholders shown to autoscalers, are each gang's own.
        gang = app.gang
        if gang and (
            ask.stateful or ask.kind is not Kind.GANG or ask.min_resources or gang.spec.style or gang.missing
        ):
            own = ask
    elif ask.replaces or ask.room_coming:
        own = ask
    elif ask.stateful:
        own = rules.likeness(need.shape, need.traits)
    if ask.nominated:
        own = ask
    apart = app.own or app.in_the_way or ask.topological or (need.group and need.extended)
    return (
        ask.counts,
        ask.kind.whole,
        ask.kind.urgent,
        ask.boosted,
        ask.guests,
        ask.priority,
        ask.time_limit,
        ask.ends_by,
        ask.finite,
        app.routing_pod.user.name,
        app.routing_pod.user.groups,
        running and (ask.next_pod, ask.yields_before),
        ask.series,
        app.gang and app.gang.spec.domains,
        running and app.gang and app.gang.spec.slicing and need.task,
        app if running and apart else None,
        (need.task.pod if need.task else app.first_pod).preempts,
        own,
    )


class Line:
    def __init__(self, queue: Queue, standing: Standing) -> None:
        self.queue = queue
        self._standing = standing
        self.by_key: dict[Hashable, Lane] = {}
        self.infeasible: dict[Lane, None] = {}
        self.head: Ask | None = None
        self.pods = 0
        self.active = 0
        self._lanes: list[tuple[SortKey, Lane]] = []
        self._behind: list[tuple[SortKey, int, Lane]] = []
        self._pushes = 0
        self.apart: dict[Application, dict[Lane, None]] = {}
        """The lanes of each running application that has a share or a domain of its own."""

    @property
    def front(self) -> Lane | None:
        return self._lanes[0][1] if self._lanes else None

    def firsts(self, most: int) -> list[Lane]:
        return [lane for _, lane in self._lanes[:most]]

    def asks(self) -> Iterator[Ask]:
        """In order, without the infeasible ones."""
        return self._merged(self._lanes)

    def first_asks(self, most: int) -> list[Ask]:
        return list(islice(self._merged(self._lanes[:most]), most))

    @staticmethod
    def _merged(lanes: list[tuple[SortKey, Lane]]) -> Iterator[Ask]:
        def ordered(lane: Lane) -> Iterator[tuple[SortKey, Ask]]:
            return (((order[0], lane.order[1], order[1]), ask) for order, ask in lane.asks)

        return (ask for _, ask in merge(*(ordered(lane) for _, lane in lanes)))

    def add(self, ask: Ask, rules: Rules) -> Lane:
        key = lane_key(ask, rules)
        lane = self.by_key.get(key)
        if lane is None:
            lane = self.by_key[key] = Lane(key, self, ask)
            if ask.app.running and (ask.app.own or ask.topological):
                self.apart.setdefault(ask.app, {})[lane] = None
        ask.order = order_of(ask)
        self.join(ask, lane)
        return lane

    def join(self, ask: Ask, lane: Lane) -> None:
        if lane.asks and ask.order < lane.asks[-1][0]:
            insort(lane.asks, (ask.order, ask))
        else:
            lane.asks.append((ask.order, ask))
        self.pods += ask.size
        if not lane.order or ask.order < lane.first.order:
            self._sort(lane)

    def remove(self, ask: Ask, lane: Lane) -> None:
        self.pods -= ask.size
        if ask is not lane.first:
            del lane.asks[-1 if lane.asks[-1][1] is ask else bisect_left(lane.asks, (ask.order,))]
            return
        lane.asks.pop(0)
        self._sort(lane)
        if not lane.asks:
            del self.by_key[lane.key]
            if not self.by_key:
                self._behind.clear()
            self.infeasible.pop(lane, None)
            self.active -= lane.state is LaneState.ACTIVE
            lane.state = LaneState.BLOCKED
            if lanes := self.apart.get(ask.app):
                lanes.pop(lane, None)
                if not lanes:
                    del self.apart[ask.app]

    def reorder(self, ask: Ask, lane: Lane) -> None:
        del lane.asks[bisect_left(lane.asks, (ask.order,))]
        ask.order = order_of(ask)
        insort(lane.asks, (ask.order, ask))
        self._sort(lane)

    def reshare(self, app: Application) -> None:
        for lane in self.apart.get(app, ()):
            self._sort(lane)

    def review(self) -> None:
        """Time has passed, so lanes may have changed places."""
        for lane in self.by_key.values():
            lane.order = (lane.order[0], self._place(lane.first), lane.order[2])
        self._lanes = sorted((lane.order, lane) for _, lane in self._lanes)

    def set_state(self, lane: Lane, state: LaneState) -> None:
        before, lane.state = lane.state, state
        self.active += (state is LaneState.ACTIVE) - (before is LaneState.ACTIVE)
        if state is LaneState.INFEASIBLE and lane not in self.infeasible:
            del self._lanes[bisect_left(self._lanes, (lane.order,))]
            self.infeasible[lane] = None
        elif before is LaneState.INFEASIBLE and state is not before:
            insort(self._lanes, (lane.order, lane))
            del self.infeasible[lane]

    def offer(self, lane: Lane, duration: float) -> None:
        """Has an active lane tried even while it is behind the head: the shortest first."""
        self._pushes += 1
        heappush(
            self._behind,
            ((lane.order[0], not lane.first.ignores_earmarks, duration, lane.order), self._pushes, lane),
        )

    def tidy(self) -> None:
        if len(self._behind) > 2 * len(self.by_key):
            self._behind = sorted(entry for entry in self._behind if entry[2].asks)

    def dismantle(self) -> None:
        self.by_key, self.infeasible, self.apart, self._lanes, self._behind = {}, {}, {}, [], []

    def next(self) -> Lane | None:
        if not self.active:
            self._behind.clear()
            return None
        if (front := self._lanes[0][1]).state is LaneState.ACTIVE:
            return front
        while self._behind[0][2].state is not LaneState.ACTIVE:
            heappop(self._behind)
        return self._behind[0][2]

    def _sort(self, lane: Lane) -> None:
        lanes, ordered = self._lanes, lane not in self.infeasible
        if lane.order and ordered:
            del lanes[0 if lanes[0][1] is lane else bisect_left(lanes, (lane.order,))]
        if lane.asks:
            lane.first = first = lane.asks[0][1]
            lane.order = (first.order[0], self._place(first), first.order[1])
            if not ordered:
                return
            if lanes and lanes[0][0] < lane.order:
                insort(lanes, (lane.order, lane))
            else:
                lanes.insert(0, (lane.order, lane))

    def _place(self, ask: Ask) -> Place:
        if ask.app.own or self.queue.policy.order is Discipline.SHORTEST:
            return self._standing.place(ask, self._share(ask.app))
        return NO_PLACE

    def _share(self, app: Application) -> tuple[float, ...]:
        """Each resource's use against the guarantee, or its bare amount, largest first."""
        if not (app.own and app.running):
            return ()
        used = ((name, amount) for name, amount in app.own.used.items() if amount and name != APPLICATIONS)
        return tuple(sorted((n / self.queue.guaranteed.get(name, 1) for name, n in used), reverse=True))
