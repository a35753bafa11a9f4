"""Waiting work that can run on one of several kinds of device asks only for those that its quotas allow.

An ask is charged for whichever of them it may get, so a wrong choice here only makes it wait.
"""

from collections.abc import Hashable
from itertools import chain, islice, product
from math import inf

from dibs_core.faults import on_behalf
from dibs_core.lifecycle import placeholders, pods
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Group, Step
from dibs_core.model.ask import Ask, Kind, Subject
from dibs_core.model.choices import choices
from dibs_core.planning.credit import REVIEW_PAUSE_PER_HOLDER
from dibs_core.records import AllowedAlternatives, Shape
from dibs_core.resources import NOTHING

_MOST_TRIED = 32
_FEW = 100


class Reviews:
    """Where many wait, a review is followed by a pause, and changes only the oldest few."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._next = -inf
        self.owed = False

    @property
    def due_at(self) -> float | None:
        return self._next if self.owed and self._ctx.registry.kept else None

    def run(self) -> bool:
        """Tells whether any ask is to change."""
        ctx = self._ctx
        if (due_at := self.due_at) is None or ctx.now < due_at:
            return False
        if len(ctx.registry.kept) > _FEW:
            self._next = ctx.now + REVIEW_PAUSE_PER_HOLDER * len(ctx.registry.kept)
        self.owed = _review(ctx)
        return self.owed


def _review(ctx: Context) -> bool:
    holders: dict[Ask, list[str | Group]] = {}
    for holder, kept in list(ctx.registry.kept.items()):
        for ask in filter(None, map(ctx.backlog.in_line, _subjects(ctx, holder))):
            if (kept or ask.limited) and not ask.nominated:
                holders.setdefault(ask, []).append(holder)
                break
    known: dict[Hashable, AllowedAlternatives] = {}
    changed = (on_behalf(ask.app.key, _narrow, ctx, ask, each, known) for ask, each in holders.items())
    return bool(list(islice(filter(None, changed), _FEW)))


def _subjects(ctx: Context, holder: str | Group) -> list[Subject]:
    if isinstance(holder, str):
        task = ctx.registry.tasks.get(holder)
        if not (task and task.app and task.step is Step.WAITING):
            return []
        return [subject for subject in (task, task.slot, task.group and task.app.gang) if subject]
    if holder.gang.app.gang is holder.gang and holder.gang.app.tasks:
        return [holder.gang, *holder.open]
    del ctx.registry.kept[holder]
    return []


def _narrow(
    ctx: Context, ask: Ask, holders: list[str | Group], known: dict[Hashable, AllowedAlternatives]
) -> bool:
    before = ctx.registry.kept[holders[0]]
    like = (ask.limited, ask.app.running, ask.first.shape, before) if ask.kind is Kind.POD else ask
    if like not in known:
        known[like] = _choose(ctx, ask, before) if ask.limited else ()
    changed = [holder for holder in holders if ctx.registry.kept[holder] != known[like]]
    for holder in changed:
        ctx.registry.kept[holder] = known[like]
        if isinstance(holder, str):
            task = ctx.registry.tasks[holder]
            pods.pod_changed(ctx, task.told or task.pod)
        else:
            placeholders.set_member_template(ctx, holder)
            ctx.agenda.mark_dirty(ask.app)
    return bool(changed)


def _choose(ctx: Context, ask: Ask, before: AllowedAlternatives) -> AllowedAlternatives:
    """The first alternatives that the quotas allow, and as many more as they allow with those."""
    rules, nodes = ctx.world.rules, ctx.world.nodes
    found = (rules.alternatives(need.shape, need.traits) for need, _, _ in ask.batches)
    requests = list(dict.fromkeys(chain.from_iterable(found)))
    pools = {
        each: nodes.eligible.pools(Shape.of(NOTHING, each)) if nodes.pools else ()
        for each in chain.from_iterable(requests)
    }
    probe = Ask(ask.app, ask.queue, 0)

    def keeping(some: tuple[Hashable, ...]) -> AllowedAlternatives:
        return tuple(pair for pair in pools.items() if pair[0] in some)

    def allowed(some: tuple[Hashable, ...], ever: bool = False) -> bool:
        kept, batches = keeping(some), []
        for batch in ask.batches:
            traits = rules.narrowed(batch.sample.shape, batch.sample.traits, kept)
            batches.append(batch._replace(sample=batch.sample._replace(traits=traits)))
        probe.set_needs(ask.kind, batches, ask.replaces, room_coming=False)
        return any(
            all(account.allows(charge, {} if ever else account.used) for account in ask.limited)
            for charge in (choice.charge(probe) for choice in choices(nodes, probe))
        )

    if allowed(tuple(pools)):
        return keeping(tuple(pools))
    ways = list(islice(product(*requests), _MOST_TRIED))
    if (some := next(filter(allowed, ways), None)) is None:
        # It waits whichever it asks for, and a change would cost a look at every pod that is like it.
        ways.sort(key=lambda way: keeping(way) != before)
        return keeping(next((way for way in ways if allowed(way, ever=True)), ways[0]))
    for each in islice(pools, _MOST_TRIED):
        if each not in some and allowed((*some, each)):
            some = (*some, each)
    return keeping(some)
