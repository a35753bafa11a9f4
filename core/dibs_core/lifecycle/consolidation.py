"""Moving pods so that waiting work fits. The room is kept for the work and for every moved pod."""

from collections.abc import Callable
from functools import partial

from dibs_core.decisions import Ground, Notice
from dibs_core.lifecycle import berths, eviction, preemption
from dibs_core.lifecycle.context import Context
from dibs_core.model.ask import Ask
from dibs_core.planning.credit import VICTIM_PAUSE_PER_STEP
from dibs_core.planning.earmarks.plan import Plan
from dibs_core.planning.preemption.moves import (
    TO_MOVE,
    Moves,
    find_moves,
    fragmented,
    may_move,
    meets_movable_pods,
    starts_soon,
    with_berths,
)
from dibs_core.planning.preemption.victim_search import Miss, Search
from dibs_core.planning.verdict import Cause, Verdict
from dibs_core.words import counted, listing

_RETRY, _LONGEST_RETRY = 15.0, 300.0


def consider(
    ctx: Context, plan: Plan, searches: preemption.Searches, ask: Ask, verdict: Verdict, may_search: bool
) -> bool:
    """Called whenever an ask has had to wait, before it may preempt. Tells whether it has searched."""
    world, now, attempts = ctx.world, ctx.now, ask.attempts
    if not may_move(world, ask) or all(each.cause is not Cause.ROOM for each in (verdict, *verdict.others)):
        return False
    searched = False
    if now >= ask.moves_at:
        # Room that is freed in pieces wakes no one, so the ask comes back by itself.
        attempts.look_for_moves(now + min(_LONGEST_RETRY, max(_RETRY, (now - ask.since) / 10)))
        choices = fragmented(world, ask, verdict)
        if choices and not meets_movable_pods(world, searches.candidates, ask):
            ctx.agenda.timers.at(now + _LONGEST_RETRY, ask)
            return False
        if choices and (searches.paused or not may_search):
            attempts.look_for_moves(now)
            searches.put_off(ask)
        elif choices and not starts_soon(world, plan, ask):
            searched = True
            searches.begin()
            find = partial(find_moves, world, plan, searches.candidates, ask, choices, TO_MOVE)
            _search(ctx, searches, ask, find)
    preemption.come_back(ctx, ask, ask.moves_at)
    return searched


def resume(ctx: Context, searches: preemption.Searches, search: Search) -> None:
    """Gives the paused search another turn."""
    goal, searches.paused = search.goal, None
    if goal.stands():
        _search(ctx, searches, goal.ask, lambda: with_berths(goal, search.resume()))
        preemption.come_back(ctx, goal.ask, goal.ask.moves_at)


def _search(
    ctx: Context, searches: preemption.Searches, ask: Ask, find: Callable[[], Moves | Miss | Search]
) -> None:
    world, attempts = ctx.world, ask.attempts
    reading = world.credit.unpaid(world.meter)
    found = find()
    searches.steps += world.credit.settle(ctx.now, world.meter, reading)
    if isinstance(found, Search):
        searches.paused = found
    elif isinstance(found, Moves):
        _move(ctx, ask, found)
    elif found is Miss.LISTING:
        attempts.look_for_moves(ctx.now)
        searches.put_off(ask, first=True)
    else:
        attempts.victims_missed(attempts.no_victims, gave_up=found is Miss.GAVE_UP)
        attempts.look_for_moves(max(attempts.next_move, ctx.now + searches.steps * VICTIM_PAUSE_PER_STEP))


def _move(ctx: Context, ask: Ask, moves: Moves) -> None:
    victims = moves.found.victims
    preemption.keep_room(ctx, ask, moves.found)
    berths.keep(ctx, moves.berths)
    names = listing(list(dict.fromkeys(str(victim.app) for victim in victims)), 8)
    message = f"Moving {counted(len(victims), 'pod')} of {names} to other nodes, to gather the free room."
    ask.app.tell(ctx.now, message)
    ctx.outbox.append(Notice(ask.pod, "Consolidating", message))
    told = f"Moved so that {ask.app} fits. Room is kept for the new pod on another node."
    eviction.evict(ctx, [victim.tasks for victim in victims], Ground.CONSOLIDATION.value, told)
