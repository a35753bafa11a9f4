"""The whole sandbox: a control plane, a kubelet and a provisioner, started and ended as one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from dibs.sandbox import SandboxError, gpus, nodes
from dibs.sandbox.api import Api
from dibs.sandbox.control_plane import DEFAULT_FEATURES, ControlPlane, Features
from dibs.sandbox.heartbeats import Heartbeats
from dibs.sandbox.kubelet import Kubelet
from dibs.sandbox.processes import Processes
from dibs.sandbox.provisioner import Provisioner


@dataclass(frozen=True)
class Sandbox:
    processes: Processes
    control_plane: ControlPlane
    api: Api
    kubelet: Kubelet
    provisioner: Provisioner

    def add_nodes(self, count: int, gpus_each: int = 0) -> None:
        """The GPUs are H100 on odd nodes and A100 on even ones."""
        if gpus_each:
            if not self.api.serves(gpus.API):
                raise SandboxError("GPUs by resource claim need Kubernetes 1.34 or later.")
            self.api.create(gpus.gpu_class())
        for index in range(count):
            name = f"node-{index + 1}"
            self.api.create(nodes.csi_node(name))
            self.api.create(nodes.node(name, index))
            if gpus_each:
                self.api.create(gpus.gpu_slice(name, *[gpus.A100 if index % 2 else gpus.H100] * gpus_each))


@contextmanager
def open_sandbox(
    *,
    kubelet: bool = True,
    controllers: bool = True,
    heartbeat: float | None = None,
    features: Features = DEFAULT_FEATURES,
) -> Iterator[Sandbox]:
    """A cluster with no nodes and no scheduler. Benchmarks leave out the parts that would share their CPU.

    With `heartbeat`, in seconds, nodes renew leases, and the node lifecycle and CronJob controllers run.
    """
    with ExitStack() as stack:
        processes = Processes()
        stack.callback(processes.close)
        control_plane = ControlPlane(processes, heartbeat, features)
        control_plane.start(controllers=controllers)
        api = control_plane.api
        sandbox = Sandbox(processes, control_plane, api, Kubelet(api), Provisioner(api))
        if kubelet:
            sandbox.kubelet.start()
            stack.callback(sandbox.kubelet.stop)
        if controllers:
            sandbox.provisioner.start()
            stack.callback(sandbox.provisioner.stop)
        if heartbeat:
            heartbeats = Heartbeats(api, heartbeat)
            heartbeats.start()
            stack.callback(heartbeats.stop)
        yield sandbox
