"""What a guarantee covers, and what a queue borrows beyond it.

A guarantee in a pool is a part of the plain resource's that serves only there. The rest serves anywhere.
"""

from collections.abc import Mapping

from dibs_core.queues.tree import Queue
from dibs_core.resources import POOL, Resources, plain_name


def within_guarantee(queue: Queue, more: Resources) -> bool:
    """Whether the queue's own guarantee covers `more` on top of what it uses."""
    used, guaranteed = queue.account.used, queue.guaranteed
    if not any(name in more for name in guaranteed):
        return False
    if not queue.in_pools:
        return all(used.get(name, 0) + more.get(name, 0) <= amount for name, amount in guaranteed.items())
    after = {name: used.get(name, 0) + more.get(name, 0) for name in guaranteed}
    return all(
        _beyond(queue, name, after) <= 0
        or (name in more and more[name] == sum(more.get(part, 0) for part in _kept(queue, name, after)))
        for name in guaranteed
        if POOL not in name
    )


def borrowed(queue: Queue, name: str, pool: str = "") -> int:
    """How much of a resource the queue uses beyond its guarantee. What that omits is guaranteed zero."""
    used = queue.account.used
    if POOL in name:
        return used.get(name, 0) - queue.guaranteed.get(name, 0)
    amount = _beyond(queue, name, used)
    return min(amount, borrowed(queue, name + POOL + pool)) if pool else amount


def names(queue: Queue, resource: str) -> bool:
    return plain_name(resource) in queue.guaranteed


def _beyond(queue: Queue, name: str, used: Mapping[str, int]) -> int:
    idle = sum(max(0, queue.guaranteed[part] - used.get(part, 0)) for part in queue.in_pools.get(name, ()))
    return used.get(name, 0) + idle - queue.guaranteed.get(name, 0)


def _kept(queue: Queue, name: str, used: Mapping[str, int]) -> list[str]:
    return [part for part in queue.in_pools.get(name, ()) if used[part] <= queue.guaranteed[part]]
