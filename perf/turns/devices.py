"""The workloads with devices by claim. Sizes are those of a full run."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dibs.sandbox import gpus
from dibs.sandbox.api import Object
from dibs_core.config import QueueConfig
from dibs_core.devices import DEVICES
from dibs_core.records import Pod
from dibs_shim.objects import kinds
from dibs_shim.objects.kinds import Kind
from dibs_shim.rules.device_records import FINALIZER
from dibs_shim.rules.device_requests import DeviceUse
from dibs_shim.rules.traits import traits_of
from perf.turns.scene import Scene

_PCIE_ROOT = "resource.kubernetes.io/pcieRoot"


def devices(scene: Scene) -> None:
    """All GPUs are taken. Pods wait for one, pods and gangs for a pair on a PCIe root, and one preempts."""
    leaves = [QueueConfig(f"q{at}") for at in range(10)]
    *queues, owner = scene.add_queues([*leaves, QueueConfig("owner", guaranteed={gpus.DRIVER + DEVICES: 2})])
    one, pair = _asking(1), _asking(2, constraints=[{"matchAttribute": _PCIE_ROOT}])
    template = scene.template("1", queues[0])
    for number, node in enumerate(_add_nodes(scene, scene.sized(500, least=4), 8)):
        for at in range(8):
            pod = scene.single(template, queue=queues[number % 10], node=node)
            scene.run(_claiming(scene, pod, one, f"gpu-{at}"), node)
    for spec, number in ((one, 2000), (pair, 500)):
        pods = [scene.single(template, queue=queues[at % 10]) for at in range(scene.sized(number))]
        scene.questions.append(scene.arrive([_claiming(scene, pod, spec) for pod in pods])[-1])
    for queue in queues[:4]:
        members = scene.gang(scene.sized(64, least=2), "1", queue)
        scene.questions.append(scene.arrive([_claiming(scene, pod, pair) for pod in members])[0])
    scene.must_start += scene.arrive([_claiming(scene, scene.single(template, queue=owner), pair)])


def device_shares(scene: Scene) -> None:
    """Each GPU has a share of 60%, which leaves room only by count. Pods and gangs wait, and one preempts."""
    leaves = [QueueConfig(f"q{at}") for at in range(10)]
    *queues, owner = scene.add_queues([*leaves, QueueConfig("owner", guaranteed={gpus.DRIVER + DEVICES: 1})])
    asked = {"deviceClassName": gpus.DRIVER, "capacity": {"requests": {"memory": "48Gi"}}}
    spec, template = {"requests": [{"name": "gpu", "exactly": asked}]}, scene.template("1", queues[0])
    given = {"shareID": "any", "consumedCapacity": {"memory": "48Gi"}}
    for number, node in enumerate(_add_nodes(scene, scene.sized(500, least=4), 8, publish=gpus.shared_slice)):
        for at in range(8):
            pod = scene.single(template, queue=queues[number % 10], node=node)
            scene.run(_claiming(scene, pod, spec, f"gpu-{at}", **given), node)
    pods = [scene.single(template, queue=queues[at % 10]) for at in range(scene.sized(2000))]
    scene.questions.append(scene.arrive([_claiming(scene, pod, spec) for pod in pods])[-1])
    for queue in queues[:4]:
        members = scene.gang(scene.sized(64, least=2), "1", queue)
        scene.questions.append(scene.arrive([_claiming(scene, pod, spec) for pod in members])[0])
    scene.must_start += scene.arrive([_claiming(scene, scene.single(template, queue=owner), spec)])


def device_alternatives(scene: Scene) -> None:
    """Pods wait for two GPUs, or else one. Each end makes the quota allow two, until the next start."""
    number = scene.sized(500, least=4)
    (queue,) = scene.add_queues([QueueConfig("q", max={gpus.DRIVER + DEVICES: 8 * number + 1})])
    template = scene.template("1", queue)
    for node in _add_nodes(scene, number, 8):
        for at in range(8):
            scene.run(_claiming(scene, scene.single(template, node=node), _asking(1), f"gpu-{at}"), node)
    ways = [{"name": f"of{count}", "deviceClassName": gpus.DRIVER, "count": count} for count in (2, 1)]
    spec = {"requests": [{"name": "gpu", "firstAvailable": ways}]}
    pods = [_claiming(scene, scene.single(template), spec) for _ in range(scene.sized(2000))]
    scene.questions.append(scene.arrive(pods)[-1])


def device_search(scene: Scene) -> None:
    """Each claim wants nine pairs, each on one PCIe root. Every node has eight roots of three GPUs."""
    (queue,) = scene.add_queues([QueueConfig("q")])
    _add_nodes(scene, scene.sized(500, least=2), 24, roots=8)
    requests = [_asking(2)["requests"][0] | {"name": f"r{at}"} for at in range(9)]
    constraints = [{"matchAttribute": _PCIE_ROOT, "requests": [each["name"]]} for each in requests]
    template, spec = scene.template("1", queue), {"requests": requests, "constraints": constraints}
    scene.questions += scene.arrive([_claiming(scene, scene.single(template), spec) for _ in range(6)])[:2]


def _asking(count: int, **fields: Any) -> Object:
    return {
        "requests": [{"name": "gpu", "exactly": {"deviceClassName": gpus.DRIVER, "count": count}}],
        **fields,
    }


def _publish(scene: Scene, kind: Kind, item: Object) -> None:
    item["metadata"]["uid"] = f"{kind.name}/{item['metadata']['name']}"
    scene.translator.changed(kind, kind.model.from_data(item))


def _add_nodes(
    scene: Scene, number: int, each: int, roots: int = 0, publish: Callable[..., Object] = gpus.gpu_slice
) -> list[str]:
    _publish(scene, kinds.DEVICE_CLASSES, gpus.gpu_class())
    names = scene.add_nodes(number)
    for name in names:
        piece = publish(name, *[gpus.H100] * each)
        for at, device in enumerate(piece["spec"]["devices"] if roots else ()):
            device["attributes"][_PCIE_ROOT] = {"string": f"pci-{at % roots}"}
        _publish(scene, kinds.SLICES, piece)
    scene.nodes[-number:] = map(scene.translator.devices.node, scene.nodes[-number:])
    return names


def _claiming(scene: Scene, pod: Pod, spec: Object, device: str = "", **given: Any) -> Pod:
    """The pod with a claim of its own, which has that device of the pod's node."""
    owners = [{"uid": pod.uid, "controller": True}]
    metadata = {
        "name": pod.name,
        "namespace": pod.namespace,
        "ownerReferences": owners,
        "finalizers": [FINALIZER],
    }
    result = {"request": "gpu", "driver": gpus.DRIVER, "pool": pod.node, "device": device, **given}
    status = {"allocation": {"devices": {"results": [result]}}, "reservedFor": [{"uid": pod.uid}]}
    claim = {"metadata": metadata, "spec": {"devices": spec}, "status": status if device else {}}
    _publish(scene, kinds.DEVICE_CLAIMS, claim)
    use = DeviceUse(f"{pod.namespace}/{pod.name}", f"{pod.namespace}/template")
    pod = replace(pod, traits=traits_of(pod.traits).with_devices((use,), (), picky=False))
    translator = scene.translator
    translator.pods[pod.uid] = translator.devices.pod(pod)
    while translator.devices.behind:
        translator.devices.review()
    return translator.pods[pod.uid]
