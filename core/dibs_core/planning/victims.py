"""Who may be evicted for an ask, and in which order, under guarantees, fences and priority."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from dibs_core.placement.node import Allocation
from dibs_core.placement.trial import Trial
from dibs_core.queues.order import within_guarantee
from dibs_core.queues.policy import Preemption
from dibs_core.queues.tree import Queue
from dibs_core.resources import Resources
from dibs_core.state import State
from dibs_core.work.application import Application, Step, Task
from dibs_core.work.ask import Ask
from dibs_core.work.eviction import running_pods
from dibs_core.work.gang import Stage


@dataclass(slots=True, eq=False)
class Victim:
    """What goes as one: a pod that no gang needs, or a whole gang."""

    app: Application
    tasks: list[Task]
    rooms: list[Allocation]
    guarantees: list[Queue]
    """The queues above it, and not above the preemptor, that must keep their guarantee."""
    whole: bool


def entitled(state: State, ask: Ask, queue: Queue) -> bool:
    """Whether the queue stays within its guarantee, counting what is already being freed for it."""
    return within_guarantee(queue, ask.total + Resources(state.reservations.quota.get(queue.account)))


def candidates(state: State, ask: Ask) -> list[Victim]:
    """Pods that no gang needs, then whole gangs, each newest first. Those that ask to be spared come last."""
    victims = [
        victim
        for ours, theirs in _rivals(state, ask)
        for leaf in theirs.walk()
        if leaf.applications and leaf.policy.preemption is not Preemption.DISABLED
        for victim in _victims_in(state, leaf, theirs, _lifted(ask.priority, ask.queue, ours))
    ]

    def order(victim: Victim) -> tuple[bool, bool, float, int]:
        since = victim.app.started_at or 0 if victim.whole else victim.rooms[0].since
        return any(task.pod.spare_me for task in victim.tasks), victim.whole, -since, -victim.tasks[0].arrival

    return sorted(victims, key=order)


class Toll:
    """The victims that a trial has vacated, kept within guarantees and disruption budgets."""

    def __init__(self, state: State, trial: Trial) -> None:
        self._rules = state.rules
        self._trial = trial
        self._evictions: Counter[str] = Counter()
        self._allowed: dict[str, int] = {}
        self.taken: dict[Victim, tuple[list[Task], list[Allocation]]] = {}
        # A budget learns of an eviction only a moment after it was decided.
        for reservation in state.reservations.by_ask.values():
            tasks = (room.task for room in reservation.awaited)
            self._count([task for task in tasks if task and task.live and not task.pod.placeholder], 1)

    def take(self, victim: Victim) -> bool:
        rooms = [room for room in victim.rooms if not room.vacated]
        tasks = [task for task in victim.tasks if task.allocation and not task.allocation.vacated]
        if not tasks or not all(_share(queue) > 1 for queue in victim.guarantees):
            return False
        self.taken[victim] = (tasks, rooms)
        budgets = self._count(tasks, 1)
        for room in rooms:
            self._trial.vacate(room)
        if all(_share(queue) >= 1 for queue in victim.guarantees) and all(
            self._evictions[name] <= self._allowed[name] for name in budgets
        ):
            return True
        self.spare(victim)
        return False

    def spare(self, victim: Victim) -> None:
        tasks, rooms = self.taken.pop(victim)
        self._count(tasks, -1)
        for room in rooms:
            self._trial.restore(room)

    def _count(self, tasks: list[Task], step: int) -> set[str]:
        names = set()
        for task in tasks:
            for name, allowed in self._rules.budgets(task.pod.traits).items():
                self._evictions[name] += step
                self._allowed[name] = min(allowed, self._allowed.get(name, allowed))
                names.add(name)
        return names


def _share(queue: Queue) -> float:
    return max(queue.account.used.get(name, 0) / amount for name, amount in queue.guaranteed.items())


def _rivals(state: State, ask: Ask) -> Iterator[tuple[Queue, Queue]]:
    """Pairs of sibling queues: the one that the ask is under, and one that it may take from.

    Only a queue that ends up within its guarantee takes, and only one above its own gives, so two
    queues never evict each other back and forth.
    """
    guaranteed = False
    for ours in ask.queue.lineage:
        over_max = not ours.account.allows(ask.charge, ours.account.used)
        if ours.parent is None or over_max or ours.policy.preemption is Preemption.FENCE:
            return
        if ours.guaranteed:
            if not entitled(state, ask, ours):
                return
            guaranteed = True
        if guaranteed:
            yield from ((ours, theirs) for theirs in ours.parent.children.values() if theirs is not ours)


def _lifted(priority: int, leaf: Queue, top: Queue) -> int:
    for queue in leaf.lineage[: leaf.lineage.index(top) + 1]:
        priority = queue.shown(priority)
    return priority


def _victims_in(state: State, leaf: Queue, top: Queue, priority: int) -> Iterator[Victim]:
    guarantees = [queue for queue in leaf.lineage[: leaf.lineage.index(top) + 1] if queue.guaranteed]
    if not all(_share(queue) > 1 for queue in guarantees):
        return

    def evictable(task: Task) -> bool:
        protected = task.pod.daemon or state.spared.get(task, 0) > state.now
        return not protected and task.step is Step.BOUND and _lifted(task.pod.priority, leaf, top) <= priority

    for app in leaf.applications:
        tasks = running_pods(app)
        for task in tasks:
            if task.allocation and not task.slot and evictable(task):
                yield Victim(app, [task], [task.allocation], guarantees, whole=False)
        running = app.gang and app.gang.stage is Stage.RUNNING and any(task.slot for task in tasks)
        if running and all(map(evictable, tasks)):
            yield Victim(app, tasks, list(app.allocations), guarantees, whole=True)
