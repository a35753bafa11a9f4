"""What would end a wait. Each piece of advice is enough, by itself, to remove the cause that it answers."""

from collections.abc import Sequence
from functools import partial

from dibs_core.model.ask import Ask
from dibs_core.model.choices import choices
from dibs_core.placement.topology import find_places
from dibs_core.planning.earmarks.backfill import BackfillFilter, Earmark
from dibs_core.planning.earmarks.earliest import closing
from dibs_core.planning.earmarks.plan import search_steps
from dibs_core.planning.shortage import Shortage
from dibs_core.planning.world import World
from dibs_core.queues.quota import APPLICATIONS
from dibs_core.report import phrases
from dibs_core.resources import Resources, describe

_START_SLACK = 2


def raise_quotas(ask: Ask, charge: Resources) -> str:
    raises = []
    for account in ask.limited:
        excess = dict(account.excess(charge, account.used))
        if more := excess.pop(APPLICATIONS, 0):
            raises.append(f"maxapplications of {account} by {more}")
        if excess:
            raises.append(
                f"{account if account.holder else f'the maximum of {account}'} by {describe(excess)}"
            )
    return f"Raise {' and '.join(raises)}."


def find_room(world: World, ask: Ask, lack: Shortage, feasible: bool, pool: str) -> tuple[str, ...]:
    """Whole pods, since the room that is left over on several nodes does not add up to one."""
    label = ask.app.gang.spec.topology if ask.app.gang else None
    where = f" with {label}={lack.domain}" if lack.domain else f" with one value of {label}" if label else ""
    apart = ask.exclusion and ask.size > 1 and f", each in a new {ask.exclusion[0] or 'node'}"
    apart = apart or phrases.slices(ask)
    backlog = world.backlog
    behind = not ask.ignores_earmarks and bool(backlog.head_before(ask) or backlog.heads.before(ask))
    room = phrases.pods(lack.rest or ask.counts) + (apart or "") + ", besides the work ahead of it" * behind
    fixes = [f"Add nodes that suit it{pool.replace(' and ', ' or ')}{where}, with room for {room}."]
    if lack.looks_free:
        fixes[0] += " An autoscaler adds none while a closed node looks free to it, unless that is cordoned."
    if barred := [phrase for phrase, _ in lack.refusals if phrase not in lack.for_room]:
        change = f"Change its constraints, or the nodes that {barred[0]}."
        fixes.insert(bool(lack.short), change)
    fixes[:0] = _before_maintenance(world, ask) if ask.finite and not behind else ()
    if lack.short and not feasible:
        fixes.append("Ask for less.")
    return tuple(fixes)


def _before_maintenance(world: World, ask: Ask) -> tuple[str, ...]:
    """If it would fit now, with the nodes whose windows are yet to begin."""
    coming = any(window.start > world.now for windows in world.windows.values() for window in windows)
    for choice in choices(world.nodes, ask) if coming and ask.within_quota(ask.charge) else ():
        brief = BackfillFilter(world, ask, (), choice)
        brief.duration = brief.stay = 0
        with brief.trial() as trial:
            places = trial.attempt(search_steps(ask), partial(find_places, trial, ask))
        if windows := closing(world, ask, (node for _, node in places or ())):
            return _deadline(world, ask, min(windows).start)
    return ()


def backfill(world: World, ask: Ask, ahead: Sequence[Earmark]) -> tuple[str, ...]:
    return _deadline(world, ask, min(mark.gap_ends for mark in ahead))


def _deadline(world: World, ask: Ask, end: float) -> tuple[str, ...]:
    """A deadline bounds neither a gang with missing members nor work that waits for volumes."""
    members = list(ask.members)
    if len(members) < ask.size or any(world.rules.needs_preparing(t.pod.traits, False) for t in members):
        return ()
    seconds = int(end - world.now) - _START_SLACK
    if seconds <= 0:
        return ()
    return (f"Set activeDeadlineSeconds so that, with the grace period, it ends within {seconds} s.",)
