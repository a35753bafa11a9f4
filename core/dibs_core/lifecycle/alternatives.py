"""Waiting work that can run on one of several kinds of device asks only for those that its quotas allow.

An ask is charged for whichever of them it may get, so a wrong choice here only makes it wait.
"""

from collections.abc import Hashable
from itertools import chain, islice, product
from math import inf
from typing import NamedTuple

from dibs_core.faults import on_behalf
from dibs_core.lifecycle import placeholders, pods
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Group, Step
from dibs_core.model.ask import Ask, Kind, Subject
from dibs_core.model.choices import choices
from dibs_core.planning.credit import REVIEW_PAUSE_PER_HOLDER
from dibs_core.queues.quota import Account
from dibs_core.records import AllowedAlternatives, Shape
from dibs_core.resources import NOTHING

_MOST_TRIED = 32
_FEW = 100
_CALM_PAUSES = 10


class _Calm(NamedTuple):
    """After a review that has changed nothing. Until the quotas' use changes, another seldom would."""

    until: float
    holders: int
    used: dict[Account, dict[str, int]]

    def lasts(self, ctx: Context) -> bool:
        same = len(ctx.registry.kept) == self.holders and all(a.used == was for a, was in self.used.items())
        return same and ctx.now < self.until


class Reviews:
    """Where many wait, a review is followed by a pause, and changes only the oldest few."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._next = -inf
        self._calm: _Calm | None = None
        self.owed = False

    @property
    def due_at(self) -> float | None:
        return self._next if self.owed and self._ctx.registry.kept else None

    def run(self) -> bool:
        """Tells whether any ask is to change."""
        ctx = self._ctx
        if (due_at := self.due_at) is None or ctx.now < due_at:
            return False
        holders = len(ctx.registry.kept)
        pause = REVIEW_PAUSE_PER_HOLDER * holders if holders > _FEW else 0
        self._next = ctx.now + pause
        if self._calm and self._calm.lasts(ctx):
            return False
        waiting = _waiting(ctx)
        self.owed, self._calm = _review(ctx, waiting), None
        if pause and not self.owed:
            accounts = {account for ask in waiting for account in ask.limited}
            self._calm = _Calm(ctx.now + _CALM_PAUSES * pause, holders, {a: dict(a.used) for a in accounts})
        return self.owed


def _waiting(ctx: Context) -> dict[Ask, list[str | Group]]:
    holders: dict[Ask, list[str | Group]] = {}
    for holder, kept in list(ctx.registry.kept.items()):
        for ask in filter(None, map(ctx.backlog.in_line, _subjects(ctx, holder))):
            if (kept or ask.limited) and not ask.nominated:
                holders.setdefault(ask, []).append(holder)
                break
    return holders


def _review(ctx: Context, holders: dict[Ask, list[str | Group]]) -> bool:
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
