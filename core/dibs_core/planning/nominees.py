"""Pods that other schedulers have nominated to a node. Only a higher priority may take their room."""

from collections.abc import Collection, Mapping

from dibs_core.cluster.node import Node
from dibs_core.model.ask import Ask
from dibs_core.records import Pod
from dibs_core.resources import Tally


class Nominees:
    def __init__(self) -> None:
        self.by_node: dict[str, dict[str, Pod]] = {}
        self._node_of: dict[str, str] = {}

    def set(self, uid: str, pod: Pod | None) -> str | None:
        """`pod.node` is where it is nominated. Returns the node where it was before."""
        if before := self._node_of.pop(uid, None):
            del self.by_node[before][uid]
            if not self.by_node[before]:
                del self.by_node[before]
        if pod and pod.node:
            self._node_of[uid] = pod.node
            self.by_node.setdefault(pod.node, {})[uid] = pod
        return before

    def against(self, priority: int, node: Node) -> list[Pod]:
        here = self.by_node.get(node.name)
        return [pod for pod in here.values() if pod.priority >= priority] if here else []


def lowest_priority(ask: Ask) -> int:
    """Any pod that ranks below the nominee would be its next victim, and take its gang with it."""
    return min((need.task.pod if need.task else ask.app.first_pod).priority for need, _, _ in ask.batches)


def left_beside(nominees: Collection[Pod], room: Mapping[str, int]) -> Tally:
    left = Tally(room)
    for pod in nominees:
        for name, amount in pod.shape.size.pairs:
            left[name] = left.get(name, 0) - amount
    return left
