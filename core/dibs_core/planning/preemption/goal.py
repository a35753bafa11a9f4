"""What one search for victims is after, and the trial in which it takes them."""

from dibs_core.cluster.node import Node
from dibs_core.decisions import Ground
from dibs_core.model.application import Allocation, Task
from dibs_core.model.ask import Ask, Places
from dibs_core.placement.count import FitCount
from dibs_core.placement.topology import find_places
from dibs_core.planning.earmarks.backfill import BackfillFilter
from dibs_core.planning.preemption.grounds import Entitlement, still_holds
from dibs_core.planning.preemption.harm import Loss
from dibs_core.planning.world import World
from dibs_core.resources import NOTHING, Tally


def is_local(world: World, ask: Ask) -> bool:
    """Whether only what runs on a node can keep the ask off it, quotas aside."""
    if ask.stateful or _ruled(world, ask):
        return all(world.rules.is_local(need.traits) for need, _, _ in ask.batches)
    return True


def _ruled(world: World, ask: Ask) -> bool:
    return any(world.rules.filter(need.shape, need.traits) for need, _, _ in ask.batches)


class Goal:
    def __init__(
        self, world: World, ask: Ask, entitlement: Entitlement, backfill: BackfillFilter, time: float
    ) -> None:
        self.world, self.ask, self.entitlement, self.backfill = world, ask, entitlement, backfill
        self.time = time
        """When the victims would be evicted."""
        self.config, self.counts = world.tree.config, ask.counts
        self.trial = backfill.trial()
        self.charge = entitlement.choice.charge(ask)

    def stands(self) -> bool:
        """Whether the ask still waits for the same, on the same terms."""
        world, ask = self.world, self.ask
        if ask not in world.backlog.lane_of or ask.nominated or world.tree.config is not self.config:
            return False
        return ask.counts == self.counts and still_holds(world, ask, self.entitlement)

    def followers(self) -> int:
        """How many more places the like asks behind it will claim under the same guarantee."""
        world, ask = self.world, self.ask
        lane = world.backlog.lane_of.get(ask)
        if lane is None or len(ask.counts) > 1 or self.entitlement.ground is not Ground.GUARANTEE:
            return 0
        queue, asks = self.entitlement.above[0], len(lane.asks)
        coming = world.nominations.quota.get(queue.account, NOTHING)
        for name, amount in self.charge.pairs:
            if name in queue.guaranteed:
                left = queue.guaranteed[name] - queue.account.used.get(name, 0) - coming.get(name, 0)
                asks = min(asks, left // amount)
        return max(0, asks - 1) * ask.size

    def places_of_use(self) -> int:
        """How many it and its followers would find, as the trial stands."""
        if not (followers := self.followers()):
            return self.ask.size
        return self.ask.size + min(followers, max(0, -FitCount.of(self.trial, self.ask).lacking(0, None)))

    def suited(self) -> frozenset[Node]:
        """The nodes that could take one of its pods, if they were empty."""
        counts = self.entitlement.choice.counts(self.ask)
        first, *others = (self.world.nodes.eligible.large_enough(shape) for shape, _ in counts)
        return first.union(*others) if others else first

    def ruled(self) -> bool:
        """Whether more than room decides where it fits, as the trial stands."""
        return _ruled(self.world, self.ask)

    def room(self, node: Node) -> Tally:
        """What it may use of the node, as the trial stands."""
        limit = self.trial.limit(node) if self.trial.limit else None
        if limit is None:
            return Tally(node.free)
        return Tally({name: min(amount, limit.get(name, 0)) for name, amount in node.free.items()})

    def admits(self, task: Task | None, rooms: list[Allocation], loss: Loss) -> bool:
        """Whether its ground takes such a victim: a pod or, with no `task`, a whole application."""
        reservation = self.entitlement.reservation
        return reservation is None or any(room.node in self.world.reserved[reservation] for room in rooms)

    def within_quota(self) -> bool:
        return self.backfill.within_quota(self.charge)

    def places(self, among: list[Node] | None = None) -> Places | None:
        """Where the ask fits, as the trial stands."""
        return find_places(self.trial, self.ask, among) if self.within_quota() else None
