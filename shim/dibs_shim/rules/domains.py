"""Which domain of a topology each node is in, and counts of pods by domain."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from dibs_core.records import NodeSpec
from dibs_shim.rules.counts import bump
from dibs_shim.rules.pins import Pins
from dibs_shim.rules.selectors import NodeDemands
from dibs_shim.rules.taints import Tolerations, taints_of, untolerated

_MOST_LAYOUTS = 256


class Topology(NamedTuple):
    """A label whose values are the domains, and the conditions on a node for being in one."""

    key: str
    other_keys: tuple[str, ...] = ()
    demands: NodeDemands = NodeDemands()
    tolerations: tuple[Tolerations, ...] = ()

    def includes(self, node: NodeSpec) -> bool:
        return (
            self.key in node.labels
            and all(key in node.labels for key in self.other_keys)
            and not self.demands.refusal(node)
            and not untolerated(self.tolerations, taints_of(node).hard)
        )


class Layout:
    def __init__(self, domain_of: dict[str, str]) -> None:
        self.domain_of = domain_of
        self.domains = len(set(domain_of.values()))

    def fewest(self, counts: Mapping[str, int]) -> int:
        return min(counts.values(), default=0) if len(counts) == self.domains else 0


class Layouts:
    """Worked out on demand, and kept until a node changes. One that is dropped is emptied for its holders."""

    def __init__(self, pins: Pins) -> None:
        self._pins = pins
        self._layouts: OrderedDict[Topology, Layout] = OrderedDict()

    def of(self, topology: Topology) -> Layout:
        layout = self._layouts.get(topology)
        if layout is not None:
            self._layouts.move_to_end(topology)
            return layout
        if len(self._layouts) == _MOST_LAYOUTS:
            self._drop_oldest()
        nodes = filter(topology.includes, self._pins.candidates(topology.demands))
        layout = self._layouts[topology] = Layout({node.name: node.labels[topology.key] for node in nodes})
        return layout

    def forget(self) -> None:
        while self._layouts:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        self._layouts.popitem(last=False)[1].domain_of.clear()


@dataclass(slots=True, eq=False)
class Population:
    """Where some pods are. Counts by domain are kept up to date from when they are first asked for."""

    by_node: dict[str, int] = field(default_factory=dict)
    _by_domain: dict[Layout, dict[str, int]] = field(default_factory=dict)

    def count(self, node: str, by: int) -> None:
        bump(self.by_node, node, by)
        for layout, counts in self._by_domain.items():
            if (domain := layout.domain_of.get(node)) is not None:
                bump(counts, domain, by)

    def by_domain(self, layout: Layout) -> Mapping[str, int]:
        """Empty domains are left out."""
        counts = self._by_domain.get(layout)
        if counts is None:
            self._by_domain = {other: kept for other, kept in self._by_domain.items() if other.domain_of}
            counts = self._by_domain[layout] = {}
            for node in self.by_node if len(self.by_node) < len(layout.domain_of) else layout.domain_of:
                if node in self.by_node and node in layout.domain_of:
                    bump(counts, layout.domain_of[node], self.by_node[node])
        return counts
