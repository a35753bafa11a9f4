"""Evicting pods and whole gangs."""

from collections.abc import Iterator, Sequence

from dibs_core.decisions import Evict, Notice
from dibs_core.lifecycle import asks, berths, gangs, story
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Application, Task
from dibs_core.model.states import Stage

_BLOCKED = "EvictionBlocked"
_SPARED = 60.0
"""Seconds for which a pod whose eviction was refused is passed over."""
_AT_ONCE = 500


def evict(ctx: Context, victims: Sequence[Sequence[Task]], reason: str, message: str) -> None:
    """Each of `victims` is one pod that no gang needs, or all the running pods of an application."""
    for tasks in victims:
        app = tasks[0].app
        if app and app.gang and any(task.slot for task in tasks):
            gangs.evict(ctx, app.gang)
        for task in tasks:
            task.removed_at = ctx.now
    stages = _carry_out(ctx, victims, reason, message)
    if sum(map(len, victims)) > _AT_ONCE:
        ctx.agenda.evictions.append(stages)
    else:
        for _ in stages:
            pass


def _carry_out(ctx: Context, victims: Sequence[Sequence[Task]], reason: str, message: str) -> Iterator[int]:
    """Yields how many pods it has booked, whenever that is enough for a turn."""
    booked = 0
    for tasks in victims:
        assert tasks[0].app
        story.evicting(ctx, tasks[0].app, reason, message)
        for task in tasks:
            if task.allocation:
                ctx.ledger.retime(task.allocation)
            booked += 1
            if booked % _AT_ONCE == 0:
                yield _AT_ONCE
    ctx.outbox.append(Evict(tuple(tuple(task.pod for task in tasks) for tasks in victims), reason, message))


def report_blocked(ctx: Context, app: Application, cause: str) -> None:
    """Tells a gang's owner, once, that it is due to be evicted and cannot go whole."""
    task = next(iter(app.tasks))
    if task.warn(_BLOCKED):
        message = f"Gang {app.name} cannot be evicted whole: {cause.rstrip('.')}."
        app.tell(ctx.now, message)
        ctx.outbox.append(Notice(task.pod, _BLOCKED, message, warning=True))


def refused(ctx: Context, spared: Sequence[str], refusals: Sequence[str]) -> None:
    tasks = [ctx.registry.tasks[uid] for uid in spared if uid in ctx.registry.tasks]
    for task in tasks:
        task.removed_at = None
        if task.allocation and (len(tasks) <= _AT_ONCE or not task.live):
            ctx.ledger.retime(task.allocation)
        if task.app and task.live:
            berths.spare(ctx, task)
            ctx.agenda.mark_dirty(task.app, (task,))
    backoff = {task: until for task, until in ctx.world.eviction_backoff.items() if until > ctx.now}
    said = zip(spared, refusals, strict=False)
    blocked = {ctx.registry.tasks[uid]: message for uid, message in said if uid in ctx.registry.tasks}
    ctx.world.eviction_backoff = backoff | dict.fromkeys(blocked, ctx.now + _SPARED)
    for app, message in {task.app: message for task, message in blocked.items()}.items():
        if app and app.tasks and app.gang and app.gang.stage is Stage.EVICTED:
            report_blocked(ctx, app, message)
    rooms = {task.allocation for task in tasks}
    for ask, nomination in list(ctx.world.nominations.by_ask.items()):
        if not rooms.isdisjoint(nomination.awaited):
            ask.app.tell(ctx.now, f"An eviction was refused, so preemption is planned again: {refusals[0]}")
            ask.attempts.search_again(ctx.now)
            asks.end_nomination(ctx, ask)
