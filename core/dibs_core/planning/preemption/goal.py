"""What one search for victims is after, and the trial in which it takes them."""

from dibs_core.cluster.node import Node
from dibs_core.model.ask import Ask, Places
from dibs_core.placement.topology import find_places
from dibs_core.planning.earmarks.backfill import BackfillFilter
from dibs_core.planning.preemption.grounds import Entitlement
from dibs_core.planning.world import World


class Goal:
    def __init__(
        self, world: World, ask: Ask, entitlement: Entitlement, backfill: BackfillFilter, time: float
    ) -> None:
        self.world, self.ask, self.entitlement, self.backfill = world, ask, entitlement, backfill
        self.time = time
        """When the victims would be evicted."""
        self.trial = backfill.trial()
        self.charge = entitlement.choice.charge(ask)

    def suited(self) -> frozenset[Node]:
        """The nodes that could take one of its pods, if they were empty."""
        counts = self.entitlement.choice.counts(self.ask)
        first, *others = (self.world.nodes.eligible.large_enough(shape) for shape, _ in counts)
        return first.union(*others) if others else first

    def within_quota(self) -> bool:
        return self.backfill.within_quota(self.charge)

    def places(self) -> Places | None:
        """Where the ask fits, as the trial stands."""
        return find_places(self.trial, self.ask) if self.within_quota() else None
