"""One scheduling cycle: reconcile what has changed, wake the waits that it could end, try the next ask."""

from enum import Enum, auto
from functools import partial
from math import inf

from dibs_core.backlog.line import Lane, Line
from dibs_core.decisions import Ground
from dibs_core.faults import on_behalf
from dibs_core.ledger import arrears
from dibs_core.lifecycle import (
    applications,
    asks,
    berths,
    binding,
    consolidation,
    gangs,
    leeways,
    nodes,
    placeholders,
    preemption,
    queues,
    rollouts,
    slots,
)
from dibs_core.lifecycle.alternatives import Reviews
from dibs_core.lifecycle.budgets import Budgets
from dibs_core.lifecycle.context import Context
from dibs_core.lifecycle.markers import Markers
from dibs_core.lifecycle.promises import PromisingPlan
from dibs_core.lifecycle.repair import Repair
from dibs_core.lifecycle.timers import Chore
from dibs_core.model.application import Gang, Slot, Task
from dibs_core.model.ask import Ask, Kind, Places
from dibs_core.model.states import Status
from dibs_core.planning.credit import PUT_OFF
from dibs_core.planning.verdict import Cause, Verdict, assess, blocker_for, could_start, screen
from dibs_core.queues.policy import Discipline

_STEPS_PER_POD = 80
_BILLED_AT_ONCE, _BILLED_PER_POD = 200, 8
_ASKS_FIRST = 2.0
_REVIEWED_AT_ONCE, _REVIEWED_PER_POD = 200, 4
_RECHECK_EVERY = 1.0
"""Other schedulers' pods come all the time, so heads are asked this seldom whether they still could start."""


class _Search(Enum):
    """For victims, in this round."""

    FREE = auto()
    MADE = auto()
    BARRED = auto()
    """The last round made one and left work undone. Urgent preemptors must not keep all that waiting."""


