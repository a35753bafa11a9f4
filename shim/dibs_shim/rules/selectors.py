"""Node selectors and node affinity."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, cast
from weakref import WeakValueDictionary

from dibs_core.records import NodeSpec
from dibs_core.rules import UNSELECTED, Penalty
from dibs_shim.rules.device_requests import ClaimSpec
from dibs_shim.rules.labels import Requirement, Requirements, meets
from dibs_shim.rules.taints import Tolerations, taint_refusal, taints_of

NO_AFFINITY = f"{UNSELECTED} the node affinity"


def mismatch(requirement: Requirement) -> str:
    return f"{UNSELECTED} the node selector ({requirement.key}={''.join(requirement.values)})"


class NodeTerm(NamedTuple):
    labels: Requirements
    fields: Requirements = ()

    def matches(self, node: NodeSpec) -> bool:
        return meets(node.labels, self.labels) and (
            not self.fields or meets({"metadata.name": node.name}, self.fields)
        )


class NodeDemands(NamedTuple):
    labels: Requirements = ()
    affinities: tuple[tuple[NodeTerm, ...], ...] = ()
    """Of each, one term must match. A pod has at most one; a stand-in has its group's too."""

    def refusal(self, node: NodeSpec) -> str | None:
        for requirement in self.labels:
            if not meets(node.labels, (requirement,)):
                return mismatch(requirement)
        for terms in self.affinities:
            if not any(term.matches(node) for term in terms):
                return NO_AFFINITY
        return None


Preferences = tuple[tuple[int, NodeTerm], ...]


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Selector:
    """What a `Shape.selector` is. Make one with `Selector.of`: equal is identical."""

    demands: NodeDemands
    tolerations: tuple[Tolerations, ...]
    """Each must tolerate the node. A pod has one; a stand-in has its group's too."""
    preferences: Preferences
    features: tuple[str, ...]
    """Those that the node must declare. Unlike `demands`, they do not narrow a spread's domains."""
    devices: tuple[ClaimSpec, ...]
    """The claims for which the node must have suitable devices, free or not."""

    @staticmethod
    def of(
        demands: NodeDemands,
        tolerations: tuple[Tolerations, ...],
        preferences: Preferences,
        features: tuple[str, ...] = (),
        devices: tuple[ClaimSpec, ...] = (),
    ) -> "Selector":
        key = (demands, tolerations, preferences, features, devices)
        selector = _SELECTORS.get(key)
        if selector is None:
            selector = _SELECTORS[key] = Selector(*key)
        return selector

    def __and__(self, other: "Selector") -> "Selector":
        demands = NodeDemands(
            tuple(dict.fromkeys(self.demands.labels + other.demands.labels)),
            tuple(dict.fromkeys(self.demands.affinities + other.demands.affinities)),
        )
        return Selector.of(
            demands,
            tuple(dict.fromkeys(self.tolerations + other.tolerations)),
            tuple(dict.fromkeys(self.preferences + other.preferences)),
            tuple(dict.fromkeys(self.features + other.features)),
        )

    def with_devices(self, devices: tuple[ClaimSpec, ...]) -> "Selector":
        return Selector.of(self.demands, self.tolerations, self.preferences, self.features, devices)

    def refusal(self, node: NodeSpec) -> str | None:
        """The static rules, but for devices. A taint matters only on a node that the pod selects."""
        return (
            self.demands.refusal(node) or self.feature_refusal(node) or taint_refusal(self.tolerations, node)
        )

    def feature_refusal(self, node: NodeSpec) -> str | None:
        for feature in self.features:
            if feature not in taints_of(node).features:
                return f"do not declare the feature {feature}"
        return None


_SELECTORS: WeakValueDictionary[Hashable, Selector] = WeakValueDictionary()
_UNCONSTRAINED = Selector.of(NodeDemands(), (frozenset(),), ())


def selector_of(selector: Hashable) -> Selector:
    return cast(Selector, selector or _UNCONSTRAINED)


def preference_penalty(preferences: Preferences, nodes: Iterable[NodeSpec]) -> Penalty | None:
    """From 0 for the nodes that match most weight to 1 for those that match least."""
    scores = {node.name: sum(weight for weight, term in preferences if term.matches(node)) for node in nodes}
    best, worst = max(scores.values(), default=0), min(scores.values(), default=0)
    if best == worst:
        return None
    return lambda node: (best - scores.get(node.name, worst)) / (best - worst)
