"""The PodGroups of Kubernetes, scheduler-plugins and Volcano, and Kueue's, which have no object."""

from sys import intern
from typing import NamedTuple

from msgspec import field

from dibs_core.resources import PODS, Resources
from dibs_shim.objects import names
from dibs_shim.objects.annotations import whole_number
from dibs_shim.objects.models.base import Metadata, Model, Quantities
from dibs_shim.objects.models.pods import SchedulingGroup
from dibs_shim.objects.quantity import amount
from dibs_shim.workloads.readers.interface import Condition, Reading, Ref, WorkloadKind, WorkloadObject

# Volcano's own Job lists these too, for ResourceQuotas.
_NO_RESOURCES = ("count/", "requests.", "limits.")


class _Spec(Model):
    min_member: int = 0
    min_resources: Quantities | None = None
    queue: str = ""


class GroupStatus(Model, frozen=True):  # type: ignore[misc]
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0


class PodGroupObject(WorkloadObject):
    spec: _Spec = field(default_factory=_Spec)
    status: GroupStatus = field(default_factory=GroupStatus)

    def read(self) -> Reading:
        spec, amounts = self.spec, {}
        for name, text in (spec.min_resources or {}).items():
            if name != PODS and not name.startswith(_NO_RESOURCES):
                try:
                    amounts[name] = amount(name, text)
                except ValueError as error:
                    return Reading(fault=f"in minResources, {name[:100]} {error}")
        queue = "" if spec.queue == names.VOLCANO_DEFAULT_QUEUE else spec.queue
        return Reading(queue=queue, min_member=max(0, spec.min_member), min_resources=Resources(amounts))


class _Gang(Model):
    min_count: int = 0


class _Policy(Model):
    gang: _Gang = field(default_factory=_Gang)


class _Topology(Model):
    key: str = ""


class _Constraints(Model):
    topology: tuple[_Topology, ...] = ()


class _Disruption(Model):
    all: Model | None = None


class _NativeSpec(Model):
    scheduling_policy: _Policy = field(default_factory=_Policy)
    scheduling_constraints: _Constraints = field(default_factory=_Constraints)
    disruption_mode: _Disruption = field(default_factory=_Disruption)
    priority: int = 0


class NativeStatus(Model):
    conditions: tuple[Condition, ...] = ()


class NativeGroupObject(WorkloadObject):
    spec: _NativeSpec = field(default_factory=_NativeSpec)
    status: NativeStatus = field(default_factory=NativeStatus)

    def read(self) -> Reading:
        spec = self.spec
        topology = next((each.key for each in spec.scheduling_constraints.topology), "")
        # `basic` is no gang. With a topology its first pod is one, which the others follow into its domain.
        least = max(spec.scheduling_policy.gang.min_count, 1 if topology else 0)
        indivisible = spec.disruption_mode.all is not None
        return Reading(min_member=least, topology=topology, indivisible=indivisible, priority=spec.priority)


NATIVE = WorkloadKind(
    "podgroups", "/apis/scheduling.k8s.io/v1beta1", model=NativeGroupObject, singular="PodGroup"
)
PLUGINS = WorkloadKind(
    "podgroups", "/apis/scheduling.x-k8s.io/v1alpha1", model=PodGroupObject, singular="PodGroup"
)
VOLCANO = WorkloadKind(
    "podgroups", "/apis/scheduling.volcano.sh/v1beta1", model=PodGroupObject, singular="PodGroup"
)


class KueueGroup(NamedTuple):
    name: str
    total: int | None

    def __str__(self) -> str:
        return f"pod group {self.name}"

    def read(self) -> Reading:
        if self.total is None:
            return Reading(fault=f"the annotation {names.KUEUE_COUNT} must be its number of pods")
        return Reading(min_member=self.total)


def named(meta: Metadata, native: SchedulingGroup | None) -> Ref | KueueGroup | None:
    labels, annotations = meta.labels, meta.annotations
    if native and native.pod_group_name:
        return Ref(NATIVE, native.pod_group_name)
    if name := labels.get(names.PLUGINS_GROUP):
        return Ref(PLUGINS, name)
    for key in names.VOLCANO_GROUPS:
        if name := annotations.get(key, "").strip():
            return Ref(VOLCANO, name[:253])
    if name := labels.get(names.KUEUE_GROUP) or annotations.get(names.KUEUE_GROUP, "").strip():
        return KueueGroup(name[:253], whole_number(annotations.get(names.KUEUE_COUNT, "")))
    return None


def application(group: Ref | KueueGroup) -> str:
    return intern(f"{group.name}~podgroup")
