"""Whether the queue file lets anyone preempt a queue's work. The core and `dibs check` share this."""

from collections.abc import Iterator

from dibs_core.config import Template
from dibs_core.queues.policy import Preemption, Reach
from dibs_core.queues.tree import Queue, Tree

_NO_TEMPLATE = Template()


def can_be_preempted(tree: Tree, queue: Queue) -> bool:
    """Whatever the load and the priorities are at the moment."""
    if not tree.config.preemption or queue.policy.preemption is Preemption.DISABLED:
        return False
    if queue.policy.priority_preemption is not Reach.DISABLED:
        return True
    if any(spec.guaranteed and spec is not queue.namespace for spec in tree.namespaces.values()):
        return True
    return any(_reaches(taker, queue) for taker in _takers(tree, queue))


def _takers(tree: Tree, victim: Queue) -> Iterator[Queue]:
    """The queues that have a right to others' room, or whose dynamic children will."""
    for path, config in tree.config.queues.items():
        queue = tree.by_path[path]
        template = config.template or _NO_TEMPLATE
        policies = (
            queue.policy,
            queue.policy.child(template.properties) if config.template else queue.policy,
        )
        urgent = any(policy.priority_preemption is Reach.CLUSTER for policy in policies)
        sibling = queue.policy.fair_share and queue.parent in victim.lineage and queue not in victim.lineage
        children = policies[1].fair_share and queue.config and queue.config.parent and queue in victim.lineage
        if (
            urgent
            or sibling
            or children
            or template.guaranteed
            or (queue.guaranteed and queue not in victim.lineage)
        ):
            yield queue


def _reaches(taker: Queue, victim: Queue) -> bool:
    fences = (queue for queue in taker.lineage if queue.policy.preemption is Preemption.FENCE)
    return all(fence in victim.lineage for fence in fences)
