"""The workloads with packed nodes and with slices. Sizes are those of a full run."""

from dataclasses import replace

from dibs_core.config import QueueConfig
from dibs_core.equivalents import GPU
from dibs_core.records import Shape
from dibs_core.resources import Resources
from perf.turns.scene import HOST, Scene, Started


def packed_gpus(scene: Scene) -> None:
    """Many sizes of pod, of which some strand GPUs wherever they go."""
    (queue,) = scene.add_queues([QueueConfig("q")])
    number = len(scene.add_nodes(scene.sized(3000, least=4)))
    gpus = Resources({GPU: 8})
    scene.nodes[-number:] = [replace(n, allocatable=n.allocatable + gpus) for n in scene.nodes[-number:]]
    template = scene.template("1", queue)
    pods = []
    for at in range(3 * number):
        pod = scene.single(template, millicores=500 + 100 * (at * 7 % 60))
        size = pod.shape.size + Resources({GPU: (1, 1, 2, 0, 1, 4)[at % 6]})
        pods.append(replace(pod, shape=Shape.of(size, pod.shape.selector)))
    scene.must_start += scene.arrive(pods)


def sliced_gang(scene: Scene) -> None:
    """One member is admitted for all, and the others come in no order."""
    (queue,) = scene.add_queues([QueueConfig("q")])
    members = 4 * len(scene.add_nodes(scene.sized(500, least=2)))
    slices = {"dibs/slice-topology": HOST, "dibs/slice-size": "4"}
    pods = scene.gang(members, "4", queue, annotations=slices)
    first, *rest = (replace(pod, index=index) for index, pod in enumerate(pods))
    scene.must_start += scene.arrive([first])
    scene.batches.append([Started([first])])
    scene.must_start += scene.arrive([*rest[::2], *rest[1::2]])
