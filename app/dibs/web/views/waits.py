"""Why pods wait, in the very words of their condition, and for no more CPU than one answer may take."""

import time

from dibs.web.pace import Steps
from dibs.web.views.amounts import amounts
from dibs.web.views.records import Holder, StartView, WaitView
from dibs_core.report.rows import Run
from dibs_shim.runtime.replica import Replica

THOROUGH, BRIEF, ONLY_STARTS = 1.0, 0.25, 0.15
"""Seconds for one answer's explanations."""
_PODS_TRIED = 4
_WITHOUT_PAUSE = 0.03


class Waits:
    """One request's explanations. Once their time is used up, there are no more."""

    def __init__(self, replica: Replica, now: float, seconds: float = THOROUGH) -> None:
        self._scheduler = replica.scheduler
        self._status = replica.loop.status
        self._now = now
        self._left = self._left_at_pause = seconds

    @property
    def spent(self) -> bool:
        return self._left <= 0

    def pause(self) -> Steps[None]:
        """Not after each explanation: on a busy cluster, the next one would have to begin from nothing."""
        if not 0 < self._left_at_pause - self._left < _WITHOUT_PAUSE or self.spent:
            self._left_at_pause = self._left
            yield

    def of_pod(self, uid: str, in_a_list: bool = False) -> WaitView | None:
        if self.spent:
            return None
        began = time.thread_time()
        wait = self._scheduler.explain(uid, self._now, in_a_list)
        start = self._start(uid) if wait else None
        self._left -= time.thread_time() - began
        if wait is None:
            return None
        return WaitView(
            wait.reason,
            wait.message,
            amounts(wait.short),
            [Holder(name, amounts(held)) for name, held in wait.holders],
            wait.ahead,
            start,
            list(wait.fixes),
        )

    def of_application(self, run: Run, in_a_list: bool = True) -> WaitView | None:
        if self.spent:
            return None
        waits = (self.of_pod(uid, in_a_list) for uid in self._scheduler.views.speakers(run, _PODS_TRIED))
        return next(filter(None, waits), None)

    def condition(self, run: Run) -> tuple[str, str]:
        """The reason and the message on its pods, which take no explanation. Empty until they are written."""
        speakers = self._scheduler.views.speakers(run, 1)
        return self._status.condition(speakers[0]) if speakers else ("", "")

    def start(self, run: Run) -> StartView | None:
        """For most work this takes no look at the nodes, unlike an explanation."""
        if self.spent:
            return None
        began = time.thread_time()
        start = next(map(self._start, self._scheduler.views.speakers(run, 1)), None)
        self._left -= time.thread_time() - began
        return start

    def _start(self, uid: str) -> StartView | None:
        start = self._scheduler.views.start(uid, self._now)
        return StartView(start.time, start.promised, start.text, start.rough) if start else None
