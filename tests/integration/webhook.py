"""The chart's webhook, switched on in the session's release, with `dibs webhook` as a local process."""

import base64
import json
import os
import ssl
import sys
from contextlib import contextmanager

import urllib3

from dibs.sandbox.api import ApiError
from dibs.sandbox.processes import free_port
from tests.integration import chart
from tests.integration.chart import CHART, NAMESPACE, helm
from tests.integration.manifests import YK, pod

HOST = f"dibs-webhook.{NAMESPACE}.svc"
STAMP = YK + "user.info"
DELEGATE = "system:serviceaccount:portal:portal"


def stamp(user, *groups):
    return json.dumps({"user": user, "groups": groups})


class Webhook:
    def __init__(self, sandbox):
        self._sandbox, self._api = sandbox, sandbox.api
        self.port = free_port()
        self.tls_dir = sandbox.processes.directory / f"webhook-{self.port}"
        self.tls_dir.mkdir()
        self.child = None

    def upgrade(self, *values):
        """Returns the Secret's data."""
        options = ["--reuse-values", *(f"--set={value}" for value in values)]
        home, kubeconfig = self._sandbox.processes.directory, self._sandbox.control_plane.kubeconfig
        # Helm 4 would not take back the fields that `reroute` has set.
        for kind, name in self._rerouted():
            self._api.delete(kind, name, NAMESPACE)
        done = helm(home, "upgrade", "dibs", CHART, *options, kubeconfig=kubeconfig)
        assert done.returncode == 0, done.stderr
        secret = self._api.get("Secret", "dibs-webhook-tls", NAMESPACE)
        if secret:
            self._reroute()
        return secret and secret["data"]

    def mount(self, data):
        for name, packed in data.items():
            (self.tls_dir / name).write_bytes(base64.b64decode(packed))

    def start(self, arguments, dibs=None):
        """It has the rights of the chart's ServiceAccount, and asks that dibs about resizes."""
        control_plane = self._sandbox.control_plane
        token = control_plane.service_account_token(NAMESPACE, self.pod_spec["serviceAccountName"])
        env = os.environ | {"KUBECONFIG": str(control_plane.write_kubeconfig("kubeconfig-webhook", token))}
        own = [
            f"--listen=127.0.0.1:{self.port}",
            f"--tls-dir={self.tls_dir}",
            f"--server={dibs.url if dibs else ''}",
        ]
        self.child = self._sandbox.processes.start(
            "webhook", [sys.executable, "-m", "dibs", *arguments, *own], env
        )
        self.child.wait_until(self.answers)

    def call(self, method, path, body=None):
        """On a new connection, trusting the mounted `ca.crt`."""
        tls = ssl.create_default_context(cafile=self.tls_dir / "ca.crt")
        with urllib3.HTTPSConnectionPool(
            "127.0.0.1", self.port, ssl_context=tls, server_hostname=HOST
        ) as pool:
            return pool.request(method, path, body=body, retries=False)

    def answers(self):
        try:
            return self.call("GET", "/healthz").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def refuses_forgery(self):
        path = self._api.path("Pod", "", "default") + "?dryRun=All"
        try:
            self._api.call("POST", path, pod("probe", annotations={STAMP: stamp("someone")}))
        except ApiError:
            return True
        return False

    def _rerouted(self):
        configurations = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
        resizes = configurations[1], "dibs-resizes"
        return [("Service", "dibs-webhook"), *((kind, "dibs") for kind in configurations), resizes]

    def _reroute(self):
        """The API server still calls the Service by name, which puts the chart's certificate to the test."""
        (_, service), *configurations = self._rerouted()
        loopback = {"type": "ExternalName", "externalName": "127.0.0.1"}
        self._api.patch("Service", service, {"spec": loopback}, NAMESPACE)
        for kind, name in configurations:
            (hook,) = self._api.get(kind, name)["webhooks"]
            port = {"name": hook["name"], "clientConfig": {"service": {"port": self.port}}}
            self._api.patch(kind, name, {"webhooks": [port]})


@contextmanager
def enabled(sandbox):
    """Yields a running `Webhook`, with the chart's `arguments` and `pod_spec`, and dibs' `run_arguments`."""
    chart.release(sandbox)
    webhook = Webhook(sandbox)
    api_server = sandbox.control_plane.children["kube-apiserver"]
    try:
        webhook.secret = webhook.upgrade(
            "webhook.enabled=true", "webhook.replicas=0", f"webhook.delegates={{{DELEGATE}}}"
        )
        webhook.pod_spec, dibs = (
            sandbox.api.get("Deployment", name, NAMESPACE)["spec"]["template"]["spec"]
            for name in ("dibs-webhook", "dibs")
        )
        webhook.arguments = webhook.pod_spec["containers"][0]["args"]
        webhook.run_arguments = dibs["containers"][0]["args"]
        webhook.mount(webhook.secret)
        webhook.start(webhook.arguments)
        api_server.wait_until(webhook.refuses_forgery)
        yield webhook
    finally:
        if webhook.child:
            webhook.child.kill()
        webhook.upgrade("webhook.enabled=false")
        api_server.wait_until(lambda: not webhook.refuses_forgery())
