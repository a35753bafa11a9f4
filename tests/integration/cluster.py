"""The `cluster` fixture: a clean cluster on the session's real control plane.

    def test_a_pod_waits_for_room(cluster):
        cluster.add_nodes(1, memory="1Gi")                  # node-1...
        dibs = cluster.start_dibs(queues=queue_file(queue("default")))
        cluster.create(pod("a", memory="1Gi"))              # builders: manifests.py
        cluster.wait_running("a")
        cluster.create(pod("b", memory="1Gi"))
        assert "memory" in cluster.wait_reason("b", "Unschedulable")

        cluster.finish("a")
        cluster.wait_running("b")
        assert cluster.history.when_freed("a") < cluster.history.when_bound("b")

Objects are plain dictionaries, and go into the test's own namespace unless they name another.
To show that something never happens, wait for what dibs says instead (`wait_reason`), then ask
`cluster.history` (history.py). `cluster.control_plane` restarts the API server and issues ServiceAccount
tokens; `cluster.provisioner` can be paused; `cluster.api` makes any other call. A test of an API that
Kubernetes 1.30 lacks begins with `cluster.needs("1.33", "in-place resize")`.

Afterwards the test fails if the kubelet refused a pod (unless `cluster.expect_refusals()`) or dibs logged a
traceback or exited by itself. Then all that `cluster.create` made, and every object of the kinds in `SWEPT`,
is removed. What must last the session is created through the `sandbox` fixture, and is of no such kind.
"""

import inspect
import os
import subprocess
import time
from contextlib import suppress

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from dibs.sandbox import containers, nodes
from dibs.sandbox.api import MERGE, ApiError
from dibs.sandbox.programs import program
from dibs.sandbox.scheduler import SchedulerProcess
from tests.integration import chart, manifests
from tests.integration.forks import Forks
from tests.integration.history import (
    History,
    is_marker,
    is_placeholder,
    name_of,
    node_of,
    scheduled_condition,
)

PATIENCE = 30

# Owners come before what they would make again, and pods before the nodes that judge them.
WORKLOADS = ("Job", "Deployment", "ReplicaSet", "StatefulSet", "Pod")
SWEPT = (*WORKLOADS, "PersistentVolumeClaim", "PersistentVolume", "StorageClass", "CSINode", "Node", "Event")


