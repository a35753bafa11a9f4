"""The room of all nodes together, against which a PodGroup's `minResources` is tested."""

from dibs_core.cluster.node import Node
from dibs_core.resources import Tally


class SummedRoom:
    def __init__(self) -> None:
        self.total = Tally()
        self._counted: dict[Node, list[tuple[str, int]]] = {}

    def count(self, node: Node, room: Tally) -> None:
        """In place of what the node had before. One that is overdrawn takes nothing from the others."""
        total = self.total
        for name, amount in self._counted.pop(node, ()):
            total[name] -= amount
        if node.spec:
            self._counted[node] = counted = [pair for pair in room.items() if pair[1] > 0]
            for name, amount in counted:
                total[name] = total.get(name, 0) + amount
