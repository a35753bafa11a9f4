"""A LeaderWorkerSet. Each of its groups is an application, whose pods have two different controllers."""

from msgspec import field

from dibs_core.records import Role, Slicing
from dibs_shim.objects.annotations import whole_number
from dibs_shim.objects.models.base import Metadata, Model, Owner
from dibs_shim.objects.topology import Topology
from dibs_shim.workloads.readers.interface import (
    Member,
    Path,
    Reading,
    Ref,
    Template,
    WorkloadKind,
    WorkloadObject,
)

_PREFIX = "leaderworkerset.sigs.k8s.io/"
_NAME, _GROUP, _WORKER, _SIZE = (_PREFIX + key for key in ("name", "group-index", "worker-index", "size"))


class _Group(Model):
    size: int = 1
    leader_template: Template | None = None
    worker_template: Template = field(default_factory=Template)


class _Spec(Model):
    replicas: int = 1
    leader_worker_template: _Group = field(default_factory=_Group)


class _SetObject(WorkloadObject):
    spec: _Spec = field(default_factory=_Spec)

    def read(self) -> Reading:
        group, namespace = self.spec.leader_worker_template, self.metadata.namespace
        leader = Role("leader", 1, (group.leader_template or group.worker_template).group(namespace))
        workers = Role("worker", max(0, group.size - 1), group.worker_template.group(namespace))
        return Reading((leader, workers), restarts=self.spec.replicas)

    def templates(self) -> dict[str, Path]:
        leader = "leaderTemplate" if self.spec.leader_worker_template.leader_template else "workerTemplate"
        return {
            "leader": ("leaderWorkerTemplate", leader),
            "worker": ("leaderWorkerTemplate", "workerTemplate"),
        }


SETS = WorkloadKind(
    "leaderworkersets",
    "/apis/leaderworkerset.x-k8s.io/v1",
    model=_SetObject,
    singular="LeaderWorkerSet",
    inferable=True,
    lockstep=True,
)


def member(meta: Metadata, _: Owner | None) -> Member | None:
    name, group = meta.labels.get(_NAME), meta.labels.get(_GROUP)
    if not (name and group):
        return None
    # In a rollout that changes the size, the set speaks only for the groups that it has replaced.
    size = whole_number(meta.annotations.get(_SIZE, ""))
    index = whole_number(meta.labels.get(_WORKER, ""))
    return Member(
        SETS.application(f"{name}-{group}"),
        Ref(SETS, name),
        "leader" if meta.labels.get(_WORKER) == "0" else "worker",
        (Role("leader", 1), Role("worker", size - 1)) if size else None,
        # The workers are made once the leader is bound, and select its domain.
        topology=Topology(_setting(meta, "exclusive-topology") or None, (), _subgroups(meta, size or 0)),
        replica=whole_number(group) or 0,
        number=-1 if index == 0 and _setting(meta, "subgroup-policy-type") == "LeaderExcluded" else index,
    )


def _subgroups(meta: Metadata, pods: int) -> Slicing | None:
    """Where the workers alone fill the subgroups, the leader is one more in the first."""
    label, size = _setting(meta, "subgroup-exclusive-topology"), whole_number(_setting(meta, "subgroup-size"))
    if not (label and size):
        return None
    return Slicing(label, size, gang_wide=True, lead=int(pods % size == 1), apart=True)


def _setting(meta: Metadata, name: str) -> str:
    return meta.annotations.get(_PREFIX + name, "").strip()
