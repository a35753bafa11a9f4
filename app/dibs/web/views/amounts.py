"""Resource vectors as the views hand them out, and as people read them."""

from collections.abc import Collection, Iterable, Mapping
from itertools import groupby

from dibs.web.views.records import Amounts, QueueView
from dibs_core.devices import DEVICES
from dibs_core.queues.quota import APPLICATIONS
from dibs_core.records import Shape
from dibs_core.resources import CPU, MEMORY, PODS, POOL, is_extended, number, plain_name, quantity

CLUSTER, POOLS = "cluster", "pools"


def amounts(vector: Mapping[str, float], *, zeros: bool = False) -> Amounts:
    """A copy, without the count of applications that quotas keep among their resources."""
    return {name: number(n) for name, n in vector.items() if name != APPLICATIONS and (n or zeros)}


def total(shapes: Iterable[Shape]) -> Amounts:
    summed: dict[str, int] = {}
    for shape, alike in groupby(shapes):
        count = len(list(alike))
        for name, amount in shape.size.pairs:
            summed[name] = summed.get(name, 0) + amount * count
    return amounts(summed) if summed else {}


def in_order(names: Iterable[str]) -> list[str]:
    """cpu and memory, then devices, then the rest; each before its parts in pools."""

    def rank(name: str) -> tuple[bool, bool, bool, str, str]:
        plain = plain_name(name)
        return plain != CPU, plain != MEMORY, not is_extended(plain), plain, name

    return sorted(set(names), key=rank)


def is_claimed(name: str) -> bool:
    """Whether it is a class of devices, which may exist though no node counts any."""
    return plain_name(name).endswith(DEVICES)


def short_name(name: str) -> str:
    """Without its pool. A class of devices has a name too long for a bar."""
    return plain_name(name).replace(DEVICES, " devices")


def telling(names: Collection[str]) -> list[str]:
    """Of those in pools, the ones that say most: a pool's devices, or its cpu if it has none."""
    with_devices = {name.partition(POOL)[2] for name in names if is_extended(name)}
    parts = ((name, *name.partition(POOL)[::2]) for name in names)
    return [
        name
        for name, plain, pool in parts
        if pool and (is_extended(plain) or (plain == CPU and pool not in with_devices))
    ]


def shown_resources(queue: QueueView) -> list[str]:
    """Those that it has a quota or a share of, uses or waits for."""
    asked = (name for name in (*queue.used, *queue.pending) if name != PODS and POOL not in name)
    marked = (name for name in (*queue.standing, *queue.fair_share) if name != APPLICATIONS)
    return in_order([*queue.guaranteed, *queue.max, *asked, *marked, *telling(queue.used)]) or [CPU]


def rounded(name: str, amount: float) -> str:
    """Short enough for a table: `2.5`, `1.95Gi`. Sums of bytes are seldom round, and are never rounded up."""
    name = plain_name(name)
    exact = quantity(name, amount)
    if name == CPU:
        return f"{amount / 1000:.3f}".rstrip("0").rstrip(".")
    if len(exact) > 5 and amount >= 1024 and (name in (MEMORY, "ephemeral-storage") or "hugepages-" in name):
        power = min(6, (int(amount).bit_length() - 1) // 10)
        steps = 100 if amount < 10 * 1024**power else 10
        return f"{amount * steps // 1024**power / steps:g}{'KMGTPE'[power - 1]}i"
    return exact


def beside(name: str, amount: float, *others: float | None) -> str:
    """Rounded, unless that would make it look the same as one of the others that it is compared with."""
    text = rounded(name, amount)
    alike = any(other not in (None, amount) and rounded(name, other or 0) == text for other in others)
    return quantity(name, amount) if alike else text


def queue_figure(queue: QueueView, name: str, amount: float) -> str:
    figures = (queue.used, queue.guaranteed, queue.max, queue.ceiling)
    return beside(name, amount, *(figure.get(name) for figure in figures))


def tighter_bound(queue: QueueView, name: str) -> str:
    """What holds the queue below its own maximum, or in place of one."""
    source, most = (
        queue.ceiling_from.get(name, CLUSTER),
        queue_figure(queue, name, queue.ceiling.get(name, 0)),
    )
    if source == CLUSTER:
        uncounted = is_claimed(name) and name not in queue.ceiling
        return "" if uncounted else f"{most} in the {'pool' if POOL in name else 'cluster'}"
    if source == POOLS:
        return f"{most} max by pool"
    if source == queue.path:
        return "" if queue.max.get(name) == queue.ceiling[name] else f"{most} max in all pools"
    return f"{most} max of {source}"


def queue_notes(queue: QueueView, name: str) -> list[str]:
    notes = []
    if name in queue.fair_share:
        notes.append(f"fair share {queue_figure(queue, name, queue.fair_share[name])}")
    if name in queue.unbacked:
        notes.append(f"{rounded(name, queue.unbacked[name])} on deleted or overcommitted nodes")
    return notes


def sizes(vector: Mapping[str, float]) -> str:
    """As in `cpu 2.5, memory 1.5Gi`. The pod count is left out unless it is all there is."""
    names = [name for name in in_order(vector) if plain_name(name) != PODS] or list(vector)
    return ", ".join(f"{name} {rounded(name, vector[name])}" for name in names)
