"""What must hold after any fault. That no node was overcommitted is checked by the `cluster` fixture."""

import json
from collections import Counter, defaultdict
from contextlib import suppress

from dibs.sandbox.api import ApiError
from dibs.sandbox.kubelet import is_over
from tests.integration.history import holds_room, name_of
from tests.integration.manifests import YK

YUNIKORN_PLACEHOLDER = "internal.yunikorn.apache.org/placeholder"


def _marks(pod):
    return pod["metadata"].get("annotations", {}) | pod["metadata"].get("labels", {})


def _stands_in(pod):
    return "true" in (_marks(pod).get("dibs/placeholder"), _marks(pod).get(YUNIKORN_PLACEHOLDER))


def _live(pod):
    return not is_over(pod) and "deletionTimestamp" not in pod["metadata"]


class Gang:
    """The pods of one application at one moment."""

    def __init__(self, pods):
        self.members = [pod for pod in pods if not _stands_in(pod)]
        self.placeholders = [pod for pod in pods if _stands_in(pod) and _live(pod)]
        declared = (json.loads(_marks(pod).get(YK + "task-groups", "[]")) for pod in self.members)
        self.sizes = {group["name"]: group["minMember"] for groups in declared for group in groups}

    def faults(self):
        held = self._by_group(pod for pod in (*self.members, *self.placeholders) if holds_room(pod))
        done = self._by_group(pod for pod in self.members if pod["status"]["phase"] == "Succeeded")
        bound = self._by_group(pod for pod in self.members if holds_room(pod))
        if self.placeholders and not any(map(_live, self.members)):
            yield "leaked"
        for group, count in self._by_group(self.placeholders).items():
            if group in self.sizes and count + bound[group] > self.sizes[group]:
                yield "doubled"
        if held and any(held[group] + done[group] < size for group, size in self.sizes.items()):
            yield "partial"

    @staticmethod
    def _by_group(pods):
        return Counter(_marks(pod).get(YK + "task-group-name") for pod in pods)


def gangs(pods):
    by_application = defaultdict(list)
    for pod in pods:
        if application := _marks(pod).get(YK + "app-id"):
            by_application[application].append(pod)
    return {application: Gang(pods) for application, pods in by_application.items()}


class Promises:
    def __init__(self, cluster):
        self.cluster = cluster
        self.short = set()
        """Gangs that may show fewer pods than slots, such as one that has lost a node."""
        self.passed = set()
        """Gangs that could not start, so that later ones may go first."""

    def faults(self):
        return [
            f"{application} is {fault}"
            for application, gang in gangs(self.cluster.api.items("Pod")).items()
            for fault in gang.faults()
            if not (fault == "partial" and application in self.short)
        ]

    def check(self):
        self._check_settled()
        self._check_never_doubled()
        self._check_order()
        self._check_books()

    def _check_settled(self):
        try:
            self.cluster.wait_for(lambda: not self.faults(), "every gang to be whole or hold nothing", 10)
        except AssertionError as error:
            raise AssertionError(f"{self.faults()}\n{error}") from None

    def _check_never_doubled(self):
        for state in self.cluster.history.states():
            for application, gang in gangs(state.values()).items():
                bound = [name_of(pod) for pod in gang.placeholders if holds_room(pod)]
                assert not gang.sizes or len(bound) <= sum(gang.sizes.values()), f"{application} had {bound}"

    def _check_order(self):
        submitted, started = {}, {}
        for change in self.cluster.history.changes():
            application = _marks(change.pod).get(YK + "app-id")
            if YK + "task-groups" in _marks(change.pod) and application not in self.passed:
                submitted.setdefault(application)
                if holds_room(change.pod):
                    started.setdefault(application)
        assert list(started) == list(submitted)[: len(started)], "gangs started out of order"

    def _check_books(self):
        """With the real pods finished, which no garbage collector acts on, dibs itself must let go of all."""
        cluster = self.cluster
        running = [dibs for dibs in cluster.schedulers if dibs.child.process.poll() is None]

        def at_zero():
            pods = cluster.api.items("Pod")
            for pod in pods:
                if not _stands_in(pod) and not is_over(pod):
                    finished = {"status": {"phase": "Succeeded"}}
                    with suppress(ApiError):
                        cluster.patch("Pod", f"{name_of(pod)}/status", finished, pod["metadata"]["namespace"])
            books = ("dibs_queue_used", "dibs_queue_pending", "dibs_nodes_allocated")
            return all(map(is_over, pods)) and not any(
                sample.value for dibs in running for sample in dibs.metrics() if sample.name in books
            )

        if running:
            cluster.wait_for(at_zero, "no placeholder to be left, and the books to be at zero", 10)
