"""Which pod is the member of which slot."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain, islice
from math import inf
from operator import or_

from dibs_core.decisions import Notice
from dibs_core.devices import only_devices, without_devices
from dibs_core.lifecycle import asks, binding, losses, placeholders, slots, story
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import (
    GATHERING,
    GIVEN_UP,
    MISSING,
    REPAIR,
    Allocation,
    Batch,
    Gang,
    Group,
    Need,
    Slot,
    Step,
    Task,
)
from dibs_core.model.states import Backing, SlotState
from dibs_core.placement.slices import Layout
from dibs_core.placement.trial import Trial
from dibs_core.queues.match import matches, mismatch_message
from dibs_core.queues.policy import Mismatch
from dibs_core.records import GroupSpec, Pod, Reason, Shape, Source
from dibs_core.resources import Resources

_SLOTS_TRIED = 64


def follow(ctx: Context, gang: Gang, task: Task) -> bool:
    """Brings the gang up to date with one pod, and tells whether that may leave it with no running member."""
    pod = task.pod
    group = gang.group_of(pod) if task.live else None
    pending = task.live and task.step < Step.BINDING
    loss = False
    if pending and (pod.problem or task.refusal):
        gang.troubled[task] = None
        loss = gang.running and bool(task.slot) and task.backing_off(ctx.now)
    else:
        gang.troubled.pop(task, None)
    if slot := task.slot:
        if task.live and not (pending and _must_leave(task, slot, group)):
            ctx.agenda.mark_slot(slot)
            slot.group.file(slot)
            slot.group.started |= task.step >= Step.BINDING
            return loss
        loss |= _unassign(ctx, slot, task)
    if task.group:
        task.group.unassigned.pop(task, None)
    task.group = group
    if group:
        group.unassigned[task] = None
    return loss


def assign(ctx: Context, group: Group) -> None:
    """Fills the open slots: with pods that run already, then with those that match, oldest first."""
    if not (group.missing and group.unassigned):
        return
    setting = _setting(group)
    roomless: list[Slot] | None = None
    unsuited: set[Shape] = set()

    gang = group.gang
    layout = Layout(gang) if gang.spec.slicing and gang.admitted else None

    def precedence(task: Task) -> tuple[bool, bool, int, float, int]:
        index = (task.pod.index or 0) if gang.spec.slicing else 0
        return task.step < Step.BINDING, not _matches(task, group), index, task.pod.created, task.arrival

    for task in sorted(group.unassigned, key=precedence):
        if not group.missing:
            break
        if task.step >= Step.BINDING:
            if not task.leaving:
                if group.unmade:
                    roomless = [group.make_slot()]
                roomless = roomless or sorted(group.open, key=lambda slot: slot.allocation is None)
                _assign(ctx, roomless.pop(), task)
                _set_size(ctx, group, [Batch(Need(task.pod.shape, task.pod.traits, task))])
                group.formed = group.started = True
        elif task.pod.problem:
            continue
        elif _matches(task, group):
            _take_best_slot(ctx, group, task, unsuited, layout)
        elif setting is Mismatch.RELEASE:
            _assign(ctx, slot := _any_slot(group), task)
            _report(ctx, group, task)
            slot.move(SlotState.EXPIRED)
            slots.drop_room(ctx, slot)
        elif setting is not Mismatch.REJECT:
            _take_best_slot(ctx, group, task, unsuited, layout)
            _report(ctx, group, task)
        elif group.formed and GIVEN_UP in group.kinds:
            _assign(ctx, next(iter(group.kinds[GIVEN_UP])), task)
        else:
            _report(ctx, group, task)
    if not group.missing:
        group.formed = group.complete = True
        ctx.agenda.mark_dirty(group.gang.app, group.unassigned)
    else:
        for task in group.unassigned:
            asks.withdraw(ctx, task)


def count_succeeded(ctx: Context, gang: Gang) -> None:
    """Members that have succeeded still count towards `minMember`, if they are of this same run."""
    controllers = {task.pod.controller for task in gang.app.tasks} - {None}
    admissions = {task.pod.admitted_at for task in gang.app.tasks} - {None}
    workload, since = ctx.registry.workloads.get(gang.app.key), inf
    bound: Counter[Group | None] = Counter()
    if workload and workload.remaining and gang.spec.source > Source.MIN_MEMBER:
        # The count leaves them out. They only tell that a pod which waits now is no replacement.
        controllers.clear()
        bound.update(gang.group_of(task.pod) for task in gang.app.tasks if task.step >= Step.BINDING)
    elif workload and any(role.after for role in workload.roles or () if role.name in gang.groups):
        # A role that began with an earlier stage may be over.
        since = workload.created or 0
    for pod in ctx.registry.finished.get(gang.app.key, {}).values():
        group = gang.group_of(pod)
        same_run = pod.controller in controllers or pod.admitted_at in admissions or pod.created >= since
        if group and group.missing > bound[group] and same_run and pod.node and pod.completed:
            slot = _any_slot(group)
            del group.open[slot]
            slot.move(SlotState.DONE)
            group.started = True
            ctx.agenda.mark_slot(slot)


def resize(ctx: Context, group: Group) -> None:
    if not group.started:
        added = islice(group.unassigned, 1 if group.extra else 0)
        first = [Batch(Need(task.pod.shape, task.pod.traits, task)) for task in added]
        _set_size(ctx, group, [batch for batch in group.batches() if batch.sample.task] or first)


def make_like(ctx: Context, group: Group, spec: GroupSpec, typical: Pod | None) -> None:
    """From now on, this is what the missing members are expected to be like."""
    spec = replace(spec, name=group.spec.name, count=group.spec.count)
    if spec != group.spec:
        if spec.shape.selector != group.spec.shape.selector:
            group.served, group.preview_at = None, 0
        group.enlarged |= not spec.shape.size.fits(group.size)
        group.spec, group.typical, group.size = spec, typical, spec.shape.size
        placeholders.remodel(ctx, group)


def _set_size(ctx: Context, group: Group, members: list[Batch]) -> None:
    """Unless declared sizes are enforced, the first members tell how large the missing ones will be."""
    if group.started:
        return
    if not group.gang.declared and members:
        members = [max(members, key=lambda batch: (batch.size, batch.sample.shape.size.pairs))]
        pod = task.pod if (task := members[0].sample.task) else None
        if pod and pod.own_group and not group.spec.templated:
            make_like(ctx, group, pod.own_group, pod if pod.typical else None)
    sizes = [_expected(group, batch.sample) for batch in members]
    if group.gang.declared and _setting(group) is not Mismatch.ADJUST:
        # No declaration names devices, so they count under any setting.
        sizes = list(map(only_devices, sizes))
    size = reduce(or_, sizes, group.spec.shape.size)
    if size != group.size:
        group.enlarged = size != group.spec.shape.size or (group.enlarged and not group.gang.declared)
        group.size = size
        placeholders.remodel(ctx, group)


def _expected(group: Group, need: Need) -> Resources:
    """A bound member's size has the devices that it got, and the missing ones will ask as its claims do."""
    bound = need.task and need.task.pod is group.typical and need.task.pod.node
    return without_devices(need.shape.size) if bound else need.shape.size


