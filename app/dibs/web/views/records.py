"""What the views give. The commands print these as JSON. Times are Unix seconds, and cpu is in millicores."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum

from dibs_core.records import Fate
from dibs_core.report.rows import AppState

Amounts = dict[str, int | float]
"""Only a part of a device is not whole."""
Hours = dict[str, float]
"""By resource, in the units of a bill."""

WITHIN, NEARLY_SPENT, SPENT, UNKNOWN = "within", "nearly spent", "spent", "unknown"


class Standing(StrEnum):
    OVER_GUARANTEE = "over guarantee"
    AT_MAXIMUM = "at maximum"
    OVER_MAXIMUM = "over maximum"
    BLOCKED = "blocked by maximum"
    """It is below its maximum, but what is left is too little for work that waits."""
    LIMITED = "blocked by a limit"
    """Of a user or a group."""
    AT_APPLICATIONS = "at maxapplications"


@dataclass(slots=True)
class StartView:
    time: float
    promised: bool
    text: str
    rough: bool = False


@dataclass(slots=True)
class Holder:
    name: str
    resources: Amounts


@dataclass(slots=True)
class WaitView:
    reason: str
    message: str
    short: Amounts
    holders: list[Holder]
    ahead: str | None
    start: StartView | None
    fixes: list[str]


@dataclass(slots=True)
class BudgetLine:
    resource: str
    unit: str
    hours: float
    spent: float
    left: float
    runs_out: date | None
    """The UTC day on which it will be spent at the pace of this period, if that is before it is renewed."""


@dataclass(slots=True)
class BudgetView:
    period: str
    renews: date
    exhausted: str
    """`borrow` or `wait`."""
    state: str
    """`within`, `nearly spent` from 90%, `spent`, or `unknown` while the accounts are unread."""
    lines: list[BudgetLine]


@dataclass(slots=True)
class QueueView:
    path: str
    leaf: bool
    dynamic: bool
    draining: bool
    order: str
    used: Amounts
    """Placeholders included."""
    pending: Amounts
    guaranteed: Amounts
    max: Amounts
    ceiling: Amounts
    """The most that it can get: the least of its maximum, its ancestors' and the cluster's size."""
    running: int
    waiting: int
    """Applications with a pod that waits, which may also be running."""
    max_applications: int | None
    ceiling_from: dict[str, str] = field(default_factory=dict)
    """For each resource of `ceiling`, the path of the queue whose maximum it is, `pools` or `cluster`."""
    standing: dict[str, list[Standing]] = field(default_factory=dict)
    """For some resources, and for `applications`."""
    budget: BudgetView | None = None
    fair_share: Amounts = field(default_factory=dict)
    """Where siblings divide room by shares, and while any work waits."""
    unbacked: Amounts = field(default_factory=dict)
    """The part of `used` that is on nodes which are deleted, or no longer offer it."""
    control: str = ""
    """The hold on it or on a queue above it, with the time and the reason."""


@dataclass(slots=True)
class PastRun:
    id: str
    run: str
    outcome: Fate | None
    cause: str
    ended: float


@dataclass(slots=True)
class AppView:
    namespace: str
    id: str
    name: str
    """The id, without the suffix that keeps a generated one unique."""
    queue: str | None
    user: str
    state: AppState
    pods: int
    bound: int
    placeholders: int
    min_member: int | None
    used: Amounts
    """Placeholders included."""
    pending: Amounts
    created: float
    started: float | None
    ended: float | None
    place: int | None = None
    """In its queue's line, from 1. None for one that does not wait, or waits aside."""
    wait: WaitView | None = None
    run: str = ""
    """Tells it from other runs of its id."""
    outcome: Fate | None = None
    cause: str = ""
    """Of its outcome or, while it lives, of the last of `lost`."""
    lost: dict[Fate, int] = field(default_factory=dict)
    """Its pods that have failed or been evicted, until it has all that it asks for again."""
    last_run: PastRun | None = None
    """For one that has not started, the last run of its name that has ended."""
    control: str = ""
    """Its hold or boost, with the time and the reason."""
    reason: str = ""
    """That of `wait` or, if there was no time to work that out, the one on its pods."""
    start: StartView | None = None
    """As in `wait`, but a brief answer has it for many more."""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.id}"

    @property
    def waits(self) -> bool:
        return self.bound < self.pods

    @property
    def losses(self) -> list[str]:
        return [f"{count:,} {fate.lower()}" for fate, count in self.lost.items()]

    @property
    def members(self) -> str:
        return f"{self.bound}/{max(self.pods, self.min_member or 0)}"


@dataclass(slots=True)
class PodView:
    namespace: str
    name: str
    application: str | None
    group: str | None
    state: str
    node: str | None
    resources: Amounts
    placeholder: bool
    wait: WaitView | None = None


@dataclass(slots=True)
class Why:
    subject: str
    application: AppView | None
    states: dict[str, int]
    """How many of the subject's pods are in each state."""
    pods: list[PodView]
    """The first of them, those that wait before the others."""
    notes: list[str] = field(default_factory=list)
    """About those of its pods that are gated, or another scheduler's."""


class NodeState(StrEnum):
    """The gravest first. A node can be in several, but is Ready only if in no other."""

    DELETED = "Deleted"
    NOT_READY = "NotReady"
    PRESSURE = "Pressure"
    OVERCOMMITTED = "Overcommitted"
    MAINTENANCE = "Maintenance"
    RESERVED = "Reserved"
    CORDONED = "Cordoned"
    TAINTED = "Tainted"
    READY = "Ready"


