"""Facts about nodes."""

from math import inf

from dibs_core.cluster.node import Node
from dibs_core.decisions import NodeWarning
from dibs_core.lifecycle import slots, story
from dibs_core.lifecycle.context import Context
from dibs_core.lifecycle.timers import Chore
from dibs_core.planning.earmarks.earliest import JOINING
from dibs_core.planning.world import World
from dibs_core.records import NodeSpec


def node_changed(ctx: Context, name: str, spec: NodeSpec | None) -> None:
    world, changes = ctx.world, ctx.ledger.changes
    node = world.nodes.named(name)
    before = node.spec
    if spec and before is None:
        node.arrival = next(ctx.registry.serial)
        world.new_nodes[node] = None
    elif spec is None:
        world.new_nodes.pop(node, None)
    world.nodes.describe(node, spec)
    ctx.ledger.repool(node)
    world.windows.pop(node, None)
    if spec and spec.window:
        world.windows[node] = spec.window
        ctx.agenda.timers.at(spec.window.end, Chore.END_WINDOWS)
    elif not world.windows:
        ctx.agenda.timers.cancel(Chore.END_WINDOWS)
    if spec and spec.mistake and spec.mistake != (before and before.mistake):
        ctx.outbox.append(NodeWarning(name, "InvalidMaintenance", spec.mistake))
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
    windows, changes = ctx.world.windows, ctx.ledger.changes
    for node in [node for node, window in windows.items() if window.end <= ctx.now]:
        del windows[node]
        ctx.world.nodes.refilter(node)
        changes.freed[node], changes.replan = None, True
    ctx.agenda.timers.at(min((window.end for window in windows.values()), default=inf), Chore.END_WINDOWS)


def age(world: World) -> float:
    """Forgets which nodes are no longer new, and returns when the next will be."""
    ends = {node: node.spec.created + JOINING for node in world.new_nodes if node.spec}
    world.new_nodes = {node: None for node, end in ends.items() if end > world.now}
    return min((ends[node] for node in world.new_nodes), default=inf)
