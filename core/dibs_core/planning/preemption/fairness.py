"""Who may evict for a fair share, and from whom.

The preemptor's queues stay within their shares, and the victim's at or above theirs. So the victim has no
right to come back, and evictions stop.
"""

from collections.abc import Collection, Iterable
from itertools import takewhile
from typing import NamedTuple

from dibs_core.backlog.shares import Shares
from dibs_core.model.ask import Ask
from dibs_core.model.choices import covered
from dibs_core.planning.preemption.leaving import Borrowing
from dibs_core.planning.world import World
from dibs_core.queues.tree import Queue
from dibs_core.queues.weights import deciding
from dibs_core.resources import NOTHING, POOL, Resources, Tally, plain_name


class Claim(NamedTuple):
    """An ask's claim to its queue's fair share."""

    shares: Shares
    above: tuple[Queue, ...]
    """From its leaf upwards, the queues that have the right and stay within their shares."""
    charge: Resources

    @property
    def named(self) -> Resources:
        """The leaf's shares that it rests on."""
        return Resources({name: self.shares.of(self.above[0], name) for name in _measured(self.charge)})

    def covers(self, world: World, charge: Resources) -> bool:
        return all(_within(world, self.shares, queue, charge) for queue in self.above)

    def passes(self, world: World, ask: Ask, head: Ask) -> bool:
        """Whether it may ignore the head's earmark, since the head's queue has its share already."""
        if head.boosted or head.pressing or covered(world.nodes, head):
            return False
        for ours in self.above:
            top = next((queue for queue in head.queue.lineage if queue.parent is ours.parent), ours)
            if top is not ours:
                served = (
                    any(
                        q.account.used.get(name, 0) >= self.shares.of(q, name)
                        for name in deciding(head.total)
                    )
                    for q in head.queue.up_to(top)
                )
                outranked = head.queue.lifted(head.priority, top) > ask.queue.lifted(ask.priority, ours)
                return all(served) and not outranked
        return False


def claim(world: World, ask: Ask, charge: Resources) -> Claim | None:
    if not ask.queue.policy.fair_share or ask.queue.demoted_by:
        return None
    if any(account.holder and not account.allows(charge, account.used) for account in ask.limited):
        return None
    shares = world.shares.at(world.now)

    def entitled(queue: Queue) -> bool:
        allowed = queue.policy.fair_share and queue.account.allows(charge, queue.account.used)
        return allowed and _within(world, shares, queue, charge)

    above = tuple(takewhile(entitled, ask.queue.lineage[:-1]))
    return Claim(shares, above, charge) if above else None


def exceeded_share(world: World, queue: Queue, charge: Resources) -> dict[str, int]:
    """The queue's shares that have no room for the charge."""
    shares = world.shares.at(world.now)
    over = (name for name in _measured(charge) if not _has_room(world, shares, queue, name, charge[name]))
    return {name: shares.of(queue, name) for name in over}


def _measured(charge: Resources) -> list[str]:
    """The deciding resources, also in their pools."""
    names = deciding(charge)
    return [name for name in charge if plain_name(name) in names]


def _within(world: World, shares: Shares, queue: Queue, charge: Resources) -> bool:
    return all(_has_room(world, shares, queue, name, charge[name]) for name in _measured(charge))


def _has_room(world: World, shares: Shares, queue: Queue, name: str, amount: int) -> bool:
    coming = world.nominations.quota.get(queue.account, NOTHING).get(name, 0)
    return queue.account.used.get(name, 0) + coming + amount <= shares.of(queue, name)


def has_surplus(claim: Claim, borrowing: Borrowing, queues: Iterable[Queue]) -> bool:
    """Whether each is above its share of something that the claim is about, perhaps only in one pool."""

    def above_share(queue: Queue) -> bool:
        used = borrowing.used(queue)
        return any(used[n] > claim.shares.of(queue, n) for n in used if plain_name(n) in claim.charge)

    return all(map(above_share, queues))


class Surplus:
    """What queues hold beyond their shares, while one search takes from it."""

    def __init__(self, world: World, claim: Claim) -> None:
        self._world, self._claim = world, claim
        self._relied_on: dict[tuple[Queue, str], None] = {}

    def allows(
        self, borrowing: Borrowing, queues: Collection[Queue], held: Tally, short: list[tuple[str, str]]
    ) -> bool:
        """Whether these can lose so much: of something that is short, and of what decides for the victim."""
        pools = list(dict.fromkeys(pool for _, pool in short))
        wanted = [_in_pool(plain_name(name), pool) for name, pool in short if self._may_enter(pool)]
        own = [_in_pool(name, pool) for name in deciding(held) for pool in pools]
        return all(self._can_spare(borrowing, q, held, names) for q in queues for names in (wanted, own))

    def overdrawn(self, borrowing: Borrowing) -> bool:
        """Whether one is below its share now, as its other work has ended while the search paused."""
        shares = self._claim.shares
        return any(borrowing.used(q).get(name, 0) < shares.of(q, name) for q, name in self._relied_on)

    def _can_spare(self, borrowing: Borrowing, queue: Queue, held: Tally, names: list[str]) -> bool:
        used = borrowing.used(queue)
        for name in names:
            if held.get(name) and used.get(name, 0) - held[name] >= self._claim.shares.of(queue, name):
                self._relied_on[queue, name] = None
                return True
        return False

    def _may_enter(self, pool: str) -> bool:
        """Work that may go to any pool must also stay within its share of the one where it makes room."""
        shares, above, charge = self._claim
        return not pool or all(
            _has_room(self._world, shares, queue, _in_pool(name, pool), charge[name])
            for queue in above
            for name in deciding(charge)
        )


def _in_pool(name: str, pool: str) -> str:
    return name + POOL + pool if pool else name
