"""Asks the real kube-scheduler which nodes suit each waiting pod.

It reports them to an extender, which refuses them all. So nothing is bound, and every pod meets one cluster.
"""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dibs.sandbox.programs import program

WAITING = {"fieldSelector": "spec.nodeName="}


def suitable_nodes(sandbox):
    """By pod name, the nodes and the message. The scheduler starts afresh, so it has seen every object."""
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
        scheduler = _start(sandbox, f"http://127.0.0.1:{server.server_port}")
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


def _start(sandbox, extender):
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
        "profiles": [{"schedulerName": "dibs", "plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
        "extenders": [{"urlPrefix": extender, "filterVerb": "filter", "nodeCacheCapable": True}],
    }
    path = sandbox.processes.directory / "kube-scheduler.json"
    path.write_text(json.dumps(config))
    command = [program("kube-scheduler"), f"--config={path}", "--secure-port=0"]
    return sandbox.processes.start("kube-scheduler", command, env={})
