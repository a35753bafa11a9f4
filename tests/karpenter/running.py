"""The real Karpenter with its provider for simulated nodes, and a stand-in for the booting of those nodes."""

import os
import threading
from contextlib import suppress

from dibs.sandbox.api import MERGE, ApiError
from dibs.sandbox.mirror import Mirror
from dibs.sandbox.processes import free_port
from tests.integration.history import name_of
from tests.integration.manifests import pod, taint
from tests.operators.modules import Module

KARPENTER = Module("karpenter", "sigs.k8s.io/karpenter", "v1.14.1", "./kwok")
PATIENCE = 150
"""Karpenter looks for nodes to remove every 10 s, spares new ones for 20, and then reconsiders for 15."""

_CLASSES = "/apis/karpenter.kwok.sh/v1alpha1/kwoknodeclasses"
_POOLS, _CLAIMS = "/apis/karpenter.sh/v1/nodepools", "/apis/karpenter.sh/v1/nodeclaims"
_POOL, _DECOY = "karpenter.sh/nodepool", "decoy"
_BOOTING = taint("example.com/booting", "true")


class Karpenter:
    def __init__(self, cluster):
        self.bought, self.dropped = [], []
        """The names of the nodes that have come, and of those that Karpenter has begun to remove."""
        self.booting = set()
        self._slow = 0
        self._cluster, self._api = cluster, cluster.api
        self._lock = threading.Lock()
        self._nodes = Mirror(self._api, "Node", self._on_nodes)
        self._nodes.start()
        ports = f"--metrics-port={free_port()}", f"--health-probe-port={free_port()}"
        command = [KARPENTER.program(), "--disable-leader-election", *ports]
        env = {"PATH": os.defpath, "KUBECONFIG": str(cluster.control_plane.kubeconfig)}
        self._child = cluster.sandbox.processes.start("karpenter", command, env)
        self._child.wait_until(lambda: "Starting workers" in self._child.log)

    def offer(self, most=100, slow=0):
        """So many nodes of 4 CPUs, under Karpenter's defaults. The first `slow` wait for `boot`."""
        self._slow = slow
        node_class = {"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "spec": {}}
        self._api.call("POST", _CLASSES, node_class | {"metadata": {"name": "default"}})
        self._add_pool("default", most)

    def give_it_a_chance(self):
        """Returns when it has bought a node of another pool, found it idle and removed it."""
        self._add_pool(_DECOY, 1, taint(_DECOY, "true"))
        there = {"nodeSelector": {_POOL: _DECOY}, "tolerations": [{"key": _DECOY, "operator": "Exists"}]}
        self._cluster.create(pod(_DECOY, sleep=1, **there))
        node = self.wait_for(lambda: self._cluster.node_of(_DECOY))
        self.wait_for(lambda: self._api.get("Node", node) is None)

    def _add_pool(self, name, most, *taints):
        size = {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["c-4x-amd64-linux"]}
        paid = {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}
        template = {
            "requirements": [size, paid],
            "taints": taints,
            "startupTaints": [_BOOTING],
            "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
        }
        pool = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}}
        spec = {"template": {"spec": template}, "limits": {"cpu": 4 * most}}
        self._api.call("POST", _POOLS, pool | {"spec": spec})

    def raise_limit(self, most):
        self._api.call("PATCH", f"{_POOLS}/default", {"spec": {"limits": {"cpu": 4 * most}}}, MERGE)

    def boot(self):
        self.booting.clear()
        self._on_nodes(self._nodes.snapshot(), [])

    def wait_for(self, condition):
        return self._cluster.wait_for(condition, timeout=PATIENCE)

    @property
    def log(self):
        lines = (line for line in self._child.log.splitlines() if '"Starting ' not in line)
        return "\n".join(line[:500] for line in list(lines)[-40:])

    def close(self):
        self._child.kill()
        self._nodes.stop()
        for collection in (_CLAIMS, _POOLS, _CLASSES):
            for name in map(name_of, self._api.call("GET", collection)["items"]):
                with suppress(ApiError):
                    self._api.call("PATCH", f"{collection}/{name}", {"metadata": {"finalizers": None}}, MERGE)
                    self._api.call("DELETE", f"{collection}/{name}")

    def _on_nodes(self, changed, _):
        with self._lock:
            for node in changed:
                self._observe(node)

    def _observe(self, node):
        name, metadata = name_of(node), node["metadata"]
        counts = metadata["labels"].get(_POOL) != _DECOY
        if counts and name not in self.bought:
            if len(self.bought) < self._slow:
                self.booting.add(name)
            self.bought.append(name)
        taints = node["spec"].get("taints", [])
        doomed = any(each["key"] == "karpenter.sh/disrupted" for each in taints)
        if counts and doomed and name not in self.dropped:
            self.dropped.append(name)
        others = [each for each in taints if each["key"] != _BOOTING["key"]]
        if others != taints and name not in self.booting:
            ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
            # After a conflict the watch brings the newer node, and with it another turn.
            with suppress(ApiError):
                version = {"resourceVersion": metadata["resourceVersion"]}
                self._api.patch("Node", name, {"metadata": version, "spec": {"taints": others}})
                self._api.patch("Node", f"{name}/status", {"status": {"conditions": [ready]}})
