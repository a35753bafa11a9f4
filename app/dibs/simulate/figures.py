"""The figures of a replay, for each queue and for all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, inf
from statistics import fmean

from dibs.simulate.runs import Run
from dibs.simulate.workload import Workload
from dibs.web.views.amounts import in_order, telling
from dibs_core.resources import PODS, plain_name
from dibs_core.words import natural

ALL = "all"
NEVER = "never"


@dataclass(frozen=True, slots=True)
class Row:
    queue: str
    jobs: int
    utilisation: Mapping[str, float]
    """By resource: the share of the whole cluster, over the whole replay, that went to runs not preempted."""
    pooled: Mapping[str, float]
    """The same for resources in pools, as shares of the pool."""
    waits: Sequence[float]
    """Shortest first. That of a job that did not run is infinite."""
    slowdown: float | None
    """Of the jobs that ran."""
    preempted: Sequence[Run]

    @property
    def unrun(self) -> int:
        return self.waits.count(inf)

    def wait(self, quantile: float) -> float:
        return self.waits[ceil(quantile * len(self.waits)) - 1]


class Figures:
    def __init__(
        self, workload: Workload, runs: Sequence[Run], capacity: Mapping[str, int], queue_file: str = ""
    ) -> None:
        self.workload, self.runs, self.queue_file = workload, runs, queue_file
        self.capacity = capacity
        asked = {name for size in {job.size for job in workload.jobs} for name in size} - {PODS}
        self.resources = sorted(asked & self.capacity.keys()) or [PODS]
        self.pooled = in_order(telling([name for name in capacity if plain_name(name) in asked]))
        self.begin = workload.jobs[0].submit
        self.end = max(run.end or run.given_up or run.job.submit for run in runs)
        self.by_queue: dict[str, list[Run]] = {}
        for run in runs:
            self.by_queue.setdefault(run.queue, []).append(run)
        self.total = self._row(ALL, runs)
        self.queues = [self._row(queue, self.by_queue[queue]) for queue in sorted(self.by_queue, key=natural)]

    def _row(self, queue: str, runs: Sequence[Run]) -> Row:
        ran = [run for run in runs if run.end is not None]
        seconds = max(self.end - self.begin, 1e-9)
        utilisation, pooled = (
            {
                name: sum(run.held(name) * run.run_time for run in ran) / (self.capacity[name] * seconds)
                for name in names
            }
            for names in (self.resources, self.pooled)
        )
        slowdowns = [slowdown for run in ran if (slowdown := run.slowdown) is not None]
        waits = sorted(inf if run.wait is None else run.wait for run in runs)
        preempted = [run for run in runs if run.lost]
        return Row(
            queue, len(runs), utilisation, pooled, waits, fmean(slowdowns) if slowdowns else None, preempted
        )
