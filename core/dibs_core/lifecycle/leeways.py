"""Noting a head's expected wait, and keeping that note across a restart once it matters."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from dibs_core.ledger.ends import LEAST_OVERRUN
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Application
from dibs_core.model.ask import Ask, Places
from dibs_core.planning.earmarks.backfill import Earmark
from dibs_core.planning.earmarks.leeway import followed, passed
from dibs_core.records import Leeway


def note(ctx: Context, mark: Earmark, ahead: Sequence[Earmark]) -> None:
    """Nothing passes a head before its first earmark is worked out, so that is soon enough."""
    head, app = mark.ask, mark.ask.app
    if app.leeway is None or app.leeway.provisional:
        wait = max(LEAST_OVERRUN, mark.start - ctx.now)
        app.leeway = Leeway(ctx.now, ctx.now + 2 * wait, provisional=bool(followed(mark, ahead)))
    elif app.checkpoint.leeway is None:
        at_risk = () if mark.promised else mark.awaited
        if mark.overdue or any(passed(ctx.world, held, head, app.leeway) for held in at_risk):
            _save(ctx, app)
    if mark.overdue or mark.closes < inf:
        for held in (held for each in (*ahead, mark) for held in each.awaited):
            if held.app and not held.app.in_the_way:
                _set_apart(ctx, held.app)


def save_if_passed(ctx: Context, ask: Ask, places: Places) -> None:
    """A start alone does not have earmarks worked out again, and a restart may come before that."""
    for head in ctx.backlog.heads.firsts():
        leeway = head.app.leeway
        if leeway is None or leeway.provisional or head.app.checkpoint.leeway or head is ask:
            continue
        if ask.worker:
            # Workers pass all the time, and a head that starts within a minute is not worth a write.
            at_risk = ctx.now >= leeway.since + LEAST_OVERRUN
        else:
            at_risk = ask.time_limit is None and any(node in head.earmarked for _, node in places)
        if at_risk:
            _save(ctx, head.app)


def end(ctx: Context, ask: Ask) -> None:
    """The ask is no head any more."""
    app, line = ask.app, ctx.backlog.by_queue.get(ask.queue)
    if app.leeway and not (line and line.head and line.head.app is app):
        app.leeway = None
        if app.checkpoint.leeway:
            _save(ctx, app)


def _save(ctx: Context, app: Application) -> None:
    app.checkpoint = replace(app.checkpoint, leeway=app.leeway)
    ctx.agenda.mark_dirty(app)


def _set_apart(ctx: Context, app: Application) -> None:
    app.in_the_way = True
    if waiting := [task for task in app.tasks if ctx.backlog.in_line(task)]:
        ctx.agenda.mark_dirty(app, waiting)
