"""What later work may use: it must leave every earlier earmark whole, or end before that one starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from math import inf

from dibs_core.cluster.node import Node
from dibs_core.ledger.ends import Ends
from dibs_core.model.application import Allocation, Application
from dibs_core.model.ask import Ask, Places
from dibs_core.model.choices import ANYWHERE, Choice
from dibs_core.placement.trial import Trial
from dibs_core.planning.nominations import Nominations
from dibs_core.planning.nominees import left_beside, lowest_priority
from dibs_core.planning.world import World
from dibs_core.queues.quota import APPLICATIONS, ONE_APPLICATION, Account
from dibs_core.records import Shape, Window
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
    """One of its nodes, if it starts when a window there ends."""
    bounded: bool = False
    promisable: bool = False
    promised: bool = False
    rough: bool = False
    joining: bool = False
    """It keeps nodes that have just joined for a gang that needs more."""
    closes: float = inf
    """Finite if work that passed it has pushed its start too far. Then backfill must end by this time."""
    round_began: float = inf
    """Finite once its leeway is over."""
    counts_before: float = inf
    """It does not count on the end of work that began later."""
    beside: dict[Node, tuple[int, float, Tally]] = field(default_factory=dict)
    """What it leaves of a node at its start. That holds for one revision, until the first end there."""
    _filled: dict[Shape, set[Node]] = field(default_factory=dict)
    _controllers: dict[Application | None, set[str | None]] = field(default_factory=dict)

    @property
    def overdue(self) -> bool:
        return self.round_began < inf

    @property
    def gap_ends(self) -> float:
        """By when backfill must end."""
        return min(self.start, self.closes)

    def counts_on(self, held: Allocation, ends: Ends) -> bool:
        return held.since < self.counts_before and (not self.promised or ends.is_bound(held))

    def waits_for(self, ask: Ask) -> bool:
        """Whether it waits for pods, from before this round, that may not end without the ask."""
        for held in () if self._controllers else self.awaited:
            controllers = self._controllers.setdefault(held.app, set())
            if held.app and held.since < self.round_began:
                controllers.add((held.task.pod if held.task else held.app.first_pod).controller)
        independent = {ask.pod.controller} & ask.app.worked_through
        return not self._controllers.get(ask.app, set()) <= independent

    def fills(self, shape: Shape) -> set[Node]:
        """Its nodes that are too small for one more pod of that shape, whatever else leaves them."""
        if shape not in self._filled:
            self._filled[shape] = {
                node
                for node, taken in self.places.items()
                for name, amount in shape.size.pairs
                if node.spec and taken.get(name, 0) + amount > node.spec.allocatable.get(name, 0)
            }
        return self._filled[shape]


class BackfillFilter:
    """Keeps a trial off earmarks, nominations and windows, for work that would begin at `start`."""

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
        self.nominees = world.nominees.by_node if reserved else {}
        self._priority = lowest_priority(ask) if self.nominees else 0
        self._rules = world.rules
        self._ask = ask
        self.earmarks = earmarks
        self._clashes: dict[Ask, bool] = {}
        self.start = world.now
        limit = world.ends.time_limit(ask)
        self.duration = world.ends.duration(ask) if limit is None else limit
        self.stay = ask.members_limit if limit is None and ask.members_limit else self.duration
        """The run time that windows go by."""
        self.bounded = limit is not None
        self.delay = 0.0
        """How much later than `start` it may begin, as when victims have to leave."""
        # As with a cordon: maintenance may need the node's own daemons.
        self._windows = world.windows if world.windows and not ask.pod.daemon else {}
        self._holds = bool(world.reserved and world.reservations_of(ask.queue))
        self.confined = False
        """Whether it may use only the nodes that are reserved for it."""
        self.obstacle: Earmark | None = None
        """The last earmark that left too little."""

    def trial(self) -> Trial:
        limited = self.earmarks or self._reserved.places or self._windows or self.nominees
        trial = Trial(self._world.nodes, self.room if limited else None, self._choice)
        if self._choice.spans:
            trial.affords = lambda more: self.within_quota(self._choice.charge(self._ask) + more)
        return trial

    def within_quota(self, charge: Resources) -> bool:
        return self._ask.within_quota(charge) and self.allows_quota(charge)

    def places_left(self, most: float = inf) -> int:
        """For an ask of one shape, by counting. It stops once it has found so many."""
        shape, found = self._choice.counts(self._ask)[0][0], 0
        copies = shape.size.copies
        filled = [(mark, mark.fills(shape)) for mark in self.earmarks if self.meets(mark)]
        for node in self._world.nodes.fits.fitting(shape):
            self._world.meter.steps += 1
            for mark, nodes in filled:
                if node in nodes and not (self._holds and self._reservation_at(node)):
                    self.obstacle = mark
                    break
            else:
                free, room = copies(node.free), self.room(node)
                if (found := found + (free if room is None else copies(room, free))) >= most:
                    break
        return found

    def shortest_alike(self) -> float:
        """The shortest run that the same earmarks are in the way of, give or take a second."""
        starts = (mark.gap_ends for mark in self.earmarks if self._overlaps(mark))
        return min(self.duration, max(0, max(starts, default=self.start) - self.start + 1))

    def still_leaves(self, mark: Earmark) -> bool:
        """Whether the places that were found for the ask earlier will still be free by their time."""
        self.start = mark.start
        self._world.meter.steps += 2 * len(mark.places)
        shared = [other.places for other in self.earmarks if self.meets(other)]
        contested = mark.places.keys() & chain(self._reserved.places, self._windows, *shared)
        for node, wanted in mark.places.items():
            beside = self._beside(mark, node)
            if node.name in self.nominees:
                beside = left_beside(self._world.nominees.against(self._priority, node), beside)
            room = self._beside_own(node) if node in contested else None
            for name, amount in wanted.items():
                if beside[name] < 0 or (room is not None and room.get(name, 0) < amount):
                    return False
        return True

    def meets(self, mark: Earmark) -> bool:
        return mark.end > self.start and self._overlaps(mark)

    def window_at(self, node: Node) -> Window | None:
        """The maintenance, or the reservation of another queue, that keeps the ask off the node."""
        for window in self._windows.get(node, ()):
            if window.bars(self.start, self.delay + self.stay) and not window.admits(self._ask.queue.path):
                return window
        return None

    def _reservation_at(self, node: Node) -> Window | None:
        """The one by which the node is its own when it starts."""
        path, windows = self._ask.queue.path, self._windows.get(node, ())
        return next((w for w in windows if w.covers(self.start) and w.admits(path)), None)

    def room(self, node: Node) -> Mapping[str, int] | None:
        room = self._beside_own(node)
        nominees = self._world.nominees.against(self._priority, node) if self.nominees else None
        if not nominees:
            return room
        self._world.meter.steps += 4 * len(nominees)
        ours = self._ask.sample_traits()
        if any(self._rules.interacts(pod.traits, traits) for pod in nominees for traits in ours):
            return NOTHING
        # As for kube-scheduler, its victims count until they have gone.
        now = (
            node.free if room is None else {name: min(n, room.get(name, 0)) for name, n in node.free.items()}
        )
        return left_beside(nominees, now)

    def _beside_own(self, node: Node) -> Mapping[str, int] | None:
        """What dibs itself does not keep of the node, or None if it keeps nothing there."""
        if self._windows and self.window_at(node):
            return NOTHING
        start, least = self.start, None
        here = [mark for mark in self.earmarks if node in mark.places and mark.end > start]
        if self._holds and (own := self._reservation_at(node)):
            # Others have earmarked it for the time after, which must not shorten the reservation.
            here = [mark for mark in here if own.admits(mark.ask.queue.path)]
        elif self.confined:
            return NOTHING
        self._world.meter.steps += 2 + 4 * len(here)
        if kept := self._reserved.places.get(node):
            if any(map(self._clashes_with, self._reserved.asks[node])):
                return NOTHING
            awaited = self._reserved.awaited
            least = _left(
                node, [a for a in self._world.ledger.on_node(node) if a in awaited and a.leaving], kept
            )
        for mark in here:
            if not self._overlaps(mark):
                continue
            room = Tally() if self._clashes_with(mark.ask) else self._beside(mark, node)
            if len(here) > 1:
                time = max(start, mark.start)
                room = _less(
                    room, [m.places[node] for m in here if m is not mark and m.start <= time < m.end]
                )
            if self.obstacle is not mark and not (self.obstacle and self._suffices(room)):
                self.obstacle = mark
            least = room if least is None else Tally({k: min(n, room.get(k, 0)) for k, n in least.items()})
        return least

    def _beside(self, mark: Earmark, node: Node) -> Tally:
        """What the earmark leaves of one of its nodes."""
        ends, usual = self._ends, self.start <= mark.start and not node.tried
        if usual and (known := mark.beside.get(node)) and known[0] == node.revision and ends.now < known[1]:
            return known[2]
        time, here = max(self.start, mark.start), self._world.ledger.on_node(node)
        self._world.meter.steps += 4 + len(here)
        gone = [a for a in here if ends.expected(a) <= time and mark.counts_on(a, ends)]
        room = _left(node, gone, mark.places[node])
        if usual:
            mark.beside[node] = node.revision, min([a.end for a in here], default=inf), room
        return room

    def _suffices(self, room: Tally) -> bool:
        counts = self._ask.counts
        return counts[0][0].size.fits(room) and (
            len(counts) == 1 or all(s.size.fits(room) for s, _ in counts)
        )

    def allows_quota(self, charge: Resources) -> bool:
        if self._reserved.by_ask and not self._reserved.leave_devices(charge, self._rules):
            return False
        for mark in self.earmarks:
            # A clash may reach across a whole zone, so an overdue head lets none start anywhere.
            if mark.overdue and mark.places and self.meets(mark) and self._clashes_with(mark.ask):
                self.obstacle = mark
                return False
            spare = mark.spare if mark.spare and self.meets(mark) else None
            if spare and any(charge.get(name, 0) > max(0, left) for name, left in spare.items()):
                self.obstacle = mark
                return False
        for account in self._ask.limited:
            if kept := self._reserved.quota.get(account):
                contested = Resources({name: kept.get(name, 0) for name in charge})
                if not account.allows(charge + contested, account.used):
                    return False
            here = [mark for mark in self.earmarks if account in mark.staying and mark.end > self.start]
            self._world.meter.steps += len(here) * (10 + len(here))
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
        return (self.start + self.duration if self.bounded or not mark.promised else inf) > mark.gap_ends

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


def _left(node: Node, gone: list[Allocation], taken: Tally) -> Tally:
    room = _less(node.free, [taken])
    for allocation in gone:
        if not allocation.vacated:
            room.add(allocation.shape.size)
    return room


def _less(room: Tally, taken: list[Tally]) -> Tally:
    room = Tally(room)
    for tally in taken:
        for name, amount in tally.items():
            room[name] = room.get(name, 0) - amount
    return room
