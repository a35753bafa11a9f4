"""What the core is told about pods, gangs, nodes and namespaces. Times are Unix seconds."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum, StrEnum
from math import inf
from typing import NamedTuple, Protocol, TypeVar, cast, dataclass_transform
from weakref import WeakValueDictionary

from dibs_core.resources import NOTHING, Resources

_DAY = 86_400
_Class = TypeVar("_Class", bound=type)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: _Class) -> _Class:
    """Frozen for the type checker alone. Freezing at run time costs a call for each field of each one."""
    return cast(_Class, dataclass(slots=True, unsafe_hash=True)(cls))


class Reason(StrEnum):
    """Why a pod waits: the `reason` of its `PodScheduled` condition."""

    UNSCHEDULABLE = "Unschedulable"
    QUOTA_EXCEEDED = "QuotaExceeded"
    WAITING_IN_QUEUE = "WaitingInQueue"
    PLACEHOLDER_MISMATCH = "PlaceholderMismatch"
    PLACEHOLDER_REFUSED = "PlaceholderRefused"
    INVALID_TASK_GROUPS = "InvalidTaskGroups"
    QUEUE_REJECTED = "QueueRejected"
    UNSUPPORTED = "Unsupported"
    BIND_REFUSED = "BindRefused"
    WAITING_FOR_VOLUMES = "WaitingForVolumes"
    WAITING_FOR_DEVICES = "WaitingForDevices"
    WAITING_FOR_MEMBERS = "WaitingForMembers"
    SUPERSEDED = "Superseded"
    HELD = "Held"
    SET_ASIDE = "SetAside"


@dataclass(frozen=True, slots=True)
class Problem:
    reason: Reason
    message: str
    brief: bool = False
    """It is expected to pass in a moment, as when the pod's claim is still being made."""


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Shape:
    """A size, with all that the static node rules look at. Make one with `Shape.of`: equal is identical."""

    size: Resources
    """The effective request, with `pods: 1`."""
    selector: Hashable
    """Selectors, required node affinity and tolerations. Only the rules look inside."""

    @staticmethod
    def of(size: Resources, selector: Hashable = None) -> "Shape":
        shape = _SHAPES.get((size, selector))
        if shape is None:
            shape = _SHAPES[size, selector] = Shape(size, selector)
        return shape


_SHAPES: WeakValueDictionary[tuple[Resources, Hashable], Shape] = WeakValueDictionary()


Exclusion = tuple[str | None, Hashable]
"""Pods that have the same one never share a value of this node label or, with none, a node."""


Charge = tuple[Hashable | None, Resources]
"""What counts against quotas, but is on no node. Those who share a key pay once; with none, each pays."""


@dataclass(frozen=True, slots=True)
class Spared:
    """As the key of a charge: in this pool the pod pays so much less."""

    pool: str


AllowedAlternatives = tuple[tuple[Hashable, tuple[str, ...]], ...]
"""The alternatives that a pod may take, each with the pools that could give it. None means all, anywhere."""


class Traits(Protocol):
    """All that the stateful node rules look at: labels, ports, affinity, volumes. Compared by value."""

    @property
    def stateful(self) -> bool:
        """Whether the pod has hard demands of its own on its neighbours or on volumes."""

    @property
    def exclusion(self) -> Exclusion | None: ...

    @property
    def charges(self) -> tuple[Charge, ...]:
        """A pod that has any is stateful."""

    @property
    def labels(self) -> Mapping[str, str]: ...

    def __hash__(self) -> int: ...


class _Plain(NamedTuple):
    stateful: bool = False
    exclusion: None = None
    charges: tuple[Charge, ...] = ()

    @property
    def labels(self) -> Mapping[str, str]:
        return {}


PLAIN: Traits = _Plain()


@dataclass(frozen=True, slots=True)
class User:
    name: str
    groups: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class GroupSpec:
    name: str
    count: int
    shape: Shape
    """`minResource` plus `pods: 1`, with the group's own constraints."""
    traits: Traits = field(default=PLAIN, compare=False)
    template: object = field(default=None, hash=False)
    """What the shim needs to write the group's placeholders."""
    templated: bool = False
    """Whether it is made from the owner's pod template for a role."""


class Style(Enum):
    SOFT = "Soft"
    HARD = "Hard"


