"""What the readers make of a manifest that no cluster has seen."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dibs_core.records import Source, Workload
from dibs_shim.objects import annotations
from dibs_shim.objects.kinds import Presence
from dibs_shim.workloads.describe import KnownOwner, describe
from dibs_shim.workloads.membership import KINDS, Ties
from dibs_shim.workloads.readers import ray
from dibs_shim.workloads.readers.interface import Path, Ref, WorkloadKind

_KINDS = {(kind.api_version, kind.singular): kind for kind in KINDS}
_WRAPPERS = {
    ("batch/v1", "CronJob"): (("batch/v1", "Job"), ("jobTemplate", "spec")),
    ("ray.io/v1", "RayJob"): (("ray.io/v1", "RayCluster"), ("rayClusterSpec",)),
    ("ray.io/v1", "RayService"): (("ray.io/v1", "RayCluster"), ("rayClusterConfig",)),
}
"""Kinds that make an object of another kind, with the place of its spec in theirs."""


class Declared(NamedTuple):
    """An owner or a PodGroup."""

    ref: Ref
    known: KnownOwner
    templates: Mapping[str, Path]
    """For each role, where in the manifest its pod template is."""
    parents: Mapping[tuple[WorkloadKind, str], KnownOwner]
    """The RayJob, if the manifest is one."""


def read_manifest(manifest: Mapping[str, Any], namespace: str) -> Declared | None:
    """None if no reader knows the kind. Raises `Misfit`."""
    given = (str(manifest.get("apiVersion")), str(manifest.get("kind")))
    key, path = _WRAPPERS.get(given, (given, ()))
    if not (kind := _KINDS.get(key)):
        return None
    spec = manifest.get("spec")
    for step in path:
        spec = spec.get(step) if isinstance(spec, Mapping) else None
    metadata = manifest.get("metadata") or {}
    obj = kind.model.from_data({"kind": kind.singular, "metadata": metadata, "spec": spec or {}})
    obj.metadata.namespace = obj.metadata.namespace or namespace
    reading = obj.read()
    reading = reading._replace(queue=reading.queue or annotations.foreign_queue(obj.metadata))
    templates = {role: ("spec", *path, *rest) for role, rest in obj.templates().items()}
    parent, parents = None, {}
    if _KINDS.get(given) is ray.JOBS:
        parent = Ref(ray.JOBS, obj.metadata.name)
        ray_job = ray.JOBS.model.from_data({"spec": manifest.get("spec") or {}})
        parents[ray.JOBS, parent.name] = KnownOwner("", 0, None, ray_job.read())
        templates |= {role: ("spec", *rest) for role, rest in ray_job.templates().items()}
    return Declared(Ref(kind, obj.metadata.name), KnownOwner("", 0, parent, reading), templates, parents)


def workload_of(source: Source | None, ties: Sequence[Ties], *declared: Declared) -> Workload | None:
    """What the core would hear, in a cluster that has these objects and every kind."""
    owners = {(each.ref.kind, each.ref.name): each.known for each in declared}
    for each in declared:
        owners |= each.parents
    return describe("", source, ties, _Files(owners))


class _Files(NamedTuple):
    owners: Mapping[tuple[WorkloadKind, str], KnownOwner]

    def find(self, ref: Ref) -> KnownOwner | None:
        return self.owners.get((ref.kind, ref.name))

    def presence(self, ref: Ref) -> Presence:
        return Presence.SERVED

    def expected(self, ref: Ref) -> bool:
        return False

    def just_made(self, owner: KnownOwner) -> bool:
        return False
