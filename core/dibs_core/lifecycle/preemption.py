"""Evicting for a guarantee or for priority. The whole ask is planned in one trial, or nobody is evicted."""

from dibs_core.decisions import Notice
from dibs_core.lifecycle import asks, eviction
from dibs_core.lifecycle.context import Context
from dibs_core.model.ask import Ask
from dibs_core.model.choices import covered
from dibs_core.planning.credit import VICTIM_PAUSE_PER_STEP
from dibs_core.planning.earmarks.plan import Plan
from dibs_core.planning.preemption.candidates import Candidates
from dibs_core.planning.preemption.grounds import Entitlement, Ground, entitlements, may_preempt
from dibs_core.planning.preemption.victim_search import TO_EVICT, Found, Miss, find_victims
from dibs_core.planning.verdict import Cause, Verdict
from dibs_core.words import counted, listing

_RETRY = 15.0
_LONGEST_RETRY = 300.0
"""For the many that wait with nothing of lower priority running."""
_REFUSED_PAUSE = 300.0
_PROMPT_RETRIES = 8


def consider(
    ctx: Context, plan: Plan, candidates: Candidates, ask: Ask, verdict: Verdict, may_search: bool
) -> bool:
    """Called whenever an ask has had to wait. Tells whether it has searched for victims."""
    world, searched = ctx.world, False
    if ask.nominated:
        _watch(ctx, ask)
        return False
    if not (may_preempt(ask) and world.tree.config.preemption and ask.pod.preempts):
        return False
    if ctx.now >= ask.preempts_at:
        grounds = [entitlement for entitlement in entitlements(world, ask, verdict) if not entitlement.behind]
        if searched := bool(grounds) and may_search:
            _search(ctx, plan, candidates, ask, grounds)
        elif grounds:
            ask.attempts.put_off(world.credit.next_slot(ctx.now))
        elif verdict.cause in (Cause.ROOM, Cause.EARMARK) and covered(world.nodes, ask):
            # What keeps it from its entitlement can end without any room being freed.
            ask.attempts.search_again(ctx.now + _RETRY)
        else:
            return False
    ctx.agenda.timers.at(ask.preempts_at, ask)
    return searched


def _search(ctx: Context, plan: Plan, candidates: Candidates, ask: Ask, grounds: list[Entitlement]) -> None:
    world, now, attempts = ctx.world, ctx.now, ask.attempts
    reading = world.credit.unpaid(world.meter)
    found = find_victims(world, plan, candidates, ask, grounds, TO_EVICT, now)
    steps = world.credit.settle(now, world.meter, reading)
    if isinstance(found, Found):
        _preempt(ctx, ask, found)
        attempts.victims_found()
        attempts.search_again(now + _RETRY)
        return
    attempts.victims_missed(none_exist=found in (Miss.NOBODY, Miss.IN_VAIN), gave_up=found is Miss.GAVE_UP)
    if found is Miss.LISTING or (found is Miss.GAVE_UP and attempts.searches_given_up <= _PROMPT_RETRIES):
        # One that was cut short goes on soon, unless that has happened often.
        attempts.put_off(world.credit.next_slot(now))
    elif found is Miss.NOBODY and grounds[0].ground is Ground.PRIORITY:
        attempts.search_again(now + min(_LONGEST_RETRY, max(_RETRY, (now - ask.since) / 10)))
    else:
        attempts.search_again(now + max(_RETRY, steps * VICTIM_PAUSE_PER_STEP))


def _watch(ctx: Context, ask: Ask) -> None:
    """A preemptor that has not got its room when the victims are gone, or stuck, plans again."""
    nominations, on_node = ctx.world.nominations, ctx.ledger.on_node
    own = nominations.by_ask[ask]
    # Preemptors on one node share what is freed there, so its own victims' room may have gone to another.
    beside = (a for _, node in own.places for a in on_node(node) if a in nominations.awaited)
    awaited = [a for a in own.awaited if a in on_node(a.node)] or list(beside)
    if awaited and all(ctx.world.ends.on_its_way(allocation) for allocation in awaited):
        ctx.agenda.timers.at(ctx.now + _RETRY, ask)
    else:
        asks.end_nomination(ctx, ask)


def _preempt(ctx: Context, ask: Ask, found: Found) -> None:
    entitlement, places, victims, leaving = found
    nodes, limited = {node for _, node in places}, set(ask.app.limited)
    awaited = [
        *(room for victim in victims for room in victim.rooms),
        *(a for a in leaving if a.node in nodes or (a.app and not limited.isdisjoint(a.app.limited))),
    ]
    asks.nominate(ctx, ask, places, awaited or leaving)
    if not victims:
        return
    if (ask.app.gang and ask.app.gang.refusal) or any(task.refusal for task in ask.members):
        # It will probably be refused again, and its victims come back. Only a try can tell.
        ask.app.preempts_from = ctx.now + max(_REFUSED_PAUSE, ctx.now - ask.since)
    ask.app.reclaimed |= any(taken.contested for taken in victims.values())
    names = listing(list(dict.fromkeys(str(victim.app) for victim in victims)), 8)
    pods = counted(sum(len(victim.tasks) for victim in victims), "pod")
    if entitlement.ground is Ground.GUARANTEE:
        message = f"Evicting {pods} of {names} to give {ask.queue.path} its guarantee."
        told = f"Preempted by {ask.app}, to give queue {ask.queue.path} its guarantee."
    else:
        message = f"Evicting {pods} of {names}, of lower priority."
        whom = ask.app.mention(f"{ask.app} of queue {ask.queue.path}")
        told = f"Preempted by {whom}, which has a higher priority ({ask.priority})."
    ask.app.tell(ctx.now, message)
    ctx.outbox.append(Notice(ask.pod, "Preempting", message))
    eviction.evict(ctx, [victim.tasks for victim in victims], entitlement.ground.value, told)
