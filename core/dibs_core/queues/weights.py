"""How siblings divide what is beyond their guarantees: the order in which they get it, and their shares."""

from collections.abc import Iterable, Mapping
from math import floor

from dibs_core.queues.policy import Division
from dibs_core.queues.quota import APPLICATIONS
from dibs_core.queues.tree import Queue
from dibs_core.resources import PODS, POOL, is_extended, part, plain_name

_SLIGHT = 1e-9
"""The weight of no guarantee: nothing beside a sibling that has one, and equal among those that have none."""
_ROUNDING = 1e-4


def deciding(names: Iterable[str]) -> list[str]:
    """Work that has devices is measured by them alone, since its CPUs and memory only come with those."""
    plain = [name for name in names if POOL not in name and name != APPLICATIONS]
    return [name for name in plain if is_extended(name)] or [name for name in plain if name != PODS] or plain


def level(queue: Queue, amounts: Mapping[str, float], capacity: Mapping[str, int]) -> float:
    """Below 1 within its guarantee. Beyond that, siblings that have their fair shares are level."""

    def of(name: str) -> float:
        least = queue.guaranteed.get(name, 0)
        if amounts[name] < least:
            return amounts[name] / least
        whole = (capacity.get(name) or 1) if _weighted(queue) else 1
        return 1 + (amounts[name] - least) / (whole * weight(queue, name))

    return max(map(of, deciding(name for name in amounts if amounts[name])), default=0)


def weight(queue: Queue, name: str) -> float:
    if queue.demoted_by:
        return _SLIGHT**2
    if _weighted(queue):
        return queue.policy.weight or 1
    return queue.guaranteed.get(plain_name(name)) or _SLIGHT


def _weighted(queue: Queue) -> bool:
    return queue.parent is not None and queue.parent.division is Division.BY_WEIGHT


def divide(
    name: str, whole: int, wanted: Mapping[Queue, int], owed: Mapping[Queue, int], pieces: int
) -> dict[Queue, int]:
    """Each sibling gets what it is owed, and the rest by weight. What one does not want goes to others.

    The rest is rounded down, with so many `pieces` to a unit.
    """
    shares = {queue: min(owed[queue], most) for queue, most in wanted.items()}
    surplus = max(0, whole - sum(shares.values()))
    weights = {queue: weight(queue, name) for queue in wanted}
    hungriest_first = sorted(wanted, key=lambda queue: (shares[queue] - wanted[queue]) / weights[queue])
    rivals, total = {}, 0.0
    for queue in hungriest_first:
        rivals[queue] = total = total + weights[queue]
    left = float(surplus)
    for queue in reversed(hungriest_first):
        more = min(wanted[queue] - shares[queue], left * weights[queue] / rivals[queue])
        shares[queue] += part(floor(more * pieces + _ROUNDING), pieces)
        left -= more
    return shares
