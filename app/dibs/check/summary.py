"""The line that says which application and which gang a workload will be."""

from dibs.check.gangs import gangs_of
from dibs.check.namespaces import MANAGED
from dibs.check.templates import Template
from dibs_core.queues.tree import Queue
from dibs_core.records import GangSpec, Source, Workload
from dibs_core.words import listing
from dibs_shim.objects import names

_SOURCES = {
    Source.TASK_GROUPS: names.TASK_GROUPS,
    Source.MIN_MEMBER: names.MIN_MEMBER,
    Source.ALL: f"{names.MIN_MEMBER}: all",
    Source.POD_GROUP: "its pod group",
    Source.INFERRED: "dibs.gang.infer",
    Source.TOPOLOGY: "its topology, in which the other pods follow the first",
}
_UNITS = {"LeaderWorkerSet": "group", "CronJob": "Job", "ScheduledSparkApplication": "run"}


def summary(
    members: list[Template], workload: Workload | None, gangs: list[GangSpec], queue: Queue | None
) -> str:
    first = members[0]
    subject = listing(list(dict.fromkeys(map(_subject, members))))
    unit = "step" if first.site.step else _UNITS.get(first.item.at("kind").value)
    application = f"one application for each {unit}" if unit else "one application"
    parts = [f"application {first.name}" if first.name else application]
    if queue:
        parts.append(f"queue {queue.path}")
    if gangs:
        parts.append(f"{_sizes(gangs)}, by {_SOURCES[gangs[0].source]}")
    elif first.site.declared_later:
        parts.append("the gang that its operator declares")
    elif inferred := gangs_of(members, workload, infer=True):
        parts.append(f"no gang, but with the queue property dibs.gang.infer: enabled, {_sizes(inferred)}")
    else:
        faults = [workload and workload.problem, *(member.pod.problem for member in members)]
        parts.append("its gang is not known" if any(faults) else "no gang")
    condition = f", if its namespace is labelled {MANAGED}" * any(member.stray for member in members)
    return f"{subject}{condition}: {'; '.join(parts)}"


def _subject(member: Template) -> str:
    whole = f"{member.item.at('kind').value} {member.pod.name}"
    return f"template {member.site.step} of {whole}" if member.site.step else whole


def _sizes(gangs: list[GangSpec]) -> str:
    return ", then ".join(map(_size, gangs))


def _size(gang: GangSpec) -> str:
    groups = [f"{group.count:,} {group.name}" for group in gang.groups if group.count]
    named = gang.by_role or gang.source is Source.TASK_GROUPS
    return f"a gang of {gang.size:,}" + f" ({listing(groups)})" * named
