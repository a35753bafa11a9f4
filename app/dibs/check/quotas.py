"""Whether an application's pods and gangs could ever start, within their quotas."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from dibs.check.admission import check_admission
from dibs.check.devices import CLAIM, TEMPLATE
from dibs.check.findings import Findings
from dibs.check.gangs import declared_at, members_of
from dibs.check.namespaces import Namespace
from dibs.check.pools import open_pools
from dibs.check.templates import Template
from dibs_core.config import Config
from dibs_core.equivalents import counted
from dibs_core.queues.policy import Mismatch
from dibs_core.queues.quota import Account
from dibs_core.queues.tree import Queue, Tree
from dibs_core.records import GangSpec, Shape, Source, Workload
from dibs_core.resources import NOTHING, PODS, POOL, Resources, describe, is_extended, with_pool
from dibs_shim.queuefile.source import Spot
from dibs_shim.rules.traits import traits_of


class _Part(NamedTuple):
    """Pods that are alike."""

    shape: Shape
    pods: int
    members: tuple[Template, ...] = ()


def check_quotas(
    members: list[Template],
    workload: Workload | None,
    gangs: list[GangSpec],
    tree: Tree | None,
    queue: Queue | None,
    namespace: Namespace,
    findings: Findings,
) -> None:
    demands: list[tuple[str, list[_Part], Spot]] = []
    spot = declared_at(members)
    for gang in gangs:
        parts = list(_parts(gang, members, queue.policy.mismatch if queue else Mismatch.REJECT))
        total = sum((part.shape.size * part.pods for part in parts), NOTHING)
        check_admission([part.shape.size for part in parts], total, spot, namespace.bounds, findings)
        demands.append(("the gang", parts, spot))
        if workload and gang.source is Source.POD_GROUP:
            demands.append(
                ("its PodGroup's minResources", [_Part(Shape.of(workload.min_resources), 1)], spot)
            )
    demands += [
        ("the pod", [_Part(member.pod.shape, 1, (member,))], member.spot.at("spec")) for member in members
    ]
    if not (tree and queue):
        return
    # Under the webhook the user is whoever submits it, so no user's limit is known to apply.
    accounts = [
        a for a in tree.accounts(queue, members[0].pod.user).limited if not (a.holder and namespace.managed)
    ]
    for what, parts, spot in demands:
        if not _fits(what, list(_with_devices(parts, namespace)), spot, tree.config, accounts, findings):
            return


def _parts(gang: GangSpec, members: list[Template], setting: Mismatch) -> Iterator[_Part]:
    for group in filter(lambda group: group.count, gang.groups):
        own = [member for member in members_of(group, gang, members) if member.site.sized]
        sizes, selectors = {each.pod.shape.size for each in own}, {each.pod.shape.selector for each in own}
        adjusts = gang.source is not Source.TASK_GROUPS or (len(sizes) == 1 and setting is Mismatch.ADJUST)
        size = _least(sizes) if sizes and adjusts else group.shape.size
        shape = Shape.of(size, selectors.pop() if len(selectors) == 1 else None)
        yield _Part(shape, group.count, tuple(own))


def _least(sizes: Collection[Resources]) -> Resources:
    """Pods of any of these sizes may make up a group."""
    return Resources({name: min(size.get(name, 0) for size in sizes) for name in next(iter(sizes), ())})


def _with_devices(parts: list[_Part], namespace: Namespace) -> Iterator[_Part]:
    """A claim that pods share is charged once, like one more pod."""
    shared: dict[str, Shape] = {}
    for part in parts:
        own = []
        for member in part.members:
            charge = NOTHING
            for use in traits_of(member.pod.traits).devices:
                kind, key = (TEMPLATE, use.template) if use.template else (CLAIM, use.claim)
                devices = namespace.devices.get((kind, key.partition("/")[2]), NOTHING)
                if use.template:
                    charge += devices
                elif devices:
                    shared[key] = Shape.of(devices, part.shape.selector)
            own.append(charge)
        yield _Part(Shape.of(part.shape.size + _least(own), part.shape.selector), part.pods)
    yield from (_Part(shape, 1) for shape in shared.values())


def _fits(
    what: str, parts: list[_Part], spot: Spot, config: Config, accounts: list[Account], findings: Findings
) -> bool:
    parts = [
        p._replace(shape=Shape.of(counted(p.shape.size, config.equivalents), p.shape.selector)) for p in parts
    ]
    # A total without pods is a PodGroup's, which says nothing of pools.
    pooled = any(account.in_pools for account in accounts) and any(PODS in part.shape.size for part in parts)
    options = [(part, open_pools(config, part.shape) if pooled else [""]) for part in parts]
    sure = (with_pool(part.shape.size * part.pods, "" if pools[1:] else pools[0]) for part, pools in options)
    if refusal := _refusal(sum(sure, NOTHING), accounts):
        findings.error(spot, f"{what} {refusal}")
        return False
    for part, pools in options:
        if not (named := list(filter(None, pools))) or _fits_pools(part, named, accounts):
            continue
        refusal = _refusal(with_pool(part.shape.size * part.pods, named[0]), accounts)
        text = f"{what} fits in none of the pools {', '.join(named)}: in {named[0]} it {refusal}"
        if "" in pools:
            findings.warn(spot, f"{text}. It can run only on nodes that are in no pool")
        else:
            findings.error(spot, text)
        return False
    return True


def _fits_pools(part: _Part, pools: list[str], accounts: list[Account]) -> bool:
    """Pods that ask for a GPU or the like stay in one pool. Others may spread over several."""
    size = part.shape.size
    room = [
        min(
            (
                account.limit[name + POOL + pool] // amount
                for account in accounts
                for name, amount in size.pairs
                if name + POOL + pool in account.limit
            ),
            default=part.pods,
        )
        for pool in pools
    ]
    return (max(room) if any(map(is_extended, size)) else sum(room)) >= part.pods


def _refusal(charge: Resources, accounts: list[Account]) -> str:
    for account in accounts:
        if over := account.excess(charge, {}):
            needs, allows = ({name: amounts[name] for name in over} for amounts in (charge, account.limit))
            return f"needs {describe(needs)}, but {account} allows {describe(allows)}"
    return ""
