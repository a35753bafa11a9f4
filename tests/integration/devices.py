"""Builders of the objects of `resource.k8s.io/v1`. Those of NVIDIA's driver are in dibs.sandbox.gpus.

pod("a", resourceClaims=claiming(template="one-gpu"))
claim_template("one-gpu", request(selector=f"{ATTRIBUTES}.architecture == 'Hopper'"))
"""

from dibs.sandbox.gpus import API, DRIVER, MIG_CLASS

GPUS = f"{DRIVER}.deviceclass.resource.k8s.io/devices"
GPU = "nvidia.com/gpu"
MIGS = f"{MIG_CLASS}.deviceclass.resource.k8s.io/devices"
ATTRIBUTES = f"device.attributes['{DRIVER}']"
CAPACITY = f"device.capacity['{DRIVER}']"
HOPPER = f"{ATTRIBUTES}.architecture == 'Hopper'"
AMPERE = f"{ATTRIBUTES}.architecture == 'Ampere'"
PCIE_ROOT = "resource.kubernetes.io/pcieRoot"
FINALIZER = "resource.kubernetes.io/delete-protection"


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions if expression]


def option(count=1, selector=None, device_class=DRIVER, **fields):
    """`count` may be "All"."""
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {"deviceClassName": device_class, "selectors": selectors(selector), **amount, **fields}


def request(*arguments, name="gpu", **fields):
    """Takes the arguments of `option`."""
    return {"name": name, "exactly": option(*arguments, **fields)}


def share(memory, count=1, **fields):
    return request(count, capacity={"requests": {"memory": memory}}, **fields)


def partition(profile, count=1, **fields):
    return request(count, f"{ATTRIBUTES}.profile == '{profile}'", MIG_CLASS, **fields)


def first_available(name="gpu", **options):
    return {"name": name, "firstAvailable": [{"name": key, **each} for key, each in options.items()]}


def _object(kind, name, spec):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}


def device_claim(name, *requests, **fields):
    """For one GPU, unless told. Other keywords go into `spec.devices`."""
    return _object("ResourceClaim", name, {"devices": {"requests": list(requests) or [request()], **fields}})


def claim_template(name, *requests, **fields):
    return _object("ResourceClaimTemplate", name, {"spec": device_claim(name, *requests, **fields)["spec"]})


def device_class(name, *expressions, **spec):
    return _object("DeviceClass", name, {"selectors": selectors(*expressions), **spec})


def device_slice(name, driver, devices, pool=None, generation=1, slices=1, **reach):
    """`reach` is `nodeName`, `nodeSelector` or `allNodes`. A device is a name or a dictionary."""
    pool = {"name": pool or name, "generation": generation, "resourceSliceCount": slices}
    devices = [{"name": device} if isinstance(device, str) else device for device in devices]
    return _object("ResourceSlice", name, {"driver": driver, "pool": pool, "devices": devices, **reach})


def taint_rule(name, effect="NoSchedule", **selector):
    return _object(
        "DeviceTaintRule", name, {"deviceSelector": selector, "taint": {"key": name, "effect": effect}}
    )


def reporting(claim, condition):
    """The patch by which a driver reports it of all the claim's devices."""
    entry = {
        "type": condition,
        "status": "True",
        "reason": "Test",
        "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }
    results = claim["status"]["allocation"]["devices"]["results"]
    devices = [
        {key: each[key] for key in ("driver", "pool", "device")} | {"conditions": [entry]} for each in results
    ]
    return {"status": {"devices": devices}}


def claiming(*claims, template=None):
    """A pod's `resourceClaims`."""
    entries = [{"name": name, "resourceClaimName": name} for name in claims]
    return entries + ([{"name": "own", "resourceClaimTemplateName": template}] if template else [])


def devices_of(claim):
    """As `pool/device`."""
    results = claim.get("status", {}).get("allocation", {}).get("devices", {}).get("results", [])
    return [f"{result['pool']}/{result['device']}" for result in results]


def consumers_of(claim):
    return sorted(consumer["name"] for consumer in claim.get("status", {}).get("reservedFor", []))
