"""Asks the real kube-scheduler which nodes suit each waiting pod, and which pods fit together."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dibs.sandbox.programs import program

WAITING = {"fieldSelector": "spec.nodeName="}


def suitable_nodes(sandbox):
    """By pod name, the nodes and the message.

    They are reported to an extender, which refuses them all. So nothing is bound, and all meet one cluster.
    """
    found = {}

    class Extender(BaseHTTPRequestHandler):
        def do_POST(self):
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            found[call["Pod"]["metadata"]["name"]] = set(call["NodeNames"])
            # The scheduler is killed in the middle of its retries.
            with suppress(ConnectionError):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b'{"NodeNames": []}')

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Extender) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        scheduler = start(
            sandbox, "dibs", {"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True}
        )
        waiting = []

        def all_tried():
            waiting[:] = sandbox.api.items("Pod", **WAITING)
            return all(pod["status"].get("conditions") for pod in waiting)

        try:
            scheduler.wait_until(all_tried)
        finally:
            scheduler.kill()
            server.shutdown()
    return {
        pod["metadata"]["name"]: (
            found.get(pod["metadata"]["name"], set()),
            pod["status"]["conditions"][0]["message"],
        )
        for pod in waiting
    }


def left_over(sandbox, pods):
    """How many of these pods find no node when copies of them are placed one after another.

    Cluster Autoscaler adds nodes for just those.
    """
    api, copies = sandbox.api, []
    for index, pod in enumerate(pods):
        metadata = {"name": f"copy-{index}", "labels": pod["metadata"].get("labels")}
        spec = pod["spec"] | {"schedulerName": "stock"}
        copy = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        copies.append(api.create(copy, pod["metadata"]["namespace"])["metadata"])

    def current():
        return [api.get("Pod", copy["name"], copy["namespace"]) for copy in copies]

    scheduler = start(sandbox, "stock")
    try:
        scheduler.wait_until(lambda: all(pod["status"].get("conditions") for pod in current()))
    finally:
        scheduler.kill()
    left = sum("nodeName" not in pod["spec"] for pod in current())
    for copy in copies:
        api.delete("Pod", copy["name"], copy["namespace"], gracePeriodSeconds=0)
    return left


def start(sandbox, name, *extenders, preempting=False):
    """The scheduler starts afresh for each question, so it has seen every object."""
    plugins = {} if preempting else {"postFilter": {"disabled": [{"name": "*"}]}}
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {
            "kubeconfig": str(sandbox.control_plane.kubeconfig),
            "qps": 10000,
            "burst": 10000,
        },
        "leaderElection": {"leaderElect": False},
        "percentageOfNodesToScore": 100,
        "profiles": [{"schedulerName": name, "plugins": plugins}],
        "extenders": extenders,
    }
    path = sandbox.processes.directory / "kube-scheduler.json"
    path.write_text(json.dumps(config))
    command = [program("kube-scheduler"), f"--config={path}", "--secure-port=0"]
    return sandbox.processes.start("kube-scheduler", command, env={})
