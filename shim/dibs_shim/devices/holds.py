"""Which devices are held, by the pods and slots that have room, for real or in a trial.

A claim that is allocated, or about to be, has its devices for good. Any other only has a seat: devices
that show it can be met, and that are swapped for others if a newcomer needs them. So the order in which
pods come makes no difference, and a trial that rolls back leaves every claim as well off as it was.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import partial
from itertools import islice
from typing import NamedTuple

from dibs_core.records import NodeSpec
from dibs_shim.devices.gauge import Gauge
from dibs_shim.devices.inventory import Inventory
from dibs_shim.devices.pools import Pool
from dibs_shim.devices.reservations import Reservations
from dibs_shim.devices.search import Miss, Picks, Search, Want
from dibs_shim.devices.shares import result_of, share_of
from dibs_shim.rules.counts import bump, bump_row
from dibs_shim.rules.device_records import Device, DeviceId, Grant, Result
from dibs_shim.rules.device_requests import ClaimSpec, DeviceUse, Option, Share
from dibs_shim.rules.labels import Requirement
from dibs_shim.rules.selectors import NodeTerm
from dibs_shim.rules.taints import taints_of

SPARE_TRIES = 500
_MOST_MOVED = 128
_STEPS_PER_LOOK = 25
"""Judging a node without a search, and wording its refusal."""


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
        self.fixed: dict[str, list[Result]] = {}
        self.taken: dict[DeviceId, int] = {}
        """How many claims have it whole, for good. More than one is another scheduler's doing."""
        self.lent: dict[DeviceId, Hashable] = {}
        self.shares: dict[DeviceId, dict[tuple[Hashable, Share], int]] = {}
        """By holder, whether for good or as a seat."""
        self.reshared: set[DeviceId] = set()
        """An inbox of the devices whose shares have changed."""
        self.stirred: set[tuple[str, str]] = set()
        """An inbox of the pools whose `state` may have changed."""
        self._states: dict[tuple[str, str], tuple[Pool, Hashable]] = {}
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
        self._unseat(list(self._seats))
        for table in (self.users, self._specs, self._stand_ins):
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
        if key not in self._seats:
            return None
        need, picks = self._seats[key]
        return _grant(picks, next(iter(need.nodes)))

    def held(self, movers: Collection[Hashable], device: DeviceId) -> list[Share | None]:
        """What others than these have of a device. None stands for the whole."""
        found: list[Share | None] = []
        if device in self.taken or (device in self.lent and self.lent[device] not in movers):
            found.append(None)
        if device in self.shares:
            for (holder, share), count in self.shares[device].items():
                if holder not in movers:
                    found += [share] * count
        return found

    def gauge(self, movers: Collection[Hashable] = ()) -> Gauge:
        return Gauge(self._inventory, partial(self.held, movers))

    def state(self, pool: Pool) -> Hashable:
        """Who has what of its devices. It is the same again once a trial has rolled back."""
        self._spend(_STEPS_PER_LOOK)
        known = self._states.get(pool.key)
        if not (known and known[0] is pool):
            self._spend(2 * len(pool.devices))
            whole = ((each, each in self.taken or self.lent.get(each)) for each in pool.devices)
            shares = Counter(
                (device, holder in self.fixed or holder, share, count)
                for device in pool.devices
                for (holder, share), count in self.shares.get(device, {}).items()
            )
            # A frozenset keeps its hash.
            known = self._states[pool.key] = pool, frozenset([*whole, *shares.items()])
        return known[1]

    def pool_changed(self, pool: Pool) -> None:
        """Seats whose devices may no longer suit, as after a taint, move if they can."""
        self._stir(pool.key)
        self.reshared.update(device for device in pool.devices if device in self.shares)
        for holder in self._seated(pool.devices.values()) if self._seats else ():
            need = self._seats[holder][0]
            if not isinstance(found := self.arrange({holder: need}, SPARE_TRIES), Miss):
                self._take_seats(found, holder, need)

    def arrange(self, needs: dict[Hashable, Need], spare_tries: int) -> dict[Hashable, Picks] | Miss:
        """Devices for these holders, and for those that must move for them. Changes nothing."""
        first = None
        while True:
            in_the_way: dict[Hashable, None] = {}
            gauge, metered = self.gauge(needs), list[Device]()
            offer = partial(self._offer, needs, gauge, in_the_way, metered)
            search = Search([Want(self._spec(need), partial(offer, need)) for need in needs.values()], gauge)
            began = self._inventory.steps
            found = search.run(spare_tries)
            self._spend(10 + search.steps + gauge.steps + self._inventory.steps - began)
            self.tries += max(0, search.tries)
            if not isinstance(found, Miss):
                return dict(zip(needs, found, strict=True))
            first = first or found
            if metered:
                in_the_way |= {
                    each: None for each in self._seated(self.with_kin(metered)) if each not in needs
                }
            if found.gave_up or len(needs) >= _MOST_MOVED or self._futile(needs, in_the_way):
                return first
            needs = {holder: self._seats[holder][0] for holder in islice(in_the_way, _MOST_MOVED)} | needs

    def _futile(self, needs: Mapping[Hashable, Need], in_the_way: Collection[Hashable]) -> bool:
        """Changing places does not help if all want one device of the same kind, on the same nodes."""
        if not in_the_way:
            return True
        kinds = {
            (n.spec, *n.nodes) for n in (*needs.values(), *(self._seats[each][0] for each in in_the_way))
        }
        options = next(iter(needs.values())).spec.options
        if len(kinds) > 1 or len(options) > 1 or options[0].count != 1:
            return False
        # Like partitions can overlap in more than one way.
        return not any(device.counters for each in in_the_way for _, device in self._seats[each][1])

    def _spec(self, need: Need) -> ClaimSpec:
        node = self._nodes.get(next(iter(need.nodes))) if need.spec.resources else None
        return need.spec.on(taints_of(node).by_claim) if node else need.spec

    def _offer(
        self,
        movers: Collection[Hashable],
        gauge: Gauge,
        in_the_way: dict[Hashable, None],
        metered: list[Device],
        need: Need,
        option: Option,
    ) -> list[Device]:
        """Adds to `in_the_way` and to `metered` what a second search, in which others move, would need."""
        if not all(name in self._nodes for name in need.nodes):
            return []
        node, *others = (self._nodes[name] for name in need.nodes)
        inventory = self._inventory
        devices, sound = inventory.suiting(option, node), all(pool.sound for pool in inventory.pools(node))
        free = []
        for device in devices:
            if (others and not all(map(device.reaches, others))) or not (
                sound or inventory.pool(device.id).sound
            ):
                continue
            if option.admin:
                free.append(device)
            elif device.metered or device.id in self.shares:
                metered.append(device)
                if gauge.fits(device, share_of(option.capacity, device)):
                    free.append(device)
            elif device.id not in self.taken:
                if (holder := self.lent.get(device.id)) is None or holder in movers:
                    free.append(device)
                else:
                    in_the_way[holder] = None
        if option.count is None:
            return free if sound and len(free) == len(devices) and not inventory.taint(option, node) else []
        return free if option.admin else sorted(free, key=partial(self._rank, gauge))

    def _rank(self, gauge: Gauge, device: Device) -> tuple[float, ...]:
        """What is ready comes first, then what leaves most devices whole."""
        slow = bool(device.binding.conditions)
        # One that an ended pod's claim still lists would have to be waited for.
        awaited = device.id in self._reservations.listing
        if not device.metered:
            return slow, 0, 0, 1, awaited
        own, around = gauge.fullness(device)
        size = self._inventory.pool(device.id).parts[device.id].most if device.counters else 0
        return slow, -own, -around, size, awaited

    def with_kin(self, devices: Iterable[Device]) -> Iterable[Device]:
        found: dict[DeviceId, Device] = {}
        for device in devices:
            if device.id not in found:
                found |= {each.id: each for each in self._inventory.pool(device.id).kin(device)}
        return found.values()

    def _seated(self, devices: Iterable[Device]) -> list[Hashable]:
        """Those who have a seat on any of them."""
        holders: list[Hashable] = []
        for device in devices:
            holders += [self.lent.get(device.id), *(holder for holder, _ in self.shares.get(device.id, ()))]
        return [holder for holder in dict.fromkeys(holders) if holder in self._seats]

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
        results = grant.taken if grant and (key in self.users or key in self._outlasting) else None
        if results is not None and results == self.fixed.get(key):
            return
        seat = self._seats.get(key)
        self._unseat([key])
        self._book(key, self.fixed.pop(key, ()), -1)
        if results is not None:
            self.fixed[key] = results
            self._book(key, results, 1)
            if self._seats and not (seat and results == _taken(seat[1])):
                self._make_way(results)
        elif key in self._specs:
            self._seat(key, Need(self._specs[key], tuple(self.users[key])))

    def _stir(self, pool: tuple[str, str]) -> None:
        if self._states.pop(pool, None):
            self.stirred.add(pool)

    def _book(self, key: str, results: Iterable[Result], by: int) -> None:
        for result in results:
            self._stir(result.device[:2])
            if result.share is None:
                bump(self.taken, result.device, by)
            else:
                self._share(key, result.device, result.share, by)

    def _share(self, holder: Hashable, device: DeviceId, share: Share, by: int) -> None:
        bump_row(self.shares, device, (holder, share), by)
        self.reshared.add(device)

    def _make_way(self, results: Iterable[Result]) -> None:
        devices = filter(None, (self._inventory.device(result.device) for result in results))
        for holder in self._seated(self.with_kin(devices)):
            self._seat(holder, self._seats[holder][0])

    def _seat(self, holder: Hashable, need: Need | None) -> None:
        """One that finds no devices goes without, and its pod finds out when it is prepared."""
        self._unseat([holder])
        if need and not isinstance(found := self.arrange({holder: need}, SPARE_TRIES), Miss):
            self._take_seats(found, holder, need)

    def _take_seats(self, found: Mapping[Hashable, Picks], holder: Hashable, need: Need) -> None:
        needs = {each: need if each == holder else self._seats[each][0] for each in found}
        self._unseat(found)
        for each, picks in found.items():
            self._seats[each] = needs[each], picks
            for result in _taken(picks):
                self._stir(result.device[:2])
                if result.share is None:
                    self.lent[result.device] = each
                else:
                    self._share(each, result.device, result.share, 1)

    def _unseat(self, holders: Iterable[Hashable]) -> None:
        for holder in holders:
            seat = self._seats.pop(holder, None)
            for result in _taken(seat[1]) if seat else ():
                self._stir(result.device[:2])
                if result.share is None:
                    del self.lent[result.device]
                else:
                    self._share(holder, result.device, result.share, -1)


def _taken(picks: Picks) -> list[Result]:
    return [result_of(option, device) for option, device in picks if not option.admin]


def _grant(picks: Picks, node: str) -> Grant:
    results = tuple(result_of(option, device) for option, device in picks)
    if any(device.node or device.binds_to_node for _, device in picks):
        return Grant(results, (NodeTerm((), (Requirement("metadata.name", "In", frozenset([node])),)),))
    terms = [device.term for _, device in picks if device.term]
    labels = tuple(dict.fromkeys(each for term in terms for each in term.labels))
    fields = tuple(dict.fromkeys(each for term in terms for each in term.fields))
    return Grant(results, (NodeTerm(labels, fields),) if terms else None)
