"""Puts together the one thing that the core hears of an application's owners and PodGroups."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from dibs_core.records import Problem, Reason, Role, Source, Workload
from dibs_core.resources import NOTHING, Resources, Tally
from dibs_shim.objects import names
from dibs_shim.objects.gangs import MOST_GROUPS, MOST_MEMBERS, SHORTHAND_GROUP
from dibs_shim.objects.kinds import Presence
from dibs_shim.workloads.membership import Ties
from dibs_shim.workloads.readers import builtin, ray
from dibs_shim.workloads.readers.interface import Reading, Ref
from dibs_shim.workloads.readers.podgroups import KueueGroup

_USE_A_NUMBER = f"Set {names.MIN_MEMBER} to a number."


class KnownOwner(NamedTuple):
    """All that dibs remembers of an owner or a PodGroup."""

    uid: str
    created: float
    parent: Ref | None
    reading: Reading


class Knowledge(Protocol):
    def find(self, ref: Ref) -> KnownOwner | None: ...

    def presence(self, ref: Ref) -> Presence: ...

    def expected(self, ref: Ref) -> bool:
        """Whether an owner that is not found may only be late: separate watches have no order."""

    def just_made(self, owner: KnownOwner) -> bool:
        """Whether the rest of the file that it came in may have yet to be applied."""


def newest_template(ties: Sequence[Ties], known: Knowledge) -> str | None:
    """For `Workload.newest`. ReplicaSets are looked at only while there are pods of several."""
    ref, hashes = ties[0].owner, {each.template_hash for each in ties}
    if ref is None or "" in hashes or any(each.owner != ref for each in ties):
        return None
    owner = known.find(ref)
    if owner is None or owner.reading.newest is not None or ref.kind is not builtin.DEPLOYMENTS:
        return owner.reading.newest if owner else None
    if len(hashes) == 1:
        return None
    sets = {each: known.find(Ref(builtin.REPLICA_SETS, f"{ref.name}-{each}")) for each in hashes}
    return max(((found.reading.rollout, each) for each, found in sets.items() if found), default=(0, None))[1]


def describe(
    application: str, source: Source | None, ties: Sequence[Ties], known: Knowledge, newest: str | None = None
) -> Workload | None:
    """`source` is the first of its pods' gangs. None if there is nothing to say."""
    chains = {each.controller: list(_chain(each, known)) for each in ties}
    readings, retries = [owner.reading for chain in chains.values() for owner in chain], _retries(ties, known)
    place = _submitters_place(ties, chains)
    interdependent = _interdependent(ties)
    marked = any(each.queue or each.deadline for each in readings)
    told = newest or retries or interdependent or place or marked
    if source is None and not told:
        return None
    owners = {each.owner: each.owner and known.find(each.owner) for each in ties}
    found = [owner for owner in owners.values() if owner]
    groups = {each.group: _group(each.group, known) for each in ties if each.group}
    queues = [reading.queue for reading in groups.values() if reading]
    queues += [reading.queue for reading in readings]
    ends = {uid: {owner.reading.deadline or 0 for owner in chain} - {0} for uid, chain in chains.items()}
    named = next(iter(groups)) if source is Source.POD_GROUP and groups else next(filter(None, owners), None)
    workload = Workload(
        str(named or f"application {application}"),
        queue=next(filter(None, queues), ""),
        deadlines={uid: min(times) for uid, times in ends.items() if times},
        fragility=_fragility(ties, found, known),
        retries=retries,
        interdependent=interdependent,
        newest=newest,
        ordered=bool(newest) and any(ref and ref.kind is builtin.STATEFUL_SETS for ref in owners),
    )
    if source is None:
        return replace(workload, created=place)
    roles, kinds = _roles(ties, owners), [ref.kind for ref in owners if ref]
    counted = sum(role.count for role in roles or ())
    replaced = all(owner.reading.replaces for owner in found)
    workload = replace(
        workload,
        roles=None if source is Source.TASK_GROUPS else roles,
        started=place or min(filter(None, (owner.reading.started for owner in found)), default=None),
        topology=next((reading.topology for reading in groups.values() if reading and reading.topology), ""),
        indivisible=any(reading and reading.indivisible for reading in groups.values()),
        lockstep=all(kind.lockstep for kind in kinds) if kinds else bool(groups),
        wanted=max(0, counted - sum(owner.reading.finished for owner in found)) if replaced else 0,
        spent=sum(owner.reading.spent for owner in found),
        remaining=any(owner.reading.remaining for owner in found),
        inferable=all(owner and owner.kind.inferable for owner in owners),
        created=min(
            (owner.created for owner in found if owner.reading.restarts > ties[0].replica), default=None
        ),
    )
    if source < Source.ALL:
        return _within_limits(workload, source)
    workload = _within_limits(_with_groups(workload, source, groups, known, found), source)
    workload = _with_priorities(workload, ties, groups)
    missing = [ref for ref, owner in owners.items() if ref and not owner]
    if ray_job := _ray_job(owners):
        if parent := known.find(ray_job):
            workload = _with_submitter(workload, parent, known.find(Ref(builtin.JOBS, ray_job.name)))
        else:
            missing.append(ray_job)
    if late := next(filter(known.expected, missing), None):
        message = f"dibs has yet to see {late}, which says what runs with this pod."
        return _with_problem(workload, Reason.WAITING_FOR_MEMBERS, message)
    if source is Source.ALL and workload.roles is None and workload.min_member is None:
        return _with_problem(workload, Reason.WAITING_FOR_MEMBERS, _uncounted(owners, known))
    return workload


