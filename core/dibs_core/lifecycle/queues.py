"""Putting applications in queues, and following the queue file and the namespaces."""

from dibs_core.config import Config
from dibs_core.ledger.predictor import likeness_of
from dibs_core.lifecycle import asks, checkpoints, gangs, recall, story
from dibs_core.lifecycle.context import Context
from dibs_core.lifecycle.timers import Chore
from dibs_core.model.application import Application, Task
from dibs_core.queues.tree import RECOVERY, Queue
from dibs_core.records import NamespaceSpec, Pod, Problem

_SWEEP = 10.0
"""Seconds for which an empty dynamic or draining queue stays."""


def route(ctx: Context, app: Application) -> None:
    """Until it has started, an application goes where the rules send it now. After that it never moves."""
    tree = ctx.world.tree
    if app.tasks and not app.running:
        app.first_pod = _first(app)
    pod = app.first_pod
    if app.recovered:
        app.recovered = False
        checkpoints.load(app)
        if app.allocations and (queue := recall.former_queue(tree, app)):
            app.routing_pod = pod
            move(ctx, app, queue)
    if app.queue is None or (app.tasks and not (app.running or app.allocations)):
        path = tree.route(pod)
        if isinstance(path, Problem) and app.allocations:
            path = RECOVERY
        elif isinstance(path, Problem) and app.queue and app.queue.draining:
            path = app.queue.path if pod.queue == app.routing_pod.queue else path
        if app.rejection:
            ctx.agenda.mark_dirty(app).redeclared = True
        app.routing_pod, app.rejection = pod, path if isinstance(path, Problem) else None
        move(ctx, app, None if isinstance(path, Problem) else tree.open(path))
        story.routed(ctx, app)
    if app.queue and app.allocations and app.queue.path != RECOVERY:
        app.pinned |= {tree.route(app.routing_pod), recall.admitted_to(app)} - {""} != {app.queue.path}
    ctx.ledger.open_accounts(app, tree.accounts(app.queue, app.routing_pod.user) if app.queue else None)
    if app.queue and app.started_at is None and app.has_bound_pod:
        ctx.ledger.start(app, min(allocation.since for allocation in app.allocations))
    news = ctx.agenda.mark_dirty(app, app.tasks)
    news.redeclared |= app.awaited is not None or app.key in ctx.registry.workloads
    if app.gang:
        news.rerouted = True
        app.gang.dirty.update(dict.fromkeys(app.gang.slots))


def leave(ctx: Context, app: Application, queue: Queue) -> None:
    ctx.ledger.leave(app, queue)
    if not queue.applications and (queue.draining or not queue.config):
        _sweep_later(ctx)


def configure(ctx: Context, config: Config) -> None:
    tree = ctx.world.tree
    before = tree.config
    tree.configure(config)
    for node in ctx.world.nodes.configure(config):
        ctx.ledger.repool(node)
    if config.equivalents is not before.equivalents:
        ctx.ledger.recount()
    if config.usage_labels != before.usage_labels:
        ctx.ledger.billing.relabel()
    ctx.world.gains += 1
    ctx.agenda.unrouted.update(dict.fromkeys(ctx.registry.apps.values()))
    for queue in tree.root.walk():
        _review(ctx, queue)
    if ctx.registry.recovering:
        tree.sweep()
    else:
        _sweep_later(ctx)


def namespace_changed(ctx: Context, namespace: NamespaceSpec) -> bool:
    """Tells whether that changed a quota."""
    tree = ctx.world.tree
    if not tree.set_namespace(namespace):
        return False
    apps = [app for app in ctx.registry.apps.values() if app.key[0] == namespace.name]
    ctx.agenda.unrouted.update(dict.fromkeys(apps))
    owned = (q for q in tree.root.walk() if q.namespace and q.namespace.name == namespace.name)
    affected = dict.fromkeys([*owned, *(app.queue for app in apps if app.queue)])
    changed = [queue for queue in affected if tree.annotate(queue, namespace.name)]
    for queue in changed:
        _review(ctx, queue)
    return bool(changed)


def resolve(ctx: Context, top: Queue) -> None:
    """A budget has been spent or renewed, which changes the settings of these queues."""
    for queue in top.walk():
        queue.resolve()
        _review(ctx, queue)
    ctx.ledger.changes.replan = True


def _first(app: Application) -> Pod:
    """The oldest pod. One that waits cannot take over what runs for another user."""
    bound = min((task for task in app.tasks if task.pod.node), key=age, default=None)
    own = (task for task in app.tasks if not bound or task.pod.user == bound.pod.user)
    return min(own, key=lambda task: (task.superseded, age(task))).pod


def age(task: Task) -> tuple[float, int]:
    return task.pod.created, task.arrival


def _review(ctx: Context, queue: Queue) -> None:
    """The queue's settings have changed: all that waits in it is looked at again."""
    ctx.agenda.unrouted.update(dict.fromkeys(ctx.ledger.in_queue(queue)))
    for lane in ctx.backlog.lanes(queue):
        ctx.backlog.wake(lane)


def _sweep_later(ctx: Context) -> None:
    ctx.agenda.timers.at(ctx.now + _SWEEP, Chore.SWEEP_QUEUES)


def move(ctx: Context, app: Application, queue: Queue | None) -> None:
    if app.queue and queue is not app.queue:
        gangs.form(ctx, app, None)
        for task in app.tasks:
            asks.forget(ctx, task)
        ctx.ledger.leave(app, app.queue)
        ctx.agenda.mark_dirty(app).redeclared = True
        _sweep_later(ctx)
    app.queue = queue
    app.likeness = likeness_of(app)
    if queue:
        if ctx.world.tree.annotate(queue, app.key[0]):
            _review(ctx, queue)
        ctx.ledger.join(app, queue)
