"""Devices, classes and claims as the API shows them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dibs_core.records import NodeSpec
from dibs_shim.rules.device_requests import ClaimSpec, DeviceTaint, Share
from dibs_shim.rules.selectors import NodeTerm

FINALIZER = "resource.kubernetes.io/delete-protection"

DeviceId = tuple[str, str, str]
"""The driver, the pool and the device's name."""

Config = tuple[Mapping[str, Any], ...]
"""Settings for drivers, which are only copied."""


class Field(NamedTuple):
    section: str
    """`attributes` or `capacity`."""
    domain: str
    name: str


class Value(NamedTuple):
    type: str
    """`int`, `bool`, `string`, `version` or `quantity`."""
    value: int | str


class Capacity(NamedTuple):
    """With its `requestPolicy`."""

    name: str
    value: int
    default: int | None = None
    valid: tuple[int, ...] = ()
    least: int = 0
    most: int | None = None
    step: int = 0


Counters = tuple[tuple[tuple[str, str], int], ...]
"""Amounts, each by the names of its counter set and its counter."""


class Binding(NamedTuple):
    """The conditions that a claim's status must show of a device before a pod is bound, and must not."""

    conditions: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()


AT_ONCE = Binding()


@dataclass(frozen=True, slots=True)
class Device:
    id: DeviceId
    values: Mapping[Field, Value] = field(hash=False)
    node: str
    """Empty unless it is one node's own."""
    term: NodeTerm | None
    """Which nodes reach one that is not a node's own. None for all."""
    capacities: tuple[Capacity, ...] = ()
    shared: bool = False
    """`allowMultipleAllocations`."""
    counters: Counters = ()
    """What it draws while it is in use."""
    taints: tuple[DeviceTaint, ...] = ()
    """Those that need a toleration."""
    binding: Binding = AT_ONCE
    binds_to_node: bool = False

    @property
    def metered(self) -> bool:
        """Whether more than being taken or not decides if it can be had."""
        return self.shared or bool(self.counters)

    def reaches(self, node: NodeSpec) -> bool:
        return self.node == node.name if self.node else self.term is None or self.term.matches(node)


class Slice(NamedTuple):
    pool: tuple[str, str]
    """The driver, and the pool's name."""
    generation: int
    slices_in_pool: int
    node: str
    devices: tuple[Device, ...]
    counters: Counters = ()


class TaintRule(NamedTuple):
    selector: DeviceId
    """An empty part matches any."""
    taint: DeviceTaint

    def covers(self, names: tuple[str, ...]) -> bool:
        """A device, or some device of a pool."""
        return all(wanted in ("", name) for wanted, name in zip(self.selector, names, strict=False))


class DeviceClass(NamedTuple):
    selectors: tuple[str, ...]
    config: Config
    resource: str = ""
    """`extendedResourceName`."""
    created: float = 0


class Fault(NamedTuple):
    """Why a selector gives no verdict."""

    message: str
    unsupported: bool
    """Whether Kubernetes would give one."""
    device: str = ""


class Result(NamedTuple):
    option: str
    device: DeviceId
    admin: bool
    share: Share | None = None
    """None for the whole device."""
    binding: Binding = AT_ONCE


class Grant(NamedTuple):
    """A claim's `allocation`."""

    results: tuple[Result, ...]
    places: tuple[NodeTerm, ...] | None
    """A node must match one of them. None if any node will do."""

    @property
    def taken(self) -> list[Result]:
        return [result for result in self.results if not result.admin]

    def reaches(self, node: NodeSpec) -> bool:
        return self.places is None or any(term.matches(node) for term in self.places)


@dataclass(frozen=True, slots=True)
class DeviceClaim:
    uid: str
    spec: ClaimSpec
    config: Config
    controller: str
    grant: Grant | None
    consumers: Mapping[str, Mapping[str, str]]
    """`reservedFor`, by uid."""
    finalizers: tuple[str, ...]
    deleting: bool
    version: str
    conditions: frozenset[tuple[DeviceId, str]] = frozenset()
    """Those that drivers have reported as true."""
    allocated_at: float | None = None
