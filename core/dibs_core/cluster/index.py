"""All nodes, ranked by the sort policy, and where each shape fits on them."""

from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import chain
from math import inf
from operator import attrgetter

from dibs_core.cluster.eligible import MOST_SELECTORS, Eligible, InPool
from dibs_core.cluster.frontier import Frontier
from dibs_core.cluster.meter import Meter
from dibs_core.cluster.node import Node
from dibs_core.cluster.summed import SummedRoom
from dibs_core.config import Config, NodeSort
from dibs_core.records import NodeSpec, Shape
from dibs_core.resources import NOTHING, PODS, Tally, with_pool
from dibs_core.rules import Rules

Counts = tuple[tuple[Shape, int], ...]

_WHOLE = 1 << 100
"""A full node's share, fine enough to tell one byte on the largest node from any count of pods."""
_ARRIVALS = 1 << 48
_POOL = 1 << 200
"""From the ranks of one pool to those of the next, however far a node is overdrawn."""
_FEW = 48
_MOST_SHAPES = 4096
_RANKED_AT_ONCE = 5000
_CACHES = ("_fits", "_log", "_log_start", "_frontiers", "_after_finite", "_after_finite_frontiers")


@dataclass(slots=True)
class _Fit:
    """What is known of one shape, as of `position` in the log of changed nodes."""

    position: int
    cursor: float = -inf
    """The shape fits on no node that ranks before this."""
    copies: dict[Node, int] | None = None
    """Every node that it fits on. Kept only for shapes that have run short of room."""
    total: int = 0