def obstacle(ctx: Context, gang: Gang) -> Task | None:
    """The pod without which the gang cannot start, and which cannot run."""
    for group in gang.groups.values():
        for task in group.unassigned if group.missing else ():
            if not (gang.admitted and task.pod.problem and task.pod.problem.brief):
                return task
    for task in gang.troubled:
        invalid = task.pod.problem and task.pod.problem.reason is Reason.INVALID_TASK_GROUPS
        if invalid or (task.slot and task.backing_off(ctx.now)):
            return task
    return None


def dismiss(group: Group) -> None:
    for slot in group.slots:
        if slot.member:
            slot.member.slot = slot.member.group = None
            slot.member = None
    for task in group.unassigned:
        task.group = None
    group.unassigned.clear()


def _setting(group: Group) -> Mismatch:
    assert group.gang.app.queue
    return group.gang.app.queue.policy.mismatch


def _must_leave(task: Task, slot: Slot, group: Group | None) -> bool:
    """For a pending member. It, or the queue's setting for pods that differ, may have changed."""
    if group is not slot.group or (task.pod.problem and slot.keeps_room):
        return True
    if _matches(task, group):
        return False
    if slot.keeps_room:
        return _setting(group) is not Mismatch.ADJUST
    return _setting(group) is not Mismatch.RELEASE and not group.gang.running


def _matches(task: Task, group: Group) -> bool:
    return not group.gang.declared or matches(task.pod, group.spec)


def _report(ctx: Context, group: Group, task: Task) -> None:
    if task.warn(Reason.PLACEHOLDER_MISMATCH):
        message = mismatch_message(task.pod, group.spec, _setting(group))
        story.mismatched(ctx, group.gang, message)
        # A rejected pod waits, and gets this event with its condition.
        if _setting(group) is not Mismatch.REJECT:
            ctx.outbox.append(Notice(task.pod, Reason.PLACEHOLDER_MISMATCH, message, warning=True))


def _any_slot(group: Group) -> Slot:
    """One without a placeholder, if there is one to be had at once. Those with one are at the end."""
    slot = next(iter(group.open), None)
    return slot if slot and (slot.backing is Backing.NONE or not group.unmade) else group.make_slot()


