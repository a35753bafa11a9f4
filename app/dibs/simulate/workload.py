"""What is replayed: nodes, and jobs with their true run times. Times are the trace's seconds."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from dibs_core.records import NodeSpec, User
from dibs_core.resources import Resources

MOST_NODES = 200_000
MOST_JOBS = 1_000_000
MOST_MEMBERS = 50_000
MOST_LIVE_PODS = 1_000_000
LATEST = 10**10
"""Leaves room for a trace whose times are Unix seconds."""

NOBODY = User("nobody")


class TraceError(Exception):
    """Reads `file:line: cause` wherever one line is at fault."""


@dataclass(frozen=True, slots=True)
class Job:
    """Equal pods, by default in a gang."""

    name: str
    submit: float
    duration: float
    pods: int
    size: Resources
    """Of one pod, with `pods: 1`."""
    deadline: float | None = None
    user: User = NOBODY
    namespace: str = "default"
    queue: str = ""
    priority: int = 0
    workers_after: float | None = None
    """The first pod is a driver, and creates the others so long after its start."""
    timeout: float | None = None
    """The job fails if it finds no room within so long of its turn."""
    selector: Hashable = None
    """Its node selector and tolerations, as the node rules take them."""
    series: str = ""
    """What it shares with other runs of the same work, as a CronJob's Jobs do."""
    gang: bool = True
    """Without one, each pod runs for the duration from its own start, and is made again if preempted."""
    finite: bool = True
    """False for a service. The scheduler does not expect its end, which comes all the same."""

    @property
    def run_time(self) -> float:
        return self.duration if self.deadline is None else min(self.duration, self.deadline)


@dataclass(frozen=True, slots=True)
class Workload:
    nodes: Sequence[NodeSpec]
    """Without names: a replay numbers them."""
    jobs: Sequence[Job]
    """In the order of submission."""
    notes: Sequence[str] = ()
    """What was left out or is doubtful."""
