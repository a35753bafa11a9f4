"""An owner that restarts its gang takes away every pod for a moment. Later work must not get in between."""

from dibs_core.lifecycle import asks, placeholders, slots
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import REPAIR, Gang
from dibs_core.model.states import SlotState


def expected(ctx: Context, gang: Gang) -> bool:
    """Of a gang whose last running member has gone: whether it was lost, and its owner will start anew."""
    app, workload = gang.app, ctx.registry.workloads.get(gang.app.key)
    if not (workload and workload.created is not None):
        return False
    if not gang.running:
        # A LeaderWorkerSet may delete its new leader too, before that has started.
        return gang.admitted and ctx.now < gang.restarts_by
    ended_by_right = app.cut_short or (app.ending is not None and app.ending.pod.expelled)
    return not ended_by_right and any(slot.state is SlotState.REPLACING for slot in gang.slots)


def keep_room(ctx: Context, gang: Gang) -> None:
    """It is kept in the books alone, since no pod is left to own a placeholder."""
    asks.forget(ctx, gang)
    ctx.agenda.timers.cancel(gang)
    for slot in gang.slots:
        slots.dismiss(ctx, slot)
        if not slot.keeps_room:
            slots.drop_room(ctx, slot)
        elif slot.placeholder:
            placeholders.delete(ctx, slot.placeholder)
    gang.restarts_by = ctx.now + REPAIR
    ctx.agenda.timers.at(gang.restarts_by, gang)
    ctx.registry.restarting[gang.app.key] = gang
    gang.app.tell(ctx.now, f"Its room is kept for {REPAIR:.0f} s, for its owner to start it again.")


def go_first(ctx: Context, gang: Gang, members_before: int) -> None:
    """The room that it had is its own for a while. More members than it had are new work."""
    if gang.spec.size <= members_before:
        gang.restarts_by = ctx.now + REPAIR
