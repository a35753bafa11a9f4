"""What a reservation means for the work of its queue that waits."""

from bisect import bisect_left
from math import inf

from dibs_core.cluster.node import Node
from dibs_core.ledger.ends import USUAL_GRACE
from dibs_core.model.ask import Ask
from dibs_core.planning.world import World
from dibs_core.records import Window
from dibs_core.report import phrases
from dibs_core.report.forecast import Start
from dibs_core.resources import Tally
from dibs_core.words import counted


def strength(world: World, reservation: Window) -> tuple[int, int]:
    """How many of its nodes are ready, and how many it should have."""
    nodes = world.reserved.get(reservation, ())
    return sum(not node.lost for node in nodes), max(len(nodes), reservation.nodes)


def remark(world: World, ask: Ask) -> str:
    if not (own := world.reservations_of(ask.queue)):
        return ""
    first = min(own)
    ready, wanted = strength(world, first)
    word, time = ("until", first.end) if first.covers(world.now) else ("from", first.start)
    lost = f", of which {wanted - ready} {'is' if wanted - ready == 1 else 'are'} lost" * (ready < wanted)
    return f"Its queue has {counted(wanted, 'node')} reserved {word} {phrases.clock(time, world.now)}{lost}."


class ReservedStarts:
    """By counting, for work that evicts what overruns as soon as its reservation begins."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._rooms: dict[Window, dict[Node, Tally]] = {}

    def start(self, ask: Ask) -> Start | None:
        world, lane = self._world, self._world.backlog.lane_of.get(ask)
        if not (lane and world.reserved and world.tree.config.preemption and ask.pod.preempts):
            return None
        alike = bisect_left(lane.asks, (ask.order,)) + 1
        for window in sorted(world.reservations_of(ask.queue)):
            if window.start > world.now and self._holds(window, ask, alike):
                time = max(window.start, ask.since + ask.queue.policy.preemption_delay) + USUAL_GRACE
                when = phrases.clock(time, world.now)
                return Start(time, False, f"estimated to start about {when}, when its reservation has begun")
        return None

    def _holds(self, window: Window, ask: Ask, alike: int) -> bool:
        world = self._world
        if window not in self._rooms:
            self._rooms[window] = {node: self._room(node, window) for node in world.reserved[window]}
        rooms = self._rooms[window].items()
        return all(
            sum(shape.size.copies(room) for node, room in rooms if world.nodes.refusal(shape, node) is None)
            >= count * alike
            for shape, count in ask.counts
        ) and all(account.allows(ask.charge, account.long_running) for account in ask.limited)

    def _room(self, node: Node, window: Window) -> Tally:
        room = Tally(node.free)
        for held in self._world.ledger.on_node(node):
            evictable = held.app and not (held.task and held.task.pod.daemon)
            end = -inf if evictable and held.app and not window.admits(held.app.queue_path) else held.end
            if end <= window.start:
                room.add(held.shape.size)
        return room
