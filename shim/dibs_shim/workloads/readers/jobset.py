"""A JobSet, whose roles are its replicated Jobs, and the TrainJob that may own it."""

from msgspec import field

from dibs_core.records import Role
from dibs_shim.objects import names
from dibs_shim.objects.annotations import generated_id
from dibs_shim.objects.gangs import MOST_GROUPS
from dibs_shim.objects.models.base import Metadata, Model, Owner
from dibs_shim.workloads.readers.builtin import JobSpec
from dibs_shim.workloads.readers.interface import (
    Member,
    Path,
    Reading,
    Ref,
    RunObject,
    RunStatus,
    TemplateMetadata,
    WorkloadKind,
    deadline,
)

_ROLE = "jobset.sigs.k8s.io/replicatedjob-name"
_INDEX = "jobset.sigs.k8s.io/job-index"
_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
"""Gives each Job a domain to itself, by constraints that are that Job's own. So each is a role."""


class _JobTemplate(Model):
    metadata: TemplateMetadata = field(default_factory=TemplateMetadata)
    spec: JobSpec = field(default_factory=JobSpec)


class _Dependency(Model):
    name: str = ""
    status: str = ""


class _ReplicatedJob(Model):
    name: str = ""
    replicas: int = 1
    template: _JobTemplate = field(default_factory=_JobTemplate)
    depends_on: tuple[_Dependency, ...] = ()


class _FailurePolicy(Model):
    max_restarts: int = 0
    rules: tuple[Model, ...] = ()


class _Spec(Model):
    replicated_jobs: tuple[_ReplicatedJob, ...] = ()
    failure_policy: _FailurePolicy | None = None
    suspend: bool = False


class _JobsStatus(Model):
    name: str = ""
    succeeded: int = 0


class _Status(RunStatus):
    replicated_jobs_status: tuple[_JobsStatus, ...] | None = None


class _JobSetObject(RunObject):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)

    def idle(self) -> bool:
        return self.spec.suspend or self.status.says("Completed", "Failed")

    def read(self) -> Reading:
        roles: dict[str, Role] = {}
        own: dict[str, list[str]] = {}
        before: dict[str, set[str]] = {}
        for job in self.spec.replicated_jobs:
            if max(len(roles), len(own)) > MOST_GROUPS:
                break
            # A role can depend only on earlier ones. What has ended before them has ended before it.
            earlier = [each for each in job.depends_on if each.name in own]
            after = {name for each in earlier for name in before[each.name]}
            after |= {name for each in earlier if each.status == "Complete" for name in own[each.name]}
            spec, counts = job.template.spec, self._roles_of(job)
            template = spec.template.group(self.metadata.namespace)
            for name, count in counts.items():
                roles[name] = Role(name, count * spec.at_once(), template, tuple(sorted(after)))
            own[job.name], before[job.name] = list(counts), after
        # Without restarts, one failed Job ends the set.
        policy = self.spec.failure_policy
        jobs = () if policy and (policy.max_restarts or policy.rules) else self.spec.replicated_jobs
        fragility = next(filter(None, (job.template.spec.fragility() for job in jobs)), "")
        return Reading(tuple(roles.values()), finished=self._finished(), restarts=1, fragility=fragility)

    def _finished(self) -> int:
        """A Job that meets its `successPolicy` deletes its other pods, and does not want them back."""
        jobs = {each.name: max(0, each.succeeded) for each in self.status.replicated_jobs_status or ()}
        return sum(jobs.get(job.name, 0) * job.template.spec.at_once() for job in self.spec.replicated_jobs)

    def templates(self) -> dict[str, Path]:
        return {
            role: ("replicatedJobs", index, "template", "spec", "template")
            for index, job in enumerate(self.spec.replicated_jobs)
            for role in self._roles_of(job)
        }

    def _roles_of(self, job: _ReplicatedJob) -> dict[str, int]:
        """Each with its number of Jobs."""
        holders = (self.metadata, job.template.metadata, job.template.spec.template.metadata)
        if any(_EXCLUSIVE in holder.annotations for holder in holders):
            return {f"{job.name}-{index}": 1 for index in range(min(job.replicas, MOST_GROUPS + 1))}
        return {job.name: max(0, job.replicas)}


class _TrainJobSpec(Model):
    suspend: bool = False
    active_deadline_seconds: int | None = None


class _TrainJobObject(RunObject):
    spec: _TrainJobSpec = field(default_factory=_TrainJobSpec)

    def idle(self) -> bool:
        return self.spec.suspend or self.status.says("Complete", "Failed", "Suspended")

    def read(self) -> Reading:
        resumes = (
            each.last_transition_time for each in self.status.conditions or () if each.type == "Suspended"
        )
        start = next(resumes, None) or self.metadata.creation_timestamp
        return Reading(deadline=deadline(start, self.spec.active_deadline_seconds or None))


JOB_SETS = WorkloadKind(
    "jobsets",
    "/apis/jobset.x-k8s.io/v1alpha2",
    model=_JobSetObject,
    singular="JobSet",
    inferable=True,
    lockstep=True,
)
TRAIN_JOBS = WorkloadKind(
    "trainjobs", "/apis/trainer.kubeflow.org/v1alpha1", model=_TrainJobObject, singular="TrainJob"
)


def member(meta: Metadata, _: Owner | None) -> Member | None:
    if not (name := meta.labels.get(names.JOBSET_NAME)):
        return None
    uid, role = meta.labels.get(names.JOBSET_UID, ""), meta.labels.get(_ROLE)
    if _EXCLUSIVE in meta.annotations:
        role = f"{role}-{meta.labels.get(_INDEX)}"
    return Member(generated_id(name, uid), Ref(JOB_SETS, name, uid), role)
