"""Whether an ask can start now, and if not, what stops it. Decisions and explanations share this."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from math import inf

from dibs_core.backlog.waits import Blocker, ScreenKind, Shortfall
from dibs_core.cluster.eligible import clear_of_windows
from dibs_core.cluster.meter import GaveUp
from dibs_core.model.ask import Ask, Places
from dibs_core.model.choices import ANYWHERE, Choice, choices, reachable
from dibs_core.placement.topology import find_places
from dibs_core.placement.trial import Trial
from dibs_core.planning.credit import PUT_OFF
from dibs_core.planning.earmarks.backfill import BackfillFilter, Earmark, open_trial
from dibs_core.planning.earmarks.earliest import could_hold, earliest
from dibs_core.planning.earmarks.plan import Plan, search_steps
from dibs_core.planning.world import World
from dibs_core.queues.policy import Discipline
from dibs_core.queues.quota import APPLICATIONS, Account

_PACKING_STEPS, _STEPS_PER_MEMBER, _DOUBLINGS = 100_000, 120, 3


class Cause(Enum):
    OBSTACLE = auto()
    """No node at all will do, as when a claim is missing."""
    QUOTA = auto()
    ROOM = auto()
    TOTAL = auto()
    """Its `minResources` exceeds the free room of all nodes together."""
    EARMARK = auto()
    STRICT = auto()
    GAVE_UP = auto()
    PUT_OFF = auto()
    """The search for places waits for credit."""


_NEAREST = (
    Cause.PUT_OFF,
    Cause.GAVE_UP,
    Cause.STRICT,
    Cause.EARMARK,
    Cause.TOTAL,
    Cause.ROOM,
    Cause.QUOTA,
    Cause.OBSTACLE,
)
"""Of the verdicts in several pools, the one that comes nearest to a start speaks for all."""


@dataclass(slots=True)
class Verdict:
    cause: Cause | None
    places: Places | None = None
    account: Account | None = None
    earmark: Earmark | None = None
    obstacle: str = ""
    refused_by_rule: bool = False
    """Whether a stateful rule had a say."""
    passes: bool = False
    """Whether it starts before a head that ranks earlier."""
    choice: Choice = ANYWHERE
    others: Sequence["Verdict"] = ()
    """In the other pools that suit it."""

    @property
    def by_count(self) -> bool:
        """Whether it lacks room or quota, whatever the stateful rules say."""
        short = self.cause in (Cause.ROOM, Cause.QUOTA) and not self.refused_by_rule
        return short and all(other.by_count for other in self.others)


def assess(world: World, plan: Plan, ask: Ask) -> Verdict:
    if not ask.nominated:
        chooses = world.nodes.pools or ask.stateful
        return _by_choices(world, plan, ask) if chooses else _assess(world, plan, ask, ANYWHERE)
    with world.nominations.without(ask):
        return _by_choices(world, plan, ask)


def _by_choices(world: World, plan: Plan, ask: Ask) -> Verdict:
    verdicts = []
    for choice in choices(world.nodes, ask):
        verdict = _assess(world, plan, ask, choice)
        verdict.choice = choice
        if verdict.cause in (None, Cause.PUT_OFF, Cause.OBSTACLE):
            return verdict
        verdicts.append(verdict)
    nearest = min(
        verdicts,
        key=lambda v: (_NEAREST.index(v.cause), v.account and not v.account.allows(v.choice.charge(ask), {})),
    )
    nearest.others = [verdict for verdict in verdicts if verdict is not nearest]
    return nearest


def _assess(world: World, plan: Plan, ask: Ask, choice: Choice) -> Verdict:
    """The cheap tests come first. Earmarks are costly, so they are worked out only for what fits."""
    if ask.stateful and (obstacle := _obstacle(world, ask)):
        return Verdict(Cause.OBSTACLE, obstacle=obstacle)
    if ask.limited and (account := _full_quota(ask, choice)):
        return Verdict(Cause.QUOTA, account=account)
    if ask.queue.policy.order is Discipline.STRICT and behind_its_head(world, ask):
        return Verdict(Cause.STRICT)
    if not (ask.replaces or world.nodes.fits.may_fit(choice.counts(ask))):
        return Verdict(Cause.ROOM)
    if ask.min_resources.pairs and not ask.min_resources.fits(world.nodes.summed_free()):
        return Verdict(Cause.TOTAL)
    if ask.size > 1 and not _plain(ask, choice) and _put_off(world, ask):
        return Verdict(Cause.PUT_OFF)
    if world.uncontested:
        verdict = _try(ask, open_trial(world, ask, choice))
    else:
        verdict = _among_rivals(world, plan, ask, choice)
    if world.reserved and verdict.places:
        verdict.places = _on_its_own_nodes(world, plan, ask, choice, verdict.places)
    return verdict


def _on_its_own_nodes(world: World, plan: Plan, ask: Ask, choice: Choice, places: Places) -> Places:
    """Reserved nodes are of no use to anyone else, so their queue fills them first."""
    own = world.reserved_now(ask.queue)
    if not own or all(node in own for _, node in places):
        return places
    backfill = BackfillFilter(world, ask, plan.ahead_of(ask), choice)
    backfill.confined = True
    return _try(ask, backfill.trial()).places or places


def _obstacle(world: World, ask: Ask) -> str | None:
    for task in ask.members:
        if obstacle := world.rules.obstacle(task.pod.traits):
            return obstacle
    return None


def _full_quota(ask: Ask, choice: Choice) -> Account | None:
    """Of those that it exceeds, one that the end of finite work would not relieve, or else the first."""
    charge, limited = choice.charge(ask), ask.limited
    for account in limited:
        if not account.allows(charge, account.used):
            for_good = (other for other in limited if not other.allows(charge, other.long_running))
            return next(for_good, account)
    return None


def behind_its_head(world: World, ask: Ask) -> bool:
    head = None if ask.ignores_earmarks else world.backlog.head_before(ask)
    return head is not None and not ask.holds_up(head, {})


def _among_rivals(world: World, plan: Plan, ask: Ask, choice: Choice) -> Verdict:
    """First whether it fits the free room at all, then whether it fits what is kept for no one else."""
    by_count = bool(world.backlog.heads) and _plain(ask, choice)
    counted_whole = by_count and ask.kind.whole
    if counted_whole and world.nodes.fits.count(choice.counts(ask)[0][0]) < ask.size:
        return Verdict(Cause.ROOM)
    in_free_room = None
    if not counted_whole or world.windows:
        in_free_room = _try(ask, open_trial(world, ask, choice))
        if in_free_room.cause:
            return in_free_room
    backfill, passable = _earmarks_ahead(world, plan, ask, choice, by_count)
    if not passable:
        return Verdict(Cause.EARMARK, earmark=backfill.obstacle)
    if not (backfill.earmarks or world.any_nominated):
        return in_free_room or _try(ask, open_trial(world, ask, choice))
    verdict = _try(ask, backfill.trial())
    if verdict.cause and verdict.refused_by_rule:
        # The rule may stop it with or without the earmarks.
        in_free_room = in_free_room or _try(ask, open_trial(world, ask, choice))
        if in_free_room.cause:
            return in_free_room
    if verdict.cause is Cause.ROOM:
        verdict.cause = Cause.EARMARK
    verdict.earmark, verdict.passes = backfill.obstacle, bool(backfill.earmarks)
    return verdict


def _earmarks_ahead(
    world: World, plan: Plan, ask: Ask, choice: Choice, by_count: bool
) -> tuple[BackfillFilter, bool]:
    """The filter of all of them, or of the first few that turn the ask away. Also: may it pass them?"""
    stages = plan.stages(world.backlog.head_before(ask)) if by_count else [None]
    for most in stages:
        backfill = BackfillFilter(world, ask, plan.ahead_of(ask, most), choice)
        if not backfill.allows_quota(choice.charge(ask)):
            return backfill, False
        if by_count and backfill.places_left(ask.size) < ask.size:
            return backfill, False
    return backfill, True


def _put_off(world: World, ask: Ask) -> bool:
    """Whether a packing that may be long has to wait for credit. What is promised or half done does not."""
    due = ask.pressing or (ask.promise is not None and world.now >= ask.promise - 1)
    return not due and not world.credit.allows(world.now, PUT_OFF * ask.attempts.was_put_off)


def blocker_for(world: World, ask: Ask, verdict: Verdict) -> Blocker | None:
    """What must change before the ask is worth another try."""
    waits = world.backlog.waits
    if ask.replaces:
        return waits.anything
    if verdict.cause is Cause.TOTAL:
        alone = all(other.cause is Cause.TOTAL for other in verdict.others)
        return waits.for_total(ask.min_resources) if alone else waits.anything
    if verdict.cause is Cause.STRICT and ask.next_pod and ask.limited:
        return waits.anything
    if verdict.account:
        if any(other.account is not verdict.account for other in verdict.others):
            return waits.anything
        charges = tuple(each.choice.charge(ask) for each in (verdict, *verdict.others))
        return waits.for_quota(verdict.account, charges)
    if verdict.cause not in (Cause.ROOM, Cause.EARMARK):
        return None
    # Room that a pool's quota keeps from it can open without being freed again.
    held = verdict.cause is Cause.EARMARK or verdict.choice.spans or any(v.account for v in verdict.others)
    counts = reachable(world.nodes, ask)
    blocker = waits.for_room(counts, _screen_kind(world, ask), world.ends.duration(ask), held)
    blocker.before_window = bool(world.windows)
    return blocker


def _screen_kind(world: World, ask: Ask) -> ScreenKind | None:
    """None if the ask has a special case.

    With many queues, thousands of lanes may fit the room that a head is gathering. Lanes of one kind
    are turned away by one test of the shortest.
    """
    heads = world.backlog.heads
    if ask.ignores_earmarks or not _plain(ask) or (ask.seniority is not None and ask not in heads):
        return None
    if ask.min_resources or ask.ends_by is not None or (ask.next_pod and ask.limited) or ask.app.in_the_way:
        return None
    if world.reserved and world.reservations_of(ask.queue):
        return None
    return ScreenKind(heads.rank(ask)[1], ask.time_limit is not None)


def screen(world: World, plan: Plan, ask: Ask, shortest: float) -> Shortfall | None:
    heads = world.backlog.heads
    firsts = heads.firsts(heads.rank(ask)[1])
    for most in plan.stages():
        backfill = BackfillFilter(world, ask, list(filter(None, map(plan.earmark, firsts[:most]))))
        backfill.duration, backfill.stay = shortest, 0
        # The answer also stands for asks of a higher priority, which these would not hold back.
        backfill.nominees = {}
        if (left := backfill.places_left(ask.size)) < ask.size:
            held = backfill.obstacle or world.nominations.by_ask
            return Shortfall(ask.first.shape.size, left + 1, backfill.shortest_alike() if held else None)
    return None


def _try(ask: Ask, trial: Trial) -> Verdict:
    """Work that no deadline bounds might overrun any window, so it tries the nodes without one first."""
    if trial.nodes.eligible.windows and ask.members_limit is None and ask.ends_by is None:
        choice = trial.choice
        clear = {shape: clear_of_windows(trial.confine(shape)) for shape, _ in ask.counts}
        trial.choice = replace(choice, shapes=clear)
        verdict, trial.choice = _seek(ask, trial), choice
        if verdict.cause is None:
            return verdict
    return _seek(ask, trial)


def _seek(ask: Ask, trial: Trial) -> Verdict:
    if ask.size == 1:
        # One pod takes one pass over the nodes at most.
        need, simple = ask.first, not (ask.replaces or ask.app.gang)
        if simple and (node := trial.choose(need.shape, need.traits)):
            return Verdict(None, [(need, node)], refused_by_rule=trial.refused_by_rule)
        return _unplaced(ask, trial) if simple else _place(ask, trial)
    steps = (_PACKING_STEPS + _STEPS_PER_MEMBER * ask.size) << min(ask.attempts.packings_given_up, _DOUBLINGS)
    try:
        with trial.meter.at_most(steps):
            return _place(ask, trial)
    except GaveUp:
        return Verdict(Cause.GAVE_UP)


def _place(ask: Ask, trial: Trial) -> Verdict:
    with trial:
        trial.step_out(ask)
        places = find_places(trial, ask)
    return Verdict(None, places, refused_by_rule=trial.refused_by_rule) if places else _unplaced(ask, trial)


def _unplaced(ask: Ask, trial: Trial) -> Verdict:
    for shape, _ in trial.choice.counts(ask):
        trial.nodes.fits.count(shape)
    return Verdict(Cause.ROOM, refused_by_rule=trial.refused_by_rule)


def _plain(ask: Ask, choice: Choice = ANYWHERE) -> bool:
    """Whether counting room tells where it fits."""
    app = ask.app
    mends = app.running and (ask.first.slot or ask.pod.controller != app.first_pod.controller)
    return len(ask.counts) == 1 and not (ask.stateful or ask.topological or mends or choice.spans)


def _room_may_come(world: World, ask: Ask) -> bool:
    """If not, a packing that has failed says all, however long a search through the ends would be."""
    if world.windows or (ask.stateful and next(world.ends.upcoming(), None)):
        return True
    suited = (node for shape, _ in ask.counts for node in world.nodes.eligible.nodes(shape.selector))
    return any(held.end < inf for node in suited for held in world.ledger.on_node(node))


def could_start(world: World, ask: Ask, verdict: Verdict, thorough: bool = True) -> bool | None:
    """Whether it fits its quotas and the nodes once finite work has left. None if that waits for credit."""
    if verdict.cause is Cause.OBSTACLE or ask.feasible == (False, world.gains):
        return False
    options = [choice for choice in choices(world.nodes, ask) if could_hold(world, ask, choice)]
    if not options or (ask.min_resources and not ask.min_resources.fits(world.nodes.summed_after_finite())):
        return False
    counted = any(APPLICATIONS in account.excess(ask.charge, account.used) for account in ask.limited)
    if (any(_plain(ask, choice) for choice in options) and not counted) or verdict.cause is Cause.EARMARK:
        return True
    only_room = verdict.cause is Cause.ROOM and not (verdict.others or verdict.choice.spans)
    if only_room and not _room_may_come(world, ask):
        return False
    if not thorough:
        return True
    if (exclusion := ask.exclusion) and exclusion[0] and not ask.replaces:
        suited = world.nodes.eligible.nodes(ask.first.shape.selector)
        domains = {node.label(exclusion[0]) for node in suited}
        world.meter.steps += len(suited)
        if None not in domains and len(domains) < ask.size:
            return False
    if not world.credit.allows(world.now):
        return None
    # What is too hard to judge is given its chance.
    with world.paying(), suppress(GaveUp), world.meter.at_most(search_steps(ask)):
        return earliest(world, ask, (), reserved=False) is not None
    return True
