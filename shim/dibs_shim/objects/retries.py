"""Whether a Job outlasts preemption."""

from typing import Any

from dibs_shim.objects.models.base import Model

_ENDLESS = 2**31 - 1
_DEFAULT_LIMIT = 6
_STOPPED = (137, 143)
"""The exit codes of a container that SIGKILL or SIGTERM ends."""
_RULE = "{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}"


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

    def fragility(self) -> str:
        """What a preemption would cost and how to prevent that, or nothing if the Job simply waits again."""
        rules = self.pod_failure_policy.rules if self.pod_failure_policy else ()
        for rule in rules:
            # Whatever its action, such a rule is the author's choice for this very case.
            if rule.sees_preemption():
                return ""
            if rule.fails_a_stopped_pod():
                return (
                    f"An evicted pod exits with 137 or 143, which its Job's rule {rule.action} matches. "
                    f"To have it wait again instead, make {_RULE} the first rule of the podFailurePolicy."
                )
        key, limit = "backoffLimitPerIndex", self.backoff_limit_per_index
        if limit is None:
            key, limit = "backoffLimit", _DEFAULT_LIMIT if self.backoff_limit is None else self.backoff_limit
        if limit >= _ENDLESS:
            return ""
        return (
            f"Each evicted pod counts against its Job's {key} of {limit}, beyond which it fails for good. "
            "To have it wait again instead, give the Job restartPolicy: Never and "
            f"podFailurePolicy: {{rules: [{_RULE}]}}."
        )
