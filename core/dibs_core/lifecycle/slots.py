"""One slot of an admitted gang, taken a step further: keep room, back it, swap the member in."""

from collections.abc import Iterable
from math import inf

from dibs_core.cluster.node import Node
from dibs_core.lifecycle import asks, binding, losses, placeholders, story
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import REPAIR, Allocation, Batch, Gang, Group, Need, Slot, Step, Task
from dibs_core.model.ask import Ask, Kind
from dibs_core.model.states import SlotState, Stage
from dibs_core.planning.earmarks.backfill import BackfillFilter
from dibs_core.records import Shape
from dibs_core.resources import Resources, Tally

_PATIENT_BINDS = 6
"""A member keeps its room through so many refused binds, about a minute."""


def reconcile(ctx: Context, slot: Slot, left: Tally | None) -> bool:
    """Every step can be repeated. Tells whether the slot has the room that it needs."""
    gang, member = slot.group.gang, slot.member
    running = gang.running
    occupant = slot.allocation.task if slot.allocation else None
    if occupant and occupant is not member and not occupant.pod.placeholder:
        # A StatefulSet makes the replacement only when the old pod has gone.
        slot.kept_until = inf
    elif running and slot.kept_until == inf:
        slot.kept_until = ctx.now + REPAIR
    expired = running and ctx.now >= slot.kept_until
    if slot.placeholder and (slot.placeholder.leaving or slot.placeholder.refusal):
        placeholders.delete(ctx, slot.placeholder)
    gang.unready.pop(slot, None)
    if member and member.step >= Step.BINDING:
        _follow_bound(ctx, slot, member)
        return True
    if member is None and slot.state is SlotState.REPLACING and _unwanted(slot):
        slot.expire()
    if (
        member is None
        and expired
        and slot.state is SlotState.REPLACING
        and losses.owed(ctx.registry, slot.group)
    ):
        slot.kept_until = ctx.now + REPAIR
        ctx.agenda.timers.at(slot.kept_until, slot)
    elif member is None and expired and slot.keeps_room:
        gang.expired += 1
        story.timed_out(ctx, slot)
        slot.expire()
        ctx.agenda.mark_dirty(gang.app)
    backing_off = member is not None and member.backing_off(ctx.now)
    if backing_off and member and member.refusal and member.refusal.count >= _PATIENT_BINDS:
        slot.expire()
    if not slot.keeps_room and (member is None or not running or backing_off):
        drop_room(ctx, slot)
        return True
    if backing_off:
        return True
    if slot.group.growing:
        if expired or (slot.allocation and slot.allocation.node.spec is None):
            drop_room(ctx, slot)
        elif member and slot.allocation:
            _trim(ctx, slot, slot.allocation)
        if not expired:
            ctx.agenda.timers.at(slot.kept_until, slot)
        return True
    fits = _has_room(ctx, slot)
    if running and not expired and not (fits and member):
        ctx.agenda.timers.at(slot.kept_until, slot)
    if not fits or slot.allocation is None:
        if expired:
            drop_room(ctx, slot)
        gang.unready[slot] = None
        _fall_short(ctx, slot)
        return False
    ready = _swap(ctx, slot, member, slot.allocation) if member else _back(ctx, slot, left)
    if not ready:
        gang.unready[slot] = None
    return not (running and member and _outstays(ctx, slot, slot.allocation.task))


def ask_for_room(ctx: Context, slot: Slot) -> None:
    """Puts a running gang's slot in line, for room that it lacks or that suits it better."""
    gang = slot.group.gang
    lost = gang.stage is Stage.RUNNING and slot.state is SlotState.REPLACING and not _room_coming(ctx, slot)
    if lost and (losses.lockstep(ctx.registry, gang) or not ctx.backlog.in_line(slot)):
        asks.forget(ctx, slot)
        gang.mending[slot] = None
    else:
        ask_alone(ctx, slot)


def ask_alone(ctx: Context, slot: Slot) -> None:
    gang = slot.group.gang
    gang.mending.pop(slot, None)
    kind = Kind.MEMBER if slot.keeps_room else Kind.LATE_MEMBER
    serial, coming = next(ctx.registry.serial), _room_coming(ctx, slot)
    ctx.backlog.put(slot, gang.app, serial, kind, [Batch(slot.need)], to_give_up([slot]), coming)
    if slot.member is None:
        placeholders.preview(ctx, slot.group)


def to_give_up(slots: Iterable[Slot | None]) -> tuple[Allocation, ...]:
    """The room that these would give up on moving. A lost member keeps its own until it has gone."""
    rooms = (slot.allocation for slot in slots if slot)
    return tuple(room for room in rooms if room and (room.task is None or room.task.pod.placeholder))


def stop_asking(ctx: Context, slot: Slot) -> None:
    slot.group.gang.mending.pop(slot, None)
    if slot in ctx.backlog.asks:
        asks.forget(ctx, slot)