class Nodes:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.by_name: dict[str, Node] = {}
        self.capacity = Tally()
        self.meter = Meter()
        rules.spend = self.meter.count
        self.pools: dict[str, int] = {}
        """Where the ranks of each pool lie, in the file's order."""
        self.eligible = Eligible(self.by_name, rules, self.pools)
        self.refusal = self.eligible.refusal
        self.touched: dict[Node, None] = {}
        """Nodes whose room has changed since they were last ranked."""
        self._config = Config()
        self._sorts: dict[str, NodeSort] = {}
        self._ranks: list[float] = []
        self._ranked: dict[float, Node] = {}
        self._log: list[Node] = []
        self._log_start = 0
        self._fits: OrderedDict[Shape, _Fit] = OrderedDict()
        self._frontiers: dict[Hashable, Frontier] = {}
        self._after_finite_frontiers: dict[Hashable, Frontier] = {}
        self._after_finite: dict[Shape, tuple[int, bool]] = {}
        self._summed: SummedRoom | None = None
        self._summed_after_finite: Tally | None = None

    def __iter__(self) -> Iterator[Node]:
        return (node for node in self.by_name.values() if node.spec)

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Gives a question caches of its own. What is known of fits decides which lanes wake, and when."""
        kept, touched = {name: getattr(self, name) for name in _CACHES}, {n: n.logged for n in self.touched}
        for name, cache in kept.items():
            setattr(self, name, type(cache)())
        try:
            yield
        finally:
            self._rerank()
            for name, cache in kept.items():
                setattr(self, name, cache)
            for node, logged in touched.items():
                self.touched[node], node.logged = None, logged

    def configure(self, config: Config) -> list[Node]:
        """Returns the nodes that have changed pools."""
        usual = NodeSort(config.binpacking, config.weights)
        self._config, self._sorts = config, {"": usual} | {p.name: p.sort or usual for p in config.pools}
        self.pools.clear()
        self.pools.update((pool.name, at * _POOL) for at, pool in enumerate(config.pools, 1))
        self.eligible.forget()
        moved = [node for node in self if node.spec and config.pool_of(node.spec.labels) != node.pool]
        for node in moved:
            self.describe(node, node.spec)
        for node in self:
            self._weigh(node)
        return moved

    def named(self, name: str) -> Node:
        node = self.by_name.get(name)
        if node is None:
            node = self.by_name[name] = Node(name)
        return node

    def describe(self, node: Node, spec: NodeSpec | None) -> None:
        before, after = node.spec.allocatable if node.spec else NOTHING, spec.allocatable if spec else NOTHING
        for tally in (node.free, node.free_after_finite):
            tally.subtract(before)
            tally.add(after)
        node.revision += 1
        self.capacity.subtract(with_pool(before, node.pool))
        node.spec, node.pool = spec, self._config.pool_of(spec.labels) if spec else ""
        self.capacity.add(with_pool(after, node.pool))
        if spec:
            self.rules.set_node(spec)
        else:
            self.rules.drop_node(node.name)
        self._weigh(node)
        self.refilter(node)
        self.forget_if_unused(node)

    def refilter(self, node: Node) -> None:
        self.eligible.forget(node)
        self.touched[node] = node.logged = None
        self.long_running_changed()

    def forget_if_unused(self, node: Node) -> None:
        if node.spec is None and not node.allocations:
            self._rerank()
            self.by_name.pop(node.name, None)

    def catch_up(self) -> bool:
        """After a start all nodes are yet to be ranked. Tells whether that takes another round."""
        if len(self.touched) <= _RANKED_AT_ONCE:
            return False
        nodes = list(self.touched)
        self.touched = dict.fromkeys(nodes[:_RANKED_AT_ONCE])
        self._rerank()
        self.touched = dict.fromkeys(nodes[_RANKED_AT_ONCE:])
        return True

    def summed_free(self) -> Tally:
        """What all nodes together have free. It is kept up to date only once it has been asked for."""
        if self._summed is None:
            self._summed = SummedRoom()
            for node in self:
                self._summed.count(node, node.free)
        self._rerank()
        return self._summed.total

    def summed_after_finite(self) -> Tally:
        if self._summed_after_finite is None:
            summed = SummedRoom()
            for node in self:
                summed.count(node, node.free_after_finite)
            self._summed_after_finite = summed.total
        return self._summed_after_finite

    def long_running_changed(self) -> None:
        self._summed_after_finite = None
        if self._after_finite:
            self._after_finite.clear()
            self._after_finite_frontiers.clear()

    def fitting(self, shape: Shape) -> Iterator[Node]:
        """The nodes that have room for the shape and pass the static rules, best first."""
        fit = self._fit(shape)
        if fit.copies is not None and len(fit.copies) <= _FEW:
            yield from sorted(fit.copies, key=attrgetter("rank"))
            return
        fits, refusal, found = shape.size.fits, self.refusal, False
        for node in self._by_rank(shape, fit):
            if fits(node.free) and refusal(shape, node) is None:
                if not found:
                    fit.cursor, found = node.rank, True
                yield node
        if not found:
            fit.cursor, fit.copies, fit.total = inf, {}, 0
            self._learn(shape, 0)

    def best(self, shape: Shape) -> Node | None:
        """The first of `fitting`, which on a cluster with room is the first of all."""
        if self.touched:
            self._rerank()
        node = self._ranked[self._ranks[0]] if self._ranks else None
        if node and shape.size.fits(node.free) and self.refusal(shape, node) is None:
            return node
        return next(self.fitting(shape), None)

    def _by_rank(self, shape: Shape, fit: _Fit) -> Iterator[Node]:
        """From the cursor on. Once the scan has grown long, only those that may suit, if they are few."""
        ranks, ranked, meter = self._ranks, self._ranked, self.meter
        least, beyond = fit.cursor, inf
        if isinstance(shape.selector, InPool):
            middle = self.pools.get(shape.selector.pool, 0)
            least, beyond = max(least, middle - _POOL // 2), middle + _POOL // 2
        patience = _FEW + (len(ranked) // 32 if fit.copies is None else len(fit.copies) // 4)
        for rank in map(ranks.__getitem__, range(bisect_left(ranks, least), bisect_left(ranks, beyond))):
            meter.steps += 1
            if (patience := patience - 1) == 0:
                few = self.eligible.nodes(shape.selector) if fit.copies is None else fit.copies
                if 2 * len(few) < len(ranked):
                    meter.steps += len(few)
                    yield from sorted((node for node in few if node.rank >= rank), key=attrgetter("rank"))
                    return
            yield ranked[rank]

    def tiers(self, shape: Shape) -> list[tuple[float, Shape]]:
        """The shape, narrowed to the nodes of each static penalty, best first."""
        tiers = self.eligible.tiers(shape.selector)
        return [(tier.penalty, Shape.of(shape.size, tier)) for tier in tiers] or [(0, shape)]

    def in_turn(self, shape: Shape, copies: Callable[[Shape, Node], int]) -> Iterator[Node]:
        """The node that the sort policy would give to each of a series of like pods."""
        again: list[tuple[float, int, Node]] = []
        for node in chain(self.fitting(shape), [None]):
            while again and (node is None or again[0][0] < node.rank):
                rank, left, best = heappop(again)
                yield best
                if left > 1:
                    step = sum(shape.size.get(name, 0) * weight for name, weight in best.weights)
                    heappush(again, (rank + step, left - 1, best))
            if node and (left := copies(shape, node)):
                heappush(again, (node.rank, left, node))

    def may_fit(self, counts: Counts) -> bool:
        """False if some shape is known to lack room. Cheap, and never wrongly False."""
        for shape, count in counts:
            fit = self._fits.get(shape)
            if fit and fit.copies is not None and self._fit(shape).copies is not None:
                if fit.total < count:
                    return False
            elif self._frontiers and self._ruled_out(shape):
                return False
        return True

    def count(self, shape: Shape) -> int:
        """How many of the shape fit now. From here on, `may_fit` knows."""
        fit = self._fit(shape)
        if fit.copies is None:
            fit.copies, fit.total = {}, 0
            self._recount(shape, fit, self.eligible.nodes(shape.selector))
            if len(fit.copies) <= _FEW:
                self._learn(shape, fit.total)
        return fit.total

    def could_hold(self, shape: Shape, count: int) -> bool:
        """Whether that many would fit once all finite work had left."""
        found, complete = self._after_finite.get(shape, (0, False))
        frontier = self._after_finite_frontiers.get(shape.selector)
        if found < count and not complete and (frontier is None or frontier.admits(shape.size)):
            found, complete = 0, True
            suited = self.eligible.nodes(shape.selector)
            for node in suited:
                self.meter.steps += 1
                if (found := found + shape.size.copies(node.free_after_finite)) >= count:
                    complete = False
                    break
            if len(self._after_finite) >= _MOST_SHAPES:
                self._after_finite.clear()
            self._after_finite[shape] = (found, complete)
            if not (found or frontier):
                self._after_finite_frontiers[shape.selector] = Frontier(n.free_after_finite for n in suited)
        return found >= count

    def _learn(self, shape: Shape, found: int) -> None:
        """A scan has found little or no room for the shape, so others of its selector may not need one."""
        end, known = self._log_start + len(self._log), self._frontiers.get(shape.selector)
        smallest = (
            known.smallest if known and known.smallest and not shape.size.fits(known.smallest.size) else shape
        )
        if known is None or (not found and known.admits(shape.size)):
            if len(self._frontiers) >= MOST_SELECTORS:
                self._frontiers.clear()
            suited = self.eligible.nodes(shape.selector)
            self._frontiers[shape.selector] = Frontier((node.free for node in suited), end)
            self.meter.steps += 2 * len(suited)
        self._frontiers[shape.selector].smallest = smallest

    def _ruled_out(self, shape: Shape) -> bool:
        if (frontier := self._frontiers.get(shape.selector)) is None:
            return False
        if self.touched:
            self._rerank()
        if frontier.position < self._log_start:
            del self._frontiers[shape.selector]
            return False
        if frontier.position < (end := self._log_start + len(self._log)):
            changed, frontier.position = self._changed(frontier.position), end
            frontier.add(node.free for node in changed if self.refusal(shape, node) is None)
        return not frontier.admits(shape.size)

    def _weigh(self, node: Node) -> None:
        """A rank is one whole number: the pool, the weighted share in use, the pod count, the arrival."""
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
        self.touched[node] = node.logged = None

    def _rerank(self) -> None:
        ranks, ranked = self._ranks, self._ranked
        if self._summed:
            for node in self.touched:
                self._summed.count(node, node.free)
        for node in self.touched:
            # A trial that has rolled back has changed nothing.
            if (free := tuple(node.free.values())) != node.logged:
                node.logged = free
                self._log.append(node)
            rank: float = inf
            if node.spec:
                rank = node.empty_rank
                for name, weight in node.weights:
                    rank -= node.free.get(name, 0) * weight
            if rank != node.rank:
                if node.rank != inf:
                    del ranks[bisect_left(ranks, node.rank)], ranked[node.rank]
                if node.spec:
                    insort(ranks, rank)
                    ranked[rank] = node
                node.rank = rank
        self.touched.clear()
        keep = len(self.by_name) + 256
        if len(self._log) > 2 * keep:
            self._log_start += len(self._log) - keep
            del self._log[:-keep]

    def _fit(self, shape: Shape) -> _Fit:
        if self.touched:
            self._rerank()
        end = self._log_start + len(self._log)
        fit = self._fits.get(shape)
        if fit is None and len(self._fits) >= _MOST_SHAPES:
            self._fits.popitem(last=False)
        if fit is None or fit.position < self._log_start:
            fit = self._fits[shape] = self._first_fit(shape, end)
        elif fit.position < end:
            changed = self._changed(fit.position)
            for node in changed:
                if (
                    node.rank < fit.cursor
                    and shape.size.fits(node.free)
                    and self.refusal(shape, node) is None
                ):
                    fit.cursor = node.rank
            if fit.copies is not None:
                self._recount(shape, fit, changed)
        fit.position = end
        return fit

    def _changed(self, position: int) -> Collection[Node]:
        """The nodes that have changed since then. Trials log the same ones over and over."""
        changed = dict.fromkeys(self._log[position - self._log_start :])
        self.meter.steps += len(changed)
        return changed

    def _first_fit(self, shape: Shape, position: int) -> _Fit:
        """Where room is short, what is known of other sizes spares this one a scan."""
        if not self._frontiers:
            return _Fit(position)
        if self._ruled_out(shape):
            return _Fit(position, inf, {})
        fit, smaller = (
            _Fit(position),
            self._frontiers[shape.selector].smallest if shape.selector in self._frontiers else None,
        )
        known = (
            self._fit(smaller).copies
            if smaller and smaller is not shape and smaller.size.fits(shape.size)
            else None
        )
        if known is not None and len(known) <= _FEW:
            fit.copies = {}
            self._recount(shape, fit, known)
        return fit

    def _recount(self, shape: Shape, fit: _Fit, nodes: Iterable[Node]) -> None:
        if fit.copies is None:
            return
        for node in nodes:
            self.meter.steps += 1
            copies = shape.size.copies(node.free)
            if copies and self.refusal(shape, node) is None:
                fit.total += copies - fit.copies.get(node, 0)
                fit.copies[node] = copies
            else:
                fit.total -= fit.copies.pop(node, 0)
