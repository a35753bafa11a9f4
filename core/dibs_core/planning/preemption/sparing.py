"""Giving back the victims that a plan can do without."""

from collections.abc import Iterable
from functools import partial

from dibs_core.model.ask import Places
from dibs_core.placement.packing import repack
from dibs_core.planning.preemption.goal import Goal
from dibs_core.planning.preemption.victims import Victim, VictimSet

_REPACKED_PLACES = 10_000
"""Up to so many victims times members, the ask is packed anew for each victim, to see if it can be spared."""


def spare_the_needless(
    goal: Goal, victims: VictimSet, order: Iterable[Victim], places: Places, steps: int
) -> Places:
    """Returns the ask's places, which may have changed for a victim's sake."""
    trial = goal.trial
    thorough = len(victims.taken) * len(places) <= _REPACKED_PLACES
    last_step = trial.meter.steps + (steps if thorough else 0)
    used = {node for _, node in places}
    gangs = {victim.app for victim in victims.taken if not victim.task}
    for victim in order:
        if victim.task and victim.app in gangs:
            # A pod beyond a gang's minimum cannot stay when its gang goes.
            continue
        rooms, steps_left = victims.taken[victim].rooms, last_step - trial.meter.steps
        for room in rooms:
            trial.restore(room)
        elsewhere = used.isdisjoint(room.node for room in rooms)
        found = _places_beside(goal, places, elsewhere, steps_left)
        if found is None:
            for room in rooms:
                trial.vacate(room)
            continue
        victims.spare(victim)
        gangs.discard(victim.app)
        if found is not places:
            places, used = found, {node for _, node in found}
    return places


def _places_beside(goal: Goal, places: Places, elsewhere: bool, steps: int) -> Places | None:
    """With a victim back in the trial: the same places if they still do, or else others."""
    trial = goal.trial
    untouched = elsewhere and not (goal.ask.stateful or trial.affords)
    if goal.within_quota() and (untouched or trial.attempt(steps, partial(repack, trial, places))):
        return places
    return trial.attempt(steps, goal.places) if steps > 0 else None
