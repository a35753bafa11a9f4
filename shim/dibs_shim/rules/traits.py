"""All that the stateful rules know of a pod."""

import sys
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, cast
from weakref import WeakValueDictionary

from dibs_core.records import PLAIN, Exclusion, Traits
from dibs_core.resources import Resources
from dibs_shim.rules.device_requests import DeviceUse
from dibs_shim.rules.labels import Labels, PackedLabels, Requirements, meets


class Scope(NamedTuple):
    """The namespaces that are named, and those whose labels match."""

    names: frozenset[str]
    selector: Requirements | None = None
    explicit: bool = False
    """Whether the term says so itself, rather than leaving it at the pod's own namespace."""


class PodQuery(NamedTuple):
    labels: Requirements
    scopes: tuple[Scope, ...]
    """A pod must be in all of them."""
    terminating_too: bool = True


class Term(NamedTuple):
    pods: PodQuery
    key: str


class Attraction(NamedTuple):
    """A pod's required affinity terms as one, since only a pod that matches them all counts."""

    pods: PodQuery
    keys: tuple[str, ...]


class Spread(NamedTuple):
    pods: PodQuery
    key: str
    max_skew: int
    min_domains: int
    honors_affinity: bool
    honors_taints: bool


class Neighbours(NamedTuple):
    """What a pod asks of the pods around it."""

    attractions: tuple[Attraction, ...] = ()
    repulsions: tuple[Term, ...] = ()
    spreads: tuple[Spread, ...] = ()
    leanings: tuple[tuple[int, Term], ...] = ()
    """Preferred affinity, and with a negative weight anti-affinity."""
    soft_spreads: tuple[Spread, ...] = ()

    def cross_namespaces(self) -> bool:
        asks = self.attractions + self.repulsions + tuple(term for _, term in self.leanings)
        return any(scope.explicit for ask in asks for scope in ask.pods.scopes)


class HostPort(NamedTuple):
    number: int
    protocol: str
    address: str


class ClaimUse(NamedTuple):
    key: str
    """`namespace/name`."""
    owner: str = ""
    """The uid of the pod, where the claim is ephemeral and so must be that pod's."""
    per_pod: bool = False
    """Whether each pod of the workload has such a claim of its own."""
    anonymous: bool = False
    """Stands for a missing member's claim, which will be like this one."""


class Attachment(NamedTuple):
    driver: str
    handle: str


class Disk(NamedTuple):
    """An in-tree volume that the pod spec names itself."""

    attachment: Attachment | None
    names: tuple[str, ...]
    """Two pods of one node that have a name in common conflict, unless both only read."""
    read_only: bool


Charges = tuple[tuple[Hashable | None, Resources], ...]


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class PodTraits:
    """Make one with `PodTraits.of`: equal is identical, so hashing costs nothing."""

    namespace: str
    labels: Labels
    neighbours: Neighbours
    ports: tuple[HostPort, ...]
    claims: tuple[ClaimUse, ...]
    disks: tuple[Disk, ...]
    terminating: bool
    devices: tuple[DeviceUse, ...]
    charges: Charges
    """The devices that its size leaves out, each with the claim that shares them, if any."""
    picky: bool
    """Whether its size alone does not tell if a node has devices for it."""
    stateful: bool
    exclusion: Exclusion | None

    @staticmethod
    def of(
        namespace: str,
        labels: Labels,
        neighbours: Neighbours,
        ports: tuple[HostPort, ...] = (),
        claims: tuple[ClaimUse, ...] = (),
        disks: tuple[Disk, ...] = (),
        terminating: bool = False,
        devices: tuple[DeviceUse, ...] = (),
        charges: Charges = (),
        picky: bool = False,
    ) -> "PodTraits":
        # Pods with an index label each keep a key of their own, so all but the values is shared.
        names = sorted(labels)
        values = [sys.intern(labels[name]) for name in names]
        parts = (neighbours, ports, claims, disks, terminating, devices, charges, picky)
        key = (*values, _shared(namespace, *parts, *names))
        traits = _TRAITS.get(key)
        if traits is None:
            stateful = picky or any(
                (ports, claims, disks, neighbours.attractions, neighbours.repulsions, neighbours.spreads)
            )
            labels = PackedLabels(tuple(names), key)
            if stateful:
                # A search reads these at every step, and a dict is quicker.
                labels = dict(labels)
            exclusion = _exclusion(namespace, labels, neighbours, ports) if stateful else None
            traits = _TRAITS[key] = PodTraits(namespace, labels, *parts, stateful, exclusion)
        return traits

    def with_devices(self, devices: tuple[DeviceUse, ...], charges: Charges, picky: bool) -> "PodTraits":
        parts = (self.neighbours, self.ports, self.claims, self.disks, self.terminating)
        return PodTraits.of(self.namespace, self.labels, *parts, devices, charges, picky)


def _exclusion(
    namespace: str, labels: Labels, neighbours: Neighbours, ports: tuple[HostPort, ...]
) -> Exclusion | None:
    for term in neighbours.repulsions:
        if all(namespace in scope.names for scope in term.pods.scopes) and meets(labels, term.pods.labels):
            return term.key, term
    return (None, ports[0]) if ports else None


@lru_cache(maxsize=256)
def _shared(*parts: Hashable) -> Hashable:
    return parts


_TRAITS: WeakValueDictionary[Hashable, PodTraits] = WeakValueDictionary()
INDIFFERENT = Neighbours()
_UNKNOWN = PodTraits.of("", {}, INDIFFERENT)


def traits_of(traits: Traits) -> PodTraits:
    return _UNKNOWN if traits is PLAIN else cast(PodTraits, traits)
