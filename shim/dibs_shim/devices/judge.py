"""Whether a pod's claims can be met on a node, within a limit for each node and one for all of them."""

from collections.abc import Hashable

from dibs_core.records import NodeSpec
from dibs_shim.devices.holds import SPARE_TRIES, Holds, Need
from dibs_shim.devices.inventory import Inventory
from dibs_shim.devices.search import Miss
from dibs_shim.rules.taints import taints_of

_TRIES_FOR_ALL_NODES = 3 * SPARE_TRIES
_MOST_GIVE_UPS = 16
_MOST_MISSES = 20_000


class Misses:
    """The searches that have failed. A waiting pod is tried often, and most nodes are then as they were."""

    def __init__(self, inventory: Inventory, holds: Holds) -> None:
        self.inventory, self.holds = inventory, holds
        self._known: dict[Hashable, Miss] = {}
        self._revision = 0

    def known(self) -> dict[Hashable, Miss]:
        if self._revision != self.inventory.revision or len(self._known) > _MOST_MISSES:
            self._known, self._revision = {}, self.inventory.revision
        return self._known

    def state(self, node: NodeSpec) -> Hashable:
        """Who has each of its devices. None if some are not its own, so that other nodes matter too."""
        pools = self.inventory.pools(node)
        if any("" in pool.nodes for pool in pools):
            return None
        return node.name, taints_of(node).by_claim, *map(self.holds.state, pools)


class Judge:
    """For one pass over the nodes."""

    def __init__(self, misses: Misses, needs: dict[Hashable, Need]) -> None:
        self._misses, self._needs = misses, needs
        alone = not any(need.nodes for need in needs.values())
        self._specs = tuple(need.spec for need in needs.values()) if alone else None
        self._until = misses.holds.tries + _TRIES_FOR_ALL_NODES
        self._give_ups: list[Miss] = []

    def miss(self, node: NodeSpec) -> Miss | None:
        holds, known = self._misses.holds, self._misses.known()
        state = self._specs and self._misses.state(node)
        if state and (found := known.get((self._specs, state))):
            return found
        if len(self._give_ups) >= _MOST_GIVE_UPS:
            return self._give_ups[0]
        spare = SPARE_TRIES if holds.tries < self._until else 0
        here = {
            holder: Need(spec, [*dict.fromkeys([node.name, *on])])
            for holder, (spec, on) in self._needs.items()
        }
        if not isinstance(miss := holds.arrange(here, spare), Miss):
            return None
        if miss.gave_up:
            self._give_ups.append(miss)
        # A node that has had only a short search gets a full one in a later pass.
        if state and (spare or not miss.gave_up):
            known[self._specs, state] = miss
        return miss
