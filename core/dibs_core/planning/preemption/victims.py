"""Which running work an entitlement may evict, and what protects the rest."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import takewhile
from math import inf
from typing import NamedTuple

from dibs_core.decisions import Ground
from dibs_core.model.application import Allocation, Application, Step, Task
from dibs_core.model.states import Stage
from dibs_core.planning.preemption.candidates import Listing
from dibs_core.planning.preemption.disruptions import Disruptions
from dibs_core.planning.preemption.fairness import Surplus, has_surplus
from dibs_core.planning.preemption.goal import Goal
from dibs_core.planning.preemption.harm import Appraiser, Breach, Harm, Loss, Price, price
from dibs_core.planning.preemption.leaving import SOON, Borrowing
from dibs_core.queues.guarantee import within_guarantee
from dibs_core.queues.policy import Preemption, Reach
from dibs_core.queues.quota import Account
from dibs_core.queues.tree import Queue
from dibs_core.resources import NOTHING, POOL, Resources, Tally, is_extended, plain_name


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

    def lineage(self, leaf: Queue) -> tuple[Queue, ...]:
        """The queues that give up what the leaf does."""
        return leaf.up_to(self.top or leaf)


_ANY = Terms(None, 1 << 62, [])
"""Whatever its priority and its queue's guarantee."""


@dataclass(slots=True, eq=False)
class Victim:
    """What goes as one: a pod in no slot or, with no `task`, a gang or a driver with all its application."""

    app: Application
    task: Task | None
    terms: Terms
    loss: Loss
    """If it were the only victim, and nothing protected it."""

    @property
    def tasks(self) -> list[Task]:
        return [self.task] if self.task else self.app.running_pods()

    @property
    def rooms(self) -> list[Allocation]:
        if self.task:
            return [self.task.allocation] if self.task.allocation else []
        return [room for room in self.app.allocations if not room.leaving]

    @property
    def limited(self) -> Collection[Account]:
        """The quotas that its going relieves."""
        if not self.app.shared:
            return self.app.limited
        return {account for room in self.rooms for account in room.limited}

    def runs(self) -> bool:
        if self.task:
            return self.task.slot is None and _evictable(self.task)
        tasks, gang = self.tasks, self.app.gang
        if gang and not (gang.stage is Stage.DISSOLVED or (gang.running and any(t.slot for t in tasks))):
            return False
        return all(map(_evictable, tasks))


def _evictable(task: Task) -> bool:
    return task.step is Step.BOUND and not (task.leaving or task.pod.daemon)


class Taken(NamedTuple):
    """What evicting a victim comes to, after those that are taken before it."""

    loss: Loss
    tasks: list[Task]
    rooms: list[Allocation]
    protections: list[Protection]
    contested: bool
    """Its queue is within all that its guarantee names."""


def terms(goal: Goal, listing: Listing, borrowing: Borrowing, breach: Breach) -> dict[Queue, Terms]:
    """The leaves that may have a victim."""
    world, ask, entitlement, charge = goal.world, goal.ask, goal.entitlement, goal.charge
    if reservation := entitlement.reservation:
        return {leaf: _ANY for leaf in listing.lowest if not reservation.admits(leaf.path)}
    found, leaf, lenient = {}, ask.queue, breach is Breach.PROTECTED
    lower, beyond = entitlement.ground is Ground.PRIORITY, frozenset[str]()
    if lower and listing.lowest.get(leaf, ask.priority) < ask.priority:
        found[leaf] = Terms(None, ask.priority - 1, [])
    for ours in entitlement.above:
        assert ours.parent
        fence = next((q for q in reversed(leaf.up_to(ours)) if q.policy.preemption is Preemption.FENCE), None)
        if fence and (lower or not lenient):
            break
        if ours.guaranteed and entitlement.ground is Ground.GUARANTEE and ours is not entitlement.above[0]:
            more = charge + Resources(world.nominations.quota.get(ours.account))
            named = [name for name in ours.guaranteed if name in charge and POOL not in name]
            if not within_guarantee(ours, more):
                beyond |= {name for name in named if borrowing.of(ours, name) + more[name] > 0}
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
        and all(any(borrowing.of(q, name) > 0 for name in charge) for q in found[other].guarantees)
        and (
            entitlement.claim is None
            or has_surplus(entitlement.claim, borrowing, found[other].lineage(other))
        )
    }


