"""A seeded random cluster of devices that are shared, partitioned, tainted or reached one by one."""

import json
from uuid import uuid4

from dibs.sandbox.gpus import (
    A100,
    DRIVER,
    H100,
    MIG_CLASS,
    gpu_class,
    gpu_slice,
    mig_slices,
    shared_slice,
)
from tests.differential.claims import NIC, ClaimScenario
from tests.differential.constraints import HOST, ZONE, ZONES
from tests.differential.expressions import ALWAYS
from tests.differential.scenario import CAREFREE
from tests.integration.devices import ATTRIBUTES as A
from tests.integration.devices import (
    GPU,
    HOPPER,
    PCIE_ROOT,
    claiming,
    device_slice,
    option,
    taint_rule,
)

EFFECTS = ["NoSchedule", "NoExecute", "None"]
POLICIES = [
    None,
    {"default": "10Gi", "validRange": {"min": "10Gi", "step": "10Gi"}},
    {"default": "8Gi", "validRange": {"min": "4Gi", "max": "32Gi"}},
    {"default": "16Gi", "validValues": ["16Gi", "24Gi", "40Gi"]},
]
TOLERATIONS = [
    {"operator": "Exists"},
    {"operator": "Exists", "effect": "NoSchedule"},
    {"operator": "Exists", "key": "hot"},
    {"key": "hot", "value": "very"},
    {"operator": "Exists", "key": "rule-0"},
]
TAKEN_PARTS = [
    [],
    [],
    [""],
    ["-mig-3g40gb-0"],
    ["-mig-3g40gb-4", "-mig-1g10gb-1"],
    ["-mig-1g10gb-0", "-mig-1g10gb-5"],
]


