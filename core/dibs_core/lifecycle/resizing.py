"""A gang follows its owner: slots go at once, and what is added to a running gang is admitted whole."""

from collections.abc import Hashable
from dataclasses import replace
from itertools import islice

from dibs_core.ledger.predictor import likeness_of
from dibs_core.lifecycle import members, placeholders, slots
from dibs_core.lifecycle.agenda import News
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import GATHERING, Batch, Gang, Group, Need, Slot, Step
from dibs_core.model.ask import Kind
from dibs_core.model.states import SlotState, Stage
from dibs_core.records import GangSpec
from dibs_core.words import counted


def amend(ctx: Context, gang: Gang, spec: GangSpec) -> None:
    before, gang.spec = gang.spec, spec
    gang.app.likeness = likeness_of(gang.app)
    if gang.stage is Stage.DISSOLVED:
        return
    names = {group.name for group in spec.groups}
    for name in [name for name in gang.groups if name not in names]:
        group = gang.groups.pop(name)
        _shrink(ctx, group, 0)
        members.dismiss(group)
    for wanted in spec.groups:
        if wanted.name not in gang.groups:
            gang.groups[wanted.name] = Group(gang, replace(wanted, count=0))
            placeholders.set_member_template(ctx, gang.groups[wanted.name])
        group = gang.groups[wanted.name]
        if wanted.count < group.spec.count:
            _shrink(ctx, group, wanted.count)
        group.extra = wanted.count - group.spec.count
        if wanted.templated or group.spec.templated:
            members.make_like(ctx, group, wanted, None)
    if [(g.name, g.count) for g in spec.groups] != [(g.name, g.count) for g in before.groups]:
        ctx.agenda.mark_dirty(gang.app, (task for task in gang.app.tasks if not task.slot))


def absorb(gang: Gang, news: News) -> None:
    """Only a running gang's addition needs an admission of its own, and only for pods that do not run yet."""
    for group in gang.groups.values():
        if group.extra and not gang.running:
            group.take_in(group.extra)
        elif group.extra and any(task.step >= Step.BINDING and not task.slot for task in news.tasks):
            bound = sum(task.step >= Step.BINDING and not task.leaving for task in group.unassigned)
            group.take_in(max(0, min(group.extra, bound - group.missing)))


def stands(ctx: Context, gang: Gang, news: News) -> bool:
    """Whether the addition that is in line will do. So a pod's arrival costs the same in one of any size."""
    ask = ctx.backlog.in_line(gang)
    if ask is None or ask.kind is not Kind.ADDITION or news.rerouted or gang.added[0] != _outline(gang):
        return False
    asked = gang.added[1]
    return all(task.live and asked[task] is task.pod for task in news.tasks if task in asked)


def addition(ctx: Context, gang: Gang) -> list[Batch]:
    """What a running gang asks for beyond its slots. These are made when it has found room."""
    batches: list[Batch] = []
    for group in (group for group in gang.groups.values() if group.extra):
        if gang.pod_group and len(group.unassigned) < group.extra:
            return []
        ready = (task for task in group.unassigned if not (task.pod.problem or task.backing_off(ctx.now)))
        pending = list(islice((task for task in ready if task.step is Step.WAITING), group.extra))
        batches += (Batch(Need(task.pod.shape, task.pod.traits, task, group.next_slot)) for task in pending)
        if len(pending) < group.extra:
            if gang.pod_group:
                return []
            batches.append(Batch(group.next_slot.need, group.extra - len(pending)))
    tasks = {task: task.pod for batch in batches if (task := batch.sample.task)}
    gang.added = _outline(gang) if tasks else None, tasks
    # Its place in line goes by its pods.
    return batches if tasks else []


def admit_addition(ctx: Context, gang: Gang) -> None:
    added = sum(group.extra for group in gang.groups.values())
    gang.admitted_at, gang.gathered_at = ctx.now, ctx.now + GATHERING
    gang.app.tell(ctx.now, f"Admitted {counted(added, 'more member')}.")
    for group in gang.groups.values():
        if group.extra:
            group.complete = len(group.unassigned) >= group.extra
            group.take_in(group.extra)
            ctx.agenda.mark_dirty(gang.app, group.unassigned)


def _outline(gang: Gang) -> Hashable:
    groups = gang.groups.values()
    return gang.revision, *((g.extra, g.member_template, len(g.unassigned) >= g.extra) for g in groups)


def _shrink(ctx: Context, group: Group, count: int) -> None:
    """What is done goes first, since the owner may have shrunk for that reason. Members that run go last."""
    excess, done = group.spec.count - count, sum(slot.state is SlotState.DONE for slot in group.slots)
    unmade = min(group.unmade, max(0, excess - done))
    going = sorted(group.slots, key=_worth)[: excess - unmade]
    for slot in going:
        slots.dismiss(ctx, slot)
        slots.drop_room(ctx, slot)
    group.cut(going, unmade)
    group.collected = min(group.collected, max(0, done - excess))
    group.preview_at = 0


def _worth(slot: Slot) -> tuple[int, ...]:
    member = slot.member
    return (
        slot.state is not SlotState.DONE,
        member is not None,
        member is not None and member.step >= Step.BINDING,
        slot.keeps_room,
        slot.allocation is not None,
        -slot.index,
    )
