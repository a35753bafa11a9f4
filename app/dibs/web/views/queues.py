"""The queue tree, with what each queue uses and what waits in it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from dibs.web.pace import Steps
from dibs.web.views.amounts import CLUSTER, amounts, is_claimed
from dibs.web.views.budgets import budget_view
from dibs.web.views.records import WITHIN, QueueView
from dibs_core.equivalents import counted
from dibs_core.queues.quota import APPLICATIONS
from dibs_core.queues.tree import Queue
from dibs_core.records import Shape
from dibs_core.report.views import Views
from dibs_core.resources import Resources, Tally
from dibs_shim.clock import clock


@dataclass(slots=True)
class Demand:
    """What waits in a queue and below it."""

    resources: Tally = field(default_factory=Tally)
    applications: int = 0
    priority: int | None = None
    """The highest, as seen within the queue."""
    fair_share: dict[str, int] = field(default_factory=dict)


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
    return found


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
        children = (child for child in queue.children.values() if not namespace or child in wanted)
        stack += sorted(children, key=lambda child: child.name, reverse=True)
        yield
    return found


def quota_capacity(views: Views) -> Resources:
    """What all nodes offer, as quotas count it."""
    return counted(Resources(views.capacity()), views.tree.config.equivalents)


def queue_view(views: Views, queue: Queue, demand: Demand) -> QueueView:
    ceiling = amounts(quota_capacity(views))
    source = dict.fromkeys(ceiling, CLUSTER)
    for above in reversed(queue.lineage):
        for name, most in amounts(above.account.limit, zeros=True).items():
            if most <= ceiling.setdefault(name, most if is_claimed(name) else 0):
                ceiling[name], source[name] = most, above.path
            source.setdefault(name, CLUSTER)
    account = queue.account
    return QueueView(
        queue.path,
        leaf=queue.is_leaf,
        dynamic=queue.config is None,
        draining=queue.draining,
        order=queue.policy.order,
        used=amounts(account.used),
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
    )


def _standing(queue: Queue, demand: Demand) -> dict[str, list[str]]:
    used = queue.account.used
    found = {
        name: ["over guarantee"] for name, least in queue.guaranteed.items() if used.get(name, 0) > least
    }
    for name, most in amounts(queue.account.limit, zeros=True).items():
        # A maximum of zero is worth a word only when something asks for more.
        if used.get(name, 0) >= most and (used.get(name) or demand.resources.get(name)):
            found.setdefault(name, []).append("over maximum" if used.get(name, 0) > most else "at maximum")
    return found


def attention(queue: QueueView) -> tuple[bool, int, int, int]:
    """The root first, then the leaves with most waiting, then what is at a limit, then the busy."""
    limits = len(queue.standing) + (queue.budget is not None and queue.budget.state != WITHIN)
    return "." in queue.path, -queue.waiting * queue.leaf, -limits, -queue.running
