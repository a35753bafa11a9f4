"""Running work in the order in which it is evicted."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from heapq import merge
from math import inf
from operator import attrgetter, itemgetter
from typing import NamedTuple

from dibs_core.cluster.node import Node
from dibs_core.model.application import Allocation, Application, Task
from dibs_core.planning.credit import LISTING_SECONDS_PER_STEP
from dibs_core.planning.preemption.harm import Appraiser, Loss
from dibs_core.planning.world import World
from dibs_core.queues.tree import Queue

_FRESH = 2.0
"""Seconds for which a listing that is worth keeping serves at least."""
_PATIENCE = 300.0
"""Seconds for which one that is not complete is kept. Among many preemptors, the next turn can be far off."""
_WORTH_KEEPING = 2000
_MOST_LISTED = 10_000
"""Of one leaf. The others are found node by node."""


class Entry(NamedTuple):
    """A pod or, with no `task`, a whole application. Entries sort by themselves: no two have one arrival."""

    loss: Loss
    arrival: int
    app: Application
    task: Task | None


def entries(appraiser: Appraiser, rooms: Iterable[Allocation], wholes: set[Application]) -> Iterator[Entry]:
    """Of the applications that go whole, only those that are not in `wholes` yet."""
    for held in rooms:
        app, task = held.app, held.task
        if app is None or not (held.slot or (task in app.tasks and not held.leaving)):
            continue
        if task and not (held.slot or appraiser.goes_whole(app, task)):
            yield Entry(appraiser.of_pod(app, task), -task.arrival, app, task)
        elif app not in wholes:
            wholes.add(app)
            yield Entry(appraiser.of_application(app), -app.arrival, app, None)


def as_shown(entry: Entry, leaf: Queue, top: Queue | None) -> Entry:
    """With its priority as it shows above the top."""
    loss = entry.loss
    priority = leaf.lifted(loss.priority, top)
    return entry if priority == loss.priority else entry._replace(loss=loss._replace(priority=priority))


def _fresh_until(world: World, steps: int) -> float:
    return world.now + _FRESH + steps * LISTING_SECONDS_PER_STEP if steps > _WORTH_KEEPING else -inf


class Listing:
    """What runs on some nodes, by leaf. It serves for a while, so a victim is looked at again when taken."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.fresh_until = -inf
        self.lowest: dict[Queue, int] = {}
        """The lowest priority in each leaf."""
        self._listed = self._steps = 0
        self._wholes: set[Application] = set()
        self._leaves: dict[Queue, list[Entry]] = {}
        self._unsorted: set[Queue] = set()
        self._below: dict[Queue, list[tuple[int, Queue, Queue]]] = {}

    def extend(self, world: World, steps: int) -> bool:
        """Goes on for about so many steps, and tells whether it is complete."""
        spent, appraiser = 0, Appraiser(world)
        while self._listed < len(self.nodes) and spent < steps:
            node, self._listed = self.nodes[self._listed], self._listed + 1
            spent += 1 + 4 * node.allocations
            for entry in entries(appraiser, world.ledger.on_node(node), self._wholes):
                if leaf := entry.app.queue:
                    priority = entry.loss.priority
                    self.lowest[leaf] = min(priority, self.lowest.get(leaf, priority))
                    self._leaves.setdefault(leaf, []).append(entry)
                    self._unsorted.add(leaf)
                    if len(self._leaves[leaf]) > 2 * _MOST_LISTED:
                        self._sorted(leaf)
        world.meter.count(spent)
        self._steps += spent
        complete = self._listed == len(self.nodes)
        if spent:
            self.fresh_until = _fresh_until(world, self._steps) if complete else world.now + _PATIENCE
        return complete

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
        """Of these leaves, each with its top."""

        def shown(leaf: Queue, top: Queue | None) -> Iterator[Entry]:
            world.meter.count(len(self._leaves[leaf]) if leaf in self._unsorted else 5)
            for entry in self._sorted(leaf):
                world.meter.spend(4)
                yield as_shown(entry, leaf, top)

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
        self._movable: set[Node] = set()
        self._movable_for: dict[Hashable, bool] = {}
        self._movable_until = -inf
        self._config: object = None

    def any_movable(self, world: World, selectors: Collection[Hashable] | None) -> bool:
        """Whether a queue whose pods may be moved has work on these selectors' nodes, or else on any."""
        self._follow_config(world)
        if world.now >= self._movable_until:
            queues = world.tree.by_path.values()
            apps = (app for q in queues if q.policy.consolidate for app in world.ledger.in_queue(q))
            nodes = [room.node for app in apps for room in app.allocations]
            steps = len(queues) + len(nodes)
            world.meter.count(steps)
            self._movable, self._movable_until = set(nodes), _fresh_until(world, steps)
            self._movable_for = {}
        if selectors is None:
            return bool(self._movable)
        for selector in set(selectors).difference(self._movable_for):
            self._movable_for[selector] = not self._movable.isdisjoint(world.nodes.eligible.nodes(selector))
        return any(map(self._movable_for.get, selectors))

    def _follow_config(self, world: World) -> None:
        if self._config is not world.tree.config:
            self._config, self._listings, self._movable_until = world.tree.config, {}, -inf

    def on(self, world: World, nodes: frozenset[Node] | None) -> Listing:
        """With no nodes given, on all."""
        self._follow_config(world)
        listing = self._listings.get(nodes)
        if listing is None or world.now >= listing.fresh_until:
            self._listings = {
                key: kept for key, kept in self._listings.items() if world.now < kept.fresh_until
            }
            listing = self._listings[nodes] = Listing(
                sorted(world.nodes if nodes is None else nodes, key=attrgetter("arrival"))
            )
        return listing
