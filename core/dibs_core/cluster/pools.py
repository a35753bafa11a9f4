"""Shapes that are confined to one pool, and which pools and nodes suit a shape."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from dibs_core.cluster.node import Node
from dibs_core.records import Shape
from dibs_core.resources import Resources


@dataclass(frozen=True, slots=True)
class InPool:
    """Stands for a selector, narrowed to one pool."""

    selector: Hashable
    pool: str


@lru_cache(maxsize=4096)
def confined(shape: Shape, pool: str) -> Shape:
    return Shape.of(shape.size, InPool(shape.selector, pool))


def named(pool: str) -> str:
    return f"pool {pool}" if pool else "the nodes that are in no pool"


@lru_cache(maxsize=256)
def outside(pool: str) -> str:
    return f"are not in pool {pool}" if pool else "are in a pool"


class Suited:
    """The nodes that could take a shape if they were empty. Few sizes of node exist, so they are grouped."""

    def __init__(
        self, nodes: Iterable[Node], refusal: Callable[[Shape, Node], str | None], order: Iterable[str]
    ) -> None:
        self._nodes, self._refusal, self._order = nodes, refusal, order
        self._by_selector = lru_cache(maxsize=256)(self._group)
        self.pools = lru_cache(maxsize=4096)(self._pools)
        self.nodes = lru_cache(maxsize=16)(self._all)

    def forget(self) -> None:
        for cache in (self._by_selector, self.pools, self.nodes):
            cache.cache_clear()

    def _group(self, selector: Hashable) -> dict[tuple[str, Resources], list[Node]]:
        groups: dict[tuple[str, Resources], list[Node]] = {}
        shape = Shape.of(Resources(), selector)
        for node in self._nodes:
            if node.spec and self._refusal(shape, node) is None:
                groups.setdefault((node.pool, node.spec.allocatable), []).append(node)
        return groups

    def _pools(self, shape: Shape) -> tuple[str, ...]:
        """In the order in which they are tried. The nodes that are in none count as one, with no name."""
        found = {pool for pool, room in self._by_selector(shape.selector) if shape.size.fits(room)}
        return tuple(pool for pool in ("", *self._order) if pool in found)

    def _all(self, shape: Shape, only: str | None) -> frozenset[Node]:
        groups = self._by_selector(shape.selector).items()
        return frozenset().union(
            *(nodes for (pool, room), nodes in groups if only in (None, pool) and shape.size.fits(room))
        )
