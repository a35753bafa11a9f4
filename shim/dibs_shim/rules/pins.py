"""Finding the nodes that a pod is pinned to by their labels, without a look at the others."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from dibs_core.records import NodeSpec
from dibs_core.rules import NODE_NAME, Label, Pin
from dibs_shim.rules.labels import Requirement, Requirements
from dibs_shim.rules.selectors import NO_AFFINITY, NodeDemands, NodeTerm, Selector, mismatch
from dibs_shim.rules.taints import Toleration

_MOST_KEYS = 256
_ANY_TAINT = (frozenset([Toleration("", "Exists", "", "")]),)
"""Taints are judged after the demands."""
_Names = dict[str, dict[str, None]]
"""By a label's value."""


class Pins:
    """A label is indexed from when a pod first asks for it."""

    def __init__(self, nodes: Mapping[str, NodeSpec]) -> None:
        self._nodes = nodes
        self._by_key: dict[str, _Names] = {}

    def add(self, node: NodeSpec) -> None:
        for key, names in self._by_key.items():
            _file(names, key, node)

    def remove(self, node: NodeSpec) -> None:
        for key, names in self._by_key.items():
            if (value := _value(node, key)) is not None:
                del names[value][node.name]
                if not names[value]:
                    del names[value]

    def labelled(self, labels: Iterable[Label]) -> Collection[str]:
        return {name: None for key, value in sorted(labels) for name in self._names(key).get(value, ())}

    def candidates(self, demands: NodeDemands) -> Iterable[NodeSpec]:
        """All the nodes that meet the demands, and perhaps others."""
        pin = self.of(Selector.of(demands, (), ()))
        if pin is None:
            return self._nodes.values()
        return [self._nodes[name] for name in self.labelled(pin.labels)]

    def of(self, selector: Selector) -> Pin | None:
        """Of the demand that leaves the fewest nodes."""
        required, affinities = selector.demands
        options: list[tuple[Iterable[NodeTerm], str, Requirements]] = [
            ([NodeTerm((each,))], mismatch(each), required[:at]) for at, each in enumerate(required)
        ]
        options += [(terms, NO_AFFINITY, required) for terms in affinities]
        best = None
        for terms, refusal, earlier in options:
            labels = self.needed(terms)
            if labels is not None and (best is None or self.crowd(labels) < self.crowd(best[0])):
                best = labels, refusal, earlier
        if best is None:
            return None
        labels, refusal, earlier = best
        rest = Selector.of(NodeDemands(earlier), _ANY_TAINT, ())
        return Pin(rest, labels, refusal)

    def needed(self, terms: Iterable[NodeTerm]) -> frozenset[Label] | None:
        """Labels of which a node must have one, to match any term. None if a term names no value."""
        labels: set[Label] = set()
        for term in terms:
            rarest = min(_named(term), key=self.crowd, default=None)
            if rarest is None:
                return None
            labels.update(rarest)
        return frozenset(labels)

    def crowd(self, labels: Iterable[Label]) -> int:
        return sum([len(self._names(key).get(value, ())) for key, value in labels])

    def _names(self, key: str) -> _Names:
        if key not in self._by_key:
            if len(self._by_key) >= _MOST_KEYS:
                del self._by_key[next(iter(self._by_key))]
            names = self._by_key[key] = {}
            for node in self._nodes.values():
                _file(names, key, node)
        return self._by_key[key]


def _named(term: NodeTerm) -> Iterator[list[Label]]:
    """What each of its requirements with `In` names."""
    names = (Requirement(NODE_NAME, *field[1:]) for field in term.fields if field.key == "metadata.name")
    for key, operator, values in (*term.labels, *names):
        if operator == "In":
            yield [(key, value) for value in values]


def _value(node: NodeSpec, key: str) -> str | None:
    return node.name if key == NODE_NAME else node.labels.get(key)


def _file(names: _Names, key: str, node: NodeSpec) -> None:
    if (value := _value(node, key)) is not None:
        names.setdefault(value, {})[node.name] = None
