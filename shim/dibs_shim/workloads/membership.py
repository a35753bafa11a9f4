"""Which application a pod is in, and which objects have something to say about it."""

from functools import lru_cache
from typing import NamedTuple

from dibs_core.records import Revision, Role, Source
from dibs_shim.objects import annotations
from dibs_shim.objects.gangs import declares_gang
from dibs_shim.objects.models.base import Metadata, Owner
from dibs_shim.objects.models.pods import SchedulingGroup
from dibs_shim.objects.topology import Topology, asks_topology
from dibs_shim.workloads.readers import (
    argo,
    builtin,
    flink,
    jobset,
    kubeflow,
    leaderworkerset,
    podgroups,
    ray,
    volcano,
)
from dibs_shim.workloads.readers.interface import MemberReader, Ref
from dibs_shim.workloads.readers.podgroups import KueueGroup

PARENTS = (jobset.TRAIN_JOBS, ray.JOBS)
"""Owners of owners, which may have a deadline or a queue."""
POD_GROUPS = (podgroups.NATIVE, podgroups.PLUGINS, podgroups.VOLCANO)
KINDS = (
    *builtin.KINDS,
    jobset.JOB_SETS,
    leaderworkerset.SETS,
    *kubeflow.KINDS,
    ray.CLUSTERS,
    volcano.JOBS,
    *PARENTS,
    *POD_GROUPS,
)

_OPERATORS: tuple[MemberReader, ...] = (
    jobset.member,
    leaderworkerset.member,
    kubeflow.member,
    ray.member,
    flink.member,
)


class Ties(NamedTuple):
    """The same for all the pods of one controller."""

    owner: Ref | None = None
    job: Ref | None = None
    """Its controller, if that is a Job."""
    group: Ref | KueueGroup | None = None
    roles: tuple[Role, ...] | None = None
    controller: str | None = None
    replica: int = 0
    template_hash: str = ""
    priority: int = 0
    """Only where its group has one too."""


class Membership(NamedTuple):
    application: str
    role: str | None
    implied: Source | None
    """Where its gang comes from, if it declares none."""
    topology: Topology
    number: int | None
    ties: Ties
    revision: Revision | None
    origin: str
    """The id that its owners give it, if it has any."""


def membership(
    meta: Metadata, controller: Owner | None, native: SchedulingGroup | None, priority: int = 0
) -> Membership:
    group = podgroups.named(meta, native)
    for read in _OPERATORS:
        if member := read(meta, controller):
            origin = member.application
            break
    else:
        gang = bool(group) or declares_gang(meta.annotations) or asks_topology(meta.annotations)
        member = argo.member(meta, controller) or volcano.member(meta, controller)
        member = member or builtin.member(meta, controller, gang)
        origin = member.application
        if group:
            member = member._replace(application=podgroups.application(group))
    owner = member.owner
    implied = Source.POD_GROUP if group else Source.INFERRED if owner and owner.kind.inferable else None
    ties = Ties(
        owner,
        builtin.JOBS.ref(controller),
        group,
        member.roles,
        controller.uid if owner and controller else None,
        member.replica,
        member.revision.hash if owner and member.revision else "",
        priority if native else 0,
    )
    application = annotations.given_id(meta) or member.application
    origin = origin if controller else ""
    return Membership(
        application,
        member.role,
        implied,
        member.topology,
        member.number,
        _shared(ties),
        member.revision,
        origin,
    )


@lru_cache(maxsize=4096)
def _shared(ties: Ties) -> Ties:
    return ties
