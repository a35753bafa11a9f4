"""A rough start for all that waits: the lines are played forward on sums of room, with no nodes.

The fronts of the lines are played with backfill. Behind them, the work ahead is divided by the room.
"""

from collections import Counter, deque
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from heapq import heapify, heappop, heappush
from itertools import count, islice
from math import inf
from operator import attrgetter
from typing import NamedTuple

from dibs_core.backlog.line import Lane, LaneState, Line
from dibs_core.cluster.node import Node
from dibs_core.history.runs import Basis
from dibs_core.model.application import Allocation, Application
from dibs_core.model.ask import Ask
from dibs_core.model.choices import choices
from dibs_core.planning.earmarks.earliest import could_hold
from dibs_core.planning.world import World
from dibs_core.queues.policy import Discipline
from dibs_core.queues.quota import APPLICATIONS
from dibs_core.report import phrases
from dibs_core.report.forecast import Start

_MOST_PLAYED, _LEAST_OF_A_LINE = 300, 2
_MOST_RUNNING = 3000
_MOST_SELECTORS = 8
_MOST_EARMARKS = 4
_STEPS = 40_000
_WORTH_KEEPING = 2000
"""Pods that run or wait. With so many, a playout serves for some seconds after the facts have changed."""
_FRESH = 10.0

Meter = tuple[Hashable, str]
"""A resource of all nodes, of those that a selector admits, or of a quota."""
Amounts = Mapping[Meter, int]
_ALL_NODES = object()


class _End(NamedTuple):
    expected: float
    serial: int
    latest: float
    """The end that earmarks go by."""
    amounts: Amounts


@dataclass(slots=True, eq=False)
class _Work:
    ask: Ask
    amounts: Amounts
    seconds: float
    limit: float


@dataclass(slots=True)
class _Earmark:
    start: float
    spare: dict[Meter, int]


class Playouts:
    """Keeps a costly playout from one question to the next."""

    def __init__(self) -> None:
        self._kept: Playout | None = None

    def of(self, world: World) -> "Playout":
        if self._kept and abs(world.now - self._kept.began) < _FRESH:
            return self._kept
        playout = Playout(world)
        self._kept = playout if playout.size > _WORTH_KEEPING else None
        return playout


