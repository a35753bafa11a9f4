"""A seeded random cluster of GPUs and MIG devices as NVIDIA's driver publishes them, and claims on them."""

import json

from dibs.sandbox.gpus import A100, DRIVER, H100, gpu, gpu_class
from tests.differential.constraints import HOST, ZONE, ZONES
from tests.differential.scenario import CAREFREE, Scenario
from tests.integration.devices import (
    AMPERE,
    FINALIZER,
    HOPPER,
    PCIE_ROOT,
    claiming,
    device_claim,
    device_class,
    device_slice,
    first_available,
    option,
)
from tests.integration.devices import ATTRIBUTES as A
from tests.integration.devices import CAPACITY as C

MIG, CHANNEL, NIC, LARGE = "mig.nvidia.com", "channel.nvidia.com", "nic.example.com", "large"
DOMAINS = "compute-domain.nvidia.com"
PROFILES = {"1g.5gb": "4864Mi", "2g.10gb": "9856Mi", "3g.20gb": "19968Mi"}
SELECTORS = {
    DRIVER: [
        HOPPER,
        AMPERE,
        f"{A}.productName.lowerAscii().matches('h100')",
        f"{C}.memory.compareTo(quantity('40Gi')) >= 0",
        f"{C}.memory.isGreaterThan(quantity('42950M'))",
        f"{C}.memory == quantity('81920Mi')",
        f"{A}.driverVersion.compareTo(semver('550.0.0')) >= 0",
        f"{A}.cudaComputeCapability.major() >= 9",
        f"{A}.driverVersion.isLessThan(semver('v550', true))",
        f"cel.bind(gpu, {A}, gpu.brand == 'Nvidia' && gpu.uuid < 'GPU-8')",
        f"{A}.?addressingMode.orValue('None') == 'HMM'",
        f"has({A}.addressingMode) && {A}.addressingMode != 'HMM'",
        "device.attributes['resource.kubernetes.io'].pcieRoot in ['pci0000:00', 'pci0000:02']",
        "'other.example.com' in device.attributes || !has(device.capacity['other.example.com'].size)",
    ],
    MIG: [
        *(f"{A}.profile == '{profile}'" for profile in PROFILES),
        f"{C}.memory.isGreaterThan(quantity('5Gi'))",
        f"{C}.multiprocessors.asInteger() >= 28",
    ],
    LARGE: [HOPPER],
}
CLASSES = [
    gpu_class(),
    device_class(MIG, f"device.driver == '{DRIVER}'", f"{A}.type == 'mig'"),
    device_class(LARGE, f"device.driver == '{DRIVER}' && {C}.memory.isGreaterThan(quantity('16Gi'))"),
    device_class(CHANNEL, f"device.driver == '{DOMAINS}' && device.attributes['{DOMAINS}'].id == 0"),
    device_class(NIC, f"device.driver == '{NIC}'"),
]


