"""A Deployment or a StatefulSet with pods of several templates: the newest decides its gang and its queue.

A pod that runs never changes queues. So while a rollout moves to another queue, the id has one application in
each, and none of them is a gang.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import chain

from dibs_core.decisions import Fail
from dibs_core.faults import on_behalf
from dibs_core.lifecycle import asks, binding, gangs, pods
from dibs_core.lifecycle.context import Context
from dibs_core.lifecycle.declarations import OWNER_LAG
from dibs_core.lifecycle.queues import age
from dibs_core.model.application import Application, Key, Overlay, Step, Task
from dibs_core.records import Problem, Reason

Destination = str | Problem
"""A queue's path, or why there is none."""

_REVIEWED_PER_POD = 8
_NO_GANG = Overlay()
_SUPERSEDED = Overlay(
    problem=Problem(
        Reason.SUPERSEDED,
        "The pod is of an earlier template than its gang, and waits for the rollout to replace it.",
    )
)


def review(ctx: Context, owner: Key) -> int:
    """Returns how many pods' worth of work that was."""
    revisions = ctx.registry.revisions.get(owner, {})
    if _unrelated(ctx, [next(iter(tasks)) for tasks in revisions.values()]):
        return 1
    by_key: defaultdict[Key, list[Task]] = defaultdict(list)
    for task in sorted(chain.from_iterable(revisions.values()), key=age):
        by_key[task.pod.key].append(task)
    gangless = (task for tasks in by_key.values() for task in tasks if not pods.declares(task.as_told))
    serving = {task.revision for task in gangless if _is_bound(task)}
    for key, tasks in by_key.items():
        on_behalf(key, _arrange, ctx, tasks, bool(serving - {task.revision for task in tasks}))
    return 1 + sum(map(len, by_key.values())) // _REVIEWED_PER_POD


def retire(ctx: Context, task: Task) -> None:
    """A StatefulSet waits for a pod to be ready before it replaces it, unless the pod has failed."""
    workload = ctx.registry.workloads.get(task.pod.key)
    if not (workload and workload.ordered):
        return
    # The pod may be of a newer template than has been heard of.
    task.not_before = task.not_before or ctx.now + OWNER_LAG
    if ctx.now < task.not_before:
        ctx.agenda.timers.at(task.not_before, task)
        return
    message = f"The pod has not started, and {workload.name} has a newer template to make it from."
    task.removed_at = ctx.now
    ctx.outbox.append(Fail(task.pod, Reason.SUPERSEDED, message))
    pods.leave(ctx, task)


def _unrelated(ctx: Context, samples: list[Task]) -> bool:
    """By one pod of each template: whether each is an application of its own, as in a plain Deployment."""
    if len({task.pod.key for task in samples}) < len(samples):
        return False
    if any(ctx.registry.apps.get(task.pod.key) is not task.app for task in samples):
        return False
    return not any(task.overlay or pods.declares(task.as_told) for task in samples)


def _arrange(ctx: Context, tasks: list[Task], singly: bool) -> None:
    """Of one id, oldest first. They go `singly` beside pods that run in no gang, under another id."""
    apps = _applications(tasks)
    if len(apps) == 1 and len(apps[0].tasks) > len(tasks):
        # An id that a user has given may span several owners, and then no one template is the newest.
        for task in tasks:
            _cover(ctx, task, None)
        return
    newest = _newest(ctx, tasks)
    model = next((task for task in tasks if task.template_hash == newest), None)
    is_gang = any(pods.declares(task.as_told) for task in ([model] if model else tasks))
    destinations = _destinations(ctx, tasks)
    superseded = _superseded(ctx, tasks, model, destinations) if newest and is_gang else {}
    current = [task for task in tasks if task not in superseded]
    if is_gang and not newest and not any(map(_is_bound, tasks)):
        # Its owner keeps pods of several templates, and they must start together.
        destinations = dict.fromkeys(destinations, destinations[tasks[0].revision])
    homes = _homes(ctx, current, destinations)
    for task in current:
        if not (_is_bound(task) and task.app and task.app.queue):
            _move(ctx, task, homes[destinations[task.revision]])
    if model and model.app:
        for task in superseded:
            _move(ctx, task, model.app)
    apps = _applications(tasks)
    ctx.registry.promote(apps[0])
    singly |= len(apps) > 1
    for app in apps:
        if singly and app.gang:
            gangs.form(ctx, app, None)
    for task in tasks:
        _cover(ctx, task, _SUPERSEDED if task in superseded else _NO_GANG if singly else _like(task, model))


def _newest(ctx: Context, tasks: list[Task]) -> str:
    """The youngest pod tells while the owner is unknown, or names a ReplicaSet that has no pods."""
    workload = ctx.registry.workloads.get(tasks[0].pod.key)
    if workload is None or workload.newest is None:
        return tasks[-1].template_hash
    stands = workload.ordered or workload.newest in ("", *(task.template_hash for task in tasks))
    return workload.newest if stands else tasks[-1].template_hash