def dismiss(ctx: Context, slot: Slot) -> None:
    """Nothing looks after the slot any more."""
    stop_asking(ctx, slot)
    losses.forget(ctx.registry, slot)
    ctx.agenda.timers.cancel(slot)


def _room_coming(ctx: Context, slot: Slot) -> bool:
    room = slot.allocation
    return bool(room and room.task and room.task.leaving and binding.still_good(ctx, room))


def follow_growth(ctx: Context, gang: Gang) -> list[Slot]:
    """The slots that must grow, all at once: two gangs that each got a part would wait on each other."""
    found = []
    for group in gang.groups.values() if gang.running else ():
        enlarged = group.enlarged and not group.started
        outgrown = [
            slot
            for slot in (group.slots if enlarged else ())
            if slot.keeps_room
            and not (slot.allocation and slot.need.shape.size.fits(slot.allocation.shape.size))
        ]
        if group.growing != bool(outgrown):
            group.growing = bool(outgrown)
            for slot in group.slots:
                ctx.agenda.mark_slot(slot)
        for slot in outgrown:
            _fall_short(ctx, slot)
        found += outgrown
    return found


def top_up(ctx: Context, group: Group) -> None:
    """A gang that was found running gets its unmade slots one by one, for as long as each finds room."""
    last = group.slots[-1] if group.slots else None
    seeking = last is not None and last.keeps_room and not (last.allocation or last.member)
    expired = ctx.now >= group.gang.expires_at and not losses.owed(ctx.registry, group)
    if group.unmade and not (group.open and (expired or seeking)):
        ctx.agenda.mark_slot(slot := group.make_slot())
        if expired:
            slot.expire()


def give_room(ctx: Context, slot: Slot, need: Need, node: Node, punctual: bool) -> None:
    if slot is slot.group.next_slot:
        slot = slot.group.make_slot()
        if need.task:
            asks.forget(ctx, need.task)
            slot.move(SlotState.HELD)
            slot.group.seat(slot, need.task)
        need = slot.need
    allocation = slot.allocation
    if allocation and allocation.node is node and not (allocation.task and allocation.task.leaving):
        if slot.placeholder and slot.group.growing and not slot.member:
            # It is made again at the new size.
            placeholders.delete(ctx, slot.placeholder)
        ctx.ledger.reshape_around(allocation, need.shape, need.traits)
    else:
        if allocation:
            drop_room(ctx, slot, moving=True)
        ctx.ledger.charge(node, need.shape, need.traits, slot, ctx.now, punctual)
    slot.fitted = need
    ctx.agenda.mark_slot(slot)


def drop_room(ctx: Context, slot: Slot, moving: bool = False) -> None:
    """The room is freed as soon as no pod is on it."""
    if slot.member:
        binding.unprepare(ctx, slot.member)
    allocation = slot.allocation
    slot.allocation = slot.fitted = None
    if slot.placeholder:
        placeholders.delete(ctx, slot.placeholder)
    if allocation:
        allocation.slot = None
        if moving and allocation.task and allocation.task.pod.placeholder:
            # The slot takes its quota along. A gang that fills its queue could not move otherwise.
            ctx.ledger.transfer(allocation, None)
        ctx.ledger.free_if_unused(allocation)


def suits(ctx: Context, allocation: Allocation, need: Need) -> bool:
    """Whether the need could have this room in place of what is there, by every rule and quota."""
    assert allocation.app
    assert allocation.app.queue
    ask = Ask(allocation.app, allocation.app.queue, 0)
    ask.set_needs(Kind.LATE_MEMBER, [Batch(need)], (allocation,), room_coming=False)
    backfill, growth = BackfillFilter(ctx.world, ask, ()), ask.charge_at([(need, allocation.node)])
    if growth and not (ask.within_quota(growth) and backfill.allows_quota(growth)):
        return False
    if binding.closed(ctx, allocation):
        return False
    with backfill.trial() as trial:
        if not growth:
            trial.limit = None
        trial.vacate(allocation)
        return ctx.world.rules.obstacle(need.traits) is None and trial.accepts(
            need.shape, ctx.world.rules.filter(need.shape, need.traits), allocation.node
        )


def _fall_short(ctx: Context, slot: Slot) -> None:
    """It lacks room. In lockstep, a member that cannot join those that run is as good as lost."""
    gang = slot.group.gang
    if gang.running and slot.member and slot.state is SlotState.HELD and losses.lockstep(ctx.registry, gang):
        slot.move(SlotState.REPLACING)


def _unwanted(slot: Slot) -> bool:
    """Whether the owner has all the pods that it now runs. One found at a start may never have had more."""
    gang, placeholder = slot.group.gang, slot.placeholder
    if gang.owner_runs is None or (placeholder and not placeholder.made_here):
        return False
    return len(gang.app.tasks) >= gang.owner_runs