def speaker(owner: Ref, known: Knowledge) -> Ref | None:
    """The object whose end is that of the owner's pods. None if the owner is unknown."""
    found = known.find(owner)
    return found and (_ray_job({owner: found}) or owner)


def _ray_job(owners: dict[Ref | None, KnownOwner | None]) -> Ref | None:
    """The one whose cluster the application is."""
    (ref, owner), *others = owners.items()
    return owner.parent if ref and owner and ref.kind is ray.CLUSTERS and not others else None


def _with_submitter(workload: Workload, ray_job: KnownOwner, job: KnownOwner | None) -> Workload:
    """Nothing in a submitter's pod names its cluster, so it is an application of its own.

    The cluster's gang holds room for it until its Job has made it. It then has its RayJob's place in line.
    """
    roles, least = workload.roles, workload.min_member
    if not (roles and ray_job.reading.roles) or any(role.name == ray.SUBMITTER for role in roles):
        return workload
    (submitter,) = ray_job.reading.roles
    if job and job.reading.started:
        submitter = replace(submitter, count=0)
    if least is not None:
        if least < sum(role.count for role in roles):
            return workload
        least += submitter.count
    return replace(workload, roles=(*roles, submitter), min_member=least)


def _submitters_place(ties: Sequence[Ties], chains: dict[str | None, list[KnownOwner]]) -> float | None:
    match chains[ties[0].controller] if ties[0].job else ():
        case [KnownOwner(parent=Ref(kind=ray.JOBS)), ray_job]:
            return ray_job.created
    return None


def _with_priorities(
    workload: Workload, ties: Sequence[Ties], groups: dict[Ref | KueueGroup, Reading | None]
) -> Workload:
    """As in kube-scheduler. Only a pod's class is checked against quotas, so a group cannot lend its own."""
    for each in ties:
        reading = groups[each.group] if each.group else None
        if reading and reading.priority not in (0, each.priority):
            message = (
                f"The {each.group} has priority {reading.priority}, but one of its pods has {each.priority}. "
                "Give the pods the priorityClassName of the group."
            )
            return _with_problem(workload, Reason.INVALID_TASK_GROUPS, message)
    return workload


def _chain(ties: Ties, known: Knowledge) -> Iterable[KnownOwner]:
    """The objects above a pod, nearest first."""
    for ref in dict.fromkeys((ties.job, ties.owner)):
        if owner := ref and known.find(ref):
            yield owner
            if parent := owner.parent and known.find(owner.parent):
                yield parent


def _fragility(ties: Sequence[Ties], owners: list[KnownOwner], known: Knowledge) -> str:
    """A Job knows better than the owner that made it, since a webhook may have added to it."""
    jobs = [job for each in ties if (job := each.job and known.find(each.job))]
    speakers = jobs if len(jobs) == len(ties) else owners
    return next(filter(None, (each.reading.fragility for each in speakers)), "")


def _retries(ties: Sequence[Ties], known: Knowledge) -> dict[str | None, int]:
    retries = {}
    for each in ties:
        ref = each.job or each.owner
        owner = ref and known.find(ref)
        if owner and owner.reading.retries is not None:
            retries[each.controller] = owner.reading.retries
    return retries


