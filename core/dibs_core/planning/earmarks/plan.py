"""The earmarks that follow from the current facts, worked out only when something needs them."""

from collections.abc import Iterable
from contextlib import suppress
from math import inf

from dibs_core.backlog.heads import MOST_EARMARKS, Rank
from dibs_core.backlog.line import LaneState
from dibs_core.cluster.meter import GaveUp
from dibs_core.faults import on_behalf
from dibs_core.ledger.ends import LEAST_OVERRUN
from dibs_core.model.ask import Ask, Places
from dibs_core.planning.credit import FIRST_HEAD, STALE_PLAN_SECONDS_PER_STEP
from dibs_core.planning.earmarks.backfill import Earmark
from dibs_core.planning.earmarks.earliest import JOINING, earliest, on_joining_nodes, too_late_from
from dibs_core.planning.earmarks.leeway import close_gaps, in_force
from dibs_core.planning.earmarks.rough import rough_earmark
from dibs_core.planning.world import World
from dibs_core.queues.policy import Discipline

_CHEAP_STEPS = 25_000
ROUGH_SECONDS = 10.0
"""How long a rough earmark serves before the real one is tried again."""
_EARMARK_STEPS, _STEPS_PER_MEMBER = 60_000, 20


class Plan:
    def __init__(self, world: World) -> None:
        self._world = world
        self._earmarks: dict[Ask, tuple[Rank, Earmark | None]] = {}
        self._joining: dict[Ask, Earmark | None] = {}
        self._made_at = 0.0
        self._drifts_at = inf
        self._steps = 0
        self._summed = False
        """Whether an earmark counts on the free room of all nodes, which any start changes."""
        self._passed = False
        """Whether work has started since an earmark was worked out."""
        self.stale = False

    def clear(self) -> None:
        self._earmarks.clear()
        self._joining.clear()
        self._steps, self._drifts_at, self.stale, self._summed = 0, inf, False, False

    def ahead_of(self, ask: Ask, most: int | None = None) -> list[Earmark]:
        """The earmarks that the ask must leave whole, or those of the first so many heads."""
        ignores = ask.ignores_earmarks and not ask.yields_before
        if ignores and not ask.worker:
            return []
        backlog = self._world.backlog
        heads = backlog.heads.before(ask)
        if (head := backlog.head_before(ask)) and ask not in backlog.heads:
            heads.append(head)
        if ignores and not any(map(self._may_be_overdue, heads)):
            return []
        if not (heads or (self._world.needs_nodes and self._world.new_nodes)):
            return []
        self._refresh()
        return self._earmarks_of(ask, heads[:most])

    def stages(self, own_head: Ask | None = None) -> list[int | None]:
        """How many heads to go by, in turn. The first few turn most work away, which spares the rest.

        The head of the ask's own leaf comes last, so -1 stands for all but that one.
        """
        self._refresh()
        heads, known = len(self._world.backlog.heads), len(self._earmarks)
        firsts = [most for most in (1, 3) if known <= most < heads - 2]
        if own_head and own_head not in self._earmarks and heads > MOST_EARMARKS:
            firsts.append(-1)
        return [*firsts, None]

    def earmark(self, head: Ask) -> Earmark | None:
        self._refresh()
        return self._earmark(head)

    def joining(self) -> list[Earmark]:
        self._refresh()
        return self._joined_before(None)

    def started(self, ask: Ask, places: Places) -> None:
        """Keeps the earmarks on quota true to what has just been charged."""
        self.stale = self.stale or self._summed or ask.ignores_earmarks
        self._passed |= bool(self._earmarks or self._joining)
        if ask.limited and self._world.backlog.heads:
            bound, charge = self._world.ends.time_limit(ask), ask.charge_at(places)
            for mark in self._all_marks():
                if mark and (bound is None or self._world.now + bound > mark.start):
                    for account in ask.limited:
                        if account in mark.staying:
                            mark.staying[account].add(charge)

    def may_move(self) -> bool:
        """An earmark can move, say to free room that short work has taken and gives back in time."""
        moves, self._passed = self._passed, False
        self.stale |= moves
        return moves

    def next_change(self) -> float:
        """When time alone may let held work start."""
        world = self._world
        times = [world.ends.next_due()]
        if self.stale:
            times.append(self._good_until())
        if world.ends.any_overdue():
            starts = (mark.start for _, mark in self._earmarks.values() if mark)
            times.append(world.now + max(LEAST_OVERRUN, (min(starts, default=world.now) - world.now) / 4))
        if any(mark and mark.rough for _, mark in self._earmarks.values()):
            times.append(max(self._good_until(), world.now + ROUGH_SECONDS))
        times += map(self._next_round, self._earmarks)
        if world.needs_nodes:
            times += [node.spec.created + JOINING for node in world.new_nodes if node.spec]
            for mark in filter(None, self._joining.values()):
                times += too_late_from(world, mark)
        return min(times)

    def _next_round(self, head: Ask) -> float:
        leeway = head.app.leeway
        return leeway.next_round(self._world.now) if leeway and not leeway.provisional else inf

    def _may_be_overdue(self, head: Ask) -> bool:
        return head.app.leeway is None or self._world.now >= head.app.leeway.until

    def _all_marks(self) -> Iterable[Earmark | None]:
        return (mark for _, mark in self._earmarks.values())

    def _good_until(self) -> float:
        costly = self._steps > _CHEAP_STEPS
        return self._made_at + self._steps * STALE_PLAN_SECONDS_PER_STEP if costly else self._made_at

    def _refresh(self) -> None:
        world = self._world
        self.stale |= world.now > self._made_at and world.now >= self._drifts_at
        if self.stale and world.now >= self._good_until():
            self.clear()
        if not (self._earmarks or self._joining):
            self._steps, self._made_at = 0, world.now
            drifting = world.ends.any_overdue() or (world.needs_nodes and world.new_nodes)
            self._drifts_at = world.now if drifting else world.ends.next_due()

    def _joined_before(self, ask: Ask | None) -> list[Earmark]:
        world, marks = self._world, list[Earmark]()
        if not world.new_nodes:
            return marks
        rank = world.backlog.heads.rank
        for gang in sorted(world.needs_nodes, key=rank)[:MOST_EARMARKS]:
            if ask and rank(gang) >= rank(ask):
                break
            if gang not in self._joining:
                began = world.meter.steps
                with world.meter.at_most(inf):
                    self._joining[gang] = on_behalf(gang.app.key, on_joining_nodes, world, gang, marks)
                self._steps += world.meter.steps - began
            if mark := self._joining[gang]:
                marks.append(mark)
        return marks

    def _earmarks_of(self, ask: Ask, heads: list[Ask]) -> list[Earmark]:
        joining = [mark for mark in self._joined_before(ask) if ask.respects(mark.ask)]
        if not (ask.worker and any(map(self._may_be_overdue, heads))):
            heads = list(filter(ask.respects, heads))
        marks = list(filter(None, map(self._earmark, heads)))
        if ask.app.running and (ask.worker or any(mark.closes < inf for mark in marks)):
            marks = list(in_force(marks, ask))
        return [*joining, *(mark for mark in marks if not ask.holds_up(mark.ask, mark.staying))]

    def _earmark(self, head: Ask) -> Earmark | None:
        if head not in self._earmarks:
            world, heads = self._world, self._world.backlog.heads
            before = heads.before(head)
            if not world.credit.allows(world.now):
                before = [other for other in before if other in self._earmarks]
            ahead, began = self._earmarks_of(head, before), world.meter.steps
            mark = on_behalf(head.app.key, self._work_out, head, ahead)
            self._steps += world.meter.steps - began
            self._earmarks[head] = (heads.rank(head), mark)
            self._summed |= bool(mark and mark.spare)
            self._drifts_at = min(self._drifts_at, self._next_round(head))
        return self._earmarks[head][1]

    def _threatened(self, head: Ask) -> bool:
        """Whether work already waits that may take the head's room, so that nothing can be promised."""
        backlog = self._world.backlog
        rivals = (
            lane.first
            for lane in backlog.running
            if lane.state is not LaneState.INFEASIBLE and lane is not backlog.lane_of[head]
        )
        return backlog.heads.contested(head) or not all(ask.respects(head) for ask in rivals)

    def _work_out(self, head: Ask, ahead: list[Earmark]) -> Earmark | None:
        if mark := self._search(head, ahead):
            close_gaps(self._world, mark, ahead)
        return mark

    def _search(self, head: Ask, ahead: list[Earmark]) -> Earmark | None:
        world, heads = self._world, self._world.backlog.heads
        leads = heads.wants_room(head) and heads.first is head and not (ahead or self._threatened(head))
        for_room = heads.wants_room(head) or head.queue.policy.order is Discipline.SKIP
        overdraft = FIRST_HEAD if heads.first is head else 0
        if world.now >= head.attempts.rough_until and world.credit.allows(world.now, overdraft):
            with world.paying():
                try:
                    with world.meter.at_most(search_steps(head)):
                        return self._exact(head, ahead, leads, for_room)
                except GaveUp:
                    self._gave_up(head)
        elif for_room and not head.earmarked:
            # A first rough one looks at every suited node, and a small head's real one is far cheaper.
            with (
                suppress(GaveUp),
                world.meter.at_most(len(world.nodes.eligible.nodes(head.first.shape.selector))),
            ):
                return self._exact(head, ahead, leads, for_room)
        with world.meter.at_most(inf):
            mark = rough_earmark(world, head, ahead, for_room)
        self._drifts_at = min(self._drifts_at, world.now + ROUGH_SECONDS)
        mark.promised = leads and head.promise is not None and mark.start == head.promise
        return mark

    def _exact(self, head: Ask, ahead: list[Earmark], leads: bool, for_room: bool) -> Earmark | None:
        if leads and (mark := self._as_promised(head, ahead)):
            mark.promised = mark.bounded
        elif mark := self._in_this_round(head, ahead, for_room) or earliest(
            self._world, head, ahead, for_room=for_room
        ):
            # Only bounded work passes a promise. Where there is none, a window would idle other nodes.
            reopens = mark.reopened and head.time_limit is not None
            mark.promisable = leads and mark.bounded and bool(mark.awaited or reopens)
            if mark.promisable and head.promise is None and self._world.backlog.overtaken(head, mark.start):
                mark.promisable = False
        return mark

    def _as_promised(self, head: Ask, ahead: list[Earmark]) -> Earmark | None:
        if head.promise is None:
            return None
        return earliest(self._world, head, ahead, by=head.promise, counts_on=self._world.ends.is_bound)

    def _in_this_round(self, head: Ask, ahead: list[Earmark], for_room: bool) -> Earmark | None:
        """It stays with the nodes that are draining, although fresh work may always seem to end sooner."""
        leeway, now = head.app.leeway, self._world.now
        if leeway is None or not leeway.long_over(now):
            return None
        began, by = leeway.round_began(now), now + (now - leeway.since) + LEAST_OVERRUN
        mark = earliest(
            self._world, head, ahead, for_room=for_room, by=by, counts_on=lambda a: a.since < began
        )
        if mark:
            mark.counts_before = began
        return mark

    def _gave_up(self, head: Ask) -> None:
        """A plan that only answers questions remembers nothing."""


def search_steps(ask: Ask) -> int:
    return _EARMARK_STEPS + _STEPS_PER_MEMBER * min(ask.size, 5000)
