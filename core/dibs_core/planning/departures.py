"""Which of the work that leaves is worth the cost of vacating, for an ask that looks for its start."""

from collections.abc import Iterable, Sequence

from dibs_core.cluster.index import Counts
from dibs_core.cluster.node import Node
from dibs_core.model.application import Allocation
from dibs_core.model.ask import Ask
from dibs_core.planning.backfill import BackfillFilter, Earmark
from dibs_core.planning.world import World
from dibs_core.resources import Tally


class Departures:
    def __init__(
        self, world: World, ask: Ask, counts: Counts, ahead: Sequence[Earmark], backfill: BackfillFilter
    ) -> None:
        self._ask, self._counts, self._refusal, self._backfill = ask, counts, world.nodes.refusal, backfill
        self._anywhere = bool(counts and (ask.stateful or ask.floor))
        self._size = (
            ask.first.shape.size if len(ask.counts) == 1 and not (ask.stateful or ask.floor) else None
        )
        self._limited = set(ask.app.limited)
        self._earmarked = {node for mark in ahead for node in mark.places}
        self._filled = {node: mark for mark in ahead for node in mark.fills(self._size)} if self._size else {}
        self._held: dict[Node, list[Allocation]] = {}
        self._rooms: dict[Node, Tally] = {}

    def ripe(self, leaving: Iterable[Allocation], reopened: Iterable[Node]) -> list[Allocation]:
        """What leaves a node is held back until it adds up to a place there, which no earmark has."""
        ask, size, held, ripe = self._ask, self._size, self._held, list[Allocation]()
        for node in reopened:
            if node in held:
                ripe += held.pop(node)
                self._rooms.pop(node, None)
        for allocation in leaving:
            node, app = allocation.node, allocation.app
            if app is ask.app and ask.depends_on(allocation):
                continue
            if app is None or self._limited.isdisjoint(app.limited):
                if (mark := self._filled.get(node)) and self._backfill.meets(mark):
                    if self._suits(node):
                        held.setdefault(node, []).append(allocation)
                    continue
                if not self._suits(node):
                    continue
                if size and node not in self._earmarked and not self._adds_a_place(allocation):
                    held.setdefault(node, []).append(allocation)
                    continue
            if node in held:
                ripe += held.pop(node)
                self._rooms.pop(node, None)
            ripe.append(allocation)
        return ripe

    def _suits(self, node: Node) -> bool:
        for shape, _ in self._counts:
            if self._refusal(shape, node) is None:
                return True
        return self._anywhere

    def _adds_a_place(self, allocation: Allocation) -> bool:
        node, size = allocation.node, self._size
        assert size
        if node not in self._rooms:
            if size is allocation.shape.size or size.fits(allocation.shape.size):
                return True
            self._rooms[node] = Tally(node.free)
        room = self._rooms[node]
        room.add(allocation.shape.size)
        return (copies := size.copies(room)) > 0 and copies > size.copies(node.free)
