"""One submission of a job, and its pods as a cluster would show them."""

from collections import Counter

from dibs.simulate.runs import Run
from dibs_core.records import GangSpec, GroupSpec, Outcome, Pod, Shape, Style
from dibs_shim.objects.annotations import generated_id

_GROUP = "members"


class Attempt:
    def __init__(self, run: Run, serial: int, deadlines: bool) -> None:
        job = run.job
        self.run = run
        # The core leaves the suffix of such an id out of its messages, so they name the job.
        self.application = generated_id(job.name, f"{serial:06x}")
        self.start: float | None = None
        self.over = False
        self.pods: dict[str, Pod] = {}
        self.placeholders: list[str] = []
        self.pools: Counter[str] = Counter()
        self._bound = job.deadline if deadlines else None
        self._shape = Shape.of(job.size, job.selector)
        groups = (GroupSpec(_GROUP, job.pods, self._shape),)
        self._gang = GangSpec(groups)
        if job.timeout is not None:
            self._gang = GangSpec(groups, job.timeout, Style.HARD)

    def create(self, count: int, now: float) -> list[Pod]:
        first = len(self.pods)
        pods = [self._member(f"{self.application}-{index}", now) for index in range(first, first + count)]
        self.pods.update((pod.uid, pod) for pod in pods)
        return pods

    def ended(self, outcome: Outcome, expelled: bool, now: float) -> list[Pod]:
        return [self._member(uid, pod.created, outcome, expelled, now) for uid, pod in self.pods.items()]

    def _member(
        self,
        uid: str,
        created: float,
        outcome: Outcome | None = None,
        expelled: bool = False,
        finished: float | None = None,
    ) -> Pod:
        job = self.run.job
        return Pod(
            uid,
            job.namespace,
            uid,
            self._shape,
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
            grace=0,
            series=job.series,
            started=self.start,
            finished=finished,
        )
