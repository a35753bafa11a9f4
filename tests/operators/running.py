"""The real operators on the sandbox, on loopback, with the CRDs, rights and webhooks that they ship."""

import base64
import json
import os
import shutil

import urllib3

from dibs.sandbox.processes import free_port
from tests.integration.workloads import kinds
from tests.operators.modules import JOBSET, KUBERAY, LWS, SCHEDULER_PLUGINS

_NAMESPACE = "operators"
_RBAC = "rbac.authorization.k8s.io"
_NO_PORT = "0"


def _answers(url):
    try:
        return urllib3.request("GET", url, retries=False, timeout=5).status == 200
    except urllib3.exceptions.HTTPError:
        return False


class Operators:
    """Each of `jobset`, `lws` and `kuberay` starts that operator, unless it already runs in that mode."""

    def __init__(self, sandbox):
        self._sandbox, self._api = sandbox, sandbox.api
        self._running = {}
        crds = [
            *JOBSET.documents("config/components/crd/bases/*.yaml"),
            *LWS.documents("config/crd/bases/*.yaml"),
            *KUBERAY.documents("config/crd/bases/*.yaml"),
            *SCHEDULER_PLUGINS.documents("config/crd/bases/*_podgroups.yaml"),
            kinds.crd(kinds.VOLCANO_GROUP),
        ]
        kinds.install(sandbox, crds)
        # The garbage collector would take up to 30 s to notice the new kinds.
        sandbox.control_plane.start_controllers()

        self._api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": _NAMESPACE}})
        self._kubeconfigs = {
            JOBSET: self._grant(JOBSET, "config/components/rbac/role.yaml"),
            LWS: self._grant(LWS, "config/rbac/role.yaml"),
            KUBERAY: self._grant(KUBERAY, "config/rbac/role.yaml"),
        }
        # The sandbox's own certificate is good for any port of 127.0.0.1.
        self._certificates = sandbox.processes.directory / "operators-tls"
        self._certificates.mkdir()
        for suffix in (".crt", ".key"):
            source = sandbox.control_plane.certificate.with_suffix(suffix)
            shutil.copy(source, self._certificates / f"tls{suffix}")

    def jobset(self):
        self._run_with_webhooks(
            JOBSET, None, "config/components/webhook", "jobset.sigs.k8s.io/jobset-name", {}
        )

    def lws(self, provider=None):
        settings = {"gangSchedulingManagement": {"schedulerProvider": provider}} if provider else {}
        self._run_with_webhooks(LWS, provider, "config/webhook", "leaderworkerset.sigs.k8s.io/name", settings)

    def kuberay(self, batch_scheduler=""):
        if not self._runs(KUBERAY, batch_scheduler):
            self._start(
                KUBERAY,
                batch_scheduler,
                f"--batch-scheduler={batch_scheduler}",
                f"--metrics-addr={_NO_PORT}",
                "--enable-leader-election=false",
                # Else it would look up and call each RayJob's dashboard. The API server finds none.
                "--use-kubernetes-proxy",
            )

    def logs(self):
        """The last lines of each."""
        children = [child for _, child in self._running.values()]
        return "\n".join(f"{c.name}: {line[:400]}" for c in children for line in c.log.splitlines()[-10:])

    def _grant(self, module, role_file):
        (role,) = module.documents(role_file)
        named = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": module.name}}
        # Their charts add the right to PodGroups when a batch scheduler is chosen.
        groups = ["scheduling.volcano.sh", "scheduling.x-k8s.io"]
        pod_groups = {"apiGroups": groups, "resources": ["podgroups"], "verbs": ["*"]}
        self._api.create(named | {"apiVersion": "v1", "kind": "ServiceAccount"}, _NAMESPACE)
        self._api.create(named | {"kind": "ClusterRole", "rules": [*role["rules"], pod_groups]})
        binding = {
            "kind": "ClusterRoleBinding",
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": module.name},
            "subjects": [{"kind": "ServiceAccount", "name": module.name, "namespace": _NAMESPACE}],
        }
        self._api.create(named | binding)
        control_plane = self._sandbox.control_plane
        token = control_plane.service_account_token(_NAMESPACE, module.name)
        return control_plane.write_kubeconfig(f"kubeconfig-{module.name}", token)

    def _runs(self, module, mode):
        if module not in self._running:
            return False
        present, child = self._running[module]
        child.check()
        if present != mode:
            child.kill()
        return present == mode

    def _start(self, module, mode, *arguments):
        health = f"127.0.0.1:{free_port()}"
        command = [module.program(), f"--health-probe-bind-address={health}", *arguments]
        env = {"PATH": os.defpath, "KUBECONFIG": str(self._kubeconfigs[module])}
        child = self._sandbox.processes.start(module.name, command, env)
        self._running[module] = mode, child
        child.wait_until(lambda: _answers(f"http://{health}/readyz") and "Starting workers" in child.log)

    def _run_with_webhooks(self, module, mode, folder, pod_label, settings):
        if self._runs(module, mode):
            return
        port = free_port()
        config = self._sandbox.processes.directory / f"{module.name}.json"
        settings = settings | {
            "apiVersion": f"config.{module.name}.x-k8s.io/v1alpha1",
            "kind": "Configuration",
            "leaderElection": {"leaderElect": False},
            "internalCertManagement": {"enable": False},
            "metrics": {"bindAddress": _NO_PORT},
            "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(self._certificates)},
        }
        config.write_text(json.dumps(settings))
        for configuration in module.documents(f"{folder}/manifests.yaml"):
            self._register(module, configuration, port, pod_label)
        self._start(module, mode, f"--config={config}")
        child = self._running[module][1]
        child.wait_until(lambda: "Serving webhook server" in child.log)

    def _register(self, module, configuration, port, pod_label):
        authority = base64.b64encode(self._sandbox.control_plane.certificate.read_bytes()).decode()
        for hook in configuration["webhooks"]:
            url = f"https://127.0.0.1:{port}{hook['clientConfig']['service']['path']}"
            hook["clientConfig"] = {"url": url, "caBundle": authority}
            if hook["rules"][0]["resources"] == ["pods"]:
                # As the module's kustomization does.
                hook["objectSelector"] = {"matchExpressions": [{"key": pod_label, "operator": "Exists"}]}
        self._api.delete(configuration["kind"], module.name)
        self._api.create(configuration | {"metadata": {"name": module.name}})
