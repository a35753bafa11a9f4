"""What a wait says about preemption: when it will come and whom it will hit, or why it will not."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from dibs_core.decisions import Ground
from dibs_core.mentions import mention
from dibs_core.model.application import Allocation
from dibs_core.model.ask import Ask
from dibs_core.planning.earmarks.plan import Plan
from dibs_core.planning.preemption.candidates import Candidates
from dibs_core.planning.preemption.fairness import exceeded_share
from dibs_core.planning.preemption.grounds import Entitlement, entitlements
from dibs_core.planning.preemption.leaving import SOON, gone_by
from dibs_core.planning.preemption.victim_search import TO_EXPLAIN, Found, Miss, find_victims
from dibs_core.planning.preemption.victims import Protection, Shield, Victim
from dibs_core.planning.verdict import Cause, Verdict
from dibs_core.planning.world import World
from dibs_core.queues.guarantee import exceeded
from dibs_core.queues.policy import Reach
from dibs_core.report import phrases
from dibs_core.resources import POOL, Resources, describe, plain_name
from dibs_core.words import listing

_SHOWN = 4


@dataclass(frozen=True, slots=True)
class Outlook:
    entitlement: Entitlement
    kind: str
    victims: str = ""
    """Whose pods it expects to evict. Empty if it does not expect to."""
    hindrance: str = ""
    fixes: tuple[str, ...] = ()
    until: float = inf
    """When a protection runs out."""

    def text(self, ask: Ask, now: float) -> str:
        right = _right(ask, self.entitlement)
        if not self.victims:
            return f"{right}, but {self.hindrance}."
        when = f"at {phrases.second(ask.preempts_at, now)}" if ask.preempts_at > now else "now"
        return f"{right}, so it preempts {when}, and expects to evict pods of {self.victims}."


def outlook(
    world: World,
    plan: Plan,
    candidates: Candidates,
    ask: Ask,
    verdict: Verdict,
    holders: Sequence[Allocation],
) -> Outlook | None:
    def search(grounds: list[Entitlement]) -> Found | Miss:
        time = max(world.now, ask.preempts_at)
        found = find_victims(world, plan, candidates, ask, grounds, TO_EXPLAIN, time)
        return found if isinstance(found, Found | Miss) else Miss.GAVE_UP

    allowed = world.tree.config.preemption and ask.pod.preempts
    if not (grounds := entitlements(world, ask, verdict)):
        lower = (
            h
            for h in holders
            if h.app and h.app.queue is ask.queue and h.task and h.task.pod.priority < ask.priority
        )
        disabled = ask.queue.policy.priority_preemption is Reach.DISABLED
        if (
            allowed
            and disabled
            and any(lower)
            and (grounds := entitlements(world, ask, verdict, Reach.QUEUE))
        ):
            return _if_enabled(ask, search(grounds))
        return None
    first = grounds[0]
    if not allowed:
        why = (
            "preemption is disabled in the queue file"
            if ask.pod.preempts
            else "it has preemptionPolicy: Never"
        )
        return Outlook(first, "barred", hindrance=why) if first.ground is not Ground.PRIORITY else None
    if not (grounds := [entitlement for entitlement in grounds if not entitlement.behind]):
        assert first.behind
        return Outlook(first, "behind", hindrance=f"{first.behind.app} has the first claim on it")
    found = search(grounds)
    if isinstance(found, Found) and found.premature:
        return _of_slow_leavers(world, found)
    if isinstance(found, Found):
        return _of_plan(world, found) if found.victims else None
    if found >= Miss.GAVE_UP:
        unknown = "whether eviction can make room is not known yet: the search is long, and goes on"
        return Outlook(first, "unknown", hindrance=unknown)
    if first.ground is Ground.GUARANTEE:
        closers = "maintenance and reservations leave" if world.reserved else "maintenance leaves"
        meanwhile = f" on the nodes that {closers} it" * bool(world.windows)
        return Outlook(
            first, "in vain", hindrance=f"evicting what other queues borrow would not make room{meanwhile}"
        )
    if first.claim:
        beyond = "evicting only what other queues hold beyond theirs would not make room"
        return Outlook(first, "in vain", hindrance=beyond)
    if found is not Miss.IN_VAIN:
        return None
    boosted = next((mark.ask.app for mark in plan.ahead_of(ask) if mark.ask.boosted), None)
    beside = f" beside the boosted {boosted}" if boosted else ""
    return Outlook(first, "in vain", hindrance=f"that would not make room{beside}")


def beyond_guarantee(world: World, ask: Ask, verdict: Verdict, short: Resources) -> str:
    """Why it does not preempt, although its queue has less than its guarantee of what it is short of."""
    queue, charge = ask.queue.guarantor, verdict.choice.charge(ask)
    if ask.queue.policy.fair_share and verdict.cause in (Cause.ROOM, Cause.TOTAL):
        share = exceeded_share(world, ask.queue, charge)
        if share:
            return f"It would take {ask.queue.path} past its fair share ({describe(share)})."
    if queue is None or verdict.cause not in (Cause.ROOM, Cause.TOTAL):
        return ""
    named = {name: most for name, most in queue.guaranteed.items() if POOL not in name or name in charge}
    for name, parts in queue.in_pools.items():
        named[name] -= sum(queue.guaranteed[part] for part in parts if part not in charge)
    unmet = (name for name, most in named.items() if queue.account.used.get(name, 0) < most)
    over = {name: named[name] for name in exceeded(queue, charge)}
    if not (over and any(plain_name(name) in short for name in unmet)):
        return ""
    return f"It cannot claim the guarantee of {queue.path}, which it would exceed ({describe(over)})."


def _if_enabled(ask: Ask, found: Found | Miss) -> Outlook | None:
    if isinstance(found, Miss) or not found.victims or found.protected or found.premature:
        return None
    path = ask.queue.path
    fix = f"Set dibs.preemption.priority to queue on {path}, so that it evicts {_names(list(found.victims))}."
    return Outlook(
        found.entitlement, "disabled", hindrance=f"priority evicts nothing in {path}", fixes=(fix,)
    )


def _right(ask: Ask, entitlement: Entitlement) -> str:
    if entitlement.ground is Ground.RESERVATION:
        return "It may evict what overruns on the reserved nodes"
    if entitlement.ground is Ground.PRIORITY:
        return f"Its priority of {ask.priority} is above that of running work"
    queue = entitlement.above[0]
    if entitlement.claim:
        return f"It is within the fair share of {queue.path} ({describe(entitlement.claim.named)})"
    return f"It is within the unmet guarantee of {queue.path} ({describe(queue.guaranteed)})"


def _of_slow_leavers(world: World, found: Found) -> Outlook:
    nodes = {node for _, node in found.places}
    slow = [room for room in found.leaving if gone_by(world, room) > world.now + SOON]
    slow = [room for room in slow if room.node in nodes] or slow
    names = listing(list(dict.fromkeys(str(room.app) for room in slow if room.app)), _SHOWN)
    until = max(gone_by(world, room) for room in slow)
    hindrance = (
        f"it needs the room of {names or 'a pod'}, which may take until {phrases.second(until, world.now)} "
        "to terminate, and no eviction would be quicker"
    )
    return Outlook(found.entitlement, "terminating", hindrance=hindrance, until=until)


def _of_plan(world: World, found: Found) -> Outlook:
    shielded: dict[tuple[Shield, str], list[tuple[Victim, Protection]]] = {}
    for victim, taken in found.victims.items():
        for protection in taken.protections:
            shielded.setdefault(protection[:2], []).append((victim, protection))
    if not shielded:
        return Outlook(found.entitlement, "preempts", _names(list(found.victims)))
    parts = [_protection(world, found.entitlement, cases) for cases in shielded.values()]
    more = [f"{len(parts) - _SHOWN} more protections stand in the way"] * (len(parts) > _SHOWN)
    changes = [change for _, change in parts]
    fix = listing(list(dict.fromkeys(changes)), len(parts))
    return Outlook(
        found.entitlement,
        " ".join(sorted({shield.name for shield, _ in shielded})),
        hindrance="; ".join([*(text for text, _ in parts[:_SHOWN]), *more]),
        fixes=(f"{fix[0].upper()}{fix[1:]}.",) if all(changes) and not more else (),
        until=min((p.until for cases in shielded.values() for _, p in cases if p.until), default=inf),
    )


def _protection(
    world: World, entitlement: Entitlement, cases: list[tuple[Victim, Protection]]
) -> tuple[str, str]:
    """What it is, and the change that would lift it."""
    victims, (shield, name, _) = [victim for victim, _ in cases], cases[0][1]
    whom, until = _names(victims), max(protection.until for _, protection in cases)
    several = len({str(victim.app) for victim in victims}) > 1
    are, have, rank = ("are", "have", "rank") if several else ("is", "has", "ranks")
    match shield:
        case Shield.PRIORITY:
            top, most = victims[0].terms[:2]
            assert top
            priority = max(task.pod.priority for victim in victims for task in victim.tasks)
            offset = f"priority.offset to {most} and " if top.policy.priority_offset > most else ""
            lifted = any(
                q.policy.priority_offset or q.policy.priority_fence for q in (top, *entitlement.above)
            )
            return (
                f"{whom} {rank} higher, with priority {priority}"
                + " and the queues' offsets and fences" * lifted,
                f"set {offset}priority.policy to fence on {name}",
            )
        case Shield.FENCE:
            return (
                f"{whom} {are} outside the fence of {name} (preemption.policy)",
                f"set preemption.policy to default on {name} and the queues below it",
            )
        case Shield.POLICY:
            return (
                f"{whom} {are} protected by preemption.policy: disabled on {name}",
                f"set preemption.policy to default on {name}",
            )
        case Shield.MIN_RUNTIME:
            return (
                f"{whom} {have} a minimum run time until {phrases.second(until, world.now)}",
                f"set dibs.preemption.minruntime to 0s on {name}",
            )
        case Shield.BUDGET:
            budget = mention(f"the disruption budget {name}", "disruption budget", name.partition("/")[0])
            return f"{budget} protects {whom}", f"let {budget} allow the eviction of {whom}"
        case Shield.REFUSAL:
            return f"the API server has refused to evict {whom}, which is tried again shortly", ""
        case Shield.GUARANTEE:
            return f"{whom} {are} within all that the guarantee of {name} names", ""


def _names(victims: list[Victim]) -> str:
    return listing(list(dict.fromkeys(str(victim.app) for victim in victims)), _SHOWN)
