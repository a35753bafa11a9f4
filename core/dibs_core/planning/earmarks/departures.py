"""Which of the work that leaves is worth the cost of vacating, for an ask that looks for room."""

from collections.abc import Iterable, Iterator

from dibs_core.cluster.fits import Counts
from dibs_core.cluster.node import Node
from dibs_core.model.application import Allocation
from dibs_core.model.ask import Ask
from dibs_core.planning.earmarks.backfill import BackfillFilter
from dibs_core.planning.world import World
from dibs_core.resources import Resources, Tally


class Departures:
    """Holds back what leaves a node until it adds up to one more place there."""

    def __init__(self, world: World, ask: Ask, counts: Counts, backfill: BackfillFilter) -> None:
        self._ask, self._counts, self._backfill = ask, counts, backfill
        self._refusal, self._nominations = world.nodes.refusal, world.nominations
        self._anywhere = bool(counts and (ask.stateful or ask.min_resources))
        simple = len(ask.counts) == 1 and not (ask.stateful or ask.min_resources)
        self._size = ask.first.shape.size if simple else None
        self._limited = set(ask.limited)
        self._earmarked = {node for mark in backfill.earmarks for node in mark.places}
        self._filled = (
            {node: mark for mark in backfill.earmarks for node in mark.fills(ask.first.shape)}
            if simple
            else {}
        )
        self._held: dict[Node, list[Allocation]] = {}
        self._rooms: dict[Node, Tally] = {}

    def ripe(self, leaving: Iterable[Allocation], changed: Iterable[Node] = ()) -> Iterator[Allocation]:
        """With all that was held back on the changed nodes. Vacate each before asking for the next."""
        ask, size = self._ask, self._size
        for node in list(changed):
            yield from self._release(node)
        for allocation in leaving:
            node, app = allocation.node, allocation.app
            if app is ask.app and ask.depends_on(allocation):
                continue
            if app is None or self._limited.isdisjoint(allocation.limited):
                filled = node in self._filled and self._backfill.meets(self._filled[node])
                if not (filled or self._suits(node)):
                    continue
                if filled or not (size is None or self._adds_a_place(allocation, size)):
                    self._held.setdefault(node, []).append(allocation)
                    continue
            if node in self._held or node in self._rooms:
                yield from self._release(node)
            yield allocation

    def _release(self, node: Node) -> list[Allocation]:
        self._rooms.pop(node, None)
        return self._held.pop(node, [])

    def _suits(self, node: Node) -> bool:
        for shape, _ in self._counts:
            if self._refusal(shape, node) is None:
                return True
        return self._anywhere

    def _adds_a_place(self, allocation: Allocation, size: Resources) -> bool:
        node = allocation.node
        if node in self._earmarked or node.name in self._backfill.nominees:
            return True
        if node in self._nominations.places:
            if allocation not in self._nominations.awaited:
                return True
            # The node's room for others counts this as gone already.
            return node not in self._held and ((left := self._backfill.room(node)) is None or size.fits(left))
        if node not in self._rooms:
            if size is allocation.shape.size or size.fits(allocation.shape.size):
                return True
            self._rooms[node] = Tally(node.free)
        room = self._rooms[node]
        room.add(allocation.shape.size)
        return size.fits(room) and size.copies(room) > size.copies(node.free)
