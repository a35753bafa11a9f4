"""One submission of a job, and its pods as a cluster would show them."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from dibs.simulate.runs import Run, Spread
from dibs.simulate.shares import traits_for
from dibs_core.records import GangSpec, GroupSpec, Outcome, Pod, Shape, Style
from dibs_shim.objects.annotations import generated_id

_GROUP = "members"


class Stint(NamedTuple):
    """One pod's time on a node."""

    start: float
    pool: str


class Attempt:
    def __init__(self, run: Run, serial: int, deadlines: bool, shared: frozenset[str]) -> None:
        job = run.job
        self.run = run
        # The core leaves the suffix of such an id out of its messages, so they name the job.
        self.application = generated_id(job.name, f"{serial:06x}")
        self.start: float | None = None
        self.over = False
        self.pods: dict[str, Pod] = {}
        self.placeholders: list[str] = []
        self.pools: Counter[str] = Counter()
        self.stints: dict[str, Stint] = {}
        """Without a gang: those of the pods that run."""
        self.driver = f"{self.application}-0" if not job.gang and job.workers_after is not None else None
        self.unfinished = job.pods - (self.driver is not None and job.pods > 1)
        """Without a gang: how many pods have yet to run for the job's duration."""
        self._done: defaultdict[str, float] = defaultdict(float)
        """The seconds that its finished pods have run in each pool."""
        self._numbers = count()
        self._bound = job.deadline if deadlines else None
        self._shape = Shape.of(job.size, job.selector)
        self._shared, self._traits = shared, traits_for(self.application, job.size, shared)
        groups = (GroupSpec(_GROUP, job.pods, self._shape, self._traits),)
        self._gang = GangSpec(groups)
        if job.timeout is not None:
            self._gang = GangSpec(groups, job.timeout, Style.HARD)

    def create(self, number: int, now: float) -> list[Pod]:
        pods = [self._member(f"{self.application}-{next(self._numbers)}", now) for _ in range(number)]
        self.pods.update((pod.uid, pod) for pod in pods)
        return pods

    def ended(self, uid: str, outcome: Outcome, expelled: bool, now: float) -> Pod:
        """Takes the pod out of the attempt."""
        stint = self.stints.pop(uid, None)
        if stint and not expelled:
            self._done[stint.pool] += now - stint.start
        created, started = self.pods.pop(uid).created, stint.start if stint else None
        return self._member(
            uid, created, outcome, expelled, self.start if self.run.job.gang else started, now
        )

    def spread(self, now: float) -> Spread:
        """Of all the work that it has done and kept."""
        if self.run.job.gang or self.start is None or self.start == now:
            return Spread(self.run.job.pods, self.pools)
        seconds = self._done.copy()
        for start, pool in self.stints.values():
            seconds[pool] += now - start
        pools = {pool: total / (now - self.start) for pool, total in seconds.items()}
        return Spread(sum(pools.values()), {pool: pods for pool, pods in pools.items() if pool})

    def _member(
        self,
        uid: str,
        created: float,
        outcome: Outcome | None = None,
        expelled: bool = False,
        started: float | None = None,
        finished: float | None = None,
    ) -> Pod:
        job = self.run.job
        pod = Pod(
            uid,
            job.namespace,
            uid,
            self._shape,
            self._traits,
            created=created,
            application=self.application,
            queue=job.queue,
            user=job.user,
            priority=job.priority,
            group=_GROUP,
            gang=self._gang,
            outcome=outcome,
            expelled=expelled,
            runs_at_most=self._bound,
            finite=job.finite,
            grace=0,
            series=job.series,
            started=started,
            finished=finished,
        )
        if job.gang:
            return pod
        controller = None if uid == self.driver else self.driver or self.application
        pod = replace(pod, traits=traits_for(uid, job.size, self._shared), group=None, gang=None)
        return replace(pod, controller=controller, independent=self.driver is None)
