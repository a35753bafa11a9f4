"""Backing a slot with a placeholder: asking for one, adopting it, and letting it go."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import chain
from math import inf

from dibs_core.decisions import CreatePlaceholder, DeletePlaceholder, Preview
from dibs_core.devices import without_devices
from dibs_core.faults import on_behalf
from dibs_core.lifecycle import namespace_quota, story
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Gang, Group, Key, Need, Slot, Task
from dibs_core.model.refusal import pause_after
from dibs_core.model.states import Backing, Stage
from dibs_core.records import Pod, Shape
from dibs_core.resources import NOTHING, Tally

LINGERING = 5.0
"""Seconds after which a deleted placeholder that is still there is taken to be held by a finalizer."""

_UNANSWERED = 30.0
_PREVIEW_PAUSE = 60.0


def name_of(pod: Pod) -> tuple[Key, str | None, int | None]:
    return (pod.namespace, pod.application or ""), pod.group, pod.slot


def set_member_template(ctx: Context, group: Group) -> None:
    selector, traits = ctx.world.rules.member_template(group.spec, group.typical, group.served)
    shape = Shape.of(group.size | ctx.world.rules.devices(traits), selector)
    if not ctx.world.rules.alternatives(shape, traits):
        ctx.registry.kept.pop(group, None)
    elif kept := ctx.registry.kept.setdefault(group, ()):
        traits = ctx.world.rules.narrowed(shape, traits, kept)
    before, group.member_template = group.member_template, Need(shape, traits)
    if before.shape is not shape or before.traits.charges != traits.charges:
        ctx.agenda.mark_dirty(group.gang.app)
        for slot in group.open:
            ctx.agenda.mark_slot(slot)


def review_templates(ctx: Context) -> None:
    for gang in chain.from_iterable(ctx.registry.gangs.values()):
        for group in gang.groups.values():
            if group.member_template.traits.stateful:
                on_behalf(gang.app.key, set_member_template, ctx, group)


def remodel(ctx: Context, group: Group) -> None:
    """More is known of the missing members, so what a waiting gang has shown of them is made anew."""
    set_member_template(ctx, group)
    for slot in group.gang.shown:
        if slot.group is group and slot.placeholder and slot.placeholder.made_here:
            delete(ctx, slot.placeholder)
            ctx.agenda.mark_slot(slot)


def preview(ctx: Context, group: Group) -> None:
    """Admission plugins may give a missing member tolerations without which it seems to fit nowhere."""
    if (group.missing or group.extra) and ctx.now >= group.preview_at:
        group.preview_at = ctx.now + _PREVIEW_PAUSE
        ctx.outbox.append(Preview(_order(group, 0)))


def learn(ctx: Context, group: Group, served: Hashable, previewed: bool) -> None:
    """A placeholder may follow an earlier declaration, so only a preview has the last word."""
    if previewed or served != group.served:
        group.preview_at = inf if previewed else 0
        group.served = served
        set_member_template(ctx, group)


def request(ctx: Context, slot: Slot, left: Tally | None) -> None:
    """Asks for the slot's placeholder, unless it must wait for one or do without."""
    group, gang = slot.group, slot.group.gang
    namesake = ctx.registry.placeholders.get((gang.app.key, group.spec.name, slot.index))
    cost = NOTHING if left is None else namespace_quota.placeholder_cost(ctx, group, left)
    if ctx.now < (due := max(slot.request_at, gang.gathered_at)):
        ctx.agenda.timers.at(due, slot)
    elif slot.requested and gang.admitted:
        # Something keeps it out of sight, such as a scheduling gate. The gang must not wait for ever.
        slot.move_backing(Backing.OVERDUE)
    elif namesake and ctx.now < (due := (namesake.removed_at or ctx.now) + LINGERING):
        ctx.agenda.timers.at(due, slot)
    elif namesake or not cost.fits(left or {}):
        if gang.admitted:
            slot.move_backing(Backing.SKIPPED)
    else:
        if left:
            left.subtract(cost)
        slot.move_backing(Backing.REQUESTED)
        slot.request_at = ctx.now + _UNANSWERED
        ctx.agenda.timers.at(slot.request_at, slot)
        order = _order(group, slot.index)
        if slot.lost:
            order = replace(order, group=slot.lost[0], size=without_devices(slot.lost[1].shape.size))
        ctx.outbox.append(order)
        _to_the_end(slot)


