"""The room that is kept for the replacements of moved pods, from the eviction until they exist."""

from dataclasses import replace

from dibs_core.lifecycle import asks
from dibs_core.lifecycle.context import Context
from dibs_core.lifecycle.registry import Berth
from dibs_core.model.application import REPAIR, Key, Task
from dibs_core.model.ask import Ask
from dibs_core.planning.nominations import Nomination
from dibs_core.planning.preemption.moves import Berths, stand_in
from dibs_core.queues.quota import ONE_APPLICATION, with_application

_JOB_PAUSE = 600.0
"""For so long a Job's controller may wait before it replaces a pod."""


def keep(ctx: Context, berths: Berths) -> None:
    """Each is the nomination of a stand-in, so it holds against everyone, in quotas too."""
    together = tuple(berths)
    for room, node in berths.items():
        ask = stand_in(room)
        ask.begin_waiting()
        ctx.world.nominations.add(ask, Nomination([(ask.first, node)], room.accounts, room.charge, ()))
        until = ctx.now + ask.pod.grace + REPAIR + _JOB_PAUSE * ask.pod.finite
        berth = Berth(node, ctx.now, next(ctx.registry.serial), until, together)
        ctx.registry.berths.setdefault(ask.app.key, {})[ask] = berth
        ctx.agenda.timers.at(until, ask)


def keep_count(ctx: Context, key: Key) -> None:
    """An application ends with its last pod, and must be able to start again. One berth counts as it."""
    nominations, app = ctx.world.nominations, ctx.registry.apps.get(key)
    wanted = not (app and app.tasks)
    for kept_for in ctx.registry.berths.get(key, ()):
        nomination = nominations.by_ask[kept_for]
        bare = nomination.charge.beyond(ONE_APPLICATION)
        charge, wanted = with_application(bare) if wanted else bare, False
        if charge != nomination.charge:
            nominations.pop(kept_for)
            nominations.add(kept_for, replace(nomination, charge=charge))


def claim(ctx: Context, task: Task) -> None:
    """A pod in line takes over the berth of one that it replaces."""
    ask, pod = ctx.backlog.in_line(task), task.pod
    if ask is None or ask.nominated or task.moved_at is not None:
        return
    for kept_for, berth in ctx.registry.berths[pod.key].items():
        alike = kept_for.pod.controller == pod.controller and pod.shape.size.fits(kept_for.first.shape.size)
        if alike and task.arrival > berth.serial:
            _release(ctx, kept_for)
            task.moved_at = berth.since
            asks.nominate(ctx, ask, [(ask.first, berth.node)], berth.together)
            return


def review(ctx: Context, kept_for: Ask) -> None:
    """Gives up a berth whose pod has not come in time."""
    if berth := ctx.registry.berths.get(kept_for.app.key, {}).get(kept_for):
        if ctx.now >= berth.until:
            _release(ctx, kept_for)
        else:
            ctx.agenda.timers.at(berth.until, kept_for)


def spare(ctx: Context, task: Task) -> None:
    """Its eviction was refused, so no replacement will come."""
    for kept_for in list(ctx.registry.berths.get(task.pod.key, ())):
        if kept_for.first.task is task:
            _release(ctx, kept_for)


def _release(ctx: Context, kept_for: Ask) -> None:
    berths, key = ctx.registry.berths, kept_for.app.key
    del berths[key][kept_for]
    if not berths[key]:
        del berths[key]
    ctx.world.nominations.pop(kept_for)
    keep_count(ctx, key)
    ctx.agenda.timers.cancel(kept_for)
    ctx.ledger.changes.replan = True
