"""The order in which the sort policy uses nodes."""

from bisect import bisect_left, insort
from collections.abc import Iterable

from dibs_core.cluster.node import UNRANKED, Node
from dibs_core.config import Config, NodeSort
from dibs_core.resources import NOTHING, PODS

_WHOLE = 1 << 100
"""A full node's share, fine enough to tell one byte on the largest node from any count of pods."""
_ARRIVALS = 1 << 48
_POOL = 1 << 200
"""From the ranks of one pool to those of the next, however far a node is overdrawn."""


class Ranking:
    """A rank is one whole number: the pool, the weighted share in use, the pod count, the arrival."""

    def __init__(self) -> None:
        self.pools: dict[str, int] = {}
        """Where the ranks of each pool lie, in the file's order."""
        self.ranks: list[int] = []
        """Sorted."""
        self.by_rank: dict[int, Node] = {}
        self._sorts: dict[str, NodeSort] = {}

    def configure(self, config: Config) -> None:
        usual = NodeSort(config.binpacking, config.weights)
        self._sorts = {"": usual} | {pool.name: pool.sort or usual for pool in config.pools}
        self.pools.clear()
        self.pools.update((pool.name, at * _POOL) for at, pool in enumerate(config.pools, 1))

    def span(self, pool: str) -> tuple[int, int]:
        """The least rank that a node of the pool can have, and one beyond the greatest."""
        middle = self.pools.get(pool, 0)
        return middle - _POOL // 2, middle + _POOL // 2

    def weigh(self, node: Node) -> None:
        """Works out how the node's rank follows from its free room."""
        sort = self._sorts[node.pool]
        offered = node.spec.allocatable if node.spec else NOTHING
        shares = {name: weight for name, weight in sort.weights.items() if weight and name in offered}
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
                    rank -= node.free.get(name, 0) * weight
            if rank == node.rank:
                continue
            if node.rank != UNRANKED:
                del ranks[bisect_left(ranks, node.rank)], by_rank[node.rank]
            if node.spec:
                insort(ranks, rank)
                by_rank[rank] = node
            node.rank = rank
