"""A standby's head start: it reconciles applications ahead of its first decision, and tries none.

What another leader does to an application is not followed step by step. Its reconciling is taken back before
the fact is booked, and done anew from its pods, just as after a restart.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import fields, replace
from operator import attrgetter
from typing import NamedTuple

from dibs_core import facts
from dibs_core.decisions import Decision
from dibs_core.faults import on_behalf
from dibs_core.lifecycle import applications, pods, queues
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Application, Key
from dibs_core.model.states import Stage
from dibs_core.queues.tree import RECOVERY

_QUIET_PER_POD = 0.01
"""Seconds for which a changed application is left alone, so that a large one is not done over and over."""
_RETRY = 60.0

_FIELDS = [field.name for field in fields(Application)]
_state_of = attrgetter(*_FIELDS)


class _Ahead(NamedTuple):
    app: Application
    before: tuple[object, ...]
    decisions: list[Decision]


class Standby:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._ahead: dict[Key, _Ahead] = {}
        self._not_before: dict[Key, float] = {}
        self._pass: deque[Application] = deque()

    def work(self, budget: int) -> bool:
        """Goes on with one pass over the applications that have changed. Tells whether there is more."""
        if not self._pass:
            self._begin_pass()
        while self._pass and budget > 0:
            app = self._pass[0]
            if self._is_due(app):
                budget -= on_behalf(app.key, self._step, app)
            else:
                self._pass.popleft()
        if not self._pass:
            self._end_pass()
        return bool(self._pass)

    def expect(self, fact: facts.Fact) -> None:
        """Called before the fact is booked."""
        if self._ahead or self._not_before:
            for key in self._concerned(fact):
                self._changes(key)

    def take_over(self) -> None:
        """Before the first decision, when the placeholders have found their applications."""
        ctx = self._ctx
        for key in [key for key in ctx.agenda.orphans if key in self._ahead]:
            self._changes(key)
        for ahead in self._ahead.values():
            ctx.outbox += ahead.decisions
        self._ahead, self._not_before, self._pass = {}, {}, deque()
        ctx.world.tree.sweep()

    def _concerned(self, fact: facts.Fact) -> Iterator[Key]:
        match fact:
            case facts.PodChanged(pod):
                yield from (pod.key, *self._keys_of(pod.uid))
                if pod.checkpoint.application:
                    yield pod.namespace, pod.checkpoint.application
            case facts.PodGone(uid):
                yield from self._keys_of(uid)
            case facts.WorkloadChanged(namespace, application):
                yield namespace, application
            case facts.ControlsChanged(controls):
                yield from (control.key for control in controls)

    def _keys_of(self, uid: str) -> Iterator[Key]:
        registry = self._ctx.registry
        if task := registry.tasks.get(uid):
            yield task.pod.key
        elif key := registry.finished_keys.get(uid):
            yield key

    def _changes(self, key: Key) -> None:
        ctx = self._ctx
        if ahead := self._ahead.pop(key, None):
            on_behalf(key, _take_back, ctx, ahead)
        if (ahead or key in self._not_before) and (app := ctx.registry.apps.get(key)):
            self._not_before[key] = ctx.now + _QUIET_PER_POD * len(app.tasks)

    def _begin_pass(self) -> None:
        ctx = self._ctx
        self._not_before = {key: time for key, time in self._not_before.items() if time > ctx.now}
        self._pass.extend(dict.fromkeys([*ctx.agenda.unrouted, *ctx.agenda.dirty]))

    def _end_pass(self) -> None:
        ctx = self._ctx
        ctx.backlog.tidy()
        ctx.world.tree.sweep()
        ctx.ledger.changes.clear()

    def _is_due(self, app: Application) -> bool:
        ctx, key = self._ctx, app.key
        on_agenda = app in ctx.agenda.unrouted or app in ctx.agenda.dirty
        return on_agenda and key not in self._not_before and ctx.registry.apps.get(key) is app

    def _step(self, app: Application) -> int:
        """Returns how many pods' worth of work that was."""
        ctx, agenda, key = self._ctx, self._ctx.agenda, app.key
        ahead, work = self._ahead.get(key), 1 + len(app.tasks)
        if ahead is None and _stands_alone(ctx, app):
            ahead = self._ahead[key] = _Ahead(app, _state_of(app), [])
        if ahead and ahead.app is app:
            decided = len(ctx.outbox)
            if app in agenda.unrouted:
                del agenda.unrouted[app]
                queues.route(ctx, app)
            else:
                work = 1 + applications.reconcile(ctx, app, agenda.dirty.pop(app))
            ahead.decisions.extend(ctx.outbox[decided:])
            del ctx.outbox[decided:]
            if self._is_due(app) or _keeps(app):
                return work
        self._changes(key)
        self._not_before[key] = ctx.now + _RETRY + _QUIET_PER_POD * len(app.tasks)
        return work


def _stands_alone(ctx: Context, app: Application) -> bool:
    """Whether it is just its live pods: with no placeholders, no pod that is leaving, and no rollout."""
    return not (
        app.key in ctx.agenda.orphans
        or any(allocation.leaving for allocation in app.allocations)
        or any(task.revision and pods.rolls_out(ctx, task) for task in app.tasks)
    )


def _keeps(app: Application) -> bool:
    """Whether a later restart would find the same. The rest depends on the time, or on other applications."""
    if app.queue is None or app.queue.path == RECOVERY or app.pinned or app.awaited:
        return False
    gang = app.gang
    return not (gang and gang.running and (gang.missing or gang.stage is Stage.RECOVERING))


def _take_back(ctx: Context, ahead: _Ahead) -> None:
    app, ledger = ahead.app, ctx.ledger
    queues.move(ctx, app, None)
    ledger.stop(app)
    for allocation in list(app.allocations):
        ledger.recharge(allocation, None)
    ledger.open_accounts(app, None)
    for allocation in app.allocations:
        ledger.retime(allocation)
    for task in app.tasks:
        ctx.agenda.timers.cancel(task)
        task.not_before, task.warned, task.outsider = None, frozenset(), False
        if task.guest:
            task.guest = None
            pods.pod_changed(ctx, task.as_told)
    for name, value in zip(_FIELDS, ahead.before, strict=True):
        setattr(app, name, value)
    if app.journal:
        app.journal = replace(app.journal, summaries={})
    ctx.agenda.unrouted[app] = None
    ctx.agenda.mark_dirty(app, app.tasks).redeclared = True
    pods.forget_if_unseen(ctx, app)
