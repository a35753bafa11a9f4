"""All waiting lines together: which ask is tried next."""

from heapq import heappop, heappush
from itertools import count

from dibs_core.books import Changes
from dibs_core.placement.nodes import Nodes
from dibs_core.planning.ends import Ends
from dibs_core.planning.heads import Heads, Standing
from dibs_core.queues.order import Bid, QueueOrder, within_guarantee
from dibs_core.queues.policy import Order as Discipline
from dibs_core.queues.tree import Queue
from dibs_core.work.ask import Ask
from dibs_core.work.line import Lane, Line
from dibs_core.work.waits import Blocker, Waits


class Lines:
    """Every line's front is its head, or else awake. So whatever is tried behind it meets an earmark."""

    def __init__(self, root: Queue, nodes: Nodes, ends: Ends) -> None:
        self.by_queue: dict[Queue, Line] = {}
        self.waits = Waits(nodes)
        self.heads = Heads()
        self.reranked: Standing | None = None
        """The earliest rank at which a head has come or gone. Earmarks from there on are out of date."""
        self.exempt: dict[Lane, None] = {}
        """The lanes of applications that already run."""
        self._ends = ends
        self._order = QueueOrder(root, nodes.capacity, self._bid)
        self._changed: dict[Line, None] = {}
        self._seniors: list[tuple[Standing, int, Lane]] = []
        self._serial = count()

    def add(self, ask: Ask) -> None:
        line = self.by_queue.get(ask.queue)
        if line is None:
            line = self.by_queue[ask.queue] = Line(ask.queue)
        lane = line.add(ask)
        if len(lane.asks) == 1:
            self.wake(lane)
            if ask.exempt:
                self.exempt[lane] = None
        self._changed[line] = None

    def remove(self, ask: Ask) -> None:
        if (lane := ask.lane) is None:
            return
        line, was_first = lane.line, lane.first is ask
        if line.head is ask:
            self.depose(line)
        line.remove(ask, lane)
        if not lane.asks:
            self._sleep(lane)
            self.waits.unpark(lane)
            self.exempt.pop(lane, None)
        elif was_first and not lane.awake and (lane.aside or ask.queue.guarantor):
            self.wake(lane)
        elif was_first and lane.awake and lane.first.urgent:
            self._offer_senior(lane)
        self._changed[line] = None

    def wake(self, lane: Lane) -> None:
        if lane.asks and not lane.awake:
            self._rouse(lane)
            if lane.first.urgent or lane.first.preempting or lane.first.seniority is not None:
                self._offer_senior(lane)

    def _rouse(self, lane: Lane) -> None:
        line, ask = lane.line, lane.first
        self.waits.unpark(lane)
        line.set_aside(lane, False)
        lane.awake = True
        line.awake += 1
        line.offer(lane, 0 if line.queue.policy.order is Discipline.SKIP else self._ends.duration(ask))
        self._changed[line] = None

    def park(self, lane: Lane, blocker: Blocker | None, aside: bool) -> None:
        line = lane.line
        self._sleep(lane)
        line.set_aside(lane, aside)
        self.waits.park(lane, blocker, line.head is lane.first or lane.first.urgent or lane.first.preempting)
        self._changed[line] = None

    def appoint(self, line: Line, ask: Ask, for_room: bool) -> bool:
        """Tells whether that changed anything."""
        was_head, before = line.head is ask, self.heads.standing(ask)
        line.head = ask
        if changed := self.heads.appoint(ask, for_room):
            self._rerank(min(before, self.heads.standing(ask)), loosened=was_head)
            if ask.lane and (ask.lane.awake or ask.lane.blocker in self.waits.opened):
                self._offer_senior(ask.lane)
        return changed

    def depose(self, line: Line) -> None:
        if line.head:
            self._rerank(self.heads.standing(line.head), loosened=True)
            self.heads.depose(line.head)
            line.head = None

    def promise(self, ask: Ask, start: float | None) -> None:
        """An ask with a promise is passed by nothing of its own priority."""
        changed = (start is None) != (ask.promise is None)
        ask.promise = start
        if changed and ask.lane:
            line = ask.lane.line
            line.reorder(ask, ask.lane)
            self._changed[line] = None
            if line.head is ask:
                self.heads.appoint(ask, self.heads.wants_room(ask))

    def _open(self, blocker: Blocker) -> None:
        if blocker.lanes and blocker.cleared():
            self.waits.opened[blocker] = None
            for lane in blocker.fronts:
                self._offer_senior(lane)

    def loosen(self) -> None:
        """The earmarks may have changed, so what they held back gets another look."""
        held, self.waits.held = self.waits.held, {}
        for blocker in (*held, self.waits.anything):
            self._open(blocker)

    def absorb(self, changes: Changes) -> None:
        if changes.freed or changes.relieved or changes.replan:
            self.waits.held.update(dict.fromkeys(self.waits.unblocked(changes)))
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
            if queue.guarantor:
                guaranteed[queue] = None
        for queue in guaranteed:
            self._regrade(queue, relieved=bool(changes.freed))

    def _regrade(self, queue: Queue, relieved: bool) -> None:
        """A queue's use decides whether it is within its guarantee: how it ranks, and if it may preempt."""
        assert queue.guarantor
        queues = [queue, *(head.queue for head in self.heads.sharing(queue.guarantor))]
        for line in filter(None, map(self.by_queue.get, dict.fromkeys(queues))):
            if line.head:
                self.appoint(line, line.head, self.heads.wants_room(line.head))
            for lane in [*line.aside, *filter(None, [line.front])] if relieved else ():
                ask = lane.first
                if ask.preempt_at <= self._ends.now and within_guarantee(queue.guarantor, ask.total):
                    self.wake(lane)

    def next(self) -> Lane | None:
        """Heads get freed room first, by rank. Then the queues are served by priority and share."""
        self._mend()
        senior = self._senior() if self._seniors else None
        if senior is None and self.waits.opened:
            blockers, self.waits.opened = self.waits.opened, {}
            for blocker in blockers:
                for parked in list(blocker.lanes) if self._passable(blocker, screened=True) else ():
                    self.wake(parked)
            self._mend()
            senior = self._senior()
        queue = self._order.next()
        lane = self.by_queue[queue].next() if queue else None
        if senior and not (lane and self.heads.standing(lane.first) < self._seniors[0][0]):
            heappop(self._seniors)
            if not senior.awake:
                self._rouse(senior)
            return senior
        return lane

    def _senior(self) -> Lane | None:
        while self._seniors:
            standing, _, lane = self._seniors[0]
            ask, blocker = lane.first, lane.blocker
            opened = blocker in self.waits.opened
            if opened and blocker and not self._passable(blocker, self.heads.beyond_the_first(standing)):
                del self.waits.opened[blocker]
            due = lane.awake or blocker in self.waits.opened
            leads = ask.urgent or ask.preempting or lane is lane.line.front
            if due and leads and standing == self.heads.standing(ask):
                return lane
            heappop(self._seniors)
        return None

    def _passable(self, blocker: Blocker, screened: bool) -> bool:
        if not (blocker.lanes and blocker.cleared()):
            return False
        if (
            screened
            and blocker.screen
            and not blocker.screen(next(iter(blocker.lanes)).first, blocker.shortest)
        ):
            self.waits.held[blocker] = None
            return False
        return True

    def _offer_senior(self, lane: Lane) -> None:
        heappush(self._seniors, (self.heads.standing(lane.first), next(self._serial), lane))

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

    def _sleep(self, lane: Lane) -> None:
        if lane.awake:
            lane.awake = False
            lane.line.awake -= 1

    def _rerank(self, standing: Standing, loosened: bool) -> None:
        self.reranked = standing if self.reranked is None else min(self.reranked, standing)
        if loosened:
            self.loosen()
