"""Devices, classes and claims as the API shows them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dibs_core.records import NodeSpec
from dibs_shim.rules.device_requests import ClaimSpec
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


@dataclass(frozen=True, slots=True)
class Device:
    id: DeviceId
    values: Mapping[Field, Value] = field(hash=False)
    node: str
    """Empty unless it is one node's own."""
    term: NodeTerm | None
    """Which nodes reach one that is not a node's own. None for all."""
    unsupported: str
    """A feature that it needs and dibs lacks."""

    def reaches(self, node: NodeSpec) -> bool:
        return self.node == node.name if self.node else self.term is None or self.term.matches(node)


class Slice(NamedTuple):
    pool: tuple[str, str]
    """The driver, and the pool's name."""
    generation: int
    slices_in_pool: int
    node: str
    devices: tuple[Device, ...]


class DeviceClass(NamedTuple):
    selectors: tuple[str, ...]
    config: Config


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


class Grant(NamedTuple):
    """A claim's `allocation`."""

    results: tuple[Result, ...]
    places: tuple[NodeTerm, ...] | None
    """A node must match one of them. None if any node will do."""

    @property
    def taken(self) -> list[DeviceId]:
        return [result.device for result in self.results if not result.admin]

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
