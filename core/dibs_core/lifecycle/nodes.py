"""Facts about nodes."""

from itertools import chain
from math import inf

from dibs_core.cluster.node import Node
from dibs_core.decisions import NodeWarning
from dibs_core.lifecycle import slots, story
from dibs_core.lifecycle.context import Context
from dibs_core.lifecycle.timers import Chore
from dibs_core.planning.earmarks.earliest import JOINING
from dibs_core.planning.world import World
from dibs_core.records import NodeSpec, Window


def node_changed(ctx: Context, name: str, spec: NodeSpec | None) -> None:
    world, changes = ctx.world, ctx.ledger.changes
    node = world.nodes.named(name)
    before = node.spec
    if spec and before is None:
        node.arrival = next(ctx.registry.serial)
        world.new_nodes[node] = None
    elif spec is None:
        world.new_nodes.pop(node, None)
    _warn(ctx, node, spec)
    _set_windows(world, node, spec.windows if spec else ())
    world.nodes.describe(node, spec)
    ctx.ledger.repool(node)
    if spec and spec.reservations:
        ctx.agenda.timers.at(ctx.now, Chore.END_WINDOWS)
    elif spec and spec.window:
        ctx.agenda.timers.at(spec.window.end, Chore.END_WINDOWS)
    elif not world.windows:
        ctx.agenda.timers.cancel(Chore.END_WINDOWS)
    for allocation in ctx.ledger.on_node(node):
        if allocation.slot:
            ctx.agenda.mark_slot(allocation.slot)
        elif allocation.task in ctx.registry.unbound and allocation.task and allocation.app:
            ctx.agenda.mark_dirty(allocation.app, (allocation.task,))
    for ask in world.nominations.asks.get(node, ()):
        ask.attempts.search_again(ctx.now)
        ctx.agenda.timers.at(ctx.now, ask)
    if node.allocations and node.lost and not ctx.registry.recovering:
        ctx.agenda.lost_nodes[node] = None
    changes.freed[node] = changes.grown[node] = None
    changes.rules = changes.replan = True
    changes.shrunk |= before is not None


def _warn(ctx: Context, node: Node, spec: NodeSpec | None) -> None:
    before, outbox = node.spec, ctx.outbox
    if spec and spec.mistake and spec.mistake != (before and before.mistake):
        outbox.append(NodeWarning(node.name, "InvalidMaintenance", spec.mistake))
    if (
        spec
        and spec.reservation_mistake
        and spec.reservation_mistake != (before and before.reservation_mistake)
    ):
        outbox.append(NodeWarning(node.name, "InvalidReservation", spec.reservation_mistake))
    if not node.lost and (spec is None or spec.down):
        fate = "is not ready" if spec else "has been deleted"
        for queue in dict.fromkeys(w.queue for w in ctx.world.windows.get(node, ()) if w.queue):
            message = f"The node is reserved for {queue}, but {fate}. Reserve another in its place."
            outbox.append(NodeWarning(node.name, "ReservedNodeLost", message))


def _set_windows(world: World, node: Node, windows: tuple[Window, ...]) -> None:
    for window in world.windows.pop(node, ()):
        if window.queue:
            world.reserved[window].remove(node)
            if not world.reserved[window]:
                del world.reserved[window]
    if windows:
        world.windows[node] = windows
    for window in windows:
        if window.queue:
            world.reserved.setdefault(window, set()).add(node)


def strand(ctx: Context, node: Node) -> None:
    """A pod that is terminating on a lost node may stay so for good. It keeps its room, and no quota."""
    for allocation in list(ctx.ledger.on_node(node)) if node.lost else ():
        task, app, slot = allocation.task, allocation.app, allocation.slot
        if not (task and app) or task.live or task.pod.placeholder:
            continue
        if slot:
            slots.drop_room(ctx, slot)
            ctx.agenda.mark_slot(slot)
        ctx.ledger.transfer(allocation, None)
        ctx.registry.stranded.setdefault(app.key, {})[task] = None
        ctx.agenda.mark_dirty(app)
        if heir := ctx.registry.apps.get(app.key):
            story.stranded(ctx, heir, task.pod)
            ctx.agenda.mark_dirty(heir)


def end_windows(ctx: Context) -> None:
    """Also when a reservation comes, begins or changes."""
    world, changes = ctx.world, ctx.ledger.changes
    for node, windows in list(world.windows.items()):
        left = tuple(window for window in windows if window.end > ctx.now)
        if left != windows:
            _set_windows(world, node, left)
            world.nodes.refilter(node)
            changes.freed[node], changes.replan = None, True
    for queue in list(ctx.backlog.by_queue) if world.reserved else ():
        for lane in ctx.backlog.lanes(queue) if world.reservations_of(queue) else ():
            lane.first.begin_waiting()
            lane.first.attempts.search_again(ctx.now)
            ctx.backlog.wake(lane)
            changes.replan = True
    ends = (window.end for windows in world.windows.values() for window in windows)
    starts = (window.start for window in world.reserved if window.start > ctx.now)
    ctx.agenda.timers.at(min(chain(ends, starts), default=inf), Chore.END_WINDOWS)


def age(world: World) -> float:
    """Forgets which nodes are no longer new, and returns when the next will be."""
    ends = {node: node.spec.created + JOINING for node in world.new_nodes if node.spec}
    world.new_nodes = {node: None for node, end in ends.items() if end > world.now}
    return min((ends[node] for node in world.new_nodes), default=inf)
