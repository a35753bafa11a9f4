"""Warnings about what a queue file names or promises and the nodes do not have."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from dibs.web.views.amounts import beside, is_claimed
from dibs_core.config import Config, QueueConfig
from dibs_core.devices import DEVICES
from dibs_core.queues.tree import Queue
from dibs_core.resources import PODS, POOL, is_extended, plain_name
from dibs_core.words import listing
from dibs_shim.queuefile.source import quoted

_MOST = 20


class Absent:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._queues: dict[str, dict[str, None]] = {}
        """By resource, those that have a quota of it."""
        for path, queue in config.queues.items():
            for name in _named(queue):
                self._queues.setdefault(name, {})[path] = None

    def warnings(self, capacity: Mapping[str, int], classes: Collection[str] | None = None) -> list[str]:
        """None about a cluster with no nodes, where all is absent. `classes` are of devices, if known."""
        if not capacity.get(PODS):
            return []
        pools = (pool for pool in self.config.pools if not capacity.get(PODS + POOL + pool.name))
        empty = {pool.name: ",".join(map("=".join, pool.selector.items())) for pool in pools}
        found = [
            f"pool {name} has no node: none matches {selector!r}, or an earlier pool has those that do"
            for name, selector in empty.items()
        ]
        devices = sorted(name for name, amount in capacity.items() if amount and is_extended(name))
        offered = f"; the nodes have {listing(devices, 6)}" if devices else ""
        for name, queues in self._queues.items():
            pool = name.partition(POOL)[2]
            if not (is_claimed(name) or capacity.get(name) or pool in empty or len(found) >= _MOST):
                where = f" of pool {pool}" if pool else ""
                found.append(
                    f"no node{where} has {quoted(plain_name(name))}, "
                    f"which is in the quota of {listing(list(queues), 2)}{offered}"
                )
        if classes is not None:
            found += self._unknown_classes(classes)
        return found[:_MOST]

    def _unknown_classes(self, classes: Collection[str]) -> Iterator[str]:
        unknown: dict[str, dict[str, None]] = {}
        for name, queues in self._queues.items():
            if is_claimed(name) and (device_class := plain_name(name).removesuffix(DEVICES)) not in classes:
                unknown.setdefault(device_class, {}).update(queues)
        known = f"; the cluster has {listing(sorted(classes), 6)}" if classes else ""
        for name, queues in unknown.items():
            where = listing(list(queues), 2)
            yield f"there is no DeviceClass {quoted(name)}, which is in the quota of {where}{known}"


def overpromised(root: Queue, capacity: Mapping[str, int]) -> list[str]:
    """By the tree as it is, since each queue that a rule has made may have a guarantee too."""
    return [
        f"the guarantees add up to {name} {beside(name, total, most)}, but the nodes have "
        f"{beside(name, most, total)}, so they cannot all be kept; lower them, or add nodes"
        for name, total in sorted(_guaranteed(root).items())
        if 0 < (most := capacity.get(name, 0)) < total
    ][:_MOST]


def _guaranteed(queue: Queue) -> Mapping[str, int]:
    """A parent's guarantee covers those of its children."""
    if not queue.children:
        return queue.guaranteed
    below: Counter[str] = Counter()
    for child in queue.children.values():
        if promised := _guaranteed(child):
            below.update(promised)
    return below | Counter(queue.guaranteed)


def _named(queue: QueueConfig) -> Iterator[str]:
    """A zero asks nothing of the nodes, and the file's reader has warned of names that no pod can have.

    A zero for a misspelt class of devices leaves the real one open.
    """
    quotas = [queue.guaranteed, queue.max, *(limit.max for limit in queue.limits)]
    quotas += [queue.template.guaranteed, queue.template.max] if queue.template else []
    quotas += [dict.fromkeys(queue.budget.seconds, 1)] if queue.budget else []
    for name, amount in (pair for quota in quotas for pair in quota.items()):
        if is_claimed(name) or (amount and (is_extended(name) or name.startswith("hugepages-"))):
            yield name