class FeatureScenario(ClaimScenario):
    kinds = (*ClaimScenario.kinds, "DeviceTaintRule")

    def build(self, waiting):
        self.begin()
        self.api.patch("DeviceClass", DRIVER, {"spec": gpu_class(extended=True)["spec"]})
        self.incomplete = False
        for name in self.nodes:
            self.add_node(name)
        self.api.create(
            device_slice("fabric", NIC, [self.nic(n) for n in range(4)], perDeviceNodeSelection=True)
        )
        for n in range(2):
            selector = self.random.choice([{"pool": self.random.choice(self.nodes)}, {"device": "gpu-1"}])
            self.api.create(taint_rule(f"rule-{n}", self.random.choice(EFFECTS), driver=DRIVER, **selector))
        for n in range(waiting):
            self.add_waiting(f"waiting-{n}")

    def describe(self, pod):
        claims = [self.specs.get(each["name"]) for each in pod["spec"].get("resourceClaims", [])]
        return json.dumps([claims, pod["spec"]["containers"], pod["spec"].get("initContainers")])

    def nic(self, index):
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": self.some(ZONES)}]}
        reach = [
            {"nodeName": self.random.choice(self.nodes)},
            {"nodeSelector": {"nodeSelectorTerms": [term]}},
        ]
        slow = {
            "bindingConditions": ["attached"],
            "bindingFailureConditions": ["failed"],
            "bindsToNode": True,
        }
        return {"name": f"nic-{index}", **self.random.choice(reach), **(slow if self.chance(0.3) else {})}

    def add_node(self, name):
        # The first four have one of each kind.
        kinds, at = [self.whole, self.shared, self.partitioned, lambda _: []], self.nodes.index(name)
        pieces = (kinds[at] if at < len(kinds) else self.random.choice(kinds))(name)
        plugin = {GPU: str(self.random.randint(0, 2))} if not pieces or self.chance(0.15) else {}
        room = {"pods": "110", **plugin}
        labels = {HOST: name, ZONE: self.random.choice(ZONES)}
        self.create("Node", name, {"labels": labels}, status={"allocatable": room, "capacity": room})
        for device in (device for piece in pieces for device in piece["spec"].get("devices", [])):
            if self.chance(0.15):
                value = self.random.choice(["", "very"])
                device["taints"] = [{"key": "hot", "value": value, "effect": self.random.choice(EFFECTS)}]
        count = pieces[0]["spec"]["pool"]["resourceSliceCount"] if pieces else 0
        for piece in pieces[: 1 if self.chance(0.1) else None]:
            self.api.create(piece)
            count -= 1
        self.incomplete |= count > 0

    def models(self, least=1):
        return [self.random.choice([H100, A100]) for _ in range(self.random.randint(least, 4))]

    def whole(self, node):
        piece = gpu_slice(node, *self.models())
        piece["spec"]["pool"]["resourceSliceCount"] += self.chance(0.1)
        for device in piece["spec"]["devices"]:
            if self.chance(0.3):
                self.hold(node, device["name"])
        return [piece]

    def shared(self, node):
        # No plain request is for more, since dibs counts each as whole devices.
        piece = shared_slice(node, *self.models(least=2))
        for device in piece["spec"]["devices"]:
            device["capacity"]["memory"]["requestPolicy"] = self.random.choice(POLICIES)
            cores = {"cores": "30"} if self.chance(0.4) else {}
            if cores:
                policy = {"default": "10", "validRange": {"min": "0"}}
                device["capacity"]["cores"] = {"value": "100", "requestPolicy": policy}
            for _ in range(self.random.randint(0, 2)):
                consumed = {"memory": self.random.choice(["10Gi", "16Gi", "20Gi"]), **cores}
                self.hold(node, device["name"], shareID=str(uuid4()), consumedCapacity=consumed)
        return [piece]

    def partitioned(self, node):
        count = self.random.randint(1, 2)
        for index in range(count):
            for suffix in self.random.choice(TAKEN_PARTS):
                self.hold(node, f"gpu-{index}{suffix}")
        return mig_slices(node, count)

    def hold(self, node, device, **fields):
        name = f"holder-{len(self.specs)}"
        self.add_claim(name, [{"name": "gpu", "exactly": option()}])
        result = {"request": "gpu", "driver": DRIVER, "pool": node, "device": device, **fields}
        status = {"allocation": {"devices": {"results": [result]}}}
        self.api.patch("ResourceClaim", f"{name}/status", {"status": status}, "red")

    def option(self, may_be_all=True):
        random, fields = self.random, {}
        device_class = random.choices([DRIVER, MIG_CLASS, NIC], [6, 3, 1])[0]
        selectors = {
            DRIVER: [None, None, HOPPER, "device.allowMultipleAllocations", random.choice(ALWAYS)],
            MIG_CLASS: [None, f"{A}.profile == '1g.10gb'", f"{A}.profile == '3g.40gb'"],
        }
        if device_class == DRIVER and self.chance(0.6):
            cores = {"cores": random.choice(["20", "60"])} if self.chance(0.2) else {}
            fields["capacity"] = {"requests": {"memory": f"{random.choice([1, 12, 20, 33, 50])}Gi", **cores}}
        if self.chance(0.3):
            fields["tolerations"] = [random.choice(TOLERATIONS)]
        # Where `All` meets one node's incomplete pool, kube-scheduler refuses every node.
        count = random.choices([1, 2, 3, "All"], [10, 4, 1, may_be_all and not self.incomplete])[0]
        return option(count, random.choice(selectors.get(device_class, [None])), device_class, **fields)

    def add_waiting(self, name):
        spec = CAREFREE | {"schedulerName": "dibs"}
        if plain := self.chance(0.25):
            resource = self.random.choice([GPU, GPU, GPU, f"deviceclass.resource.kubernetes.io/{MIG_CLASS}"])
            spec["containers"] = [self.container("main", resource)]
            spec["initContainers"] = [self.container("init", resource)] if self.chance(0.3) else []
        if not plain or self.chance(0.3):
            requests = [self.request(f"r{at}") for at in range(self.random.choice([1, 1, 2]))]
            kind = self.random.choice(["matchAttribute", "distinctAttribute"])
            attribute = self.random.choice([PCIE_ROOT, f"{DRIVER}/parentUUID", f"{DRIVER}/uuid"])
            constrained = self.chance(0.3) and "'All'" not in str(requests)
            self.add_claim(name, requests, constraints=[{kind: attribute}] if constrained else [])
            spec["resourceClaims"] = claiming(name)
        self.create("Pod", name, {"namespace": "red"}, spec=spec)

    def container(self, name, resource):
        return {
            "name": name,
            "image": "busybox",
            "resources": {"limits": {resource: self.random.randint(1, 2)}},
        }
