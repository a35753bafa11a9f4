"""YuniKorn's Queue."""

from collections import defaultdict

from dibs.web.pace import Steps
from dibs.web.rest.applications import IDLE_PRIORITY
from dibs.web.rest.encoding import PARTITION, Object, filled, percentages, resources
from dibs.web.views.amounts import amounts
from dibs.web.views.queues import Demands, children_of, demands, queue_view
from dibs.web.views.records import Amounts
from dibs_core.config import Template
from dibs_core.queues.policy import Preemption
from dibs_core.queues.tree import Queue
from dibs_core.report.views import Views
from dibs_core.resources import Tally


def queue(views: Views, found: Queue, subtree: bool) -> Steps[Object]:
    waiting = yield from demands(views)
    preempting: defaultdict[Queue, Tally] = defaultdict(Tally)
    for leaf, shape in views.victims():
        for above in leaf.lineage:
            preempting[above].add(shape.size)

    def nested(queue: Queue) -> Object:
        children = children_of(queue)
        return _queue(views, queue, waiting, preempting[queue]) | filled(
            childNames=[child.path for child in children],
            children=subtree and children and (nested(child) for child in children),
        )

    return nested(found)


def _queue(views: Views, queue: Queue, waiting: Demands, preempting: Tally) -> Object:
    demand, policy = waiting[queue], queue.policy
    view = queue_view(views, queue, demand)
    most = view.max if queue.parent else view.ceiling
    return {
        "queuename": view.path,
        "partition": PARTITION,
        "isLeaf": view.leaf,
        "isManaged": not view.dynamic,
        "currentPriority": IDLE_PRIORITY if demand.priority is None else queue.shown(demand.priority),
        "prioritySorting": policy.priority_first,
        "preemptionEnabled": policy.preemption is not Preemption.DISABLED,
        "isPreemptionFence": policy.preemption is Preemption.FENCE,
        "isPriorityFence": policy.priority_fence,
    } | filled(
        status="Draining" if view.draining else "Active",
        pendingResource=resources(view.pending),
        maxResource=resources(most),
        guaranteedResource=resources(view.guaranteed),
        allocatedResource=resources(view.used),
        preemptingResource=resources(preempting),
        headroom=resources(_headroom(views, queue)),
        properties=dict(queue.properties),
        parent=queue.parent and queue.parent.path,
        template=queue.config and queue.config.template and _template(queue.config.template),
        absUsedCapacity=percentages(view.used, most),
        maxRunningApps=view.max_applications,
        runningApps=view.running,
        sortingPolicy="fair" if policy.fair or not view.leaf else "fifo",
        preemptionDelay=go_duration(policy.preemption_delay),
        priorityOffset=policy.priority_offset,
    )


def _headroom(views: Views, queue: Queue) -> Amounts:
    used = views.tree.root.account.used
    room = {name: most - used.get(name, 0) for name, most in amounts(views.capacity()).items()}
    for account in (above.account for above in queue.lineage):
        for name, most in amounts(account.limit, zeros=True).items():
            room[name] = min(room.get(name, 0), most - account.used.get(name, 0))
    return room


def _template(template: Template) -> Object:
    return filled(
        maxApplications=template.max_applications,
        maxResource=resources(template.max),
        guaranteedResource=resources(template.guaranteed),
        properties=dict(template.properties),
    )


def go_duration(seconds: float) -> str:
    """As Go prints one: `30s`, `1m30s`, `2h0m0s`."""
    if seconds < 1:
        return f"{seconds * 1000:g}ms"
    minutes, rest = divmod(seconds, 60)
    hours, minutes = divmod(int(minutes), 60)
    return f"{hours}h" * bool(hours) + f"{minutes}m" * bool(hours or minutes) + f"{rest:g}s"
