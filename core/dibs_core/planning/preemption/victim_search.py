"""Finding the victims that make room for an ask, and none that it can do without."""

from collections.abc import Mapping, Sequence
from enum import IntEnum, auto
from functools import partial
from typing import NamedTuple

from dibs_core.cluster.meter import GaveUp
from dibs_core.ledger.ends import USUAL_GRACE
from dibs_core.model.application import Allocation
from dibs_core.model.ask import Ask, Places
from dibs_core.placement.count import FitCount
from dibs_core.planning.earmarks.backfill import BackfillFilter
from dibs_core.planning.earmarks.plan import Plan, search_steps
from dibs_core.planning.preemption.candidates import Candidates, Listing
from dibs_core.planning.preemption.goal import Goal
from dibs_core.planning.preemption.grounds import Entitlement, Ground
from dibs_core.planning.preemption.sparing import spare_the_needless
from dibs_core.planning.preemption.victims import Harm, Taken, Terms, Victim, terms
from dibs_core.planning.preemption.ways import WAYS, WAYS_BY_NODE, Selection, Way
from dibs_core.planning.world import World
from dibs_core.queues.tree import Queue

_STEPS = 20_000
"""For each way of choosing victims."""
_STEPS_PER_MEMBER = 150


class Purpose(NamedTuple):
    harm: Harm
    useful_steps: int
    """Steps that have made room are not counted, up to so many: a large gang needs many victims."""
    doublings: int
    """How often packings get twice the steps after a search has given up."""


TO_EVICT = Purpose(Harm.STRADDLING, 1_500_000, 1)
TO_EXPLAIN = Purpose(Harm.PROTECTED, 2 * _STEPS, 0)


class Found(NamedTuple):
    entitlement: Entitlement
    places: Places
    victims: dict[Victim, Taken]
    leaving: list[Allocation]

    @property
    def protected(self) -> bool:
        return any(taken.protections for taken in self.victims.values())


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
) -> Found | Miss:
    """For the first entitlement with a plan as of that time. Only if none has, one with protected victims."""
    began, miss, protected = world.meter.steps, Miss.NOBODY, None
    first = ask.attempts.searches_given_up % len(entitlements)
    for entitlement in (*entitlements[first:], *entitlements[:first]):
        if world.meter.steps > began + 3 * _STEPS:
            return protected or Miss.GAVE_UP
        # Room that is taken for priority is not owed to the ask, so it must not delay earlier heads.
        ahead = plan.ahead_of(ask) if entitlement.ground is Ground.PRIORITY else ()
        backfill = BackfillFilter(world, ask, ahead, entitlement.choice)
        backfill.delay = time - world.now + USUAL_GRACE
        found = _Search(Goal(world, ask, entitlement, backfill, time), purpose).run(candidates)
        if found is Miss.LISTING:
            return found
        if isinstance(found, Miss):
            miss = max(miss, found)
        elif found.protected:
            protected = protected or found
        else:
            return found
    return protected or miss


class _Search:
    def __init__(self, goal: Goal, purpose: Purpose) -> None:
        self._goal, self._purpose = goal, purpose
        self._ask, self._trial = goal.ask, goal.trial
        self._effort = 1 << min(goal.ask.attempts.searches_given_up, purpose.doublings)
        self._fruitless = 2 * _STEPS * self._effort
        """The steps that are left for packings that fail. Beyond them, each way ends at its first."""

    def run(self, candidates: Candidates) -> Found | Miss:
        goal, ask, trial = self._goal, self._ask, self._trial
        world, entitlement = goal.world, goal.entitlement
        # Work on any node may be in the way of a stateful rule, or fill a quota.
        nodes = None if ask.stateful or not goal.within_quota() else goal.suited()
        listing = candidates.on(world, nodes)
        if not listing.extend(world, 2 * _STEPS):
            return Miss.LISTING
        near = (held for held in world.ends.leaving if nodes is None or held.node in nodes)
        leaving = list(filter(world.ends.on_its_way, near))
        leaves = terms(world, ask, entitlement, listing, self._purpose.harm)
        # Room that is being freed anyway comes by itself, unless it is kept for a borrower.
        if not (leaves or (entitlement.ground is Ground.GUARANTEE and leaving)):
            return Miss.NOBODY
        if ask.size > 1 and not FitCount.enough_when_empty(trial, ask):
            return Miss.IN_VAIN
        with trial:
            trial.step_out(ask)
            for allocation in leaving:
                trial.vacate(allocation)
            if places := trial.attempt(search_steps(ask), goal.places):
                return Found(entitlement, places, {}, leaving)
            return self._with_least_harm(listing, leaves, leaving) if leaves else Miss.IN_VAIN

    def _with_least_harm(
        self, listing: Listing, leaves: Mapping[Queue, Terms], leaving: list[Allocation]
    ) -> Found | Miss:
        """Tries every way at one harm, and then at the next that any victim would do."""
        trial, miss, harms = self._trial, Miss.IN_VAIN, {Harm.LEAST}
        for harm in Harm:
            if harm not in harms or harm > self._purpose.harm:
                continue
            for way in WAYS:
                if miss is Miss.GAVE_UP and way not in WAYS_BY_NODE:
                    continue
                mark = trial.mark()
                selection = Selection(self._goal, listing, leaves, harm, self._purpose.useful_steps)
                places = trial.attempt(_STEPS + 60 * self._ask.size, partial(self._follow, way, selection))
                if places:
                    return self._found(selection, places, leaving)
                if places is None:
                    miss = Miss.GAVE_UP
                harms |= selection.passed_over
                trial.rollback(mark)
        return miss

    def _follow(self, way: Way, selection: Selection) -> Places:
        """Takes victims until the ask fits. Empty if it never does."""
        count, failures = selection.count, 0
        for _ in way(selection):
            if count.enough and self._goal.within_quota() and count.worth_packing():
                if places := self._pack(_STEPS // 4 * self._effort):
                    return places
                # Each packing of a large gang is costly, and victims that prove needless are spared later.
                failures += 1
                count.rest_for(self._ask.size // 16 << min(failures, 20))
        if not count.enough:
            return []
        return self._pack(search_steps(self._ask) if self._fruitless > 0 else 0) or []

    def _pack(self, steps: int) -> Places | None:
        trial, began = self._trial, self._trial.meter.steps
        places = trial.attempt(steps + _STEPS_PER_MEMBER * self._ask.size, self._goal.places)
        if not places:
            self._fruitless -= trial.meter.steps - began
            if self._fruitless < 0:
                raise GaveUp
        return places

    def _found(self, selection: Selection, places: Places, leaving: list[Allocation]) -> Found:
        victims, order = selection.victims, selection.most_spared_first()
        places = spare_the_needless(self._goal, victims, order, places, 2 * _STEPS)
        return Found(self._goal.entitlement, places, victims.chosen(), leaving)
