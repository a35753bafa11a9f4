"""All nodes, with their ranking and the caches of where each shape fits."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from heapq import heappop, heappush
from itertools import chain, groupby
from operator import attrgetter

from dibs_core.cluster.eligible import Eligible
from dibs_core.cluster.fits import Fits
from dibs_core.cluster.meter import Meter
from dibs_core.cluster.node import Band, Node
from dibs_core.cluster.ranking import Ranking
from dibs_core.cluster.stranding import Copies, Stranding
from dibs_core.cluster.summed import SummedRoom
from dibs_core.config import Config
from dibs_core.records import NodeSpec, Shape
from dibs_core.resources import NOTHING, Tally, with_pool
from dibs_core.rules import Rules

_RANKED_AT_ONCE = 5000
_SPARE_LOG = 256
_BAND = attrgetter("band")


class Nodes:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.by_name: dict[str, Node] = {}
        self.capacity = Tally()
        self.meter = Meter()
        rules.spend = self.meter.count
        self._ranking = Ranking()
        self.stranding = Stranding(self.meter)
        self.pools = self._ranking.pools
        self.eligible = Eligible(self.by_name, rules, self.pools)
        self.refusal = self.eligible.refusal
        self.touched: dict[Node, None] = {}
        """Nodes whose room has changed since they were last ranked."""
        self.fits = self._new_fits()
        self._asked_fits = self._new_fits()
        self._asked_unlogged: Collection[Node] = ()
        """What the last question saw of these may have been undone before it was logged."""
        self._config = Config()
        self.equivalents = self._config.equivalents
        self._summed: SummedRoom | None = None
        self._summed_after_finite: Tally | None = None

    def __iter__(self) -> Iterator[Node]:
        return (node for node in self.by_name.values() if node.spec)

    @contextmanager
    def question(self) -> Iterator[None]:
        """Like `scratch`, with caches that last from one question to the next."""
        self._asked_fits.follow(self.fits, self._asked_unlogged)
        self._asked_unlogged = list(self.touched)
        with self.scratch(self._asked_fits):
            yield

    @contextmanager
    def scratch(self, fits: Fits | None = None) -> Iterator[None]:
        """Gives a question caches of its own. What is known of fits decides which lanes wake, and when."""
        unlogged = {node: node.logged for node in self.touched}
        kept, self.fits = self.fits, fits or self._new_fits()
        try:
            yield
        finally:
            self._refresh()
            self.fits = kept
            for node, logged in unlogged.items():
                self.touched[node], node.logged = None, logged

    def pools_asked_for(self, shape: Shape) -> tuple[str, ...]:
        """Those whose labels the shape's constraints ask for, whether or not they have a node for it."""

        def suits(labels: Mapping[str, str]) -> bool:
            return self.rules.static_filter(shape.selector, NodeSpec("", NOTHING, labels)) is None

        if suits({}):
            return ()
        return tuple(pool.name for pool in self._config.pools if suits(pool.selector))

    def configure(self, config: Config) -> list[Node]:
        """Returns the nodes that have changed pools."""
        self._config, self.equivalents = config, config.equivalents
        self.rules.configure(config)
        self._ranking.configure(config)
        self.eligible.forget()
        moved = [node for node in self if node.spec and config.pool_of(node.spec.labels) != node.pool]
        for node in moved:
            self.describe(node, node.spec)
        for node in self:
            self._ranking.weigh(node)
            self.touched[node] = node.logged = None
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
        self._ranking.weigh(node)
        self.refilter(node)
        self.forget_if_unused(node)

    def refilter(self, node: Node) -> None:
        self.eligible.forget(node)
        self.touched[node] = node.logged = None
        self.long_running_changed()

    def forget_if_unused(self, node: Node) -> None:
        if node.spec is None and not node.allocations:
            self._refresh()
            self.by_name.pop(node.name, None)

    def catch_up(self) -> bool:
        """After a start all nodes are yet to be ranked. Tells whether that takes another round."""
        if len(self.touched) <= _RANKED_AT_ONCE:
            return False
        later = list(self.touched)[_RANKED_AT_ONCE:]
        for node in later:
            del self.touched[node]
        self._refresh()
        self.touched.update(dict.fromkeys(later))
        return True

    def summed_free(self) -> Tally:
        """What all nodes together have free. It is kept up to date only once it has been asked for."""
        if self._summed is None:
            self._summed = SummedRoom()
            for node in self:
                self._summed.count(node, node.free)
        self._refresh()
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
        self.fits.long_running_changed()

    def best(self, shape: Shape) -> Node | None:
        """The first of `in_turn`, which on a cluster with room is the first node of all."""
        if self.touched:
            self._refresh()
        node = self._ranking.first(shape)
        suits = node and shape.size.fits(node.free) and self.refusal(shape, node) is None
        if node and suits and not (node.devices and self.stranding.caused(shape, node)):
            return node
        return next(self.in_turn(shape), None)

    def tiers(self, shape: Shape) -> list[tuple[float, Shape]]:
        """The shape, narrowed to the nodes of each static penalty, best first."""
        tiers = self.eligible.tiers(shape.selector)
        return [(tier.penalty, Shape.of(shape.size, tier)) for tier in tiers] or [(0, shape)]

    def in_turn(
        self, shape: Shape, copies: Copies | None = None, first: Collection[str] = ()
    ) -> Iterator[Node]:
        """The node that each of a series of like pods would take. Without `copies`, each node comes once.

        Those that are named `first` go before the others of their band.
        """
        for band, nodes in groupby(self.fits.fitting(shape), _BAND):
            for part in self._split(shape, band, nodes, first) if first else (nodes,):
                if band.packed:
                    yield from self.stranding.in_turn(shape, part, copies)
                elif copies:
                    yield from _by_policy(shape, part, copies)
                else:
                    yield from part

    def _split(
        self, shape: Shape, band: Band, nodes: Iterator[Node], names: Collection[str]
    ) -> tuple[Iterator[Node], Iterator[Node]]:
        """The band's fitting nodes that are named, which are found without a scan, and the rest."""
        self.meter.steps += len(names)
        named = [node for node in map(self.by_name.get, names) if node and node.band == band]
        named.sort(key=attrgetter("rank"))
        return (
            (node for node in named if shape.size.fits(node.free) and self.refusal(shape, node) is None),
            (node for node in nodes if node.name not in names),
        )

    def _new_fits(self) -> Fits:
        return Fits(self._ranking, self.eligible, self.meter, self.touched, self._refresh)

    def _refresh(self) -> None:
        if self._summed:
            for node in self.touched:
                self._summed.count(node, node.free)
        self.fits.log(self.touched, keep=len(self.by_name) + _SPARE_LOG)
        self._ranking.update(self.touched)
        self.touched.clear()


def _by_policy(shape: Shape, nodes: Iterator[Node], copies: Copies) -> Iterator[Node]:
    again: list[tuple[int, int, Node]] = []
    for node in chain(nodes, [None]):
        while again and (node is None or again[0][0] < node.rank):
            rank, left, best = heappop(again)
            yield best
            if left > 1:
                step = sum(shape.size.get(name, 0) * weight for name, weight in best.weights)
                heappush(again, (rank + step, left - 1, best))
        if node and (left := copies(shape, node)):
            heappush(again, (node.rank, left, node))
