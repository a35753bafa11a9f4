"""One node's room."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from dibs_core.records import NodeSpec
from dibs_core.resources import Tally
from dibs_core.rules import NODE_NAME, Label

UNRANKED = 1 << 300
"""After the rank of any node that exists."""


class Band(NamedTuple):
    """The nodes of one band rank side by side."""

    pool: str = ""
    packed: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Node:
    name: str
    spec: NodeSpec | None = None
    """None while pods name a node that the API does not show."""
    pool: str = ""
    free: Tally = field(default_factory=Tally)
    free_after_finite: Tally = field(default_factory=Tally)
    """What would be free once all finite work had left."""
    allocations: int = 0
    unreadable: int = 0
    """Pods here whose size is unknown."""
    logged: tuple[int, ...] | None = None
    """What was free when it was last noted as changed."""
    revision: int = 0
    """Grows when its size changes, or what is charged to it, or when that ends."""
    tried: int = 0
    """How many steps of the trial under way have changed its room."""
    arrival: int = 0
    devices: tuple[str, ...] = ()
    """The kinds by which it is packed. None, if it has no devices or the sort policy has a say in them."""
    band: Band = field(default_factory=Band)
    weights: tuple[tuple[str, int], ...] = ()
    empty_rank: int = 0
    rank: int = UNRANKED
    """Its place under the sort policy. The lowest is used first."""

    @property
    def lost(self) -> bool:
        """Whether it is gone or down, so that no kubelet will end the pods that are terminating there."""
        return self.spec is None or self.spec.down

    def label(self, key: str) -> str | None:
        return self.spec.labels.get(key) if self.spec else None

    def labels(self) -> list[Label]:
        return [(NODE_NAME, self.name), *self.spec.labels.items()] if self.spec else []


def by_label(nodes: Iterable[Node], label: str) -> dict[str, list[Node]]:
    """The domains of the label. A node that lacks it is in none."""
    domains: dict[str, list[Node]] = {}
    for node in nodes:
        if (value := node.label(label)) is not None:
            domains.setdefault(value, []).append(node)
    return domains
