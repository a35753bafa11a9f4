"""Choosing devices for several claims at once.

Only alternatives and the values of constraints are tried in turn. Given those, which request gets which
device is a bipartite matching, so like devices never make the search explode. Shares, partitions and
devices that must differ cannot be matched, and are tried in turn too.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from dibs_shim.devices.gauge import Gauge
from dibs_shim.devices.shares import share_of
from dibs_shim.rules.device_records import Device, Field, Value
from dibs_shim.rules.device_requests import MOST_DEVICES, ClaimSpec, Constraint, Option

Picks = list[tuple[Option, Device]]
_Fields = dict[tuple[int, int], Field]
"""By claim and constraint."""


class Want(NamedTuple):
    spec: ClaimSpec
    offer: Callable[[Option], list[Device]]
    """The devices that an option may take, the best first. For `All`, none unless it may take them all."""


class Miss(NamedTuple):
    """Why there is no choice: the furthest request that the search has come to."""

    request: tuple[Option, ...]
    constraint: Constraint | None = None
    gave_up: bool = False


class Search:
    def __init__(self, wants: Sequence[Want], gauge: Gauge) -> None:
        self.tries = 0
        self.steps = 0
        self._wants, self._gauge = wants, gauge
        self._requests = [(at, request) for at, want in enumerate(wants) for request in want.spec.requests]
        self._offers: list[list[tuple[Option, list[Device]]]] = []
        self._chosen: dict[int, tuple[Option, dict[Hashable, Device]]] = {}
        self._owners: dict[Hashable, int] = {}
        self._values: dict[tuple[int, int], Value] = {}
        """By claim and constraint."""
        self._used_values: set[tuple[tuple[int, int], Value | None]] = set()
        """Of the constraints under which devices must differ."""
        self._suits: dict[Hashable, list[int]] = {}
        self._totals = [0] * len(wants)

    def run(self, spare_tries: int) -> list[Picks] | Miss:
        """Beyond a few tries for each request, it may use the spare ones."""
        for claim, request in self._requests:
            offers = [(option, self._wants[claim].offer(option)) for option in request]
            self.steps += sum(5 + len(devices) for _, devices in offers)
            self._offers.append([offer for offer in offers if len(offer[1]) >= (offer[0].count or 1)])
            if not self._offers[-1]:
                return Miss(request)
        order = self._put_the_forced_first()
        requests = self._requests
        self.tries = -16 - 2 * len(requests)
        stack: list[Iterator[bool]] = []
        furthest, fits = 0, True
        while not (fits and len(stack) == len(requests)):
            if fits:
                furthest = max(furthest, len(stack))
                stack.append(self._choices(len(stack)))
            self.tries += 1
            if self.tries > spare_tries:
                return Miss(requests[furthest][1], gave_up=True)
            if (choice := next(stack[-1], None)) is None:
                stack.pop()
                if not stack:
                    return self._miss(furthest)
            fits = bool(choice)
        picks: list[Picks] = [[] for _ in self._wants]
        for at in map(order.index, range(len(order))):
            (claim, _), (option, devices) = requests[at], self._chosen[at]
            picks[claim] += [
                (option, device) for key, device in devices.items() if self._owners.get(key) == at
            ]
        return picks

    def _put_the_forced_first(self) -> list[int]:
        """Or a request with a choice might try every way to take what a later one cannot do without."""

        def has_a_choice(at: int) -> bool:
            (option, offered), *others = self._offers[at]
            return bool(others) or len(offered) > (option.count or len(offered))

        order = sorted(range(len(self._requests)), key=has_a_choice)
        self._requests = [self._requests[at] for at in order]
        self._offers = [self._offers[at] for at in order]
        return order

    def _miss(self, at: int) -> Miss:
        claim, request = self._requests[at]
        constraints = self._wants[claim].spec.constraints
        return Miss(request, next((c for c in constraints if request[0].is_among(c.requests)), None))

    def _choices(self, at: int) -> Iterator[bool]:
        """For each way to meet the request, whether it goes with the earlier ones. Each is then undone."""
        claim = self._requests[at][0]
        for option, offered in self._offers[at]:
            count = option.count or len(offered)
            self._totals[claim] += count
            for devices in self._candidates(claim, option, offered, count):
                if len(devices) < count or self._totals[claim] > MOST_DEVICES:
                    yield False
                    continue
                keyed = {_key(claim, at, option, device): device for device in devices}
                self._chosen[at] = option, keyed
                yield self._match(at, count)
                for key in keyed:
                    if self._owners.get(key) == at:
                        del self._owners[key]
            self._totals[claim] -= count

    def _candidates(
        self, claim: int, option: Option, offered: list[Device], count: int
    ) -> Iterator[list[Device]]:
        """Lists of devices, of which any so many will do."""
        apart = self._fields(claim, option, distinct=True)
        for devices in self._constrained(claim, option, offered):
            if apart or (not option.admin and any(device.metered for device in devices)):
                yield from self._subsets(option, apart, devices, count)
            else:
                yield devices

    def _subsets(
        self, option: Option, apart: _Fields, devices: list[Device], count: int
    ) -> Iterator[list[Device]]:
        """Each is on the gauge until the next is asked for. A dead end gives one that is too short."""
        if not count:
            yield []
            return
        self.steps += len(devices) * (1 + len(apart))
        if apart:
            devices = self._differing(apart, devices, count)
        gauge, tried = self._gauge, set[Hashable]()
        for at, device in enumerate(devices[: max(0, len(devices) - count + 1)]):
            share, metered = share_of(option.capacity, device), device.metered and not option.admin
            if (metered and not gauge.fits(device, share)) or (tried and self._likeness(device) in tried):
                continue
            values = {(key, device.values[field]) for key, field in apart.items()}
            self._used_values |= values
            if metered:
                gauge.add(device, share, 1)
            for rest in self._subsets(option, apart, devices[at + 1 :], count - 1):
                yield [device, *rest]
            if metered:
                gauge.add(device, share, -1)
            self._used_values -= values
            tried.add(self._likeness(device))
        if not tried:
            yield []

    def _differing(self, apart: _Fields, devices: list[Device], count: int) -> list[Device]:
        """Those whose values are still to be had. None, if they have too few between them."""
        for key, field in apart.items():
            devices = [
                d for d in devices if field in d.values and (key, d.values[field]) not in self._used_values
            ]
        enough = all(len({each.values[field] for each in devices}) >= count for field in apart.values())
        return devices if enough else []

    def _likeness(self, device: Device) -> Hashable:
        """Where a shared device leads nowhere, so does one that is as full and suits the same requests."""
        if device.counters or not device.shared or any(want.spec.constraints for want in self._wants):
            return device.id
        if not self._suits:
            for number, (_, offered) in enumerate(offer for offers in self._offers for offer in offers):
                self.steps += len(offered)
                for each in offered:
                    self._suits.setdefault(each.id, []).append(number)
        left = self._gauge.left(device) or {}
        return device.capacities, tuple(left.values()), tuple(self._suits[device.id])

    def _fields(self, claim: int, option: Option, distinct: bool) -> _Fields:
        return {
            (claim, at): Field("attributes", *constraint.attribute.rpartition("/")[::2])
            for at, constraint in enumerate(self._wants[claim].spec.constraints)
            if constraint.distinct == distinct and option.is_among(constraint.requests)
        }

    def _constrained(self, claim: int, option: Option, offered: list[Device]) -> Iterator[list[Device]]:
        """The devices, grouped by the values of the constraints that no earlier request has settled."""
        fields = self._fields(claim, option, distinct=False)
        self.steps += 10 + len(offered) * (1 + len(fields))
        if not fields:
            yield offered
            return
        settled = dict(self._values)
        groups: dict[tuple[Value, ...], list[Device]] = {}
        for device in offered:
            values = tuple(filter(None, map(device.values.get, fields.values())))
            if len(values) == len(fields) and values == tuple(map(settled.get, fields, values)):
                groups.setdefault(values, []).append(device)
        for values, devices in groups.items():
            self._values = settled | dict(zip(fields, values, strict=True))
            yield devices
        self._values = settled

    def _match(self, at: int, count: int) -> bool:
        owners = self._owners
        for key in self._chosen[at][1]:
            if count and key not in owners:
                owners[key], count = at, count - 1
        return all(self._augment(at) for _ in range(count))

    def _augment(self, first: int) -> bool:
        """Gets the request one more device, by having others pass theirs on and take one that is free."""
        owners = self._owners
        came_by: dict[int, tuple[int, Hashable] | None] = {first: None}
        for at in (reached := [first]):
            self.steps += len(self._chosen[at][1])
            for key in self._chosen[at][1]:
                if key not in owners:
                    step: tuple[int, Hashable] | None = (at, key)
                    while step:
                        owners[step[1]], step = step[0], came_by[step[0]]
                    return True
                if owners[key] not in came_by:
                    came_by[owners[key]] = (at, key)
                    reached.append(owners[key])
        return False


def _key(claim: int, request: int, option: Option, device: Device) -> Hashable:
    """What only one request can have. Neither a share nor access as an administrator takes the device."""
    if device.shared:
        return "share", request, device.id
    return (claim, device.id) if option.admin else device.id
