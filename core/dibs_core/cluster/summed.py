"""The room of all nodes together, against which a PodGroup's `minResources` is tested."""

from dibs_core.cluster.node import Node
from dibs_core.resources import NOTHING, Resources, Tally


class SummedRoom:
    def __init__(self) -> None:
        self.total = Tally()
        self._counted: dict[Node, Resources] = {}

    def count(self, node: Node, room: Tally) -> None:
        """In place of what the node had before. One that is overdrawn takes nothing from the others."""
        self.total.subtract(self._counted.pop(node, NOTHING))
        if node.spec:
            self._counted[node] = Resources({name: amount for name, amount in room.items() if amount > 0})
            self.total.add(self._counted[node])
