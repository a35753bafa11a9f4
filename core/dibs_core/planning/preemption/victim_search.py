"""Finding the victims that make room for an ask, and none that it can do without."""

from collections.abc import Callable, Generator, Iterator, Sequence
from enum import IntEnum, auto
from functools import partial
from itertools import chain
from math import inf
from operator import itemgetter
from typing import NamedTuple

from dibs_core.cluster.meter import GaveUp
from dibs_core.cluster.node import Node
from dibs_core.decisions import Ground
from dibs_core.ledger.ends import USUAL_GRACE
from dibs_core.model.application import Allocation
from dibs_core.model.ask import Ask, Places
from dibs_core.placement.count import FitCount
from dibs_core.planning.earmarks.backfill import BackfillFilter
from dibs_core.planning.earmarks.plan import Plan, search_steps
from dibs_core.planning.preemption.candidates import Candidates, Listing
from dibs_core.planning.preemption.goal import Goal, is_local
from dibs_core.planning.preemption.grounds import Entitlement
from dibs_core.planning.preemption.harm import Appraiser, Breach, Price
from dibs_core.planning.preemption.leaving import SOON, Borrowing, gone_by, is_coming
from dibs_core.planning.preemption.padding import padded
from dibs_core.planning.preemption.second_thoughts import SecondThoughts
from dibs_core.planning.preemption.selection import Field, Selection
from dibs_core.planning.preemption.sparing import spare_the_needless
from dibs_core.planning.preemption.victims import Taken, Terms, Victim, terms
from dibs_core.planning.preemption.ways import Way, ways
from dibs_core.planning.world import World
from dibs_core.queues.tree import Queue

_STEPS = 20_000
"""For each way of choosing victims."""
_STEPS_PER_MEMBER = 150
_REFINING = 2 * _STEPS
"""A search that has a plan begins no further way after so many steps."""


class Purpose(NamedTuple):
    breach: Breach
    useful_steps: int
    """Steps that have made room are not counted, up to so many: a large gang needs many victims."""
    doublings: int
    """How often packings get twice the steps after a search has given up."""
    steps_per_turn: float
    packings: int
    """How many may fail in any case, however large the gang."""


TO_EVICT = Purpose(Breach.SLOW, 5_000_000, 1, 3 * _STEPS, 3)
TO_EXPLAIN = Purpose(Breach.PROTECTED, 2 * _STEPS, 0, inf, 0)


class Found(NamedTuple):
    entitlement: Entitlement
    places: Places
    victims: dict[Victim, Taken]
    leaving: list[Allocation]
    breach: Breach

    @property
    def protected(self) -> bool:
        return any(taken.protections for taken in self.victims.values())

    @property
    def premature(self) -> bool:
        """Whether it waits for a pod that is slow to leave, and has nobody to evict who takes as long."""
        slow = (taken.loss.breach is Breach.SLOW for taken in self.victims.values())
        return self.breach is Breach.SLOW and not any(slow)


class Miss(IntEnum):
    NOBODY = auto()
    """No queue has work that the entitlement could be about."""
    IN_VAIN = auto()
    GAVE_UP = auto()
    LISTING = auto()
    """The running work is not all listed yet. The next search goes on with that."""


def find_victims(
    world: World,
    plan: Plan,
    candidates: Candidates,
    ask: Ask,
    entitlements: Sequence[Entitlement],
    purpose: Purpose,
    time: float,
) -> "Found | Miss | Search":
    """For the first entitlement with a plan as of that time. Only if none has, a slow or protected one.

    A search that is not done within its turn is returned, to be resumed.
    """
    began, miss, fallbacks = world.meter.steps, Miss.NOBODY, list[Found]()
    first = ask.attempts.searches_given_up % len(entitlements)
    for entitlement in (*entitlements[first:], *entitlements[:first]):
        if world.meter.steps > began + 3 * _STEPS:
            miss = Miss.GAVE_UP
            break
        # Room that is taken for priority is not owed to the ask, so it must not delay earlier heads.
        # Nor is any room beside the reserved nodes.
        ahead = plan.ahead_of(ask) if entitlement.ground in (Ground.PRIORITY, Ground.RESERVATION) else ()
        if claim := entitlement.claim:
            ahead = [mark for mark in plan.ahead_of(ask) if not claim.passes(world, ask, mark.ask)]
        backfill = BackfillFilter(world, ask, ahead, entitlement.choice)
        backfill.delay = time - world.now + USUAL_GRACE
        goal = Goal(world, padded(world, ask), entitlement, backfill, time)
        found = Search(goal, purpose, alone=len(entitlements) == 1).begin(candidates)
        if isinstance(found, Found) and found.breach >= Breach.SLOW:
            fallbacks.append(found)
        elif isinstance(found, Miss) and found is not Miss.LISTING:
            miss = max(miss, found)
        else:
            return found
    return min(fallbacks, key=lambda found: found.breach) if fallbacks else miss


