"""What would end a wait in line. Each piece of advice is enough by itself, from the ask's own place."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

from dibs_core.model.ask import Ask, Places
from dibs_core.model.choices import Choice, choices
from dibs_core.placement.topology import find_places
from dibs_core.planning.earmarks.backfill import BackfillFilter, Earmark
from dibs_core.planning.earmarks.earliest import closing
from dibs_core.planning.earmarks.plan import Plan, search_steps
from dibs_core.planning.shortage import Shortage
from dibs_core.planning.verdict import Cause
from dibs_core.planning.world import World
from dibs_core.report.causes import rule_in_the_way, unsuited
from dibs_core.report.finding import Finding
from dibs_core.report.growth import Growth
from dibs_core.rules import CORDONED
from dibs_core.words import listing

IN_FULL, IN_BRIEF = 150_000, 1000
"""The steps for counting the work ahead: for a question about one application, and for a row of a list."""
_START_SLACK = 2


def advice(world: World, plan: Plan, ask: Ask, found: Finding, more: Growth) -> tuple[str, ...]:
    verdict, grow = found.verdict, [more.advice] * bool(more.advice)
    if account := verdict.account:
        too_large = not account.allows(ask.total | verdict.choice.charge(ask), {})
        return (*grow, *["Ask for less, or use another queue."] * too_large)
    if verdict.cause is Cause.TOTAL:
        return (*grow, *["Lower the PodGroup's minResources."] * more.alone)
    if found.lack:
        others = _other_nodes(world, ask, found, found.lack, more)
        too_large = bool(found.lack.short) and not found.possible and _exceeds_its_nodes(world, ask)
        return (*others, *grow, *["Ask for less."] * too_large)
    if verdict.cause is Cause.STRICT:
        return (*_out_of_turn(world, ask, verdict.choice, plan.ahead_of(ask)), *grow)
    if verdict.cause is Cause.EARMARK and verdict.earmark and not verdict.earmark.joining:
        return (*_backfill(world, ask, plan.ahead_of(ask)), *grow)
    return tuple(grow)


def _exceeds_its_nodes(world: World, ask: Ask) -> bool:
    """Even if they were empty."""
    for shape, count in ask.counts:
        suited = world.nodes.eligible.nodes(shape.selector)
        copies = accumulate(shape.size.copies(node.spec.allocatable) for node in suited if node.spec)
        if not any(total >= count for total in copies):
            return True
    return False


def _out_of_turn(world: World, ask: Ask, choice: Choice, ahead: Sequence[Earmark]) -> tuple[str, ...]:
    """Only for the first work behind the head, since any before it would pass first."""
    change = f"Set dibs.order to backfill on {ask.queue.path}"
    if world.backlog.lane_of[ask].line.first_asks(2)[-1] is not ask:
        return ()
    if _places(ask, BackfillFilter(world, ask, ahead, choice)):
        return (f"{change}.",)
    fits = _places(ask, BackfillFilter(world, ask, (), choice))
    deadlines = _backfill(world, ask, ahead) if fits and ahead else ()
    return tuple(f"{change}, and {deadline[0].lower()}{deadline[1:]}" for deadline in deadlines)


def _places(ask: Ask, backfill: BackfillFilter) -> Places | None:
    if not backfill.within_quota(ask.charge):
        return None
    with backfill.trial() as trial:
        return trial.attempt(search_steps(ask), partial(find_places, trial, ask))


def _other_nodes(world: World, ask: Ask, found: Finding, lack: Shortage, more: Growth) -> list[str]:
    """A pod that some nodes admit has its constraints on purpose, unless they alone keep it out for good."""
    if more.alone and ask is world.backlog.lane_of[ask].first:
        fixes = [*_uncordon(world, ask, found.verdict.choice, lack), *_before_maintenance(world, ask)]
        if fixes:
            return fixes
    unmet = unsuited(world, ask) and CORDONED not in dict(lack.refusals)
    barred = not (found.possible or found.holders or lack.short) and rule_in_the_way(world, ask, lack)
    return ["Change its constraints, so that more nodes suit it."] if unmet or barred else []


def _uncordon(world: World, ask: Ask, choice: Choice, lack: Shortage) -> list[str]:
    """Only where counting shows that it then fits."""
    countable = len(ask.counts) == 1 and not (ask.stateful or ask.topological)
    if not (countable and lack.rest and CORDONED in dict(lack.refusals)):
        return []
    shape, missing, names = choice.counts(ask)[0][0], lack.rest[0][1], []
    for node in world.nodes:
        closed = node.lost or node in world.windows
        if not closed and world.nodes.refusal(shape, node) == CORDONED and shape.size.fits(node.free):
            names.append(node.name)
            missing -= shape.size.copies(node.free)
        if missing <= 0:
            return [f"Uncordon {listing(names)}."]
    return []


def _before_maintenance(world: World, ask: Ask) -> tuple[str, ...]:
    """If it would fit now, with the nodes whose windows are yet to begin."""
    coming = any(window.start > world.now for windows in world.windows.values() for window in windows)
    for choice in choices(world.nodes, ask) if coming and ask.finite else ():
        brief = BackfillFilter(world, ask, (), choice)
        brief.duration = brief.stay = 0
        if windows := closing(world, ask, (node for _, node in _places(ask, brief) or ())):
            return _deadline(world, ask, min(windows).start)
    return ()


def _backfill(world: World, ask: Ask, ahead: Sequence[Earmark]) -> tuple[str, ...]:
    """No deadline helps an application that would go on counting against the head's `maxapplications`."""
    brief = BackfillFilter(world, ask, ahead)
    brief.duration, brief.bounded = 0, True
    return (
        _deadline(world, ask, min(mark.gap_ends for mark in ahead)) if brief.allows_quota(ask.charge) else ()
    )


def _deadline(world: World, ask: Ask, end: float) -> tuple[str, ...]:
    """A deadline bounds neither a gang with missing members nor work that waits for volumes."""
    members = list(ask.members)
    if len(members) < ask.size or any(world.rules.needs_preparing(t.pod.traits, False) for t in members):
        return ()
    seconds = int(end - world.now) - _START_SLACK
    if seconds <= 0:
        return ()
    return (f"Set activeDeadlineSeconds so that, with the grace period, it ends within {seconds} s.",)
