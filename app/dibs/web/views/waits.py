"""Why pods wait, in the very words of their condition, and for no more CPU than one answer may take."""

import time

from dibs.web.views.amounts import amounts
from dibs.web.views.records import Holder, StartView, WaitView
from dibs_core.report.rows import Run
from dibs_core.scheduler import Scheduler

_SECONDS = 1.0
_PODS_TRIED = 4


class Waits:
    """One request's explanations. Once their time is used up, there are no more."""

    def __init__(self, scheduler: Scheduler, now: float, seconds: float = _SECONDS) -> None:
        self._scheduler = scheduler
        self._now = now
        self._left = seconds

    @property
    def spent(self) -> bool:
        return self._left <= 0

    def of_pod(self, uid: str) -> WaitView | None:
        if self.spent:
            return None
        began = time.thread_time()
        wait = self._scheduler.explain(uid, self._now)
        start = self._scheduler.views.start(uid, self._now) if wait else None
        self._left -= time.thread_time() - began
        if wait is None:
            return None
        return WaitView(
            wait.reason,
            wait.message,
            amounts(wait.short),
            [Holder(name, amounts(held)) for name, held in wait.holders],
            wait.ahead,
            StartView(start.time, start.promised, start.text, start.rough) if start else None,
            list(wait.fixes),
        )

    def of_application(self, run: Run) -> WaitView | None:
        return next(filter(None, map(self.of_pod, self._scheduler.views.speakers(run, _PODS_TRIED))), None)
