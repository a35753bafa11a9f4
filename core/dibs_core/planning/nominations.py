"""Room that preemption is freeing. It is kept for the preemptor against everyone, running or not."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dibs_core.cluster.node import Node
from dibs_core.devices import only_devices
from dibs_core.model.application import Allocation
from dibs_core.model.ask import Ask, Places
from dibs_core.queues.quota import Account
from dibs_core.resources import Resources, Tally
from dibs_core.rules import Rules


@dataclass(frozen=True, slots=True)
class Nomination:
    places: Places
    accounts: tuple[Account, ...]
    charge: Resources
    awaited: Collection[Allocation]
    evicted: Collection[Allocation] = ()
    """Those of them that are leaving for its sake."""

    @property
    def payers(self) -> tuple[Account, ...]:
        """Empty if it adds nothing to its quotas."""
        return self.accounts if self.charge else ()


class Nominations:
    def __init__(self) -> None:
        self.by_ask: dict[Ask, Nomination] = {}
        self.places: dict[Node, Tally] = {}
        self.asks: dict[Node, dict[Ask, None]] = {}
        self.quota: dict[Account, Tally] = {}
        self.devices = Tally()
        """Those by claim, wherever they are."""
        self.awaited: Counter[Allocation] = Counter()
        """Each with how many of those that have places on its node count on its leaving."""

    def add(self, ask: Ask, nomination: Nomination) -> None:
        self.by_ask[ask] = nomination
        self._count(ask, nomination)

    def pop(self, ask: Ask) -> None:
        self._discount(ask, self.by_ask.pop(ask))

    @contextmanager
    def without(self, ask: Ask) -> Iterator[None]:
        """Opens the ask's own room to it. It may not leave others to wait for its victims in its place."""
        nomination = self.by_ask[ask]
        self._discount(ask, nomination)
        relied_on = {held: self.awaited.pop(held) for held in nomination.evicted if held in self.awaited}
        try:
            yield
        finally:
            self.awaited.update(relied_on)
            self._count(ask, nomination)

    def leave_devices(self, charge: Resources, rules: Rules) -> bool:
        """Whether so many are left of the devices that no node counts, since work on any could take them."""
        contested = [name for name in charge if self.devices.get(name)]
        return all(
            charge[name] + self.devices[name] <= free for name, free in rules.free_devices(contested).items()
        )

    def _count(self, ask: Ask, nomination: Nomination) -> None:
        for need, node in nomination.places:
            self.places.setdefault(node, Tally()).add(need.shape.size)
            self.asks.setdefault(node, {})[ask] = None
        self.devices.add(only_devices(nomination.charge))
        self.awaited.update(self._on_its_nodes(ask, nomination))
        for account in nomination.payers:
            self.quota.setdefault(account, Tally()).add(nomination.charge)

    def _on_its_nodes(self, ask: Ask, nomination: Nomination) -> list[Allocation]:
        return [held for held in nomination.awaited if ask in self.asks.get(held.node, ())]

    def _discount(self, ask: Ask, nomination: Nomination) -> None:
        self.devices.subtract(only_devices(nomination.charge))
        for allocation in self._on_its_nodes(ask, nomination):
            self.awaited[allocation] -= 1
            if not self.awaited[allocation]:
                del self.awaited[allocation]
        for need, node in nomination.places:
            self.places[node].subtract(need.shape.size)
            self.asks[node].pop(ask, None)
            if not any(self.places[node].values()):
                del self.places[node], self.asks[node]
        for account in nomination.payers:
            self.quota[account].subtract(nomination.charge)
            if not any(self.quota[account].values()):
                del self.quota[account]
