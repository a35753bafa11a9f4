"""Giving back the victims that a plan can do without, the gravest loss first."""

from collections.abc import Collection, Iterable
from functools import partial

from dibs_core.model.ask import Places
from dibs_core.placement.packing import repack
from dibs_core.planning.earmarks.earliest import tallies
from dibs_core.planning.preemption.goal import Goal
from dibs_core.planning.preemption.victims import Victim, VictimSet
from dibs_core.resources import Resources

_REPACKED_PLACES = 10_000
"""Up to so many victims times members, the ask is packed anew for each victim, to see if it can be spared."""
_STEPS_PER_PLACE = 150


def spare_the_needless(goal: Goal, victims: VictimSet, places: Places, steps: int) -> Places:
    """Returns the ask's places, which may have changed for a victim's sake."""
    if len(victims.taken) * len(places) > _REPACKED_PLACES:
        _spare_by_counting(goal, victims, victims.taken, places)
        return places
    last_step = goal.trial.meter.steps + steps
    order, wholes = _gravest_first(victims, victims.taken), victims.wholes()
    for at, victim in enumerate(order):
        if goal.trial.meter.steps >= last_step:
            _spare_by_counting(goal, victims, order[at:], places)
            break
        if victim.task and victim.app in wholes:
            continue
        mark = goal.trial.mark()
        for room in victims.taken[victim].rooms:
            goal.trial.restore(room)
        if found := _places_beside(goal, places, last_step - goal.trial.meter.steps):
            victims.spare(victim)
            wholes.discard(victim.app)
            places = found
        else:
            goal.trial.rollback(mark)
    return places


def _gravest_first(victims: VictimSet, some: Iterable[Victim]) -> list[Victim]:
    """The pods of an application that goes whole come last, since they can stay only if it does."""
    wholes = victims.wholes()
    order = sorted(some, key=lambda victim: victims.taken[victim].loss)[::-1]
    return sorted(order, key=lambda victim: victim.task is not None and victim.app in wholes)


def _places_beside(goal: Goal, places: Places, steps: int) -> Places | None:
    """With a victim back in the trial: the same places if they still do, or else others."""
    return places if _still_do(goal, places) else goal.trial.attempt(steps, goal.places)


def _still_do(goal: Goal, places: Places) -> bool:
    steps = _STEPS_PER_PLACE * (100 + len(places))
    return goal.within_quota() and bool(goal.trial.attempt(steps, partial(repack, goal.trial, places)))


def _spare_by_counting(goal: Goal, victims: VictimSet, some: Collection[Victim], places: Places) -> None:
    """If a rule wants some of them gone, those are most likely on the nodes of the places."""
    if not _spare_together(goal, victims, some, places):
        used = {node for _, node in places}
        elsewhere = [v for v in some if used.isdisjoint(room.node for room in victims.taken[v].rooms)]
        _spare_together(goal, victims, elsewhere, places)


def _spare_together(goal: Goal, victims: VictimSet, some: Collection[Victim], places: Places) -> bool:
    """Those that fit beside the places as they are. Tells whether the rules, asked once for all, agree."""
    trial, spared = goal.trial, []
    taken = tallies(places)
    slack = {node: goal.room(node) for node in taken}
    for node, left in slack.items():
        left.subtract(Resources(taken[node]))
    trial.meter.count(2 * len(places) + len(some))

    def may_stay(victim: Victim) -> bool:
        for room in victims.taken[victim].rooms:
            if room.node in slack and not room.shape.size.fits(slack[room.node]):
                return False
        return True

    wholes = victims.wholes()
    start = trial.mark()
    for victim in _gravest_first(victims, filter(may_stay, some)):
        if (victim.task and victim.app in wholes) or not may_stay(victim):
            continue
        beside = [room for room in victims.taken[victim].rooms if room.node in slack]
        mark = trial.mark()
        for room in victims.taken[victim].rooms:
            trial.restore(room)
        for room in beside:
            slack[room.node].subtract(room.shape.size)
        if goal.within_quota() and all(slack[r.node][name] >= 0 for r in beside for name in r.shape.size):
            spared.append(victim)
            wholes.discard(victim.app)
        else:
            trial.rollback(mark)
            for room in beside:
                slack[room.node].add(room.shape.size)
    if spared and (goal.ruled() or trial.affords) and not _still_do(goal, places):
        trial.rollback(start)
        return False
    for victim in spared:
        victims.spare(victim)
    return True
