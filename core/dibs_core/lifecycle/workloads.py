"""Facts about workloads, and what their PodGroups are told in return."""

from dibs_core.lifecycle import pods
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Application, Key, Step
from dibs_core.records import Fate, Outcome, Progress, Workload


def changed(ctx: Context, key: Key, workload: Workload | None) -> None:
    old = ctx.registry.workloads.pop(key, None)
    if workload:
        ctx.registry.workloads[key] = workload
    ctx.world.retries.pop(key, None)
    if workload and (workload.retries or workload.interdependent):
        ctx.world.retries[key] = {**workload.retries, **dict.fromkeys(workload.interdependent, 0)}
    ctx.world.indivisible.discard(key)
    if workload and workload.indivisible:
        ctx.world.indivisible.add(key)
    if key in ctx.registry.restarting:
        ctx.agenda.mark_dirty(ctx.registry.restarting[key].app)
    if (app := ctx.registry.apps.get(key)) is None:
        return
    ctx.agenda.mark_dirty(app).redeclared = True
    if _for_pods(old) != _for_pods(workload):
        for task in [task for each in ctx.registry.all_of(key) for task in each.tasks]:
            pods.pod_changed(ctx, task.as_told)
    if (oldest := next(iter(app.tasks))).revision:
        pods.review_rollout(ctx, oldest)


def progress(ctx: Context, key: Key) -> Progress:
    app, gang = ctx.registry.apps.get(key), ctx.registry.gang(key)
    pending = [task for task in app.tasks if task.step < Step.BINDING] if app else []
    bound = len(app.tasks) - len(pending) if app else 0
    outcomes = [pod.outcome for pod in ctx.registry.finished.get(key, {}).values()]
    speaker = next((task for task in pending if task.slot), pending[0] if pending else None)
    return Progress(
        members=gang.spec.size if gang else 0,
        admitted=bool(bound or (gang and gang.admitted)),
        pending=len(pending),
        bound=bound,
        succeeded=outcomes.count(Outcome.SUCCEEDED),
        failed=outcomes.count(Outcome.FAILED),
        waiting=speaker.pod.uid if speaker else None,
        preempted=app is not None and _is_preempted(app),
    )


def _is_preempted(app: Application) -> bool:
    removal = app.journal.removal if app.journal else None
    if not (removal and removal[0] is Fate.PREEMPTED):
        return False
    tasks = [room.task for room in app.allocations if room.task and not room.task.pod.placeholder]
    return bool(tasks) and all(task.removed_at is not None for task in tasks)


def _for_pods(workload: Workload | None) -> object:
    return (workload.queue, workload.deadlines) if workload else ("", {})
