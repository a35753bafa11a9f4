"""The ways to put an ask in pools, in the order in which they are tried."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, product

from dibs_core.cluster.index import Counts, Nodes
from dibs_core.cluster.pools import confined
from dibs_core.model.application import Need
from dibs_core.model.ask import Ask
from dibs_core.queues.guarantee import within_guarantee
from dibs_core.records import Shape
from dibs_core.resources import Resources, with_pool

_MOST_MIXED = 32


@dataclass(frozen=True, slots=True, eq=False)
class Choice:
    pools: Mapping[Shape, str] = field(default_factory=dict)
    """The pool that each of these shapes must stay in. The nodes that are in none count as one, named ""."""
    shapes: Mapping[Shape, Shape] = field(default_factory=dict)
    """Those shapes, as the node index knows them."""
    pooled_charge: Resources | None = None
    spans: bool = False
    """Whether its other pods, which may go to any pool, must mind a quota on some."""

    def charge(self, ask: Ask) -> Resources:
        return ask.charge if self.pooled_charge is None else self.pooled_charge

    def counts(self, ask: Ask) -> Counts:
        shapes = self.shapes
        return tuple([(shapes.get(shape, shape), n) for shape, n in ask.counts]) if shapes else ask.counts


ANYWHERE = Choice()
"""Nodes are ranked by pool, so this alone keeps the pools' order."""
_NO_CHOICE = (ANYWHERE,)


def choices(nodes: Nodes, ask: Ask) -> Sequence[Choice]:
    if not nodes.pools:
        return _NO_CHOICE
    limited = any(name in ask.total for account in ask.app.limited for name in account.in_pools)
    guarantor = ask.queue.guarantor
    guaranteed = guarantor is not None and any(name in ask.total for name in guarantor.in_pools)
    together = [need for need, _, _ in ask.batches if need.extended and need.group]
    if not (limited or guaranteed or together):
        return _NO_CHOICE
    suited = {shape: _open_to(nodes, ask, shape) for shape, _ in ask.counts}
    fixed = {shape: pools[0] for shape, pools in suited.items() if len(pools) == 1}
    fixed |= {need.shape: pool for need in together if (pool := _taken(ask, need, suited)) is not None}

    def choice(pools: Mapping[Shape, str]) -> Choice:
        pools = {**fixed, **pools}
        shapes = {shape: confined(shape, pool) for shape, pool in pools.items()}
        return Choice(pools, shapes, ask.charge_in(pools), limited and len(pools) < len(suited))

    free = [shape for shape in suited if shape not in fixed]
    stay = [shape for shape in free if ask.size == 1 or any(need.shape is shape for need in together)]
    if stay:
        found = list(map(choice, _in_one_pool(suited, stay)))
        if len(stay) > 1 and not any(_ever(nodes, ask, option) for option in found):
            mixed = islice(product(*(suited[shape] for shape in stay)), _MOST_MIXED)
            found = [choice(dict(zip(stay, pools, strict=True))) for pools in mixed]
    else:
        whole = map(choice, _in_one_pool(suited, free)) if guaranteed and free else ()
        found = [*(option for option in whole if _in_own_pool(ask, option)), choice({})]
    if guaranteed:
        found.sort(key=lambda option: not _in_own_pool(ask, option))
    return found or _NO_CHOICE


def covered(nodes: Nodes, ask: Ask) -> bool:
    """Whether there is a way for it to stay within its queue's guarantee."""
    guarantor = ask.queue.guarantor
    if guarantor is None:
        return False
    options = choices(nodes, ask) if guarantor.in_pools else _NO_CHOICE
    return any(within_guarantee(guarantor, choice.charge(ask)) for choice in options)


def _taken(ask: Ask, need: Need, suited: Mapping[Shape, list[str]]) -> str | None:
    """The pool where the need's group already is. Later members and replacements follow it."""
    group = need.group
    if not (group and group.gang.admitted):
        return None
    for room in chain((s.allocation for s in group.slots), (t.allocation for t in group.unassigned)):
        stays = (
            room and room.node.spec and room not in ask.replaces and Need(room.shape, room.traits).extended
        )
        if room and stays and (room.shape is need.shape or room.node.pool in suited[need.shape]):
            return room.node.pool
    return None


def _open_to(nodes: Nodes, ask: Ask, shape: Shape) -> list[str]:
    """The pools that suit the shape, less those that a quota closes to it, unless that is all of them."""
    pools = nodes.suited.pools(shape)
    for account in ask.app.limited:
        if account.in_pools and len(pools) > 1:
            pools = [pool for pool in pools if account.allows(with_pool(shape.size, pool), {})] or pools
    return pools


def _in_one_pool(suited: Mapping[Shape, list[str]], shapes: list[Shape]) -> Iterator[dict[Shape, str]]:
    for pool in suited[shapes[0]]:
        if all(pool in suited[shape] for shape in shapes):
            yield dict.fromkeys(shapes, pool)


def _ever(nodes: Nodes, ask: Ask, choice: Choice) -> bool:
    """Whether the quotas and the pool are large enough for it, by sums."""
    charge, capacity = choice.charge(ask), nodes.capacity
    roomy = all(amount <= capacity.get(name, amount) for name, amount in charge.pairs)
    return roomy and all(account.allows(charge, {}) for account in ask.app.limited)


def _in_own_pool(ask: Ask, choice: Choice) -> bool:
    """Whether it stays within what its queue is guaranteed in that very pool."""
    guarantor, charge = ask.queue.guarantor, choice.charge(ask)
    assert guarantor
    there = any(part in charge for parts in guarantor.in_pools.values() for part in parts)
    return there and within_guarantee(guarantor, charge)
