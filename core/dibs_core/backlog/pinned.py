"""What waits for nodes, filed so that a node's change leaves alone all that is pinned to others."""

from collections.abc import Collection, Iterable
from typing import Generic, TypeVar

from dibs_core.cluster.node import Node
from dibs_core.rules import Label

_Item = TypeVar("_Item")


class ByPin(Generic[_Item]):
    """It goes by labels and not by nodes, so it stays right as nodes come, go and are relabelled."""

    def __init__(self) -> None:
        self._anywhere: dict[_Item, None] = {}
        self._labels_of: dict[_Item, Collection[Label]] = {}
        self._by_label: dict[Label, dict[_Item, None]] = {}

    def add(self, item: _Item, labels: Collection[Label] | None) -> None:
        """With no labels given, any node may matter to it."""
        self.discard(item)
        if labels is None:
            self._anywhere[item] = None
            return
        self._labels_of[item] = labels
        for label in labels:
            self._by_label.setdefault(label, {})[item] = None

    def discard(self, item: _Item) -> None:
        self._anywhere.pop(item, None)
        for label in self._labels_of.pop(item, ()):
            del self._by_label[label][item]
            if not self._by_label[label]:
                del self._by_label[label]

    def near(self, nodes: Iterable[Node]) -> Collection[_Item]:
        """Those to which one of the nodes may matter."""
        if not self._by_label:
            return self._anywhere
        labels = (label for node in nodes for label in node.labels())
        return self._anywhere | {item: None for label in labels for item in self._by_label.get(label, ())}
