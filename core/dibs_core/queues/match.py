"""The match rule: a member must request exactly its group's `minResource`."""

import json

from dibs_core.devices import without_devices
from dibs_core.queues.policy import Mismatch
from dibs_core.records import GroupSpec, Pod
from dibs_core.resources import PODS, quantity

_OUTCOMES = {
    Mismatch.REJECT: "the pod waits (adjust or release would let it run)",
    Mismatch.ADJUST: "its slot takes the pod's size",
    Mismatch.RELEASE: "one slot is given up, and the pod is scheduled as an ordinary one",
}


def matches(pod: Pod, group: GroupSpec) -> bool:
    size, declared = pod.shape.size, group.shape.size
    return size == declared or without_devices(size) == without_devices(declared)


def mismatch_message(pod: Pod, group: GroupSpec, setting: Mismatch) -> str:
    size, declared = without_devices(pod.shape.size), without_devices(group.shape.size)
    differences = "; ".join(
        f"{name} {quantity(name, size.get(name, 0))} requested, "
        f"{quantity(name, declared.get(name, 0))} declared"
        for name in sorted({*size, *declared})
        if size.get(name, 0) != declared.get(name, 0)
    )
    fitting = json.dumps({name: quantity(name, amount) for name, amount in size.pairs if name != PODS})
    return (
        f"Pod {pod.name} differs from task group {group.name}: {differences}. "
        f"minResource {fitting} would match. "
        f"Queue property dibs.gang.mismatch is {setting}, so {_OUTCOMES[setting]}."
    )
