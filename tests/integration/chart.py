"""The Helm chart, installed on the sandbox: tests run dibs with the rights and arguments it ships with."""

import json
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from dibs.sandbox.programs import program

CHART = Path(__file__).parents[2] / "deploy" / "chart"
NAMESPACE = "dibs"

# conda-forge's prometheus package leaves it out, so the sandbox cannot fetch it.
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on the PATH")


def helm(home, *args, kubeconfig=os.devnull):
    env = {"PATH": os.defpath, "HOME": str(home), "KUBECONFIG": str(kubeconfig)}
    return subprocess.run(
        [program("helm"), f"--namespace={NAMESPACE}", *args], env=env, capture_output=True, text=True
    )


class Release:
    def __init__(self, sandbox):
        self._sandbox = sandbox
        directory, control_plane = sandbox.processes.directory, sandbox.control_plane
        # The sandbox runs no containers, so tests start the replicas themselves.
        options = ["--create-namespace", "--set=replicas=0,setDeadlines=true"]
        done = helm(directory, "install", "dibs", CHART, *options, kubeconfig=control_plane.kubeconfig)
        assert done.returncode == 0, done.stderr
        self.pod_spec = sandbox.api.get("Deployment", "dibs", NAMESPACE)["spec"]["template"]["spec"]
        self.token = control_plane.service_account_token(NAMESPACE, self.pod_spec["serviceAccountName"])
        self.kubeconfig = self.write_kubeconfig()

        (volume,), (container,) = self.pod_spec["volumes"], self.pod_spec["containers"]
        mounted = directory / "mounted"
        mounted.mkdir()
        for name, text in sandbox.api.get("ConfigMap", volume["configMap"]["name"], NAMESPACE)[
            "data"
        ].items():
            (mounted / name).write_text(text)
        command, *arguments = container["args"]
        assert command == "run"
        mount_path = container["volumeMounts"][0]["mountPath"]
        self.arguments = [argument.replace(mount_path, str(mounted)) for argument in arguments]

    def write_kubeconfig(self, server=None):
        """The ServiceAccount's credentials and namespace. `server` can be a proxy."""
        name = f"kubeconfig-dibs-{(server or '').rpartition(':')[2]}"
        path = self._sandbox.control_plane.write_kubeconfig(name, self.token, server)
        config = json.loads(path.read_text())
        config["contexts"][0]["context"]["namespace"] = NAMESPACE
        path.write_text(json.dumps(config))
        return path

    def forget_leader(self):
        """Saves the next replica the 15 s in which the lease of a killed one lapses."""
        self._sandbox.api.delete("Lease", "dibs", NAMESPACE)

    def forget_history(self):
        api = self._sandbox.api
        api.call("DELETE", api.path("ConfigMap", "", NAMESPACE) + "?labelSelector=dibs/usage")
        api.delete("ConfigMap", "dibs-controls", NAMESPACE)


@cache
def release(sandbox):
    return Release(sandbox)
