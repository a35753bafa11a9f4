"""Taking an ask out of line, with all that was being kept for it."""

from collections.abc import Collection, Iterable

from dibs_core.lifecycle import leeways
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Allocation
from dibs_core.model.ask import Ask, Places, Subject
from dibs_core.planning.nominations import Nomination


def withdraw(ctx: Context, subject: Subject) -> None:
    """If the subject asks again, it has its old seniority."""
    if ask := ctx.backlog.in_line(subject):
        if ask.nominated:
            ctx.world.nominations.pop(ask)
            ctx.ledger.changes.replan = True
        ctx.backlog.remove(ask)
        leeways.end(ctx, ask)
        ctx.agenda.timers.cancel(ask)
        if ask.kind.whole:
            set_needs_nodes(ctx, ask, False)


def forget(ctx: Context, subject: Subject) -> None:
    if subject in ctx.backlog.asks:
        withdraw(ctx, subject)
        ctx.backlog.forget(subject)


def nominate(
    ctx: Context,
    ask: Ask,
    places: Places,
    awaited: Iterable[Allocation],
    evicted: Collection[Allocation] = (),
) -> None:
    """Keeps these places for the ask while the awaited room is being freed."""
    accounts = tuple(dict.fromkeys([*ask.app.accounts, *ask.limited]))
    nomination = Nomination(places, accounts, ask.charge_at(places), dict.fromkeys(awaited), evicted)
    ctx.world.nominations.add(ask, nomination)
    ctx.ledger.changes.replan = True
    ctx.backlog.nominate(ask, [(need, node) for need, node in places if need.task or need.slot])


def end_nomination(ctx: Context, ask: Ask) -> None:
    ctx.world.nominations.pop(ask)
    ctx.ledger.changes.replan = True
    ctx.backlog.nominate(ask, None)


def set_needs_nodes(ctx: Context, ask: Ask, needs: bool) -> None:
    if (ask in ctx.world.needs_nodes) != needs and ask.app.gang:
        if needs:
            ctx.world.needs_nodes[ask] = None
        else:
            del ctx.world.needs_nodes[ask]
        ctx.ledger.changes.replan |= bool(ctx.world.new_nodes)
        ctx.agenda.mark_dirty(ask.app)
