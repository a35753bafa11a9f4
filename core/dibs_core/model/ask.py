"""What waits in line: one pod, one slot, or many slots of a gang at once."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import reduce
from itertools import chain, islice
from operator import add
from typing import Any

from dibs_core.cluster.fits import Counts
from dibs_core.cluster.node import Node
from dibs_core.equivalents import Equivalents, counted
from dibs_core.model import states
from dibs_core.model.application import Allocation, Application, Batch, Gang, Need, Slot, Task
from dibs_core.model.attempts import NO_ATTEMPTS, Attempts
from dibs_core.model.deadlines import time_limit_of
from dibs_core.model.states import ASK_MOVES, Status
from dibs_core.queues.quota import ONE_APPLICATION, Account, Accounts, SharedCharge, cost, with_application
from dibs_core.queues.tree import Queue
from dibs_core.records import Exclusion, Pod, Shape, Traits
from dibs_core.resources import NOTHING, Resources, Tally

SortKey = tuple[Any, ...]
Places = list[tuple[Need, Node]]
Subject = Task | Slot | Gang

SERVICE_LEAD = 3600.0
"""Seconds. A service may ask for workers without end, so its age puts them ahead by no more than this."""


class Kind(Enum):
    POD = "an ordinary pod", False, False
    GANG = "all slots of a waiting gang", True, False
    REST_OF_GANG = "the slots that an admitted gang lacks", True, True
    ADDITION = "what its owner adds to a running gang", True, False
    MEMBER = "one slot of a running gang", False, True
    LATE_MEMBER = "a member whose slot keeps no room", False, False

    def __init__(self, _: str, whole: bool, urgent: bool) -> None:
        self.whole = whole
        self.urgent = urgent
        """It mends an admitted gang, and goes before all waiting work."""


@dataclass(slots=True, eq=False, repr=False)
class Ask:
    app: Application
    queue: Queue
    serial: int
    status: Status = Status.IDLE
    seniority: int | None = None
    """When its turn first came."""
    promise: float | None = None
    earmarked: dict[Node, Tally] = field(default_factory=dict)
    """Where its last earmark was."""
    attempts: Attempts = NO_ATTEMPTS
    order: SortKey = ()
    revision: int = 0
    """Its gang's, when it was last brought up to date."""
    counts: Counts = ()
    next_pod: bool = False
    """As of when it was put in line: whether it is one more pod of a Job that runs, and so new work."""
    series: str = ""
    """Its application's, where that sets it apart from like asks."""

    guests: tuple[Accounts, ...] = ()
    """Of the other users that have pods in it."""

    kind: Kind = field(init=False)
    batches: Sequence[Batch] = field(init=False)
    first: Need = field(init=False)
    size: int = field(init=False)
    _needs: Sequence[Need] | None = field(init=False)
    replaces: tuple[Allocation, ...] = field(init=False)
    """The room that its slots give up on moving."""
    room_coming: bool = field(init=False)
    """Its slot's room is being vacated. Other room would be quicker, but is not worth an earmark."""
    feasible: tuple[bool, int] | None = field(init=False)
    """Whether it could ever start, with the count of losses or gains of room that this holds for."""
    known_places: Places | None = field(init=False)
    """Where an earmark or a preemption found room. The packer may not find it a second time."""
    total: Resources = field(init=False)
    shares: bool = field(init=False)
    """Whether it has charges beyond its pods' sizes, which others may be paying already."""
    min_resources: Resources = field(init=False)
    """What must be free on all nodes together: a PodGroup's `minResources`, where its pods ask for less."""
    stateful: bool = field(init=False)
    """Whether more than its shapes decides where it fits."""
    priority: int = field(init=False)
    finite: bool = field(init=False)
    since: float = field(init=False)
    time_limit: float | None = field(init=False)
    members_limit: float | None = field(init=False)
    """That of the pods that exist. It promises nothing, but the missing ones hardly outlast their driver."""
    ends_by: float | None = field(init=False)
    """When its owner will have stopped all its pods, whenever they start."""

    def set_needs(
        self, kind: Kind, batches: Sequence[Batch], replaces: tuple[Allocation, ...], room_coming: bool
    ) -> None:
        self.kind, self.replaces, self.room_coming, self.feasible = kind, replaces, room_coming, None
        self.batches, self.first, self.known_places = batches, batches[0].sample, None
        self.size, self._needs = batches[0].size if len(batches) == 1 else sum(b.size for b in batches), None
        self.min_resources = self.app.gang.min_resources if kind is Kind.GANG and self.app.gang else NOTHING
        if self.min_resources.pairs:
            own = sum((need.shape.size * size for need, size, _ in batches), NOTHING)
            self.min_resources = Resources(
                {name: n for name, n in self.min_resources.pairs if n > own.get(name, 0)}
            )
        self.shares = False
        if self.app.shared:
            self.guests = tuple(dict.fromkeys(task.guest for task in self.members if task.guest))
        if self.size == 1:
            shape, traits, task, _ = self.first
            pod = task.pod if task else self.app.first_pod
            self.counts, self.total, self.stateful = ((shape, 1),), shape.size, traits.stateful
            if self.min_resources.pairs:
                self.total |= self.min_resources
            self.priority, self.finite, self.since = pod.priority, pod.ends, pod.created
            self.time_limit, self._needs = time_limit_of(task) if task else None, (self.first,)
            self.ends_by, self.members_limit = pod.ends_by, self.time_limit
            if traits.charges or counted(shape.size, self.queue.equivalents) != shape.size:
                self._count_charges()
            return
        counts: dict[Shape, int] = {}
        for need, size, _ in batches:
            counts[need.shape] = counts.get(need.shape, 0) + size
        pods = [need.task.pod for need, _, _ in batches if need.task]
        limits = [limit for n, _, _ in batches if n.task and (limit := time_limit_of(n.task)) is not None]
        if dict(self.counts) != counts:
            self.earmarked = {}
        self.counts = tuple(counts.items())
        self.total = sum((shape.size * count for shape, count in self.counts), NOTHING) | self.min_resources
        self.stateful = any(need.traits.stateful for need, _, _ in batches)
        self.priority = max(pod.priority for pod in pods or [self.app.first_pod])
        self.finite = all(pod.ends for pod in pods or [self.app.first_pod])
        self.since = min(pod.created for pod in pods) if self.scales_up else self.app.submitted
        self.members_limit = max(limits) if limits and len(limits) == len(pods) else None
        self.time_limit = self.members_limit if len(pods) == len(batches) else None
        ends = [(need.task.pod if need.task else self.app.first_pod).ends_by for need, _, _ in batches]
        self.ends_by = None if None in ends else max(filter(None, ends), default=0)
        charged = any(need.traits.charges for need, _, _ in batches)
        if charged or counted(self.total, self.queue.equivalents) != self.total:
            self._count_charges()

    def _count_charges(self) -> None:
        self.shares = True
        parts = ((need, size, "") for need, size, _ in self.batches)
        self.total = _sum(parts, (), self.queue.equivalents) | self.min_resources

    def is_like(self, other: "Ask") -> bool:
        """Whether it would stand in the same place, and be judged the same as far as counting goes."""
        return _summary(self) == _summary(other)

    def take_needs(self, other: "Ask") -> None:
        """Of one that is like it."""
        self.batches, self.first, self._needs = other.batches, other.first, None
        if self.revision != other.revision:
            self.revision, self.known_places = other.revision, None

    @property
    def needs(self) -> Sequence[Need]:
        """One for each place. A gang may declare any number, so count before you ask for these."""
        if self._needs is None:
            self._needs = self.some_needs(self.size)
        return self._needs

    def some_needs(self, most: int) -> list[Need]:
        """At most so many of each batch."""
        return [
            need
            for sample, size, slots in self.batches
            for need in (
                (slot.need for slot in islice(slots, most))
                if slots
                else (Need(*sample) for _ in range(min(most, size)))
            )
        ]

    @property
    def members(self) -> Iterator[Task]:
        """The pods that exist."""
        for sample, _, slots in self.batches:
            if sample.task:
                yield from filter(None, (slot.member for slot in slots)) if slots else (sample.task,)

    @property
    def exclusion(self) -> Exclusion | None:
        """The one that all its pods have, if they are of one shape."""
        found = {need.traits.exclusion for need, _, _ in self.batches} if self.stateful else ()
        return next(iter(found)) if len(found) == len(self.counts) == 1 else None

    def begin_waiting(self) -> None:
        if self.attempts is NO_ATTEMPTS:
            self.attempts = Attempts()

    def move(self, status: Status) -> None:
        self.status = states.moved(ASK_MOVES, self.status, status, self.app)

    @property
    def limited(self) -> tuple[Account, ...]:
        """The quotas that it is tested against. What starts together is tested whole against each user's."""
        if not self.guests:
            return self.app.limited
        hosts = () if self.app.running and self.size == 1 else self.app.limited
        return tuple(dict.fromkeys(chain(hosts, *(guest.limited for guest in self.guests))))

    def within_quota(self, more: Resources) -> bool:
        return all(account.allows(more, account.used) for account in self.limited)

    @property
    def boosted(self) -> bool:
        if not self.app.boosted:
            return False
        speaker = self.first.task if self.kind is Kind.POD else self.app.declarer
        return not (speaker and speaker.outsider)

    @property
    def nominated(self) -> bool:
        return self.status is Status.NOMINATED

    @property
    def charge(self) -> Resources:
        """What starting it adds to its quotas."""
        return self.charge_in({}) if self.shares else self._net(self.total)

    def charge_in(self, pools: Mapping[Shape, str]) -> Resources:
        """With the names of the pools that these shapes go to."""
        parts = ((need, size, pools.get(need.shape, "")) for need, size, _ in self.batches)
        return self._net(_sum(parts, self.limited, self.queue.equivalents))

    def charge_at(self, places: Places) -> Resources:
        if not any(node.pool for _, node in places):
            return self.charge
        parts = ((need, 1, node.pool) for need, node in places)
        return self._net(_sum(parts, self.limited, self.queue.equivalents))

    def _net(self, total: Resources) -> Resources:
        if self.min_resources.pairs:
            total |= self.min_resources
        if self.replaces:
            return total.beyond(sum((room.charge for room in self.replaces), NOTHING))
        return total if self.app.running else with_application(total)

    @property
    def preempts_at(self) -> float:
        return max(self._evicts_from, self.attempts.next_search)

    @property
    def moves_at(self) -> float:
        return max(self._evicts_from, self.attempts.next_move)

    @property
    def _evicts_from(self) -> float:
        return max(self.since + self.queue.policy.preemption_delay, self.app.preempts_from)

    @property
    def pressing(self) -> bool:
        """Whether it goes before every head."""
        return self.kind.urgent or self.status is Status.NOMINATED

    @property
    def urgency(self) -> tuple[float, ...]:
        """Among asks that mend gangs: the smallest first, which makes the most whole, and then the oldest."""
        return self.size, self.app.created, self.app.arrival, self.serial

    @property
    def ignores_earmarks(self) -> bool:
        """A driver must get its executors. Only a head that is overdue may hold those back."""
        return self.pressing or (self.app.running and not self.next_pod and self.kind is not Kind.ADDITION)

    @property
    def worker(self) -> bool:
        """Whether it is a pod that a running application adds, beyond any gang."""
        return self.kind is Kind.POD and self.ignores_earmarks and not self.nominated

    @property
    def dispatched(self) -> bool:
        """Whether it is a service's finite worker. The first ones must not wait behind other drivers."""
        app = self.app
        late = app.started_at is not None and self.since > app.started_at + SERVICE_LEAD
        return late and self.kind is Kind.POD and self.finite and not app.routing_pod.ends

    @property
    def scales_up(self) -> bool:
        """Whether it adds to groups that run, and so is new work. A later stage is not."""
        return self.kind is Kind.ADDITION and all(n.slot and n.slot.group.slots for n, _, _ in self.batches)

    def is_next_pod(self) -> bool:
        """Another Job in the same application may be a launcher, or workers, until it shows otherwise."""
        app, task = self.app, self.first.task
        if self.kind is Kind.POD and task and task.outsider and app.started_at is not None:
            # The boost that has started its application must not take it past those that it waited behind.
            return task.pod.created <= app.started_at
        if not (self.kind is Kind.POD and task and task.pod.independent and app.running):
            return False
        return task.pod.controller == app.routing_pod.controller or task.pod.controller in app.worked_through

    @property
    def yields_before(self) -> int:
        """Heads more senior than this hold it back although its application runs.

        One pod that backfills must not open the door to those that waited with it, nor to the rest of
        its controller's. What the running pods ask for themselves, as a driver does, is free to go.
        """
        app, (_, _, task, slot) = self.app, self.first
        if not app.backfilled_at or task is None or slot or self.nominated or self.next_pod:
            return 0
        sibling = task.pod.controller is not None and task.pod.controller == app.routing_pod.controller
        return app.backfilled_at if sibling or task.arrival < app.backfilled_at else 0

    def depends_on(self, allocation: Allocation) -> bool:
        """A gang does not end without its member, nor a driver without its executor."""
        if allocation.app is not self.app or allocation.leaving:
            return False
        pod = allocation.task.pod if allocation.task else self.app.first_pod
        return self.first.slot is not None or pod.controller != self.pod.controller

    def holds_up(self, head: "Ask", counts: Mapping[Account, Tally]) -> bool:
        """Whether it is a next pod, and by these counts the head waits for its Job or another to end."""
        if not self.next_pod or head.app.running or head.promise is not None:
            return False
        shared = (account for account in head.limited if account in self.limited)
        return not all(
            account.allows(ONE_APPLICATION, counts.get(account, account.used)) for account in shared
        )

    def respects(self, head: "Ask") -> bool:
        # The seniority of a head from before a restart is negative.
        return not self.ignores_earmarks or max(0, head.seniority or 0) < self.yields_before

    @property
    def topological(self) -> bool:
        gang = self.app.gang
        return gang is not None and any(gang.spec.domains)

    @property
    def pod(self) -> Pod:
        """The pod that speaks for it."""
        return next((need.task.pod for need, _, _ in self.batches if need.task), self.app.first_pod)

    def sample_traits(self) -> list[Traits]:
        """The traits of one need of each group and shape, which speak for the others."""
        return list({(n.slot and n.slot.group, n.shape): n.traits for n, _, _ in self.batches}.values())


def _sum(
    parts: Iterable[tuple[Need, int, str]], payers: Sequence[Account], equivalents: Equivalents
) -> Resources:
    """Of so many of each need in a pool, less what all the payers have paid for."""
    costs: Counter[Resources] = Counter()
    shares: set[SharedCharge] = set()
    for need, count, pool in parts:
        own, shared = cost(need.shape.size, need.traits.charges, pool, equivalents)
        costs[own] += count
        shares.update(shared)
    for share in shares:
        if not (payers and all(share in account.shares for account in payers)):
            costs[Resources({share[1]: share[2]})] += 1
    return reduce(add, (own * count for own, count in costs.items()))


def _summary(ask: Ask) -> Hashable:
    missing = any(need.task is None for need, _, _ in ask.batches)
    timing = ask.priority, ask.finite, ask.since, ask.members_limit, ask.ends_by, ask.min_resources, ask.total
    standing = ask.pod.preempts, ask.guests
    return ask.kind, frozenset(ask.counts), ask.replaces, ask.exclusion, missing, timing, standing
