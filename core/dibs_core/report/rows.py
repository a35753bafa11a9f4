"""What the views hand out. A row stays as it was made, but a Queue in it is the live one."""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

from dibs_core.controls import Control
from dibs_core.queues.tree import Queue
from dibs_core.records import Fate, GroupSpec, Pod, Problem, Shape, User
from dibs_core.resources import Resources


class Run(NamedTuple):
    """The address of one run of an application."""

    key: tuple[str, str]
    """The namespace and the id, which a later run may have again."""
    arrival: int
    """No other run has this number, for as long as the scheduler lives."""
    name: str
    """The id, without the suffix that keeps a generated one unique."""

    def __str__(self) -> str:
        return f"{self.key[0]}/{self.name}"


class AppState(StrEnum):
    REJECTED = "Rejected"
    WAITING = "Waiting"
    RESERVING = "Reserving"
    RUNNING = "Running"
    EVICTED = "Evicted"
    ENDED = "Ended"
    FAILED = "Failed"


class AppRow(NamedTuple):
    """Enough to filter and sort by. It costs the same however many pods the application has."""

    run: Run
    state: AppState
    queue: Queue | None
    requested_queue: str
    user: User
    rejection: Problem | None
    pods: int
    dissolved: bool
    """Whether a Soft timeout has made its gang's pods ordinary ones."""
    created: float
    started: float | None
    ended: float | None
    story: tuple[tuple[float, str], ...]
    first_pod: Pod
    outcome: Fate | None
    """Once it has no pod left."""
    cause: str
    """Of its outcome or, while it lives, of its last loss."""
    control: Control | None = None
    lost: tuple[tuple[Fate, int], ...] = ()
    """The pods that failed or were evicted, until it has all that it asks for again."""

    @property
    def address(self) -> str:
        """Tells it from other runs of its id, also from those that another leader has numbered."""
        return f"{self.created:.0f}-{self.run.arrival}"

    @property
    def running(self) -> bool:
        return self.started is not None and self.ended is None


class AppDetail(NamedTuple):
    """What takes a pass over an application's pods."""

    app: AppRow
    waiting: tuple[Pod, ...]
    used: tuple[Shape, ...]
    """Of every allocation."""
    bound: tuple[Shape, ...]
    """Of the allocations that have a real pod, bound or being bound."""
    placeholders: int
    min_member: int | None


class UsageRow(NamedTuple):
    """What an application's allocations count against."""

    run: Run
    queue: Queue
    user: str
    group: str | None
    used: tuple[Shape, ...]


class UnbackedRow(NamedTuple):
    queue: Queue
    charge: Resources
    deleted: bool
    """Then the queue's quotas count it under the plain names alone."""


class GroupRow(NamedTuple):
    spec: GroupSpec
    arrived: int
    bound: int
    placeholders: int
    timed_out: int


class PodState(StrEnum):
    WAITING = "Waiting"
    BOUND = "Bound"
    TERMINATING = "Terminating"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    ENDED = "Ended"


class PodRow(NamedTuple):
    pod: Pod
    state: PodState
    node: str | None
    bound: bool = False
    """Or being bound. It stays so while it terminates."""
    first: bool = False
    """Whether it is the oldest pod of its application."""
    replaces_placeholder: bool = False
    preempted: bool = False
    preempting: bool = False


class Occupant(Enum):
    POD = auto()
    PLACEHOLDER = auto()
    """Or a slot that is between two pods."""
    FOREIGN = auto()


class AllocationRow(NamedTuple):
    node: str
    shape: Shape
    since: float
    kind: Occupant
    run: Run | None
    occupant: PodRow | None


class EarmarkRow(NamedTuple):
    """The part of an earmark that is on one node."""

    node: str
    run: Run
    pod_uid: str
    start: float
    promised: bool
    resources: Resources


class Promise(NamedTuple):
    key: tuple[str, str]
    pod_uid: str
    time: float
