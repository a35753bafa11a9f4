"""The ways to put an ask in pools and near its volumes, in the order in which they are tried."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, islice, product
from operator import add

from dibs_core.cluster.eligible import confined
from dibs_core.cluster.fits import Counts
from dibs_core.cluster.index import Nodes
from dibs_core.equivalents import counted
from dibs_core.model.application import Need
from dibs_core.model.ask import Ask
from dibs_core.queues.guarantee import within_guarantee
from dibs_core.records import Shape
from dibs_core.resources import NOTHING, POOL, Resources, with_pool

_MOST_MIXED = 32
_sum = lru_cache(maxsize=8192)(add)

_Open = tuple[tuple[str, ...], ...]
"""For each of an ask's shapes, the pools that it may go to."""


@dataclass(frozen=True, slots=True, eq=False)
class Choice:
    pools: Mapping[Shape, str] = field(default_factory=dict)
    """The pool that each of these shapes must stay in. The nodes that are in none count as one, named ""."""
    shapes: Mapping[Shape, Shape] = field(default_factory=dict)
    """Those shapes, as the node index knows them."""
    in_pools: Resources = NOTHING
    """Their sizes, under the names with a pool."""
    spans: bool = False
    """Whether its other pods, which may go to any pool, must mind a quota on some."""

    def charge(self, ask: Ask) -> Resources:
        if not self.pools:
            return ask.charge
        return ask.charge_in(self.pools) if ask.shares or ask.replaces else _sum(ask.charge, self.in_pools)

    def counts(self, ask: Ask) -> Counts:
        shapes = self.shapes
        return tuple([(shapes.get(shape, shape), n) for shape, n in ask.counts]) if shapes else ask.counts


ANYWHERE = Choice()
"""Nodes are ranked by pool, so this alone keeps the pools' order."""
_NO_CHOICE = (ANYWHERE,)


def choices(nodes: Nodes, ask: Ask) -> Sequence[Choice]:
    found = _in_pools(nodes, ask) if nodes.pools else _NO_CHOICE
    if not (ask.stateful and ask.size == 1):
        return found
    return [_near_volumes(nodes, ask.first, choice) for choice in found]


def reachable(nodes: Nodes, ask: Ask) -> Counts:
    """Its counts in all pools together. Those of one pod are narrowed to the nodes that reach its volumes."""
    if not (ask.stateful and ask.size == 1):
        return ask.counts
    return _near_volumes(nodes, ask.first, ANYWHERE).counts(ask)


def _near_volumes(nodes: Nodes, need: Need, choice: Choice) -> Choice:
    shape = choice.shapes.get(need.shape, need.shape)
    near = nodes.eligible.near_volumes(shape, need.traits)
    return choice if near is shape else replace(choice, shapes={need.shape: near})


def _in_pools(nodes: Nodes, ask: Ask) -> Sequence[Choice]:
    guarantor, total = ask.queue.guarantor, ask.total
    limited = any(name in total for account in ask.limited for name in account.in_pools)
    guaranteed = guarantor is not None and any(name in total for name in guarantor.in_pools)
    together = {need.shape: need for need, _, _ in ask.batches if need.group and need.extended}
    if not (limited or guaranteed or together):
        return _NO_CHOICE
    open_to = tuple([_open_to(nodes, ask, shape, together.get(shape)) for shape, _ in ask.counts])
    stay = tuple(together) if ask.size > 1 else (ask.first.shape,)
    found = _ways(ask.counts, open_to, stay, limited, mixed=False)
    if len(stay) > 1 and not any(_ever(nodes, ask, choice) for choice in found):
        found = _ways(ask.counts, open_to, stay, limited, mixed=True)
    if guaranteed:
        whole = found if stay else _ways(ask.counts, open_to, tuple(dict(ask.counts)), limited, mixed=False)
        own = [choice for choice in _in_own_pools(ask, whole) if _within(ask, choice)]
        if own:
            return [*own, *(choice for choice in found if all(choice.pools != c.pools for c in own))]
    return found or _NO_CHOICE


