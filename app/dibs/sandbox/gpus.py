"""GPUs by resource claim, published under the names that NVIDIA's driver uses."""

from typing import NamedTuple
from uuid import NAMESPACE_URL, uuid5

from dibs.sandbox.api import Object

DRIVER = "gpu.nvidia.com"
API = "resource.k8s.io/v1"
_PER_PCIE_ROOT = 2


class Model(NamedTuple):
    product: str
    architecture: str
    capability: str
    memory: str


H100 = Model("NVIDIA H100 80GB HBM3", "Hopper", "9.0.0", "80Gi")
A100 = Model("NVIDIA A100-SXM4-40GB", "Ampere", "8.0.0", "40Gi")


def gpu_class() -> Object:
    expression = f"device.driver == '{DRIVER}' && device.attributes['{DRIVER}'].type == 'gpu'"
    spec = {"selectors": [{"cel": {"expression": expression}}]}
    return {"apiVersion": API, "kind": "DeviceClass", "metadata": {"name": DRIVER}, "spec": spec}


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
