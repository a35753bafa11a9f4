"""etcd, kube-apiserver and kube-controller-manager, reachable only from this machine."""

import json
import os
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

from dibs.sandbox.api import Api, ApiError
from dibs.sandbox.processes import Child, Processes, free_port
from dibs.sandbox.programs import kubernetes_minor, program

CONTROLLERS = (
    "deployment-controller",
    "disruption-controller",
    "ephemeral-volume-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "persistentvolume-binder-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
    "pod-garbage-collector-controller",
    "replicaset-controller",
    "resourceclaim-controller",
    "resourcequota-controller",
    "statefulset-controller",
)
# These act by the clock, and the second would declare every node dead that has no heartbeat.
_TIMED_CONTROLLERS = ("cronjob-controller", "node-lifecycle-controller", "taint-eviction-controller")
_LATER_CONTROLLERS = {"device-taint-eviction-controller": 33, "podgroup-protection-controller": 36}
"""With the minor version that first knows each. They run only where their feature is on."""
_MISSED_BEATS = 5

# etcd has no password, so it listens on a socket file in the private directory. It insists on a port.
_ETCD = "unix://etcd.sock:0"
_ETCD_PEER = "unix://etcd-peer.sock:0"

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager")


@dataclass(frozen=True)
class Features:
    """What differs from the version's defaults, in the words of `--feature-gates` and `--runtime-config`."""

    gates: tuple[str, ...] = ()
    apis: tuple[str, ...] = ()

    def __or__(self, other: "Features") -> "Features":
        return Features(self.gates + other.gates, self.apis + other.apis)

    @property
    def gate_option(self) -> str:
        """Every program of the cluster takes it."""
        return f"--feature-gates={','.join(self.gates)}"


DEFAULT_FEATURES = Features()
POD_GROUPS = Features(
    ("GenericWorkload=true", "TopologyAwareWorkloadScheduling=true"), ("scheduling.k8s.io/v1beta1=true",)
)
"""Kubernetes' own PodGroups, on 1.37."""


def _features_asked_for() -> Features:
    def listed(variable: str) -> tuple[str, ...]:
        return tuple(os.environ.get(variable, "").replace(",", " ").split())

    return Features(listed("DIBS_SANDBOX_FEATURE_GATES"), listed("DIBS_SANDBOX_RUNTIME_CONFIG"))


class ControlPlane:
    def __init__(
        self, processes: Processes, heartbeat: float | None = None, features: Features = DEFAULT_FEATURES
    ) -> None:
        """`heartbeat` is the seconds between a node's heartbeats, if nodes have them."""
        self.features = features | _features_asked_for()
        self._heartbeat = heartbeat
        self._processes = processes
        self._directory = processes.directory
        self._port = free_port()
        self._token = secrets.token_urlsafe()
        self.server = f"https://127.0.0.1:{self._port}"
        self.certificate = self._directory / "apiserver.crt"
        self.api = Api(self.server, self._token, self.certificate)
        self.kubeconfig = self.write_kubeconfig("kubeconfig", self._token)
        self.children: dict[str, Child] = {}

    def start(self, *, controllers: bool = True) -> None:
        (self._directory / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        self._run(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={_ETCD}",
            f"--advertise-client-urls={_ETCD}",
            f"--listen-peer-urls={_ETCD_PEER}",
            f"--initial-advertise-peer-urls={_ETCD_PEER}",
            f"--initial-cluster=default={_ETCD_PEER}",
            "--unsafe-no-fsync",
        )
        self.start_api_server()
        if controllers:
            self.start_controllers()

    def start_api_server(self) -> None:
        """Starts it, or starts it again with the same port, certificate and data."""
        self._run(
            "kube-apiserver",
            f"--etcd-servers={_ETCD}",
            self.features.gate_option,
            f"--runtime-config={','.join(self.features.apis)}",
            "--cert-dir=.",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self._port}",
            "--endpoint-reconciler-type=none",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.0.0.0/24",
            # The server writes this key for its own certificate before it reads it for signing tokens.
            "--service-account-key-file=apiserver.key",
            "--service-account-signing-key-file=apiserver.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            # As on GKE and EKS.
            "--enable-admission-plugins=ExtendedResourceToleration",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        ).wait_until(self._ready)

    def stop_api_server(self) -> None:
        self.children["kube-apiserver"].kill()

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    def start_controllers(self) -> None:
        if running := self.children.get("kube-controller-manager"):
            running.kill()
        child = self._run(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            *self._controller_options(),
            self.features.gate_option,
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=2000",
            "--kube-api-burst=4000",
            "--flex-volume-plugin-dir=volume-plugins",
        )
        # With no port it has no health check, so its log has to tell. From 1.35 it does not say whose caches.
        started = r'Caches are synced(" controller="| for )job|Starting job controller(?s:.*)synced"$'
        child.wait_until(lambda: bool(re.search(started, child.log, re.MULTILINE)))

    def _controller_options(self) -> list[str]:
        later = [name for name, minor in _LATER_CONTROLLERS.items() if minor <= kubernetes_minor()]
        controllers = ",".join([*CONTROLLERS, *later])
        if self._heartbeat is None:
            return [f"--controllers={controllers}"]
        return [
            f"--controllers={controllers},{','.join(_TIMED_CONTROLLERS)}",
            f"--node-monitor-period={self._heartbeat / 2}s",
            f"--node-monitor-grace-period={self._heartbeat * _MISSED_BEATS}s",
        ]

    def settle_in(self, namespace: str) -> Path:
        """Makes the namespace, and a kubeconfig with all rights whose context is in it."""
        self.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        return self.write_kubeconfig(f"kubeconfig-in-{namespace}", self._token, namespace=namespace)

    def write_kubeconfig(self, name: str, token: str, server: str | None = None, namespace: str = "") -> Path:
        context = {"cluster": "dibs-sandbox", "user": "sandbox"}
        if namespace:
            context["namespace"] = namespace
        cluster = {"server": server or self.server, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "dibs-sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "dibs-sandbox", "context": context}],
            "current-context": "dibs-sandbox",
        }
        path = self._directory / name
        path.touch(0o600)
        path.write_text(json.dumps(config, indent=2))
        return path

    def service_account_token(self, namespace: str, name: str) -> str:
        request = {"spec": {"expirationSeconds": 86400}}
        answer = self.api.call("POST", self.api.path("ServiceAccount", f"{name}/token", namespace), request)
        return str(answer["status"]["token"])

    def _run(self, name: str, *arguments: str) -> Child:
        # The user's ETCD_* and proxy variables would reconfigure these programs.
        env = {"PATH": os.defpath, "ETCD_UNSUPPORTED_ARCH": "arm64"}
        self.children[name] = child = self._processes.start(name, [program(name), *arguments], env)
        return child

    def _ready(self) -> bool:
        try:
            self.api.open("GET", "/readyz").drain_conn()
            self.api.call("GET", "/api/v1/namespaces/default")
        except ApiError:
            return False
        return True
