"""Which running work an entitlement may evict, and what protects the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from itertools import takewhile
from typing import NamedTuple

from dibs_core.model.application import Allocation, Application, Step, Task
from dibs_core.model.ask import Ask
from dibs_core.planning.preemption.candidates import Listing
from dibs_core.planning.preemption.disruptions import Disruptions
from dibs_core.planning.preemption.goal import Goal
from dibs_core.planning.preemption.grounds import Entitlement, Ground
from dibs_core.planning.world import World
from dibs_core.queues.guarantee import borrowed, within_guarantee
from dibs_core.queues.policy import Preemption
from dibs_core.queues.tree import Queue
from dibs_core.resources import NOTHING, POOL, Resources, Tally, is_extended, plain_name


class Harm(IntEnum):
    """A search takes victims that do more harm only when the others will not do."""

    LEAST = auto()
    STRADDLING = auto()
    """It leaves its queue below its guarantee."""
    PROTECTED = auto()
    """Never evicted. An explanation takes such victims, to find out what stands in the way."""


class Shield(Enum):
    PRIORITY = auto()
    FENCE = auto()
    POLICY = auto()
    MIN_RUNTIME = auto()
    BUDGET = auto()
    REFUSAL = auto()
    GUARANTEE = auto()
    """It borrows only what its queue's guarantee omits, and would have the right to come back."""


class Protection(NamedTuple):
    shield: Shield
    name: str
    """Of the queue or the budget."""
    until: float = 0


class Terms(NamedTuple):
    """On which a leaf gives up work to one entitlement."""

    top: Queue | None
    """The highest queue above it that is not above the preemptor. None for the preemptor's own leaf."""
    most: int
    """The highest priority that may go, as it shows above the top."""
    guarantees: list[Queue]
    """The queues up to the top that have a guarantee."""
    fence: Queue | None = None
    """What keeps the preemptor from it."""
    beyond: frozenset[str] = frozenset()
    """What a queue above the preemptor would borrow itself. That must come from inside that queue."""


@dataclass(frozen=True, slots=True, eq=False)
class Victim:
    """What goes as one: a pod that no gang needs or, with no `task`, a whole gang."""

    app: Application
    task: Task | None
    terms: Terms

    @property
    def tasks(self) -> list[Task]:
        return [self.task] if self.task else self.app.running_pods()

    @property
    def rooms(self) -> list[Allocation]:
        return list(filter(None, [self.task.allocation])) if self.task else list(self.app.allocations)

    def runs(self) -> bool:
        tasks, gang = self.tasks, self.app.gang
        if any(task.slot for task in tasks) != (self.task is None):
            return False
        if self.task is None and not (gang and gang.running):
            return False
        return all(task.step is Step.BOUND and not (task.leaving or task.pod.daemon) for task in tasks)


class Taken(NamedTuple):
    tasks: list[Task]
    rooms: list[Allocation]
    protections: list[Protection]
    contested: bool
    """Its queue is within all that its guarantee names."""


def terms(
    world: World, ask: Ask, entitlement: Entitlement, listing: Listing, harm: Harm
) -> dict[Queue, Terms]:
    """The leaves that may have a victim."""
    found, leaf, lenient = {}, ask.queue, harm is Harm.PROTECTED
    lower, charge, beyond = (
        entitlement.ground is Ground.PRIORITY,
        entitlement.choice.charge(ask),
        frozenset[str](),
    )
    if lower and listing.lowest.get(leaf, ask.priority) < ask.priority:
        found[leaf] = Terms(None, ask.priority - 1, [])
    for ours in entitlement.above:
        assert ours.parent
        fence = next((q for q in reversed(leaf.up_to(ours)) if q.policy.preemption is Preemption.FENCE), None)
        if fence and (lower or not lenient):
            break
        if ours.guaranteed and not lower and ours is not entitlement.above[0]:
            more = charge + Resources(world.nominations.quota.get(ours.account))
            named = [name for name in ours.guaranteed if name in charge and POOL not in name]
            if not within_guarantee(ours, more):
                beyond |= {name for name in named if borrowed(ours, name) + more[name] > 0}
            if beyond.issuperset(named):
                break
        most, below = leaf.lifted(ask.priority, ours) - lower, listing.below(world, ours.parent)
        for _, top, other in below if lenient and not lower else takewhile(lambda e: e[0] <= most, below):  # noqa: B023
            if top is not ours:
                found[other] = Terms(top, most, [q for q in other.up_to(top) if q.guaranteed], fence, beyond)
    world.meter.count(6 * len(found))
    return {
        other: found[other]
        for other in found
        if (lenient or other.policy.preemption is not Preemption.DISABLED)
        and all(any(borrowed(q, name) > 0 for name in charge) for q in found[other].guarantees)
    }


