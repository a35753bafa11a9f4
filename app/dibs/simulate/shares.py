"""Shares of devices. The core adds them up for each node; which device has which is kept here."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from dibs_core.records import PLAIN, NodeSpec, Shape, Traits
from dibs_core.resources import Resources
from dibs_core.rules import Label, NodeFilter, Penalty, Pin, Rules

_WHOLE = 10**15
"""A device, in parts so fine that rounding a share down to them lets no more of them fit."""

_Wants = tuple[tuple[str, int, int], ...]
"""For each resource, so many devices and so much of each."""
_Seat = tuple[tuple[str, int, int], ...]
"""For each device, its resource, its index on the node, and how much is taken."""
_Holder = tuple[str, str]
"""Who has devices, and on which node."""


@dataclass(frozen=True, slots=True)
class Wanting:
    """The traits of a pod that asks for devices of a kind that is shared."""

    wants: _Wants
    holder: str = field(compare=False)
    """The pod, or its gang: members end together, so it does not matter which of them has which device."""
    stateful: bool = True
    exclusion: None = None
    charges: tuple[()] = ()

    @property
    def labels(self) -> dict[str, str]:
        return {}


def shared_resources(sizes: Iterable[Resources]) -> frozenset[str]:
    return frozenset(name for size in set(sizes) for name, amount in size.pairs if 0 < amount < 1)


def traits_for(holder: str, size: Resources, shared: frozenset[str]) -> Traits:
    return Wanting(wants, holder) if shared and (wants := _wants(size, shared)) else PLAIN


@lru_cache(maxsize=4096)
def _wants(size: Resources, shared: frozenset[str]) -> _Wants:
    return tuple(
        (name, 1, int(amount * _WHOLE)) if amount < 1 else (name, amount, _WHOLE)
        for name, amount in size.pairs
        if name in shared
    )


class SharingRules(Rules):
    """A share goes to the fullest device that has room for it, and stays there."""

    def __init__(self, static: Rules, shared: Collection[str]) -> None:
        super().__init__()
        self._static, self._shared = static, shared
        self.left: dict[str, dict[str, list[int]]] = {}
        """By node and resource, what is free of each device."""
        self._open: dict[str, dict[str, int]] = {name: {} for name in shared}
        """By resource and node, the most that is free of a device with shares on it."""
        self._seats: dict[_Holder, list[_Seat]] = {}
        self._settled: dict[_Holder, list[_Seat]] = {}
        """Of those that have changed since `settle`: their seats then."""
        self._latest: dict[tuple[_Holder, int], _Seat] = {}

    def settle(self) -> None:
        """Called between the core's rounds. Within one, a trial's rollback gives each pod its seat back."""
        self._settled.clear()
        self._latest.clear()

    def set_node(self, node: NodeSpec) -> None:
        self._static.set_node(node)
        devices = {name: [_WHOLE] * node.allocatable.get(name, 0) for name in self._shared}
        self.left.setdefault(node.name, devices)

    def static_filter(self, selector: Hashable, node: NodeSpec) -> str | None:
        return self._static.static_filter(selector, node)

    def pin(self, selector: Hashable) -> Pin | None:
        return self._static.pin(selector)

    def labelled(self, labels: Iterable[Label]) -> Collection[str]:
        return self._static.labelled(labels)

    def crowd(self, labels: Iterable[Label]) -> int:
        return self._static.crowd(labels)

    def static_penalty(self, selector: Hashable) -> Penalty | None:
        return self._static.static_penalty(selector)

    def penalty(self, shape: Shape, traits: Traits) -> Penalty | None:
        return self._static.static_penalty(shape.selector)

    def add(self, traits: Traits, node: str) -> None:
        if not isinstance(traits, Wanting):
            return
        holder, left = (traits.holder, node), self.left[node]
        seats = self._seats.setdefault(holder, [])
        at, settled = len(seats), self._settled.setdefault(holder, seats.copy())
        earlier = [*settled[at : at + 1], self._latest.get((holder, at))]
        free = (seat for seat in earlier if seat and all(left[name][i] >= n for name, i, n in seat))
        seats.append(next(free, ()) or _tightest(traits.wants, left))
        self._book(node, seats[-1], 1)

    def remove(self, traits: Traits, node: str) -> None:
        if not isinstance(traits, Wanting):
            return
        holder = traits.holder, node
        seats = self._seats[holder]
        self._settled.setdefault(holder, seats.copy())
        seat = seats.pop()
        self._latest[holder, len(seats)] = seat
        self._book(node, seat, -1)
        if not seats:
            del self._seats[holder]

    def filter(self, shape: Shape, traits: Traits) -> NodeFilter | None:
        if not isinstance(traits, Wanting):
            return None

        def node_filter(node: NodeSpec) -> str | None:
            for name, count, amount in traits.wants:
                if len([free for free in self.left[node.name][name] if free >= amount]) < count:
                    return f"have their free {name} split over devices that are shared"
            return None

        return node_filter

    def interacts(self, traits: Traits, other: Traits) -> bool:
        if not (isinstance(traits, Wanting) and isinstance(other, Wanting)):
            return False
        return any(
            name == theirs and min(amount, their_amount) < _WHOLE
            for name, _, amount in traits.wants
            for theirs, _, their_amount in other.wants
        )

    def sharing(self, traits: Traits) -> Collection[str]:
        shares = (want for want in traits.wants if want[2] < _WHOLE) if isinstance(traits, Wanting) else ()
        return {
            node for name, _, amount in shares for node, most in self._open[name].items() if most >= amount
        }

    def _book(self, node: str, seat: _Seat, sign: int) -> None:
        for name, index, amount in seat:
            devices = self.left[node][name]
            devices[index] -= sign * amount
            self._open[name].pop(node, None)
            if parts := [free for free in devices if 0 < free < _WHOLE]:
                self._open[name][node] = max(parts)


def _tightest(wants: _Wants, left: dict[str, list[int]]) -> _Seat:
    """Devices without room come last: a trial may put back a pod whose room it has given away."""
    seat = []
    for name, count, amount in wants:
        ranked = sorted((free < amount, free, index) for index, free in enumerate(left[name]))
        seat += [(name, index, amount) for _, _, index in ranked[:count]]
    return tuple(seat)
