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
    """For each resource of `ceiling`, the path of the queue whose maximum it is, or `cluster`."""
    standing: dict[str, list[str]] = field(default_factory=dict)
    """For some resources: `over guarantee`, and `at maximum` or `over maximum`."""
    budget: BudgetView | None = None
    fair_share: Amounts = field(default_factory=dict)
    """Where siblings divide room by shares, and while any work waits."""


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
    last_run: PastRun | None = None
    """For one that has not started, the last run of its name that has ended."""
    control: str = ""
    """Its hold or boost, with the time and the reason."""
    reason: str = ""
    """That of `wait` or, if there was no time to work that out, the one on its pods."""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.id}"

    @property
    def waits(self) -> bool:
        return self.bound < self.pods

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

    @property
    def used(self) -> Amounts:
        return dict(Counter(self.pods) + Counter(self.placeholders) + Counter(self.foreign))

    @property
    def free(self) -> Amounts:
        used = self.used
        return {name: round(most - used.get(name, 0), 6) for name, most in self.capacity.items()}

    @property
    def earmarked(self) -> Amounts:
        """Earmarks follow each other in time, so the room that they cover is the largest one's."""
        names = {name for mark in self.earmarks for name in mark.resources}
        return {name: max(mark.resources.get(name, 0) for mark in self.earmarks) for name in names}


@dataclass(slots=True)
class PoolView:
    nodes: int = 0
    capacity: Counter[str] = field(default_factory=Counter)
    used: Counter[str] = field(default_factory=Counter)

    def add(self, capacity: Mapping[str, float], used: Mapping[str, float]) -> None:
        self.nodes += 1
        self.capacity.update(capacity)
        self.used.update(used)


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
