"""One simulated kubelet for all nodes. It admits, starts, ends and removes pods, but runs no containers."""

import heapq
import math
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from dibs.sandbox import admission, containers, nodes
from dibs.sandbox.admission import Load, Refusal
from dibs.sandbox.api import Api, ApiError, Object
from dibs.sandbox.devices import Drivers, claim_names
from dibs.sandbox.mirror import Mirror

_WRITERS = 4
_KILLED = 137


@dataclass
class _Run:
    pod: Object
    started: float
    refusal: Refusal | None = None
    charged: Object | None = None
    """The pod as it was added to its node's load."""
    told_to_stop: float | None = None
    cut_off: bool = False
    """Its node has been down since its status was last written, so others may have marked it as not ready."""


def is_over(pod: Object) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


class Kubelet:
    """Admits in the order of the one watch on pods, so it sees every overlap, however brief."""

    def __init__(self, api: Api) -> None:
        self.refused: list[Refusal] = []
        self._api = api
        self._nodes: dict[str, Object] = {}
        self._down: set[str] = set()
        self._loads: defaultdict[str, Load] = defaultdict(Load)
        self._drivers = Drivers()
        self._runs: dict[str, _Run] = {}
        self._without_node: dict[str, Object] = {}
        self._agenda: list[tuple[float, str]] = []
        self._changed = threading.Condition()
        self._stopped = False
        self._mirrors = Mirror(api, "Node", self._on_nodes), Mirror(api, "Pod", self._on_pods)

    def start(self) -> None:
        for mirror in self._mirrors:
            mirror.start()
        for _ in range(_WRITERS):
            threading.Thread(target=self._work, name="kubelet", daemon=True).start()

    def stop(self) -> None:
        for mirror in self._mirrors:
            mirror.stop()
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def catch_up(self) -> None:
        """Returns once every pod bound so far has been admitted or refused."""
        for mirror in self._mirrors:
            mirror.catch_up()

    def _on_nodes(self, changed: list[Object], gone: list[Object]) -> None:
        with self._changed:
            for node in gone:
                self._nodes.pop(node["metadata"]["name"], None)
            for node in changed:
                self._nodes[node["metadata"]["name"]] = node
                self._follow_outage(node)
            self._on_pods(
                [p for p in self._without_node.values() if p["spec"]["nodeName"] in self._nodes], []
            )

    def _follow_outage(self, node: Object) -> None:
        name = node["metadata"]["name"]
        if nodes.is_down(node):
            self._down.add(name)
        elif name in self._down:
            self._down.remove(name)
            for uid, run in self._runs.items():
                if run.pod["spec"]["nodeName"] == name:
                    run.cut_off = True
                    self._schedule(time.time(), uid)

    def _on_pods(self, changed: list[Object], gone: list[Object]) -> None:
        with self._changed:
            for pod in gone:
                self._without_node.pop(pod["metadata"]["uid"], None)
                if run := self._runs.pop(pod["metadata"]["uid"], None):
                    self._release(run)
            # A fresh list brings many changes at once: room is freed before it is asked for.
            for pod in sorted(changed, key=lambda pod: (not is_over(pod), "startTime" not in pod["status"])):
                if pod["spec"].get("nodeName"):
                    self._observe(pod)

    def _observe(self, pod: Object) -> None:
        uid, now = pod["metadata"]["uid"], time.time()
        self._without_node.pop(uid, None)
        leaving = "deletionTimestamp" in pod["metadata"]
        if (run := self._runs.get(uid)) is None:
            run = _Run(pod, now)
            if not is_over(pod) and not leaving and not self._admit(run):
                self._without_node[uid] = pod
                return
            self._runs[uid] = run
        run.pod = pod
        if is_over(pod):
            self._release(run)
        if leaving and run.told_to_stop is None:
            run.told_to_stop = now
        self._schedule(now, uid)

    def _admit(self, run: _Run) -> bool:
        """Accepts or refuses the pod. False if its node is down or does not exist, and so has no kubelet."""
        name = run.pod["spec"]["nodeName"]
        if name in self._down:
            return False
        node, load = self._nodes.get(name), self._loads[name]
        if node is None or admission.refusal(run.pod, node, load):
            # The watch on nodes may be behind the one on pods, and a refusal is for good.
            with suppress(ApiError):
                node = self._api.get("Node", name) or node
            if node is None:
                return False
            run.refusal = admission.refusal(run.pod, node, load)
        if not run.refusal and claim_names(run.pod):
            run.refusal = self._prepare_devices(run.pod, node)
        if run.refusal:
            self.refused.append(run.refusal)
        else:
            run.charged = run.pod
            load.add(run.pod)
        return True

    def _prepare_devices(self, pod: Object, node: Object) -> Refusal | None:
        """Asks the server, as a kubelet does: no watch on claims would be in step with the one on pods."""
        metadata = pod["metadata"]
        slices = [
            piece
            for name in (node["metadata"]["name"], "")
            for piece in self._api.items("ResourceSlice", fieldSelector=f"spec.nodeName={name}")
        ]
        claim = partial(self._api.get, "ResourceClaim", namespace=metadata["namespace"])
        refusal = self._drivers.prepare(pod, node, claim, slices)
        # A pod that has been removed since has rightly lost its devices.
        now = self._api.get("Pod", metadata["name"], metadata["namespace"]) if refusal else None
        return refusal if now and now["metadata"]["uid"] == metadata["uid"] and not is_over(now) else None

    def _release(self, run: _Run) -> None:
        if run.charged:
            self._drivers.release(run.charged["metadata"]["uid"])
            self._loads[run.charged["spec"]["nodeName"]].remove(run.charged)
            run.charged = None

    def _schedule(self, when: float, uid: str) -> None:
        with self._changed:
            heapq.heappush(self._agenda, (when, uid))
            self._changed.notify()

    def _work(self) -> None:
        while uid := self._next_due():
            if run := self._runs.get(uid):
                try:
                    again = self._advance(run)
                except ApiError as error:
                    # After a conflict the watch brings the newer pod, and with it another turn.
                    again = math.inf if error.status in (404, 409) else time.time() + 0.5
                if again < math.inf:
                    self._schedule(again, uid)

    def _next_due(self) -> str | None:
        with self._changed:
            while not self._stopped:
                delay = self._agenda[0][0] - time.time() if self._agenda else math.inf
                if delay <= 0:
                    self._changed.notify()
                    return heapq.heappop(self._agenda)[1]
                self._changed.wait(min(delay, 60))
        return None

    def _advance(self, run: _Run) -> float:
        """Makes the write that is due, if any, or else says when the next one is."""
        pod, now = run.pod, time.time()
        metadata = pod["metadata"]
        if pod["spec"]["nodeName"] in self._down:
            return math.inf
        if is_over(pod):
            if metadata.get("deletionGracePeriodSeconds"):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
                self._api.delete("Pod", metadata["name"], metadata["namespace"], **options)
            return math.inf

        end, exit_code, why = _ending(run, pod)
        if run.refusal:
            status = {"phase": "Failed", "reason": run.refusal.reason, "message": run.refusal.message}
        elif end <= now:
            status = containers.ended(pod, run.started, end, exit_code) | why
        elif pod["status"].get("phase") != "Running" or run.cut_off:
            status = containers.running(pod, run.started)
        else:
            return end
        patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
        self._api.patch("Pod", f"{metadata['name']}/status", patch, metadata["namespace"])
        # A write that changes nothing brings no event, and so no other turn.
        again = end if run.cut_off else math.inf
        run.cut_off = False
        return again


def _ending(run: _Run, pod: Object) -> tuple[float, int, Object]:
    """When the containers end, with what exit code, and the reason that the pod's status gives."""
    spec = pod["spec"]
    endings: list[tuple[float, int, Object]] = [(run.started + containers.run_time(spec), 0, {})]
    if deadline := spec.get("activeDeadlineSeconds"):
        why = {
            "reason": "DeadlineExceeded",
            "message": "Pod was active on the node longer than the specified deadline",
        }
        delay = containers.stop_time(spec, spec.get("terminationGracePeriodSeconds", 30))
        endings.append((run.started + deadline + delay, _KILLED, why))
    if run.told_to_stop is not None:
        delay = containers.stop_time(spec, pod["metadata"].get("deletionGracePeriodSeconds", 0))
        endings.append((run.told_to_stop + delay, _KILLED, {}))
    return min(endings, key=lambda ending: ending[0])