class Source(IntEnum):
    """Where a gang comes from. Of those that an application has, the first counts."""

    TASK_GROUPS = 0
    """Only here are sizes declared. Elsewhere they are expected, and never enforced."""
    MIN_MEMBER = 1
    """So many pods, of any role."""
    ALL = 2
    """All that the owner runs at once."""
    POD_GROUP = 3
    INFERRED = 4
    """As `ALL`, under `dibs.gang.infer`."""
    TOPOLOGY = 5
    """The first of some pods that ask for a topology and for no gang. The others follow it."""


class Slicing(NamedTuple):
    """Each `size` members that follow one another by their index stay in one value of the node label."""

    label: str
    size: int
    gang_wide: bool = False
    """Whether one count runs through the whole gang. Otherwise each role and controller has its own."""
    lead: int = 0
    """1, if the member with index 0 joins the first slice without counting towards its size."""
    apart: bool = False
    """Whether the members' anti-affinity lets no two slices share a domain."""


@dataclass(frozen=True, slots=True)
class GangSpec:
    groups: tuple[GroupSpec, ...]
    timeout: float = 900
    style: Style | None = None
    """None, to wait for as long as it takes: the pod sets neither a timeout nor a style."""
    topology: str | None = None
    preferred_topology: tuple[str, ...] = ()
    source: Source = Source.TASK_GROUPS
    """With any other, a pod's own gang has one group of pods like it, and `sources.gang_of` does the rest."""
    by_role: bool = False
    """Whether its groups are its workload's roles."""
    slicing: Slicing | None = None

    @property
    def size(self) -> int:
        return sum(group.count for group in self.groups)

    @property
    def policy(self) -> Hashable:
        return self.timeout, self.style, self.domains

    @property
    def domains(self) -> tuple[Hashable, ...]:
        """All that it says of where its members go."""
        return self.topology, self.preferred_topology, self.slicing


@dataclass(frozen=True, slots=True)
class Role:
    name: str
    count: int
    """How many of its pods the owner runs at once; the minimum, if it autoscales."""
    template: GroupSpec | None = None
    """Its pod template, whose name and count are ignored. With none, it is taken to be like another pod."""
    after: tuple[str, ...] = ()
    """The roles that must have ended before its pods are made."""


@dataclass(frozen=True, slots=True)
class Workload:
    """What its owner and its PodGroup say about an application."""

    name: str
    """For people: `JobSet train`."""
    roles: tuple[Role, ...] | None = None
    """None if the owner is unknown."""
    remaining: bool = False
    """Whether the roles' counts leave out the pods that have succeeded."""
    inferable: bool = False
    """Whether `dibs.gang.infer` makes a gang of the roles."""
    min_member: int | None = None
    """Its PodGroup's, if it has one."""
    min_resources: Resources = NOTHING
    topology: str = ""
    """The node label within one value of which its PodGroup keeps it."""
    indivisible: bool = False
    """Whether even its pods beyond the gang are evicted only with all the others."""
    queue: str = ""
    """For the pods that ask for none."""
    created: float | None = None
    """Set while its owner would restart it by making all pods anew. It is then its place in line."""
    started: float | None = None
    """When its owner began this run. That is its place in line, however often its pods are made anew."""
    lockstep: bool = False
    """Whether its members are useless apart."""
    wanted: int = 0
    """How many pods its owner is known to keep up, by replacing those that it loses."""
    spent: int = 0
    """By how many that is fewer than at first, because completions have succeeded or have failed for good."""
    deadlines: Mapping[str | None, float] = field(default_factory=dict)
    """When the owner stops the pods of a controller, by its uid, or under None all of them."""
    problem: Problem | None = None
    """Keeps its unbound pods Pending, as when their PodGroup is missing."""
    fragility: str = ""
    """What its owner loses by a preemption, and the remedy. Empty if it simply waits again."""
    retries: Mapping[str | None, int] = field(default_factory=dict)
    """How many more pods a controller can lose and go on, by its uid, if that is fewer than it runs."""
    interdependent: frozenset[str | None] = frozenset()
    """The controllers whose other pods lose their work with any one, although all would be made again."""
    newest: str | None = None
    """The hash of the template that its owner rolls out. Empty if it keeps older pods; None if unknown."""
    ordered: bool = False
    """Whether its owner leaves a pod of an older template in place until that is ready, or has failed."""


class Revision(NamedTuple):
    """One template of a Deployment or a StatefulSet."""

    owner: str
    hash: str


class Outcome(Enum):
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class Fate(StrEnum):
    """How a pod or a run of an application came to its end, as people are told."""

    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    PREEMPTED = "Preempted"
    EVICTED = "Evicted"
    DELETED = "Deleted"


