"""What is wrong with dibs itself. The health check, every page and every command show it."""

import time

from dibs.web.views import budgets
from dibs.web.views.absent import Absent, overpromised
from dibs.web.views.queues import quota_capacity
from dibs.web.views.records import Alerts
from dibs_shim.clock import clock
from dibs_shim.runtime.replica import Check, Replica

_AUDIT_SHARE = 0.005
"""Of the time. An audit cannot pause, so on a large cluster its result is kept for a while."""
_QUICK_AUDIT = 0.01
_MOST_FAULTS = 10
_BLIP = 2
"""Seconds within which a watch that was interrupted is usually back."""


class Health:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._faults: list[str] = []
        self._audit_at = 0.0
        self._absent = Absent(replica.scheduler.views.tree.config)

    def checks(self, recount: bool) -> list[Check]:
        """The books are recounted only on request, or to see whether a fault in them has passed."""
        if (recount or self._faults) and time.monotonic() >= self._audit_at:
            began = time.thread_time()
            self._faults = self._replica.scheduler.audit()
            spent = time.thread_time() - began
            self._audit_at = time.monotonic() + (spent / _AUDIT_SHARE if spent > _QUICK_AUDIT else 0)
        cut_off = self._cut_off()
        views = self._replica.scheduler.views
        unenforced = budgets.unenforced(views, clock.now())
        enforced = Check("budgets", "The budgets are enforced", unenforced, vital=False)
        return [
            *self._replica.checks(),
            *([enforced] if views.tree.config.budgets else ()),
            Check(
                "controls",
                "The holds and boosts can be read",
                self._replica.loop.controls.problem,
                vital=False,
            ),
            Check("API server", "The API server can be reached", cut_off and cut_off[1], vital=False),
            Check("books", "The books agree with the pods", "; ".join(self._faults[:_MOST_FAULTS]) or None),
        ]

    def alerts(self) -> Alerts:
        failing = {check.name: check.problem for check in self.checks(recount=False) if check.problem}
        cut_off = self._cut_off()
        views = self._replica.scheduler.views
        if self._absent.config is not views.tree.config:
            self._absent = Absent(views.tree.config)
        classes = self._replica.loop.translator.devices.device_classes
        capacity = quota_capacity(views)
        warnings = self._replica.queue_file.warnings + self._absent.warnings(capacity, classes)
        warnings += overpromised(views.tree.root, capacity)
        latest = sorted(self._replica.loop.controls.controls.values(), key=lambda control: -control.since)
        controls = [control.notice for control in latest]
        as_of = clock.now() - cut_off[0] if cut_off else None
        spent = list(budgets.alerts(views, clock.now()))
        return Alerts(failing, warnings, as_of, controls, spent, views.history_begins())

    def _cut_off(self) -> tuple[float, str] | None:
        """For how many seconds the figures may have been out of date, and why."""
        now = time.monotonic()
        watches = (w for w in self._replica.loop.feed.watches if w.cut_off_at and now - w.cut_off_at > _BLIP)
        watch = max(watches, key=lambda watch: watch.silent_for, default=None)
        if watch is None:
            return None
        return watch.silent_for, f"it cannot be watched, so the figures may be out of date ({watch.error})"
