"""All the rules, behind the core's interface."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import lru_cache

from dibs_core.config import Config
from dibs_core.records import AllowedAlternatives, GroupSpec, NodeSpec, Pod, Shape, Traits
from dibs_core.resources import NOTHING, Resources
from dibs_core.rules import Label, NodeFilter, Penalty, Pin, Rules
from dibs_shim.devices.alternatives import alternatives, narrowed
from dibs_shim.devices.rules import Devices, declared_uses
from dibs_shim.objects.owners import owners
from dibs_shim.rules.affinity import Affinity
from dibs_shim.rules.binding import out_of_reach
from dibs_shim.rules.budgets import Budgets
from dibs_shim.rules.census import Census
from dibs_shim.rules.domains import Layouts
from dibs_shim.rules.exclusive import Disks
from dibs_shim.rules.pins import Pins
from dibs_shim.rules.ports import Ports
from dibs_shim.rules.quotas import Quotas
from dibs_shim.rules.selectors import NodeTerm, Selector, preference_penalty, selector_of
from dibs_shim.rules.spread import Spreading
from dibs_shim.rules.taints import taint_penalty, taints_of
from dibs_shim.rules.templates import pod_template
from dibs_shim.rules.traits import Neighbours, PodTraits, traits_of
from dibs_shim.rules.volumes import Volumes

# How much each soft rule counts, as in kube-scheduler's default profile.
_TAINT_WEIGHT = 3
_NODE_AFFINITY_WEIGHT = 2
_POD_AFFINITY_WEIGHT = 2
_SPREAD_WEIGHT = 2

_Weighted = tuple[float, Penalty]


class KubernetesRules(Rules):
    def __init__(self) -> None:
        super().__init__()
        self.rehearse_binds = False
        """Whether an admission policy could deny a bind, so that a gang's binds are tried out first."""
        self._nodes: dict[str, NodeSpec] = {}
        self._softly_tainted: set[str] = set()
        self._pins = Pins(self._nodes)
        self._layouts = Layouts(self._pins)
        self.census = Census()
        self.volumes = Volumes(self._nodes)
        self.devices_by_claim = Devices(self._nodes, lambda steps: self.spend(steps))
        self.disruption_budgets = Budgets()
        self.quotas = Quotas()
        self._node_penalties = lru_cache(maxsize=128)(self._rank_nodes)
        self.forget_placements()

    def forget_placements(self) -> None:
        """Forgets all that the core has told, which an error may have left half counted."""
        for name in list(self._nodes):
            self.drop_node(name)
        self.census.forget_pods()
        self.volumes.forget_pods()
        self.devices_by_claim.holds.forget_pods()
        self._ports = Ports()
        self._disks = Disks()
        self._affinity = Affinity(self.census, self._layouts)
        self._spreading = Spreading(self.census, self._layouts)

    def configure(self, config: Config) -> None:
        self.devices_by_claim.configure(config)

    def set_node(self, node: NodeSpec) -> None:
        old = self._nodes.get(node.name)
        if not old or (old.labels, old.taints) != (node.labels, node.taints):
            self.drop_node(node.name)
            self._pins.add(node)
        self._nodes[node.name] = node
        if taints_of(node).soft:
            self._softly_tainted.add(node.name)

    def drop_node(self, name: str) -> None:
        if old := self._nodes.pop(name, None):
            self._pins.remove(old)
        self._softly_tainted.discard(name)
        self._layouts.forget()
        self.devices_by_claim.node_changed(name)
        self._node_penalties.cache_clear()

    def add(self, traits: Traits, node: str) -> None:
        self._count(traits_of(traits), node, 1)

    def remove(self, traits: Traits, node: str) -> None:
        self._count(traits_of(traits), node, -1)

    def static_filter(self, selector: Hashable, node: NodeSpec) -> str | None:
        own = selector_of(selector)
        claims, refusal = own.devices, own.refusal(node)
        return refusal or (self.devices_by_claim.static_refusal(claims, node) if claims else None)

    def pin(self, selector: Hashable) -> Pin | None:
        return self._pins.of(selector_of(selector))

    def volume_pin(self, selector: Hashable, traits: Traits) -> Pin | None:
        pins = [
            Pin(selector, labels, out_of_reach(claim))
            for claim, volume in self.volumes.bound(traits_of(traits))
            if (labels := self._pins.needed(map(NodeTerm, volume.places))) is not None
        ]
        return min(pins, key=lambda pin: self.crowd(pin.labels), default=None)

    def volume_moves(self) -> int:
        return self.volumes.moves

    def labelled(self, labels: Iterable[Label]) -> Collection[str]:
        return self._pins.labelled(labels)

    def crowd(self, labels: Iterable[Label]) -> int:
        return self._pins.crowd(labels)

    def obstacle(self, traits: Traits) -> str | None:
        return self.volumes.obstacle(traits_of(traits)) if traits.stateful else None

    def filter(self, shape: Shape, traits: Traits) -> NodeFilter | None:
        pod = traits_of(traits)
        devices = self.devices_by_claim
        unclaimed = devices.unclaimed(shape.size, pod) if devices.inventory.resources else None
        if not (pod.stateful or pod.devices or unclaimed):
            return self._affinity.repulsion_filter(pod) if self._affinity.carriers else None
        selector = selector_of(shape.selector)
        candidates = [
            self._ports.filter(pod.ports) if pod.ports else None,
            self._disks.filter(pod.disks) if pod.disks else None,
            self._affinity.repulsion_filter(pod),
            *(self._affinity.attraction_filter(pod, attraction) for attraction in pod.neighbours.attractions),
            *(self._spreading.filter(selector, pod, spread) for spread in pod.neighbours.spreads),
            self.volumes.filter(pod) if pod.claims or pod.disks else None,
            unclaimed,
            devices.filter(pod) if pod.devices else None,
        ]
        filters = [node_filter for node_filter in candidates if node_filter]
        if len(filters) < 2:
            return filters[0] if filters else None

        def first_refusal(node: NodeSpec) -> str | None:
            for node_filter in filters:
                if refusal := node_filter(node):
                    return refusal
            return None

        return first_refusal

    def closed_to(self, traits: Traits) -> Collection[str]:
        pod = traits_of(traits)
        return self.devices_by_claim.closed_to(pod) if pod.devices else ()

    def is_local(self, traits: Traits) -> bool:
        pod = traits_of(traits)
        if pod.neighbours.attractions or pod.neighbours.spreads or not self.volumes.are_local(pod):
            return False
        return self._affinity.repulsions_are_local(pod) and self.devices_by_claim.are_local(pod)

    def static_penalty(self, selector: Hashable) -> Penalty | None:
        own = selector_of(selector)
        return self._node_penalties(own) if self._softly_tainted or own.preferences else None

    def penalty(self, shape: Shape, traits: Traits) -> Penalty | None:
        selector, pod = selector_of(shape.selector), traits_of(traits)
        leanings, spreads = pod.neighbours.leanings, pod.neighbours.soft_spreads
        if not (self._softly_tainted or selector.preferences or leanings or spreads):
            return None
        parts: list[_Weighted] = [(1, static)] if (static := self.static_penalty(selector)) else []
        for weight, term in leanings:
            if penalty := self._affinity.penalty(weight, term):
                share = abs(weight) / sum(abs(each) for each, _ in leanings)
                parts.append((_POD_AFFINITY_WEIGHT * share, penalty))
        parts += [(_SPREAD_WEIGHT / len(spreads), self._spreading.penalty(selector, pod, s)) for s in spreads]
        if len(parts) < 2:
            return parts[0][1] if parts else None
        return lambda node: sum([weight * penalty(node) for weight, penalty in parts])

    def likeness(self, shape: Shape, traits: Traits) -> Hashable:
        pod = traits_of(traits)
        # The selector lists the claims that have no devices yet.
        unallocated = pod.devices and len(pod.devices) == len(selector_of(shape.selector).devices)
        if not (unallocated and all(use.template or use.extended for use in pod.devices)):
            return traits
        uses = tuple(use._replace(claim="") for use in pod.devices)
        charges = tuple((None if isinstance(key, str) else key, amounts) for key, amounts in pod.charges)
        return pod.with_devices(uses, charges, pod.picky)

    def interacts(self, traits: Traits, other: Traits) -> bool:
        pod, neighbour = traits_of(traits), traits_of(other)
        if any(self.census.matches(term.pods, pod) for term in neighbour.neighbours.repulsions):
            return True
        if pod.devices and self.devices_by_claim.contend(pod, neighbour):
            return True
        if not pod.stateful:
            return False
        asks = pod.neighbours
        return (
            any(
                self.census.matches(ask.pods, neighbour)
                for ask in asks.attractions + asks.repulsions + asks.spreads
            )
            or any(port.number == rival.number for port in pod.ports for rival in neighbour.ports)
            or bool((pod.claims or pod.disks) and (neighbour.claims or neighbour.disks))
        )

    def counts_peers(self, traits: Traits) -> bool:
        pod = traits_of(traits)
        return any(
            self.census.matches(ask.pods, pod) for ask in pod.neighbours.attractions + pod.neighbours.spreads
        )

    def member_template(
        self, group: GroupSpec, member: Pod | None, served: Hashable
    ) -> tuple[Hashable, Traits]:
        selector, traits = self._member_template(group, member, served)
        named = (use for use in traits_of(member.traits if member else traits).devices if not use.extended)
        size = group.shape.size | member.shape.size if member else group.shape.size
        uses = (tuple(named) or declared_uses(group.shape.size)) + self.devices_by_claim.serving_size(size)
        if not uses:
            return selector, traits
        if member:
            uses = tuple(self.devices_by_claim.sharing.expected(member, uses))
        uses, _, charges = self.devices_by_claim.of_missing_member(uses, selector)
        own = tuple(use.spec for use in uses if use.spec and not use.claim)
        return selector.with_devices(own), traits_of(traits).with_devices(uses, charges, picky=True)

    def devices(self, traits: Traits) -> Resources:
        uses = traits_of(traits).devices
        return self.devices_by_claim.of_missing_member(uses, None)[1] if uses else NOTHING

    def alternatives(self, shape: Shape, traits: Traits) -> list[tuple[Hashable, ...]]:
        pod = traits_of(traits)
        return alternatives(selector_of(shape.selector), pod) if pod.devices else []

    def narrowed(self, shape: Shape, traits: Traits, kept: AllowedAlternatives) -> Traits:
        return narrowed(self.devices_by_claim.inventory, selector_of(shape.selector), traits_of(traits), kept)

    def free_devices(self, names: Iterable[str]) -> Mapping[str, int]:
        return self.devices_by_claim.free(names)

    def sharing(self, traits: Traits) -> Collection[str]:
        pod = traits_of(traits)
        return self.devices_by_claim.open_to(pod) if pod.devices else ()

    def device_holders(self, traits: Iterable[Traits]) -> list[tuple[str, Resources]]:
        return self.devices_by_claim.holders(map(traits_of, traits))

    def _member_template(
        self, group: GroupSpec, member: Pod | None, served: Hashable
    ) -> tuple[Selector, Traits]:
        selector = selector_of(group.shape.selector)
        if served is not None:
            # Admission plugins add tolerations as well as demands.
            both = selector & selector_of(served)
            selector = Selector.of(
                both.demands, selector_of(served).tolerations, both.preferences, both.features
            )
        if member is None:
            return selector, group.traits
        declared, typical = traits_of(group.traits), traits_of(member.traits)
        asks = zip(declared.neighbours, typical.neighbours, strict=True)
        traits = PodTraits.of(
            typical.namespace,
            {**declared.labels, **typical.labels},
            Neighbours._make(tuple(dict.fromkeys([*first, *second])) for first, second in asks),
            typical.ports,
            tuple(use._replace(owner="", anonymous=use.per_pod) for use in typical.claims),
            typical.disks,
        )
        return selector & selector_of(member.shape.selector), traits

    def quota_costs(self, size: Resources, like: Pod, owner: Pod) -> tuple[Resources, Resources]:
        return self.quotas.costs(size, like, owner)

    def owner(self, pod: Pod) -> str | None:
        template = pod_template(pod)
        found = owners(template.controller_kind, template.controller_name, traits_of(pod.traits).labels)
        return found[-1] if found else None

    def needs_preparing(self, traits: Traits, in_gang: bool) -> bool:
        return (in_gang and self.rehearse_binds) or (
            traits.stateful and (self.volumes.unbound(traits_of(traits)) or self.awaits_devices(traits))
        )

    def awaits_devices(self, traits: Traits) -> bool:
        return self.devices_by_claim.slow(traits_of(traits))

    def needs_allocating(self, traits: Traits) -> bool:
        return bool(traits_of(traits).devices)

    def budgets(self, traits: Traits) -> Mapping[str, int]:
        return self.disruption_budgets.covering(traits_of(traits))

    def _count(self, pod: PodTraits, node: str, by: int) -> None:
        self.census.count(pod, node, by)
        for use in pod.devices:
            self.devices_by_claim.holds.count(use, node, by)
        if pod.stateful:
            self._affinity.count(pod.neighbours.repulsions, node, by)
            self._ports.count(pod.ports, node, by)
            if pod.claims or pod.disks:
                self._disks.count(pod.disks, node, by)
                self.volumes.count(pod, node, by)

    def _rank_nodes(self, selector: Selector) -> Penalty | None:
        """The soft rules that no pod's coming or going affects, among the nodes that the pod may use."""
        candidates = self._pins.candidates(selector.demands)
        nodes = [node for node in candidates if not self.static_filter(selector, node)]
        penalties = [
            (_TAINT_WEIGHT, taint_penalty(selector.tolerations, nodes)),
            (_NODE_AFFINITY_WEIGHT, preference_penalty(selector.preferences, nodes)),
        ]
        parts = [(weight, penalty) for weight, penalty in penalties if penalty]
        if not parts:
            return None
        costs = {node.name: sum([weight * penalty(node) for weight, penalty in parts]) for node in nodes}
        return lambda node: costs.get(node.name, _TAINT_WEIGHT + _NODE_AFFINITY_WEIGHT)
