"""The objects of `resource.k8s.io/v1`."""

from datetime import datetime
from typing import Any

from msgspec import field

from dibs_shim.objects.models.base import ApiObject, Metadata, Model, Quantities
from dibs_shim.objects.models.constraints import NodeSelector
from dibs_shim.objects.quantity import Quantity


class PodClaim(Model):
    """An entry of a pod's `spec.resourceClaims` or `status.resourceClaimStatuses`."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class Cel(Model):
    expression: str = ""


class DeviceSelector(Model):
    cel: Cel | None = None


class DeviceClassSpec(Model):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[dict[str, Any], ...] = ()
    extended_resource_name: str = ""


class DeviceClassObject(ApiObject):
    spec: DeviceClassSpec = field(default_factory=DeviceClassSpec)


class ValidRange(Model):
    min: Quantity = "0"
    max: Quantity | None = None
    step: Quantity = "0"


class RequestPolicy(Model):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: ValidRange = field(default_factory=ValidRange)


class Capacity(Model):
    """Or a counter."""

    value: Quantity = "0"
    request_policy: RequestPolicy | None = None


class CounterSet(Model):
    """As a slice has it, with its `name`, or as a device draws on it."""

    name: str = ""
    counter_set: str = ""
    counters: dict[str, Capacity] = field(default_factory=dict)


class DeviceTaint(Model):
    key: str = ""
    value: str = ""
    effect: str = ""


class PublishedDevice(Model):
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


class SlicePool(Model):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class SliceSpec(Model):
    driver: str = ""
    pool: SlicePool = field(default_factory=SlicePool)
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    devices: tuple[PublishedDevice, ...] | None = None
    shared_counters: tuple[CounterSet, ...] = ()


class SliceObject(ApiObject):
    spec: SliceSpec = field(default_factory=SliceSpec)


class TaintSelector(Model):
    driver: str = ""
    pool: str = ""
    device: str = ""


class TaintRuleSpec(Model):
    device_selector: TaintSelector | None = None
    taint: DeviceTaint = field(default_factory=DeviceTaint)


class TaintRuleObject(ApiObject):
    spec: TaintRuleSpec = field(default_factory=TaintRuleSpec)


class DeviceToleration(Model):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class CapacityRequests(Model):
    requests: Quantities | None = None


class Asked(Model):
    """A request's `exactly`, or one of its `firstAvailable`."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: CapacityRequests | None = None


class Request(Model):
    name: str = ""
    exactly: Asked | None = None
    first_available: tuple[Asked, ...] = ()


class DeviceConstraint(Model):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Model):
    requests: tuple[Request, ...] | None = None
    constraints: tuple[DeviceConstraint, ...] = ()
    config: tuple[dict[str, Any], ...] = ()


class DeviceClaimSpec(Model):
    devices: DeviceClaim = field(default_factory=DeviceClaim)


class Result(Model):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False
    share_id: str = field(default="", name="shareID")
    consumed_capacity: Quantities | None = None
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()


class Results(Model):
    results: tuple[Result, ...] = ()


class AllocationResult(Model):
    devices: Results = field(default_factory=Results)
    node_selector: NodeSelector | None = None
    allocation_timestamp: datetime | None = None


class DeviceCondition(Model):
    type: str = ""
    status: str = ""


class DeviceStatus(Model):
    driver: str = ""
    pool: str = ""
    device: str = ""
    conditions: tuple[DeviceCondition, ...] | None = None


class DeviceClaimStatus(Model):
    devices: tuple[DeviceStatus, ...] | None = None
    allocation: AllocationResult | None = None
    reserved_for: tuple[dict[str, str], ...] = ()


class FinalizedMetadata(Metadata):
    finalizers: tuple[str, ...] = ()


class DeviceClaimObject(ApiObject):
    metadata: FinalizedMetadata = field(default_factory=FinalizedMetadata)
    spec: DeviceClaimSpec = field(default_factory=DeviceClaimSpec)
    status: DeviceClaimStatus = field(default_factory=DeviceClaimStatus)


class ClaimTemplateSpec(Model):
    spec: DeviceClaimSpec = field(default_factory=DeviceClaimSpec)


class ClaimTemplateObject(ApiObject):
    spec: ClaimTemplateSpec = field(default_factory=ClaimTemplateSpec)
