"""The starts that jobs are promised, and why any comes late."""

from math import inf

from dibs.simulate.runs import Breach, Run
from dibs_core.report.views import Views

_ROUNDING = 1e-3


class Promises:
    def __init__(self, views: Views) -> None:
        self._views = views
        self._passers: dict[Run, list[Run]] = {}
        """For each waiting job with a promise, those that have since begun a run which outlasts it."""

    def made(self, run: Run, time: float) -> None:
        run.promises += run.promised is None
        run.promised = time if run.promised is None else min(run.promised, time)
        self._passers.setdefault(run, [])

    def started(self, run: Run, now: float, seconds: float) -> None:
        self.judge(run, now)
        for waiting, passers in self._passers.items():
            if now + seconds > (waiting.promised or inf):
                passers.append(run)

    def judge(self, run: Run, start: float) -> None:
        passers = self._passers.pop(run, [])
        if run.promised is not None and start > run.promised + _ROUNDING:
            run.breaches.append(Breach(run.promised, start, self._cause(run, passers)))

    def _cause(self, run: Run, passers: list[Run]) -> str:
        for other in passers:
            if other.job.priority > run.job.priority:
                return f"Job {other.job.name} went first, with a higher priority."
        for other in passers:
            queue = self._views.tree.by_path.get(other.queue)
            if queue and queue.guarantor and other.queue != run.queue:
                return f"Job {other.job.name} took its room, for the guarantee of {queue.guarantor.path}."
        if passers:
            return f"Job {passers[0].job.name} of {passers[0].queue} went first."
        return "No other job went first, but work that already ran kept its room."
