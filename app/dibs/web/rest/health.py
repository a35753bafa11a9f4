"""YuniKorn's health check: the replica's own checks, and the core's audit of its books."""

import time

from dibs.web.pace import Steps
from dibs.web.rest.encoding import Object, filled
from dibs_shim.replica import Check, Replica

_AUDIT_SHARE = 0.005
"""Of the time. An audit cannot pause, so on a large cluster its result is kept for a while."""
_QUICK_AUDIT = 0.01
_MOST_FAULTS = 10


class Health:
    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._faults: list[str] = []
        self._audit_at = 0.0

    def report(self) -> Steps[Object]:
        if time.monotonic() >= self._audit_at:
            began = time.thread_time()
            self._faults = self._replica.scheduler.audit()
            spent = time.thread_time() - began
            self._audit_at = time.monotonic() + (spent / _AUDIT_SHARE if spent > _QUICK_AUDIT else 0)
            yield
        problem = "; ".join(self._faults[:_MOST_FAULTS]) or None
        checks = [*self._replica.checks(), Check("books", "The books agree with the pods", problem)]
        return {
            "Healthy": not any(check.problem for check in checks),
            "HealthChecks": [
                {"Succeeded": not check.problem}
                | filled(Name=check.name, Description=check.description, DiagnosisMessage=check.problem)
                for check in checks
            ],
        }