def retry_later(ctx: Context, gang: Gang, time: float) -> None:
    """What the gang has asked for was refused."""
    for slot in gang.slots:
        if slot.requested:
            slot.move_backing(Backing.SKIPPED if slot.bare else Backing.NONE)
            slot.request_at = time
            ctx.agenda.timers.at(time, slot)


def refused(ctx: Context, gang: Gang) -> None:
    """A gang that has all its members needs no placeholder in order to start, so it shows those instead."""
    for slot in gang.slots if gang.mirrored else ():
        if slot.requested:
            slot.move_backing(Backing.NONE)
    gang.mirrored = False
    gang.dirty.update(gang.shown)
    ctx.agenda.mark_dirty(gang.app)


def reset(ctx: Context, slot: Slot) -> None:
    slot.move_backing(Backing.NONE)
    slot.request_at = 0
    ctx.agenda.timers.cancel(slot)


def adopt(ctx: Context, gang: Gang) -> None:
    """Gives each new placeholder its slot, whether it was asked for just now or found at a start."""
    for task, slot in _pair(gang, list(ctx.agenda.orphans.pop(gang.app.key, ()))):
        if slot and slot.requested:
            # One that keeps being deleted or failed comes back ever more slowly.
            slot.placeholders_made, task.made_here = slot.placeholders_made + 1, True
            story.placeholder_made(ctx, gang)
            slot.request_at = ctx.now + pause_after(slot.placeholders_made - 2)
            ctx.agenda.mark_slot(slot)
        if slot and _wanted(task, slot):
            _attach(ctx, task, slot)
            continue
        if slot and slot.requested:
            slot.move_backing(Backing.NONE)
        delete(ctx, task)


def rehome(ctx: Context) -> None:
    """At a start, a placeholder goes with the pod that owns it, whatever id that pod had when it was made."""
    registry, orphans = ctx.registry, ctx.agenda.orphans
    for key, task in [(key, task) for key, tasks in orphans.items() for task in tasks]:
        owner = registry.tasks.get(task.pod.controller or "")
        if owner and owner.app and owner.app.key != key and owner.app.key[0] == key[0]:
            del orphans[key][task]
            if registry.placeholders.get(name_of(task.pod)) is task:
                del registry.placeholders[name_of(task.pod)]
            task.pod = replace(task.pod, application=owner.app.key[1], slot=None)
            orphans.setdefault(owner.app.key, {})[task] = None


def detach(task: Task) -> None:
    if slot := task.slot:
        slot.move_backing(Backing.NONE)
        task.slot = slot.placeholder = None


def delete(ctx: Context, task: Task, swap: bool = False) -> None:
    detach(task)
    ctx.registry.unbound.pop(task, None)
    if task.removed_at is None:
        task.removed_at = ctx.now
        if ctx.registry.tasks.get(task.pod.uid) is task:
            ctx.outbox.append(DeletePlaceholder(task.pod, swap))
    if task.allocation:
        ctx.ledger.retime(task.allocation)


def skip(ctx: Context, slot: Slot, task: Task) -> None:
    """The slot gives up its placeholder, and keeps its room."""
    delete(ctx, task)
    slot.move_backing(Backing.SKIPPED)
    ctx.agenda.mark_slot(slot)


