"""The real kubelet with a fake container runtime. Each node has one CPU."""

import os

from dibs.sandbox.processes import free_port
from dibs.sandbox.programs import program
from tests.integration.history import name_of


class Kubelets:
    """Takes the place of the sandbox's own kubelet."""

    def __init__(self):
        self.refused = []
        self._children = []

    def start(self, cluster, count):
        processes = cluster.sandbox.processes
        for number in range(1, count + 1):
            command = [
                program("kubemark"),
                "--morph=kubelet",
                "--use-host-image-service=false",
                f"--name=node-{number}",
                f"--kubeconfig={cluster.control_plane.kubeconfig}",
                f"--kubelet-port={free_port()}",
                "--kubelet-read-only-port=0",
            ]
            env = {"PATH": os.defpath, "TMPDIR": str(processes.directory)}
            self._children.append(processes.start("kubemark", command, env))
        for child in self._children:
            child.wait_until(lambda: sum(map(_is_ready, cluster.api.items("Node"))) == count)

    @property
    def log(self):
        return "\n".join(child.log for child in self._children)

    def stop(self, cluster):
        while self._children:
            self._children.pop().kill()
        failed = (change.pod for change in cluster.history.changes() if _was_refused(change.pod))
        self.refused += {f"{name_of(pod)}: {pod['status']['message']}" for pod in failed}

    def catch_up(self):
        """The tests wait for their pods to run, so no admission is under way."""


def _is_ready(node):
    return any(c["type"] == "Ready" and c["status"] == "True" for c in node["status"].get("conditions", []))


def _was_refused(pod):
    return pod["status"].get("message", "").startswith("Pod was rejected")
