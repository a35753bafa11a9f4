"""dibs' promises, as checks on what the virtual cluster shows."""

from collections import Counter

from dibs_core.decisions import MARKERS, Bind, DeletePlaceholder, Evict
from dibs_core.lifecycle import markers
from dibs_core.records import Outcome
from dibs_core.resources import Tally, with_pool


def bound_pods(cluster):
    return [pod for pod in cluster.pods.values() if pod.node and not pod.outcome and pod.application]


def is_stuck(cluster, pod):
    """Whether it is terminating on a node that is down."""
    return pod.leaves_by is not None and pod.node in cluster.nodes and cluster.nodes[pod.node].down


def books_are_exact(cluster):
    assert not (faults := cluster.scheduler.audit()), f"the books differ: {faults}"


def no_node_is_overcommitted(cluster):
    assert cluster.overcommitted == [], "a node is overcommitted"


def takes_a_nominees_room(cluster, bind):
    """Judged as the bind is decided, and only if the core has heard everything."""
    pod, node = bind.pod, cluster.nodes.get(bind.node)
    if cluster.unheard or node is None or pod.group == MARKERS:
        return False
    kin = (p for p in cluster.pods.values() if p.application == pod.application and not p.placeholder)
    priority = max((p.priority for p in kin), default=0) if pod.placeholder else pod.priority
    nominees = [p for p in cluster.nominees.values() if p.node == node.name and p.priority >= priority]
    coming = {call.pod.uid for call in cluster.calls if isinstance(call, Bind) and call.node == node.name}
    going = {call.pod.uid for call in cluster.calls if isinstance(call, DeletePlaceholder)}
    going |= {p.uid for call in cluster.calls if isinstance(call, Evict) for v in call.victims for p in v}
    here = (p for p in cluster.pods.values() if (p.node == node.name or p.uid in coming) and not p.outcome)
    staying = [p for p in here if p.leaves_by is None and p.uid not in going]
    wanted = sum(p.shape.size.get("cpu", 0) for p in (*staying, *nominees))
    return bool(nominees) and wanted > node.allocatable["cpu"]


def nominees_keep_their_room(cluster):
    assert cluster.usurpers == [], "a nominee's room is taken"


def no_quota_is_exceeded(cluster, replaced=()):
    """`replaced` are the uids of terminating pods that were stuck, and whose nodes have come back."""

    def pool(node):
        return cluster.config.pool_of(cluster.nodes[node].labels) if node in cluster.nodes else ""

    def check(queue, path):
        inside = [
            p for p in bound_pods(cluster) if not p.placeholder and f"{p.queue}.".startswith(f"{path}.")
        ]
        inside = [pod for pod in inside if not (is_stuck(cluster, pod) or pod.uid in replaced)]
        quotas = [(queue.max, inside)]
        for limit in queue.limits:
            quotas += [(limit.max, [pod for pod in inside if pod.user.name == user]) for user in limit.users]
        for most, pods in quotas:
            used = Tally()
            for pod in pods:
                used.add(with_pool(pod.shape.size, pool(pod.node)))
            assert all(used.get(name, 0) <= amount for name, amount in most.items()), (
                f"{path} exceeds a quota"
            )
        running = {pod.application for pod in inside if pod.leaves_by is None}
        assert len(running) <= (queue.max_applications or len(running)), f"{path} exceeds a quota"
        for child in queue.children:
            check(child, f"{path}.{child.name}")

    check(cluster.config.root, "root")


def rules_hold(cluster):
    words = Counter((pod.node, getattr(pod.traits, "apart", None)) for pod in bound_pods(cluster))
    assert all(count == 1 for (_, word), count in words.items() if word), "a node rule is broken"


def gang_is_whole_or_nothing(job, undisturbed):
    """A gang that has lost members may run short. One that has not begun to run never holds a part."""
    succeeded = sum(
        p.application == job.name and p.outcome is Outcome.SUCCEEDED for p in job.cluster.pods.values()
    )
    size = sum(group.count for group in job.work.spec.groups)
    if undisturbed or not job.placed:
        holds = job.placed + job.held
        assert holds == 0 or holds + succeeded >= size, f"gang {job.name} is partial"
    assert len(job.placeholders) <= size, f"gang {job.name} has a placeholder twice"


def no_placeholder_is_leaked(cluster):
    live = [pod for pod in cluster.pods.values() if not pod.outcome and pod.leaves_by is None]
    owners = {pod.application for pod in live if not pod.placeholder}
    if cluster.wake_at is not None and cluster.wake_at <= cluster.now + markers.PATIENCE:
        # Markers are looked after on a timer.
        live = [pod for pod in live if pod.group != MARKERS]
    assert all(pod.application in owners for pod in live), "a placeholder is leaked"


def remembered(scheduler):
    """What the core's own books still hold. No view shows this, as it should be nothing."""
    ctx, world = scheduler._ctx, scheduler._ctx.world
    owners = vars(ctx.registry) | vars(ctx.agenda) | vars(ctx.ledger) | vars(world) | vars(world.nominations)
    books = owners | {name: vars(world.backlog)[name] for name in ("asks", "lane_of", "by_queue", "running")}
    lasting = ("namespace_quotas", "new_nodes", "eviction_backoff")
    return [name for name, book in books.items() if isinstance(book, dict) and book and name not in lasting]


def unexplained(cluster):
    """Only the last gets the advice that counts all the work ahead, which is costly for every one."""
    pending = [p for p in cluster.pods.values() if not (p.node or p.outcome or p.placeholder or p.leaves_by)]
    scheduler, now = cluster.scheduler, cluster.now
    waits = [scheduler.explain_to_tenant(pod, now) for pod in pending[:-1]]
    waits += [scheduler.explain(pod.uid, now) for pod in pending[-1:]]
    return [pod.uid for pod, wait in zip(pending, waits, strict=True) if wait is None]
