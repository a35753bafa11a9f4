"""A cluster to be played: queues, nodes, running pods, and the work that then arrives."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from random import Random
from typing import Any

from dibs_core.config import Acl, Config, PlacementRule, Pool, QueueConfig
from dibs_core.facts import Fact
from dibs_core.records import NodeSpec, Pod, Shape
from dibs_core.resources import CPU, MEMORY, PODS, Resources
from dibs_shim.objects.models.pods import PodObject
from dibs_shim.rules.taints import NodeTaints
from dibs_shim.translate import Translator
from dibs_shim.workloads.pod import PodReader
from perf.driver import START

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


@dataclass
class Started:
    """The scene goes on once these pods are bound."""

    pods: list[Pod]


@dataclass
class Scene:
    """Each part has a subtree of queues and nodes of its own, so that all can share one cluster."""

    scale: float
    part: str = ""
    queues: list[QueueConfig] = field(default_factory=list)
    pools: list[Pool] = field(default_factory=list)
    nodes: list[NodeSpec] = field(default_factory=list)
    running: list[Pod] = field(default_factory=list)
    batches: list[Sequence[Pod | Fact | Started]] = field(default_factory=list)
    """The pods and other facts that arrive between one round and the next."""
    questions: list[Pod] = field(default_factory=list)
    must_start: list[Pod] = field(default_factory=list)
    translator: Translator = field(default_factory=partial(Translator, ["dibs"], False))
    """Its rules know the objects that no fact tells of, such as claims."""
    _numbers: "count[int]" = field(default_factory=count)
    _jobs: int = 0
    _random: Random = field(default_factory=partial(Random, 0))

    def sized(self, number: int, least: int = 1) -> int:
        return max(least, round(number * self.scale))

    def config(self) -> Config:
        root = QueueConfig("root", True, (*self.queues, QueueConfig("probe")), submit_acl=Acl(everyone=True))
        return Config(root, (PlacementRule("provided"),), pools=tuple(self.pools))

    def add_queues(self, leaves: list[QueueConfig], **settings: Any) -> list[str]:
        self.queues.append(QueueConfig(self.part, True, tuple(leaves), **settings))
        return [f"root.{self.part}.{leaf.name}" for leaf in leaves]

    def add_nodes(self, number: int, cpus: int = 16, **labels: str) -> list[str]:
        room = Resources({CPU: cpus * 1000, MEMORY: cpus * 2**32, PODS: 110})
        names = [f"node-{next(self._numbers)}" for _ in range(number)]
        for at, name in enumerate(names):
            own = {"part": self.part, HOST: name, ZONE: f"zone-{at % 3}", **labels}
            self.nodes.append(NodeSpec(name, room, own, NodeTaints()))
        return names

    def template(self, cpu: str, queue: str, annotations: dict[str, str] | None = None, **spec: Any) -> Pod:
        """A pod of a new application, as the shim reads it."""
        name = self.this_job()["job"]
        self._jobs += 1
        owner = {"kind": "Job", "name": name, "uid": name, "controller": True}
        labels = {"job": name, "yunikorn.apache.org/queue": queue, "yunikorn.apache.org/app-id": name}
        metadata = {"namespace": self.part, "labels": labels, "annotations": annotations or {}}
        usual = {"schedulerName": "dibs", "restartPolicy": "Never", "nodeSelector": {"part": self.part}}
        containers = [{"resources": {"requests": {CPU: cpu, MEMORY: "1Gi"}}}]
        pod = {
            "metadata": metadata | {"ownerReferences": [owner]},
            "spec": usual | spec | {"containers": containers},
        }
        return PodReader(["dibs"], False).read(PodObject.from_json(json.dumps(pod)))

    def this_job(self) -> dict[str, str]:
        """The label of the next template."""
        return {"job": f"job-{self._jobs}"}

    def copy(self, template: Pod, **fields: Any) -> Pod:
        name = f"pod-{next(self._numbers)}"
        return replace(template, **{"uid": name, "name": name, "created": START, **fields})

    def single(self, template: Pod, millicores: int = 0, **fields: Any) -> Pod:
        """One that is an application by itself."""
        shape = template.shape
        if millicores:
            shape = Shape.of(Resources({**shape.size, CPU: millicores}), shape.selector)
        return self.copy(template, application=f"app-{next(self._numbers)}", shape=shape, **fields)

    def run(self, pod: Pod, node: str) -> None:
        """Each began at another time."""
        started = START - self._random.uniform(100, 600)
        self.running.append(replace(pod, node=node, created=started, started=started))

    def arrive(self, pods: list[Pod], at_once: int = 200) -> list[Pod]:
        self.batches += [pods[first : first + at_once] for first in range(0, len(pods), at_once)]
        return pods

    def gang(self, members: int, cpu: str, queue: str, present: int | None = None, **spec: Any) -> list[Pod]:
        annotations = {"dibs/min-member": str(members), **spec.pop("annotations", {})}
        template = self.template(cpu, queue, annotations, **spec)
        return [self.copy(template) for _ in range(members if present is None else present)]

    def apart(self, key: str = HOST) -> dict[str, Any]:
        """The affinity of the next template, whose pods avoid each other."""
        term = {"topologyKey": key, "labelSelector": {"matchLabels": self.this_job()}}
        return {"podAntiAffinity": {REQUIRED: [term]}}
