"""Who may be evicted for an ask, and in which order, under guarantees, fences and priority."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from heapq import merge
from itertools import takewhile
from math import inf
from operator import itemgetter
from typing import NamedTuple

from dibs_core.cluster.node import Node
from dibs_core.model.application import Allocation, Application, Step, Task
from dibs_core.model.ask import Ask
from dibs_core.placement.trial import Trial
from dibs_core.planning.budgets import Disruptions
from dibs_core.planning.world import World
from dibs_core.queues.guarantee import within_guarantee
from dibs_core.queues.policy import Preemption
from dibs_core.queues.tree import Queue
from dibs_core.resources import NOTHING, Resources

_FRESH, _FRESH_PER_STEP = 2.0, 40e-6
"""Seconds for which the sorted lists serve: the longer, the more they have cost."""
_MOST_LISTED = 10_000
"""Of one leaf, the newest. The others are found node by node."""

_Order = tuple[bool, bool, float, int]
_Entry = tuple[_Order, Application, Task | None]


@dataclass(frozen=True, slots=True, eq=False)
class Victim:
    """What goes as one: a pod that no gang needs or, with no `task`, a whole gang."""

    app: Application
    task: Task | None
    guarantees: list[Queue]
    priority: Callable[[int], bool]
    """Whether a pod of that priority may be evicted."""

    @property
    def tasks(self) -> list[Task]:
        return [self.task] if self.task else self.app.running_pods()

    @property
    def rooms(self) -> list[Allocation]:
        return list(filter(None, [self.task.allocation])) if self.task else list(self.app.allocations)

    def evictable(self, world: World) -> bool:
        tasks, gang = self.tasks, self.app.gang
        if any(task.slot for task in tasks) != (self.task is None):
            return False
        if self.task is None and not (gang and gang.running):
            return False
        return all(
            task.step is Step.BOUND
            and not (task.leaving or task.pod.daemon or world.eviction_backoff.get(task, 0) > world.now)
            and self.priority(task.pod.priority)
            for task in tasks
        )


def entitled(world: World, ask: Ask, queue: Queue) -> bool:
    """Whether the queue stays within its guarantee, counting what is already being freed for it."""
    return within_guarantee(queue, ask.total + Resources(world.nominations.quota.get(queue.account)))


class Terms(NamedTuple):
    """On which a leaf gives up pods to one ask."""

    guarantees: list[Queue]
    """The queues above it, and not above the preemptor, that must keep their guarantee."""
    low_enough: Callable[[int], bool]


class Candidates:
    """Pods that no gang needs, then whole gangs, each newest first. Those that ask to be spared come last.

    The lists are kept for a while, for all preemptors. A victim is looked at again before it is taken.
    """

    def __init__(self, world: World) -> None:
        self._world = world
        self._leaves: dict[Queue, tuple[float, list[_Entry]]] = {}
        self._lowest: dict[Queue, list[tuple[int, Queue, Queue]]] = {}
        self._fresh_until = -inf
        self._config = world.tree.config

    def terms(self, ask: Ask) -> dict[Queue, Terms]:
        """The leaves that have a pod of low enough priority. After a GaveUp, it goes on from there."""
        world, found = self._world, {}
        if world.now >= self._fresh_until or self._config is not world.tree.config:
            self._leaves, self._lowest, self._config = {}, {}, world.tree.config
            self._fresh_until = world.now + _FRESH
        for ours, parent in _contested(world, ask):
            most = _lifted(ask.priority, ask.queue, ours)
            for _, top, leaf in takewhile(lambda entry: entry[0] <= most, self._by_priority(parent)):  # noqa: B023
                if top is not ours:
                    guarantees = [
                        queue for queue in leaf.lineage[: leaf.lineage.index(top) + 1] if queue.guaranteed
                    ]
                    found[leaf] = Terms(guarantees, partial(_low_enough, leaf, top, most))
        world.meter.steps += 4 * len(found)
        return found

    def in_order(self, terms: Mapping[Queue, Terms]) -> Iterator[Victim]:
        for _, app, task in merge(*(self._leaves[leaf][1] for leaf in terms), key=itemgetter(0)):
            self._world.meter.spend(3)
            if app.queue in terms and app.queue:
                yield Victim(app, task, *terms[app.queue])

    def on_node(self, node: Node, terms: Mapping[Queue, Terms]) -> list[Victim]:
        self._world.meter.spend(3 + 3 * node.allocations)
        found = {
            (app, None if held.slot else held.task): Victim(
                app, None if held.slot else held.task, *terms[app.queue]
            )
            for held in self._world.ledger.on_node(node)
            if (app := held.app)
            and app.queue in terms
            and app.queue
            and (held.slot or held.task in app.tasks)
        }
        return sorted(found.values(), key=lambda victim: _order(victim.app, victim.task))

    def _by_priority(self, parent: Queue) -> list[tuple[int, Queue, Queue]]:
        """For each leaf below: its lowest priority as the parent sees it, the child above it, and it."""
        if parent not in self._lowest:
            lowest = [
                (_lifted(int(priority), leaf, top), top, leaf)
                for top in parent.children.values()
                for leaf in top.walk()
                if leaf.applications and leaf.policy.preemption is not Preemption.DISABLED
                if (priority := self._listed(leaf)) < inf
            ]
            self._lowest[parent] = sorted(lowest, key=itemgetter(0))
        return self._lowest[parent]

    def _listed(self, leaf: Queue) -> float:
        if leaf not in self._leaves:
            self._world.meter.spend(5)
            entries, lowest = list[_Entry](), inf
            for app in reversed(list(self._world.ledger.in_queue(leaf))):
                for held in app.allocations:
                    lowest = min(lowest, held.task.pod.priority) if held.task else lowest
                if len(entries) < _MOST_LISTED and app.allocations:
                    tasks = [task for task in app.running_pods() if not task.slot][-_MOST_LISTED:]
                    entries += [
                        (_order(app, task), app, task) for task in [*tasks, *([None] if app.gang else [])]
                    ]
            self._leaves[leaf] = lowest, sorted(entries, key=itemgetter(0))
            steps = 3 * len(entries) + leaf.applications
            self._world.meter.steps += steps
            self._fresh_until += steps * _FRESH_PER_STEP
        return self._leaves[leaf][0]


class VictimSet:
    """The victims that a trial has vacated, kept within guarantees and disruption budgets."""

    def __init__(self, world: World, trial: Trial, ask: Ask, short: Collection[str]) -> None:
        self._world = world
        self._trial = trial
        self._short = short
        self._claimed = [
            name for name in short if any(name in queue.guaranteed for queue in ask.queue.lineage)
        ]
        self._floors: dict[Queue, list[str] | None] = {}
        self._disruptions = Disruptions(world)
        world.meter.steps += len(world.ends.leaving)
        self.taken: dict[Victim, tuple[list[Task], list[Allocation]]] = {}

    def take(self, victim: Victim) -> bool:
        rooms = [room for room in victim.rooms if not room.vacated]
        size = sum((room.shape.size for room in rooms[1:]), rooms[0].shape.size) if rooms else NOTHING
        self._trial.meter.spend(8 + 3 * len(rooms))
        if not (rooms and self.can_give(victim.guarantees, size)):
            return False
        tasks = [task for task in victim.tasks if task.allocation and not task.allocation.vacated]
        if not (tasks and victim.evictable(self._world)) or self._disruptions.take(tasks):
            return False
        self.taken[victim] = (tasks, rooms)
        for room in rooms:
            self._trial.vacate(room)
        return True

    def spare(self, victim: Victim) -> None:
        tasks, rooms = self.taken.pop(victim)
        self._disruptions.give_back(tasks)
        for room in rooms:
            self._trial.restore(room)

    def can_give(self, guarantees: list[Queue], size: Resources) -> bool:
        return all(self._can_give(queue, size) for queue in guarantees)

    def _can_give(self, queue: Queue, size: Resources) -> bool:
        """A queue gives only if it is above its guarantee in what the ask claims, and stays there."""
        used, guaranteed = queue.account.used, queue.guaranteed
        if queue not in self._floors:
            over = [
                name for name in self._claimed or guaranteed if used.get(name, 0) > guaranteed.get(name, 0)
            ]
            # Else two queues that are guaranteed different things could each take the other's.
            floors = over if all(name in guaranteed for name in over) else [*over, *self._short]
            self._floors[queue] = floors if over else None
        names = self._floors[queue]
        return names is not None and all(
            used[name] - size[name] >= guaranteed.get(name, 0) for name in names if name in size
        )


def _order(app: Application, task: Task | None) -> _Order:
    if task and task.allocation:
        return task.pod.evict_last, False, -task.allocation.since, -task.arrival
    return any(task.pod.evict_last for task in app.tasks), True, -(app.started_at or 0), -app.arrival


def _contested(world: World, ask: Ask) -> Iterator[tuple[Queue, Queue]]:
    """Each queue above the ask whose siblings it may take from, with their parent.

    Only a queue that ends up within its guarantee takes, and only one above its own gives, so two
    queues never evict each other back and forth.
    """
    guaranteed = False
    for ours in ask.queue.lineage:
        over_max = not ours.account.allows(ask.charge, ours.account.used)
        if ours.parent is None or over_max or ours.policy.preemption is Preemption.FENCE:
            return
        if ours.guaranteed:
            if not entitled(world, ask, ours):
                return
            guaranteed = True
        if guaranteed:
            yield ours, ours.parent


def _lifted(priority: int, leaf: Queue, top: Queue) -> int:
    for queue in leaf.lineage[: leaf.lineage.index(top) + 1]:
        priority = queue.shown(priority)
    return priority


def _low_enough(leaf: Queue, top: Queue, most: int, priority: int) -> bool:
    return _lifted(priority, leaf, top) <= most
