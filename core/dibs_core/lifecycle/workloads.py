"""Facts about workloads, and what their PodGroups are told in return."""

from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Key, Step
from dibs_core.records import Outcome, Progress, Workload


def changed(ctx: Context, key: Key, workload: Workload | None) -> None:
    if workload:
        ctx.registry.workloads[key] = workload
    else:
        ctx.registry.workloads.pop(key, None)


def progress(ctx: Context, key: Key) -> Progress:
    app, gang = ctx.registry.apps.get(key), ctx.registry.gang(key)
    pending = [task for task in app.tasks if task.step < Step.BINDING] if app else []
    bound = len(app.tasks) - len(pending) if app else 0
    outcomes = [pod.outcome for pod in ctx.registry.finished.get(key, {}).values()]
    speaker = next((task for task in pending if task.slot), pending[0] if pending else None)
    return Progress(
        members=sum(group.count for group in gang.spec.groups) if gang else 0,
        admitted=bool(bound or (gang and gang.admitted)),
        pending=len(pending),
        bound=bound,
        succeeded=outcomes.count(Outcome.SUCCEEDED),
        failed=outcomes.count(Outcome.FAILED),
        waiting=speaker.pod.uid if speaker else None,
    )