def _interdependent(ties: Sequence[Ties]) -> frozenset[str | None]:
    """Their pods are of no use apart, even where they are no gang."""
    operated = (each for each in ties if each.owner and each.owner.kind.lockstep and not each.job)
    return frozenset(each.controller for each in operated)


def _group(group: Ref | KueueGroup, known: Knowledge) -> Reading | None:
    if isinstance(group, KueueGroup):
        return group.read()
    return owner.reading if (owner := known.find(group)) else None


def _roles(ties: Sequence[Ties], owners: dict[Ref | None, KnownOwner | None]) -> tuple[Role, ...] | None:
    found = [owner.reading.roles or () for owner in owners.values() if owner]
    if len(owners) > 1:
        # Several Jobs or StatefulSets can share an id or a PodGroup. Other owners' roles do not add up.
        plain = all(ref and owner and ref.kind in builtin.KINDS for ref, owner in owners.items())
        return builtin.one_role(sum(role.count for roles in found for role in roles)) if plain else None
    if counted := ties[-1].roles:
        templates = {role.name: role.template for roles in found for role in roles}
        return tuple(replace(role, template=templates.get(role.name)) for role in counted)
    return found[0] if found else None


def _with_groups(
    workload: Workload,
    source: Source,
    groups: dict[Ref | KueueGroup, Reading | None],
    known: Knowledge,
    owners: list[KnownOwner],
) -> Workload:
    if source is Source.ALL and workload.roles is not None:
        return workload
    readings = []
    for group, reading in groups.items():
        if reading and reading.fault:
            message = f"The {group} is invalid: {reading.fault}."
            return _with_problem(workload, Reason.INVALID_TASK_GROUPS, message)
        if reading:
            readings.append(reading)
        elif isinstance(group, Ref) and not (presence := known.presence(group)).lacking:
            message = (
                f"The pod names {group}, which does not exist. Create it, or take its name off the pod."
                if presence is Presence.SERVED
                else f"The pod names {group}, and {group.kind.title} {presence.value}."
            )
            return _with_problem(workload, Reason.WAITING_FOR_MEMBERS, message)
    if not readings:
        return workload
    least, total = sum(reading.min_member or 0 for reading in readings), Tally()
    for reading in readings:
        total.add(reading.min_resources)
    workload = replace(workload, min_member=least, min_resources=Resources(total))
    roles = workload.roles
    if roles is None or least <= sum(role.count for role in roles):
        return workload
    if roles[:1] and roles[0].name == SHORTHAND_GROUP and any(map(known.just_made, owners)):
        # The other members may be those of another Job.
        return replace(workload, roles=None)
    # The total covers pods that are not among these, and that may be running already.
    return replace(workload, min_resources=NOTHING)


def _within_limits(workload: Workload, source: Source) -> Workload:
    roles, size = workload.roles or (), sum(role.count for role in workload.roles or ())
    excess = ""
    if len(roles) > MOST_GROUPS:
        excess = f"has more than {MOST_GROUPS} roles, which is the limit for a gang"
    elif size > MOST_MEMBERS:
        excess = f"runs {size:,} pods at once, and the limit for a gang is {MOST_MEMBERS:,}"
    if excess:
        workload = replace(workload, roles=None)
    if (least := workload.min_member) is not None:
        excess = ""
        if least > MOST_MEMBERS:
            excess = f"has {least:,} members, and the limit for a gang is {MOST_MEMBERS:,}"
            workload = replace(workload, min_member=None)
    if excess and source >= Source.ALL:
        return _with_problem(workload, Reason.INVALID_TASK_GROUPS, f"The {workload.name} {excess}.")
    return workload


def _uncounted(owners: dict[Ref | None, KnownOwner | None], known: Knowledge) -> str:
    missing = next((ref for ref, owner in owners.items() if ref and not owner), None)
    if missing and (presence := known.presence(missing)).lacking:
        cause = f"{missing.kind.title} {presence.value}"
    elif missing:
        cause = f"{missing} does not exist, or runs nothing"
    elif len(owners) > 1:
        cause = "the application's pods have different owners"
    else:
        cause = "the pod has no owner of a kind that says"
    return f"{names.MIN_MEMBER} is all, and dibs cannot tell how many that is: {cause}. {_USE_A_NUMBER}"


def _with_problem(workload: Workload, reason: Reason, message: str) -> Workload:
    """The first one stays."""
    return workload if workload.problem else replace(workload, problem=Problem(reason, message))