def covered(nodes: Nodes, ask: Ask) -> bool:
    """Whether there is a way for it to stay within its queue's guarantee."""
    guarantor = ask.queue.guarantor
    if guarantor is None or ask.queue.demoted_by:
        return False
    return within_guarantee(guarantor, ask.total) or (
        bool(guarantor.in_pools) and _within(ask, choices(nodes, ask)[0])
    )


@lru_cache(maxsize=4096)
def _ways(
    counts: Counts, open_to: _Open, stay: tuple[Shape, ...], limited: bool, mixed: bool
) -> list[Choice]:
    """The shapes that `stay` share one pool or, if `mixed`, have one each."""
    options = {shape: pools for (shape, _), pools in zip(counts, open_to, strict=True)}
    fixed = {shape: pools[0] for shape, pools in options.items() if len(pools) == 1}
    ways: Iterable[tuple[str, ...]] = islice(product(*(options[shape] for shape in stay)), _MOST_MIXED)
    if stay and not mixed:
        shared = (pool for pool in options[stay[0]] if all(pool in options[shape] for shape in stay))
        ways = ((pool,) * len(stay) for pool in shared)

    def choice(pools: Mapping[Shape, str]) -> Choice:
        sizes = (with_pool(shape.size, pools.get(shape, "")).beyond(shape.size) * n for shape, n in counts)
        shapes = {shape: confined(shape, pool) for shape, pool in pools.items()}
        return Choice(pools, shapes, sum(sizes, NOTHING), limited and len(pools) < len(counts))

    return [choice(fixed | dict(zip(stay, way, strict=True))) for way in ways]


def _open_to(nodes: Nodes, ask: Ask, shape: Shape, member: Need | None) -> tuple[str, ...]:
    """The pools that suit the shape, less those that a quota closes to it, unless that is all of them."""
    pools = nodes.eligible.pools(shape) or nodes.pools_asked_for(shape)
    if member and (taken := _taken(ask, member, pools)) is not None:
        return (taken,)
    size = counted(shape.size, nodes.equivalents) if ask.shares else shape.size
    for account in ask.limited:
        if any(size.get(name, 0) > least for name, least in account.in_pools.items()):
            pools = tuple(pool for pool in pools if account.allows(with_pool(size, pool), {})) or pools
    return pools


def _taken(ask: Ask, need: Need, suited: tuple[str, ...]) -> str | None:
    """The pool where the need's group already is. Later members and replacements follow it."""
    group = need.group
    if not (group and group.gang.admitted):
        return None
    replaced = set(ask.replaces)
    for room in chain((s.allocation for s in group.slots), (t.allocation for t in group.unassigned)):
        stays = room and room.node.spec and room not in replaced and Need(room.shape, room.traits).extended
        if room and stays and (room.shape is need.shape or room.node.pool in suited):
            return room.node.pool
    return None


def _ever(nodes: Nodes, ask: Ask, choice: Choice) -> bool:
    """Whether the quotas and the pool are large enough for it, by sums."""
    charge, capacity = choice.charge(ask), nodes.capacity
    roomy = all(amount <= capacity.get(name, amount) for name, amount in charge.pairs)
    return roomy and all(account.allows(charge, {}) for account in ask.limited)


def _in_own_pools(ask: Ask, found: Iterable[Choice]) -> Iterable[Choice]:
    """Those that use a pool in which its queue is guaranteed something that it asks for."""
    assert ask.queue.guarantor
    parts = (
        part for name, parts in ask.queue.guarantor.in_pools.items() if name in ask.total for part in parts
    )
    own = {part.partition(POOL)[2] for part in parts}
    return (choice for choice in found if not own.isdisjoint(choice.pools.values()))


def _within(ask: Ask, choice: Choice) -> bool:
    assert ask.queue.guarantor
    return within_guarantee(ask.queue.guarantor, choice.charge(ask))
