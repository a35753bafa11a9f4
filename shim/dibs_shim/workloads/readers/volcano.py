"""Volcano's own Job, whose roles are its tasks. Its PodGroup says how many of their pods are the gang."""

from msgspec import field

from dibs_core.records import Fate, Role
from dibs_shim.objects.annotations import generated_id
from dibs_shim.objects.gangs import MOST_GROUPS
from dibs_shim.objects.models.base import Metadata, Model, Owner
from dibs_shim.workloads.readers.interface import (
    Ending,
    Member,
    Path,
    Reading,
    Template,
    WorkloadKind,
    WorkloadObject,
)

_TASK = "volcano.sh/task-spec"


class _Task(Model):
    name: str = ""
    replicas: int = 0
    policies: tuple[Model, ...] | None = None
    template: Template = field(default_factory=Template)


class _Spec(Model):
    tasks: tuple[_Task, ...] = ()
    policies: tuple[Model, ...] | None = None


_ENDINGS = {"Completed": Ending(Fate.SUCCEEDED), "Failed": Ending(Fate.FAILED)}


class _State(Model):
    phase: str = ""


class _Status(Model):
    state: _State = field(default_factory=_State)


class _JobObject(WorkloadObject):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)

    def idle(self) -> bool:
        return self.status.state.phase in ("Completed", "Failed", "Terminated", "Aborted")

    def ending(self) -> Ending | None:
        return _ENDINGS.get(self.status.state.phase)

    def read(self) -> Reading:
        # A task with `dependsOn` is made once the others run, so all run together.
        tasks, namespace = self.spec.tasks[: MOST_GROUPS + 1], self.metadata.namespace
        roles = {
            task.name: Role(task.name, max(0, task.replicas), task.template.group(namespace))
            for task in tasks
        }
        # A policy may end the job at an eviction, or count that against `maxRetry`.
        at_risk = self.spec.policies or any(task.policies for task in tasks)
        return Reading(tuple(roles.values()), retries=0 if at_risk else None)

    def templates(self) -> dict[str, Path]:
        return {task.name: ("tasks", index, "template") for index, task in enumerate(self.spec.tasks)}


JOBS = WorkloadKind(
    "jobs", "/apis/batch.volcano.sh/v1alpha1", model=_JobObject, singular="Job", lockstep=True
)


def member(meta: Metadata, controller: Owner | None) -> Member | None:
    if not (controller and controller.api_version and (owner := JOBS.ref(controller))):
        return None
    role = meta.annotations.get(_TASK) or meta.labels.get(_TASK)
    return Member(generated_id(owner.name, owner.uid), owner, role)
