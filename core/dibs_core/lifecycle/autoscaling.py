"""Autoscalers see only pods, so a waiting gang that lacks nodes shows unbound placeholders."""

from collections.abc import Iterator
from itertools import chain, count, islice, zip_longest

from dibs_core.lifecycle import namespace_quota, placeholders
from dibs_core.lifecycle.context import Context
from dibs_core.lifecycle.placeholder_caps import MOST_FOR_A_GANG
from dibs_core.lifecycle.timers import Chore
from dibs_core.model.application import GATHERING, Gang, Group, Slot
from dibs_core.model.ask import Kind
from dibs_core.model.states import Backing


def show(ctx: Context, gang: Gang) -> None:
    """Looks only at the slots that have changed, so that a member's arrival costs the same in any gang."""
    ask, shown = ctx.backlog.in_line(gang), gang.shown
    _choose_mirroring(ctx, gang)
    limited = gang.app.key[0] in ctx.registry.namespace_quotas
    changed, gang.dirty = dict.fromkeys([*gang.dirty, *(shown if limited else ())]), {}
    for slot in changed:
        if slot.placeholder and slot.placeholder.leaving:
            placeholders.delete(ctx, slot.placeholder)
        if not _showable(slot):
            _hide(ctx, slot)
        elif slot.placeholder:
            shown[slot] = None
    wanted = (ask.size if gang.mirrored else gang.missing) if ask and ask in ctx.world.needs_nodes else 0
    # Those found at a start stay until the gang has been tried, since it may well want them.
    if ask and ctx.now < gang.gathered_at and (wanted or shown):
        ctx.agenda.timers.at(gang.gathered_at, gang)
        return
    share = request(ctx, gang, wanted)
    while len(shown) > share:
        _hide(ctx, next(reversed(shown)))
    for slot in islice(_unshown(gang), share - len(shown)):
        shown[slot] = changed[slot] = None
    _back(ctx, gang, [slot for slot in changed if slot in shown and not slot.placeholder])


def show_addition(ctx: Context, gang: Gang) -> None:
    """An owner may make the next pod only when this one runs, and this one may fit by itself."""
    ask, prospects = ctx.backlog.in_line(gang), gang.prospects
    asks = ask is not None and ask.kind is Kind.ADDITION and ask in ctx.world.needs_nodes
    if not (asks or prospects):
        return
    if asks and prospects and ctx.now < gang.prospects_stand_until:
        # They are looked at all together, which is too costly for each pod that arrives.
        ctx.agenda.timers.at(gang.prospects_stand_until, gang)
        return
    gang.prospects_stand_until = ctx.now + GATHERING
    missing = [_unmade_names(group) for group in gang.groups.values()] if asks else []
    names = list(islice(filter(None, chain.from_iterable(zip_longest(*missing))), MOST_FOR_A_GANG))
    names = names[: request(ctx, gang, len(names))]
    wanted = set(names)
    for name in [name for name in prospects if name not in wanted]:
        _drop_prospect(ctx, prospects.pop(name))
    for group, index in names:
        if (group, index) not in prospects:
            slot = prospects[group, index] = Slot(gang.groups[group], index, request_at=ctx.now + GATHERING)
            gang.shown[slot] = None
    for slot in prospects.values():
        if slot.placeholder and slot.placeholder.leaving:
            placeholders.delete(ctx, slot.placeholder)
    _back(ctx, gang, [slot for slot in prospects.values() if not slot.placeholder])


def _unmade_names(group: Group) -> Iterator[tuple[str, int]]:
    """For the added members that do not exist. No slot has these numbers, or will get them."""
    free = (index for index in count(group.spec.count + group.extra) if index not in group.by_index)
    return ((group.spec.name, index) for index in islice(free, max(0, group.extra - len(group.unassigned))))


def _drop_prospect(ctx: Context, slot: Slot) -> None:
    _hide(ctx, slot)
    ctx.agenda.timers.cancel(slot)


def _back(ctx: Context, gang: Gang, due: list[Slot]) -> None:
    left = namespace_quota.for_placeholders(ctx, gang) if due else None
    for slot in due:
        if slot.bare:
            slot.move_backing(Backing.NONE)
        placeholders.request(ctx, slot, left)


def stop_showing(ctx: Context, gang: Gang) -> None:
    """It waits no longer. What it has shown is bound or deleted with its slots."""
    while gang.prospects:
        _drop_prospect(ctx, gang.prospects.popitem()[1])
    gang.shown.clear()
    request(ctx, gang, 0)


def request(ctx: Context, gang: Gang, wanted: int) -> int:
    caps = ctx.registry.placeholder_caps
    share = caps.request(gang, wanted)
    if caps.uneven:
        ctx.agenda.timers.at(ctx.now + GATHERING, Chore.SHARE_PLACEHOLDERS)
    return share


def _choose_mirroring(ctx: Context, gang: Gang) -> None:
    if gang.spec.topology is None:
        models = (group.typical.traits for group in gang.groups.values() if group.typical)
        mirrored = bool(gang.missing) and any(map(ctx.world.rules.counts_peers, models))
        if mirrored != gang.mirrored:
            gang.mirrored = mirrored
            gang.dirty.update(gang.shown)


def _showable(slot: Slot) -> bool:
    member = slot.member
    return slot.keeps_room and (member is None or (slot.group.gang.mirrored and not member.allocation))


def _hide(ctx: Context, slot: Slot) -> None:
    slot.group.gang.shown.pop(slot, None)
    if slot.placeholder:
        placeholders.delete(ctx, slot.placeholder)


def _unshown(gang: Gang) -> Iterator[Slot]:
    """One of each group in turn, so that every kind of node is asked for."""
    each = [
        chain(
            (
                s
                for s in list(group.slots if gang.mirrored else group.open)
                if s not in gang.shown and _showable(s)
            ),
            group.new_slots(),
        )
        for group in gang.groups.values()
    ]
    yield from filter(None, chain.from_iterable(zip_longest(*each)))
