"""A JobSet, whose roles are its replicated Jobs, and the TrainJob that may own it."""

from pydantic import Field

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
    RunStatus,
    WorkloadKind,
    WorkloadObject,
    deadline,
)

_ROLE = "jobset.sigs.k8s.io/replicatedjob-name"


class _JobTemplate(Model):
    spec: JobSpec = Field(default_factory=JobSpec)


class _Dependency(Model):
    name: str = ""
    status: str = ""


class _ReplicatedJob(Model):
    name: str = ""
    replicas: int = 1
    template: _JobTemplate = Field(default_factory=_JobTemplate)
    depends_on: tuple[_Dependency, ...] = ()


class _Spec(Model):
    replicated_jobs: tuple[_ReplicatedJob, ...] = ()
    failure_policy: Model | None = None
    suspend: bool = False


class _JobSetObject(WorkloadObject):
    spec: _Spec = Field(default_factory=_Spec)
    status: RunStatus = Field(default_factory=RunStatus)

    def idle(self) -> bool:
        return self.spec.suspend or self.status.says("Completed", "Failed")

    def read(self) -> Reading:
        roles: dict[str, Role] = {}
        for job in self.spec.replicated_jobs[: MOST_GROUPS + 1]:
            # A role can depend only on earlier ones. What has ended before them has ended before it.
            earlier = [each for each in job.depends_on if each.name in roles]
            after = {name for each in earlier for name in roles[each.name].after}
            after |= {each.name for each in earlier if each.status == "Complete"}
            spec = job.template.spec
            template = spec.template.group(self.metadata.namespace)
            count = max(0, job.replicas) * spec.at_once()
            roles[job.name] = Role(job.name, count, template, tuple(sorted(after)))
        # Without a policy, one failed Job ends the set.
        jobs = self.spec.replicated_jobs if self.spec.failure_policy is None else ()
        fragility = next(filter(None, (job.template.spec.fragility() for job in jobs)), "")
        return Reading(tuple(roles.values()), keeps_place=True, fragility=fragility)

    def templates(self) -> dict[str, Path]:
        jobs = enumerate(self.spec.replicated_jobs)
        return {job.name: ("replicatedJobs", index, "template", "spec", "template") for index, job in jobs}


class _TrainJobSpec(Model):
    suspend: bool = False
    active_deadline_seconds: int | None = None


class _TrainJobObject(WorkloadObject):
    spec: _TrainJobSpec = Field(default_factory=_TrainJobSpec)
    status: RunStatus = Field(default_factory=RunStatus)

    def idle(self) -> bool:
        return self.spec.suspend or self.status.says("Complete", "Failed", "Suspended")

    def read(self) -> Reading:
        resumes = (
            each.last_transition_time for each in self.status.conditions or () if each.type == "Suspended"
        )
        start = next(resumes, None) or self.metadata.creation_timestamp
        return Reading(deadline=deadline(start, self.spec.active_deadline_seconds or None))


JOB_SETS = WorkloadKind(
    "jobsets", "/apis/jobset.x-k8s.io/v1alpha2", model=_JobSetObject, singular="JobSet", inferable=True
)
TRAIN_JOBS = WorkloadKind(
    "trainjobs", "/apis/trainer.kubeflow.org/v1alpha1", model=_TrainJobObject, singular="TrainJob"
)


def member(meta: Metadata, _: Owner | None) -> Member | None:
    if not (name := meta.labels.get(names.JOBSET_NAME)):
        return None
    uid = meta.labels.get(names.JOBSET_UID, "")
    return Member(generated_id(name, uid), Ref(JOB_SETS, name, uid), meta.labels.get(_ROLE))
