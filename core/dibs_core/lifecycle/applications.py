"""Bringing an application up to date with its pods: its gang, what it has in line, and its end."""

from dibs_core.decisions import Notice
from dibs_core.lifecycle import (
    asks,
    berths,
    binding,
    checkpoints,
    controls,
    declarations,
    gangs,
    guests,
    queues,
    rollouts,
    story,
)
from dibs_core.lifecycle.agenda import News
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import GATHERING, Application, Batch, Need, Step, Task
from dibs_core.model.ask import Kind
from dibs_core.model.states import Stage
from dibs_core.queues.quota import APPLICATIONS
from dibs_core.records import NO_CHECKPOINT, Source

_MOST_AT_ONCE = 2000
_UNDECLARED = "UndeclaredTaskGroup"


def reconcile(ctx: Context, app: Application, news: News) -> int:
    """Returns how many pods that took."""
    if app.journal and app.journal.untold:
        story.mishaps(ctx, app)
    if not app.tasks:
        _wind_up(ctx, app, news)
        return 1
    for task in news.tasks if app.key in ctx.registry.workloads else ():
        if task.superseded and task.live and task.step is Step.WAITING:
            rollouts.retire(ctx, task)
    if app.queue is None or not app.tasks:
        return 1
    guests.follow(ctx, app, news)
    if app.shared and guests.move_out(ctx, app):
        return 1
    if ctx.registry.controls or app.control or app.hold or app.queue.stopped_by:
        controls.follow(ctx, app, news)
    if news.redeclared:
        declarations.review(ctx, app, news)
        if more := ctx.agenda.dirty.get(app):
            news.tasks, more.tasks = news.tasks | more.tasks, {}
    if app.newly_submitted and not (app.gang or app.awaited):
        story.fragile_without_gang(ctx, app)
    if app.key in ctx.registry.restarting and not app.hindrance(ctx.now):
        gangs.succeed(ctx, app)
    if len(news.tasks) > _MOST_AT_ONCE and not app.gang:
        tasks = list(news.tasks)
        news.tasks = dict.fromkeys(tasks[:_MOST_AT_ONCE])
        ctx.agenda.mark_dirty(app, tasks[_MOST_AT_ONCE:])
    for task in news.tasks:
        if task.refusal and task.live:
            task.refusal, retry_at = task.refusal.timed(ctx.now)
            if retry_at > ctx.now:
                ctx.agenda.timers.at(retry_at, task)
    if app.running and app.limited and _end_has_moved(app, news):
        ctx.ledger.changes.replan = True
    work = len(news.tasks)
    if app.gang:
        work += min(len(app.gang.dirty), _MOST_AT_ONCE)
        gangs.advance(ctx, app.gang, news)
    for task in news.tasks:
        if task.live:
            _reconcile_pod(ctx, app, task)
    if app.gang and app.gang.spec.topology and all(room.leaving for room in app.allocations):
        # Nothing ties its waiting pods to a domain any more, and in the others no room need be freed.
        ctx.backlog.wake_apart(app)
    checkpoints.save(ctx, app)
    return work


def _end_has_moved(app: Application, news: News) -> bool:
    """Whether its first waiting pods have come, or its last have gone, where earmarks count applications."""
    if not any(APPLICATIONS in account.limit for account in app.limited):
        return False
    changed = sum(task.step is Step.WAITING for task in news.tasks)
    return changed >= max(1, len(app.tasks) - len(app.allocations))


def _reconcile_pod(ctx: Context, app: Application, task: Task) -> None:
    """Puts an ordinary pod in line, or takes it further. A member goes with its slot."""
    if task.allocation:
        ctx.ledger.retime(task.allocation)
    if task.marked or task.pod.checkpoint is not NO_CHECKPOINT:
        checkpoints.carry(app, task)
    if task.step < Step.BINDING and len(app.tasks) > 1 and not task.superseded:
        story.overruled(ctx, app, task)
    if task.slot or task.step >= Step.BINDING:
        asks.forget(ctx, task)
        return
    allowed = _may_go(ctx, app, task)
    if allocation := task.allocation:
        if not (allowed and binding.still_good(ctx, allocation)):
            binding.unprepare(ctx, task)
        elif task.step is Step.PREPARED:
            binding.bind(ctx, task, allocation)
    if allowed and task.step is Step.WAITING:
        ctx.backlog.put(
            task, app, task.arrival, Kind.POD, (Batch(Need(task.pod.shape, task.pod.traits, task)),)
        )
        if app.key in ctx.registry.berths:
            berths.claim(ctx, task)
            checkpoints.carry(app, task)
    else:
        asks.withdraw(ctx, task)


def _may_go(ctx: Context, app: Application, task: Task) -> bool:
    pod, gang = task.pod, app.gang
    if pod.problem or (app.hold and app.is_held(task)) or (task.refusal and task.backing_off(ctx.now)):
        return False
    if app.awaited and app.hindrance(ctx.now):
        ctx.agenda.timers.at(app.awaited.until, task)
        return False
    counted_by_owner = gang is not None and gang.spec.source in (Source.ALL, Source.INFERRED)
    if (gang is None and pod.group is not None) or (counted_by_owner and task.group):
        # The pod that declares its group, or the news that its owner has grown, may be a moment behind it.
        task.not_before = ctx.now + GATHERING if task.not_before is None else task.not_before
        if ctx.now < task.not_before:
            ctx.agenda.timers.at(task.not_before, task)
            return False
    if gang and not gang.running:
        return gang.stage is Stage.DISSOLVED
    if (
        pod.group is not None
        and not (pod.own_group or (gang and pod.group in gang.groups))
        and task.warn(_UNDECLARED)
    ):
        message = f"No pod of {app.name} declares task group {pod.group}, so this is an ordinary pod."
        ctx.outbox.append(Notice(pod, _UNDECLARED, message, warning=True))
    return not (task.group and (task.group.missing or task.group.extra))


def _wind_up(ctx: Context, app: Application, news: News) -> None:
    if app.ended_at is None:
        ctx.ledger.stop(app, ctx.now)
        ctx.registry.ended.append(app)
        if app.journal:
            story.ended(ctx, app)
        berths.keep_count(ctx, app.key)
    if app.gang:
        gangs.wind_up(ctx, app.gang, news)
    if not app.gang:
        app.declarer, app.carriers = None, ()
    if app.queue and not app.allocations and app in ctx.ledger.in_queue(app.queue):
        queues.leave(ctx, app, app.queue)
