"""The training operator's jobs, and the MPI operator's own MPIJob."""

from msgspec import field

from dibs_core.records import Role
from dibs_shim.objects.annotations import generated_id
from dibs_shim.objects.gangs import MOST_GROUPS
from dibs_shim.objects.models.base import Metadata, Model, Owner
from dibs_shim.workloads.readers.builtin import JOBS
from dibs_shim.workloads.readers.interface import (
    Member,
    Path,
    Reading,
    Ref,
    RunObject,
    Template,
    WorkloadKind,
    deadline,
)

_PREFIX = "training.kubeflow.org/"
_NAME, _TYPE, _ROLE = (_PREFIX + key for key in ("job-name", "replica-type", "job-role"))
_SPECS = {
    "PyTorchJob": "pytorch",
    "TFJob": "tf",
    "MPIJob": "mpi",
    "JAXJob": "jax",
    "XGBoostJob": "xgb",
    "PaddleJob": "paddle",
}
"""How the field begins in which each kind has its roles."""


class _Replicas(Model):
    replicas: int = 1
    restart_policy: str = ""
    template: Template = field(default_factory=Template)


class _RunPolicy(Model):
    suspend: bool = False
    active_deadline_seconds: int | None = None
    backoff_limit: int | None = None


class _ElasticPolicy(Model):
    min_replicas: int | None = None


class _Spec(Model):
    pytorch_replica_specs: dict[str, _Replicas] | None = None
    tf_replica_specs: dict[str, _Replicas] | None = None
    mpi_replica_specs: dict[str, _Replicas] | None = None
    jax_replica_specs: dict[str, _Replicas] | None = None
    xgb_replica_specs: dict[str, _Replicas] | None = None
    paddle_replica_specs: dict[str, _Replicas] | None = None
    run_policy: _RunPolicy = field(default_factory=_RunPolicy)
    elastic_policy: _ElasticPolicy = field(default_factory=_ElasticPolicy)

    def roles(self) -> dict[str, _Replicas]:
        given = (getattr(self, f"{prefix}_replica_specs") for prefix in _SPECS.values())
        return next(filter(None, given), {})


class _JobObject(RunObject):
    kind: str = ""
    spec: _Spec = field(default_factory=_Spec)

    def idle(self) -> bool:
        return self.spec.run_policy.suspend or self.status.says("Succeeded", "Failed")

    def read(self) -> Reading:
        roles, least = {}, self.spec.elastic_policy.min_replicas
        for spelling, role in sorted(self.spec.roles().items())[: MOST_GROUPS + 1]:
            name = spelling.lower()
            count = min(role.replicas, least) if name == "worker" and least else role.replicas
            roles[name] = Role(name, max(0, count), role.template.group(self.metadata.namespace))
        seconds = self.spec.run_policy.active_deadline_seconds
        ends = deadline(self.status.start_time, seconds)
        started, retries = self.status.started, self._retries()
        return Reading(tuple(roles.values()), started=started, deadline=ends, retries=retries)

    def _retries(self) -> int | None:
        """A failed pod that is not made again fails the job."""
        default = "OnFailure" if self.kind == "PyTorchJob" else "Never"
        policies = {role.restart_policy or default for role in self.spec.roles().values()}
        return 0 if "Never" in policies else self.spec.run_policy.backoff_limit

    def templates(self) -> dict[str, Path]:
        specs = f"{_SPECS[self.kind]}ReplicaSpecs"
        return {role.lower(): (specs, role, "template") for role in self.spec.roles()}


class _MpiJobObject(_JobObject):
    def read(self) -> Reading:
        # The operator hands the deadline to the launcher's Job, and the workers may outlive that.
        # It fails a job one of whose workers is evicted.
        return super().read()._replace(deadline=None, retries=0)


def _kind(singular: str, version: str = "v1", model: type[_JobObject] = _JobObject) -> WorkloadKind:
    api = f"/apis/kubeflow.org/{version}"
    return WorkloadKind(
        f"{singular.lower()}s", api, model=model, singular=singular, inferable=True, lockstep=True
    )


_TRAINING = tuple(map(_kind, _SPECS))
_MPI_JOBS = _kind("MPIJob", "v2beta1", _MpiJobObject)
KINDS = (*_TRAINING, _MPI_JOBS)


def member(meta: Metadata, controller: Owner | None) -> Member | None:
    if controller is None:
        return None
    labels, name = meta.labels, ""
    if _MPI_JOBS.ref(controller) and not controller.api_version.endswith("/v1"):
        name = controller.name
    elif labels.get(_ROLE) == "launcher" and JOBS.ref(controller):
        name = labels.get(_NAME, "")
    if name:
        return Member(_MPI_JOBS.application(name), Ref(_MPI_JOBS, name), labels.get(_ROLE))
    for kind in _TRAINING:
        if owner := kind.ref(controller):
            role = labels.get(_TYPE) or labels.get(_ROLE, "")
            return Member(generated_id(owner.name, owner.uid), owner, role.lower())
    return None
