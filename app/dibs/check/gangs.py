"""Which gangs an application has, and whether its templates agree with them."""

from typing import cast

from dibs.check.findings import Findings
from dibs.check.namespaces import Namespace
from dibs.check.templates import Template
from dibs_core.queues.match import matches, mismatch_message
from dibs_core.queues.policy import Mismatch, Policy
from dibs_core.queues.sources import gang_of
from dibs_core.records import GangSpec, GroupSpec, Source, Workload
from dibs_core.words import counted
from dibs_shim.objects import names
from dibs_shim.queuefile.source import Spot, quoted, suggestion
from dibs_shim.rules.templates import pod_template
from dibs_shim.workloads.manifests import workload_of
from dibs_shim.workloads.membership import Ties
from dibs_shim.workloads.readers.interface import Ref
from dibs_shim.workloads.readers.ray import SUBMITTER

_SCALED_BY_OTHERS = ("Deployment", "ReplicaSet", "StatefulSet")
"""Where these leave out `replicas`, an autoscaler may set it."""


def speaker(members: list[Template]) -> Template:
    """The one whose gang counts, if any has one."""
    return min(members, key=lambda member: member.pod.gang.source if member.pod.gang else len(Source))


def declared_at(members: list[Template]) -> Spot:
    return speaker(members).annotation(names.TASK_GROUPS, names.MIN_MEMBER)


def workload_for(members: list[Template], namespace: Namespace) -> Workload | None:
    own, ties = speaker(members).pod.gang, list(map(_ties, members))
    groups = (namespace.pod_groups.get(each.group) for each in ties if isinstance(each.group, Ref))
    owners = (member.owner for member in members)
    return workload_of(own.source if own else None, ties, *filter(None, (*owners, *groups)))


def gangs_of(members: list[Template], workload: Workload | None, infer: bool) -> list[GangSpec]:
    """One for each stage, in their order."""
    own = speaker(members).pod.gang
    later = [(role.name,) for role in (workload and workload.roles) or () if role.after]
    stages = (gang_of(own, workload, infer, present) for present in ((), *later))
    return list({gang.groups: gang for gang in stages if gang and gang.size}.values())


def check_gangs(
    members: list[Template],
    workload: Workload | None,
    gangs: list[GangSpec],
    policy: Policy,
    namespace: Namespace,
    findings: Findings,
) -> None:
    own, spot = speaker(members).pod.gang, declared_at(members)
    if own and workload and workload.problem and (own.source is not Source.INFERRED or policy.infer_gangs):
        if lacking := [ref for ref in named_groups(members) if ref not in namespace.pod_groups]:
            findings.warn(spot, f"these pods wait for {lacking[0]}, which is not in these files")
        # An exported pod has an owner that is not in the files.
        elif not any(member.pod.controller and not member.site.around for member in members):
            findings.error(spot, workload.problem.message)
    sound = [member for member in members if not member.pod.problem]
    for member in sound:
        _check_member(member, own, spot, policy.mismatch, findings)
    if len(sound) == len(members) and not (own and own.source is Source.TASK_GROUPS):
        for member in members:
            if (where := member.annotation(names.TASK_GROUP_NAME)) is not member.spot:
                findings.warn(where, f"no pod of this application in these files has {names.TASK_GROUPS}")
    for gang in gangs:
        for group in gang.groups:
            _check_count(members, gang, group, findings)


def named_groups(members: list[Template]) -> list[Ref]:
    named = (_ties(member).group for member in members)
    return [ref for ref in named if isinstance(ref, Ref)]


def _ties(member: Template) -> Ties:
    ties = cast(Ties | None, pod_template(member.pod).ties) or Ties()
    return Ties(member.owner and member.owner.ref, group=ties.group, priority=ties.priority)


def _check_member(
    member: Template, gang: GangSpec | None, declared: Spot, setting: Mismatch, findings: Findings
) -> None:
    pod = member.pod
    spot = member.annotation(names.TASK_GROUP_NAME, names.TASK_GROUPS, names.MIN_MEMBER)
    if gang and pod.gang and pod.gang.source <= Source.ALL and _declaration(pod.gang) != _declaration(gang):
        place = declared.note("").place
        which = "its oldest pod's" if pod.gang.source is gang.source else "that one"
        findings.warn(
            member.annotation(names.TASK_GROUPS, names.MIN_MEMBER),
            f"this application has another gang at {place}; only {which} counts",
        )
        gang = pod.gang
    if not (gang and gang.source is Source.TASK_GROUPS):
        return
    groups = {group.name: group for group in gang.groups}
    if pod.group is None:
        if pod.gang and pod.gang.source is Source.TASK_GROUPS:
            findings.warn(spot, f"these pods are in no group of their gang; add {names.TASK_GROUP_NAME}")
    elif pod.group not in groups:
        findings.warn(spot, f"the gang has no group {quoted(pod.group)}{suggestion(pod.group, groups)}")
    elif member.site.sized and setting is Mismatch.REJECT:
        group = groups[pod.group]
        if group.count and not matches(pod, group):
            findings.error(spot, mismatch_message(pod, group, setting))


def _declaration(gang: GangSpec) -> object:
    return gang.groups if gang.source is Source.TASK_GROUPS else (gang.source, gang.size)


def members_of(group: GroupSpec, gang: GangSpec, members: list[Template]) -> list[Template]:
    if gang.source is Source.TASK_GROUPS:
        return [member for member in members if member.pod.group == group.name]
    return [member for member in members if not gang.by_role or group.name in member.roles]


def _check_count(members: list[Template], gang: GangSpec, group: GroupSpec, findings: Findings) -> None:
    if gang.by_role and group.name == SUBMITTER:
        # KubeRay makes it, with or without a template.
        return
    own = members_of(group, gang, members)
    counts = [count for member in own if (count := count_of(member)) is not None]
    # An application with a name of its own may get members from other objects.
    if members[0].name or len(counts) < len(own) or sum(counts) >= group.count:
        return
    if own:
        cause = (
            "a single Pod, with no application id" if not own[0].site.around else "all that its owner runs"
        )
        shortfall = f"only {sum(counts)} would exist at once, which is {cause}"
    elif gang.by_role:
        shortfall = "their template is not for dibs"
    else:
        return
    findings.warn(
        declared_at(members),
        f"the gang has {counted(group.count, 'pod')} in group {quoted(group.name)}, but {shortfall}; "
        "it would start without the rest, and placeholders would hold their room",
    )


def count_of(member: Template) -> int | None:
    """How many of its pods exist at once, where that is known."""
    if not member.site.around:
        return 1
    kind, replicas = member.item.at("kind").value, member.site.around[-1].at("replicas").value
    if member.owner and not (kind in _SCALED_BY_OTHERS and replicas is None):
        return sum(role.count for role in member.owner.known.reading.roles or () if role.name in member.roles)
    return replicas if kind == "ReplicationController" and isinstance(replicas, int) else None
