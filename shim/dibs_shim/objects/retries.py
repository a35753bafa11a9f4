"""Whether a Job outlasts preemption."""

from typing import Any

from dibs_shim.objects.models.base import Model

_ENDLESS = 2**31 - 1
_DEFAULT_LIMIT = 6
_STOPPED = (137, 143)
"""The exit codes of a container that SIGKILL or SIGTERM ends."""
_RULE = '{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}'


class _Pattern(Model):
    type: str = ""
    status: Any = "True"


class _ExitCodes(Model):
    operator: str = "In"
    values: tuple[int, ...] = ()


class _Rule(Model):
    action: str = ""
    on_exit_codes: _ExitCodes | None = None
    on_pod_conditions: tuple[_Pattern, ...] | None = None

    def sees_preemption(self) -> bool:
        patterns = self.on_pod_conditions or ()
        return any(p.type == "DisruptionTarget" and str(p.status) == "True" for p in patterns)

    def fails_a_stopped_pod(self) -> bool:
        if not (self.on_exit_codes and self.action in ("FailJob", "FailIndex")):
            return False
        operator, values = self.on_exit_codes.operator, self.on_exit_codes.values
        return any((code in values) == (operator == "In") for code in _STOPPED)


class _FailurePolicy(Model):
    rules: tuple[_Rule, ...] = ()


class Retries(Model):
    """The part of a Job's spec that says which failures end it."""

    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    pod_failure_policy: _FailurePolicy | None = None

    def retries(self, failed: int) -> int | None:
        """How many more evictions it outlasts, after so many failures. None if they do not add up."""
        if (rule := self._deciding_rule()) and rule.action != "Count":
            return None if rule.action == "Ignore" else 0
        if self.backoff_limit_per_index:
            return None
        return max(0, self._limit()[1] - failed)

    def fragility(self) -> str:
        """What a preemption would cost and how to prevent that, or nothing if the Job simply waits again."""
        if rule := self._deciding_rule():
            # Whatever its action, a rule on disruptions is the author's choice for this very case.
            if rule.sees_preemption():
                return ""
            return (
                f"An evicted pod exits with 137 or 143, which its Job's rule {rule.action} matches. "
                f"To have it wait again instead, make {_RULE} the first rule of the podFailurePolicy."
            )
        key, limit = self._limit()
        if limit >= _ENDLESS:
            return ""
        return (
            f"Each evicted pod counts against its Job's {key} of {limit}, beyond which it fails for good. "
            "To have it wait again instead, give the Job restartPolicy: Never and "
            f"podFailurePolicy: {{rules: [{_RULE}]}}."
        )

    def _deciding_rule(self) -> _Rule | None:
        rules = self.pod_failure_policy.rules if self.pod_failure_policy else ()
        return next((rule for rule in rules if rule.sees_preemption() or rule.fails_a_stopped_pod()), None)

    def _limit(self) -> tuple[str, int]:
        if self.backoff_limit_per_index is not None:
            return "backoffLimitPerIndex", self.backoff_limit_per_index
        return "backoffLimit", _DEFAULT_LIMIT if self.backoff_limit is None else self.backoff_limit