class VictimSet:
    """The victims that a trial has vacated for an entitlement."""

    def __init__(self, goal: Goal, appraiser: Appraiser, borrowing: Borrowing) -> None:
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
        self._admits = goal.admits
        self._surplus = Surplus(world, entitlement.claim) if entitlement.claim else None
        self._disruptions = Disruptions(world)
        self._appraiser, self._borrowing = appraiser, borrowing
        self._siblings: Counter[tuple[Application, str | None]] = Counter()
        """How many single pods of each controller are taken."""
        self._sizes: dict[Application, Tally] = {}
        self._floors: dict[tuple[Queue, str, str], int] = {}
        """The guarantees that bear on the victims, by resource and pool, with their state at a pause."""
        self.taken: dict[Victim, Taken] = {}

    def judge(self, victim: Victim) -> Taken | None:
        """What taking it next would come to. None if it is no victim."""
        rooms = [room for room in victim.rooms if not room.vacated]
        self._trial.meter.spend(12 + (3 + 8 * len(victim.terms.guarantees)) * len(rooms))
        tasks = [task for task in victim.tasks if task.allocation and not task.allocation.vacated]
        if not (rooms and tasks and victim.app is not self._ask.app and victim.runs()):
            return None
        loss = self._loss(victim, self._siblings)
        if not self._admits(victim.task, rooms, loss):
            return None
        breach, contested = self._breach_of_guarantees(victim, rooms, loss)
        if breach is None:
            return None
        if self._surplus and (
            breach is Breach.STRADDLING or not self._fair(self._surplus, victim, rooms, loss)
        ):
            return None
        protections = list(self._protections(victim, tasks))
        if breach is Breach.PROTECTED:
            protections.append(Protection(Shield.GUARANTEE, victim.terms.guarantees[0].path))
        if self._entitlement.ground is Ground.PRIORITY and (
            breach > Breach.NONE or any(shield is Shield.PRIORITY for shield, _, _ in protections)
        ):
            return None
        protections += (Protection(Shield.BUDGET, name) for name in self._disruptions.count(tasks))
        self._disruptions.give_back(tasks)
        if protections:
            breach = Breach.PROTECTED
        elif any(task.pod.grace > SOON for task in tasks):
            breach = Breach.SLOW
        loss = loss if breach is Breach.NONE else loss._replace(breach=breach)
        return Taken(loss, tasks, rooms, protections, contested)

    def take(self, victim: Victim, taken: Taken) -> None:
        self.taken[victim] = taken
        self._disruptions.count(taken.tasks)
        if victim.task:
            self._siblings[victim.app, victim.task.pod.controller] += 1
        for room in taken.rooms:
            self._trial.vacate(room)

    def spare(self, victim: Victim) -> None:
        taken = self.taken.pop(victim)
        self._disruptions.give_back(taken.tasks)
        if victim.task:
            self._siblings[victim.app, victim.task.pod.controller] -= 1
        for room in taken.rooms:
            self._trial.restore(room)

    def pause(self) -> None:
        """The trial is about to roll back."""
        self._floors = {key: min(0, self._borrowing.of(*key)) for key in self._floors}

    def resume(self, borrowing: Borrowing) -> None:
        """Vacates the victims again, but for those that have gone or are no longer borrowed."""
        self._borrowing = borrowing
        for victim in [v for v, taken in self.taken.items() if not _unchanged(v, taken)]:
            # Its room may have been vacated as one that is leaving.
            self.taken[victim] = self.taken[victim]._replace(rooms=[])
            self.spare(victim)
        self._trial.vacate_all(room for taken in self.taken.values() for room in taken.rooms)
        for (queue, name, pool), floor in self._floors.items():
            if borrowing.of(queue, name, pool) < floor:
                theirs = [victim for victim in self.taken if queue in victim.terms.guarantees]
                while theirs and borrowing.of(queue, name, pool) < floor:
                    self.spare(theirs.pop())
        if self._surplus and self._surplus.overdrawn(borrowing):
            for victim in reversed(list(self.taken)):
                self.spare(victim)

    def price(self, places: int) -> Price:
        """Counted anew, since a pod may do less harm now that a sibling of it is spared."""
        siblings: Counter[tuple[Application, str | None]] = Counter()
        losses = []
        for victim, taken in self.chosen().items():
            losses.append(self._loss(victim, siblings)._replace(breach=taken.loss.breach))
            if victim.task:
                siblings[victim.app, victim.task.pod.controller] += 1
        return price(losses, places)

    def wholes(self) -> set[Application]:
        return {victim.app for victim in self.taken if not victim.task}

    def chosen(self) -> dict[Victim, Taken]:
        """Without the pods that go with their application anyway."""
        wholes = self.wholes()
        return {v: taken for v, taken in self.taken.items() if not v.task or v.app not in wholes}

    def _loss(self, victim: Victim, siblings: Counter[tuple[Application, str | None]]) -> Loss:
        app, task = victim.app, victim.task
        if task is None or len(app.allocations) == 1:
            return victim.loss
        loss = self._appraiser.of_pod(app, task, siblings[app, task.pod.controller])
        return loss if loss.priority == victim.loss.priority else loss._replace(priority=victim.loss.priority)

    def _fair(self, surplus: Surplus, victim: Victim, rooms: list[Allocation], loss: Loss) -> bool:
        assert victim.app.queue
        queues = victim.terms.lineage(victim.app.queue)
        self._trial.meter.spend(8 * (len(queues) + len(rooms)))
        return surplus.allows(
            self._borrowing, queues, self._at_stake(victim, rooms, loss), self._shorts(rooms)
        )

    def _shorts(self, rooms: list[Allocation]) -> list[tuple[str, str]]:
        return sorted({pair for room in rooms for pair in self._short(room)})

    def _at_stake(self, victim: Victim, rooms: list[Allocation], loss: Loss) -> Tally:
        """What its queue loses. A Job that fails takes its other pods with it."""
        app, task = victim.app, victim.task
        if not (task and loss.harm is Harm.APPLICATION and self._appraiser.retries(app, task) < inf):
            return _charged(rooms)
        if app not in self._sizes:
            self._trial.meter.count(2 * len(app.allocations))
            self._sizes[app] = _charged([room for room in app.allocations if not room.leaving])
        return self._sizes[app]

    def _protections(self, victim: Victim, tasks: list[Task]) -> Iterator[Protection]:
        leaf, (top, most, _, fence, _) = victim.app.queue, victim.terms
        assert leaf
        if leaf.lifted(max(task.pod.priority for task in tasks), top) > most:
            yield Protection(Shield.PRIORITY, (top or leaf).path)
        if fence:
            yield Protection(Shield.FENCE, fence.path)
        overruns = self._entitlement.reservation is not None
        if leaf.policy.preemption is Preemption.DISABLED and not overruns:
            yield Protection(Shield.POLICY, leaf.path)
        if (least := leaf.policy.min_runtime) and not overruns:
            # A gang has run since its first member, so replacing members prolongs nothing.
            until = least + min(task.allocation.since for task in tasks if task.allocation)
            if until > self._time:
                yield Protection(Shield.MIN_RUNTIME, leaf.path, until)
        if (until := max(self._world.eviction_backoff.get(task, 0) for task in tasks)) > self._time:
            yield Protection(Shield.REFUSAL, leaf.path, until)

    def _breach_of_guarantees(
        self, victim: Victim, rooms: list[Allocation], loss: Loss
    ) -> tuple[Breach | None, bool]:
        """Every queue above it must borrow something that the ask is short of. Also: is it contested?"""
        queues, beyond = victim.terms.guarantees, victim.terms.beyond
        if not (queues or beyond):
            return Breach.NONE, False
        held = self._at_stake(victim, rooms, loss)
        short = [pair for pair in self._shorts(rooms) if pair[0] in held]
        if beyond.issuperset(plain_name(name) for name, _ in short):
            return None, False
        breach, over = Breach.NONE, set[str]()
        for queue in queues:
            amounts = {name: self._borrowing.of(queue, name, pool) for name, pool in short}
            if max(amounts.values(), default=0) <= 0:
                return None, False
            if any(amount < held[name] for name, amount in amounts.items()):
                breach = Breach.STRADDLING
            for name, pool in short:
                self._floors.setdefault((queue, name, pool), 0)
            over.update(name for name, amount in amounts.items() if amount > 0)
        size = Resources(held)
        if self._entitlement.ground is Ground.PRIORITY or not (
            queues and within_guarantee(queues[0], size, charged=True)
        ):
            return breach, False
        # Each of the two is guaranteed something that the other borrows. Only one may have the right.
        ours = over & self._guaranteed
        theirs = {name for name, _ in short if name in queues[0].guaranteed} - self._guaranteed
        stronger = not theirs or (any(map(is_extended, ours)) and not any(map(is_extended, theirs)))
        settles = not (victim.app.reclaimed or self._outranked)
        return breach if ours and stronger and settles else Breach.PROTECTED, True

    @cached_property
    def _outranked(self) -> bool:
        """Whether work waits in the ask's leaf that could take the room from it, by priority."""
        ask = self._ask
        lanes = self._world.backlog.lanes(ask.queue)
        evicts = ask.queue.policy.priority_preemption is not Reach.DISABLED
        return evicts and any(lane.first.priority > ask.priority for lane in lanes)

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
        for account in ask.limited:
            excess = (
                account.excess(self._charge, account.used)
                if room.app and account in room.limited
                else NOTHING
            )
            names += (plain_name(name) for name in excess if POOL not in name or name in room.charge)
        for name in names:
            yield name + POOL + room.pool if name + POOL + room.pool in self._guaranteed else name, room.pool


def _charged(rooms: list[Allocation]) -> Tally:
    held = Tally()
    for room in rooms:
        held.add(room.charge)
        for _, name, amount in room.shares:
            held[name] = held.get(name, 0) + amount
    return held


def _unchanged(victim: Victim, taken: Taken) -> bool:
    app = victim.app
    for room in taken.rooms:
        if room.vacated or room not in app.allocations:
            return False
    return victim.runs()
