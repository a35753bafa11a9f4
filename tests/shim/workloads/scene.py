"""A translator in front of a core, on a clock of its own, in a cluster that has every kind."""

from copy import deepcopy
from datetime import UTC, datetime

from dibs_core.decisions import Bind, Notice, WakeAt
from dibs_core.scheduler import Scheduler
from dibs_shim import queuefile
from dibs_shim.objects.kinds import Presence
from dibs_shim.workloads.membership import KINDS
from tests.integration.manifests import node, queue, queue_file
from tests.shim.world import World

START = 1_000_000
QUEUES = queue_file(queue("default"), queue("other"), properties={"dibs.gang.infer": "enabled"})


def at(seconds):
    """So long after the start, as the API writes it."""
    return datetime.fromtimestamp(START + seconds, UTC).isoformat()


def pod_of(owner, name, labels=None, annotations=None):
    """As a built-in controller makes it."""
    pod = {"apiVersion": "v1", "kind": "Pod", **deepcopy(owner["spec"]["template"])}
    metadata = pod["metadata"]
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    metadata["ownerReferences"] = [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]
    metadata["labels"] |= labels or {}
    metadata["annotations"] |= annotations or {}
    metadata["name"] = name
    return pod


class Scene(World):
    def __init__(self, places=4):
        super().__init__()
        self.now = START
        self.notices = []
        self.tracker = self.translator.workloads
        self.tracker.clock = lambda: self.now
        self.core = Scheduler(queuefile.parse(QUEUES.encode(), "queues.yaml").config, self.rules)
        self._bound = []
        for kind in KINDS:
            self.answer(kind, Presence.SERVED)
        self.put(*(node(f"n{index}", memory="1Gi") for index in range(places)))

    def stored(self, manifest, **metadata):
        """As the server has it, before dibs has seen it."""
        given = {"uid": f"uid-{next(self._numbers):06}", "namespace": "ml", "creationTimestamp": at(-60)}
        manifest["metadata"] = given | manifest["metadata"] | metadata
        return manifest

    def put(self, *objects):
        return self._tell(super().put(*map(self.stored, objects)))

    def remove(self, manifest):
        return self._tell(super().remove(manifest))

    def answer(self, kind, presence):
        self._tell(self.translator.answered(kind, presence))
        self.wait(0)

    def wait(self, seconds):
        self.now += seconds
        self._tell(self.translator.review(10**6))

    def workload(self, pod):
        key = self.translator.pods[pod["metadata"]["uid"]].key
        return {(fact.namespace, fact.application): fact.workload for fact in self.tracker.facts()}.get(key)

    def roles(self, pod):
        roles = self.workload(pod).roles
        return roles and {role.name: role.count for role in roles}

    def bound(self):
        """The names of the pods that have been given a node, after a second in which gangs may gather."""
        for _ in range(2):
            self.wait(0.5)
            decisions = [WakeAt(self.now)]
            while WakeAt(self.now) in decisions:
                decisions = self.core.decide(self.now)
                self._bound += [each.pod.name for each in decisions if isinstance(each, Bind)]
        assert self.core.audit() == []
        return sorted(self._bound)

    def why(self, pod):
        self.bound()
        wait = self.core.explain(pod["metadata"]["uid"], self.now)
        return f"{wait.reason}: {wait.message}"

    def _tell(self, news):
        for item in news:
            self.notices.append(item) if isinstance(item, Notice) else self.core.apply(item)
        return news
