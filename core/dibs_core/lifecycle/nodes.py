"""Facts about nodes."""

from math import inf

from dibs_core.lifecycle.context import Context
from dibs_core.planning.earliest import JOINING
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
    for allocation in ctx.ledger.on_node(node):
        if allocation.slot:
            ctx.agenda.mark_slot(allocation.slot)
        elif allocation.task in ctx.registry.unbound and allocation.task and allocation.app:
            ctx.agenda.mark_dirty(allocation.app, (allocation.task,))
    changes.freed[node] = changes.grown[node] = None
    changes.rules = changes.replan = True
    changes.shrunk |= before is not None


def age(world: World) -> float:
    """Forgets which nodes are no longer new, and returns when the next will be."""
    ends = {node: node.spec.created + JOINING for node in world.new_nodes if node.spec}
    world.new_nodes = {node: None for node, end in ends.items() if end > world.now}
    return min((ends[node] for node in world.new_nodes), default=inf)
