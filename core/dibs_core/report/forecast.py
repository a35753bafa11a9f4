"""When waiting work starts: a promise for one head at most, and estimates for the others."""

from contextlib import suppress
from dataclasses import dataclass

from dibs_core.backlog.line import LaneState, Line
from dibs_core.cluster.meter import GaveUp
from dibs_core.model.ask import Ask
from dibs_core.planning.earmarks.backfill import Earmark
from dibs_core.planning.earmarks.earliest import earliest
from dibs_core.planning.earmarks.plan import Plan, search_steps
from dibs_core.planning.world import World
from dibs_core.report import phrases
from dibs_core.words import listing

DEPTH = 12
"""How many asks of each line can get an estimate on real nodes."""


@dataclass(frozen=True, slots=True)
class Start:
    time: float
    promised: bool
    text: str
    """As in "starts by 14:32 UTC, when ml/etl-7 ends". An estimate says what it rests on."""
    rough: bool = False
    """Whether it comes from sums of room alone."""


class Forecast:
    def __init__(self, world: World, plan: Plan) -> None:
        self._world = world
        self._plan = plan
        self._marks: dict[Ask, Earmark | None] = {}
        self._firsts: dict[Line, list[Ask]] = {}

    def start(self, ask: Ask) -> Start | None:
        mark = self._earmark(ask)
        if mark is None or (mark.rough and mark.start <= self._world.now):
            return None
        world = self._world
        last = mark.awaited[-1] if mark.awaited else None
        whose = (last.app or last.task) if last else None
        when = f", when {whose} ends" if last and whose and world.ends.expected(last) == mark.start else ""
        if mark.reopened:
            reserved = any(w.queue and w.end == mark.start for w in world.windows.get(mark.reopened, ()))
            when = f", when the {'reservation' if reserved else 'maintenance'} of {mark.reopened.name} ends"
        if mark.promised:
            waits = any(world.rules.needs_preparing(traits, False) for traits in ask.sample_traits())
            verb = "gets its room" if waits else "starts"
            return Start(mark.start, True, f"{verb} by {phrases.clock(mark.start, world.now)}{when}")
        guessed = [str(a.app) for a in reversed(mark.awaited) if a.app and not world.ends.is_bound(a)]
        if mark.rough:
            basis = "a rough count of room"
        elif guessed:
            basis = f"a guess at the run time of {listing(list(dict.fromkeys(guessed)), 2)}"
        elif ask in world.backlog.heads and not mark.places:
            basis = "nodes being free when the quota is"
        else:
            basis = "how the work ahead of it goes"
        time = phrases.clock(mark.start, world.now)
        return Start(mark.start, False, f"estimated to start about {time}{when} (this rests on {basis})")

    def _earmark(self, ask: Ask) -> Earmark | None:
        lane = self._world.backlog.lane_of.get(ask)
        if lane is None or lane.state is LaneState.INFEASIBLE:
            return None
        line = lane.line
        if line.head is ask:
            return self._plan.earmark(ask)
        if line not in self._firsts:
            self._firsts[line] = line.first_asks(DEPTH)
        firsts = self._firsts[line]
        if ask in firsts and ask not in self._marks:
            before = [mark for other in firsts[: firsts.index(ask)] if (mark := self._earmark(other))]
            ahead = list(dict.fromkeys([*self._plan.ahead_of(ask), *before]))
            world = self._world
            if not world.credit.allows(world.now):
                return None
            self._marks[ask] = None
            with world.paying(), suppress(GaveUp), world.meter.at_most(search_steps(ask)):
                self._marks[ask] = earliest(world, ask, ahead)
        return self._marks.get(ask)
