"""From the objects of `resource.k8s.io` to the records that the device rules work with."""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from sys import intern
from weakref import WeakValueDictionary

from dibs_shim.objects.constraints import node_terms
from dibs_shim.objects.models import devices as spelled
from dibs_shim.rules.device_records import (
    Device,
    DeviceClaim,
    DeviceClass,
    Field,
    Grant,
    Result,
    Slice,
    Value,
)
from dibs_shim.rules.device_requests import ClaimSpec, Constraint, DeviceUse, Option

_CONSUMABLE = "DRAConsumableCapacity"
_PARTITIONABLE = "DRAPartitionableDevices"
_TAINTS = "DRADeviceTaints"
_SPECS: WeakValueDictionary[Hashable, ClaimSpec] = WeakValueDictionary()
_OPTIONS: WeakValueDictionary[Hashable, Option] = WeakValueDictionary()


def read_uses(
    namespace: str, entries: Iterable[spelled.PodClaim], statuses: Iterable[spelled.PodClaim] = ()
) -> tuple[DeviceUse, ...]:
    made = {status.name: status.resource_claim_name for status in statuses}
    uses = []
    for entry in entries:
        if entry.resource_claim_name:
            uses.append(DeviceUse(f"{namespace}/{entry.resource_claim_name}"))
        # A status without a claim's name says that the entry needs none.
        elif (name := made.get(entry.name)) != "":
            template = intern(f"{namespace}/{entry.resource_claim_template_name}")
            uses.append(DeviceUse(f"{namespace}/{name}" if name else "", template))
    return tuple(dict.fromkeys(use for use in uses if use.claim)) + tuple(u for u in uses if not u.claim)


def read_class(obj: spelled.DeviceClassObject) -> DeviceClass:
    return DeviceClass(_expressions(obj.spec.selectors), obj.spec.config)


def read_slice(obj: spelled.SliceObject) -> Slice:
    spec = obj.spec
    driver, pool = intern(spec.driver), intern(spec.pool.name)
    term = next(iter(node_terms(spec.node_selector)), None) if spec.node_selector else None
    # Otherwise each device names its own nodes.
    placed = bool(spec.node_name or term or spec.all_nodes)
    devices = tuple(
        Device(
            (driver, pool, intern(device.name)),
            _values(driver, device),
            intern(spec.node_name),
            term,
            _feature_of_device(device) if placed else _PARTITIONABLE,
        )
        for device in spec.devices or ()
    )
    return Slice(
        (driver, pool), spec.pool.generation, spec.pool.resource_slice_count, spec.node_name, devices
    )


def read_claim(obj: spelled.DeviceClaimObject) -> DeviceClaim:
    meta, allocation = obj.metadata, obj.status.allocation
    controller = meta.controller()
    return DeviceClaim(
        meta.uid,
        _spec(obj.spec.devices),
        obj.spec.devices.config,
        controller.uid if controller else "",
        _grant(allocation) if allocation else None,
        {consumer.get("uid", ""): consumer for consumer in obj.status.reserved_for},
        meta.finalizers,
        meta.deletion_timestamp is not None,
        meta.resource_version,
    )


def read_template(obj: spelled.ClaimTemplateObject) -> ClaimSpec:
    return _spec(obj.spec.spec.devices)


def _expressions(selectors: Iterable[spelled.DeviceSelector]) -> tuple[str, ...]:
    """A kind of selector that is not known becomes an expression that does not compile."""
    return tuple(selector.cel.expression if selector.cel else "" for selector in selectors)


def _values(driver: str, device: spelled.PublishedDevice) -> dict[Field, Value]:
    values = {
        _field("attributes", driver, name): _value(kind, value)
        for name, typed in device.attributes.items()
        for kind, value in typed.items()
        if kind in ("int", "bool", "string", "version")
    }
    for name, capacity in device.capacity.items():
        values[_field("capacity", driver, name)] = _value("quantity", capacity.value)
    return values


@lru_cache(maxsize=1024)
def _field(section: str, driver: str, qualified: str) -> Field:
    domain, _, name = qualified.rpartition("/")
    return Field(section, domain or driver, name)


_value = lru_cache(maxsize=1024)(Value)


def _feature_of_device(device: spelled.PublishedDevice) -> str:
    if device.consumes_counters:
        return _PARTITIONABLE
    if device.allow_multiple_allocations:
        return _CONSUMABLE
    if device.binding_conditions or device.binds_to_node:
        return "DRADeviceBindingConditions"
    return _TAINTS if any(taint.effect in ("NoSchedule", "NoExecute") for taint in device.taints) else ""


def _spec(claim: spelled.DeviceClaim) -> ClaimSpec:
    requests = tuple(
        (_option(request.name, request.exactly),)
        if request.exactly
        else tuple(_option(f"{request.name}/{each.name}", each) for each in request.first_available)
        for request in claim.requests or ()
    )
    constraints = tuple(Constraint(each.match_attribute, each.requests) for each in claim.constraints)
    key = (requests, constraints, _feature_of_claim(claim))
    return _SPECS.get(key) or _SPECS.setdefault(key, ClaimSpec(*key))


def _option(name: str, asked: spelled.Asked) -> Option:
    count = None if asked.allocation_mode == "All" else asked.count
    key = (name, asked.device_class_name, _expressions(asked.selectors), count, asked.admin_access)
    return _OPTIONS.get(key) or _OPTIONS.setdefault(key, Option(*key))


def _feature_of_claim(claim: spelled.DeviceClaim) -> str:
    for request in claim.requests or ():
        if not (request.exactly or request.first_available):
            return "a kind of request other than exactly and firstAvailable"
        for asked in (request.exactly,) if request.exactly else request.first_available:
            if asked.capacity:
                return f"capacity ({_CONSUMABLE})"
            if asked.tolerations:
                return f"tolerations ({_TAINTS})"
            if asked.allocation_mode not in ("ExactCount", "All"):
                return f"allocationMode {asked.allocation_mode}"
    for constraint in claim.constraints:
        if constraint.distinct_attribute:
            return f"distinctAttribute ({_CONSUMABLE})"
        if not constraint.match_attribute:
            return "a kind of constraint other than matchAttribute"
    return ""


def _grant(allocation: spelled.AllocationResult) -> Grant:
    results = tuple(
        Result(intern(each.request), (intern(each.driver), intern(each.pool), each.device), each.admin_access)
        for each in allocation.devices.results
    )
    return Grant(results, node_terms(allocation.node_selector) if allocation.node_selector else None)
