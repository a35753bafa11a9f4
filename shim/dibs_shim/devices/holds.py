"""Which devices are held, by the pods and slots that have room, for real or in a trial.

A claim that is allocated, or about to be, has its devices for good. Any other only has a seat: devices
that show it can be met, and that are swapped for others if a newcomer needs them. So the order in which
pods come makes no difference, and a trial that rolls back leaves every claim as well off as it was.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import partial
from itertools import islice
from typing import NamedTuple

from dibs_core.records import NodeSpec
from dibs_shim.devices.inventory import Inventory
from dibs_shim.devices.reservations import Reservations
from dibs_shim.devices.search import Miss, Picks, Search, Want
from dibs_shim.rules.counts import bump, bump_row
from dibs_shim.rules.device_records import Device, DeviceId, Grant, Result
from dibs_shim.rules.device_requests import ClaimSpec, DeviceUse, Option
from dibs_shim.rules.labels import Requirement
from dibs_shim.rules.selectors import NodeTerm

SPARE_TRIES = 500
_MOST_MOVED = 128


class Need(NamedTuple):
    spec: ClaimSpec
    nodes: Collection[str]
    """Where its pods are."""


class Holds:
    def __init__(
        self,
        inventory: Inventory,
        reservations: Reservations,
        nodes: Mapping[str, NodeSpec],
        spend: Callable[[int], None],
    ) -> None:
        self.revision = 0
        """Grows when devices are taken or freed other than by `count`."""
        self.tries = 0
        """The spare tries that searches have used so far."""
        self.fixed: dict[str, list[DeviceId]] = {}
        self.taken: dict[DeviceId, int] = {}
        """How many claims have it for good. More than one is another scheduler's doing."""
        self.lent: dict[DeviceId, Hashable] = {}
        self._inventory = inventory
        self._reservations = reservations
        self._nodes = nodes
        self._spend = spend
        self._outlasting: set[str] = set()
        self.users: dict[str, dict[str, int]] = {}
        """By claim and node, how many pods."""
        self._specs: dict[str, ClaimSpec] = {}
        self._stand_ins: dict[tuple[ClaimSpec, str], int] = {}
        self._seats: dict[Hashable, tuple[Need, Picks]] = {}
        reservations.listeners.append(self._follow)

    def forget_pods(self) -> None:
        for table in (self.users, self._specs, self._stand_ins, self._seats, self.lent):
            table.clear()
        for key in list(self.fixed):
            self._settle(key)

    def count(self, use: DeviceUse, node: str, by: int) -> None:
        if use.claim:
            bump_row(self.users, use.claim, node, by)
            if use.claim not in self.users:
                self._specs.pop(use.claim, None)
            elif use.spec and by > 0:
                self._specs[use.claim] = use.spec
            self._settle(use.claim)
        elif use.spec:
            number = self._stand_ins.get((use.spec, node), 0) + (by > 0)
            bump(self._stand_ins, (use.spec, node), by)
            self._seat((use.spec, node, number), Need(use.spec, (node,)) if by > 0 else None)

    def plan(self, key: str) -> Grant | None:
        """The devices for a claim whose pod has room. None if they have gone since."""
        if grant := self._reservations.grant(key):
            return grant
        self._settle(key)
        return _grant(self._seats[key][1]) if key in self._seats else None

    def arrange(self, needs: dict[Hashable, Need], spare_tries: int) -> dict[Hashable, Picks] | Miss:
        """Devices for these holders, and for those that must move for them. Changes nothing."""
        first = None
        while True:
            in_the_way: dict[Hashable, None] = {}
            search = Search(
                [Want(n.spec, partial(self._offer, n, needs, in_the_way)) for n in needs.values()]
            )
            began = self._inventory.steps
            found = search.run(spare_tries)
            self._spend(10 + search.steps + self._inventory.steps - began)
            self.tries += max(0, search.tries)
            if not isinstance(found, Miss):
                return dict(zip(needs, found, strict=True))
            first = first or found
            if found.gave_up or not in_the_way or len(needs) >= _MOST_MOVED:
                return first
            needs = {holder: self._seats[holder][0] for holder in islice(in_the_way, _MOST_MOVED)} | needs

    def _offer(
        self, need: Need, movers: Collection[Hashable], in_the_way: dict[Hashable, None], option: Option
    ) -> list[Device]:
        if not all(name in self._nodes for name in need.nodes):
            return []
        node, *others = (self._nodes[name] for name in need.nodes)
        devices = self._inventory.suiting(option, node)
        free = []
        for device in devices:
            if others and not all(map(device.reaches, others)):
                continue
            if option.admin:
                free.append(device)
            elif device.id not in self.taken:
                if (holder := self.lent.get(device.id)) is None or holder in movers:
                    free.append(device)
                else:
                    in_the_way[holder] = None
        if option.count is None:
            sound = all(pool.sound for pool in self._inventory.pools(node))
            return free if sound and len(free) == len(devices) else []
        # One that an ended pod's claim still lists would have to be waited for.
        return free if option.admin else sorted(free, key=lambda d: d.id in self._reservations.listing)

    def _follow(self, key: str) -> None:
        before = self.fixed.get(key), key in self._outlasting
        (self._outlasting.add if self._reservations.outlasts_pods(key) else self._outlasting.discard)(key)
        seated = self._seats.get(key)
        self._settle(key)
        # Devices that go from a seat to a plan, or back, stay with their pod.
        after = self.fixed.get(key), key in self._outlasting
        if seated and after[0] == _taken(seated[1]):
            before = after[0], before[1]
        self.revision += before != after and (before[1] or after[1] or key not in self._seats)

    def _settle(self, key: str) -> None:
        grant = self._reservations.grant(key)
        for device in self.fixed.pop(key, ()):
            bump(self.taken, device, -1)
        self._seat(key, None)
        if grant and (key in self.users or key in self._outlasting):
            self.fixed[key] = devices = grant.taken
            for device in devices:
                bump(self.taken, device, 1)
            for holder in dict.fromkeys(self.lent[device] for device in devices if device in self.lent):
                self._seat(holder, self._seats[holder][0])
        elif key in self._specs:
            self._seat(key, Need(self._specs[key], tuple(self.users[key])))

    def _seat(self, holder: Hashable, need: Need | None) -> None:
        """One that finds no devices goes without, and its pod finds out when it is prepared."""
        self._unseat([holder])
        if need and not isinstance(found := self.arrange({holder: need}, SPARE_TRIES), Miss):
            needs = {each: need if each == holder else self._seats[each][0] for each in found}
            self._unseat(found)
            for each, picks in found.items():
                self._seats[each] = needs[each], picks
                self.lent.update(dict.fromkeys(_taken(picks), each))

    def _unseat(self, holders: Iterable[Hashable]) -> None:
        for holder in holders:
            if seat := self._seats.pop(holder, None):
                for device in _taken(seat[1]):
                    del self.lent[device]


def _taken(picks: Picks) -> list[DeviceId]:
    return [device.id for option, device in picks if not option.admin]


def _grant(picks: Picks) -> Grant:
    results = tuple(Result(option.name, device.id, option.admin) for option, device in picks)
    if node := next((device.node for _, device in picks if device.node), None):
        return Grant(results, (NodeTerm((), (Requirement("metadata.name", "In", frozenset([node])),)),))
    terms = [device.term for _, device in picks if device.term]
    labels = tuple(dict.fromkeys(each for term in terms for each in term.labels))
    fields = tuple(dict.fromkeys(each for term in terms for each in term.fields))
    return Grant(results, (NodeTerm(labels, fields),) if terms else None)
