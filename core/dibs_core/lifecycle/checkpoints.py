"""What a restart could not work out from an application's pods, kept on two of those pods."""

from dataclasses import replace
from itertools import chain, islice
from math import inf

from dibs_core.decisions import Save
from dibs_core.lifecycle import losses
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import GIVEN_UP, Application, Gang, Task
from dibs_core.model.states import Stage
from dibs_core.records import NO_CHECKPOINT, Checkpoint, Source

_COPIES = 2
"""One pod may end while no dibs is watching."""


def load(app: Application) -> None:
    app.carriers = tuple((t, t.pod.checkpoint) for t in app.tasks if t.pod.checkpoint != NO_CHECKPOINT)
    app.checkpoint = app.carriers[0][1] if app.carriers else NO_CHECKPOINT
    app.reclaimed |= app.checkpoint.reclaimed
    app.leeway = app.checkpoint.leeway


def carry(app: Application, task: Task) -> None:
    """A pod of which something is to be kept, or was, has a checkpoint in any case."""
    saved = task.pod.checkpoint
    marked = task.marked or saved.application or saved.oversized
    if marked and not any(carrier is task for carrier, _ in app.carriers):
        app.carriers += ((task, saved),)


def save(ctx: Context, app: Application) -> None:
    if not (app.tasks and (app.gang or app.pinned or app.carriers or app.reclaimed or app.checkpoint.leeway)):
        return
    checkpoint = app.checkpoint = _current(ctx, app)
    if checkpoint == NO_CHECKPOINT and not app.carriers:
        return
    carriers = {task: saved for task, saved in app.carriers if task.live}
    if checkpoint != NO_CHECKPOINT and len(carriers) < _COPIES:
        for task in (next(iter(app.tasks)), next(reversed(app.tasks))):
            carriers.setdefault(task, NO_CHECKPOINT)
    due = {task: _of_pod(checkpoint, app, task) for task in carriers}
    ctx.outbox += [Save(task.pod, due[task]) for task, saved in carriers.items() if saved != due[task]]
    app.carriers = tuple((task, kept) for task, kept in due.items() if kept != NO_CHECKPOINT)


def _of_pod(checkpoint: Checkpoint, app: Application, task: Task) -> Checkpoint:
    if not task.marked:
        return checkpoint
    application = app.key[1] if task.relabelled else ""
    return replace(checkpoint, application=application, oversized=task.oversized, moved_at=task.moved_at)


def restore_counts(gang: Gang) -> None:
    admitted = dict(gang.app.checkpoint.admitted)
    for name, group in gang.groups.items() if admitted.keys() & gang.groups.keys() else ():
        group.extra = max(0, group.spec.count - admitted.get(name, 0))
        group.cut((), group.extra)


def restore_slots(gang: Gang) -> None:
    for name, count in gang.app.checkpoint.given_up:
        if group := gang.groups.get(name):
            vacant = [slot for slot in group.open if not slot.placeholder]
            for slot in islice(chain(vacant, group.new_slots()), count):
                slot.expire()


def _current(ctx: Context, app: Application) -> Checkpoint:
    gang, queue = app.gang, app.queue if app.pinned else None
    return Checkpoint(
        queue=queue.path if queue else "",
        max=tuple(sorted(queue.config.max.items())) if queue and queue.config else (),
        turn_at=gang.turn_at if gang and gang.spec.style and gang.stage is Stage.WAITING else None,
        dissolved=gang is not None and gang.stage is Stage.DISSOLVED,
        given_up=_given_up(ctx, gang) if gang and gang.running else (),
        incomplete=_incomplete(ctx, gang) if gang and gang.running else (),
        admitted=_admitted(ctx, gang) if gang and gang.running else (),
        reclaimed=app.reclaimed,
        leeway=app.checkpoint.leeway,
    )


def _has_owner(ctx: Context, gang: Gang) -> bool:
    workload = ctx.registry.workloads.get(gang.app.key)
    return workload is not None and workload.wanted > 0


def _incomplete(ctx: Context, gang: Gang) -> tuple[str, ...]:
    """A restart takes the missing members of any other group for lost."""
    if not (_has_owner(ctx, gang) or losses.repair_timeout(ctx.registry, gang) < inf):
        return ()
    return tuple(name for name, group in gang.groups.items() if not group.complete)


def _admitted(ctx: Context, gang: Gang) -> tuple[tuple[str, int], ...]:
    """Its owner may grow while no dibs is watching."""
    workload, groups = ctx.registry.workloads.get(gang.app.key), gang.groups
    if any(group.extra for group in groups.values()):
        return tuple((name, group.spec.count) for name, group in groups.items())
    if workload is None or gang.spec.source <= Source.MIN_MEMBER:
        return ()
    # A Job's last pods end one by one. Counting them in spares a write for each.
    return tuple((name, group.spec.count + workload.spent) for name, group in groups.items())


def _given_up(ctx: Context, gang: Gang) -> tuple[tuple[str, int], ...]:
    """Past the gang's timeout, a restart keeps room only for the members that an owner is known to want."""
    if ctx.now >= gang.expires_at and not _has_owner(ctx, gang):
        return ()
    counts = (
        (name, group.collected + len(group.kinds.get(GIVEN_UP, ()))) for name, group in gang.groups.items()
    )
    return tuple((name, count) for name, count in counts if count)
