"""The grounds for preemption. Each says whose work an ask may evict; one search serves all."""

from dataclasses import dataclass

from dibs_core.decisions import Ground
from dibs_core.model.ask import Ask
from dibs_core.model.choices import Choice, choices
from dibs_core.planning.preemption.fairness import Claim, claim
from dibs_core.planning.verdict import Cause, Verdict
from dibs_core.planning.world import World
from dibs_core.queues.guarantee import exceeded, within_guarantee
from dibs_core.queues.policy import Reach
from dibs_core.queues.quota import APPLICATIONS
from dibs_core.queues.tree import Queue
from dibs_core.records import Window
from dibs_core.resources import Resources


@dataclass(frozen=True, slots=True)
class Entitlement:
    ground: Ground
    choice: Choice
    above: tuple[Queue, ...]
    """The queues of its lineage from whose siblings it may take, fences aside."""
    behind: Ask | None = None
    """The head of its leaf, if the guarantee covers only one of the two. It then has to wait."""
    claim: Claim | None = None
    """For a fair share."""
    reservation: Window | None = None


def may_preempt(ask: Ask) -> bool:
    return ask.queue.may_claim or ask.queue.policy.priority_preemption is not Reach.DISABLED


def entitlements(world: World, ask: Ask, verdict: Verdict, reach: Reach | None = None) -> list[Entitlement]:
    """In the order of trying: a reservation, a guarantee, a fair share, priority, and each pool by pool."""
    begun = [window for window in world.reservations_of(ask.queue) if window.covers(world.now)]
    if ask.room_coming or not (reach or begun or may_preempt(ask)):
        return []
    head = None if ask.ignores_earmarks else world.backlog.head_before(ask)
    head = head if head and head.pod.preempts else None
    verdicts = [each for each in (verdict, *verdict.others) if _lacks_room(ask, each)]
    reserved = [_for_reservation(ask, each, window) for window in begun for each in verdicts]
    found = [_for_guarantee(world, ask, each, head) for each in verdicts]
    if ask.queue.policy.fair_share:
        # A leaf's own guarantee reaches all that its share would.
        unserved = [
            v for v, right in zip(verdicts, found, strict=True) if not (right and ask.queue.guaranteed)
        ]
        found += [_for_fair_share(world, ask, each, head) for each in unserved]
    if (reach := reach or ask.queue.policy.priority_preemption) is not Reach.DISABLED:
        found += (_for_priority(ask, each, head, reach) for each in verdicts)
    return list(filter(None, reserved + found))


def still_holds(world: World, ask: Ask, entitlement: Entitlement) -> bool:
    """Other work of its queue may have used up the guarantee since."""
    if entitlement.claim:
        return entitlement.claim.covers(world, entitlement.claim.charge)
    if entitlement.reservation:
        return entitlement.reservation in world.reserved
    if entitlement.ground in (Ground.PRIORITY, Ground.CONSOLIDATION):
        return True
    return _entitled(world, entitlement.above[0], entitlement.choice.charge(ask))


def _for_reservation(ask: Ask, verdict: Verdict, window: Window) -> Entitlement | None:
    """It gives room, and no quota."""
    charge = verdict.choice.charge(ask)
    own = (account for account in ask.limited if account.holder or window.admits(account.path))
    if not all(account.allows(charge, account.used) for account in own):
        return None
    return Entitlement(Ground.RESERVATION, verdict.choice, (), reservation=window)


def _for_guarantee(world: World, ask: Ask, verdict: Verdict, head: Ask | None) -> Entitlement | None:
    """Only work that stays within a guarantee takes, so two queues never evict each other back and forth."""
    charge, guarantor, lineage = verdict.choice.charge(ask), ask.queue.guarantor, ask.queue.lineage
    if guarantor is None or ask.queue.demoted_by or not _entitled(world, guarantor, charge):
        return None
    at = lineage.index(guarantor)
    inside = [queue.account for queue in lineage[: at + 1]]
    if any((a.holder or a in inside) and not a.allows(charge, a.used) for a in ask.limited):
        return None
    if verdict.cause is Cause.EARMARK and not _promised_to_a_borrower(world, ask, verdict):
        return None
    theirs = _covered_charge(world, head, verdict.choice) if head and not head.attempts.no_victims else None
    shared = theirs is None or _entitled(world, guarantor, charge + theirs)
    return Entitlement(Ground.GUARANTEE, verdict.choice, lineage[at:-1], None if shared else head)


def _for_fair_share(world: World, ask: Ask, verdict: Verdict, head: Ask | None) -> Entitlement | None:
    charge = verdict.choice.charge(ask)
    if (ours := claim(world, ask, charge)) is None:
        return None
    first = head and not head.attempts.no_victims and ours.covers(world, head.total)
    behind = head if head and first and not ours.covers(world, charge + head.total) else None
    return Entitlement(Ground.FAIR_SHARE, verdict.choice, ours.above, behind, ours)


def _for_priority(ask: Ask, verdict: Verdict, head: Ask | None, reach: Reach) -> Entitlement | None:
    if head and head.priority >= ask.priority:
        return None
    far = reach is Reach.CLUSTER and not ask.queue.demoted_by
    return Entitlement(Ground.PRIORITY, verdict.choice, ask.queue.lineage[:-1] if far else ())


def _lacks_room(ask: Ask, verdict: Verdict) -> bool:
    """Eviction frees no place under maxapplications: the victim's replacement pods keep it running."""
    if verdict.account:
        return not any(APPLICATIONS in a.excess(ask.charge, a.used) for a in ask.limited)
    return verdict.cause in (Cause.ROOM, Cause.TOTAL, Cause.EARMARK)


def _entitled(world: World, queue: Queue, charge: Resources) -> bool:
    """Whether the queue stays within its guarantee, counting what is already being freed for it."""
    coming = world.nominations.quota.get(queue.account)
    return within_guarantee(queue, charge) and not (coming and exceeded(queue, charge + Resources(coming)))


def _covered_charge(world: World, other: Ask, ours: Choice) -> Resources | None:
    """The other ask's charge, if its guarantee covers that in a pool that is of use to us."""
    guarantor = None if other.queue.demoted_by else other.queue.guarantor
    pools = set(ours.pools.values())
    for choice in choices(world.nodes, other):
        apart = pools and choice.pools and pools.isdisjoint(choice.pools.values())
        if guarantor and not apart and _entitled(world, guarantor, choice.charge(other)):
            return choice.charge(other)
    return None


def _promised_to_a_borrower(world: World, ask: Ask, verdict: Verdict) -> bool:
    """Such room could be taken back as soon as the borrower started."""
    if not (verdict.earmark and verdict.earmark.promised):
        return False
    rival, heads = verdict.earmark.ask, world.backlog.heads
    shares = rival.queue.guarantor is ask.queue.guarantor and not rival.queue.demoted_by
    borrows = not (shares or _covered_charge(world, rival, verdict.choice))
    return borrows and heads.rank(rival)[:2] >= heads.rank(ask)[:2]