class Playout:
    def __init__(self, world: World) -> None:
        self._world, self.began = world, world.now
        self._serial = count()
        self._free: dict[Meter, int] = {}
        self._most: dict[Meter, int] = {}
        """What is free once all finite work has left."""
        self._selected: dict[Hashable, frozenset[Node]] = {}
        self._summed: dict[Hashable, tuple[Counter[str], Counter[str]]] = {}
        self._by_lane: dict[Lane, Amounts] = {}
        self._starts: dict[Ask, float] = {}
        self._places: dict[Line, dict[Ask, int]] = {}
        heads = world.backlog.heads
        lines = [line for line in world.backlog.by_queue.values() if line.front]
        lines.sort(key=lambda line: heads.rank(line.firsts(1)[0].first))
        depth = max(_LEAST_OF_A_LINE, _MOST_PLAYED // max(1, len(lines)))
        self._hopes: dict[Lane, bool] = {}
        fronts = {line: list(filter(self._has_hope, line.first_asks(depth))) for line in lines}
        self._fronts = {line: list(map(self._work, asks)) for line, asks in fronts.items() if asks}
        self._ends = self._running()
        self.size = len(world.backlog.lane_of) + len(self._ends)
        self._running_area = _area((end.amounts, end.expected - self.began) for end in self._ends)
        self._each = {line: _mean_area(front) for line, front in self._fronts.items()}
        self._lengths = {line: sum(len(lane.asks) for lane in line.by_key.values()) for line in lines}
        self._reached = self._play()

    def start(self, ask: Ask, now: float) -> Start | None:
        lane = self._world.backlog.lane_of.get(ask)
        if lane is None or lane.state is LaneState.INFEASIBLE or not self._has_hope(ask):
            return None
        time = self._starts[ask] if ask in self._starts else self._behind_the_front(ask, lane.line)
        if time == inf:
            return None
        time = max(time, now)
        how = "a count of the work ahead; the wait is often half or twice that"
        if ask not in self._starts:
            how = "the average of the work ahead; the wait may be several times shorter or longer"
        return Start(
            time, False, f"estimated to start roughly {phrases.clock(time, now)} (by {how})", rough=True
        )

    def _has_hope(self, ask: Ask) -> bool:
        """Work that no wait would start stays in the line's order until it comes to the front."""
        world, lane = self._world, self._world.backlog.lane_of[ask]
        if lane not in self._hopes:
            self._hopes[lane] = any(could_hold(world, ask, choice) for choice in choices(world.nodes, ask))
        return self._hopes[lane]

    def _work(self, ask: Ask) -> _Work:
        lane, limit = self._world.backlog.lane_of[ask], self._world.ends.duration(ask)
        if lane not in self._by_lane:
            self._by_lane[lane] = self._demand(ask)
        return _Work(
            ask, self._by_lane[lane], min(limit, self._guess(ask.app)) if ask.finite else limit, limit
        )

    def _guess(self, app: Application) -> float:
        """Deadlines are mostly far too long, but without earlier runs they are all there is."""
        guess = self._world.ends.predictor.guess(app)
        return inf if guess.basis is Basis.NONE else guess.longest

    def _demand(self, ask: Ask) -> Amounts:
        options = choices(self._world.nodes, ask)
        settled = options[0] if len(options) == 1 else None
        amounts: Counter[Meter] = Counter()
        for shape, number in settled.counts(ask) if settled else ask.counts:
            suited = self._narrowed(shape.selector)
            for name, amount in shape.size.pairs:
                for scope in (_ALL_NODES, shape.selector) if suited else (_ALL_NODES,):
                    amounts[scope, name] += amount * number
                    if (scope, name) not in self._free:
                        free, most = self._rooms(scope)
                        self._free[scope, name], self._most[scope, name] = free[name], most[name]
        for account in ask.limited:
            for name, amount in (settled.charge(ask) if settled else ask.charge).pairs:
                if (limit := account.limit.get(name)) is not None:
                    amounts[account, name] = amount
                    self._free[account, name] = limit - account.used.get(name, 0)
                    self._most[account, name] = limit - account.long_running.get(name, 0)
        return amounts

    def _rooms(self, scope: Hashable) -> tuple[Counter[str], Counter[str]]:
        """What its nodes have free, now and once all finite work has left."""
        if scope not in self._summed:
            among = list(self._world.nodes) if scope is _ALL_NODES else self._selected[scope]
            self._summed[scope] = _sum(n.free for n in among), _sum(n.free_after_finite for n in among)
        return self._summed[scope]

    def _narrowed(self, selector: Hashable) -> frozenset[Node]:
        """Its nodes, or none if they are not counted apart."""
        if selector not in self._selected and len(self._selected) < _MOST_SELECTORS:
            nodes = self._world.nodes
            suited = nodes.eligible.nodes(selector)
            self._selected[selector] = frozenset(suited if len(suited) < len(nodes.by_name) else ())
        return self._selected.get(selector, frozenset())

    def _running(self) -> list[_End]:
        """The last one frees all that the others do not account for."""
        together: dict[tuple[float, float], Counter[Meter]] = {}
        for latest, _, held in islice(self._world.ends.upcoming(), _MOST_RUNNING):
            if latest < inf:
                self._count(held, together.setdefault((self._expected(held, latest), latest), Counter()))
        self._close(together)
        rest = Counter({meter: most - self._free[meter] for meter, most in self._most.items()})
        for amounts in together.values():
            rest.subtract(amounts)
        if together and (rest := +rest):
            last = max(latest for _, latest in together)
            together.setdefault((last, last), Counter()).update(rest)
        ends = [_End(times[0], next(self._serial), times[1], amounts) for times, amounts in together.items()]
        heapify(ends)
        return ends

    def _expected(self, held: Allocation, latest: float) -> float:
        guessed = held.since + self._guess(held.app) if held.app else inf
        return min(guessed, latest) if guessed > self.began else (self.began + latest) / 2

    def _count(self, held: Allocation, amounts: Counter[Meter]) -> None:
        for scope in self._scopes(held.node):
            for name, amount in held.shape.size.pairs:
                if (scope, name) in self._free:
                    amounts[scope, name] += amount
        for account in held.limited:
            for name, amount in held.charge.pairs:
                if (account, name) in self._free:
                    amounts[account, name] += amount
            if (
                (account, APPLICATIONS) in self._free
                and held.app
                and held is next(iter(held.app.allocations))
            ):
                amounts[account, APPLICATIONS] += 1

    def _scopes(self, node: Node) -> list[Hashable]:
        return [_ALL_NODES, *(selector for selector, nodes in self._selected.items() if node in nodes)]

    def _close(self, together: dict[tuple[float, float], Counter[Meter]]) -> None:
        """What is free under maintenance comes back at its end."""
        for node, windows in self._world.windows.items():
            if end := next((w.end for w in windows if not w.queue and w.covers(self.began)), None):
                amounts = together.setdefault((end, end), Counter())
                for meter in ((scope, name) for scope in self._scopes(node) for name in node.free):
                    if meter in self._free:
                        self._free[meter] -= node.free[meter[1]]
                        amounts[meter] += node.free[meter[1]]

    def _play(self) -> float:
        """Returns how far it has come. Nothing starts before the first end, or it would not be waiting."""
        lines = [deque(front) for front in self._fronts.values()]
        passing = [
            work for line in lines for work in line if work.ask.queue.policy.order is not Discipline.STRICT
        ]
        passing.sort(key=attrgetter("limit"))
        now, steps = self.began, 0
        while self._ends and self._ends[0].expected < inf and lines:
            if steps > _STEPS:
                return now
            now = self._ends[0].expected
            while self._ends and self._ends[0].expected <= now:
                for meter, amount in heappop(self._ends).amounts.items():
                    self._free[meter] += amount
            marks: list[_Earmark] = []
            lines = self._serve(lines, marks, now)
            passing = [work for work in passing if not self._try(work, marks, now)]
            steps += len(passing) + len(lines) + 2 * len(marks) * len(self._ends)
        for line in lines:
            self._starts |= {work.ask: inf for work in line if work.ask not in self._starts}
        return now

    def _serve(self, lines: list[deque[_Work]], marks: list[_Earmark], now: float) -> list[deque[_Work]]:
        """The heads take turns. Returns the lines in their next order."""
        turns, blocked = deque(sorted(lines, key=lambda line: -line[0].ask.priority)), []
        while turns:
            line = turns.popleft()
            if not self._try(line[0], marks, now):
                blocked.append(line)
                if len(marks) < _MOST_EARMARKS and line[0].ask.queue.policy.order is not Discipline.SKIP:
                    marks += self._earmark(line[0])
                continue
            line.popleft()
            if line:
                turns.append(line)
        return blocked

    def _try(self, work: _Work, marks: list[_Earmark], now: float) -> bool:
        """Tells whether it has started, now or earlier."""
        if work.ask in self._starts:
            return True
        if not _fits(work.amounts, self._free):
            return False
        met = [mark.spare for mark in marks if now + work.limit > mark.start]
        if not all(_fits(work.amounts, spare) for spare in met):
            return False
        for room in (self._free, *met):
            for meter in work.amounts.keys() & room.keys():
                room[meter] -= work.amounts[meter]
        self._starts[work.ask] = now
        heappush(self._ends, _End(now + work.seconds, next(self._serial), now + work.limit, work.amounts))
        return True

    def _earmark(self, head: _Work) -> list[_Earmark]:
        spare = {meter: self._free[meter] - amount for meter, amount in head.amounts.items()}
        for end in sorted(self._ends, key=attrgetter("latest")):
            for meter in spare:
                spare[meter] += end.amounts.get(meter, 0)
            if min(spare.values()) >= 0:
                return [_Earmark(end.latest, spare)]
        return []

    def _behind_the_front(self, ask: Ask, line: Line) -> float:
        """Each other line is taken to get as much as this one meanwhile, if it has so much waiting."""
        if line not in self._each or any(
            self._starts.get(work.ask) == inf for work in self._fronts[line][-1:]
        ):
            return inf
        if line not in self._places:
            self._places[line] = dict(zip(line.asks(), count()))
        place, seconds = self._places[line].get(ask, self._lengths[line]), 0.0
        for meter, each in self._each[line].items():
            ahead = each * place
            served = sum(
                min(ahead, own.get(meter, 0) * self._lengths[other]) for other, own in self._each.items()
            )
            seconds = max(seconds, (self._running_area.get(meter, 0) + served) / max(1, self._most[meter]))
        return max(self._reached, self.began + seconds)


def _sum(rooms: Iterable[Mapping[str, int]]) -> Counter[str]:
    """Most nodes have one of a few amounts free."""
    total: Counter[str] = Counter()
    for room, nodes in Counter(tuple(room.items()) for room in rooms).items():
        total.update({name: amount * nodes for name, amount in room})
    return total


def _fits(amounts: Amounts, room: Mapping[Meter, int]) -> bool:
    return all(amount <= room.get(meter, amount) for meter, amount in amounts.items())


def _area(parts: Iterable[tuple[Amounts, float]]) -> dict[Meter, float]:
    """In resource-seconds."""
    area: dict[Meter, float] = {}
    for amounts, seconds in parts:
        for meter, amount in amounts.items():
            area[meter] = area.get(meter, 0) + amount * seconds
    return area


def _mean_area(front: list[_Work]) -> dict[Meter, float]:
    return _area((work.amounts, work.seconds / len(front)) for work in front)
