"""Which applications an operator's holds and boosts apply to."""

from collections.abc import Iterable

from dibs_core.controls import Action, Control
from dibs_core.lifecycle import asks
from dibs_core.lifecycle.agenda import News
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Application, Task


def changed(ctx: Context, controls: Iterable[Control]) -> None:
    registry = ctx.registry
    old, registry.controls = registry.controls, {control.key: control for control in controls}
    for key in old | registry.controls:
        if old.get(key) == registry.controls.get(key):
            continue
        apps = registry.all_of(key)
        if not key[0] and (top := ctx.world.tree.by_path.get(key[1])):
            apps = [app for queue in top.walk() for app in ctx.ledger.in_queue(queue)]
        for app in apps:
            ctx.agenda.mark_dirty(app, app.tasks)


def in_force(ctx: Context, control: Control) -> bool:
    # The copy that the core was told has its time on the same clock as its owner's.
    control = ctx.registry.controls.get(control.key, control)
    app = ctx.registry.apps.get(control.key)
    return _same_owner(ctx, control) or (app is not None and _names(control, app, app.tasks))


def _same_owner(ctx: Context, control: Control) -> bool:
    """An owner that restarts its gang makes new controllers, whose uids the control cannot have."""
    workload = ctx.registry.workloads.get(control.key)
    return workload is not None and workload.created is not None and workload.created < control.since


def _names(control: Control, app: Application, tasks: Iterable[Task]) -> bool:
    """Whether it is for this run of the id, going by these pods or by those seen before."""
    return control == app.control or any((t.pod.controller or t.pod.uid) in control.uids for t in tasks)


def follow(ctx: Context, app: Application, news: News) -> None:
    """Brings the application's controls up to date, and adds to the news what that bears on."""
    assert app.queue
    controls = ctx.registry.controls
    own = controls.get(app.key)
    if own and not (_names(own, app, news.tasks) or _same_owner(ctx, own)):
        own = None
    above = (controls.get(("", queue.path)) for queue in app.queue.lineage)
    hold = own if own and own.action is Action.HOLD else next(filter(None, above), None)
    if (own, hold) == (app.control, app.hold):
        return
    before, was_boosted = app.hold or app.control, app.boosted
    app.control, app.hold = own, hold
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
