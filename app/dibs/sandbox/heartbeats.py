"""The leases by which simulated nodes tell the node lifecycle controller that they are alive."""

import threading
from contextlib import suppress
from datetime import UTC, datetime

from dibs.sandbox import nodes
from dibs.sandbox.api import Api, ApiError, Object
from dibs.sandbox.mirror import Mirror

_APPLY = "application/apply-patch+yaml"
_USUAL_PERIOD = 10
_BEATS_PER_SECOND = 50


def period_for(node_count: int) -> float:
    """A kubelet's own period, or a longer one where so many beats would keep a laptop busy."""
    return max(_USUAL_PERIOD, node_count / _BEATS_PER_SECOND)


class Heartbeats:
    def __init__(self, api: Api, period: float) -> None:
        self._api = api
        self._period = period
        self._nodes = Mirror(api, "Node")
        self._stopped = threading.Event()

    def start(self) -> None:
        self._nodes.start()
        threading.Thread(target=self._run, name="heartbeats", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._nodes.stop()

    def _run(self) -> None:
        while not self._stopped.wait(self._period):
            for node in self._nodes.snapshot():
                if not nodes.is_down(node):
                    with suppress(ApiError):
                        self._renew(node["metadata"])
                        self._report(node)

    def _renew(self, metadata: Object) -> None:
        name = metadata["name"]
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": metadata["uid"]}
        lease = {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": name, "ownerReferences": [owner]},
            "spec": {"holderIdentity": name, "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"},
        }
        path = self._api.path("Lease", name, "kube-node-lease")
        self._api.call("PATCH", f"{path}?fieldManager=kubelet&force=true", lease, _APPLY)

    def _report(self, node: Object) -> None:
        """Fills in the conditions that nobody knows. One that a person has set stays."""
        stated = {each["type"]: each["status"] for each in node["status"].get("conditions", [])}
        conditions = [
            {"type": kind, "status": str(kind == "Ready"), "reason": "KubeletReady", "message": None}
            for kind, status in ({"Ready": "Unknown"} | stated).items()
            if status == "Unknown"
        ]
        if conditions:
            self._api.patch(
                "Node", f"{node['metadata']['name']}/status", {"status": {"conditions": conditions}}
            )
