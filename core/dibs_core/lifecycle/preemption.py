"""Evicting on one of the grounds. The whole ask is planned in one trial, or nobody is evicted."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from itertools import chain

from dibs_core.decisions import Ground, Notice
from dibs_core.lifecycle import asks, eviction
from dibs_core.lifecycle.context import Context
from dibs_core.model.ask import Ask, Places
from dibs_core.model.choices import covered
from dibs_core.planning.credit import NEXT_SEARCH, VICTIM_PAUSE_PER_STEP
from dibs_core.planning.earmarks.backfill import BackfillFilter
from dibs_core.planning.earmarks.earliest import tallies
from dibs_core.planning.earmarks.plan import Plan
from dibs_core.planning.preemption.candidates import Candidates
from dibs_core.planning.preemption.grounds import entitlements, may_preempt
from dibs_core.planning.preemption.leaving import SOON, gone_by, is_coming
from dibs_core.planning.preemption.victim_search import TO_EVICT, Found, Miss, Search, find_victims
from dibs_core.planning.verdict import Cause, Verdict
from dibs_core.planning.world import World
from dibs_core.resources import Resources, Tally
from dibs_core.words import counted, listing

_RETRY = 15.0
_LONGEST_RETRY = 300.0
"""For the many that wait with nothing of lower priority running, or beyond their fair share."""
_REFUSED_PAUSE = 300.0
_PROMPT_RETRIES = 8
_LONG_STEPS = 60_000
_FOR_ROOM = Cause.ROOM, Cause.TOTAL, Cause.EARMARK


class Searches:
    """What the searches for victims keep from one turn to the next."""

    def __init__(self) -> None:
        self.candidates = Candidates()
        self.paused: Search | None = None
        """No other begins until it is done, so no one else takes its victims."""
        self.steps = 0
        """Of the latest search, in all its turns."""
        self._line: OrderedDict[Ask, None] = OrderedDict()
        """The asks whose search waits for credit, or for a round in which one may be made."""
        self._called: Ask | None = None

    def put_off(self, ask: Ask, first: bool = False) -> None:
        """One that is in line keeps its place, and so does one that was called in vain."""
        self._line.setdefault(ask)
        if first or ask is self._called:
            self._line.move_to_end(ask, last=False)

    def begin(self) -> None:
        self.steps, self._called = 0, None

    def due_at(self, world: World) -> float | None:
        return max(world.now, world.credit.back_at(NEXT_SEARCH)) if self._line else None

    def call_next(self, world: World) -> None:
        lane_of = world.backlog.lane_of
        while not self.paused and self.due_at(world) == world.now:
            ask, _ = self._line.popitem(last=False)
            if ask in lane_of:
                self._called = ask
                ask.attempts.call()
                world.backlog.wake(lane_of[ask])
                return


def consider(
    ctx: Context, plan: Plan, searches: Searches, ask: Ask, verdict: Verdict, may_search: bool
) -> bool:
    """Called whenever an ask has had to wait. Tells whether it has searched for victims."""
    world, searched = ctx.world, False
    if ask.nominated:
        _watch(ctx, ask)
        return False
    entitled = may_preempt(ask) or (world.reserved and world.reservations_of(ask.queue))
    if not (entitled and world.tree.config.preemption and ask.pod.preempts):
        return False
    if ctx.now >= ask.preempts_at:
        began = world.meter.steps
        grounds = [entitlement for entitlement in entitlements(world, ask, verdict) if not entitlement.behind]
        # Fair shares that were costly to work out are kept, so the search can have a turn of its own.
        may_search &= world.meter.steps < began + _LONG_STEPS
        if searched := bool(grounds) and may_search and not searches.paused:
            searches.begin()
            find = partial(find_victims, world, plan, searches.candidates, ask, grounds, TO_EVICT, ctx.now)
            _search(ctx, searches, ask, grounds[0].ground, find)
        elif grounds:
            searches.put_off(ask)
            return False
        elif verdict.cause in _FOR_ROOM and covered(world.nodes, ask):
            # What keeps it from its entitlement can end without any room being freed.
            ask.attempts.search_again(ctx.now + _RETRY)
        elif ask.queue.policy.fair_share and verdict.cause in (*_FOR_ROOM, Cause.QUOTA):
            # Its share grows when a sibling's work stops waiting, which frees no room.
            ctx.agenda.timers.at(ctx.now + _lengthening_pause(ctx, ask), ask)
            return False
        else:
            return False
    come_back(ctx, ask, ask.preempts_at)
    return searched


def come_back(ctx: Context, ask: Ask, time: float) -> None:
    """One whose time has come already is in line for a search, and will be called."""
    if time > ctx.now:
        ctx.agenda.timers.at(time, ask)


def _lengthening_pause(ctx: Context, ask: Ask) -> float:
    return min(_LONGEST_RETRY, max(_RETRY, (ctx.now - ask.since) / 10))


def resume(ctx: Context, searches: Searches, search: Search) -> None:
    """Gives the paused search another turn."""
    goal, searches.paused = search.goal, None
    if goal.stands():
        _search(ctx, searches, goal.ask, goal.entitlement.ground, search.resume)
        come_back(ctx, goal.ask, goal.ask.preempts_at)


def _search(
    ctx: Context, searches: Searches, ask: Ask, ground: Ground, find: Callable[[], Found | Miss | Search]
) -> None:
    world, now, attempts = ctx.world, ctx.now, ask.attempts
    reading = world.credit.unpaid(world.meter)
    found = find()
    searches.steps += world.credit.settle(now, world.meter, reading)
    if isinstance(found, Search):
        searches.paused = found
        attempts.search_again(now + _RETRY)
        return
    if isinstance(found, Found) and not found.premature:
        _preempt(ctx, ask, found)
        attempts.victims_found()
        attempts.search_again(now + _RETRY)
        return
    miss = found if isinstance(found, Miss) else Miss.IN_VAIN
    attempts.victims_missed(none_exist=miss in (Miss.NOBODY, Miss.IN_VAIN), gave_up=miss is Miss.GAVE_UP)
    if miss is Miss.LISTING or (miss is Miss.GAVE_UP and attempts.searches_given_up <= _PROMPT_RETRIES):
        # One that was cut short goes on soon, unless that has happened often.
        attempts.search_again(now)
        searches.put_off(ask, first=miss is Miss.LISTING)
    elif miss is Miss.NOBODY and ground is Ground.PRIORITY:
        attempts.search_again(now + min(_LONGEST_RETRY, max(_RETRY, (now - ask.since) / 10)))
    else:
        attempts.search_again(now + max(_RETRY, searches.steps * VICTIM_PAUSE_PER_STEP))


def _watch(ctx: Context, ask: Ask) -> None:
    """A preemptor plans again when its victims are gone or stuck, or its nodes can no longer serve it."""
    world, nominations, on_node = ctx.world, ctx.world.nominations, ctx.ledger.on_node
    own = nominations.by_ask[ask]
    # Preemptors on one node share what is freed there, so its own victims' room may have gone to another.
    beside = (a for _, node in own.places for a in on_node(node) if a in nominations.awaited)
    # Under one quota, another's victims count beside what is kept for it, until they have gone.
    sharing = (other for other in nominations.by_ask.values() if set(other.accounts) & set(ask.limited))
    charged = (a for other in sharing for a in other.awaited if a in on_node(a.node))
    soon = (a for a in chain(beside, charged) if gone_by(world, a) <= ctx.now + SOON)
    awaited = [a for a in own.awaited if a in on_node(a.node)] or list(soon)
    if awaited and all(is_coming(world, a) for a in awaited) and _will_serve(ctx, ask, own.places):
        ctx.agenda.timers.at(ctx.now + _RETRY, ask)
    else:
        asks.end_nomination(ctx, ask)


def _will_serve(ctx: Context, ask: Ask, places: Places) -> bool:
    """Whether the nodes are open to it, and will have its room when all that is leaving them has gone."""
    world, moving = ctx.world, set(ask.replaces)
    windows = BackfillFilter(world, ask, (), reserved=False)
    if any(world.nodes.refusal(need.shape, node) is not None for need, node in places):
        return False
    for node, wanted in tallies(places).items():
        room = Tally(node.free)
        for held in ctx.ledger.on_node(node):
            if held.leaving or held in moving:
                room.add(held.shape.size)
        if windows.window_at(node) or not Resources(wanted).fits(room):
            return False
    return True


def keep_room(ctx: Context, ask: Ask, found: Found) -> None:
    _, places, victims, leaving, _ = found
    nodes, limited = {node for _, node in places}, set(ask.limited)
    evicted = [room for victim in victims for room in victim.rooms]
    awaited = [
        *evicted,
        *(a for a in leaving if a.node in nodes or (a.app and not limited.isdisjoint(a.limited))),
    ]
    lane = ctx.backlog.lane_of[ask]
    asks.nominate(ctx, ask, places, awaited or leaving, evicted)
    if found.entitlement.reservation:
        ctx.backlog.wake(lane)
    refused = (ask.app.gang and ask.app.gang.refusal) or any(task.refusal for task in ask.members)
    if victims and refused:
        # It will probably be refused again, and its victims come back. Only a try can tell.
        ask.app.preempts_from = ctx.now + max(_REFUSED_PAUSE, ctx.now - ask.since)


def _preempt(ctx: Context, ask: Ask, found: Found) -> None:
    entitlement, victims = found.entitlement, found.victims
    keep_room(ctx, ask, found)
    if not victims:
        return
    if any(taken.contested for taken in victims.values()):
        ask.app.reclaimed = True
        ctx.agenda.mark_dirty(ask.app)
    names = listing(list(dict.fromkeys(str(victim.app) for victim in victims)), 8)
    pods = counted(sum(len(victim.tasks) for victim in victims), "pod")
    if reservation := entitlement.reservation:
        message = f"Evicting {pods} of {names} from the nodes that are reserved for {reservation.queue}."
        told = f"Preempted by {ask.app}, on a node that is reserved for queue {reservation.queue}."
    elif entitlement.ground is Ground.GUARANTEE:
        message = f"Evicting {pods} of {names} to give {ask.queue.path} its guarantee."
        told = f"Preempted by {ask.app}, to give queue {ask.queue.path} its guarantee."
    elif entitlement.ground is Ground.FAIR_SHARE:
        message = f"Evicting {pods} of {names} to give {ask.queue.path} its fair share."
        told = f"Preempted by {ask.app}, to give queue {ask.queue.path} its fair share."
    else:
        message = f"Evicting {pods} of {names}, of lower priority."
        whom = ask.app.mention(f"{ask.app} of queue {ask.queue.path}")
        told = f"Preempted by {whom}, which has a higher priority ({ask.priority})."
    ask.app.tell(ctx.now, message)
    ctx.outbox.append(Notice(ask.pod, "Preempting", message))
    eviction.evict(ctx, [victim.tasks for victim in victims], entitlement.ground.value, told)
