"""What became of each job."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf
from typing import NamedTuple

from dibs.simulate.workload import Job
from dibs_core.decisions import Ground
from dibs_core.history.runs import Guess
from dibs_core.report.forecast import Start
from dibs_core.resources import POOL

SLOWDOWN_FLOOR = 10.0
NO_QUEUE = "(no queue)"


class Fate(StrEnum):
    FINISHED = "finished"
    KILLED = "killed at its deadline"
    TIMED_OUT = "timed out"
    NEVER_STARTED = "never started"
    STARVED = "always preempted"


class Spread(NamedTuple):
    """How many pods ran at once, on average."""

    pods: float
    pools: Mapping[str, float]


_NOWHERE = Spread(0, {})


class Loss(NamedTuple):
    """An attempt that was preempted, or one pod of a job that is no gang."""

    start: float
    end: float
    reason: str
    """Of the eviction."""
    message: str
    spread: Spread


class Breach(NamedTuple):
    """A promise that was broken."""

    promised: float
    start: float
    """Infinite if it never came."""
    cause: str


@dataclass(slots=True, eq=False)
class Run:
    job: Job
    queue: str = NO_QUEUE
    fate: Fate = Fate.NEVER_STARTED
    reason: str = ""
    """The scheduler's words for why the job did not run."""
    cut_at: float | None = None
    """Its queue's limit on run time, if that killed it before its own deadline would have."""
    start: float | None = None
    """Of the attempt that ran to its end."""
    end: float | None = None
    spread: Spread = _NOWHERE
    given_up: float | None = None
    """When a job that did not run stopped waiting."""
    lost: list[Loss] = field(default_factory=list)
    promised: float | None = None
    """The earliest start that its last attempt was promised."""
    guess: Guess | None = None
    """What the scheduler expected of its run time when it last started."""
    estimate: Start | None = None
    """What it was told on arriving, if it had to wait and is among the jobs that are asked about."""
    promises: int = 0
    """One for each attempt that had any."""
    breaches: list[Breach] = field(default_factory=list)

    @property
    def broken(self) -> int:
        return len(self.breaches)

    @property
    def wait(self) -> float | None:
        return None if self.start is None else self.start - self.job.submit

    @property
    def served(self) -> bool:
        """Whether it ran to its end, or for all the time that it asked for."""
        return self.end is not None and self.cut_at is None

    @property
    def wait_for_service(self) -> float:
        return self.wait if self.served and self.wait is not None else inf

    @property
    def killed_time(self) -> float:
        return self.run_time if self.fate is Fate.KILLED else 0

    @property
    def run_time(self) -> float:
        return 0 if self.start is None or self.end is None else self.end - self.start

    def held(self, name: str, loss: Loss | None = None) -> float:
        """Of a resource, or of its part in a pool: by that attempt, else by the one that ran to its end."""
        resource, _, pool = name.partition(POOL)
        amount: int = self.job.size.get(resource, 0)
        pods, pools = (loss or self).spread
        return amount * (pools.get(pool, 0) if pool else pods)

    @property
    def slowdown(self) -> float | None:
        if self.end is None:
            return None
        return max(1.0, (self.end - self.job.submit) / max(self.run_time, SLOWDOWN_FLOOR))

    @property
    def lost_time(self) -> float:
        return sum(loss.end - loss.start for loss in self.lost)

    @property
    def lost_by_priority(self) -> int:
        return sum(loss.reason == Ground.PRIORITY for loss in self.lost)

    @property
    def moves(self) -> int:
        return sum(loss.reason == Ground.CONSOLIDATION for loss in self.lost)

    def lost_work(self, resource: str) -> float:
        """In resource-seconds: to preemption, and all of a run that was killed."""
        preempted = sum((loss.end - loss.start) * self.held(resource, loss) for loss in self.lost)
        return preempted + self.killed_time * self.held(resource)
