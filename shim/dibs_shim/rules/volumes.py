"""The volume rules together, and what is left to do before a placed pod has its volumes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from dibs_core.records import NodeSpec
from dibs_core.rules import NodeFilter
from dibs_shim.rules.attach import Attachments
from dibs_shim.rules.binding import Binding, out_of_reach
from dibs_shim.rules.counts import bump_row
from dibs_shim.rules.exclusive import single_pod_refusal
from dibs_shim.rules.storage import Capacity, Claim, Driver, Storage, StorageClass, Volume
from dibs_shim.rules.traits import ClaimUse, PodTraits

_Record = TypeVar("_Record")


class Step(NamedTuple):
    """A claim that is not bound yet: to `volume`, or else to one that is provisioned for `node`."""

    claim: Claim
    volume: Volume | None
    node: str
    asked: bool
    """Whether the API already shows the write that asks for it."""


class Volumes:
    """A setter takes None for an object that is gone, and returns whether a verdict can have changed."""

    def __init__(self, nodes: Mapping[str, NodeSpec]) -> None:
        self._nodes = nodes
        self._storage = Storage()
        self._binding = Binding(self._storage, nodes)
        self._attachments = Attachments(self._storage, self._binding)
        self._listeners: dict[str, dict[Callable[[], None], int]] = {}
        self.moves = 0
        """Grows when a bound claim may have lost its volume, or a volume its place."""
        self.set_attachment = self._attachments.report

    def set_claim(self, key: str, claim: Claim | None) -> bool:
        old = _put(self._storage.claims, key, claim)
        self.moves += bool(old and old.bound and not (claim and claim.bound and claim.volume == old.volume))
        self._binding.claim_changed(key, old, claim)
        self._touch([key])
        return old != claim

    def set_volume(self, name: str, volume: Volume | None) -> bool:
        old = self._storage.volumes.get(name)
        assumed_for = self._binding.taken.get(name, "").partition("#")[0]
        self.moves += bool(old and not (volume and volume.places == old.places))
        self._storage.set_volume(name, volume)
        self._binding.volume_changed(name, volume)
        self._attachments.volume_changed(name)
        self._touch([assumed_for, *(each.claim for each in (old, volume) if each)])
        return old != volume

    def set_class(self, name: str, storage_class: StorageClass | None) -> bool:
        if _put(self._storage.classes, name, storage_class) == storage_class:
            return False
        self._attachments.recount()
        self._touch(list(self._listeners))
        return True

    def set_capacity(self, key: str, capacity: Capacity | None) -> bool:
        old = self._storage.capacities.get(key)
        self._storage.set_capacity(key, capacity)
        return old != capacity

    def set_driver(self, name: str, driver: Driver | None) -> bool:
        return _put(self._storage.drivers, name, driver) != driver

    def set_limits(self, node: str, limits: Mapping[str, int] | None) -> bool:
        return _put(self._attachments.limits, node, limits or None) != (limits or None)

    def forget_pods(self) -> None:
        self._binding.forget_pods()
        self._attachments.forget_pods()

    def count(self, pod: PodTraits, node: str, by: int) -> None:
        (self._binding.add if by > 0 else self._binding.remove)(pod.claims, node)
        self._attachments.count(pod, node, by)

    def unbound(self, pod: PodTraits) -> bool:
        claims = self._storage.claims
        return any(use.key not in claims or not claims[use.key].bound for use in _named(pod))

    def bound(self, pod: PodTraits) -> Iterator[tuple[Claim, Volume]]:
        for use in _named(pod):
            claim = self._storage.claims.get(use.key)
            if claim and claim.bound and claim.volume in self._storage.volumes:
                yield claim, self._storage.volumes[claim.volume]

    def are_local(self, pod: PodTraits) -> bool:
        """Whether each claim has its volume, and is open to it whatever pods on other nodes mount."""
        claims = [claim for claim, _ in self.bound(pod)]
        return len(claims) == len(pod.claims) and not single_pod_refusal(claims, {c.key for c in claims})

    def obstacle(self, pod: PodTraits) -> str | None:
        return next(filter(None, (self._fault(use) or self._delay(use) for use in _named(pod))), None)

    def filter(self, pod: PodTraits) -> NodeFilter:
        if self.obstacle(pod):
            return lambda node: "cannot give the pod its volumes yet"
        claims = [self._storage.claims[use.key] for use in _named(pod)]
        if in_use := single_pod_refusal(claims, self._binding.users):
            return lambda node: in_use
        for use in pod.claims:
            # A plan that is being written must outlast any trial.
            if use.key not in self._listeners:
                self._binding.start_afresh(use.key)
        bound = list(self.bound(pod))
        needs = self._binding.needs(pod.claims)

        def node_filter(node: NodeSpec) -> str | None:
            for claim, volume in bound:
                if not volume.reaches(node.labels):
                    return out_of_reach(claim)
            chosen = self._binding.match(needs, node)
            return chosen if isinstance(chosen, str) else self._attachments.refusal(pod, node.name, chosen)

        return node_filter

    def steps(self, pod: PodTraits, node: str) -> list[Step] | str:
        """What a pod that has its room on the node still waits for, or why it waits in vain."""
        if node not in self._nodes:
            return f"Node {node} is gone."
        if any(node not in self._binding.users.get(use.key, ()) for use in pod.claims):
            return f"The pod no longer has room on node {node}."
        self._binding.assume(pod.claims, node)
        self._attachments.recount([node])
        steps = []
        for use in pod.claims:
            if fault := self._fault(use):
                return fault
            claim = self._storage.claims[use.key]
            if claim.volume:
                # The watch of claims may be ahead of the watch of volumes.
                volume = self._storage.volumes.get(claim.volume)
                if not (claim.bound and volume):
                    steps.append(Step(claim, volume, node, asked=True))
                elif not volume.reaches(self._nodes[node].labels):
                    return f"Claim {claim.name} got volume {volume.name}, which node {node} cannot reach."
            elif plan := self._binding.plans.get(claim.key):
                volume = self._binding.assumed(claim.key)
                asked = volume.reserved_for(claim) if volume else bool(claim.selected_node)
                steps.append(Step(claim, volume, plan.node, asked))
            else:
                return f"Claim {claim.name} can no longer get a volume on node {node}."
        return steps

    @contextmanager
    def watching(self, pod: PodTraits, listener: Callable[[], None]) -> Iterator[None]:
        """Calls the listener whenever the pod's `steps` may have changed."""
        for use in pod.claims:
            bump_row(self._listeners, use.key, listener, 1)
        try:
            yield
        finally:
            for use in pod.claims:
                bump_row(self._listeners, use.key, listener, -1)

    def _touch(self, claims: Iterable[str]) -> None:
        for key in claims:
            self._attachments.recount(
                [*self._binding.users.get(key, ()), *self._binding.stand_ins.get(key, ())]
            )
            for listener in self._listeners.get(key, ()):
                listener()

    def _fault(self, use: ClaimUse) -> str | None:
        claim = self._storage.claims.get(use.key)
        if not claim:
            return f"Claim {use.key.partition('/')[2]} does not exist."
        if claim.lost:
            return f"Claim {claim.name} has lost its volume {claim.volume}."
        if claim.deleting:
            return f"Claim {claim.name} is being deleted."
        if use.owner and claim.controller != use.owner:
            return f"Claim {claim.name} has the name of the pod's ephemeral volume, but is not the pod's."
        return None

    def _delay(self, use: ClaimUse) -> str | None:
        claim = self._storage.claims[use.key]
        if claim.bound:
            if claim.volume not in self._storage.volumes:
                return f"Volume {claim.volume} of claim {claim.name} does not exist."
        elif claim.volume:
            return f"Claim {claim.name} is not yet bound to its volume {claim.volume}."
        elif claim.storage_class and claim.storage_class not in self._storage.classes:
            return (
                f"Claim {claim.name} is unbound, and its storage class {claim.storage_class} does not exist."
            )
        elif not self._binding.waits_for_pod(claim):
            return f"Claim {claim.name} is not bound yet."
        return None


def _named(pod: PodTraits) -> list[ClaimUse]:
    return [use for use in pod.claims if not use.anonymous]


def _put(records: dict[str, _Record], key: str, record: _Record | None) -> _Record | None:
    """Returns what was there."""
    old = records.pop(key, None)
    if record is not None:
        records[key] = record
    return old
