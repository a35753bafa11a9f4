"""Whether a pod is batch work, which ends, or a service, for whose end nothing waits."""

from dibs_core.records import Problem, Reason
from dibs_shim.objects import names
from dibs_shim.objects.models.pods import PodObject

BATCH, SERVICE = CLASSES = ("batch", "service")

_COMPONENT_LABELS = ("component", "app.kubernetes.io/component")
_NOTEBOOK = "singleuser-server"
"""JupyterHub's user pods have `restartPolicy: OnFailure`, but run until they are stopped."""


def completes(pod: PodObject) -> bool:
    return pod.spec.restart_policy != "Always"


def is_batch(pod: PodObject) -> bool:
    if (given := _given(pod)) in CLASSES:
        return given == BATCH
    return completes(pod) and _NOTEBOOK not in map(pod.metadata.labels.get, _COMPONENT_LABELS)


def class_problem(pod: PodObject) -> Problem | None:
    given = _given(pod)
    if not given or given in CLASSES:
        return None
    message = f"Annotation {names.CLASS} is invalid: it must be {BATCH} or {SERVICE}, not {given[:60]!r}."
    return Problem(Reason.UNSUPPORTED, message)


def _given(pod: PodObject) -> str:
    return pod.metadata.annotations.get(names.CLASS, "").strip()