@dataclass(frozen=True, slots=True)
class Leeway:
    """From when a head's expected wait was noted, until twice that wait has passed."""

    since: float
    until: float
    provisional: bool = False
    """It waits for an earlier head to run first, so its own wait is yet to be noted."""

    @property
    def expected(self) -> float:
        return (self.since + self.until) / 2

    def long_over(self, now: float) -> bool:
        """From its third round on, a head gives up all trust in the work that passed it."""
        return not self.provisional and now >= self._after(self._after(self.until))

    def round_began(self, now: float) -> float:
        """Infinite while it lasts. After that come rounds, each as long as all the wait before it."""
        if self.provisional or now < self.until:
            return inf
        began = self.until
        while self._after(began) <= now:
            began = self._after(began)
        return began

    def next_round(self, now: float) -> float:
        began = self.round_began(now)
        return self.until if began == inf else self._after(began)

    def _after(self, began: float) -> float:
        return 2 * began - self.since


@record
class Checkpoint:
    """What a restart could not work out from an application's pods. It is kept where tenants cannot write."""

    queue: str = ""
    """The queue that it runs in, if the placement rules would no longer send it there."""
    max: tuple[tuple[str, int], ...] = ()
    """That queue's maximum."""
    turn_at: float | None = None
    """When the clock of a waiting gang's timeout began."""
    dissolved: bool = False
    """Whether a Soft timeout has made its pods ordinary ones."""
    given_up: tuple[tuple[str, int], ...] = ()
    """For each group, how many slots keep no room any more."""
    incomplete: tuple[str, ...] = ()
    """Under a repair timeout, the groups that have never had all their members."""
    admitted: tuple[tuple[str, int], ...] = ()
    """Where an owner can add to the gang, how many members of each group have been admitted."""
    application: str = ""
    """Of the pod that carries it: the application that it stays in, although it names another."""
    oversized: bool = False
    """Of the pod that carries it: whether a resize has taken it past a quota."""
    moved_at: float | None = None
    """Of the pod that carries it: when the pod that it replaces was moved."""
    leeway: Leeway | None = None
    """A head's, once work that passed it is in its way."""
    reclaimed: bool = False
    """Whether it has evicted work that was within all that its own guarantee names."""


NO_CHECKPOINT = Checkpoint()


class Receipt(NamedTuple):
    """What a pod was charged at its bind, of the things that may be gone before the pod is."""

    pool: str = ""
    devices: Resources = NOTHING
    """All its own, if it has a claim."""
    shared: tuple[tuple[str, Resources], ...] = ()
    """By claim, those that it may share with other pods."""


NO_RECEIPT = Receipt()