def _take_best_slot(
    ctx: Context, group: Group, task: Task, unsuited: set[Shape], layout: Layout | None
) -> None:
    if layout is None:
        _assign(ctx, _best_slot(ctx, group, task, unsuited, group.open), task)
        return
    near = layout.slots_for(task, group.open)
    slot = _best_slot(ctx, group, task, set(), near or group.open)
    _assign(ctx, slot, task)
    if slot.allocation and not layout.seat(task, slot.allocation.node):
        slots.drop_room(ctx, slot)


def _best_slot(ctx: Context, group: Group, task: Task, unsuited: set[Shape], among: Collection[Slot]) -> Slot:
    """One whose room suits the pod, best of all with no pod on it. Else one that will have to move."""
    shape = task.pod.shape
    if not (group.gang.admitted and group.open):
        return _any_slot(group)
    if shape not in unsuited:
        need, found = Need(shape, task.pod.traits, task), None
        rooms = (
            (slot, room)
            for slot in among
            if (room := slot.allocation)
            and ctx.world.nodes.refusal(shape, room.node) is None
            and shape.size.beyond(room.shape.size).fits(room.node.free)
        )
        for slot, room in chain(islice(rooms, _SLOTS_TRIED), _sifted(ctx, need, rooms)):
            occupied = room.task is not None and room.task.leaving
            if not (found and occupied) and slots.suits(ctx, room, need):
                if not occupied:
                    return slot
                found = slot
        if found:
            return found
        if not task.pod.traits.stateful:
            unsuited.add(shape)
    return next(iter((among is group.open and group.kinds.get(MISSING)) or among))


def _sifted(
    ctx: Context, need: Need, rooms: Iterator[tuple[Slot, Allocation]]
) -> Iterator[tuple[Slot, Allocation]]:
    """Of many further slots, those that the rules allow, as for a member whose volume is on one node."""
    rest = list(rooms) if need.traits.stateful else []
    with Trial(ctx.world.nodes) as trial:
        for _, room in rest:
            trial.vacate(room)
        refuses = ctx.world.rules.filter(need.shape, need.traits) if rest else None
        allowed = [pair for pair in rest if (spec := pair[1].node.spec) and not (refuses and refuses(spec))]
    yield from allowed[:_SLOTS_TRIED]


def _assign(ctx: Context, slot: Slot, task: Task) -> None:
    group = slot.group
    asks.forget(ctx, task)
    binding.unprepare(ctx, task)
    group.seat(slot, task)
    # In a group of several roles, the constraints of one say nothing of another's.
    alike = group.gang.declared or group.spec.templated or _is_like(group, task.pod)
    if task.pod.typical and alike and not group.typical:
        group.typical = task.pod
        if task.pod.traits.stateful or task.pod.shape.selector != group.spec.shape.selector:
            placeholders.remodel(ctx, group)
        else:
            placeholders.set_member_template(ctx, group)
        if task.pod.namespace in ctx.registry.namespace_quotas:
            ctx.agenda.quota_changed[task.pod.namespace] = None
    ctx.agenda.mark_slot(slot)


def _unassign(ctx: Context, slot: Slot, task: Task) -> bool:
    gang = slot.group.gang
    slots.stop_asking(ctx, slot)
    binding.unprepare(ctx, task)
    slot.member = task.slot = slot.fitted = None
    if slot.allocation:
        slot.allocation.punctual = False
    ctx.agenda.mark_slot(slot)
    done, lost = task.pod.completed and task.removed_at is None, gang.running and task.step >= Step.BINDING
    if done or lost or not gang.running:
        slot.move(SlotState.HELD)
    if done:
        slot.move(SlotState.DONE)
        return gang.running and any(short.member for short in gang.short)
    slot.group.open[slot] = None
    slot.group.file(slot)
    if lost:
        slot.move(
            SlotState.FORFEITED if task.pod.expelled or task.removed_at is not None else SlotState.REPLACING
        )
        slot.kept_until, slot.request_at = ctx.now + REPAIR, ctx.now + GATHERING
        losses.follow(ctx.registry, slot, ctx.now)
        _remember(ctx, slot, task.pod)
        if slot.allocation:
            ctx.ledger.retime(slot.allocation)
        if gang.app.tasks and slot.keeps_room:
            story.member_lost(ctx, gang, task, losses.owed(ctx.registry, slot.group))
    return lost


def _is_like(group: Group, pod: Pod) -> bool:
    return (pod.own_group or pod).shape is group.spec.shape


def _remember(ctx: Context, slot: Slot, pod: Pod) -> None:
    """With no template to go by, the replacement is expected to be like the member that was lost."""
    group = slot.group
    if pod.own_group and not (group.gang.declared or group.spec.templated or _is_like(group, pod)):
        spec = replace(pod.own_group, name=group.spec.name)
        selector, traits = ctx.world.rules.member_template(spec, pod if pod.typical else None, None)
        slot.lost = spec, Need(Shape.of(pod.shape.size, selector), traits)
