"""What later work may use: it must leave every earlier earmark whole, or end before that one starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

from dibs_core.cluster.node import Node
from dibs_core.model.application import Allocation
from dibs_core.model.ask import Ask, Places
from dibs_core.model.choices import ANYWHERE, Choice
from dibs_core.placement.trial import Trial
from dibs_core.planning.nominations import Nominations
from dibs_core.planning.world import World
from dibs_core.queues.quota import APPLICATIONS, ONE_APPLICATION, Account
from dibs_core.records import Window
from dibs_core.resources import NOTHING, Resources, Tally


@dataclass(slots=True, eq=False)
class Earmark:
    """The quota and the places that an ask will use from `start` to `end`."""

    ask: Ask
    start: float
    end: float
    places: dict[Node, Tally] = field(default_factory=dict)
    staying: dict[Account, Tally] = field(default_factory=dict)
    """What each of its quotas will still be using at the start."""
    spare: Tally | None = None
    """What all nodes will have free at the start, beyond its `minResources`."""
    awaited: list[Allocation] = field(default_factory=list)
    """What must leave first, the last to do so last."""
    found: Places = field(default_factory=list)
    charge: Resources = NOTHING
    reopened: Node | None = None
    """One of its nodes, if it starts when the maintenance there ends."""
    bounded: bool = False
    promisable: bool = False
    promised: bool = False
    rough: bool = False
    joining: bool = False
    """It keeps nodes that have just joined for a gang that needs more."""


class BackfillFilter:
    """Keeps a trial off earmarks, nominations and maintenance, for work that would begin at `start`."""

    def __init__(
        self,
        world: World,
        ask: Ask,
        earmarks: Sequence[Earmark],
        choice: Choice = ANYWHERE,
        reserved: bool = True,
    ) -> None:
        self._choice = choice
        self._world = world
        self._ends = world.ends
        self._reserved = world.nominations if reserved else Nominations()
        self._rules = world.rules
        self._ask = ask
        self._earmarks = earmarks
        self._clashes: dict[Ask, bool] = {}
        self.start = world.now
        limit = world.ends.time_limit(ask)
        self.duration = world.ends.duration(ask) if limit is None else limit
        self.stay = ask.members_limit if limit is None and ask.members_limit else self.duration
        """The run time that windows go by."""
        self._bounded = limit is not None
        self.delay = 0.0
        """How much later than `start` it may begin, as when victims have to leave."""
        # As with a cordon: maintenance may need the node's own daemons.
        self._windows = world.windows if world.windows and not ask.pod.daemon else {}
        self.obstacle: Earmark | None = None
        """The last earmark that left too little."""

    def trial(self) -> Trial:
        limited = self._earmarks or self._reserved.places or self._windows
        trial = Trial(self._world.nodes, self.room if limited else None, self._choice)
        if self._choice.spans:
            trial.affords = lambda more: self.within_quota(self._choice.charge(self._ask) + more)
        return trial

    def within_quota(self, charge: Resources) -> bool:
        return self._ask.app.within_quota(charge) and self.allows_quota(charge)

    def leaves_room(self) -> bool:
        """By counting, for an ask of one shape."""
        (shape, lacking), trial = self._choice.counts(self._ask)[0], self.trial()
        spare = trial.nodes.count(shape) - lacking if lacking > 1 else inf
        for node in trial.nodes.fitting(shape):
            copies = trial.copies(shape, node)
            lacking, spare = lacking - copies, spare - (shape.size.copies(node.free) - copies)
            if lacking <= 0 or spare < 0:
                break
        return lacking <= 0

    def still_leaves(self, mark: Earmark) -> bool:
        """Whether the places that were found for the ask earlier will still be free by their time."""
        self.start = mark.start
        for node, wanted in mark.places.items():
            gone = [a for a in self._world.ledger.on_node(node) if self._ends.expected(a) <= mark.start]
            for room in (_left(node, gone, []), self.room(node)):
                if room is not None and any(room.get(name, 0) < amount for name, amount in wanted.items()):
                    return False
        return True

    def window_at(self, node: Node) -> Window | None:
        """The maintenance that keeps the ask off the node."""
        window = self._windows.get(node)
        return window if window and window.bars(self.start, self.delay + self.stay) else None

    def room(self, node: Node) -> Mapping[str, int] | None:
        if self._windows and self.window_at(node):
            return NOTHING
        here = [mark for mark in self._earmarks if node in mark.places and mark.end > self.start]
        kept = self._reserved.places.get(node)
        self._world.meter.steps += 2 + (6 + node.allocations) * len(here)
        if not (here or kept):
            return None
        rooms = []
        if kept and any(map(self._clashes_with, self._reserved.asks[node])):
            return NOTHING
        if kept:
            leaving = (a for a in self._world.ledger.on_node(node) if a.leaving)
            rooms.append(_left(node, list(filter(self._reserved.awaits, leaving)), [kept]))
        for mark in here:
            if not self._overlaps(mark):
                continue
            time, ends = max(self.start, mark.start), self._ends
            gone = [
                a
                for a in self._world.ledger.on_node(node)
                if ends.expected(a) <= time and (ends.is_bound(a) or not mark.promised)
            ]
            taken = [other.places[node] for other in here if other.start <= time < other.end]
            room = Tally() if self._clashes_with(mark.ask) else _left(node, gone, taken)
            if self.obstacle is not mark and not (
                self.obstacle and all(s.size.fits(room) for s, _ in self._ask.counts)
            ):
                self.obstacle = mark
            rooms.append(room)
        if len(rooms) < 2:
            return rooms[0] if rooms else None
        return {name: min(room.get(name, 0) for room in rooms) for name in rooms[0]}

    def allows_quota(self, charge: Resources) -> bool:
        for mark in self._earmarks:
            spare = mark.spare if mark.spare and mark.end > self.start and self._overlaps(mark) else None
            if spare and any(charge.get(name, 0) > max(0, left) for name, left in spare.items()):
                self.obstacle = mark
                return False
        for account in self._ask.app.limited:
            kept = self._reserved.quota.get(account)
            if kept and not account.allows(charge + Resources(kept), account.used):
                return False
            here = [mark for mark in self._earmarks if account in mark.staying and mark.end > self.start]
            for mark in here:
                # With further pods waiting, an application may count as running long after this one ends.
                long_running = charge if self._overlaps(mark) else NOTHING
                if APPLICATIONS in charge and len(self._ask.app.tasks) > self._ask.size:
                    long_running |= ONE_APPLICATION
                used = Tally(mark.staying[account] if mark.start > self.start else account.used)
                for other in here:
                    if other.start <= max(self.start, mark.start) < other.end:
                        used.add(other.charge)
                # What the head does not ask for cannot delay it.
                shared = Resources(
                    {name: amount for name, amount in long_running.pairs if name in mark.charge}
                )
                if not account.allows(shared, used):
                    self.obstacle = mark
                    return False
        return True

    def _overlaps(self, mark: Earmark) -> bool:
        """A promise rests on bounds alone, so a guess does not get work past it."""
        return (self.start + self.duration if self._bounded or not mark.promised else inf) > mark.start

    def _clashes_with(self, other: Ask) -> bool:
        if other not in self._clashes:
            self._clashes[other] = (other.stateful or self._ask.stateful) and any(
                self._rules.interacts(theirs, ours)
                for theirs in other.sample_traits()
                for ours in self._ask.sample_traits()
            )
        return self._clashes[other]


def open_trial(world: World, ask: Ask, choice: Choice) -> Trial:
    """One that minds neither earmarks nor nominations."""
    if choice.spans or world.windows:
        return BackfillFilter(world, ask, (), choice, reserved=False).trial()
    return Trial(world.nodes, None, choice)


def _left(node: Node, gone: list[Allocation], taken: list[Tally]) -> Tally:
    room = Tally(node.free)
    for allocation in gone:
        if not allocation.vacated:
            room.add(allocation.shape.size)
    for tally in taken:
        for name, amount in tally.items():
            room[name] = room.get(name, 0) - amount
    return room