@record
class Pod:
    uid: str
    namespace: str
    name: str
    shape: Shape
    traits: Traits = PLAIN
    created: float = 0
    node: str | None = None
    application: str | None = None
    """The id within the namespace. None for another scheduler's pod, which only takes room."""
    queue: str = ""
    """The queue that the pod asks for, if any."""
    user: User = User("nobody")
    runs_as: str = ""
    """The name of its service account, if `user` is whoever sent it instead."""
    origin: str = ""
    """The id that its owners give it, whatever application it names."""
    priority: int = 0
    controller: str | None = None
    """The uid of the controlling owner."""
    revision: Revision | None = None
    independent: bool = False
    """Whether its owner works through such pods, none of which needs another: a Job's."""
    series: str = ""
    """What its workload shares with earlier runs of the same work: `cronjob/nightly`."""
    group: str | None = None
    gang: GangSpec | None = None
    role: str | None = None
    """Which of its workload's roles it has."""
    index: int | None = None
    """Its number, by which a gang is sliced. With a negative one it is in no slice."""
    typical: bool = False
    """Whether the missing members of its group will have this pod's constraints."""
    problem: Problem | None = None
    """Keeps an unbound pod Pending. On a bound pod it means the size is unknown, and closes the node."""
    placeholder: bool = False
    slot: int | None = None
    """A placeholder's index in its group, where its name follows from that."""
    outcome: Outcome | None = None
    failure: str = ""
    """For people: why it has failed or, once it is terminating, what has disrupted it."""
    expelled: bool = False
    """Ended, or being ended, by its deadline or by preemption: its slot is not kept."""
    leaves_by: float | None = None
    """Set once the pod is terminating: the end of its grace period."""
    finite: bool = True
    """Whether it is batch work, which is expected to end, rather than a service."""
    completes: bool = True
    """Whether `restartPolicy` lets it end by itself, whatever its class."""
    runs_at_most: float | None = None
    """`activeDeadlineSeconds` plus the grace period."""
    grace: float = 30
    ends_by: float | None = None
    """Its owner's deadline plus the grace period. The core fills this in."""
    admitted_at: float | None = None
    admitted_to: str = ""
    """The queue that a bound pod says it was bound in. Its owner can write that too."""
    receipt: Receipt = NO_RECEIPT
    """Its owner can write that too, so it never lowers a bill."""
    checkpoint: Checkpoint = NO_CHECKPOINT
    started: float | None = None
    finished: float | None = None
    preempts: bool = True
    """False under `preemptionPolicy: Never`."""
    evict_last: bool = False
    """`allow-preemption: "false"`: evicted only when no other victim will do."""
    driver: bool = False
    """Whether its labels say that the rest of its application works for it."""
    daemon: bool = False
    template: object = field(default=None, compare=False)
    """What the shim copies from a member to the placeholders that it owns."""

    @property
    def key(self) -> tuple[str, str]:
        return self.namespace, self.application or self.uid

    @property
    def own_group(self) -> GroupSpec | None:
        """A group of pods like this one, unless it has task groups."""
        return self.gang.groups[0] if self.gang and self.gang.source is not Source.TASK_GROUPS else None

    @property
    def completed(self) -> bool:
        """Whether it has done its work. A pod that exits with 0 when told to stop has Succeeded too."""
        stopped = self.leaves_by is not None or self.expelled or not self.completes
        return self.outcome is Outcome.SUCCEEDED and not stopped

    @property
    def ends(self) -> bool:
        return self.finite or self.runs_at_most is not None or self.ends_by is not None


class Progress(NamedTuple):
    """Of an application, for the status of its PodGroup."""

    members: int
    """How many its gang has, or 0 without one."""
    admitted: bool
    pending: int
    bound: int
    succeeded: int
    failed: int
    waiting: str | None
    """The uid of an unbound pod whose explanation speaks for it."""
    preempted: bool = False
    """Whether all its bound pods are being evicted for other work."""


class NodeCondition(NamedTuple):
    type: str
    status: str
    reason: str
    message: str


class Window(NamedTuple):
    """A time for which a node is closed: to all for maintenance, or to all but one queue as a reservation."""

    start: float
    end: float
    queue: str = ""
    """The path of the queue that may enter, with those below it."""
    nodes: int = 0
    """How many nodes the reservation was made with, if that is known."""

    def admits(self, path: str) -> bool:
        return bool(self.queue) and f"{path}.".lower().startswith(f"{self.queue}.")

    def overlaps(self, other: "Window") -> bool:
        return self.start < other.end and other.start < self.end

    def covers(self, time: float) -> bool:
        return self.start <= time < self.end

    def last_start(self, duration: float) -> float:
        """When work that runs so long must have started. Work with no end needs more than a day."""
        return self.start - (duration if duration < inf else _DAY)

    def bars(self, time: float, duration: float = 0) -> bool:
        return self.last_start(duration) <= time < self.end


@dataclass(frozen=True, slots=True)
class NodeSpec:
    name: str
    allocatable: Resources
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: Hashable = None
    """Taints and the cordon. Only the rules look inside."""
    created: float = 0
    conditions: tuple[NodeCondition, ...] = ()
    """As in Kubernetes, they keep pods off the node only through taints."""
    window: Window | None = None
    mistake: str = ""
    """Why its maintenance annotation is ignored."""
    reservations: tuple[Window, ...] = ()
    reservation_mistake: str = ""

    @property
    def windows(self) -> tuple[Window, ...]:
        return (self.window, *self.reservations) if self.window else self.reservations

    @property
    def down(self) -> bool:
        return any(each.type == "Ready" and each.status != "True" for each in self.conditions)


@dataclass(frozen=True, slots=True)
class NamespaceSpec:
    """What a namespace's annotations say about its dynamic queue."""

    name: str
    parent_queue: str = ""
    max: Mapping[str, int] | None = None
    guaranteed: Mapping[str, int] | None = None
    max_applications: int = 0


class Use(NamedTuple):
    """Resource-seconds, and the parts of them that placeholders and preempted pods account for."""

    total: dict[str, float]
    placeholders: dict[str, float]
    preempted: dict[str, float]