class VictimSet:
    """The victims that a trial has vacated for an entitlement."""

    def __init__(self, goal: Goal) -> None:
        world, entitlement, charge = goal.world, goal.entitlement, goal.charge
        self._world, self._trial, self._ask, self._time = world, goal.trial, goal.ask, goal.time
        self._entitlement, self._charge = entitlement, charge
        ours = [
            queue
            for queue in entitlement.above
            if queue.guaranteed and entitlement.ground is Ground.GUARANTEE
        ]
        self._guaranteed = {
            name
            for queue in ours
            for name, amount in queue.guaranteed.items()
            if POOL not in name or 0 < charge.get(name, 0) <= amount - queue.account.used.get(name, 0)
        }
        """What the preemptor has a right to."""
        self._disruptions = Disruptions(world)
        world.meter.count(2 * len(world.ends.leaving))
        self.taken: dict[Victim, Taken] = {}

    def take(self, victim: Victim, most: Harm) -> Harm | None:
        """Takes it if it does no more harm than that. Returns the harm, or None if it is no victim."""
        rooms = [room for room in victim.rooms if not room.vacated]
        self._trial.meter.spend(10 + (3 + 8 * len(victim.terms.guarantees)) * len(rooms))
        tasks = [task for task in victim.tasks if task.allocation and not task.allocation.vacated]
        if not (rooms and tasks and victim.app is not self._ask.app and victim.runs()):
            return None
        harm, contested = self._harm_to_guarantees(victim, rooms)
        if harm is None:
            return None
        protections = list(self._protections(victim, tasks))
        if harm is Harm.PROTECTED:
            protections.append(Protection(Shield.GUARANTEE, victim.terms.guarantees[0].path))
        if self._entitlement.ground is Ground.PRIORITY and (
            harm > Harm.LEAST or any(shield is Shield.PRIORITY for shield, _, _ in protections)
        ):
            return None
        protections += (Protection(Shield.BUDGET, name) for name in self._disruptions.count(tasks))
        if (harm := Harm.PROTECTED if protections else harm) > most:
            self._disruptions.give_back(tasks)
            return harm
        self.taken[victim] = Taken(tasks, rooms, protections, contested)
        for room in rooms:
            self._trial.vacate(room)
        return harm

    def spare(self, victim: Victim) -> None:
        taken = self.taken.pop(victim)
        self._disruptions.give_back(taken.tasks)
        for room in taken.rooms:
            self._trial.restore(room)

    def chosen(self) -> dict[Victim, Taken]:
        """Without the pods that go with their gang anyway."""
        gangs = {victim.app for victim in self.taken if not victim.task}
        return {v: taken for v, taken in self.taken.items() if not v.task or v.app not in gangs}

    def _protections(self, victim: Victim, tasks: list[Task]) -> Iterator[Protection]:
        leaf, (top, most, _, fence, _) = victim.app.queue, victim.terms
        assert leaf
        if leaf.lifted(max(task.pod.priority for task in tasks), top) > most:
            yield Protection(Shield.PRIORITY, (top or leaf).path)
        if fence:
            yield Protection(Shield.FENCE, fence.path)
        if leaf.policy.preemption is Preemption.DISABLED:
            yield Protection(Shield.POLICY, leaf.path)
        if least := leaf.policy.min_runtime:
            # A gang has run since its first member, so replacing members prolongs nothing.
            until = least + min(task.allocation.since for task in tasks if task.allocation)
            if until > self._time:
                yield Protection(Shield.MIN_RUNTIME, leaf.path, until)
        if (until := max(self._world.eviction_backoff.get(task, 0) for task in tasks)) > self._time:
            yield Protection(Shield.REFUSAL, leaf.path, until)

    def _harm_to_guarantees(self, victim: Victim, rooms: list[Allocation]) -> tuple[Harm | None, bool]:
        """Every queue above it must borrow something that the ask is short of. Also: is it contested?"""
        queues, beyond = victim.terms.guarantees, victim.terms.beyond
        if not (queues or beyond):
            return Harm.LEAST, False
        held = Tally()
        for room in rooms:
            held.add(
                room.charge + Resources({name: amount for _, name, amount in room.shares})
                if room.shares
                else room.charge
            )
        short = {pair for room in rooms for pair in self._short(room) if pair[0] in held}
        if beyond.issuperset(plain_name(name) for name, _ in short):
            return None, False
        harm, over = Harm.LEAST, set[str]()
        for queue in queues:
            amounts = {name: borrowed(queue, name, pool) for name, pool in sorted(short)}
            if max(amounts.values(), default=0) <= 0:
                return None, False
            if any(amount < held[name] for name, amount in amounts.items()):
                harm = Harm.STRADDLING
            over.update(name for name, amount in amounts.items() if amount > 0)
        size = Resources(held)
        if self._entitlement.ground is Ground.PRIORITY or not (
            queues and within_guarantee(queues[0], size, charged=True)
        ):
            return harm, False
        # Each of the two is guaranteed something that the other borrows. Only one may have the right.
        ours = over & self._guaranteed
        theirs = {name for name, _ in short if name in queues[0].guaranteed} - self._guaranteed
        stronger = not theirs or (any(map(is_extended, ours)) and not any(map(is_extended, theirs)))
        return harm if ours and stronger and not victim.app.reclaimed else Harm.PROTECTED, True

    def _short(self, room: Allocation) -> Iterator[tuple[str, str]]:
        """What the ask lacks for one more pod on this room's node or in a quota, with the pool."""
        ask, trial, node, names = self._ask, self._trial, room.node, list[str]()
        limit = trial.limit(node) if trial.limit else None
        free = node.free if limit is None else limit
        for shape, _ in self._entitlement.choice.counts(ask):
            copies = shape.size.copies(free)
            if trial.nodes.refusal(shape, node) is None and not (ask.stateful and copies):
                names += (name for name, each in shape.size.pairs if free.get(name, 0) < each * (copies + 1))
            elif ask.stateful:
                names += ask.total
        for account in ask.app.limited:
            excess = (
                account.excess(self._charge, account.used)
                if room.app and account in room.app.limited
                else NOTHING
            )
            names += (plain_name(name) for name in excess if POOL not in name or name in room.charge)
        for name in names:
            yield name + POOL + room.pool if name + POOL + room.pool in self._guaranteed else name, room.pool
