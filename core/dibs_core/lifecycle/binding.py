"""A pod's steps from room to node: prepare, bind, and giving the room back."""

from dibs_core.cluster.node import Node
from dibs_core.decisions import Bind, Prepare, Unprepare
from dibs_core.ledger.receipts import receipt_of
from dibs_core.lifecycle import outcomes
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Allocation, Step, Task
from dibs_core.model.deadlines import imposed_deadline, time_limit_of
from dibs_core.planning.nominees import left_beside
from dibs_core.queues.tree import Queue


def give_room(ctx: Context, task: Task, node: Node, punctual: bool) -> None:
    allocation = ctx.ledger.charge(node, task.pod.shape, task.pod.traits, task, ctx.now, punctual)
    if prepare(ctx, task, allocation, in_gang=False):
        bind(ctx, task, allocation)


def prepare(ctx: Context, task: Task, allocation: Allocation, in_gang: bool) -> bool:
    """Starts what must come before the bind, and tells whether nothing of that is left."""
    rules, traits = ctx.world.rules, task.pod.traits
    deadline = imposed_deadline(task) if in_gang else None
    if task.step is Step.WAITING and (
        deadline or rules.needs_preparing(traits, in_gang) or rules.needs_allocating(traits)
    ):
        task.step = Step.PREPARING
        node, queue = allocation.node.name, _queue(task).path
        ctx.outbox.append(Prepare(task.pod, node, queue, deadline, _protected(task)))
    return task.step is not Step.PREPARING


def unprepare(ctx: Context, task: Task) -> None:
    if task.step in (Step.PREPARING, Step.PREPARED):
        task.step = Step.WAITING
        ctx.outbox.append(Unprepare(task.pod.uid))
        vacate(ctx, task)


def bind(ctx: Context, task: Task, allocation: Allocation) -> None:
    task.step, task.allocation, allocation.task = Step.BINDING, allocation, task
    del ctx.registry.unbound[task]
    late = not (allocation.punctual or time_limit_of(task) is None)
    allocation.punctual = not task.pod.placeholder
    now = ctx.now
    if late or allocation.since != now:
        ctx.ledger.retime(allocation, now)
    assert task.app
    gang, journal = task.app.gang, task.app.journal
    if journal and journal.setback and not task.pod.placeholder:
        outcomes.pod_bound(task.app, journal.setback)
    task.bound_in_gang |= gang is not None and not task.pod.placeholder
    admitted_at = gang.admitted_at if gang and gang.admitted_at is not None else now
    node, queue = allocation.node.name, _queue(task).path
    deadline, receipt = imposed_deadline(task), receipt_of(allocation)
    ctx.outbox.append(Bind(task.pod, node, admitted_at, queue, deadline, _protected(task), receipt))


def _protected(task: Task) -> bool:
    """A finite gang loses its work with one member. A service would keep its nodes for ever."""
    member = task.slot is not None and not task.pod.placeholder
    return member and task.pod.finite and _queue(task).policy.protect_gangs


def _queue(task: Task) -> Queue:
    assert task.app
    assert task.app.queue
    return task.app.queue


def vacate(ctx: Context, task: Task) -> None:
    """The pod is off its room, which is freed unless a slot keeps it."""
    if allocation := task.allocation:
        task.allocation = allocation.task = None
        allocation.punctual = False
        if allocation.slot:
            # Another scheduler may have taken the gap.
            allocation.slot.fitted = None
            ctx.agenda.mark_slot(allocation.slot)
        elif allocation.app and not allocation.app.tasks:
            ctx.agenda.mark_dirty(allocation.app)
        ctx.ledger.free_if_unused(allocation)


def still_good(ctx: Context, allocation: Allocation) -> bool:
    """Whether the node is still there, open to the pod, and not overdrawn by others."""
    node, shape = allocation.node, allocation.shape
    if ctx.world.nodes.refusal(shape, node) is not None or closed(ctx, allocation):
        return False
    return all(node.free[name] >= 0 for name, _ in shape.size.pairs)


def closed(ctx: Context, allocation: Allocation) -> bool:
    """Whether nothing may start on room that was good when it was given."""
    return _in_maintenance(ctx, allocation) or (
        bool(ctx.world.nominees.by_node) and _claimed(ctx, allocation)
    )


def _claimed(ctx: Context, allocation: Allocation) -> bool:
    """Whether another scheduler's nominee needs it, as when the pod that was on it was that one's victim."""
    node, slot, task = allocation.node, allocation.slot, allocation.task
    if allocation.app is None or (task and task.step >= Step.BINDING and not task.leaving):
        return False
    coming = slot.member if slot else task
    priority = (coming.pod if coming else allocation.app.first_pod).priority
    if not (nominees := ctx.world.nominees.against(priority, node)):
        return False
    left = left_beside(nominees, node.free)
    for other in ctx.ledger.on_node(node):
        if other.leaving:
            left.add(other.shape.size)
    return any(left[name] < 0 for name in allocation.shape.size if name in left)


def _in_maintenance(ctx: Context, allocation: Allocation) -> bool:
    """Room that was given before a window starts nothing within it."""
    windows, task = ctx.world.windows.get(allocation.node), allocation.task
    if not windows or (task and task.pod.daemon):
        return False
    path = allocation.app.queue_path if allocation.app else ""
    return any(window.bars(ctx.now) and not window.admits(path) for window in windows)
