"""Which nodes a shape may use, whatever runs on them. No answer depends on what was asked before."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter

from dibs_core.cluster.node import Node
from dibs_core.records import Shape, Traits, Window
from dibs_core.resources import NOTHING, Resources
from dibs_core.rules import Pin, Rules

MOST_SELECTORS = 256
FEW = 48
"""So many nodes are quicker to look at again than to keep track of."""
_MOST_TIERS = 16
_MOST_PINS = 4096
_NARROW = 8
"""A pin is worth following if it leaves at most one node in so many."""


@dataclass(frozen=True, slots=True)
class InPool:
    """Stands for a selector, narrowed to one pool."""

    selector: Hashable
    pool: str


@dataclass(frozen=True, slots=True)
class NoWindow:
    """Stands for a selector, narrowed to the nodes that have no maintenance or reservation ahead."""

    selector: Hashable


@dataclass(frozen=True, slots=True, eq=False)
class Tier:
    """Stands for a selector, narrowed to the nodes that it likes equally well."""

    nodes: dict[Node, None]
    penalty: float


_NARROWED = (Tier, InPool, NoWindow, Pin)


@lru_cache(maxsize=4096)
def confined(shape: Shape, pool: str) -> Shape:
    return Shape.of(shape.size, InPool(shape.selector, pool))


@lru_cache(maxsize=4096)
def clear_of_windows(shape: Shape) -> Shape:
    selector = shape.selector
    if isinstance(selector, InPool):
        return Shape.of(shape.size, InPool(NoWindow(selector.selector), selector.pool))
    return Shape.of(shape.size, NoWindow(selector))


@lru_cache(maxsize=256)
def outside(pool: str) -> str:
    return f"are not in pool {pool}" if pool else "are in a pool"


class Eligible:
    def __init__(self, by_name: Mapping[str, Node], rules: Rules, pools: Mapping[str, int]) -> None:
        self._by_name, self._rules, self._order = by_name, rules, pools
        self.windows: dict[Node, tuple[Window, ...]] = {}
        """Those that are not over. A node whose entry changes must be filtered anew."""
        self._verdicts: dict[Hashable, dict[Node, str | None]] = {}
        self._many = lru_cache(MOST_SELECTORS)(self._nodes)
        self.pin = lru_cache(_MOST_PINS)(self._pin)
        self.few = lru_cache(_MOST_PINS)(self._few)
        self.refused = lru_cache(MOST_SELECTORS)(self._refused)
        self.tiers = lru_cache(MOST_SELECTORS)(self._tiers)
        self._by_size = lru_cache(MOST_SELECTORS)(self._group)
        self.pools = lru_cache(4096)(self._pools)
        self.large_enough = lru_cache(16)(self._large_enough)

    def forget(self, *changed: Node) -> None:
        for verdicts in self._verdicts.values():
            for node in changed:
                verdicts.pop(node, None)
        suited = self._many, self.pin, self.few, self.refused
        for cache in (*suited, self.tiers, self._by_size, self.pools, self.large_enough):
            cache.cache_clear()

    def nodes(self, selector: Hashable) -> list[Node]:
        """Those that pass the static rules."""
        few = self.few(selector)
        return self._many(selector) if few is None else few

    def near_volumes(self, shape: Shape, traits: Traits) -> Shape:
        """The shape, narrowed to the nodes that reach the pod's volumes if those are rare."""
        pin = self._rules.volume_pin(shape.selector, traits) if traits.stateful else None
        return Shape.of(shape.size, pin) if pin and self._narrow(pin) else shape

    def refusal(self, shape: Shape, node: Node) -> str | None:
        """Why the shape can never go on this node, however much room is freed."""
        if node.spec is None:
            return "are gone"
        selector = shape.selector
        while isinstance(selector, _NARROWED):
            if isinstance(selector, Tier):
                return None if node in selector.nodes else "are liked more or less"
            if isinstance(selector, NoWindow):
                if node in self.windows:
                    return "have maintenance ahead"
            elif isinstance(selector, Pin):
                if selector.labels.isdisjoint(node.labels()):
                    return selector.refusal
            elif node.pool != selector.pool:
                return outside(selector.pool)
            selector = selector.selector
        verdicts = self._verdicts.get(selector)
        if verdicts is None or node not in verdicts:
            verdicts = self._judge(selector, (node,))
        return verdicts[node]

    def _judge(self, selector: Hashable, nodes: Iterable[Node]) -> dict[Node, str | None]:
        """All that is known of the selector, these nodes included."""
        if (verdicts := self._verdicts.get(selector)) is None:
            verdicts = {}
            # Thousands of pinned pods would push out what is costly to find again.
            if not self._has_few(selector):
                if len(self._verdicts) >= MOST_SELECTORS:
                    del self._verdicts[next(iter(self._verdicts))]
                self._verdicts[selector] = verdicts
        judge = self._rules.static_filter
        for node in nodes:
            if node.spec and node not in verdicts:
                verdicts[node] = (
                    "run a pod that dibs cannot read" if node.unreadable else judge(selector, node.spec)
                )
        return verdicts

    def _pin(self, selector: Hashable) -> Pin | None:
        """Only nodes with its labels suit the selector, and they are a small part of all."""
        while isinstance(selector, InPool | NoWindow):
            selector = selector.selector
        if isinstance(selector, Tier):
            return None
        pin = selector if isinstance(selector, Pin) else self._rules.pin(selector)
        return pin if pin and self._narrow(pin) else None

    def _narrow(self, pin: Pin) -> bool:
        return _NARROW * self._rules.crowd(pin.labels) <= len(self._by_name)

    def _has_few(self, selector: Hashable) -> bool:
        pin = self.pin(selector)
        return pin is not None and self._rules.crowd(pin.labels) <= FEW

    def _few(self, selector: Hashable) -> list[Node] | None:
        """Its nodes, if it is pinned to few."""
        return self._nodes(selector) if self._has_few(selector) else None

    def _within(self, pin: Pin) -> list[Node]:
        shape, named = (
            Shape.of(NOTHING, pin.selector),
            map(self._by_name.get, self._rules.labelled(pin.labels)),
        )
        nodes = [node for node in named if node and self.refusal(shape, node) is None]
        return sorted(nodes, key=attrgetter("arrival"))

    def _nodes(self, selector: Hashable) -> list[Node]:
        if isinstance(selector, Tier):
            return list(selector.nodes)
        if isinstance(selector, InPool):
            return [node for node in self.nodes(selector.selector) if node.pool == selector.pool]
        if isinstance(selector, NoWindow):
            return [node for node in self.nodes(selector.selector) if node not in self.windows]
        if isinstance(selector, Pin):
            return self._within(selector)
        pin = self.pin(selector)
        nodes = self._within(pin) if pin else self._by_name.values()
        verdicts = self._judge(selector, nodes)
        return [node for node in nodes if node.spec and verdicts[node] is None]

    def _refused(self, selector: Hashable) -> Counter[str]:
        """Why the others do not, with the number of nodes."""
        shape, pin = Shape.of(NOTHING, selector), self.pin(selector)
        if pin is None or isinstance(selector, InPool | NoWindow):
            return self._refusals(shape, self._by_name.values())
        within = self._within(pin)
        others = Counter({pin.refusal: len(self.nodes(pin.selector)) - len(within)})
        return self.refused(pin.selector) + others + self._refusals(shape, within)

    def _refusals(self, shape: Shape, nodes: Iterable[Node]) -> Counter[str]:
        return Counter(filter(None, (self.refusal(shape, node) for node in nodes if node.spec)))

    def _tiers(self, selector: Hashable) -> list[Tier]:
        """The nodes of each static penalty, best first. The last may have several."""
        own = selector
        while isinstance(own, InPool | NoWindow | Pin):
            own = own.selector
        penalty = self._rules.static_penalty(own)
        alike: dict[float, list[Node]] = {}
        for node in self.nodes(selector) if penalty else ():
            if penalty and node.spec:
                alike.setdefault(penalty(node.spec), []).append(node)
        costs = sorted(alike)
        for cost in costs[_MOST_TIERS:]:
            alike[costs[_MOST_TIERS - 1]] += alike[cost]
        return [Tier(dict.fromkeys(alike[cost]), cost) for cost in costs[:_MOST_TIERS]]

    def _group(self, selector: Hashable) -> dict[tuple[str, Resources], list[Node]]:
        groups: dict[tuple[str, Resources], list[Node]] = {}
        for node in self.nodes(selector):
            assert node.spec
            groups.setdefault((node.pool, node.spec.allocatable), []).append(node)
        return groups

    def _pools(self, shape: Shape) -> tuple[str, ...]:
        """Those that could take it, in their order. The nodes that are in none count as one, with no name."""
        found = {pool for pool, room in self._by_size(shape.selector) if shape.size.fits(room)}
        return tuple(pool for pool in ("", *self._order) if pool in found)

    def _large_enough(self, shape: Shape) -> frozenset[Node]:
        groups = self._by_size(shape.selector).items()
        return frozenset().union(*(nodes for (_, room), nodes in groups if shape.size.fits(room)))
