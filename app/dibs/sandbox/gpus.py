"""GPUs by resource claim, published under the names that NVIDIA's driver uses."""

from typing import NamedTuple
from uuid import NAMESPACE_URL, uuid5

from dibs.sandbox.api import Object

DRIVER = "gpu.nvidia.com"
API = "resource.k8s.io/v1"
MIG_CLASS = "mig.nvidia.com"
_PER_PCIE_ROOT = 2
_PROFILES = {"3g.40gb": (3, 4, (0, 4)), "1g.10gb": (1, 1, (0, 1, 2, 3, 4, 5, 6))}
"""Of an H100: its compute slices, its memory slices, and at which of the eight it can begin."""


class Model(NamedTuple):
    product: str
    architecture: str
    capability: str
    memory: str


H100 = Model("NVIDIA H100 80GB HBM3", "Hopper", "9.0.0", "80Gi")
A100 = Model("NVIDIA A100-SXM4-40GB", "Ampere", "8.0.0", "40Gi")


def gpu_class(extended: bool = False) -> Object:
    """`extended` makes it serve `nvidia.com/gpu`."""
    device_class = _class(DRIVER, "gpu")
    if extended:
        device_class["spec"]["extendedResourceName"] = "nvidia.com/gpu"
    return device_class


def mig_class() -> Object:
    return _class(MIG_CLASS, "mig")


def _class(name: str, kind: str) -> Object:
    expression = f"device.driver == '{DRIVER}' && device.attributes['{DRIVER}'].type == '{kind}'"
    spec = {"selectors": [{"cel": {"expression": expression}}]}
    return {"apiVersion": API, "kind": "DeviceClass", "metadata": {"name": name}, "spec": spec}


def gpu(node: str, index: int, model: Model = H100) -> Object:
    strings = {
        "type": "gpu",
        "uuid": f"GPU-{uuid5(NAMESPACE_URL, f'{node}/{index}')}",
        "productName": model.product,
        "brand": "Nvidia",
        "architecture": model.architecture,
        "resource.kubernetes.io/pcieRoot": f"pci0000:{index // _PER_PCIE_ROOT:02x}",
    }
    versions = {
        "cudaComputeCapability": model.capability,
        "driverVersion": "580.65.6",
        "cudaDriverVersion": "13.0.0",
    }
    return {
        "name": f"gpu-{index}",
        "attributes": {name: {"string": value} for name, value in strings.items()}
        | {name: {"version": value} for name, value in versions.items()},
        "capacity": {"memory": {"value": model.memory}},
    }


def gpu_slice(node: str, *models: Model) -> Object:
    """A GPU of each of these models."""
    return {
        "apiVersion": API,
        "kind": "ResourceSlice",
        "metadata": {"name": f"{node}-{DRIVER}"},
        "spec": {
            "driver": DRIVER,
            "nodeName": node,
            "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
            "devices": [gpu(node, index, model) for index, model in enumerate(models)],
        },
    }


def shared_slice(node: str, *models: Model) -> Object:
    """GPUs that pods share by their memory, in steps of 1Gi."""
    piece = gpu_slice(node, *models)
    for device in piece["spec"]["devices"]:
        memory = device["capacity"]["memory"]
        memory["requestPolicy"] = {"default": memory["value"], "validRange": {"min": "1Gi", "step": "1Gi"}}
        device["allowMultipleAllocations"] = True
    return piece


def mig_slices(node: str, count: int, apart: bool = True) -> list[Object]:
    """H100s that go whole or in partitions. From Kubernetes 1.35 the counters are `apart`."""
    piece = gpu_slice(node, *[H100] * count)
    spec, sets = piece["spec"], []
    for whole in list(spec["devices"]):
        name = whole["name"]
        sets.append({"name": name, "counters": _counters(7, range(8))})
        whole["consumesCounters"] = [{"counterSet": name, "counters": _counters(7, range(8))}]
        for profile, (compute, memory, starts) in _PROFILES.items():
            strings = {"type": "mig", "profile": profile, "parentUUID": whole["attributes"]["uuid"]["string"]}
            spec["devices"] += [
                {
                    "name": f"{name}-mig-{profile.replace('.', '')}-{start}",
                    "attributes": {key: {"string": value} for key, value in strings.items()},
                    "consumesCounters": [
                        {"counterSet": name, "counters": _counters(compute, range(start, start + memory))}
                    ],
                }
                for start in starts
            ]
    if not apart:
        spec["sharedCounters"] = sets
        return [piece]
    spec["pool"]["resourceSliceCount"] = 2
    of_counters = {key: value for key, value in spec.items() if key != "devices"} | {"sharedCounters": sets}
    return [piece, piece | {"metadata": {"name": f"{node}-counters"}, "spec": of_counters}]


def _counters(compute: int, memory: range) -> Object:
    amounts = {"multiprocessors": str(14 * compute), "memory": f"{10 * len(memory)}Gi"}
    amounts |= {f"memory-slice-{at}": "1" for at in memory}
    return {name: {"value": value} for name, value in amounts.items()}
