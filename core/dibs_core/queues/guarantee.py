"""What a guarantee covers, and what a queue borrows beyond it.

A guarantee in a pool is a part of the plain resource's that serves only there. The rest serves anywhere.
"""

from collections.abc import Mapping

from dibs_core.queues.tree import Queue
from dibs_core.resources import POOL, Resources


def within_guarantee(queue: Queue, more: Resources, charged: bool = False) -> bool:
    """Whether the queue's own guarantee covers `more`, on top of what it uses or as a part of that."""
    return any(name in more for name in queue.guaranteed) and not exceeded(queue, more, charged)


def exceeded(queue: Queue, more: Resources, charged: bool = False) -> list[str]:
    """The plain resources whose guarantee does not cover `more`."""
    used, guaranteed = queue.account.used, queue.guaranteed
    after = used if charged else {name: used.get(name, 0) + more.get(name, 0) for name in guaranteed}
    if not queue.in_pools:
        return [name for name, amount in guaranteed.items() if after.get(name, 0) > amount]
    return [
        name
        for name in guaranteed
        if POOL not in name
        and _beyond(queue, name, after) > 0
        and not (name in more and more[name] == sum(more.get(part, 0) for part in _kept(queue, name, after)))
    ]


def borrowed(queue: Queue, used: Mapping[str, int], name: str, pool: str = "") -> int:
    """How much of a resource this use is beyond the guarantee. What that omits is guaranteed zero."""
    if POOL in name:
        return used.get(name, 0) - queue.guaranteed.get(name, 0)
    amount = _beyond(queue, name, used)
    return min(amount, borrowed(queue, used, name + POOL + pool)) if pool else amount


def _beyond(queue: Queue, name: str, used: Mapping[str, int]) -> int:
    idle = sum(max(0, queue.guaranteed[part] - used.get(part, 0)) for part in queue.in_pools.get(name, ()))
    return used.get(name, 0) + idle - queue.guaranteed.get(name, 0)


def _kept(queue: Queue, name: str, used: Mapping[str, int]) -> list[str]:
    return [part for part in queue.in_pools.get(name, ()) if used.get(part, 0) <= queue.guaranteed[part]]
