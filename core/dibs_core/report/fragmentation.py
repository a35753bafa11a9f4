"""What a wait says when the room is there, but in pieces."""

from heapq import nsmallest
from typing import NamedTuple

from dibs_core.cluster.node import Node
from dibs_core.ledger.ends import USUAL_GRACE
from dibs_core.model.application import Task
from dibs_core.model.ask import Ask
from dibs_core.planning.credit import FIRST_HEAD
from dibs_core.planning.earmarks.plan import Plan
from dibs_core.planning.preemption.candidates import Candidates
from dibs_core.planning.preemption.moves import (
    TO_FORESEE,
    Moves,
    Scope,
    find_moves,
    fragmented,
    may_move,
    meets_movable_pods,
    starts_soon,
)
from dibs_core.planning.preemption.victim_search import TO_EXPLAIN
from dibs_core.planning.shortage import Shortage
from dibs_core.planning.verdict import Verdict
from dibs_core.planning.world import World
from dibs_core.report import phrases
from dibs_core.resources import Resources
from dibs_core.words import listing

_SHOWN = 4
_FURTHER_NODES = 6
"""Besides one for each pod that does not fit. Many lanes may ask, so each looks at few."""
_MOST_PODS = 64


class Fragmentation(NamedTuple):
    text: str
    fixes: tuple[str, ...] = ()
    start: float | None = None
    """When it should start, if dibs expects to move the pods."""


def fragmentation(
    world: World, plan: Plan, candidates: Candidates, ask: Ask, verdict: Verdict, lack: Shortage
) -> Fragmentation | None:
    """None unless a trial finds room for the ask and for every pod that is in its way."""
    if not (lack.nodes and (choices := fragmented(world, ask, verdict))):
        return None

    def search(scope: Scope, among: frozenset[Node] | None) -> list[Task]:
        purpose = TO_EXPLAIN if scope is Scope.ANY else TO_FORESEE
        if scope is not Scope.ENABLED and not world.credit.allows(world.now, FIRST_HEAD):
            return []
        with world.paying():
            found = find_moves(world, plan, candidates, ask, choices, purpose, scope, among)
        return [room.task for room in found.berths if room.task] if isinstance(found, Moves) else []

    movable_near = may_move(world, ask) and meets_movable_pods(world, candidates, ask)
    moving = movable_near and not starts_soon(world, plan, ask)
    if moving and (pods := search(Scope.ENABLED, None)):
        time = max(world.now, ask.moves_at)
        when = f"at {phrases.second(time, world.now)}" if time > world.now else "now"
        text = f"{_cause(pods)} dibs expects to move {_them(pods)} {when}."
        return Fragmentation(text, start=time + USUAL_GRACE)
    nearest = _nearest(world, lack)
    if not (nearest and (pods := search(Scope.ANY, nearest))):
        return None
    fixes = []
    if world.tree.config.preemption and ask.pod.preempts and (movable := search(Scope.IF_ENABLED, nearest)):
        queues = (task.app.queue for task in movable if task.app)
        if paths := sorted({queue.path for queue in queues if queue and not queue.policy.consolidate}):
            pods, where = movable, listing(paths, len(paths))
            fixes.append(f"Set dibs.consolidate to enabled on {where}, so that dibs moves {_them(pods)}.")
    if len(pods) <= _SHOWN:
        fixes.append(f"Stop {listing(list(map(str, pods)))} until this has started.")
    return Fragmentation(_cause(pods), tuple(fixes))


def _nearest(world: World, lack: Shortage) -> frozenset[Node]:
    """The nodes that lack least."""
    missing, size = sum(count for _, count in lack.rest), lack.rest[0][0].size
    if missing > _MOST_PODS:
        return frozenset()

    def lacking(node: Node) -> tuple[float, int]:
        gap: Resources = size.beyond(node.free)
        return max((amount / size[name] for name, amount in gap.pairs), default=0), node.arrival

    world.meter.count(3 * len(lack.nodes))
    return frozenset(nsmallest(missing + _FURTHER_NODES, lack.nodes, key=lacking))


def _cause(pods: list[Task]) -> str:
    names = listing([f"{task} on {task.pod.node}" for task in pods], _SHOWN)
    verb = "is" if len(pods) == 1 else "are"
    return f"Enough is free, but it is fragmented: {names} {verb} in the way, and would fit on other nodes."


def _them(pods: list[Task]) -> str:
    return "that pod" if len(pods) == 1 else "those pods"
