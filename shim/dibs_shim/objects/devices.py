"""From the objects of `resource.k8s.io` to the records that the device rules work with."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import lru_cache
from math import ceil
from sys import intern
from weakref import WeakValueDictionary

from dibs_shim.objects import quantity
from dibs_shim.objects.constraints import node_terms
from dibs_shim.objects.models import devices as spelled
from dibs_shim.rules.device_records import (
    Binding,
    Capacity,
    Counters,
    Device,
    DeviceClaim,
    DeviceClass,
    DeviceId,
    Field,
    Grant,
    Result,
    Slice,
    TaintRule,
    Value,
)
from dibs_shim.rules.device_requests import (
    NANO,
    ClaimSpec,
    Constraint,
    DeviceTaint,
    DeviceUse,
    Option,
    Share,
    Toleration,
)

_SPECS: WeakValueDictionary[Hashable, ClaimSpec] = WeakValueDictionary()
_BEYOND_ANY = NANO * 10**64
"""Stands for a quantity that is too long to read."""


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
    spec = obj.spec
    return DeviceClass(
        _expressions(spec.selectors), spec.config, spec.extended_resource_name, obj.metadata.created()
    )


def read_slice(obj: spelled.SliceObject) -> Slice:
    spec = obj.spec
    # In Kubernetes 1.34 a counter set is in the slice of its devices, and known only there.
    own = {each.name for each in spec.shared_counters} if spec.devices else ()
    devices = tuple(_device(obj, device, own) for device in spec.devices or ())
    pool, counters = (spec.driver, spec.pool.name), _counters(obj, spec.shared_counters, own)
    return Slice(
        pool, spec.pool.generation, spec.pool.resource_slice_count, spec.node_name, devices, counters
    )


def read_taint_rule(obj: spelled.TaintRuleObject) -> TaintRule | None:
    """None if it keeps no device from anyone."""
    selector, taints = obj.spec.device_selector, _taints([obj.spec.taint])
    if not (selector and taints):
        return None
    return TaintRule((selector.driver, selector.pool, selector.device), taints[0])


def read_claim(obj: spelled.DeviceClaimObject) -> DeviceClaim:
    meta, allocation = obj.metadata, obj.status.allocation
    controller, at = meta.controller(), allocation.allocation_timestamp if allocation else None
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
        _true_conditions(obj.status.devices or ()),
        at.timestamp() if at else None,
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
        values[_field("capacity", driver, name)] = _value("quantity", str(capacity.value))
    return values


@lru_cache(maxsize=1024)
def _field(section: str, driver: str, qualified: str) -> Field:
    domain, _, name = qualified.rpartition("/")
    return Field(section, domain or driver, name)


_value = lru_cache(maxsize=1024)(Value)


def _device(obj: spelled.SliceObject, device: spelled.PublishedDevice, own_sets: Collection[str]) -> Device:
    spec, driver = obj.spec, intern(obj.spec.driver)
    selector = spec.node_selector or device.node_selector
    return Device(
        (driver, intern(spec.pool.name), intern(device.name)),
        _values(driver, device),
        intern(spec.node_name or device.node_name),
        next(iter(node_terms(selector)), None) if selector else None,
        _once(tuple(_capacity(name, capacity) for name, capacity in sorted(device.capacity.items()))),
        device.allow_multiple_allocations,
        _counters(obj, device.consumes_counters, own_sets),
        _taints(device.taints),
        _binding(device.binding_conditions, device.binding_failure_conditions),
        device.binds_to_node,
    )


_binding = lru_cache(maxsize=256)(Binding)


@lru_cache(maxsize=1024)
def _once(capacities: tuple[Capacity, ...]) -> tuple[Capacity, ...]:
    return capacities


@lru_cache(maxsize=4096)
def _amount(text: quantity.Quantity) -> int:
    try:
        return max(0, ceil(quantity.parse(text) * NANO))
    except ValueError:
        return _BEYOND_ANY


def _share(texts: Mapping[str, quantity.Quantity] | None) -> Share:
    return tuple(sorted((name, _amount(text)) for name, text in texts.items())) if texts else ()


def _capacity(name: str, capacity: spelled.Capacity) -> Capacity:
    policy = capacity.request_policy
    if not policy:
        return Capacity(name, _amount(capacity.value))
    span = policy.valid_range
    return Capacity(
        name,
        _amount(capacity.value),
        None if policy.default is None else _amount(policy.default),
        tuple(sorted(map(_amount, policy.valid_values))),
        _amount(span.min),
        None if span.max is None else _amount(span.max),
        _amount(span.step),
    )


def _counters(obj: spelled.SliceObject, sets: Iterable[spelled.CounterSet], own: Collection[str]) -> Counters:
    named = ((each.name or each.counter_set, each.counters) for each in sets)
    return tuple(
        (
            (intern(f"{obj.metadata.name}/{name}" if name in own else name), intern(key)),
            _amount(counter.value),
        )
        for name, counters in named
        for key, counter in counters.items()
    )


def _taints(taints: Iterable[spelled.DeviceTaint]) -> tuple[DeviceTaint, ...]:
    barring = (each for each in taints if each.effect in ("NoSchedule", "NoExecute"))
    return tuple(DeviceTaint(each.key, each.value, each.effect) for each in barring)


def _spec(claim: spelled.DeviceClaim) -> ClaimSpec:
    requests = tuple(
        (_option(request.name, request.exactly),)
        if request.exactly
        else tuple(_option(f"{request.name}/{each.name}", each) for each in request.first_available)
        for request in claim.requests or ()
    )
    constraints = tuple(
        Constraint(each.match_attribute or each.distinct_attribute, each.requests, not each.match_attribute)
        for each in claim.constraints
    )
    key = (requests, constraints, _feature_of_claim(claim))
    return _SPECS.get(key) or _SPECS.setdefault(key, ClaimSpec(*key))


def _option(name: str, asked: spelled.Asked) -> Option:
    count = None if asked.allocation_mode == "All" else asked.count
    capacity = _share(asked.capacity.requests) if asked.capacity else ()
    tolerations = tuple(
        Toleration(each.key, each.operator, each.value, each.effect, each.toleration_seconds)
        for each in asked.tolerations
    )
    selectors = _expressions(asked.selectors)
    return Option.of(
        name, asked.device_class_name, selectors, count, asked.admin_access, capacity, tolerations
    )


def _feature_of_claim(claim: spelled.DeviceClaim) -> str:
    for request in claim.requests or ():
        if not (request.exactly or request.first_available):
            return "a kind of request other than exactly and firstAvailable"
        for asked in (request.exactly,) if request.exactly else request.first_available:
            if asked.allocation_mode not in ("ExactCount", "All"):
                return f"allocationMode {asked.allocation_mode}"
    for constraint in claim.constraints:
        if not (constraint.match_attribute or constraint.distinct_attribute):
            return "a kind of constraint other than matchAttribute and distinctAttribute"
    return ""


def _grant(allocation: spelled.AllocationResult) -> Grant:
    results = tuple(
        Result(
            intern(each.request),
            (intern(each.driver), intern(each.pool), each.device),
            each.admin_access,
            _share(each.consumed_capacity) if each.share_id else None,
            _binding(each.binding_conditions, each.binding_failure_conditions),
        )
        for each in allocation.devices.results
    )
    return Grant(results, node_terms(allocation.node_selector) if allocation.node_selector else None)


def _true_conditions(devices: Iterable[spelled.DeviceStatus]) -> frozenset[tuple[DeviceId, str]]:
    return frozenset(
        ((device.driver, device.pool, device.device), condition.type)
        for device in devices
        for condition in device.conditions or ()
        if condition.status == "True"
    )
