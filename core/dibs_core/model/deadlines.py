"""The deadline that a queue gives to pods that have none, or a longer one."""

from dibs_core.model.application import Step, Task

START_SLACK = 2
"""A deadline counts from when the kubelet takes the pod, a moment after the bind."""


def imposed_deadline(task: Task) -> int | None:
    """What `dibs.runtime.max` sets before the bind. A pod that runs keeps what it has."""
    app, pod = task.app, task.pod
    most = app.queue.policy.runtime_max if app and app.queue else None
    if most is None or not pod.finite or pod.placeholder or task.step is Step.BOUND:
        return None
    return most if pod.runs_at_most is None or pod.runs_at_most > most + pod.grace + START_SLACK else None


def time_limit_of(task: Task) -> float | None:
    deadline = imposed_deadline(task)
    return task.pod.runs_at_most if deadline is None else deadline + task.pod.grace + START_SLACK
