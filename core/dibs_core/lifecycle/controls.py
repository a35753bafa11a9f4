"""Which applications an operator's holds and boosts apply to."""

from collections.abc import Iterable, Mapping

from dibs_core.controls import Action, Control
from dibs_core.lifecycle import asks, pods
from dibs_core.lifecycle.agenda import News
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Application, Task
from dibs_core.queues.users import same_owner
from dibs_core.records import Pod


def changed(ctx: Context, controls: Iterable[Control]) -> None:
    registry = ctx.registry
    old, registry.controls = registry.controls, {control.key: control for control in controls}
    holds = [control for control in registry.controls.values() if control.action is Action.HOLD]
    registry.holds = {uid: hold for hold in holds for uid in hold.uids}
    for task in [task for task in registry.unbound if _may_have_left(registry.holds, task)]:
        pods.pod_changed(ctx, task.as_told)
    for key in old | registry.controls:
        if old.get(key) == registry.controls.get(key):
            continue
        apps = registry.all_of(key)
        if not key[0] and (top := ctx.world.tree.by_path.get(key[1])):
            apps = [app for queue in top.walk() for app in ctx.ledger.in_queue(queue)]
        for app in apps:
            ctx.agenda.mark_dirty(app, app.tasks)


def _may_have_left(holds: Mapping[str, Control], task: Task) -> bool:
    """Whether a hold, or its end, may put the pod in another application."""
    hold = holds.get(task.pod.uid)
    elsewhere = hold is not None and hold.key != task.pod.key
    return elsewhere or task.relabelled or bool(task.pod.checkpoint.application)


def in_force(ctx: Context, control: Control) -> bool:
    # The copy that the core was told has its time on the same clock as its owner's.
    control = ctx.registry.controls.get(control.key, control)
    app = ctx.registry.apps.get(control.key)
    return _restarts_it(ctx, control) or (app is not None and _names(control, app, app.tasks))


def _restarts_it(ctx: Context, control: Control) -> bool:
    """An owner that restarts its gang makes new controllers, whose uids the control cannot have."""
    workload = ctx.registry.workloads.get(control.key)
    return workload is not None and workload.created is not None and workload.created < control.since


def _names(control: Control, app: Application, tasks: Iterable[Task]) -> bool:
    """Whether it is for this run of the id, going by these pods or by those seen before."""
    return control == app.control or any(task.relabelled or _is_named(control, task.pod) for task in tasks)


def _follows_a_move(ctx: Context, control: Control, app: Application) -> bool:
    """Whether it names the pods that a rollout to this application's queue has yet to replace."""
    others = (other for other in ctx.registry.all_of(app.key) if other is not app)
    return any(_names(control, other, other.tasks) for other in others)


def _is_named(control: Control, pod: Pod) -> bool:
    return pod.uid in control.uids or pod.controller in control.uids


def _made_by_owner(ctx: Context, control: Control, app: Application, pod: Pod) -> bool:
    """Anyone in the namespace can give a pod the id of a boosted application."""
    first = app.routing_pod
    if _is_named(control, pod) or (pod.controller is not None and pod.origin == control.name):
        return True
    return same_owner(pod, first) and (
        _is_named(control, first) or (bool(first.role) and _restarts_it(ctx, control))
    )


def _mark_outsiders(ctx: Context, app: Application, tasks: Iterable[Task]) -> None:
    boost = app.control if app.boosted else None
    for task in tasks:
        maker = ctx.registry.maker_of(task) or task
        made = boost is None or any(_made_by_owner(ctx, boost, app, each.pod) for each in (task, maker))
        task.outsider = not made


def follow(ctx: Context, app: Application, news: News) -> None:
    """Brings the application's controls up to date, and adds to the news what that bears on."""
    assert app.queue
    controls = ctx.registry.controls
    own = controls.get(app.key)
    if own and not (_names(own, app, news.tasks) or _restarts_it(ctx, own) or _follows_a_move(ctx, own, app)):
        own = None
    above = (controls.get(("", queue.path)) for queue in app.queue.lineage)
    hold = own if own and own.action is Action.HOLD else next(filter(None, above), app.queue.stopped_by)
    if (own, hold) == (app.control, app.hold):
        _mark_outsiders(ctx, app, news.tasks if app.boosted else ())
        return
    before, was_boosted = app.hold or app.control, app.boosted
    app.control, app.hold = own, hold
    _mark_outsiders(ctx, app, app.tasks)
    if (after := hold or own) != before:
        app.tell(ctx.now, str(after or "Released."))
    for subject in (*app.tasks, app.gang) if app.boosted != was_boosted else ():
        # A promise that it had for its old place would keep it there.
        if subject and (ask := ctx.backlog.in_line(subject)) and not ask.pressing:
            asks.withdraw(ctx, subject)
    news.tasks |= app.tasks
    news.rerouted = True
    if app.gang:
        app.gang.dirty.update(dict.fromkeys(app.gang.slots))
