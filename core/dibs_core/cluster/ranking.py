"""The order in which nodes are used: by the sort policy, and then those with devices, the fullest first."""

from bisect import bisect_left, insort
from collections.abc import Iterable
from functools import lru_cache

from dibs_core.cluster.eligible import InPool
from dibs_core.cluster.node import UNRANKED, Band, Node
from dibs_core.config import Config, NodeSort
from dibs_core.devices import devices_in
from dibs_core.records import Shape
from dibs_core.resources import NOTHING, PODS

_WHOLE = 1 << 100
"""A full node's share, fine enough to tell one byte on the largest node from any count of pods."""
_ARRIVALS = 1 << 48
_POOL = 1 << 200
"""From the ranks of one pool to those of the next, however far a node is overdrawn."""
_PACKED = _POOL // 4
"""Where the ranks of a pool's packed nodes lie, from those of its others."""
_PARTS = 1 << 32
"""Into how many parts a rank divides a device."""
_MOST_DEVICES = 256
"""More of something on one node is a measure, such as of a GPU's memory, or stands for no limit."""


class Ranking:
    """A rank is one whole number: the pool, the weighted share in use, the pod count, the arrival.

    That of a packed node has its free devices in place of the share and the count.
    """

    def __init__(self) -> None:
        self.pools: dict[str, int] = {}
        """Where the ranks of each pool lie, in the file's order."""
        self.ranks: list[int] = []
        """Sorted."""
        self.by_rank: dict[int, Node] = {}
        self._sorts: dict[str, NodeSort] = {}
        self._self_ruled: set[str] = set()
        """The pools whose own policy also decides on their nodes with devices."""
        self._unpacked: set[Node] = set()
        """The nodes that have devices which their rank does not count."""
        self.floor = lru_cache(4096)(self._floor)

    def configure(self, config: Config) -> None:
        usual = NodeSort(config.binpacking, config.weights)
        self._sorts = {"": usual} | {pool.name: pool.sort or usual for pool in config.pools}
        packing = (None, NodeSort(binpacking=True, weights=Config().weights))
        self._self_ruled = {pool.name for pool in config.pools if pool.sort not in packing}
        self.floor.cache_clear()
        self.pools.clear()
        self.pools.update((pool.name, at * _POOL) for at, pool in enumerate(config.pools, 1))

    def span(self, pool: str) -> tuple[int, int]:
        """The least rank that a node of the pool can have, and one beyond the greatest."""
        middle = self.pools.get(pool, 0)
        return middle - _POOL // 2, middle + _POOL // 2

    def _floor(self, shape: Shape) -> int:
        """No node that ranks before this is in the shape's pool and has enough devices free."""
        pool = shape.selector.pool if isinstance(shape.selector, InPool) else ""
        devices = max((shape.size[name] for name in devices_in(shape.size)), default=0)
        if devices and not self._unpacked:
            return self.pools.get(pool, 0) + _PACKED + devices * _PARTS // 1 * _ARRIVALS
        return self.span(pool)[0] if pool else -UNRANKED

    def first(self, shape: Shape) -> Node | None:
        """The first node that the rank alone does not rule out."""
        try:
            return self.by_rank[self.ranks[bisect_left(self.ranks, self.floor(shape))]]
        except IndexError:
            return None

    def weigh(self, node: Node) -> None:
        """Works out how the node's rank follows from its free room."""
        sort = self._sorts[node.pool]
        offered = node.spec.allocatable if node.spec else NOTHING
        shares = {name: weight for name, weight in sort.weights.items() if weight and name in offered}
        devices = devices_in(offered)
        ruled = node.pool in self._self_ruled or any(name in sort.weights for name in devices)
        node.devices = () if ruled else tuple(name for name in devices if offered[name] <= _MOST_DEVICES)
        self.floor.cache_clear()
        node.band = Band(node.pool, bool(node.devices))
        (self._unpacked.add if devices != node.devices else self._unpacked.discard)(node)
        if node.devices:
            node.weights, node.empty_rank = (), self.pools.get(node.pool, 0) + _PACKED + node.arrival
            return
        total = sum(shares.values())
        units = {name: int(_WHOLE * (share / total)) // offered[name] for name, share in shares.items()}
        units[PODS] = units.get(PODS, 0) + 1
        sign = -1 if sort.binpacking else 1
        node.weights = tuple((name, sign * unit * _ARRIVALS) for name, unit in units.items())
        node.empty_rank = self.pools.get(node.pool, 0) + node.arrival
        node.empty_rank += sum(offered.get(name, 0) * unit for name, unit in node.weights)

    def update(self, nodes: Iterable[Node]) -> None:
        ranks, by_rank = self.ranks, self.by_rank
        for node in nodes:
            rank = UNRANKED
            if node.spec:
                rank = node.empty_rank
                for name, weight in node.weights:
                    rank -= node.free.get(name, 0) * weight // 1
                for name in node.devices:
                    rank += max(0, node.free[name]) * _PARTS // 1 * _ARRIVALS
            if rank == node.rank:
                continue
            if node.rank != UNRANKED:
                del ranks[bisect_left(ranks, node.rank)], by_rank[node.rank]
            if node.spec:
                insort(ranks, rank)
                by_rank[rank] = node
            node.rank = rank
