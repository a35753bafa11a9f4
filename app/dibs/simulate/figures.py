"""The figures of a replay, for each queue and for all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, inf
from statistics import fmean

from dibs.simulate.runs import NO_QUEUE, Fate, Run
from dibs.simulate.workload import Workload
from dibs.web.views.amounts import in_order, telling
from dibs_core.resources import PODS, plain_name
from dibs_core.words import natural

ALL = "all"
NEVER = "never"


@dataclass(frozen=True, slots=True)
class Row:
    queue: str
    runs: Sequence[Run]
    utilisation: Mapping[str, float]
    """By resource: the share of the whole cluster, over the whole replay, that went to jobs it served."""
    pooled: Mapping[str, float]
    """The same for resources in pools, as shares of the pool."""
    waits: Sequence[float]
    """Shortest first. That of a job that was not served is infinite."""
    slowdown: float | None
    """Of the jobs that were served."""

    @property
    def unserved(self) -> int:
        return self.waits.count(inf)

    @property
    def unrun(self) -> list[Run]:
        return [run for run in self.runs if run.end is None]

    @property
    def killed(self) -> list[Run]:
        return [run for run in self.runs if run.fate is Fate.KILLED]

    @property
    def preempted(self) -> list[Run]:
        return [run for run in self.runs if run.lost]

    def wait(self, quantile: float) -> float:
        return self.waits[ceil(quantile * len(self.waits)) - 1]


class Figures:
    def __init__(
        self,
        workload: Workload,
        runs: Sequence[Run],
        capacity: Mapping[str, int],
        queue_file: str = "",
        compared: Sequence[Sequence[Run]] = (),
    ) -> None:
        """`compared` has the runs under each file of a comparison."""
        self.workload, self.runs, self.queue_file = workload, runs, queue_file
        self.capacity = capacity
        asked = {name for size in {job.size for job in workload.jobs} for name in size} - {PODS}
        self.resources = sorted(asked & self.capacity.keys()) or [PODS]
        self.pooled = in_order(telling([name for name in capacity if plain_name(name) in asked]))
        self.begin, self.end = workload.jobs[0].submit, _end(runs)
        # Giving up a job shortens the replay, which must not raise its utilisation.
        gives_up = any(_gives_up(runs, others) for others in compared)
        self._seconds = max((max(map(_end, compared)) if gives_up else self.end) - self.begin, 1e-9)
        self.by_queue: dict[str, list[Run]] = {}
        for versions in zip(runs, *compared, strict=True):
            # A job that this file rejects counts against the queue that another gives it.
            queue = next((run.queue for run in versions if run.queue != NO_QUEUE), NO_QUEUE)
            self.by_queue.setdefault(queue, []).append(versions[0])
        self.total = self._row(ALL, runs)
        self.queues = [self._row(queue, self.by_queue[queue]) for queue in sorted(self.by_queue, key=natural)]

    def _row(self, queue: str, runs: Sequence[Run]) -> Row:
        served = [run for run in runs if run.served]
        utilisation, pooled = (
            {
                name: sum(run.held(name) * run.run_time for run in served)
                / (self.capacity[name] * self._seconds)
                for name in names
            }
            for names in (self.resources, self.pooled)
        )
        slowdowns = [slowdown for run in served if (slowdown := run.slowdown) is not None]
        waits = sorted(run.wait_for_service for run in runs)
        return Row(queue, runs, utilisation, pooled, waits, fmean(slowdowns) if slowdowns else None)


def _end(runs: Sequence[Run]) -> float:
    return max(run.end or run.given_up or run.job.submit for run in runs)


def _gives_up(runs: Sequence[Run], others: Sequence[Run]) -> bool:
    return any(other.served and not run.served for run, other in zip(runs, others, strict=True))
