"""Puts templates together into applications, and checks each against its queue."""

from collections import defaultdict
from dataclasses import replace

from dibs.check.findings import Findings
from dibs.check.gangs import check_gangs, gangs_of, workload_for
from dibs.check.namespaces import Namespace, Namespaces
from dibs.check.quotas import check_quotas
from dibs.check.summary import summary
from dibs.check.templates import Template
from dibs.webhook.jobs import takes_rule
from dibs_core.config import Config
from dibs_core.queues.exposure import can_be_preempted
from dibs_core.queues.policy import Policy
from dibs_core.queues.tree import Queue, Tree
from dibs_core.records import Problem
from dibs_shim.objects import names
from dibs_shim.queuefile.source import Spot, quoted


def check_applications(
    templates: list[Template], config: Config | None, namespaces: Namespaces, findings: Findings
) -> None:
    tree = Tree(config) if config else None
    if tree:
        for namespace in namespaces.values():
            tree.set_namespace(namespace.spec)
    for (name, _, meant), members in by_application(templates).items():
        # What may never come to dibs is described, but has no mistakes.
        told = _check(members, tree, namespaces[name], findings if meant else Findings())
        findings.inform(members[0].item, told)


def by_application(templates: list[Template]) -> dict[tuple[str, object, bool], list[Template]]:
    applications: dict[tuple[str, object, bool], list[Template]] = defaultdict(list)
    for each in templates:
        applications[each.pod.namespace, each.name or (each.pod.uid, each.site.step), each.meant].append(each)
    return applications


def deadline_spots(member: Template, with_own: bool = True) -> list[Spot]:
    """The activeDeadlineSeconds of its owners, and of the pods themselves."""
    holders = [member.spot.at("spec")] * with_own + [*member.site.around, member.item.at("spec", "runPolicy")]
    spots = (holder.at("activeDeadlineSeconds") for holder in holders)
    return [spot for spot in spots if isinstance(spot.value, int | float)]


def _check(members: list[Template], tree: Tree | None, namespace: Namespace, findings: Findings) -> str:
    workload = workload_for(members, namespace)
    queue = _queue(members, workload.queue if workload else "", tree, namespace, findings) if tree else None
    policy = queue.policy if queue else Policy()
    gangs = gangs_of(members, workload, policy.infer_gangs)
    check_gangs(members, workload, gangs, policy, namespace, findings)
    check_quotas(members, workload, gangs, tree, queue, namespace, findings)
    if tree and queue:
        for member in members:
            _check_deadline(member, queue, findings)
            _check_retries(member, bool(gangs), tree, queue, namespace, findings)
    return summary(members, workload, gangs, queue)


def _queue(
    members: list[Template], fallback: str, tree: Tree, namespace: Namespace, findings: Findings
) -> Queue | None:
    first = members[0]
    pod = replace(first.pod, queue=first.pod.queue or fallback)
    path = tree.route(pod)
    if isinstance(path, Problem):
        if namespace.managed:
            findings.warn(first.spot, f"{path.message} The webhook makes its submitter the user.")
        elif first.annotation(names.USER_INFO) is first.spot:
            findings.error(first.spot, path.message)
        else:
            findings.warn(first.spot, f"{path.message} With --trust-user-annotation, it has another user.")
        return None
    for member in members:
        wanted = pod.queue if member is first else member.pod.queue
        asked = wanted.lower()
        if asked and path != asked and not path.endswith(f".{asked.replace('.', '_dot_')}"):
            cause = "the rules give them" if wanted == pod.queue else "their application is in"
            findings.warn(member.spot, f"these pods ask for queue {quoted(wanted)}, but {cause} {path}")
    queue = tree.open(path)
    tree.annotate(queue, namespace.spec.name)
    return queue


def _check_retries(
    member: Template, gang: bool, tree: Tree, queue: Queue, namespace: Namespace, findings: Findings
) -> None:
    reading = member.owner and member.owner.known.reading
    if not (reading and reading.fragility and (gang or reading.retries is not None)):
        return
    mended = namespace.managed and any(takes_rule(spec.value) for spec in member.site.around[-1:])
    if not mended and can_be_preempted(tree, queue):
        whom = "the gang" if gang else "the Job"
        findings.warn(member.item.at("spec"), f"{whom} can be preempted in {queue.path}. {reading.fragility}")


def _check_deadline(member: Template, queue: Queue, findings: Findings) -> None:
    most = queue.policy.runtime_max
    given = deadline_spots(member)
    if (
        most
        and member.pod.finite
        and given
        and (spot := min(given, key=lambda spot: spot.value)).value > most
    ):
        findings.warn(spot, f"dibs.runtime.max of {queue.path} stops these pods sooner, after {most} s")