class Cycle:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._world, self._backlog = ctx.world, ctx.backlog
        self.plan = PromisingPlan(ctx)
        self._screen = partial(screen, ctx.world, self.plan)
        self._searches = preemption.Searches()
        self._repair = Repair(ctx, self.plan)
        self._alternatives = Reviews(ctx)
        self._markers = Markers(ctx)
        self._budgets = Budgets(ctx)
        self._rechecked_at = -inf
        self._new_heads = False
        self._begun = False
        self._asks_first_until = -inf
        self._search = _Search.FREE
        self.age_nodes_at = 0.0
        self.worked = False

    def run(self, budget: int) -> bool:
        """Tells whether there is more to do."""
        self.worked = False
        self._search = _Search.BARRED if self._search is _Search.MADE else _Search.FREE
        self._keep_time()
        if self._search is _Search.FREE:
            self._searches.call_next(self._world)
        if self._world.nodes.catch_up():
            return True
        # Quotas may have changed since the last round, and the asks should know before they are tried.
        self._alternatives.owed |= self._world.ledger.changes.replan
        self._alternatives.run()
        meter = self._world.meter
        while budget > 0:
            began = meter.steps
            if not (spent := self._reconcile() or self._budgets.review() or self._review()):
                budget -= self._bill()
                self._wake()
                if (paused := self._searches.paused) and self._search is _Search.FREE:
                    moves = paused.goal.entitlement.ground is Ground.CONSOLIDATION
                    resume = consolidation.resume if moves else preemption.resume
                    on_behalf(paused.goal.ask.app.key, resume, self._ctx, self._searches, paused)
                    self._search, self.worked = _Search.MADE, True
                    return True
                if lane := self._backlog.next(self._screen):
                    spent = on_behalf(lane.first.app.key, self._try, lane)
                elif not self._wrap_up():
                    self._search = _Search.FREE
                    return self._searches.paused is not None
            budget -= max(1, spent, (meter.steps - began) // _STEPS_PER_POD)
            self.worked = self._alternatives.owed = True
        return True

    def next_at(self) -> float | None:
        """When it must run again, if no fact comes."""
        times = self._ctx.agenda.timers.next(), self._alternatives.due_at, self._searches.due_at(self._world)
        return min((time for time in times if time is not None), default=None)

    def _keep_time(self) -> None:
        agenda, backlog, world = self._ctx.agenda, self._backlog, self._world
        world.history.usage.now = max(world.history.usage.now, world.now)
        backlog.keep_time()
        if not self._begun:
            self._begun, registry = True, self._ctx.registry
            self._asks_first_until = world.now + _ASKS_FIRST
            arrears.make_up(world.history, world.tree, world.nodes, registry.finished, registry.apps)
            agenda.lost_nodes = {node: None for node in world.nodes.by_name.values() if node.lost}
        for subject in agenda.timers.due(self._world.now):
            self.worked = True
            match subject:
                case Task() if subject.app:
                    agenda.mark_dirty(subject.app, (subject,))
                case Gang():
                    agenda.mark_dirty(subject.app)
                case Slot():
                    agenda.mark_slot(subject)
                case Ask() if subject in backlog.lane_of:
                    backlog.wake(backlog.lane_of[subject])
                case Ask():
                    berths.review(self._ctx, subject)
                case Chore.SWEEP_QUEUES:
                    self._world.tree.sweep()
                case Chore.SHARE_PLACEHOLDERS:
                    for gang in self._ctx.registry.placeholder_caps.even_out():
                        agenda.mark_dirty(gang.app)
                case Chore.END_WINDOWS:
                    nodes.end_windows(self._ctx)
                case Chore.MARK_NODES:
                    self._markers.review()
                case Chore.REVIEW_BUDGETS:
                    self._budgets.review_all()
                case Chore.REPLAN:
                    backlog.loosen()
                case Chore.RECHECK_HEADS:
                    self._rechecked_at, self._world.losses = self._world.now, self._world.losses + 1
                    for head in list(backlog.heads):
                        backlog.wake(backlog.lane_of[head])
        if self._world.now >= self.age_nodes_at:
            self.age_nodes_at = nodes.age(self._world)

    def _reconcile(self) -> int:
        """All applications are in their queues before any is reconciled, and reconciled before any try."""
        ctx, agenda = self._ctx, self._ctx.agenda
        if agenda.rollouts:
            owner, _ = agenda.rollouts.popitem()
            return rollouts.review(ctx, owner)
        if agenda.evictions:
            if booked := next(agenda.evictions[0], 0):
                return booked
            agenda.evictions.popleft()
        elif agenda.unrouted:
            app, _ = agenda.unrouted.popitem(last=False)
            on_behalf(app.key, queues.route, ctx, app)
        elif agenda.lost_nodes:
            nodes.strand(ctx, agenda.lost_nodes.popitem()[0])
        elif agenda.dirty:
            app, news = agenda.dirty.popitem(last=False)
            return max(1, on_behalf(app.key, applications.reconcile, ctx, app, news))
        elif agenda.orphans:
            for task in agenda.orphans.popitem()[1]:
                on_behalf(task.pod.key, placeholders.delete, ctx, task, False)
        elif agenda.quota_changed:
            placeholders.make_way(ctx, agenda.quota_changed.popitem()[0])
        else:
            return 0
        return 1

    def _review(self) -> int:
        if not self._backlog.heads.outdated:
            return 0
        return 1 + self._backlog.review(_REVIEWED_AT_ONCE) // _REVIEWED_PER_POD

    def _bill(self) -> int:
        """At a start there is all that runs to be counted, and for a moment the asks go first."""
        world = self._world
        if not world.history.usage.complete and world.now < self._asks_first_until:
            return 0
        return world.ledger.billing.catch_up(_BILLED_AT_ONCE) // _BILLED_PER_POD

    def _wake(self) -> None:
        world, changes = self._world, self._world.ledger.changes
        self.plan.stale |= changes.replan or changes.rules
        world.gains += bool(changes.grown)
        if changes.shrunk and self._backlog.heads:
            self._ctx.agenda.timers.at(
                max(world.now, self._rechecked_at + _RECHECK_EVERY), Chore.RECHECK_HEADS
            )
        self._backlog.absorb(changes)
        changes.clear()

    def _try(self, lane: Lane) -> int:
        """Starts the lane's first ask, or lets it wait. Returns how many pods' worth of work that was."""
        world, ask = self._world, lane.first
        gang, credit = ask.app.gang, world.credit
        earned, reading = credit.left(world.now), credit.unpaid(world.meter)
        verdict = assess(world, self.plan, ask)
        if verdict.places is not None:
            self._start(ask, verdict.places, verdict.passes)
        elif gang and ask.kind.whole and gangs.tries_once(self._ctx, gang):
            gangs.cannot_complete(self._ctx, gang)
        elif verdict.refused_by_rule and not ask.stateful:
            self._backlog.single_out(ask)
        else:
            overdraft = PUT_OFF if ask.attempts.was_put_off else 0
            may_search = self._search is not _Search.BARRED and earned + overdraft > 0
            self._wait(lane, ask, verdict)
            if ask.size > 1 or ask.stateful:
                credit.settle(world.now, world.meter, reading)
            # A move takes nobody's room, so it goes before preemption.
            for consider in (consolidation.consider, preemption.consider):
                if consider(self._ctx, self.plan, self._searches, ask, verdict, may_search):
                    self._search = _Search.MADE
        if gang and ask.nominated:
            self._markers.watch(ask)
        return min(ask.size, len(ask.app.tasks) + 1)

    def _start(self, ask: Ask, places: Places, passes: bool) -> None:
        ctx, app, first = self._ctx, ask.app, ask.first
        self.plan.started(ask, places)
        if app.gang and (ask.nominated or ask.stateful):
            self._markers.watch(ask)
        if ask.kind is Kind.POD and first.task:
            asks.forget(ctx, first.task)
        elif subject := app.gang if ask.kind.whole else first.slot:
            asks.withdraw(ctx, subject)
        if not app.running:
            ctx.ledger.start(app, ctx.now, next(ctx.registry.serial) if passes else 0)
            self._backlog.regroup(app)
        elif passes and ask.next_pod and not app.backfilled_at:
            ctx.ledger.start(app, ctx.now, next(ctx.registry.serial))
        if ask.kind.whole and app.gang:
            gangs.admit(ctx, app.gang)
            for slot in app.gang.slots:
                ctx.agenda.mark_slot(slot)
        punctual = self._world.ends.punctual(ask)
        for need, node in places:
            if need.slot:
                slots.give_room(ctx, need.slot, need, node, punctual)
            elif need.task:
                binding.give_room(ctx, need.task, node, punctual)

    def _wait(self, lane: Lane, ask: Ask, verdict: Verdict) -> None:
        ctx, world, line = self._ctx, self._world, lane.line
        ask.begin_waiting()
        ask.attempts.tried(put_off=verdict.cause is Cause.PUT_OFF)
        front = line.front is lane
        out_of_line = ask.room_coming or ask.nominated or (front and not self._could_start(ask, verdict))
        # In a `skip` leaf no one waits behind another.
        turn = front or ask.queue.policy.order is Discipline.SKIP
        if ask.seniority is None and (front or (turn and ask.kind.whole)):
            ask.seniority = next(ctx.registry.serial)
        if front and not out_of_line:
            self._make_head(line, ask, verdict)
        elif out_of_line and line.head is ask:
            self._backlog.demote(line)
            leeways.end(ctx, ask)
        if verdict.cause in (Cause.GAVE_UP, Cause.PUT_OFF):
            self._try_again_later(ask, verdict)
        elif ask.kind in (Kind.GANG, Kind.ADDITION) and ask.app.gang:
            gangs.keep_waiting(ctx, ask.app.gang, ask, turn, verdict.cause)
        self._backlog.park(lane, blocker_for(world, ask, verdict), out_of_line, verdict.by_count)

    def _could_start(self, ask: Ask, verdict: Verdict) -> bool:
        """The answer is kept until room is lost, or gained, for good."""
        world = self._world
        known = ask.status is Status.HEAD and ask.feasible == (True, world.losses)
        possible = could_start(world, ask, verdict, thorough=not known)
        if possible is None:
            # It keeps its turn meanwhile.
            self._ctx.agenda.timers.at(
                max(world.now + _RECHECK_EVERY, world.credit.next_slot(world.now)), ask
            )
            return True
        if possible:
            ask.feasible = True, world.losses
            return True
        may_change_unseen = ask.stateful or ask.ignores_earmarks
        ask.feasible = None if may_change_unseen else (False, world.gains)
        return False

    def _make_head(self, line: Line, ask: Ask, verdict: Verdict) -> None:
        former = line.head
        if former and former is not ask:
            self._backlog.demote(line)
            leeways.end(self._ctx, former)
            asks.set_needs_nodes(self._ctx, former, False)
        # Backfill may fill a promised head's quota for a while. Its nodes must not go meanwhile.
        for_room = verdict.cause is not Cause.QUOTA or ask.promise is not None
        self._new_heads |= self._backlog.set_head(line, ask, for_room)

    def _try_again_later(self, ask: Ask, verdict: Verdict) -> None:
        if verdict.cause is Cause.GAVE_UP:
            ask.attempts.packing_gave_up()
        self._ctx.agenda.timers.at(self._world.credit.next_slot(self._world.now), ask)

    def _wrap_up(self) -> bool:
        """What is left for when no lane is active. Tells whether that woke one."""
        world, backlog, timers = self._world, self._backlog, self._ctx.agenda.timers
        self._asks_first_until = -inf
        uncounted = world.ledger.billing.behind or not world.history.usage.complete
        if uncounted or backlog.heads.outdated or self._budgets.due:
            return True
        if self.plan.may_move() or self._new_heads:
            self._new_heads = False
            if backlog.waits.held:
                backlog.loosen()
                return True
        first, forgotten, self.plan.forgotten = backlog.heads.first, self.plan.forgotten, False
        if first and first.promise is not None and forgotten:
            self.plan.earmark(first)
            return True
        unpromised = first is not None and first.promise is None and (world.ends.bounded or world.windows)
        if first and unpromised:
            self.plan.earmark(first)
            if first.promise is not None:
                return True
        if self._repair.review() or self._alternatives.run():
            return True
        if not (backlog.waits.held or (unpromised and self.plan.stale)):
            timers.cancel(Chore.REPLAN)
        elif world.now < (time := self.plan.next_change()):
            timers.at(time, Chore.REPLAN)
        if backlog.heads:
            timers.at(backlog.standing.next_review, Chore.REPLAN)
        return bool(self._ctx.agenda.dirty)
