"""Kubernetes' own owners, which have one role: Job, StatefulSet, Deployment and ReplicaSet."""

from functools import lru_cache
from sys import intern

from msgspec import field

from dibs_core.records import Revision, Role
from dibs_shim.objects import names, topology
from dibs_shim.objects.annotations import generated_id, whole_number
from dibs_shim.objects.gangs import SHORTHAND_GROUP
from dibs_shim.objects.models.base import Metadata, Model, Owner
from dibs_shim.objects.retries import Retries
from dibs_shim.workloads.readers.interface import (
    Member,
    Path,
    Reading,
    Ref,
    RunObject,
    RunStatus,
    Template,
    WorkloadKind,
    WorkloadObject,
    deadline,
)

_ROLLOUT = "deployment.kubernetes.io/revision"
_ONE_TEMPLATE: dict[str, Path] = {SHORTHAND_GROUP: ("template",)}
_GANG_KEYS = (names.MIN_MEMBER, names.KUEUE_GROUP, *names.POD_GROUPS, *topology.KEYS)


class JobSpec(Retries):
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    active_deadline_seconds: int | None = None
    template: Template = field(default_factory=Template)

    def at_once(self, done: int = 0) -> int:
        # Without completions, no pod is made after the first has succeeded.
        left = (self.parallelism if self.completions is None else self.completions) - done
        return max(0, min(self.parallelism, left))


class _Uncounted(Model):
    succeeded: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()


class _JobStatus(RunStatus):
    succeeded: int = 0
    failed: int = 0
    failed_indexes: str = ""
    uncounted_terminated_pods: _Uncounted | None = None

    def failures(self) -> int:
        uncounted = self.uncounted_terminated_pods
        return self.failed + (len(uncounted.failed) if uncounted else 0)

    def done(self) -> int:
        """How many completions will have no more pods."""
        spans = (span.partition("-") for span in self.failed_indexes.split(",") if span)
        failed = sum(int(last or first) - int(first) + 1 for first, _, last in spans)
        uncounted = self.uncounted_terminated_pods
        return self.succeeded + failed + (len(uncounted.succeeded) if uncounted else 0)


class _JobObject(RunObject):
    spec: JobSpec = field(default_factory=JobSpec)
    status: _JobStatus = field(default_factory=_JobStatus)

    def idle(self) -> bool:
        ended = self.status.says("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
        return ended or self.spec.suspend or not self.spec.at_once(self.status.done())

    def templates(self) -> dict[str, Path]:
        return _ONE_TEMPLATE

    def read(self) -> Reading:
        done, retries = self.status.done(), self.spec.retries(self.status.failures())
        return Reading(
            _roles(self.spec.at_once(done), self.spec.template, self.metadata),
            remaining=True,
            spent=self.spec.at_once() - self.spec.at_once(done),
            replaces=self.spec.completions is not None or not done,
            # Each further round of completions is new work.
            started=None if done else self.status.started,
            deadline=deadline(self.status.start_time, self.spec.active_deadline_seconds),
            fragility=intern(self.spec.fragility()),
            retries=retries if retries is not None and retries < self.spec.at_once(done) else None,
        )


class _ReplicatedSpec(Model):
    replicas: int = 1
    template: Template = field(default_factory=Template)
    paused: bool = False


class _ReplicatedObject(WorkloadObject):
    spec: _ReplicatedSpec = field(default_factory=_ReplicatedSpec)

    def idle(self) -> bool:
        return self.spec.replicas < 1

    def templates(self) -> dict[str, Path]:
        return _ONE_TEMPLATE

    def read(self) -> Reading:
        return Reading(
            _roles(max(0, self.spec.replicas), self.spec.template, self.metadata),
            newest="" if self.spec.paused else None,
            rollout=whole_number(self.metadata.annotations.get(_ROLLOUT, "")) or 0,
        )


class _RollingUpdate(Model):
    partition: int = 0


class _UpdateStrategy(Model):
    type: str = "RollingUpdate"
    rolling_update: _RollingUpdate | None = None

    def replaces_all(self, serving: bool) -> bool:
        """Without `rollingUpdate`, a pod that the rollout has yet to reach is made again as it was."""
        keeps_old = self.rolling_update.partition if self.rolling_update else serving
        return self.type == "RollingUpdate" and not keeps_old


class _StatefulSetSpec(_ReplicatedSpec):
    update_strategy: _UpdateStrategy = field(default_factory=_UpdateStrategy)


class _StatefulSetStatus(Model):
    update_revision: str = ""
    ready_replicas: int = 0


class _StatefulSetObject(_ReplicatedObject):
    spec: _StatefulSetSpec = field(default_factory=_StatefulSetSpec)
    status: _StatefulSetStatus = field(default_factory=_StatefulSetStatus)

    def read(self) -> Reading:
        newest = self.status.update_revision or None
        replaces_all = self.spec.update_strategy.replaces_all(serving=self.status.ready_replicas > 0)
        return super().read()._replace(newest=newest if replaces_all else "")


_APPS = "/apis/apps/v1"
JOBS = WorkloadKind("jobs", "/apis/batch/v1", model=_JobObject, singular="Job", lockstep=True)
STATEFUL_SETS = WorkloadKind("statefulsets", _APPS, model=_StatefulSetObject, singular="StatefulSet")
DEPLOYMENTS = WorkloadKind("deployments", _APPS, model=_ReplicatedObject, singular="Deployment")
REPLICA_SETS = WorkloadKind("replicasets", _APPS, model=_ReplicatedObject, singular="ReplicaSet")
KINDS = (JOBS, STATEFUL_SETS, DEPLOYMENTS, REPLICA_SETS)


def member(meta: Metadata, controller: Owner | None, gang: bool) -> Member:
    """For any pod. Of one that is in no `gang`, only a Job has anything to say."""
    if controller is None:
        return Member(generated_id(meta.name, meta.uid))
    application = generated_id(controller.name, controller.uid)
    if owner := JOBS.ref(controller):
        return Member(application, owner, SHORTHAND_GROUP)
    if owner := STATEFUL_SETS.ref(controller):
        revision = _revision(application, meta.labels.get("controller-revision-hash"))
        # A pod that is in no gang yet counts towards the one that a rollout brings.
        return Member(application, owner if gang else None, SHORTHAND_GROUP, revision=revision)
    owner, revision = REPLICA_SETS.ref(controller), None
    stem, _, suffix = controller.name.rpartition("-")
    if owner and suffix == meta.labels.get("pod-template-hash"):
        owner, revision = Ref(DEPLOYMENTS, stem), _revision(DEPLOYMENTS.application(stem), suffix)
    if not (owner and gang):
        return Member(application, revision=revision)
    return Member(revision.owner if revision else application, owner, SHORTHAND_GROUP, revision=revision)


@lru_cache(maxsize=4096)
def _revision(owner: str, template_hash: str | None) -> Revision | None:
    return Revision(owner, template_hash) if template_hash else None


def _roles(count: int, template: Template, owner: Metadata) -> tuple[Role, ...]:
    """A cluster has thousands of these owners, so only the templates of gangs are kept."""
    marks = template.metadata
    marked = any(key in marks.annotations or key in marks.labels for key in _GANG_KEYS)
    gang = marked or (template.spec and template.spec.scheduling_group)
    return (Role(SHORTHAND_GROUP, count, template.group(owner.namespace)),) if gang else one_role(count)


@lru_cache(maxsize=256)
def one_role(count: int) -> tuple[Role, ...]:
    return (Role(SHORTHAND_GROUP, count),)