class ClaimScenario(Scenario):
    kinds = ("Pod", "ResourceClaim", "ResourceSlice", "DeviceClass", "Node")

    def begin(self):
        self.label_namespace("red", {"resource.kubernetes.io/admin-access": "true"})
        self.specs, self.allocated = {}, []
        for each in CLASSES:
            self.api.create(each)

    def build(self, waiting):
        self.begin()
        for name in self.nodes:
            self.add_node(name)
        zone = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": self.some(ZONES)}]}
        self.api.create(device_slice("zonal", NIC, ["a", "b"], nodeSelector={"nodeSelectorTerms": [zone]}))
        self.api.create(device_slice("global", NIC, ["c"], allNodes=True))
        for n in range(waiting):
            self.add_waiting(f"waiting-{n}")

    def describe(self, pod):
        return json.dumps([self.specs.get(each["name"]) for each in pod["spec"]["resourceClaims"]])

    def add_node(self, name):
        labels = {HOST: name, ZONE: self.random.choice(ZONES)}
        self.create("Node", name, {"labels": labels}, status={"allocatable": {"pods": "110"}})
        models = self.random.choice([[H100], [A100], [H100, A100]])
        devices = [self.gpu(name, n, self.random.choice(models)) for n in range(self.random.randint(0, 6))]
        devices += [self.mig(name, n) for n in range(self.random.choice([0, 0, 3, 5]))]
        halves = [devices[::2], devices[1::2]] if self.chance(0.3) else [devices]
        for n, part in enumerate(halves):
            self.api.create(device_slice(f"{name}-{n}", DRIVER, part, name, 2, len(halves), nodeName=name))
        if self.chance(0.3):
            self.api.create(device_slice(f"{name}-old", DRIVER, [gpu(name, 9)], name, nodeName=name))
        if self.chance(0.6):
            channel = {"name": "channel-0", "attributes": {"type": {"string": "channel"}, "id": {"int": 0}}}
            self.api.create(device_slice(f"{name}-channel", DOMAINS, [channel], name, nodeName=name))
        for device in devices:
            if self.chance(0.3):
                self.add_holder(name, device, admin=self.chance(0.15))

    def gpu(self, node, index, model):
        device = gpu(node, index, model)
        device["attributes"]["driverVersion"] = {"version": self.random.choice(["535.216.3", "580.65.6"])}
        modes = self.labels({"addressingMode": ["HMM", "None"]})
        device["attributes"] |= {name: {"string": mode} for name, mode in modes.items()}
        if self.chance(0.1):
            device["attributes"][PCIE_ROOT] = {"string": "pci0000:00"}
        return device

    def mig(self, node, index):
        profile, device = self.random.choice(list(PROFILES)), gpu(node, 20 + index, A100)
        strings = {"type": "mig", "profile": profile, "parentUUID": f"GPU-{node}-{index % 2}"}
        device["attributes"] |= {name: {"string": value} for name, value in strings.items()}
        amounts = {"memory": PROFILES[profile], "multiprocessors": str(14 * int(profile[0]))}
        return device | {"capacity": {name: {"value": value} for name, value in amounts.items()}}

    def add_holder(self, node, device, admin):
        """A claim that has the device, with or without a pod."""
        name = f"on-{node}-{device['name']}"
        device_class = MIG if "profile" in device["attributes"] else DRIVER
        access = {"adminAccess": True} if admin else {}
        self.add_claim(name, [{"name": "gpu", "exactly": option(device_class=device_class, **access)}])
        result = {"request": "gpu", "driver": DRIVER, "pool": node, "device": device["name"], **access}
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        status = {
            "allocation": {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [term]}}
        }
        if self.chance(0.8):
            spec = CAREFREE | {"nodeName": node, "resourceClaims": claiming(name)}
            pod = self.create("Pod", name, {"namespace": "red"}, spec=spec)
            status["reservedFor"] = [{"resource": "pods", "name": name, "uid": pod["metadata"]["uid"]}]
        self.api.patch("ResourceClaim", f"{name}/status", {"status": status}, "red")
        self.allocated.append(name)

    def add_claim(self, name, requests, **fields):
        claim = device_claim(name, *requests, **fields)
        claim["metadata"]["finalizers"] = [FINALIZER]
        self.specs[name] = self.api.create(claim, "red")["spec"]

    def option(self, may_be_all=True):
        device_class = self.random.choices([DRIVER, MIG, LARGE, CHANNEL, NIC], [10, 4, 2, 1, 2])[0]
        selector = self.random.choice(SELECTORS.get(device_class, [None])) if self.chance(0.6) else None
        return option(
            self.random.choices([1, 2, 3, "All"], [10, 4, 1, 2 * may_be_all])[0], selector, device_class
        )

    def request(self, name):
        if self.chance(0.25):
            # kube-scheduler 1.34 miscounts `All` in any alternative but the first.
            return first_available(
                name, **{f"or{n}": self.option(n == 0) for n in range(self.random.randint(2, 3))}
            )
        return {"name": name, "exactly": self.option()}

    def add_waiting(self, name):
        claims = []
        for n in range(self.random.choice([1, 1, 1, 2])):
            claims.append(claim := f"{name}-{n}")
            requests = [self.request(f"r{at}") for at in range(self.random.choice([1, 1, 2]))]
            attribute = self.random.choice([PCIE_ROOT, f"{DRIVER}/parentUUID", f"{DRIVER}/productName"])
            among = self.some([each["name"] for each in requests]) if self.chance(0.4) else []
            constraints = [{"matchAttribute": attribute, "requests": among}] if self.chance(0.3) else []
            # Where one node's devices break a constraint on `All`, kube-scheduler refuses every node.
            self.add_claim(claim, requests, constraints=[] if "'All'" in str(requests) else constraints)
        mishap = self.random.choices([None, "shares", "admin", "errs", "absent"], [40, 4, 3, 1, 1])[0]
        if mishap == "shares" and self.allocated:
            claims[0] = self.random.choice(self.allocated)
        elif mishap in ("admin", "errs", "absent"):
            asked = {
                "admin": self.option() | {"adminAccess": True},
                "errs": option(1, f"{A}.index == 0"),
                "absent": option(device_class="absent"),
            }
            claims = [name]
            self.add_claim(name, [{"name": "gpu", "exactly": asked[mishap]}])
        spec = CAREFREE | {"schedulerName": "dibs", "resourceClaims": claiming(*claims)}
        self.create("Pod", name, {"namespace": "red"}, spec=spec)
