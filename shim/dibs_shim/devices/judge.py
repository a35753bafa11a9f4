"""Whether a pod's claims can be met on a node, within a limit for each node and one for all of them."""

from collections.abc import Callable, Hashable

from dibs_core.records import NodeSpec
from dibs_shim.devices.holds import SPARE_TRIES, Holds, Need
from dibs_shim.devices.inventory import Inventory
from dibs_shim.devices.search import Miss
from dibs_shim.rules.taints import taints_of

_TRIES_FOR_ALL_NODES = 3 * SPARE_TRIES
_MOST_GIVE_UPS = 16
_MOST_MISSES = 20_000
_MOST_KINDS = 32


class Misses:
    """The refusals of failed searches. A waiting pod is tried often, and most nodes are then as they were."""

    def __init__(self, inventory: Inventory, holds: Holds) -> None:
        self.inventory, self.holds = inventory, holds
        self._known: dict[Hashable, str] = {}
        self._standing: dict[Hashable, dict[str, str]] = {}
        self._nodes_of: dict[tuple[str, str], set[str]] = {}
        """By pool, the nodes on which a miss may stand."""
        self._revision = 0

    def known(self) -> dict[Hashable, str]:
        """By the claims' specs and the node's state."""
        self._catch_up()
        return self._known

    def standing(self, specs: Hashable) -> dict[str, str]:
        """By node, those after which nothing has happened to its devices. They take no look at its state."""
        self._catch_up()
        if specs not in self._standing and len(self._standing) >= _MOST_KINDS:
            del self._standing[next(iter(self._standing))]
        return self._standing.setdefault(specs, {})

    def note(self, specs: Hashable, node: NodeSpec, refusal: str) -> None:
        self.standing(specs)[node.name] = refusal
        for pool in self.inventory.pools(node):
            self._nodes_of.setdefault(pool.key, set()).add(node.name)

    def node_changed(self, name: str) -> None:
        for misses in self._standing.values():
            misses.pop(name, None)

    def _catch_up(self) -> None:
        if self._revision != self.inventory.revision:
            self._known, self._standing, self._nodes_of = {}, {}, {}
            self._revision = self.inventory.revision
        if len(self._known) > _MOST_MISSES:
            self._known = {}
        while self.holds.stirred:
            for name in self._nodes_of.pop(self.holds.stirred.pop(), ()):
                self.node_changed(name)

    def state(self, node: NodeSpec) -> Hashable:
        """Who has each of its devices. None if some are not its own, so that other nodes matter too."""
        pools = self.inventory.pools(node)
        if any("" in pool.nodes for pool in pools):
            return None
        return node.name, taints_of(node).by_claim, *map(self.holds.state, pools)


class Judge:
    """For one pass over the nodes."""

    def __init__(
        self, misses: Misses, needs: dict[Hashable, Need], word: Callable[[Miss, NodeSpec], str]
    ) -> None:
        self._misses, self._needs, self._word = misses, needs, word
        alone = not any(need.nodes for need in needs.values())
        self._specs = tuple(need.spec for need in needs.values()) if alone else None
        self._standing = misses.standing(self._specs) if self._specs else {}
        self._until = misses.holds.tries + _TRIES_FOR_ALL_NODES
        self._give_ups: list[Miss] = []

    def refusal(self, node: NodeSpec) -> str | None:
        if refusal := self._standing.get(node.name):
            return refusal
        holds, known = self._misses.holds, self._misses.known()
        state = self._specs and self._misses.state(node)
        if state and (refusal := known.get((self._specs, state))):
            self._misses.note(self._specs, node, refusal)
            return refusal
        if len(self._give_ups) >= _MOST_GIVE_UPS:
            return self._word(self._give_ups[0], node)
        spare = SPARE_TRIES if holds.tries < self._until else 0
        here = {
            holder: Need(spec, [*dict.fromkeys([node.name, *on])])
            for holder, (spec, on) in self._needs.items()
        }
        if not isinstance(miss := holds.arrange(here, spare), Miss):
            return None
        refusal = self._word(miss, node)
        if miss.gave_up:
            self._give_ups.append(miss)
        # A node that has had only a short search gets a full one in a later pass.
        if state and (spare or not miss.gave_up):
            known[self._specs, state] = refusal
            self._misses.note(self._specs, node, refusal)
        return refusal
