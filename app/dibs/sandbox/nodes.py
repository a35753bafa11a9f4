"""The sandbox's nodes, which are API objects and nothing more."""

from collections.abc import Mapping

from dibs.sandbox.api import Object

CSI_DRIVER = "ebs.csi.aws.com"
ZONE = "topology.kubernetes.io/zone"
RACK = "topology.kubernetes.io/rack"
DOWN = "dibs-sandbox/down"


def is_down(node: Object) -> bool:
    """Whether its kubelet is to be silent."""
    return bool(node["metadata"].get("annotations", {}).get(DOWN) == "true")


def node(name: str, index: int, resources: Mapping[str, str] | None = None) -> Object:
    """Node number `index`, from 0. Racks hold two nodes each, and alternate between two zones."""
    rack = index // 2
    room = {"cpu": "4", "memory": "1Gi", "ephemeral-storage": "100Gi", "pods": "110", **(resources or {})}
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        ZONE: f"zone-{'ab'[rack % 2]}",
        RACK: f"rack-{rack + 1}",
    }
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {},
        "status": {"capacity": room, "allocatable": room, "conditions": [ready]},
    }


def csi_node(name: str, attach_limit: int = 23) -> Object:
    driver = {
        "name": CSI_DRIVER,
        "nodeID": name,
        "topologyKeys": [ZONE],
        "allocatable": {"count": attach_limit},
    }
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSINode",
        "metadata": {"name": name},
        "spec": {"drivers": [driver]},
    }