def _trim(ctx: Context, slot: Slot, room: Allocation) -> None:
    """Frees what its member does not need, since the slots that must grow may have no other room or quota."""
    size = room.shape.size
    if not (spare := size.beyond(slot.need.shape.size)):
        return
    if slot.placeholder:
        placeholders.delete(ctx, slot.placeholder, swap=True)
        story.placeholder_swapped(ctx, slot.group.gang)
    elif room.task is None:
        ctx.ledger.reshape(room, Shape.of(size.beyond(spare), room.shape.selector), room.traits)


def _follow_bound(ctx: Context, slot: Slot, member: Task) -> None:
    if slot.allocation is not member.allocation:
        drop_room(ctx, slot)
        if member.allocation:
            slot.allocation, member.allocation.slot = member.allocation, slot
    elif slot.placeholder:
        placeholders.delete(ctx, slot.placeholder)
    slot.group.started = True
    if member.step is Step.BOUND:
        slot.move(SlotState.HELD)
    ctx.agenda.timers.cancel(slot)


def _has_room(ctx: Context, slot: Slot) -> bool:
    allocation, need, fitted = slot.allocation, slot.need, slot.fitted
    if allocation is None:
        return False
    if allocation.node.spec is None:
        drop_room(ctx, slot)
        return False
    occupant = allocation.task
    if occupant and not occupant.pod.placeholder:
        return ctx.world.nodes.refusal(need.shape, allocation.node) is None
    if (
        slot.member
        and allocation.guest is not slot.member.guest
        and not _hand_over(ctx, allocation, slot.member)
    ):
        drop_room(ctx, slot)
        return False
    if fitted and (fitted == need or (fitted.shape is need.shape and not (fitted.task or need.task))):
        return binding.still_good(ctx, allocation)
    if not suits(ctx, allocation, need):
        return False
    ctx.ledger.reshape_around(allocation, need.shape, need.traits)
    slot.fitted = need
    return True


def _hand_over(ctx: Context, allocation: Allocation, member: Task) -> bool:
    """The room was kept at another user's cost. Tells whether the member's own quotas take it."""
    assert member.app
    charge = sum((Resources({name: amount}) for _, name, amount in allocation.shares), allocation.charge)
    others = set((member.guest or member.app).limited).difference(allocation.limited)
    if not all(account.allows(charge, account.used) for account in others):
        return False
    ctx.ledger.recharge(allocation, member.guest)
    return True


def _swap(ctx: Context, slot: Slot, member: Task, allocation: Allocation) -> bool:
    if slot.placeholder and allocation.task is not slot.placeholder:
        placeholders.delete(ctx, slot.placeholder)
    if allocation.task and not allocation.task.pod.placeholder:
        return False
    gang = slot.group.gang
    if not binding.prepare(ctx, member, allocation, in_gang=gang.stage is Stage.RESERVING):
        return False
    if gang.running:
        # Bind only after the placeholder is gone: the kubelet would count both and fail the pod for good.
        if slot.placeholder:
            placeholders.delete(ctx, slot.placeholder, swap=True)
            story.placeholder_swapped(ctx, gang)
        elif allocation.task is None:
            binding.bind(ctx, member, allocation)
            slot.group.started = True
            story.member_bound(ctx, gang)
            ctx.agenda.timers.cancel(slot)
    return True


def _back(ctx: Context, slot: Slot, left: Tally | None) -> bool:
    allocation, task = slot.allocation, slot.placeholder
    assert allocation
    if task is None:
        if allocation.task is None and not slot.bare:
            placeholders.request(ctx, slot, left)
        return slot.bare
    if task.step is Step.WAITING and allocation.task is None:
        if ctx.world.nodes.refusal(task.pod.shape, allocation.node) is not None:
            placeholders.delete(ctx, task)
            ctx.agenda.mark_slot(slot)
        elif _enlarge(ctx, allocation, task.pod.shape.size):
            binding.bind(ctx, task, allocation)
        else:
            # What the server has added to a placeholder must not keep out a gang whose members fit.
            placeholders.skip(ctx, slot, task)
    return task.step is Step.BOUND


def _enlarge(ctx: Context, allocation: Allocation, size: Resources) -> bool:
    if not size.fits(allocation.shape.size):
        shape = Shape.of(allocation.shape.size | size, allocation.shape.selector)
        if not suits(ctx, allocation, Need(shape, allocation.traits)):
            return False
        ctx.ledger.reshape(allocation, shape, allocation.traits)
    return True


def _outstays(ctx: Context, slot: Slot, occupant: Task | None) -> bool:
    """Whether the pod on the slot's room is slow enough to leave for the member to look elsewhere."""
    if occupant is None or not occupant.leaving:
        return False
    if not occupant.pod.placeholder or occupant.removed_at is None:
        return True
    patience = occupant.removed_at + placeholders.LINGERING
    if ctx.now < patience:
        ctx.agenda.timers.at(patience, slot)
    return ctx.now >= patience
