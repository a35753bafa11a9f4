"""Gives a new Job the rule by which an eviction does not count against its `backoffLimit`."""

import json
from contextlib import suppress
from typing import Any

from dibs.webhook.review import Object, dig

_RULE = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
_REPLACEMENT = "podReplacementPolicy"
_EARLY = "TerminatingOrFailed"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def takes_rule(spec: Any) -> bool:
    """Whether a Job with this spec, as its author wrote it, gets the rule."""
    return _lacks_rule(spec) and dig(spec, _REPLACEMENT) != _EARLY


def ignoring_disruptions(job: Object) -> list[Object]:
    """The patch for a new Job."""
    if not _lacks_rule(job.get("spec")) or _replaces_early(job):
        return []
    # The server has already filled in the other value, which it refuses beside a podFailurePolicy.
    return [
        {"op": "add", "path": "/spec/podFailurePolicy", "value": {"rules": [_RULE]}},
        {"op": "add", "path": f"/spec/{_REPLACEMENT}", "value": "Failed"},
    ]


def _lacks_rule(spec: Any) -> bool:
    return dig(spec, "podFailurePolicy") is None and dig(spec, "template", "spec", "restartPolicy") == "Never"


def _replaces_early(job: Object) -> bool:
    """Whether an applied manifest asks for that. Applying it again would then be refused."""
    if dig(job, "spec", _REPLACEMENT) != _EARLY:
        return False
    with suppress(TypeError, ValueError, RecursionError):
        return bool(dig(json.loads(dig(job, "metadata", "annotations", _LAST_APPLIED)), "spec", _REPLACEMENT))
    managers = dig(job, "metadata", "managedFields")
    return isinstance(managers, list) and any(
        dig(each, "operation") == "Apply" and dig(each, "fieldsV1", "f:spec", f"f:{_REPLACEMENT}") is not None
        for each in managers
    )