def _destinations(ctx: Context, tasks: list[Task]) -> dict[Hashable, Destination]:
    """For each template, where its pods run, or else where the rules send them."""
    found: dict[Hashable, Destination] = {}
    running: dict[Hashable, Destination] = {}
    for task in sorted(tasks, key=lambda task: not _is_bound(task)):
        if task.revision in found:
            continue
        assert task.app
        pod, queue = task.pod, task.app.queue
        if _is_bound(task):
            destination = queue.path if queue else pod.admitted_to or ctx.world.tree.route(pod)
            running.setdefault((pod.queue, pod.user), destination)
        elif isinstance(destination := ctx.world.tree.route(pod), Problem):
            # What runs in a queue that has since been closed to it can still be rolled out there.
            destination = running.get((pod.queue, pod.user), destination)
        found[task.revision] = destination
    return found


def _superseded(
    ctx: Context, tasks: list[Task], model: Task | None, destinations: dict[Hashable, Destination]
) -> dict[Task, None]:
    """The waiting pods that must not start. A Deployment's template that still serves may mend its losses."""
    workload = ctx.registry.workloads.get(tasks[0].pod.key)
    waiting = [task for task in tasks if not _is_bound(task)]
    if not (workload and workload.ordered):
        serving = {task.revision for task in tasks if _is_bound(task)}
        waiting = [task for task in waiting if task.revision not in serving]
    if model:
        waiting = [task for task in waiting if not _stands_for(task, model, destinations)]
    return dict.fromkeys(waiting)


def _stands_for(task: Task, model: Task, destinations: dict[Hashable, Destination]) -> bool:
    """Whether it is placed just as a pod of the newest template would be."""
    if task.revision == model.revision:
        return True
    old, new = task.as_told, model.as_told
    if old.problem or old.traits.stateful or new.traits.stateful or new.gang is None:
        return False
    return old.shape is new.shape and destinations[task.revision] == destinations[model.revision]


def _homes(
    ctx: Context, tasks: list[Task], destinations: dict[Hashable, Destination]
) -> dict[Destination, Application]:
    """An application for each destination: the one that is there, else one that can move, else a new one."""
    homes: dict[Destination, Application] = {}
    for task in sorted(tasks, key=lambda task: not _is_bound(task)):
        app, destination = task.app, destinations[task.revision]
        assert app
        there = app.queue.path == destination if app.queue else _is_bound(task)
        if there and app not in homes.values():
            homes.setdefault(destination, app)
    for task in tasks:
        app, destination = task.app, destinations[task.revision]
        assert app
        if destination not in homes:
            free = not (app.running or app.allocations or app in homes.values())
            homes[destination] = app if free else _branch(ctx, task, app)
    return homes


def _branch(ctx: Context, task: Task, origin: Application) -> Application:
    pod, registry = task.pod, ctx.registry
    app = Application(origin.key, next(registry.serial), pod.created, pod.created, pod, pod, origin.recovered)
    if running := registry.apps.get(origin.key):
        app.control = running.control
    registry.enter(app)
    return app


def _move(ctx: Context, task: Task, to: Application) -> None:
    """A pod that is bound moves only at a start, before it is in any queue."""
    app, agenda = task.app, ctx.agenda
    assert app
    if app is to:
        return
    if app.gang:
        gangs.form(ctx, app, None)
    asks.forget(ctx, task)
    binding.unprepare(ctx, task)
    del app.tasks[task]
    task.app, to.tasks[task] = to, None
    if task.allocation:
        ctx.ledger.transfer(task.allocation, to)
    to.carriers += tuple(carrier for carrier in app.carriers if carrier[0] is task)
    app.carriers = tuple(carrier for carrier in app.carriers if carrier[0] is not task)
    agenda.mark_dirty(to, (task,)).redeclared = True
    if not to.running:
        agenda.unrouted[to] = None
    news = agenda.mark_dirty(app)
    news.tasks.pop(task, None)
    news.redeclared = True
    if not app.tasks:
        ctx.registry.strike(app)
        app.cut_short = True
        pods.forget_if_unseen(ctx, app)
    elif not app.running:
        agenda.unrouted[app] = None


def _like(task: Task, model: Task | None) -> Overlay | None:
    """A pod of an earlier template is in the newest one's gang, unless that is a mistake."""
    if model is None or task.revision == model.revision:
        return None
    newest = model.as_told
    return None if newest.gang is None and pods.declares(newest) else Overlay(newest.gang, newest.group)


def _cover(ctx: Context, task: Task, overlay: Overlay | None) -> None:
    before, app = task.overlay, task.app
    if overlay == before:
        return
    assert app
    task.overlay, task.not_before = overlay, None
    # The gang that forms when a move is over is found running.
    task.bound_in_gang |= before is _NO_GANG and _is_bound(task)
    pods.pod_changed(ctx, task.as_told)
    ctx.agenda.mark_dirty(app, (task,)).redeclared = True
    if not app.running:
        ctx.agenda.unrouted[app] = None


def _applications(tasks: Iterable[Task]) -> list[Application]:
    return list(dict.fromkeys(task.app for task in tasks if task.app))


def _is_bound(task: Task) -> bool:
    return task.step >= Step.BINDING
