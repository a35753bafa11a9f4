"""The queue tree, with what each queue uses and what waits in it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from dibs.web.pace import Steps
from dibs.web.views.amounts import CLUSTER, POOLS, amounts, is_claimed
from dibs.web.views.budgets import budget_view
from dibs.web.views.records import WITHIN, Amounts, QueueView, Standing
from dibs_core.equivalents import counted
from dibs_core.queues.quota import APPLICATIONS
from dibs_core.queues.tree import Queue
from dibs_core.records import Shape
from dibs_core.report.views import Views
from dibs_core.resources import POOL, Resources, Tally, by_plain_name, number
from dibs_core.words import natural
from dibs_shim.clock import clock


@dataclass(slots=True)
class Demand:
    """What waits in a queue and below it, and all else that takes a pass over the cluster."""

    resources: Tally = field(default_factory=Tally)
    applications: int = 0
    priority: int | None = None
    """The highest, as seen within the queue."""
    fair_share: dict[str, int] = field(default_factory=dict)
    blocked: dict[str, Standing] = field(default_factory=dict)
    """The resources of which its quotas keep work waiting."""
    unbacked: Tally = field(default_factory=Tally)
    uncharged: Tally = field(default_factory=Tally)
    """What it has on deleted nodes, under the names of the pools that they were in."""


Demands = defaultdict[Queue, Demand]


def demands(views: Views) -> Steps[Demands]:
    pods: Counter[tuple[Queue, Shape, int]] = Counter()
    apps: defaultdict[Queue, set[int]] = defaultdict(set)
    for leaf, arrival, pod in views.pending():
        pods[leaf, pod.shape, pod.priority] += 1
        apps[leaf].add(arrival)
        yield
    found: Demands = defaultdict(Demand)
    for (leaf, shape, priority), count in pods.items():
        size, waiting = shape.size * count, len(apps.pop(leaf, ()))
        for queue in leaf.lineage:
            demand = found[queue]
            demand.resources.add(size)
            demand.applications += waiting
            demand.priority = priority if demand.priority is None else max(demand.priority, priority)
            priority = queue.shown(priority)
        yield
    for queue, share in views.fair_shares():
        found[queue].fair_share = share
        yield
    yield from _note_blocked(views, found)
    yield from _note_unbacked(views, found)
    return found


def _note_blocked(views: Views, found: Demands) -> Steps[None]:
    for quotas in views.blocked():
        # A maximum of zero closes a pool on purpose, so it is to blame only where nothing else is.
        for account, name in [pair for pair in quotas if pair[0].limit[pair[1]]] or quotas:
            blocked = found[views.tree.by_path[account.path]].blocked
            blocked[name] = blocked.get(name, Standing.LIMITED) if account.holder else Standing.BLOCKED
        yield


def _note_unbacked(views: Views, found: Demands) -> Steps[None]:
    for leaf, charge, deleted in views.unbacked():
        in_pools = Resources({name: n for name, n in charge.pairs if deleted and POOL in name})
        for queue in leaf.lineage:
            found[queue].unbacked.add(charge)
            found[queue].uncharged.add(in_pools)
        yield


def children_of(queue: Queue) -> list[Queue]:
    return sorted(queue.children.values(), key=lambda child: natural(child.name))


def queues(views: Views, namespace: str | None = None) -> Steps[list[QueueView]]:
    """Parents before their children. With a namespace, only the queues in which it has applications."""
    waiting = yield from demands(views)
    wanted = {views.tree.root}
    for app in views.applications(namespace) if namespace else ():
        if app.queue:
            wanted.update(app.queue.lineage)
        yield
    found, stack = [], [views.tree.root]
    while stack:
        queue = stack.pop()
        found.append(queue_view(views, queue, waiting[queue]))
        stack += (child for child in reversed(children_of(queue)) if not namespace or child in wanted)
        yield
    return found


def quota_capacity(views: Views) -> Resources:
    """What all nodes offer, as quotas count it."""
    return counted(Resources(views.capacity()), views.tree.config.equivalents)


def _ceiling(queue: Queue, capacity: Resources) -> tuple[Amounts, dict[str, str]]:
    """With the source of each figure."""
    ceiling = amounts(capacity)
    source = dict.fromkeys(ceiling, CLUSTER)
    for above in reversed(queue.lineage):
        for name, most in amounts(above.account.limit, zeros=True).items():
            if most <= ceiling.setdefault(name, most if is_claimed(name) else 0):
                ceiling[name], source[name] = most, above.path
            source.setdefault(name, CLUSTER)
    for plain, parts in by_plain_name(capacity).items():
        in_no_pool = capacity[plain] - sum(capacity[part] for part in parts)
        by_pool = round(number(in_no_pool) + sum(ceiling[part] for part in parts), 6)
        if by_pool < ceiling[plain] and any(source[part] != CLUSTER for part in parts):
            ceiling[plain], source[plain] = by_pool, POOLS
        for part in parts:
            if ceiling[plain] < ceiling[part]:
                ceiling[part], source[part] = ceiling[plain], source[plain]
    return ceiling, source


def queue_view(views: Views, queue: Queue, demand: Demand) -> QueueView:
    ceiling, source = _ceiling(queue, quota_capacity(views))
    account, used = queue.account, Tally(queue.account.used)
    used.add(Resources(demand.uncharged))
    return QueueView(
        queue.path,
        leaf=queue.is_leaf,
        dynamic=queue.config is None,
        draining=queue.draining,
        order=queue.policy.order,
        used=amounts(used),
        pending=amounts(counted(Resources(demand.resources), queue.equivalents)),
        guaranteed=amounts(queue.guaranteed),
        max=amounts(account.limit, zeros=True),
        ceiling=ceiling,
        running=account.used.get(APPLICATIONS, 0),
        waiting=demand.applications,
        max_applications=account.limit.get(APPLICATIONS),
        ceiling_from=source,
        standing=_standing(queue, demand),
        budget=budget_view(views, queue.path, clock.now()),
        fair_share=amounts(demand.fair_share, zeros=True),
        unbacked=amounts(demand.unbacked),
        control=str(views.control_on(queue) or ""),
    )


def _standing(queue: Queue, demand: Demand) -> dict[str, list[Standing]]:
    used, limits = queue.account.used, dict(demand.blocked)
    for name, most in queue.account.limit.items():
        amount = used.get(name, 0)
        # A maximum of zero is worth a word only when something asks for more.
        if amount >= most and (amount or demand.resources.get(name)):
            full = Standing.OVER_MAXIMUM if amount > most else Standing.AT_MAXIMUM
            limits[name] = Standing.AT_APPLICATIONS if name == APPLICATIONS else full
    over = (name for name, least in queue.guaranteed.items() if used.get(name, 0) > least)
    found = {name: [Standing.OVER_GUARANTEE] for name in over}
    for name, standing in limits.items():
        found.setdefault(name, []).append(standing)
    return found


def attention(queue: QueueView) -> tuple[bool, int, int, int]:
    """The root first, then the leaves with most waiting, then what is at a limit, then the busy."""
    limits = (
        len(queue.standing)
        + bool(queue.control)
        + (queue.budget is not None and queue.budget.state != WITHIN)
    )
    return "." in queue.path, -queue.waiting * queue.leaf, -limits, -queue.running
