"""The objects of `resource.k8s.io/v1`. There is a claim for each pod, so their parts are dataclasses."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from dibs_shim.objects.models.base import ApiObject, Metadata
from dibs_shim.objects.models.constraints import NodeSelector


@dataclass
class PodClaim:
    """An entry of a pod's `spec.resourceClaims` or `status.resourceClaimStatuses`."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


@dataclass
class Cel:
    expression: str = ""


@dataclass
class DeviceSelector:
    cel: Cel | None = None


@dataclass
class DeviceClassSpec:
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[dict[str, Any], ...] = ()


class DeviceClassObject(ApiObject):
    spec: DeviceClassSpec = Field(default_factory=DeviceClassSpec)


@dataclass
class Capacity:
    value: str = "0"


@dataclass
class DeviceTaint:
    effect: str = ""


@dataclass
class PublishedDevice:
    name: str = ""
    attributes: dict[str, dict[str, Any]] = field(default_factory=dict)
    capacity: dict[str, Capacity] = field(default_factory=dict)
    taints: tuple[DeviceTaint, ...] = ()
    consumes_counters: Any = None
    allow_multiple_allocations: bool = False
    binding_conditions: tuple[str, ...] = ()
    binds_to_node: bool = False


@dataclass
class SlicePool:
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


@dataclass
class SliceSpec:
    driver: str = ""
    pool: SlicePool = field(default_factory=SlicePool)
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    devices: tuple[PublishedDevice, ...] | None = None


class SliceObject(ApiObject):
    spec: SliceSpec = Field(default_factory=SliceSpec)


@dataclass
class Asked:
    """A request's `exactly`, or one of its `firstAvailable`."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: Any = None
    capacity: Any = None


@dataclass
class Request:
    name: str = ""
    exactly: Asked | None = None
    first_available: tuple[Asked, ...] = ()


@dataclass
class DeviceConstraint:
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


@dataclass
class DeviceClaim:
    requests: tuple[Request, ...] | None = None
    constraints: tuple[DeviceConstraint, ...] = ()
    config: tuple[dict[str, Any], ...] = ()


@dataclass
class DeviceClaimSpec:
    devices: DeviceClaim = field(default_factory=DeviceClaim)


@dataclass
class Result:
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False


@dataclass
class Results:
    results: tuple[Result, ...] = ()


@dataclass
class AllocationResult:
    devices: Results = field(default_factory=Results)
    node_selector: NodeSelector | None = None


@dataclass
class DeviceClaimStatus:
    allocation: AllocationResult | None = None
    reserved_for: tuple[dict[str, str], ...] = ()


class FinalizedMetadata(Metadata):
    finalizers: tuple[str, ...] = ()


class DeviceClaimObject(ApiObject):
    metadata: FinalizedMetadata = Field(default_factory=FinalizedMetadata)
    spec: DeviceClaimSpec = Field(default_factory=DeviceClaimSpec)
    status: DeviceClaimStatus = Field(default_factory=DeviceClaimStatus)


@dataclass
class ClaimTemplateSpec:
    spec: DeviceClaimSpec = field(default_factory=DeviceClaimSpec)


class ClaimTemplateObject(ApiObject):
    spec: ClaimTemplateSpec = Field(default_factory=ClaimTemplateSpec)