class Dibs(SchedulerProcess):
    """A running `dibs run`. It also has `url`, `queue_file`, `write_queues(text)` and `ready()`."""

    ended_by_test = False
    has_injected_bugs = False

    @property
    def log(self):
        return self.child.log

    def get(self, path):
        return urllib3.request("GET", self.url + path, retries=False, timeout=PATIENCE)

    def metrics(self):
        """All samples; each has a `name`, `labels` and a `value`."""
        families = text_string_to_metric_families(self.get("/metrics").data.decode())
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the samples with this name and these labels."""
        return sum(s.value for s in self.metrics() if s.name == name and labels.items() <= s.labels.items())

    def stop(self):
        """Sends SIGTERM and returns the exit status."""
        self.child.process.terminate()
        return self.wait()

    def wait(self, timeout=PATIENCE):
        """The exit status of a dibs that is expected to end."""
        self.ended_by_test = True
        return self.child.process.wait(timeout)

    def kill(self):
        self.ended_by_test = True
        self.child.kill()


class Cluster:
    forks = True

    def __init__(self, sandbox, namespace):
        self.sandbox = sandbox
        self.api = sandbox.api
        self.control_plane = sandbox.control_plane
        self.provisioner = sandbox.provisioner
        self.release = chart.release(sandbox)
        self.namespace = namespace
        self.schedulers = []
        self.history = History(self.api)
        self._created = []
        self._node_count = 0
        self._refusals_expected = False
        self._api_server = self.control_plane.children["kube-apiserver"]
        self._namespaces_before = set(map(name_of, self.api.items("Namespace")))
        self.add_namespace(namespace)
        self.history.mirror.start()

    def dibs_identity(self):
        """The kubeconfig and the arguments with which every test starts dibs."""
        return self.release.kubeconfig, self.release.arguments

    def start_dibs(self, queues=None, args=(), kubeconfig=None, env=None, wait=True, program=None):
        """Runs `dibs run`, with `queues` as the text of its queue file, and waits for /readyz.

        It runs as the chart would run it, so with `--leader-elect`: a second one stands by.
        """
        usual_kubeconfig, usual_args = self.dibs_identity()
        if all(dibs.child.process.poll() is not None for dibs in self.schedulers):
            self.release.forget_leader()
        kubeconfig = kubeconfig or usual_kubeconfig
        processes = Forks(self.sandbox.processes) if self.forks and not env else self.sandbox.processes
        dibs = Dibs(processes, kubeconfig, queues, [*usual_args, *args], env, program)
        self.schedulers.append(dibs)
        if wait:
            dibs.wait_until_ready()
        return dibs

    def needs(self, version, feature):
        """Skips the test on a server older than `version`, such as "1.33"."""
        server = self.api.call("GET", "/version")
        if int(server["minor"]) < int(version.removeprefix("1.")):
            pytest.skip(f"Kubernetes {server['gitVersion']} lacks {feature}, which came with {version}")

    # Any object

    def create(self, *objects):
        """Creates them in order, and returns the last as the server stored it."""
        for manifest in objects:
            stored = self.api.create(manifest, self.namespace)
            self._created.append(stored)
            if stored["kind"] == "PriorityClass":
                self._wait_until_admission_knows(name_of(stored))
        return stored

    def _wait_until_admission_knows(self, priority_class):
        """The API server looks a pod's class up in a cache, which may be behind."""
        spec = {"priorityClassName": priority_class, "containers": [{"name": "main", "image": "busybox"}]}

        def known():
            try:
                path = self.api.path("Pod", "", self.namespace) + "?dryRun=All"
                return self.api.call("POST", path, {"metadata": {"name": "probe"}, "spec": spec})
            except ApiError as error:
                return "no PriorityClass" not in str(error)

        self.wait_for(known)

    def get(self, kind, name, namespace=None):
        """None if there is no such object."""
        return self.api.get(kind, name, namespace or self.namespace)

    def items(self, kind, namespace=None, **query):
        return self.api.items(kind, namespace or self.namespace, **query)

    def patch(self, kind, name, patch, namespace=None):
        """A strategic merge. `name` may be a subresource: `node-1/status`."""
        return self.api.patch(kind, name, patch, namespace or self.namespace)

    def delete(self, kind, *names, namespace=None, **options):
        for name in names:
            self.api.delete(kind, name, namespace or self.namespace, **options)

    def kubectl(self, *args, input=None):
        """Runs the real kubectl in the test's namespace and returns its output."""
        cache = self.sandbox.processes.directory / "kubectl-cache"
        done = subprocess.run(
            [program("kubectl"), f"--cache-dir={cache}", f"--namespace={self.namespace}", *args],
            env={"PATH": os.defpath, "KUBECONFIG": str(self.control_plane.kubeconfig)},
            input=input,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def add_namespace(self, name, labels=None, annotations=None):
        metadata = {"name": name, "labels": labels, "annotations": annotations}
        return self.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

    def add_node(self, name=None, *, attach_limit=23, **fields):
        """Takes the keywords of `manifests.node`, and returns the name."""
        name = name or f"node-{self._node_count + 1}"
        self.create(nodes.csi_node(name, attach_limit), manifests.node(name, self._node_count, **fields))
        self._node_count += 1
        return name

    def add_nodes(self, count, **fields):
        return [self.add_node(**fields) for _ in range(count)]

    # Pods. They are found by name in any namespace.

    def pods(self, prefix=""):
        """The pods, without placeholders, whose names start with `prefix`."""
        return [p for p in self.api.items("Pod") if name_of(p).startswith(prefix) and not is_placeholder(p)]

    def placeholders(self):
        return [pod for pod in self.api.items("Pod") if is_placeholder(pod) and not is_marker(pod)]

    def pod(self, name):
        found = self.api.items("Pod", fieldSelector=f"metadata.name={name}")
        assert len(found) == 1, f"There are {len(found)} pods called {name}\n{self.describe()}"
        return found[0]

    def node_of(self, name):
        return node_of(self.pod(name))

    def phase(self, name):
        return self.pod(name)["status"]["phase"]

    def reason(self, name):
        """The reason of the pod's PodScheduled condition, or None."""
        return scheduled_condition(self.pod(name)).get("reason")

    def message(self, name):
        return scheduled_condition(self.pod(name)).get("message", "")

    def events(self, name=None, reason=None):
        """Events about the object called `name`. Each has a `reason`, a `message` and a `type`."""
        return [
            event
            for event in self.api.items("Event")
            if name in (None, event["involvedObject"].get("name")) and reason in (None, event.get("reason"))
        ]

    def annotate(self, name, annotations=None, labels=None):
        """Sets annotations and labels on a pod; None as a value removes one."""
        patch = {"metadata": {"annotations": annotations or {}, "labels": labels or {}}}
        return self.patch("Pod", name, patch, self.pod(name)["metadata"]["namespace"])

    def bind(self, name, node):
        """Binds a pod by hand, as another scheduler would."""
        path = self.api.path("Pod", f"{name}/binding", self.pod(name)["metadata"]["namespace"])
        self.api.call("POST", path, {"metadata": {"name": name}, "target": {"name": node}})

    def finish(self, *names, exit_code=0):
        """Ends pods as if their containers had exited, once they run."""
        self.wait_running(*names)
        for pod in map(self.pod, names):
            status = containers.ended(pod, time.time(), time.time(), exit_code)
            status["startTime"] = pod["status"]["startTime"]
            self.patch("Pod", f"{name_of(pod)}/status", {"status": status}, pod["metadata"]["namespace"])

    # Waiting

    def wait_for(self, condition, what=None, timeout=PATIENCE):
        """Returns the first true value of `condition()`."""
        __tracebackhide__ = True
        deadline, pause = time.monotonic() + timeout, 0.01
        while not (value := condition()):
            if time.monotonic() > deadline:
                what = what or inspect.getsource(condition).strip()
                raise AssertionError(
                    f"Waited {timeout} s for: {what}\nLast value: {value!r}\n{self.describe()}"
                )
            for dibs in self.schedulers:
                if not dibs.ended_by_test:
                    dibs.child.check()
            time.sleep(pause)
            pause = min(pause * 1.5, 0.1)
        return value

    def wait_phase(self, phase, *names):
        def reached():
            return set(names) <= {name_of(p) for p in self.api.items("Pod") if p["status"]["phase"] == phase}

        self.wait_for(reached, f"{', '.join(names)} to be {phase}")

    def wait_running(self, *names):
        self.wait_phase("Running", *names)

    def wait_bound(self, name):
        """Returns the node."""
        return self.wait_for(lambda: self.node_of(name), f"{name} to be bound")

    def wait_gone(self, *names):
        self.wait_for(lambda: set(names).isdisjoint(map(name_of, self.api.items("Pod"))), f"{names} to go")

    def wait_reason(self, name, reason, saying=""):
        """Waits for the pod to be Pending with this reason and these words, and returns the whole message."""

        def message():
            condition = scheduled_condition(self.pod(name))
            return (
                condition.get("reason") == reason and saying in condition["message"] and condition["message"]
            )

        return self.wait_for(message, f"{name} to wait with reason {reason}, saying {saying!r}")

    def wait_event(self, name, reason):
        return self.wait_for(lambda: self.events(name, reason), f"the event {reason} on {name}")[-1]

    def wait_pods(self, prefix, count, phase=None):
        """Waits until exactly `count` pods have this prefix (and phase), and returns their names."""

        def names():
            return [name_of(p) for p in self.pods(prefix) if phase in (None, p["status"]["phase"])]

        self.wait_for(
            lambda: len(names()) == count, f"{count} pods called {prefix}* in phase {phase or 'any'}"
        )
        return names()

    def wait_placeholders(self, count):
        """Waits until there are exactly `count`, all bound, and returns them."""

        def settled():
            found = self.placeholders()
            return len(found) == count and all(map(node_of, found)) and [found]

        return self.wait_for(settled, f"{count} bound placeholders")[0]

    def describe(self):
        lines = ["Pods:"]
        for pod in self.history.mirror.snapshot()[:60]:
            condition = scheduled_condition(pod)
            why = f"{condition.get('reason', '')} {condition.get('message', '')}"
            lines.append(f"  {name_of(pod)} {pod['status']['phase']} on {node_of(pod)} {why}")
        for dibs in self.schedulers:
            lines += [f"Log of dibs at {dibs.url}:", *dibs.log.splitlines()[-40:]]
        return "\n".join(lines)

    # The end of a test

    def expect_refusals(self):
        """Lets the kubelet refuse pods in this test. Returns the live list of its refusals."""
        self._refusals_expected = True
        return self.sandbox.kubelet.refused

    def close(self):
        faults = []
        for dibs in self.schedulers:
            if not dibs.ended_by_test and dibs.child.process.poll() is not None:
                faults.append(f"dibs exited by itself:\n{dibs.log}")
            dibs.kill()
            if "Traceback" in dibs.log and not dibs.has_injected_bugs:
                faults.append(f"dibs logged a traceback:\n{dibs.log}")
        if self.control_plane.children["kube-apiserver"].process.poll() is not None:
            self.control_plane.start_api_server()
        if self.control_plane.children["kube-apiserver"] is not self._api_server:
            # After an outage the controllers back off for up to half a minute, which would hit the next test.
            self.control_plane.start_controllers()
        self.sandbox.kubelet.catch_up()
        if not self._refusals_expected:
            faults += [f"The kubelet refused a pod: {refusal}" for refusal in self.sandbox.kubelet.refused]
        self._remove_everything()
        assert not faults, "\n".join(faults)

    def _remove_everything(self):
        self.history.mirror.stop()
        self.release.forget_history()
        for item in reversed(self._created):
            if item["kind"] not in (*SWEPT, "Namespace"):
                self._remove(item["kind"], item)
        self.wait_for(lambda: not [kind for kind in WORKLOADS if self._sweep(kind)])
        self.wait_for(lambda: not [kind for kind in SWEPT if self._sweep(kind)])
        for name in set(map(name_of, self.api.items("Namespace"))) - self._namespaces_before:
            # The namespace controller would take seconds to find that nothing is left.
            self.api.delete("Namespace", name)
            with suppress(ApiError):
                self.api.call(
                    "PUT", self.api.path("Namespace", f"{name}/finalize"), {"metadata": {"name": name}}
                )
        self.sandbox.kubelet.catch_up()
        self.sandbox.kubelet.refused.clear()
        self.provisioner.resume()

    def _sweep(self, kind):
        found = self.api.items(kind)
        for namespace in {item["metadata"].get("namespace") for item in found}:
            options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
            self.api.call("DELETE", self.api.path(kind, "", namespace), options)
        for item in found:
            self._drop_finalizers(kind, item)
        return found

    def _remove(self, kind, item):
        self.api.delete(kind, name_of(item), item["metadata"].get("namespace"))
        self._drop_finalizers(kind, item)

    def _drop_finalizers(self, kind, item):
        if item["metadata"].get("finalizers"):
            path = self.api.path(kind, name_of(item), item["metadata"].get("namespace"))
            with suppress(ApiError):
                self.api.call("PATCH", path, {"metadata": {"finalizers": None}}, MERGE)
