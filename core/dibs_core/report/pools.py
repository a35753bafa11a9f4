"""What a wait says about pools: where the ask is short, and how it stands in the others."""

from dibs_core.model.ask import Ask
from dibs_core.planning.earmarks.backfill import BackfillFilter
from dibs_core.planning.verdict import Cause, Verdict
from dibs_core.planning.world import World
from dibs_core.queues.quota import Account
from dibs_core.resources import Resources, describe
from dibs_core.words import listing

_SHOWN = 3


def tried_in(world: World, ask: Ask, verdict: Verdict) -> list[str]:
    pools = verdict.choice.pools
    each = (
        [pools[shape]] if shape in pools else world.nodes.eligible.pools(shape) for shape, _ in ask.counts
    )
    return list(dict.fromkeys(pool for suited in each for pool in suited)) if world.nodes.pools else []


def where(world: World, ask: Ask, verdict: Verdict) -> str:
    """As in " in pool h100"."""
    pools = tried_in(world, ask, verdict)
    return f" in {_pools(pools)}" if pools and all(pools) else ""


def elsewhere(world: World, ask: Ask, verdict: Verdict) -> str:
    if not world.nodes.pools or verdict.cause not in (Cause.ROOM, Cause.QUOTA):
        return ""
    if verdict.account and not verdict.account.allows(ask.charge, verdict.account.used):
        return ""
    others = [_standing(world, ask, other) for other in verdict.others[:_SHOWN]]
    tried = {pool for each in (verdict, *verdict.others) for pool in tried_in(world, ask, each)}
    for pool in (pool for pool in _with_room(world, ask) if pool not in tried):
        charge = ask.charge_in({shape: pool for shape, _ in ask.counts})
        if account := next((a for a in ask.limited if not a.allows(charge, a.used)), None):
            others.append(f"There is room in pool {pool}, but {_exceeding(account, charge)}.")
    if ask.size > 1 and any(other.cause is Cause.ROOM for other in verdict.others) and ask.first.extended:
        others.append("A group with extended resources or devices stays in one pool.")
    return " ".join(others)


def _standing(world: World, ask: Ask, verdict: Verdict) -> str:
    there = _pools(tried_in(world, ask, verdict))
    if account := verdict.account:
        roomy = all(world.nodes.fits.count(shape) >= count for shape, count in verdict.choice.counts(ask))
        start = f"There is room in {there}, but" if roomy else f"In {there},"
        return f"{start} {_exceeding(account, verdict.choice.charge(ask))}."
    return (
        f"The room in {there} is earmarked."
        if verdict.cause is Cause.EARMARK
        else f"It does not fit in {there} either."
    )


def _exceeding(account: Account, charge: Resources) -> str:
    limit = describe({name: account.limit[name] for name in account.excess(charge, account.used)})
    return f"it would exceed {account} ({limit})"


def _with_room(world: World, ask: Ask) -> list[str]:
    """On nodes that admit it, by sizes and maintenance alone."""
    if not any(account.in_pools for account in ask.limited):
        return []
    backfill = BackfillFilter(world, ask, ())
    lacking = {pool: dict(ask.counts) for pool in world.nodes.pools}
    for shape, _ in ask.counts:
        for node in world.nodes.eligible.nodes(shape.selector):
            if node.pool and not backfill.window_at(node):
                lacking[node.pool][shape] -= shape.size.copies(node.free)
    return [pool for pool, counts in lacking.items() if max(counts.values()) <= 0]


def _pools(pools: list[str]) -> str:
    return (
        f"pools {listing(pools, _SHOWN)}"
        if len(pools) > 1 and all(pools)
        else listing([f"pool {pool}" if pool else "the nodes that are in no pool" for pool in pools], _SHOWN)
    )