@dataclass(slots=True)
class Condition:
    type: str
    status: str
    reason: str
    message: str


@dataclass(slots=True)
class EarmarkView:
    application: str
    start: float
    promised: bool
    resources: Amounts


@dataclass(slots=True)
class Overrun:
    pod: str | None
    """None for a slot between two pods."""
    application: str | None
    end: float | None
    """None for work with no known end."""
    bounded: bool


@dataclass(slots=True)
class WindowView:
    start: float
    end: float
    overruns: list[Overrun]
    may_overrun: list[Overrun] = field(default_factory=list, kw_only=True)
    """The work that only a guess at its run time puts before the start."""


@dataclass(slots=True)
class ReservationView(WindowView):
    queue: str
    nodes: int
    """How many it should have, in the whole cluster."""
    lost: int
    """How many of those are deleted or not ready."""


@dataclass(slots=True)
class NodeView:
    name: str
    states: list[NodeState]
    labels: dict[str, str]
    taints: list[str]
    conditions: list[Condition]
    capacity: Amounts
    pods: Amounts
    placeholders: Amounts
    """With the slots that a gang keeps between one pod and the next."""
    foreign: Amounts
    earmarks: list[EarmarkView]
    pool: str | None = None
    maintenance: WindowView | None = None
    """Its window, until that is over."""
    maintenance_error: str | None = None
    reservations: list[ReservationView] = field(default_factory=list)
    """Those that are not over."""
    reservation_error: str | None = None
    free_at: float | None = None
    """When dibs' work here is expected to have left. None if some has no known end."""
    free_at_bounded: bool = False
    """Whether deadlines see to that. If not, it is a guess."""
    tainted_by: list[str] = field(default_factory=list)
    """The keys of the taints that give it the state Tainted."""

    @property
    def used(self) -> Amounts:
        used = dict(self.pods)
        for name, amount in (*self.placeholders.items(), *self.foreign.items()):
            used[name] = used.get(name, 0) + amount
        return used

    @property
    def free(self) -> Amounts:
        used = self.used
        return {name: round(most - used.get(name, 0), 6) for name, most in self.capacity.items()}

    @property
    def resources(self) -> list[str]:
        """Those that it offers, and those that its pods hold though it does not."""
        return list(self.capacity | self.used) if self.capacity else []

    @property
    def excess(self) -> Amounts:
        """What its pods hold beyond what it offers."""
        beyond = ((name, round(n - self.capacity.get(name, 0), 6)) for name, n in self.used.items())
        return {name: n for name, n in beyond if n > 0}

    @property
    def earmarked(self) -> Amounts:
        """Earmarks follow each other in time, so the room that they cover is the largest one's."""
        names = {name for mark in self.earmarks for name in mark.resources}
        return {name: max(mark.resources.get(name, 0) for mark in self.earmarks) for name in names}


@dataclass(slots=True)
class PoolView:
    """The sums of some nodes. What is not offered stands apart, or it would hide other nodes' free room."""

    nodes: int = 0
    capacity: Counter[str] = field(default_factory=Counter)
    used: Counter[str] = field(default_factory=Counter)
    excess: Counter[str] = field(default_factory=Counter)
    on_deleted: Counter[str] = field(default_factory=Counter)

    def add(self, states: list[NodeState], capacity: Mapping[str, float], used: Mapping[str, float]) -> None:
        if NodeState.DELETED in states:
            self.on_deleted.update(used)
            return
        self.nodes += 1
        self.capacity.update(capacity)
        self.used.update(used)
        if NodeState.OVERCOMMITTED in states:
            beyond = Counter(used) - Counter(capacity)
            self.used.subtract(beyond)
            self.excess.update(beyond)

    def has(self, name: str) -> bool:
        return bool(self.capacity[name] or self.excess[name] or self.on_deleted[name])


@dataclass(slots=True)
class Alerts:
    failing: dict[str, str]
    """Each health check that fails, with its problem."""
    warnings: list[str]
    """About the queue file in force."""
    as_of: float | None
    """While the API server cannot be watched, when it was last heard."""
    controls: list[str] = field(default_factory=list)
    """The holds and boosts, the latest first."""
    budgets: list[str] = field(default_factory=list)
    """About those that are spent, or nearly."""
    history_begins: float | None = None
    """Runs that ended earlier are forgotten."""


@dataclass(slots=True)
class UsageLine:
    of: dict[str, str]
    """Its queue, user, namespace, pool, day or labels: those that the report is by."""
    used: Hours
    placeholders: Hours
    """The part of `used` that only kept room."""
    preempted: Hours
    """The part of `used` that went to pods which were then preempted."""

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(self.of.values())

    @property
    def title(self) -> str:
        return ", ".join(name or f"no {key.removeprefix('label:')}" for key, name in self.of.items())

    def hours(self, resource: str) -> list[float]:
        return [part.get(resource, 0) for part in (self.used, self.placeholders, self.preempted)]


@dataclass(slots=True)
class UsageReport:
    since: date
    until: date
    """Both are UTC days, and both are included."""
    by: list[str]
    units: dict[str, str]
    """By resource, in the order in which to show them."""
    total: UsageLine
    rows: list[UsageLine]
    lacking: str | None = None
    """Why the figures are short, if they are."""