def make_way(ctx: Context, namespace: str) -> None:
    """Gives up placeholders, the newest gang's first, until the missing members can be created."""
    gangs = ctx.registry.gangs.get(namespace, {})
    running = next((gang for gang in gangs if gang.running), None)
    left = namespace_quota.for_placeholders(ctx, running) if running else None
    for slot in (slot for gang in reversed(gangs) for slot in gang.slots):
        if left is None or min(left.values()) >= 0:
            return
        cost = namespace_quota.placeholder_cost(ctx, slot.group, left) if slot.placeholder else NOTHING
        if slot.placeholder and any(left[name] < 0 for name in cost):
            left.add(cost)
            skip(ctx, slot, slot.placeholder)


def _pair(gang: Gang, tasks: list[Task]) -> Iterator[tuple[Task, Slot | None]]:
    """First those that bear a slot's name. Unless the groups are declared, the rest may stand for any."""
    strays = []
    for task in tasks:
        if task.pod.slot is None or not (gang.declared or task.pod.group in gang.groups):
            strays.append(task)
        else:
            yield task, gang.slot_named(task.pod.group, task.pod.slot, make=True)
    if not strays:
        return
    groups = gang.groups.values()
    vacant = {group: chain(filter(_vacant, group.slots), group.new_slots()) for group in groups}
    taken = Counter(gang.group_of(task.pod) for task in gang.app.tasks)
    taken.update(slot.group for slot in gang.slots if slot.placeholder or not slot.keeps_room)
    for task in strays:
        if gang.declared:
            group = gang.groups.get(task.pod.group or "")
        else:
            short = (group for group in groups if taken[group] < group.spec.count)
            group = min(
                short, key=lambda group: without_devices(group.size) != task.pod.shape.size, default=None
            )
        taken[group] += 1
        yield task, next(vacant[group], None) if group else None


def _order(group: Group, index: int) -> CreatePlaceholder:
    gang, size = group.gang, without_devices(group.size)
    if gang.admitted:
        return CreatePlaceholder(gang.owner, group.spec, index, size)
    typical = ((name, other.typical) for name, other in gang.groups.items() if other.typical)
    models = tuple(pod if pod.group == name else replace(pod, group=name) for name, pod in typical)
    return CreatePlaceholder(gang.owner, group.spec, index, size, models, gang.spec.topology)


def _to_the_end(slot: Slot) -> None:
    if slot in slot.group.open and not slot.group.gang.admitted:
        slot.group.open.move_to_end(slot)


def _vacant(slot: Slot) -> bool:
    return slot.keeps_room and not (slot.placeholder or slot.allocation)


def _wanted(task: Task, slot: Slot) -> bool:
    size, declared, gang = task.pod.shape.size, without_devices(slot.group.spec.shape.size), slot.group.gang
    if not task.live or slot.backing is Backing.SKIPPED:
        return False
    if task.allocation:
        return _vacant(slot) and (declared.fits(size) or not gang.declared)
    if size != declared and not task.made_here:
        # Either the server has changed it or the declaration has. Making it again tells which.
        return False
    if slot.member and not (gang.mirrored and gang.stage is Stage.WAITING):
        return False
    return slot.keeps_room and not slot.placeholder


def _attach(ctx: Context, task: Task, slot: Slot) -> None:
    group = slot.group
    slot.move_backing(Backing.PRESENT)
    _to_the_end(slot)
    task.app, task.slot, slot.placeholder = group.gang.app, slot, task
    # Under expected sizes, one that is found may have been made for another role.
    found = (
        task.allocation
        and group.served is None
        and (group.gang.declared or task.pod.shape.size == without_devices(group.size))
    )
    if (task.made_here and not slot.lost) or found:
        learn(ctx, group, task.pod.shape.selector, previewed=False)
    if allocation := task.allocation:
        slot.allocation, allocation.slot = allocation, slot
        ctx.ledger.transfer(allocation, task.app)
        ctx.ledger.retime(allocation)
    ctx.agenda.mark_slot(slot)
