"""Running work in the order in which it is evicted: lowest priority, pods that no gang needs, newest."""

from collections.abc import Iterable, Iterator, Mapping
from heapq import merge
from math import inf
from operator import attrgetter, itemgetter
from typing import NamedTuple

from dibs_core.cluster.node import Node
from dibs_core.model.application import Allocation, Application, Task
from dibs_core.planning.credit import LISTING_SECONDS_PER_STEP
from dibs_core.planning.world import World
from dibs_core.queues.tree import Queue

_FRESH = 2.0
"""Seconds for which a listing that is worth keeping serves at least."""
_WORTH_KEEPING = 2000
_MOST_LISTED = 10_000
"""Of one leaf. The others are found node by node."""


class Entry(NamedTuple):
    """A pod or, with no `task`, a gang. Entries sort by themselves, as no two have one arrival."""

    spared: bool
    """It asks to go last."""
    priority: int
    gang: bool
    age: float
    arrival: int
    app: Application
    task: Task | None


def entries(allocations: Iterable[Allocation], gangs: set[Application]) -> Iterator[Entry]:
    """Of the gangs, only those that are not in `gangs` yet."""
    for held in allocations:
        app, task = held.app, held.task
        if app is None:
            continue
        if held.slot is None and task in app.tasks and task:
            yield Entry(task.pod.evict_last, task.pod.priority, False, -held.since, -task.arrival, app, task)
        elif held.slot and app not in gangs:
            gangs.add(app)
            pods = [member.pod for member in app.tasks if member.allocation] or [app.first_pod]
            spared, priority = any(pod.evict_last for pod in pods), max(pod.priority for pod in pods)
            yield Entry(spared, priority, True, -(app.started_at or 0), -app.arrival, app, None)


class Listing:
    """What runs on some nodes, by leaf. It serves for a while, so a victim is looked at again when taken."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.fresh_until = -inf
        self.lowest: dict[Queue, int] = {}
        """The lowest priority in each leaf."""
        self._listed = self._steps = 0
        self._gangs: set[Application] = set()
        self._leaves: dict[Queue, list[Entry]] = {}
        self._unsorted: set[Queue] = set()
        self._below: dict[Queue, list[tuple[int, Queue, Queue]]] = {}

    def extend(self, world: World, steps: int) -> bool:
        """Goes on for about so many steps, and tells whether it is complete."""
        spent = 0
        while self._listed < len(self.nodes) and spent < steps:
            node, self._listed = self.nodes[self._listed], self._listed + 1
            spent += 1 + 3 * node.allocations
            for entry in entries(world.ledger.on_node(node), self._gangs):
                if leaf := entry.app.queue:
                    self.lowest[leaf] = min(entry.priority, self.lowest.get(leaf, entry.priority))
                    self._leaves.setdefault(leaf, []).append(entry)
                    self._unsorted.add(leaf)
                    if len(self._leaves[leaf]) > 2 * _MOST_LISTED:
                        self._sorted(leaf)
        world.meter.count(spent)
        self._steps += spent
        if spent and self._steps > _WORTH_KEEPING:
            self.fresh_until = world.now + _FRESH + self._steps * LISTING_SECONDS_PER_STEP
        return self._listed == len(self.nodes)

    def below(self, world: World, parent: Queue) -> list[tuple[int, Queue, Queue]]:
        """For each leaf below: its lowest priority as the parent sees it, the child above it, and it."""
        if parent not in self._below:
            world.meter.count(4 * len(self.lowest))
            leaves = (leaf for leaf in self.lowest if parent in leaf.lineage[1:])
            tops = ((leaf.lineage[leaf.lineage.index(parent) - 1], leaf) for leaf in leaves)
            lowest = ((leaf.lifted(self.lowest[leaf], top), top, leaf) for top, leaf in tops)
            self._below[parent] = sorted(lowest, key=itemgetter(0))
        return self._below[parent]

    def in_order(self, world: World, tops: Mapping[Queue, Queue | None]) -> Iterator[Entry]:
        """Of these leaves. Priorities are compared as they show above each one's top."""

        def shown(leaf: Queue, top: Queue | None) -> Iterator[Entry]:
            world.meter.count(len(self._leaves[leaf]) if leaf in self._unsorted else 5)
            for entry in self._sorted(leaf):
                world.meter.spend(4)
                priority = leaf.lifted(entry.priority, top)
                yield entry if priority == entry.priority else entry._replace(priority=priority)

        return merge(*(shown(leaf, top) for leaf, top in tops.items()))

    def _sorted(self, leaf: Queue) -> list[Entry]:
        if leaf in self._unsorted:
            self._unsorted.remove(leaf)
            self._leaves[leaf] = sorted(self._leaves[leaf])[:_MOST_LISTED]
        return self._leaves[leaf]


class Candidates:
    """The listings, which all preemptors that the same nodes suit share."""

    def __init__(self) -> None:
        self._listings: dict[frozenset[Node] | None, Listing] = {}
        self._config: object = None

    def on(self, world: World, nodes: frozenset[Node] | None) -> Listing:
        """With no nodes given, on all."""
        listing = self._listings.get(nodes)
        if listing is None or world.now >= listing.fresh_until or self._config is not world.tree.config:
            kept = self._listings.items() if self._config is world.tree.config else ()
            self._listings = {key: other for key, other in kept if world.now < other.fresh_until}
            self._config = world.tree.config
            listing = self._listings[nodes] = Listing(
                sorted(world.nodes if nodes is None else nodes, key=attrgetter("arrival"))
            )
        return listing
