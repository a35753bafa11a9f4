"""A seeded random cluster on a control plane without controllers or kubelet, where nothing moves."""

import json
from random import Random

from dibs.sandbox.api import MERGE
from tests.differential.constraints import (
    EFFECTS,
    HOST,
    NAMESPACE_LABELS,
    NAMESPACES,
    NODE_LABELS,
    POD_LABELS,
    TAINTS,
    ZONE,
    ZONES,
    Constraints,
)

EBS = "ebs.csi.aws.com"
LVM = "lvm.example.com"
WAITS = "WaitForFirstConsumer"
CLASSES = {
    "ebs": (EBS, WAITS),
    "in-tree": ("kubernetes.io/aws-ebs", WAITS),
    "lvm": (LVM, WAITS),
    "local": ("kubernetes.io/no-provisioner", WAITS),
    "eager": (EBS, "Immediate"),
}
MODES = ["ReadWriteOnce", "ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"]
SIZES = ["1Gi", "2Gi", "5Gi"]
CAREFREE = {"containers": [{"name": "main", "image": "busybox"}], "tolerations": [{"operator": "Exists"}]}
VERSIONS = {
    "storage.k8s.io/v1": ("StorageClass", "CSINode", "CSIDriver", "CSIStorageCapacity", "VolumeAttachment"),
    "node.k8s.io/v1": ("RuntimeClass",),
    "v1": ("Pod", "PersistentVolumeClaim", "PersistentVolume", "Node"),
}
API_VERSIONS = {kind: version for version, kinds in VERSIONS.items() for kind in kinds}


