"""The objects of `resource.k8s.io/v1`. There is a claim for each pod, so their parts are dataclasses."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any

from pydantic import Field

from dibs_shim.objects.models.base import ApiObject, Metadata, Quantities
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
    extended_resource_name: str = ""


class DeviceClassObject(ApiObject):
    spec: DeviceClassSpec = Field(default_factory=DeviceClassSpec)


_Quantity = Annotated[str, Field(coerce_numbers_to_str=True)]


@dataclass
class ValidRange:
    min: _Quantity = "0"
    max: _Quantity | None = None
    step: _Quantity = "0"


@dataclass
class RequestPolicy:
    default: _Quantity | None = None
    valid_values: tuple[_Quantity, ...] = ()
    valid_range: ValidRange = field(default_factory=ValidRange)


@dataclass
class Capacity:
    """Or a counter."""

    value: _Quantity = "0"
    request_policy: RequestPolicy | None = None


@dataclass
class CounterSet:
    """As a slice has it, with its `name`, or as a device draws on it."""

    name: str = ""
    counter_set: str = ""
    counters: dict[str, Capacity] = field(default_factory=dict)


@dataclass
class DeviceTaint:
    key: str = ""
    value: str = ""
    effect: str = ""


@dataclass
class PublishedDevice:
    name: str = ""
    attributes: dict[str, dict[str, Any]] = field(default_factory=dict)
    capacity: dict[str, Capacity] = field(default_factory=dict)
    taints: tuple[DeviceTaint, ...] = ()
    consumes_counters: tuple[CounterSet, ...] = ()
    allow_multiple_allocations: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    binds_to_node: bool = False
    node_name: str = ""
    node_selector: NodeSelector | None = None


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
    shared_counters: tuple[CounterSet, ...] = ()


class SliceObject(ApiObject):
    spec: SliceSpec = Field(default_factory=SliceSpec)


@dataclass
class TaintSelector:
    driver: str = ""
    pool: str = ""
    device: str = ""


@dataclass
class TaintRuleSpec:
    device_selector: TaintSelector | None = None
    taint: DeviceTaint = field(default_factory=DeviceTaint)


class TaintRuleObject(ApiObject):
    spec: TaintRuleSpec = Field(default_factory=TaintRuleSpec)


@dataclass
class DeviceToleration:
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


@dataclass
class CapacityRequests:
    requests: Quantities | None = None


@dataclass
class Asked:
    """A request's `exactly`, or one of its `firstAvailable`."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: CapacityRequests | None = None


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
    share_id: Annotated[str, Field(alias="shareID")] = ""
    consumed_capacity: Quantities | None = None
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


@dataclass
class Results:
    results: tuple[Result, ...] = ()


@dataclass
class AllocationResult:
    devices: Results = field(default_factory=Results)
    node_selector: NodeSelector | None = None
    allocation_timestamp: datetime | None = None


@dataclass
class DeviceCondition:
    type: str = ""
    status: str = ""


@dataclass
class DeviceStatus:
    driver: str = ""
    pool: str = ""
    device: str = ""
    conditions: tuple[DeviceCondition, ...] | None = None


@dataclass
class DeviceClaimStatus:
    devices: tuple[DeviceStatus, ...] | None = None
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
