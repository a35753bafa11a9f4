"""A plan. `-o json` prints these records as they are."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Move:
    namespace: str
    application: str
    before: str | None
    """None, here and below, if no placement rule accepts it."""
    after: str | None
    stays: bool
    """It has started, so it keeps its queue, and only later runs go to the new one."""


@dataclass(frozen=True, slots=True)
class Effect:
    """What becomes of some pods of one application."""

    namespace: str
    application: str
    pods: dict[str, str | None]
    """Each with its node."""
    after_seconds: int = 0
    reason: str = ""
    message: str = ""


@dataclass(frozen=True, slots=True)
class Excess:
    holder: str
    """`user NAME` or `group NAME`, or empty for the queue itself."""
    resource: str
    used: int
    max: int


@dataclass(slots=True)
class QueuePlan:
    queue: str | None
    """None for the applications that no placement rule accepts."""
    over_max: list[Excess] = field(default_factory=list)
    evicted: list[Effect] = field(default_factory=list)
    fails: list[Effect] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    starts: list[Effect] = field(default_factory=list)
    waits: list[Effect] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Plan:
    time: str
    scheduler_names: tuple[str, ...]
    nodes: int
    applications: int
    complete: bool
    """False if the rehearsal was cut short, so that more may start or be evicted."""
    summary: dict[str, int]
    notes: list[str]
    queues: list[QueuePlan]
    """Only those of which there is something to say."""


@dataclass(slots=True)
class Prospect:
    """What would become of one application of a manifest."""

    namespace: str
    application: str
    subject: str
    queue: str | None
    gang: dict[str, int]
    """The members of each group. Empty without a gang."""
    pods: int
    starts: Effect | None = None
    fails: Effect | None = None
    waits: Effect | None = None
    start: str | None = None
    """When the pods that wait are expected to start."""
    promised: bool = False
    start_text: str = ""
    evicts: list[Effect] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ManifestPlan:
    time: str
    complete: bool
    notes: list[str]
    applications: list[Prospect]