class Scenario(Constraints):
    kinds = tuple(API_VERSIONS)

    def __init__(self, api, seed):
        random = Random(seed)
        super().__init__(random, [f"node-{n}" for n in range(random.randint(4, 10))])
        self.api = api
        self.claims = {namespace: [] for namespace in NAMESPACES}
        self.bound = {namespace: [] for namespace in NAMESPACES}
        self.csi_volumes = []

    def build(self, waiting):
        for namespace in NAMESPACES:
            self.label_namespace(namespace, self.labels(NAMESPACE_LABELS))
        self.create(
            "RuntimeClass", "heavy", handler="vm", overhead={"podFixed": {"cpu": "250m", "memory": "120M"}}
        )
        for name in self.nodes:
            self.add_node(name)
        self.add_storage()
        for n in range(3 * len(self.nodes)):
            self.add_resident(f"resident-{n}")
        for n in range(waiting):
            # Half the pods have no constraints that could hide a wrong verdict on their volumes.
            spec = self.spec(resident=False) if n % 2 else CAREFREE
            self.add_pod(
                f"waiting-{n}", self.namespace(), spec | {"schedulerName": "dibs"}, 0.2 if n % 2 else 0.95
            )

    def describe(self, pod):
        return json.dumps(pod["spec"])

    def remove(self):
        for kind in self.kinds:
            for namespace in {item["metadata"].get("namespace") for item in self.api.items(kind)}:
                self.api.call("DELETE", self.api.path(kind, "", namespace), {"gracePeriodSeconds": 0})
            for item in self.api.items(kind):
                path = self.api.path(kind, item["metadata"]["name"], item["metadata"].get("namespace"))
                self.api.call("PATCH", path, {"metadata": {"finalizers": None}}, MERGE)

    def create(self, kind, name, metadata=None, **fields):
        metadata = {"name": name, **(metadata or {})}
        return self.api.create(
            {"apiVersion": API_VERSIONS[kind], "kind": kind, "metadata": metadata, **fields}
        )

    def label_namespace(self, name, labels):
        # Namespaces are kept from one cluster to the next, since no controller would finish deleting them.
        if not self.api.get("Namespace", name):
            self.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        self.api.patch("Namespace", name, {"metadata": {"labels": dict.fromkeys(NAMESPACE_LABELS) | labels}})

    def namespace(self):
        return self.random.choices(NAMESPACES, [4, 1, 1])[0]

    def add_node(self, name):
        room = self.labels(
            {"cpu": ["2", "4", "7500m"], "memory": ["2Gi", "4G"], "pods": ["4", "110", "110"]}, 1
        )
        room |= self.labels({"example.com/gpu": ["1", "2"]}, 0.5)
        taints = [
            {"key": key, "value": value, "effect": self.random.choice(EFFECTS)}
            for key, value in self.labels(TAINTS, 0.15).items()
        ]
        self.create(
            "Node",
            name,
            {"labels": {HOST: name, **self.labels(NODE_LABELS, 0.88)}},
            spec={"taints": taints, "unschedulable": self.chance(0.08)},
            status={"capacity": room, "allocatable": room},
        )
        if self.chance(0.9):
            limits = self.labels({EBS: [0, 1, 2, 3], LVM: [1, 2]})
            drivers = [{"name": d, "nodeID": name, "allocatable": {"count": n}} for d, n in limits.items()]
            self.create("CSINode", name, spec={"drivers": drivers})

    def add_storage(self):
        self.create("CSIDriver", LVM, spec={"storageCapacity": self.chance(0.9)})
        for name, (provisioner, mode) in CLASSES.items():
            terms = self.several(
                lambda: {"matchLabelExpressions": [{"key": ZONE, "values": self.some(ZONES)}]}, 1
            )
            allowed = terms if self.chance(0.4) else []
            self.create(
                "StorageClass",
                name,
                provisioner=provisioner,
                volumeBindingMode=mode,
                allowedTopologies=allowed,
            )
        for n in range(4):
            sizes = self.labels({"capacity": SIZES, "maximumVolumeSize": SIZES}, 0.7)
            topology = self.selector(NODE_LABELS)
            self.create(
                "CSIStorageCapacity", f"room-{n}", storageClassName="lvm", nodeTopology=topology, **sizes
            )
        for n in range(12):
            self.add_free_volume(f"free-{n}")
        for n in range(20):
            self.add_bound_claim(f"bound-{n}", self.namespace())
        for n in range(18):
            self.add_unbound_claim(f"unbound-{n}", self.namespace())
        for name in self.some(self.csi_volumes, 4):
            spec = {
                "attacher": EBS,
                "nodeName": self.random.choice(self.nodes),
                "source": {"persistentVolumeName": name},
            }
            self.create("VolumeAttachment", name, spec=spec)

    def volume_spec(self, storage_class, local=False):
        spec = {"storageClassName": storage_class, "capacity": {"storage": self.random.choice(SIZES)}}
        key, values = (HOST, self.nodes) if local else (ZONE, ZONES)
        if local or self.chance(0.4):
            term = {"matchExpressions": [{"key": key, "operator": "In", "values": self.some(values, 3)}]}
            terms = [term, self.node_term()] if self.chance(0.2) else [term]
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
        return spec

    def add_free_volume(self, name):
        storage_class = self.random.choice(["local", "local", "local", "lvm"])
        spec = self.volume_spec(storage_class, local=True)
        spec |= (
            {"csi": {"driver": LVM, "volumeHandle": name}}
            if storage_class == "lvm"
            else {"local": {"path": "/d"}}
        )
        spec["accessModes"] = (
            self.some(["ReadWriteOnce", "ReadWriteMany"]) if self.chance(0.4) else ["ReadWriteOnce"]
        )
        spec["volumeMode"] = "Block" if self.chance(0.1) else "Filesystem"
        if self.chance(0.15):
            spec["claimRef"] = {"namespace": "red", "name": f"unbound-{name.partition('-')[2]}"}
        self.create("PersistentVolume", name, {"labels": self.labels({"speed": ["fast", "slow"]})}, spec=spec)
        if self.chance(0.9):
            self.api.patch("PersistentVolume", f"{name}/status", {"status": {"phase": "Available"}})
        if self.chance(0.05):
            self.api.delete("PersistentVolume", name)

    def claim_spec(self, storage_class):
        return {
            "storageClassName": storage_class,
            "accessModes": [self.random.choice(MODES)],
            "resources": {"requests": {"storage": self.random.choice(SIZES)}},
        }

    def add_bound_claim(self, name, namespace):
        spec = self.claim_spec("ebs") | {"volumeName": name}
        annotations = {"pv.kubernetes.io/bind-completed": "yes"} if self.chance(0.95) else {}
        self.create(
            "PersistentVolumeClaim", name, {"namespace": namespace, "annotations": annotations}, spec=spec
        )
        self.claims[namespace].append(name)
        self.bound[namespace].append(name)
        if self.chance(0.04):
            self.api.patch(
                "PersistentVolumeClaim", f"{name}/status", {"status": {"phase": "Lost"}}, namespace
            )
        if self.chance(0.04):
            self.api.delete("PersistentVolumeClaim", name, namespace)
        if self.chance(0.04):
            return
        volume = self.volume_spec("ebs") | {"accessModes": spec["accessModes"]}
        volume["claimRef"] = {"namespace": namespace, "name": name}
        if self.chance(0.15):
            volume.pop("nodeAffinity", None)
            self.create(
                "PersistentVolume", name, spec=volume | {"awsElasticBlockStore": {"volumeID": f"vol-{name}"}}
            )
            return
        zone_keys = [ZONE, "failure-domain.beta.kubernetes.io/zone"]
        labels = {self.random.choice(zone_keys): "__".join(self.some(ZONES))} if self.chance(0.25) else {}
        volume["csi"] = {"driver": EBS, "volumeHandle": f"vol-{name}"}
        self.create("PersistentVolume", name, {"labels": labels}, spec=volume)
        self.csi_volumes.append(name)

    def add_unbound_claim(self, name, namespace):
        spec = self.claim_spec(self.random.choice([*CLASSES, "local", "local", "lvm", "ebs", "absent"]))
        annotations = {}
        if self.chance(0.15):
            spec["selector"] = self.selector({"speed": ["fast", "slow"]})
        if self.chance(0.12):
            annotations["volume.kubernetes.io/selected-node"] = self.random.choice(self.nodes)
        if self.chance(0.1):
            annotations["volume.beta.kubernetes.io/storage-class"] = spec.pop("storageClassName")
        self.create(
            "PersistentVolumeClaim", name, {"namespace": namespace, "annotations": annotations}, spec=spec
        )
        self.claims[namespace].append(name)

    def inline_disk(self):
        name, read_only = self.random.choice(["one", "two"]), self.chance(0.5)
        kind, source = self.random.choice(
            [
                ("awsElasticBlockStore", {"volumeID": f"vol-{name}"}),
                ("gcePersistentDisk", {"pdName": name}),
                ("iscsi", {"targetPortal": "disks", "iqn": f"iqn.2001-04.com.example:{name}", "lun": 0}),
                ("rbd", {"monitors": self.some(["m1", "m2", "m3"]), "image": name}),
            ]
        )
        return {kind: source | {"readOnly": read_only}}

    def add_pod(self, name, namespace, spec, with_claims=0.45):
        claims = self.bound[namespace] if "nodeName" in spec else [*self.claims[namespace], "absent"]
        volumes = []
        if claims and self.chance(with_claims):
            volumes += [{"persistentVolumeClaim": {"claimName": claim}} for claim in self.some(claims)]
        if self.chance(0.2):
            volumes.append(self.inline_disk())
        spec["volumes"] = [{"name": f"v{n}", **volume} for n, volume in enumerate(volumes)]
        scratch = self.claim_spec(self.random.choice(["ebs", "lvm"])) if self.chance(0.06) else None
        if scratch := "nodeName" not in spec and scratch:
            spec["volumes"].append(
                {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": scratch}}}
            )
        pod = self.create("Pod", name, {"namespace": namespace, "labels": self.labels(POD_LABELS)}, spec=spec)
        if scratch and self.chance(0.9):
            owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": pod["metadata"]["uid"]}
            metadata = {"namespace": namespace, "ownerReferences": [owner | {"controller": self.chance(0.9)}]}
            self.create("PersistentVolumeClaim", f"{name}-scratch", metadata, spec=scratch)
        return pod

    def add_resident(self, name):
        namespace = self.namespace()
        spec = self.spec(resident=True) | {"nodeName": self.random.choice(self.nodes)}
        pod = self.add_pod(name, namespace, spec | self.labels({"schedulerName": ["dibs"]}, 0.5))
        if self.chance(0.08):
            self.api.patch("Pod", f"{name}/status", {"status": {"phase": "Succeeded"}}, namespace)
        elif self.chance(0.12):
            self.api.delete("Pod", name, namespace)
        elif self.chance(0.2):
            self.api.patch("Pod", f"{name}/status", {"status": self.resizing(pod["spec"])}, namespace)

    def resizing(self, spec):
        """A kubelet reports every container. Since 1.37, one that it leaves out can count for nothing."""

        def unchanged(each):
            requests = each["resources"].get("requests", {})
            sizes = {"resources": {"requests": requests}, "allocatedResources": requests}
            return {"name": each["name"], "image": "busybox", **sizes}

        sizes = {"cpu": ["50m", "1"], "memory": ["32Mi", "1Gi"]}
        container = {"name": "main", "image": "busybox", "resources": {"requests": self.labels(sizes)}}
        pending = {
            "type": "PodResizePending",
            "status": "True",
            "reason": self.random.choice(["Infeasible", "Deferred"]),
        }
        return {
            "conditions": [pending],
            "containerStatuses": [
                container | {"allocatedResources": self.labels(sizes)},
                *map(unchanged, spec["containers"][1:]),
            ],
            "initContainerStatuses": [unchanged(each) for each in spec.get("initContainers", [])],
        }
