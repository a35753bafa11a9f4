"""A `Cluster` that knows the custom kinds, and leaves its dibs running for the next test.

A place is a node with room for one pod of the builders' usual size.
"""

import re
import time
from contextlib import suppress

from dibs.sandbox.api import MERGE, ApiError
from tests.integration.books import wait_for_empty_books
from tests.integration.cluster import Cluster
from tests.integration.history import holds_room, is_placeholder, name_of, node_of, scheduled_condition
from tests.integration.manifests import queue, queue_file
from tests.integration.workloads.kinds import KINDS, NATIVE_GROUP, Kind

PLACE = "1Gi"
INFER = {"dibs.gang.infer": "enabled"}
PLAIN = "root.plain"
"""It infers no gangs."""
QUEUES = queue_file(
    queue("default"),
    queue("other"),
    queue("small", max={"memory": "2Gi"}),
    queue("plain", properties={"dibs.gang.infer": "disabled"}),
    queue("adjust", properties={"dibs.gang.infer": "disabled", "dibs.gang.mismatch": "adjust"}),
    queue("owed", guaranteed={"memory": "3Gi"}, properties={"preemption.delay": "1s"}),
    properties=INFER,
)
SCHEDULER_NAMES = ("dibs", "volcano", "yunikorn", "scheduler-plugins-scheduler", "kai-scheduler")
_BY_PATH = (*KINDS, NATIVE_GROUP)


def _kind_of(manifest):
    return Kind(manifest["apiVersion"], manifest["kind"])


class WorkloadCluster(Cluster):
    def __init__(self, sandbox, namespace, spare):
        """`spare` is a list that holds the running dibs between two tests."""
        super().__init__(sandbox, namespace)
        self._spare = spare
        self._usual = spare.pop() if spare else None
        if self._usual:
            self.schedulers.append(self._usual)
        else:
            self.start_usual_dibs()

    @property
    def dibs(self):
        return self.schedulers[-1]

    def start_usual_dibs(self):
        self._usual = self.start_dibs(QUEUES, [f"--scheduler-name={name}" for name in SCHEDULER_NAMES])

    def restart_dibs(self):
        self.dibs.kill()
        self.start_usual_dibs()

    def create(self, *objects):
        for manifest in objects:
            if (kind := _kind_of(manifest)) in _BY_PATH:
                stored = self.api.call("POST", kind.path(self.namespace), manifest)
            else:
                stored = super().create(manifest)
        return stored

    def read(self, item):
        """The present state of an object of a custom kind."""
        return self.api.call("GET", self._path(item))

    def change(self, item, **patch):
        """A JSON merge patch, so a list is replaced whole."""
        return self.api.call("PATCH", self._path(item), patch, MERGE)

    def set_status(self, item, **status):
        self.api.call("PATCH", f"{self._path(item)}/status", {"status": status}, MERGE)

    def remove(self, item):
        self.api.call("DELETE", self._path(item))

    def all(self, kind):
        return self.api.call("GET", kind.path(self.namespace))["items"]

    def _path(self, item):
        return _kind_of(item).path(self.namespace, name_of(item))

    def add_places(self, count, **fields):
        return self.add_nodes(count, **{"memory": PLACE} | fields)

    def let_a_second_pass(self):
        """Creation times are in whole seconds, so only after this is the next object certainly younger."""
        second = int(time.time())
        self.wait_for(lambda: int(time.time()) > second)

    def applications(self):
        """The rows of `dibs apps`."""
        return self.dibs.get(f"/ws/v1/dibs/apps?namespace={self.namespace}").json()

    def wait_applications(self, *sizes):
        """Waits until the applications have these numbers of pods, in any order, and returns them."""

        def found():
            rows = self.applications()
            return sorted(row["pods"] for row in rows) == sorted(sizes) and rows

        return self.wait_for(found, f"applications of {sizes} pods")

    def holding(self, prefix=""):
        """The names of the pods that hold room, without placeholders."""
        return sorted(name_of(pod) for pod in self.pods(prefix) if holds_room(pod))

    def placeholders_ever_bound(self):
        """Their names. One that stays pending only asks an autoscaler for a node."""
        return self.history.ever(lambda pod: is_placeholder(pod) and node_of(pod))

    def wait_renewed(self, prefix, count, old):
        """Waits until `count` pods with this prefix run, of which none is among the pods `old`."""
        uids = {pod["metadata"]["uid"] for pod in old}

        def renewed():
            pods = self.pods(prefix)
            new = [p for p in pods if p["metadata"]["uid"] not in uids and p["status"]["phase"] == "Running"]
            return len(new) == count == sum(map(holds_room, pods))

        self.wait_for(renewed, f"{count} new pods called {prefix}* to run")

    def wait_saying(self, prefix, pattern):
        """Waits until a pending pod with this prefix says so, and returns its condition."""

        def said():
            conditions = map(scheduled_condition, self.pods(prefix))
            return next((c for c in conditions if re.search(pattern, c.get("message", ""))), None)

        return self.wait_for(said, f"a pod called {prefix}* to say {pattern!r}")

    def wait_promise(self, name):
        """Waits until the pod is promised a start, and returns the seconds until then."""

        def start():
            answer = self.dibs.get(f"/ws/v1/dibs/why?namespace={self.namespace}&pod={name}")
            wait = answer.status == 200 and answer.json()["pods"][0]["wait"]
            return wait and wait["start"] and wait["start"]["promised"] and wait["start"]["time"]

        return self.wait_for(start, f"{name} to be promised a start") - time.time()

    def wait_short(self, prefix, fit):
        """Waits until the gang says that only `fit` of its members fit, and checks that it holds nothing."""
        self.wait_saying(prefix, rf"\b{fit} fits? now")
        assert self.holding(prefix) == [], self.describe()

    def admit_only_whole(self, prefix, size, **fields):
        """On a full cluster, shows that the gang takes nothing of one place too few. Then adds that place."""
        before = self.history.ever(node_of)
        self.add_places(size - 1, **fields)
        self.wait_short(prefix, size - 1)
        assert self.history.ever(node_of) == before
        self.add_places(1, **fields)

    def close(self):
        self._remove_custom_objects()
        dibs = self._usual
        if dibs.ended_by_test or dibs.child.process.poll() is not None or "Traceback" in dibs.log:
            super().close()
            return
        self.schedulers.remove(dibs)
        try:
            super().close()
            wait_for_empty_books(self, dibs)
            assert "Traceback" not in dibs.log, dibs.log
        except BaseException:
            dibs.kill()
            raise
        self._spare.append(dibs)

    def _remove_custom_objects(self):
        for kind in _BY_PATH:
            # Not every suite installs every kind, and an operator may be removing the same object.
            with suppress(ApiError):
                for item in self.all(kind):
                    self.api.call("DELETE", path := kind.path(self.namespace, name_of(item)))
                    if item["metadata"].get("finalizers"):
                        self.api.call("PATCH", path, {"metadata": {"finalizers": None}}, MERGE)
