"""A RayCluster, whose roles are its head and its worker groups, and the RayJob that may own it."""

from msgspec import field

from dibs_core.records import Fate, Role
from dibs_shim.objects.annotations import generated_id, requested_queue
from dibs_shim.objects.gangs import MOST_GROUPS
from dibs_shim.objects.models.base import Metadata, Model, Owner
from dibs_shim.workloads.readers.interface import (
    Ending,
    Member,
    Path,
    Reading,
    RunStatus,
    Template,
    WorkloadKind,
    WorkloadObject,
    deadline,
)

_API = "/apis/ray.io/v1"
_HEAD = "headgroup"
SUBMITTER = "submitter"
_USUAL_SUBMITTER = {
    "spec": {
        "containers": [{"name": SUBMITTER, "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}}}]
    }
}
"""What KubeRay runs for a RayJob that has no template for it."""


class _Head(Model):
    template: Template = field(default_factory=Template)


class _Workers(_Head):
    group_name: str = ""
    replicas: int = 0
    min_replicas: int = 0
    max_replicas: int = 2**31 - 1
    num_of_hosts: int = 1
    suspend: bool = False

    def count(self, autoscaling: bool) -> int:
        replicas = max(self.min_replicas, 0 if autoscaling else min(self.replicas, self.max_replicas), 0)
        return 0 if self.suspend else replicas * max(0, self.num_of_hosts)


class _ClusterSpec(Model):
    head_group_spec: _Head = field(default_factory=_Head)
    worker_group_specs: tuple[_Workers, ...] = ()
    enable_in_tree_autoscaling: bool = False
    suspend: bool = False


class _ClusterObject(WorkloadObject):
    spec: _ClusterSpec = field(default_factory=_ClusterSpec)

    def idle(self) -> bool:
        return self.spec.suspend

    def read(self) -> Reading:
        spec, namespace = self.spec, self.metadata.namespace
        roles = {_HEAD: Role(_HEAD, 1, spec.head_group_spec.template.group(namespace))}
        for group in spec.worker_group_specs[:MOST_GROUPS]:
            count = group.count(spec.enable_in_tree_autoscaling)
            roles.setdefault(group.group_name, Role(group.group_name, count, group.template.group(namespace)))
        return Reading(tuple(roles.values()))

    def templates(self) -> dict[str, Path]:
        groups = enumerate(self.spec.worker_group_specs)
        workers = {group.group_name: ("workerGroupSpecs", index, "template") for index, group in groups}
        return {_HEAD: ("headGroupSpec", "template"), **workers}


class _OwnCluster(Model):
    head_group_spec: _Head = field(default_factory=_Head)


class _JobSpec(Model):
    submission_mode: str = ""
    submitter_pod_template: Template | None = None
    ray_cluster_spec: _OwnCluster = field(default_factory=_OwnCluster)
    active_deadline_seconds: int | None = None
    shutdown_after_job_finishes: bool = False
    ttl_seconds_after_finished: int = 0


class _JobStatus(RunStatus):
    job_deployment_status: str = ""
    job_status: str = ""
    reason: str = ""


class _JobObject(WorkloadObject):
    spec: _JobSpec = field(default_factory=_JobSpec)
    status: _JobStatus = field(default_factory=_JobStatus)

    def ending(self) -> Ending | None:
        status = self.status
        if status.job_deployment_status == "Failed":
            return Ending(Fate.FAILED, status.reason)
        done = (status.job_deployment_status, status.job_status) == ("Complete", "SUCCEEDED")
        return Ending(Fate.SUCCEEDED) if done else None

    def read(self) -> Reading:
        return Reading(self._submitter(), deadline=self._deadline())

    def templates(self) -> dict[str, Path]:
        return {SUBMITTER: ("submitterPodTemplate",)} if self.spec.submitter_pod_template else {}

    def _submitter(self) -> tuple[Role, ...] | None:
        """The pod that comes once the cluster is ready, if it will be in the cluster's queue."""
        spec, status = self.spec, self.status
        template = spec.submitter_pod_template or Template.from_data(_USUAL_SUBMITTER)
        elsewhere = _queue(template) != _queue(spec.ray_cluster_spec.head_group_spec.template)
        if elsewhere or spec.submission_mode not in ("", "K8sJobMode"):
            return None
        over = bool(status.job_status) or status.job_deployment_status in ("Complete", "Failed")
        return (Role(SUBMITTER, 0 if over else 1, template.group(self.metadata.namespace)),)

    def _deadline(self) -> float | None:
        spec = self.spec
        # Without the shutdown, the cluster outlives its job.
        if spec.active_deadline_seconds is None or not spec.shutdown_after_job_finishes:
            return None
        seconds = spec.active_deadline_seconds + spec.ttl_seconds_after_finished
        return deadline(self.status.start_time, seconds)


def _queue(template: Template) -> str:
    marks = template.metadata
    return requested_queue(Metadata(labels=marks.labels, annotations=marks.annotations)).lower()


CLUSTERS = WorkloadKind("rayclusters", _API, model=_ClusterObject, singular="RayCluster", inferable=True)
JOBS = WorkloadKind("rayjobs", _API, model=_JobObject, singular="RayJob")


def member(meta: Metadata, controller: Owner | None) -> Member | None:
    if not (owner := CLUSTERS.ref(controller)):
        return None
    role = _HEAD if meta.labels.get("ray.io/node-type") == "head" else meta.labels.get("ray.io/group")
    return Member(generated_id(owner.name, owner.uid), owner, role)