_TermsOf = Callable[[Goal, Listing, Borrowing, Breach], dict[Queue, Terms]]


class _Paused(Exception):
    """The turn is over, and the way can go on from where it is."""


class Search:
    """For one entitlement. A trial cannot outlast a turn, so each turn first vacates the victims so far."""

    def __init__(self, goal: Goal, purpose: Purpose, alone: bool) -> None:
        """`alone` tells that the ask has no other entitlement."""
        self.goal, self._purpose, self._alone = goal, purpose, alone
        self._world, self._ask, self._trial = goal.world, goal.ask, goal.trial
        self._effort = 1 << min(goal.ask.attempts.searches_given_up, purpose.doublings)
        self._fruitless = 2 * _STEPS * self._effort + purpose.packings * _STEPS_PER_MEMBER * goal.ask.size
        """The steps that are left for packings that fail. Beyond them, each way ends at its first."""
        self._useful_steps = purpose.useful_steps
        self._nodes: frozenset[Node] | None = None
        self._breach = Breach.NONE
        self._leaving: list[Allocation] = []
        self._borrowing = Borrowing(())
        self._selection: Selection | None = None
        self._mark = 0
        """Of the trial with no victims."""
        self._began = self._turn_began = self._world.meter.steps
        self._turns: Iterator[Found | Miss | None] = iter(())

    def begin(self, candidates: Candidates, terms: _TermsOf = terms) -> "Found | Miss | Search":
        goal, ask, world = self.goal, self._ask, self._world
        # Work on any node may be in the way of a rule, or fill a quota.
        self._nodes = goal.suited() if is_local(world, ask) and goal.within_quota() else None
        reservation = goal.entitlement.reservation
        listing = candidates.on(world, frozenset(world.reserved[reservation]) if reservation else self._nodes)
        if not listing.extend(world, 2 * _STEPS):
            return Miss.LISTING
        leaves = terms(goal, listing, Borrowing(world.ends.leaving), self._purpose.breach)
        # Room that is being freed anyway comes by itself, unless it is kept for a borrower.
        owed = goal.entitlement.ground in (Ground.GUARANTEE, Ground.FAIR_SHARE)
        if not (leaves or (owed and self._coming(inf))):
            return Miss.NOBODY
        if ask.size > 1 and not FitCount.enough_when_empty(self._trial, ask):
            return Miss.IN_VAIN
        self._began = world.meter.steps
        self._turns = self._with_least_harm(Field(listing, leaves, Appraiser(world)))
        return self._turn()

    def resume(self) -> "Found | Miss | Search":
        found = self._turn()
        # The next search begins with another entitlement.
        return Miss.GAVE_UP if isinstance(found, Miss) and not self._alone else found

    def _turn(self) -> "Found | Miss | Search":
        with self._trial:
            self._trial.step_out(self._ask)
            self._vacate_leaving()
            if self._selection:
                self._selection.resume(self._borrowing)
            self._turn_began = self._world.meter.steps
            found = next(self._turns)
        if found is None:
            return self
        # The generator refers to the search, and circles of references wait for a full garbage collection.
        self._turns = iter(())
        return found

    def _coming(self, within: float) -> list[Allocation]:
        world, nodes = self._world, self._nodes
        near = (room for room in world.ends.leaving if nodes is None or room.node in nodes)
        return [r for r in near if is_coming(world, r) and gone_by(world, r) <= self.goal.time + within]

    def _vacate_leaving(self) -> None:
        self._leaving = self._coming(inf if self._breach >= Breach.SLOW else SOON)
        self._trial.vacate_all(self._leaving)
        self._borrowing = Borrowing(room for room in self._world.ends.leaving if not room.vacated)
        self._mark = self._trial.mark()

    def _with_least_harm(self, field: Field) -> Iterator[Found | Miss | None]:
        """Tries one breach, and then the next that could bring more room. Yields None to end a turn."""
        miss, breaches = Miss.IN_VAIN, {Breach.NONE}
        if any(gone_by(self._world, room) > self.goal.time + SOON for room in self._world.ends.leaving):
            breaches.add(Breach.SLOW)
        for self._breach in Breach:
            if self._breach not in breaches or self._breach > self._purpose.breach:
                continue
            if self._breach >= Breach.SLOW:
                self._vacate_leaving()
            places = None
            if self._breach in (Breach.NONE, Breach.SLOW):
                places = self._trial.attempt(search_steps(self._ask), self.goal.places)
            if places:
                yield Found(self.goal.entitlement, places, {}, self._leaving, self._breach)
            elif field.terms:
                found = yield from self._by_every_way(field, miss, breaches)
                if isinstance(found, Found):
                    yield found
                else:
                    miss = found
        yield miss

    def _by_every_way(
        self, field: Field, miss: Miss, breaches: set[Breach]
    ) -> Generator[None, None, Found | Miss]:
        """The cheapest plan. Adds the breaches of those that it passed over."""
        plans, again = list[tuple[Price, Found]](), SecondThoughts()
        for way in chain(ways(self.goal), again.ways()):
            if (plans or way.barred) and self._world.meter.steps > self._began + _REFINING:
                break
            if (plans and not way.refines) or (miss is Miss.GAVE_UP and not way.local):
                continue
            selection = Selection(self.goal, field, self._borrowing, self._breach, self._useful_steps)
            selection.barred = way.barred
            places = yield from self._follow(way, selection, may_pause=not plans)
            if places:
                places = spare_the_needless(self.goal, selection.victims, places, 2 * _STEPS)
                victims = selection.victims.chosen()
                found = Found(self.goal.entitlement, places, victims, self._leaving, self._breach)
                if not plans and self._world.meter.steps > self._began + _REFINING:
                    return found
                price = selection.victims.price(self.goal.places_of_use())
                plans.append((price, found))
                again.succeeded(way, price, victims)
            elif places is not None:
                again.failed(way, selection.victims.taken)
            elif way.thorough or self._fruitless < 0:
                miss = Miss.GAVE_UP
            again.failed(way, selection.in_vain)
            breaches |= selection.passed_over
            self._useful_steps = selection.useful_steps
            self._trial.rollback(self._mark)
        return min(plans, key=itemgetter(0))[1] if plans else miss

    def _follow(
        self, way: Way, selection: Selection, may_pause: bool
    ) -> Generator[None, None, Places | None]:
        """Takes victims until the ask fits. Empty if it never does, and None if the way gives up."""
        moves = self._moves(way, selection)
        while True:
            try:
                return self._trial.attempt(_STEPS + 60 * self._ask.size, partial(self._go_on, moves))
            except _Paused:
                if not may_pause:
                    return None
            selection.victims.pause()
            self._selection = selection
            yield None
            self._selection = None

    def _go_on(self, moves: Iterator[Places | int]) -> Places:
        meter, most = self._world.meter, self._purpose.steps_per_turn
        for move in moves:
            if not isinstance(move, int):
                return move
            if meter.steps + move > self._turn_began + most:
                raise _Paused
        return []

    def _moves(self, way: Way, selection: Selection) -> Iterator[Places | int]:
        """Ends with the places, if there are any. Before that, how many steps it is about to take."""
        count, size, failures = selection.count, self._ask.size, 0
        packing = _STEPS_PER_MEMBER * size
        for _ in way.follow(selection):
            if not (count.enough and self.goal.within_quota() and count.worth_packing()):
                yield 0
                continue
            yield packing
            steps, before = _STEPS // 4 * self._effort + packing, self._fruitless
            if places := self._pack(selection, steps):
                yield places
            # Few long packings may fail, and victims that prove needless are spared later.
            failures += 1
            long = before - self._fruitless > steps // 2
            count.rest_for((max(1, size // 8) if long else size // 16) << min(failures, 20))
        if count.enough and selection.victims.taken:
            yield packing
            last_steps = packing + (search_steps(self._ask) if self._fruitless > 0 else 0)
            yield self._pack(selection, last_steps) or []

    def _pack(self, selection: Selection, steps: int) -> Places | None:
        trial, began = self._trial, self._trial.meter.steps
        # Nodes that have room, and that a rule refuses, could use up the steps before the victims' turn.
        among = selection.freed_first() if self.goal.ruled() else None
        places = trial.attempt(steps, partial(self.goal.places, among))
        if not places:
            self._fruitless -= trial.meter.steps - began
            if self._fruitless < 0:
                raise GaveUp
        return places
