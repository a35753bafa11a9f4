"""The workloads whose pods are each pinned to one node, or to a rack. Sizes are those of a full run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

from dibs_core.config import QueueConfig
from dibs_core.facts import NodeChanged, NodeGone, PodGone
from dibs_core.records import NodeSpec, Pod
from dibs_core.resources import CPU
from dibs_shim.rules.labels import equal_to
from dibs_shim.rules.storage import Claim, Volume
from perf.turns.scene import HOST, REQUIRED, Scene

_RACK, _RACK_SIZE = "rack", 20
_CPUS = "16"
"""Each pod fills its node."""

Pinning = Callable[[Scene, str, NodeSpec], Pod]
"""Makes a pod for that queue, which is pinned to the node."""


def _by_hostname(scene: Scene, queue: str, node: NodeSpec) -> Pod:
    return scene.copy(scene.template(_CPUS, queue, nodeSelector={HOST: node.name}))


def _by_rack(scene: Scene, queue: str, node: NodeSpec) -> Pod:
    return scene.copy(scene.template(_CPUS, queue, nodeSelector={_RACK: node.labels[_RACK]}))


def _by_term(field: str, key: str) -> Pinning:
    def pin(scene: Scene, queue: str, node: NodeSpec) -> Pod:
        term = {field: [{"key": key, "operator": "In", "values": [node.name]}]}
        affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
        return scene.copy(scene.template(_CPUS, queue, affinity=affinity))

    return pin


def _by_volume(scene: Scene, queue: str, node: NodeSpec) -> Pod:
    name, volumes = f"disk-{node.name}", scene.translator.rules.volumes
    key, places = f"{scene.part}/{name}", (equal_to({HOST: node.name}),)
    storage = "local", 2**30, frozenset(["ReadWriteOnce"]), ("Filesystem", "")
    volumes.set_volume(name, Volume(name, *storage, {}, places, (), None, key, key, False, False, ""))
    volumes.set_claim(key, Claim(key, key, *storage, (), name, True, "", "", False, False, ""))
    disk = {"name": "disk", "persistentVolumeClaim": {"claimName": name}}
    return scene.copy(scene.template(_CPUS, queue, volumes=[disk]))


PINNINGS: dict[str, Pinning] = {
    "hostname": _by_hostname,
    "affinity": _by_term("matchExpressions", HOST),
    "name": _by_term("matchFields", "metadata.name"),
    "rack": _by_rack,
    "local volume": _by_volume,
}


def pinned_to_free_nodes(scene: Scene, number: int, ways: Sequence[Pinning]) -> None:
    _, _, pods = _pin(scene, number, ways)
    scene.must_start += scene.arrive(_shuffled(pods))


def pinned_to_full_nodes(scene: Scene, number: int, ways: Sequence[Pinning]) -> None:
    """The nodes then fall free in no order, one in each round."""
    queue, nodes, pods = _pin(scene, number, ways)
    template = scene.template(_CPUS, queue)
    for node in nodes:
        scene.run(scene.single(template), node.name)
    scene.must_start += scene.arrive(_shuffled(pods))
    scene.batches += [[PodGone(pod.uid)] for pod in _shuffled(scene.running[-len(nodes) :], seed=1)]


def pinned_to_absent_nodes(scene: Scene, number: int, ways: Sequence[Pinning]) -> None:
    """The nodes then join, one in each round."""
    _, nodes, pods = _pin(scene, number, ways)
    del scene.nodes[-len(nodes) :]
    scene.must_start += scene.arrive(_shuffled(pods))
    scene.batches += [[NodeChanged(node)] for node in nodes]


def pinned_pods(scene: Scene) -> None:
    """Pinned in every way, they wait for full nodes and for those that leave. Half of the latter return."""
    queue, nodes, pods = _pin(scene, 2000, list(PINNINGS.values()))
    template, leaving = scene.template(_CPUS, queue), nodes[::4]
    for node in nodes[1::4] + nodes[2::4]:
        scene.run(scene.single(template), node.name)
    scene.batches.append([NodeGone(node.name) for node in leaving])
    scene.arrive(_shuffled(pods))
    scene.questions += pods[1:6:4]
    scene.batches += [[NodeChanged(node)] for node in leaving[::2]]
    scene.must_start += [pod for pod in pods[3::4] if pod.traits.stateful]


def _shuffled(pods: list[Pod], seed: int = 0) -> list[Pod]:
    """In the nodes' order, each pod would find its own node first."""
    return Random(seed).sample(pods, len(pods))


def _pin(scene: Scene, number: int, ways: Sequence[Pinning]) -> tuple[str, list[NodeSpec], list[Pod]]:
    """A queue with a maximum, nodes, and a pod for each. All the pods of a rack are pinned in one way."""
    count = len(scene.add_nodes(scene.sized(number, least=8)))
    (queue,) = scene.add_queues([QueueConfig("q", max={CPU: 32_000 * count})])
    nodes = scene.nodes[-count:] = [
        replace(node, labels={**node.labels, _RACK: f"rack-{at // _RACK_SIZE}"})
        for at, node in enumerate(scene.nodes[-count:])
    ]
    return queue, nodes, [ways[at // _RACK_SIZE % len(ways)](scene, queue, n) for at, n in enumerate(nodes)]
