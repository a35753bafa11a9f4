"""All waiting lines together: which ask is tried next."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import count, filterfalse, islice
from operator import attrgetter

from dibs_core.backlog.heads import MOST_EARMARKS, Heads, Rank
from dibs_core.backlog.line import Lane, LaneState, Line, order_of
from dibs_core.backlog.standing import Standing, reorders
from dibs_core.backlog.waits import Blocker, Shortfall, Waits
from dibs_core.cluster.index import Nodes
from dibs_core.faults import on_behalf
from dibs_core.history.runs import Basis
from dibs_core.ledger.ends import Ends
from dibs_core.ledger.ledger import Changes
from dibs_core.model.application import Allocation, Application, Batch, Gang
from dibs_core.model.ask import Ask, Kind, Places, Subject
from dibs_core.model.choices import covered
from dibs_core.model.states import Status
from dibs_core.queues.order import Bid, QueueOrder
from dibs_core.queues.policy import Discipline
from dibs_core.queues.tree import Queue

_FEW_WAKES = 16
_BEFORE_THIS_START = 1 << 80

Screen = Callable[[Ask, float], Shortfall | None]
"""What the first earmarks leave too little of for the ask, even if it runs only so long."""


class Backlog:
    """Every line's front is its head, or else active. So whatever is tried behind it meets an earmark."""

    def __init__(self, root: Queue, nodes: Nodes, ends: Ends, standing: Standing) -> None:
        self.standing = standing
        self.asks: dict[Subject, Ask] = {}
        self.lane_of: dict[Ask, Lane] = {}
        self.by_queue: dict[Queue, Line] = {}
        self.waits = Waits(nodes)
        self.heads = Heads(self.lane_of, nodes, standing)
        self.running: dict[Lane, None] = {}
        """The lanes that ignore earmarks."""
        self._nodes, self._ends = nodes, ends
        self._rules = nodes.rules
        self._order = QueueOrder(root, nodes.capacity, self._bid, standing.past)
        self._reranked: Rank | None = None
        self._changed: dict[Line, None] = {}
        self._seniors: list[tuple[Rank, int, Lane]] = []
        self._serial = count()
        self._wakes = _FEW_WAKES

    def in_line(self, subject: Subject) -> Ask | None:
        ask = self.asks.get(subject)
        return ask if ask in self.lane_of else None

    def lanes(self, queue: Queue) -> list[Lane]:
        return list(self.by_queue[queue].by_key.values()) if queue in self.by_queue else []

    def head_before(self, ask: Ask) -> Ask | None:
        """The head of the ask's own leaf, if it has earmarks and the ask is behind it."""
        lane = self.lane_of.get(ask)
        head = lane.line.head if lane else None
        if not (lane and head) or head is ask or ask.queue.policy.order is Discipline.SKIP:
            return None
        return head if self.lane_of[head].order <= lane.order else None

    def overtaken(self, head: Ask, start: float) -> bool:
        """Whether past use will have put other waiting work first by then, which a promise would prevent."""
        if not self.standing.by_history:
            return False
        level = self.heads.rank(head)[:3]
        rivals = [other for other in self.heads.firsts() if self.heads.rank(other)[:3] == level]
        lanes = self.lane_of[head].line.firsts(MOST_EARMARKS)
        rivals += [lane.first for lane in lanes if lane.first.priority == head.priority]
        return not self.standing.impatient(head) and any(
            self.standing.favours(r, head, start) for r in rivals
        )

    def put(
        self,
        subject: Subject,
        app: Application,
        serial: int,
        kind: Kind,
        batches: Sequence[Batch],
        replaces: tuple[Allocation, ...] = (),
        room_coming: bool = False,
    ) -> None:
        """Puts the subject in line with these needs. If it has asked before, it keeps its place."""
        if ask := self.asks.get(subject):
            self._unlink(ask)
        else:
            assert app.queue
            ask = self.asks[subject] = Ask(app, app.queue, serial)
            if app.leeway and not app.running and (kind.whole or len(app.tasks) == 1):
                # It was a head before this start, and so is senior to all whose turn comes now.
                ask.seniority = (int(app.leeway.since) << 40) + next(self._serial) - _BEFORE_THIS_START
        ask.set_needs(kind, batches, replaces, room_coming)
        if ask.status is Status.IDLE:
            ask.move(Status.QUEUED)
        self._link(ask)

    def update(
        self, gang: Gang, serial: int, kind: Kind, batches: Sequence[Batch], replaces: tuple[Allocation, ...]
    ) -> None:
        """Like `put`, but an ask that stays much the same is neither moved nor tried again."""
        if ask := self.in_line(gang):
            anew = Ask(ask.app, ask.queue, serial, revision=gang.revision)
            anew.set_needs(kind, batches, replaces, room_coming=False)
            if ask.is_like(anew) and (ask.stateful or not anew.stateful):
                if ask.stateful and (
                    ask.revision != anew.revision or ask.sample_traits() != anew.sample_traits()
                ):
                    self.wake(self.lane_of[ask])
                ask.take_needs(anew)
                return
        self.put(gang, gang.app, serial, kind, batches, replaces)
        self.asks[gang].revision = gang.revision

    def remove(self, ask: Ask) -> None:
        self._unlink(ask)
        ask.move(Status.IDLE)
        ask.promise = None

    def forget(self, subject: Subject) -> None:
        del self.asks[subject]

    def single_out(self, ask: Ask) -> None:
        """Its neighbours' rules set it apart from the asks that it shared a lane with."""
        self._unlink(ask)
        ask.stateful = True
        self._link(ask)

    def regroup(self, app: Application) -> None:
        """It has started, so its other pods and slots belong in the lanes of running applications."""
        lane_of, firsts = self.lane_of, dict[Hashable, Ask]()
        others = [
            (ask, (lane_of[ask], task.pod.controller, task.pod.independent, task.group, task.outsider))
            for task in app.tasks
            if (ask := self.asks.get(task)) and ask in lane_of
        ]
        for ask, _ in reversed(others):
            self._unlink(ask)
        for ask, kind in others:
            if (first := firsts.setdefault(kind, ask)) is ask:
                self._link(ask)
            else:
                # Siblings that shared a lane do so again, which is costly to work out for each.
                ask.next_pod, ask.series, lane_of[ask] = first.next_pod, first.series, lane_of[first]
                ask.order = order_of(ask)
                lane_of[ask].line.join(ask, lane_of[ask])
        subjects: list[Subject] = [app.gang, *app.gang.slots] if app.gang else []
        for subject in subjects:
            if waiting := self.in_line(subject):
                self._unlink(waiting)
                self._link(waiting)

    def nominate(self, ask: Ask, places: Places | None) -> None:
        """With no places, it waits like any other again."""
        self._unlink(ask)
        ask.move(Status.NOMINATED if places else Status.QUEUED)
        if places:
            ask.known_places, ask.promise = places, None
        self._link(ask)

    def wake(self, lane: Lane) -> None:
        if lane.asks and lane.state is not LaneState.ACTIVE:
            self._activate(lane)
            if lane.first.seniority is not None or lane.first.pressing:
                self._offer_senior(lane)

    def wake_apart(self, app: Application) -> None:
        line = self.by_queue.get(app.queue) if app.queue else None
        for lane in line.apart.get(app, ()) if line else ():
            self.wake(lane)

    def shorten(self, lane: Lane) -> None:
        """Its first ask is expected to end sooner than it was, which matters to earmarks and windows."""
        blocker = self.waits.shorten(lane, self._ends.duration(lane.first))
        if blocker and (blocker in self.waits.held or blocker.before_window):
            self.waits.opened[blocker] = None
            self.waits.turned_away = {}
            if lane in blocker.fronts:
                self._offer_senior(lane)

    def park(self, lane: Lane, blocker: Blocker | None, infeasible: bool, by_count: bool) -> None:
        lane.line.set_state(lane, LaneState.INFEASIBLE if infeasible else LaneState.BLOCKED)
        self.waits.park(lane, blocker, lane.line.head is lane.first or lane.first.pressing, by_count)
        self._changed[lane.line] = None

    def set_head(self, line: Line, ask: Ask, for_room: bool) -> bool:
        """Tells whether that changed anything."""
        was_head, before = line.head is ask, self.heads.rank(ask)
        line.head = ask
        ask.move(Status.HEAD)
        if changed := self.heads.add(ask, for_room):
            self._rerank(min(before, self.heads.rank(ask)), loosened=was_head)
            if self._due(lane := self.lane_of[ask]):
                self._offer_senior(lane)
        return changed

    def demote(self, line: Line) -> None:
        """The line's head is one no more, and loses its promise."""
        if head := line.head:
            self._clear_head(line, head)
            self.promise(head, None)

    def promise(self, ask: Ask, start: float | None) -> None:
        """An ask with a promise is passed by nothing of its own priority."""
        changed = (start is None) != (ask.promise is None)
        ask.promise = start
        if changed and (lane := self.lane_of.get(ask)):
            lane.line.reorder(ask, lane)
            self._changed[lane.line] = None
            if ask.status is Status.HEAD:
                self.heads.add(ask, self.heads.wants_room(ask))

    def take_reranked(self) -> Rank | None:
        """The earliest rank at which a head has come or gone. Earmarks from there on are out of date."""
        rank, self._reranked = self._reranked, None
        return rank

    def loosen(self) -> None:
        """The earmarks may have changed, so what they held back gets another look."""
        waits = self.waits
        held, waits.held, waits.turned_away = waits.held, {}, {}
        for blocker in (*held, waits.anything):
            if blocker.lanes and (not blocker.fronts or waits.cleared(blocker)):
                waits.opened[blocker] = None
                for lane in blocker.fronts:
                    self._offer_senior(lane)

    def keep_time(self) -> None:
        if self.standing.review_due():
            self.heads.outdated.update(dict.fromkeys(self.by_queue))

    def review(self, most: int) -> int:
        """Puts about so many lanes in today's order, and returns how many that was."""
        done = 0
        while self.heads.outdated and done < most:
            if line := self.by_queue.get(self.heads.outdated.popitem()[0]):
                done += 1
                if reorders(line.queue):
                    line.review()
                    done += len(line.by_key)
                if line.head and self.standing.by_share:
                    self.set_head(line, line.head, self.heads.wants_room(line.head))
                self._changed[line] = None
        self.standing.reviewed(done)
        return done

    def _reguess(self) -> None:
        revised, self._ends.predictor.revised = self._ends.predictor.revised, {}
        for (queue, user), sooner in revised.items():
            if queue.policy.order is Discipline.SHORTEST:
                self.standing.guesses_changed()
            # The user's waiting work may now be short enough to backfill.
            for lane in self.lanes(queue) if sooner else ():
                if lane.first.time_limit is None and lane.first.app.routing_pod.user.name == user:
                    self.shorten(lane)

    def absorb(self, changes: Changes) -> None:
        if self._ends.predictor.revised:
            self._reguess()
        if changes.freed or changes.relieved or changes.replan:
            self.waits.note(changes)
            self.loosen()
        for lane in self.waits.disturbed(changes):
            self.wake(lane)
        guaranteed: dict[Queue, None] = {}
        for app in changes.apps:
            if (queue := app.queue) is None:
                continue
            if line := self.by_queue.get(queue):
                if app.own:
                    line.reshare(app)
                self._changed[line] = None
            else:
                self._order.touch(queue)
            if queue.guarantor or queue.by_present_share:
                guaranteed[queue] = None
        for queue in guaranteed:
            self._regrade(queue, relieved=bool(changes.freed))

    def next(self, screen: Screen) -> Lane | None:
        """Heads get freed room first, by rank. Then the queues are served by priority and share."""
        self._mend()
        senior = self._senior(screen) if self._seniors else None
        waits = self.waits
        if senior is None and (waits.opened or waits.freed or (waits.deferred and not self._order.next())):
            self._release(screen)
            self._mend()
            senior = self._senior(screen)
        queue = self._order.next()
        lane = self.by_queue[queue].next() if queue else None
        if senior and not (lane and self.heads.rank(lane.first) < self._seniors[0][0]):
            heappop(self._seniors)
            if senior.state is not LaneState.ACTIVE:
                self._activate(senior)
            return senior
        return lane

    def tidy(self) -> None:
        """Lets go of the lanes and lines that have gone, for one who never asks for the `next`."""
        self._mend()
        self._order.next()
        self._seniors = sorted(entry for entry in self._seniors if entry[2].asks)
        for line in self.by_queue.values():
            line.tidy()

    def dismantle(self) -> Iterator[None]:
        """It is used no more. Its circles of references are cut, and its asks freed, in small steps."""
        while self.lane_of:
            self.lane_of.popitem()[1].asks = []
            yield
        while self.asks:
            self.asks.popitem()
            yield
        while self.by_queue:
            self.by_queue.popitem()[1].dismantle()
            yield
        del self._order

    def _release(self, screen: Screen) -> None:
        """Wakes the lanes that may be able to go. Of thousands of sizes, a few at a time, in order."""
        waits = self.waits
        wakes = self._wakes = 2 * self._wakes if waits.deferred else _FEW_WAKES
        blockers = waits.take_opened()
        if len(blockers) > wakes:
            # What turns the smallest away turns away most.
            self._passable(min(blockers, key=attrgetter("bulk")), screen)
            blockers = sorted(filterfalse(waits.outdone, blockers), key=lambda b: next(iter(b.lanes)).order)
        for blocker in blockers:
            if blocker.kind and wakes <= 0:
                waits.deferred[blocker] = None
            elif self._passable(blocker, screen):
                wakes -= 1
                for parked in list(blocker.lanes):
                    self.wake(parked)

    def _link(self, ask: Ask) -> None:
        line = self.by_queue.get(ask.queue)
        if line is None:
            line = self.by_queue[ask.queue] = Line(ask.queue, self.standing)
        ask.next_pod, ask.series = ask.is_next_pod(), self._series(ask)
        lane = self.lane_of[ask] = line.add(ask, self._rules)
        if len(lane.asks) == 1:
            self.wake(lane)
            if ask.ignores_earmarks:
                self.running[lane] = None
        self._changed[line] = None

    def _series(self, ask: Ask) -> str:
        """Most series are never seen again, and a lane for each would be costly."""
        series, shortest = ask.app.routing_pod.series, ask.queue.policy.order is Discipline.SHORTEST
        if series and ask.time_limit is None and not shortest:
            return series if self._ends.predictor.guess(ask.app).basis is Basis.SERIES else ""
        return series if shortest else ""

    def _unlink(self, ask: Ask) -> None:
        if (lane := self.lane_of.get(ask)) is None:
            return
        line, was_first = lane.line, lane.first is ask
        if line.head is ask:
            self._clear_head(line, ask)
        del self.lane_of[ask]
        line.remove(ask, lane)
        if not lane.asks:
            self.waits.unpark(lane)
            self.running.pop(lane, None)
        elif was_first and lane.state is LaneState.ACTIVE:
            if lane.first.kind.urgent:
                self._offer_senior(lane)
        elif was_first and (
            lane.state is LaneState.INFEASIBLE or ask.queue.may_claim or lane not in self.waits.blocker_of
        ):
            self.wake(lane)
        elif was_first and lane.first.app.routing_pod.series != ask.app.routing_pod.series:
            self.shorten(lane)
        self._changed[line] = None

    def _activate(self, lane: Lane) -> None:
        line = lane.line
        self.waits.unpark(lane)
        line.set_state(lane, LaneState.ACTIVE)
        line.offer(lane, 0 if line.queue.policy.order is Discipline.SKIP else self._ends.duration(lane.first))
        self._changed[line] = None

    def _clear_head(self, line: Line, head: Ask) -> None:
        self._rerank(self.heads.rank(head), loosened=True)
        self.heads.remove(head)
        head.move(Status.QUEUED)
        line.head = None

    def _regrade(self, queue: Queue, relieved: bool) -> None:
        """A queue's use decides whether it is within its guarantee: how it ranks, and if it may preempt."""
        sharing = self.heads.sharing(queue.guarantor) if queue.guarantor else ()
        queues = [queue, *(head.queue for head in sharing)]
        for line in filter(None, map(self.by_queue.get, dict.fromkeys(queues))):
            if line.head:
                self.set_head(line, line.head, self.heads.wants_room(line.head))
            firsts = islice(line.by_key.values(), _FEW_WAKES)
            for lane in [*line.infeasible, *filter(None, [line.front]), *firsts] if relieved else ():
                ask = lane.first
                if ask.preempts_at <= self._ends.now and covered(self._nodes, ask):
                    self.wake(lane)

    def _due(self, lane: Lane) -> bool:
        return lane.state is LaneState.ACTIVE or self.waits.blocker_of.get(lane) in self.waits.opened

    def _senior(self, screen: Screen) -> Lane | None:
        while self._seniors:
            rank, _, lane = self._seniors[0]
            ask, blocker = lane.first, self.waits.blocker_of.get(lane)
            opened = blocker if blocker in self.waits.opened else None
            if opened and not self._passable(opened, screen if self.heads.beyond_the_first(rank) else None):
                del self.waits.opened[opened]
            if self._due(lane) and (ask.pressing or lane is lane.line.front) and rank == self.heads.rank(ask):
                return lane
            heappop(self._seniors)
            if lane.line.head is ask and self.waits.blocker_of.get(lane) in self.waits.opened:
                # It has lost its place or its rank, and the screen would turn it away for its own earmark.
                self.wake(lane)
                self._mend()
        return None

    def _passable(self, blocker: Blocker, screen: Screen | None) -> bool:
        waits = self.waits
        if screen and waits.outdone(blocker):
            return False
        if not waits.cleared(blocker):
            waits.turn_away(blocker)
            return False
        ask = next(iter(blocker.lanes)).first
        found = on_behalf(ask.app.key, screen, ask, blocker.shortest) if screen and blocker.kind else None
        if found:
            waits.turn_away(blocker, found)
        return not found

    def _offer_senior(self, lane: Lane) -> None:
        heappush(self._seniors, (self.heads.rank(lane.first), next(self._serial), lane))

    def _mend(self) -> None:
        while self._changed:
            line, _ = self._changed.popitem()
            if (front := line.front) and front.first is not line.head:
                self.wake(front)
            if not line.by_key and self.by_queue.get(line.queue) is line:
                del self.by_queue[line.queue]
            self._order.touch(line.queue)

    def _bid(self, queue: Queue) -> Bid | None:
        line = self.by_queue.get(queue)
        lane = line and line.next()
        return (lane.first.priority, lane.line.pods, lane.first.app.arrival) if lane else None

    def _rerank(self, rank: Rank, loosened: bool) -> None:
        self._reranked = rank if self._reranked is None else min(self._reranked, rank)
        if loosened:
            self.loosen()
