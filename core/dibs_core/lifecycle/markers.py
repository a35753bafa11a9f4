"""Markers: pods of no size that keep autoscalers from removing a node on which a gang is about to start.

Autoscalers count neither a pod that is leaving nor one that is nominated. A marker is a placeholder of
no slot, so it goes with the pod that owns it, and one that is found at a start is deleted like any other.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, islice

from dibs_core.cluster.node import Node
from dibs_core.decisions import Bind, CreateMarker
from dibs_core.faults import on_behalf
from dibs_core.lifecycle import placeholders
from dibs_core.lifecycle.context import Context
from dibs_core.lifecycle.timers import Chore
from dibs_core.model.application import GATHERING, Key, Need, Step, Task
from dibs_core.model.ask import Ask
from dibs_core.model.states import Stage
from dibs_core.resources import NOTHING, PODS, Resources

PATIENCE = 5.0
"""Most gangs have their room within so many seconds. Karpenter takes 15 to make sure that a node is idle."""

_RETRY = 30.0
_NO_SIZE = Resources({PODS: 1})


@dataclass(slots=True)
class _Watch:
    due: float
    """Until then markers are not made, and those that were found are not deleted."""
    asks: dict[Ask, None] = field(default_factory=dict)
    order_at: float = 0
    """When markers may next be asked for. The last ones may be on their way, or have been refused."""


def arrived(ctx: Context, task: Task) -> None:
    ctx.registry.markers.setdefault(task.pod.key, {})[task] = None
    ctx.agenda.timers.at(ctx.now + GATHERING, Chore.MARK_NODES)


def gone(ctx: Context, task: Task) -> None:
    markers = ctx.registry.markers
    del markers[task.pod.key][task]
    if not markers[task.pod.key]:
        del markers[task.pod.key]


class Markers:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._watches: dict[Key, _Watch] = {}

    def watch(self, ask: Ask) -> None:
        """A gang's ask has been nominated or given room, and it may be a while until its pods are there."""
        ctx, key = self._ctx, ask.app.key
        self._watch_of(key).asks[ask] = None
        ctx.agenda.timers.at(
            ctx.now + (GATHERING if key in ctx.registry.markers else PATIENCE), Chore.MARK_NODES
        )

    def review(self) -> None:
        for key in dict.fromkeys([*self._watches, *self._ctx.registry.markers]):
            on_behalf(key, self._review, key)

    def _watch_of(self, key: Key) -> _Watch:
        return self._watches.setdefault(key, _Watch(self._ctx.now + PATIENCE))

    def _review(self, key: Key) -> None:
        ctx, watch = self._ctx, self._watch_of(key)
        markers = [task for task in ctx.registry.markers.get(key, ()) if task.removed_at is None]
        if ctx.now < watch.due and all(task.pod.shape.size == _NO_SIZE for task in markers):
            ctx.agenda.timers.at(watch.due, Chore.MARK_NODES)
            return
        bare = {node: need for need, node in self._awaited(key, watch) if node.spec}
        if not bare:
            del self._watches[key]
        else:
            ctx.agenda.timers.at(ctx.now + PATIENCE, Chore.MARK_NODES)
        for task in sorted(markers, key=lambda task: task.allocation is None):
            if node := self._node_for(task, bare):
                del bare[node]
                self._put(task, node)
            else:
                placeholders.delete(ctx, task)
        self._order(key, watch, [need for node, need in bare.items() if self._has_room(node)])

    def _awaited(self, key: Key, watch: _Watch) -> Iterator[tuple[Need, Node]]:
        watch.asks = {ask: None for ask in watch.asks if ask.nominated}
        for ask in watch.asks:
            yield from self._ctx.world.nominations.by_ask[ask].places
        gang = self._ctx.registry.gang(key)
        for slot in gang.slots if gang and gang.stage is Stage.RESERVING else ():
            if slot.allocation and slot.member and not slot.placeholder:
                yield slot.need, slot.allocation.node

    def _node_for(self, task: Task, bare: dict[Node, Need]) -> Node | None:
        """One that the server has enlarged would take room from the gang."""
        if not task.live or task.pod.shape.size != _NO_SIZE:
            return None
        if task.allocation:
            return task.allocation.node if task.allocation.node in bare else None
        refusal = self._ctx.world.nodes.refusal
        return next((n for n in bare if self._has_room(n) and refusal(task.pod.shape, n) is None), None)

    def _has_room(self, node: Node) -> bool:
        return node.free.get(PODS, 0) > self._ctx.world.nominations.places.get(node, NOTHING).get(PODS, 0)

    def _put(self, task: Task, node: Node) -> None:
        ctx = self._ctx
        if task.allocation is None:
            ctx.ledger.charge(node, task.pod.shape, task.pod.traits, task, ctx.now, False)
            task.step = Step.BINDING
            ctx.registry.unbound.pop(task, None)
            ctx.outbox.append(Bind(task.pod, node.name, ctx.now, ""))

    def _order(self, key: Key, watch: _Watch, needs: list[Need]) -> None:
        ctx, gang = self._ctx, self._ctx.registry.gang(key)
        if not (gang and needs) or ctx.now < watch.order_at:
            return
        watch.order_at = ctx.now + _RETRY
        taken = {task.pod.slot for task in ctx.registry.markers.get(key, ())}
        selectors = tuple(dict.fromkeys(need.shape.selector for need in needs))
        for index in islice((index for index in count() if index not in taken), len(needs)):
            ctx.outbox.append(CreateMarker(gang.owner, index, selectors))
