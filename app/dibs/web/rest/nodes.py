"""YuniKorn's Node and Partition."""

from collections import Counter

from dibs.web.pace import Steps
from dibs.web.rest.applications import allocation, foreign_allocation, occupants, yunikorn_state
from dibs.web.rest.encoding import PARTITION, Object, filled, nanoseconds, percentages, resources
from dibs.web.views.amounts import amounts
from dibs.web.views.nodes import Earmarks, entry_of, node_view
from dibs.web.views.records import NodeState
from dibs_core.report.views import Views
from dibs_core.resources import PODS
from dibs_shim.clock import clock


def node(views: Views, name: str, marks: Earmarks) -> Object | None:
    spec = views.node(name)
    if spec is None:
        return None
    allocations, free = views.allocations_on(name), views.free(name)
    now = clock.now()
    view = node_view(views, entry_of(views, spec, now), allocations, marks, now)
    allocated = Counter(view.pods) + Counter(view.placeholders)
    here = list(occupants(allocations))
    return {
        "nodeID": view.name,
        "schedulable": {NodeState.CORDONED, NodeState.MAINTENANCE}.isdisjoint(view.states),
        "isReserved": bool(view.earmarks),
    } | filled(
        hostName=view.name,
        rackName="/rack-default",
        attributes=dict(spec.labels),
        capacity=resources(view.capacity),
        allocated=resources(allocated),
        occupied=resources(view.foreign),
        available=resources({resource: free.get(resource, 0) for resource in view.capacity}),
        utilized=percentages(allocated, view.capacity),
        allocations=[allocation(held, row) for held, row in here if row.pod.application],
        foreignAllocations=[
            foreign_allocation(held, row.pod) for held, row in here if not row.pod.application
        ],
        reservations=[mark.pod_uid for mark in marks.get(name, ())],
    )


def partition(views: Views, started: float) -> Steps[Object]:
    counts: Counter[str] = Counter()
    for app in views.applications():
        counts[yunikorn_state(app)] += 1
        yield
    del counts["Rejected"]
    config, capacity = views.tree.config, amounts(views.capacity())
    used = amounts(views.tree.root.account.used)
    return {
        "clusterId": "mycluster",
        "name": PARTITION,
        "capacity": filled(
            capacity=resources(capacity),
            usedCapacity=resources(used),
            utilization=percentages(used, capacity),
        ),
        "nodeSortingPolicy": filled(
            type="binpacking" if config.binpacking else "fair", resourceWeights=resources(config.weights)
        ),
        "preemptionEnabled": config.preemption,
        "quotaPreemptionEnabled": False,
    } | filled(
        totalNodes=len(views.nodes()),
        applications={**counts, "total": counts.total()},
        totalContainers=used.get(PODS),
        state="Active",
        lastStateTransitionTime=nanoseconds(started),
    )
