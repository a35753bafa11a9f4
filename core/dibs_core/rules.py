"""How node rules reach the core, which itself knows only resource vectors."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass

from dibs_core.config import Config
from dibs_core.records import AllowedAlternatives, GroupSpec, NodeSpec, Pod, Shape, Traits
from dibs_core.resources import NOTHING, Resources

NodeFilter = Callable[[NodeSpec], str | None]
Penalty = Callable[[NodeSpec], float]
Label = tuple[str, str]
NODE_NAME = ""
"""The key under which a node's name counts as one of its labels."""


@dataclass(frozen=True, slots=True)
class Pin:
    """Stands for a selector, narrowed to the nodes that have one of some labels."""

    selector: Hashable
    labels: frozenset[Label]
    refusal: str
    """For the selector's other nodes."""


CORDONED = "are cordoned"
UNSELECTED = "do not match"
"""Begins the refusals that follow from the pod's own choice of nodes."""


class Rules:
    """The rules of a cluster that has none. The shim overrides every method, without I/O.

    A refusal is a phrase that completes "4 nodes ...", such as "have the untolerated taint spot".
    Nodes with the same phrase are counted together.
    """

    def __init__(self) -> None:
        self.spend: Callable[[int], None] = lambda steps: None
        """Set by the core. A rule that searches tells it how many steps it has taken."""

    def configure(self, config: Config) -> None:
        """The queue file was read. Its pools and equivalents bear on what a claim is charged."""

    def set_node(self, node: NodeSpec) -> None:
        """A node appeared or changed."""

    def drop_node(self, name: str) -> None:
        """A node is gone. Its pods are removed one by one, before or after."""

    def add(self, traits: Traits, node: str) -> None:
        """A pod or a slot takes room, for real or in a trial. The node may not be known yet."""

    def remove(self, traits: Traits, node: str) -> None:
        """Undoes an `add` without a trace."""

    def static_filter(self, selector: Hashable, node: NodeSpec) -> str | None:
        """The static rules. The core keeps the answer until the node changes."""
        return None

    def pin(self, selector: Hashable) -> Pin | None:
        """The selector's rule that names the fewest nodes, with the rules that come before it.

        For a node without those labels, the pin's refusal is that of `static_filter`.
        """
        return None

    def volume_pin(self, selector: Hashable, traits: Traits) -> Pin | None:
        """Narrows the selector to nodes that may reach the pod's volumes. `filter` refuses all others."""
        return None

    def volume_moves(self) -> int:
        """Grows whenever an answer of `volume_pin` may have ceased to hold."""
        return 0

    def labelled(self, labels: Iterable[Label]) -> Collection[str]:
        """The nodes that have one of a pin's labels."""
        return ()

    def crowd(self, labels: Iterable[Label]) -> int:
        """How many those are at most, without listing them."""
        return 0

    def obstacle(self, traits: Traits) -> str | None:
        """A sentence on why no node at all will do, such as a missing claim. More nodes would not help."""
        return None

    def filter(self, shape: Shape, traits: Traits) -> NodeFilter | None:
        """The stateful rules, good until the next `add` or `remove`. None if they refuse no node."""
        return None

    def closed_to(self, traits: Traits) -> Collection[str]:
        """Nodes that `filter` is known to refuse, where asking it is costly. It may refuse others too."""
        return ()

    def is_local(self, traits: Traits) -> bool:
        """Whether a filter's verdict on a node is known to rest on the pods of that node alone."""
        return False

    def static_penalty(self, selector: Hashable) -> Penalty | None:
        """The part of `penalty` that changes only with the nodes. If that is all, `penalty` returns this."""
        return None

    def penalty(self, shape: Shape, traits: Traits) -> Penalty | None:
        """The soft rules, good as long as a filter is. Lower is better, and no node can beat 0."""
        return None

    def likeness(self, shape: Shape, traits: Traits) -> Hashable:
        """Waiting pods of one shape that have the same get the same verdicts, and cost the same."""
        return traits

    def interacts(self, traits: Traits, other: Traits) -> bool:
        """Whether the coming or going of `other` can change a filter's verdict on `traits`."""
        return False

    def counts_peers(self, traits: Traits) -> bool:
        """Whether the pod has a rule that counts pods like itself, and cannot count placeholders as well."""
        return False

    def member_template(
        self, group: GroupSpec, member: Pod | None, served: Hashable
    ) -> tuple[Hashable, Traits]:
        """The selector and traits of a missing member, given a typical one if there is any.

        `served` is the selector of the group's placeholders as the server returns them, or None if unknown.
        The same traits are added once for each missing member.
        """
        return group.shape.selector if served is None else served, group.traits

    def devices(self, traits: Traits) -> Resources:
        """What the claims of a missing member with these traits add to its size."""
        return NOTHING

    def alternatives(self, shape: Shape, traits: Traits) -> list[tuple[Hashable, ...]]:
        """For each choice of devices, the best first, as selectors of the nodes that could give them."""
        return []

    def narrowed(self, shape: Shape, traits: Traits, kept: AllowedAlternatives) -> Traits:
        """The traits with which it takes, and is charged for, only these of all its alternatives."""
        return traits

    def free_devices(self, names: Iterable[str]) -> Mapping[str, int]:
        """How many are free, of those of these resources that are devices and that no node counts."""
        return {}

    def sharing(self, traits: Traits) -> Collection[str]:
        """The nodes with a device that is shared already, and has room for the pod's share."""
        return ()

    def device_holders(self, traits: Iterable[Traits]) -> list[tuple[str, Resources]]:
        """Who has how many of the devices that would suit these pods, those with the most first."""
        return []

    def quota_costs(self, size: Resources, like: Pod, owner: Pod) -> tuple[Resources, Resources]:
        """What a missing member of this size, and its placeholder, take of the namespace's ResourceQuotas.

        The member is expected to be `like` that pod otherwise. The placeholder is made for `owner`.
        """
        return size, size

    def owner(self, pod: Pod) -> str | None:
        """The workload whose template the pod was made from, as in `job/train`."""
        return None

    def needs_preparing(self, traits: Traits, in_gang: bool) -> bool:
        """Whether a `Prepare` must come before the pod's `Bind`."""
        return False

    def needs_allocating(self, traits: Traits) -> bool:
        """Whether a `Prepare` must give the pod its devices. Unlike volumes, they take only a moment."""
        return False

    def awaits_devices(self, traits: Traits) -> bool:
        """Whether it needs preparing because a device may have to be attached first."""
        return False

    def budgets(self, traits: Traits) -> Mapping[str, int]:
        """The disruption budgets that cover a pod, each with the evictions that it still allows."""
        return {}
