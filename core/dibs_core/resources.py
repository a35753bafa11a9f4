"""Exact resource vectors. `cpu` is in millicores; everything else is in its own units.

A part of a device is made by `part`. It is exact, does all that an int does here, and is typed as one.
So whole amounts cost nothing. What leaves the program goes through `quantity` or `number`.
"""

from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import lru_cache
from math import ceil
from operator import add, mul, sub
from typing import Any, cast

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
POOL = "@"
"""`RESOURCE@POOL` is a resource on the nodes of one pool."""

_BYTE_UNITS = [(f"{prefix}i", 1024 ** (n + 1)) for n, prefix in enumerate("KMGTPE")][::-1] + [
    (prefix, 1000 ** (n + 1)) for n, prefix in enumerate("kMGTPE")
][::-1]


class Resources(Mapping[str, int]):
    """An immutable vector. A missing resource is zero, and zeros are not kept."""

    __slots__ = ("_amounts", "_hash", "pairs")

    def __init__(self, amounts: Mapping[str, int] | None = None) -> None:
        self.pairs = tuple(sorted(pair for pair in (amounts or {}).items() if pair[1]))
        self._amounts = dict(self.pairs)
        self._hash = hash(self.pairs)

    def __getitem__(self, name: str) -> int:
        return self._amounts[name]

    def get(self, name: str, default: Any = None) -> Any:
        """Mapping's own goes through an exception for each missing name."""
        return self._amounts.get(name, default)

    def __contains__(self, name: object) -> bool:
        return name in self._amounts

    def __iter__(self) -> Iterator[str]:
        return iter(self._amounts)

    def __len__(self) -> int:
        return len(self.pairs)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if type(other) is Resources:
            return self.pairs == other.pairs
        return self._amounts == other

    def __add__(self, other: "Resources") -> "Resources":
        if not self.pairs:
            return other
        total = Tally(self._amounts)
        total.add(other)
        return Resources(total)

    def __mul__(self, count: int) -> "Resources":
        if count == 1:
            return self
        return Resources({name: amount * count for name, amount in self.pairs})

    def __or__(self, other: "Resources") -> "Resources":
        """The larger figure of each resource."""
        if other is self or not other.pairs:
            return self
        return Resources({name: max(self.get(name, 0), other.get(name, 0)) for name in {*self, *other}})

    def __repr__(self) -> str:
        return f"Resources({self._amounts})"

    def __str__(self) -> str:
        return describe(self)

    def fits(self, room: Mapping[str, int]) -> bool:
        """Tests only what is asked for, so room that is overdrawn in something else will do."""
        for name, amount in self.pairs:  # noqa: SIM110 (the hottest loop of the core; all() takes twice as long)
            if room.get(name, 0) < amount:
                return False
        return True

    def copies(self, room: Mapping[str, int], most: int = 1 << 30) -> int:
        """How many times this fits into `room`."""
        for name, amount in self.pairs:
            times = room.get(name, 0) // amount
            if times < most:
                if times <= 0:
                    return 0
                most = times
        return most

    def beyond(self, room: Mapping[str, int]) -> "Resources":
        """By how much this exceeds `room`."""
        return Resources({name: max(0, amount - room.get(name, 0)) for name, amount in self.pairs})


class Tally(dict[str, int]):
    """A running sum of vectors. Entries can be zero or negative."""

    __slots__ = ()

    def add(self, size: Resources) -> None:
        for name, amount in size.pairs:
            self[name] = self.get(name, 0) + amount

    def subtract(self, size: Resources) -> None:
        for name, amount in size.pairs:
            self[name] = self.get(name, 0) - amount


NOTHING = Resources()


def part(amount: int | Fraction, whole: int = 1) -> int:
    """The exact quotient, as an amount of a device."""
    return _ratio(amount.numerator, amount.denominator * whole)


def _ratio(numerator: int, denominator: int) -> int:
    return cast(int, _Part(numerator, denominator)) if numerator % denominator else numerator // denominator


def _exactly(combine: Callable[[Any, Any], Any], numerator: Callable[[int, int, int, int], int]) -> Any:
    def operation(one: Fraction, other: Any) -> Any:
        if isinstance(other, float):
            return combine(float(one), other)
        a, b, c, d = one.numerator, one.denominator, other.numerator, other.denominator
        return _ratio(numerator(a, b, c, d), b * d)

    return operation


class _Part(Fraction):
    """As with ints, a sum or a product that is whole is an int, and a quotient is a float."""

    __slots__ = ()

    __add__ = __radd__ = _exactly(add, lambda a, b, c, d: a * d + c * b)
    __sub__ = _exactly(sub, lambda a, b, c, d: a * d - c * b)
    __rsub__ = _exactly(lambda one, other: other - one, lambda a, b, c, d: c * b - a * d)
    __mul__ = __rmul__ = _exactly(mul, lambda a, _, c, __: a * c)

    def __neg__(self) -> Any:
        return self * -1

    def __truediv__(self, other: Any) -> Any:
        return float(self) / other

    def __rtruediv__(self, other: Any) -> Any:
        return other / float(self)

    def __format__(self, spec: str) -> str:
        return format(float(self), spec or "g")


def number(amount: float) -> float:
    """For JSON, which has no fractions. A whole amount is an int."""
    return int(amount) if amount == int(amount) else float(amount)


@lru_cache(maxsize=8192)
def with_pool(size: Resources, pool: str) -> Resources:
    """What the size is charged on a node of that pool: each resource, and the same again with `@POOL`."""
    return Resources({**size, **{name + POOL + pool: n for name, n in size.pairs}}) if pool else size


def plain_name(name: str) -> str:
    return name.partition(POOL)[0]


def by_plain_name(amounts: Mapping[str, int]) -> dict[str, list[str]]:
    """The names that have a pool, under their plain resource."""
    parts: dict[str, list[str]] = {}
    for name in amounts:
        if POOL in name:
            parts.setdefault(plain_name(name), []).append(name)
    return parts


def with_sums(guaranteed: Mapping[str, int]) -> dict[str, int]:
    """A guarantee in a pool counts towards the plain resource's."""
    sums = {
        name: sum(map(guaranteed.__getitem__, parts)) for name, parts in by_plain_name(guaranteed).items()
    }
    return {**guaranteed, **{name: max(amount, guaranteed.get(name, 0)) for name, amount in sums.items()}}


def is_extended(name: str) -> bool:
    """Whether it is a GPU or the like. Kubernetes' own resources have no domain."""
    return "/" in name


def quantity(name: str, amount: float) -> str:
    """An amount as Kubernetes spells it: `500m`, `4`, `1536Mi`. A part is rounded up to a thousandth."""
    if amount != int(amount):
        return f"{ceil(round(amount * 1000, 6)) / 1000:.3f}".rstrip("0").rstrip(".")
    name, amount = plain_name(name), int(amount)
    if name == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and (name in (MEMORY, "ephemeral-storage") or name.startswith("hugepages-")):
        spellings = [f"{amount // unit}{suffix}" for suffix, unit in _BYTE_UNITS if amount % unit == 0]
        return min(spellings, key=len, default=str(amount))
    return str(amount)


def describe(amounts: Mapping[str, float]) -> str:
    """For people: `cpu 4, memory 1Gi`. The pod count is left out unless it is all there is."""
    names = [name for name in sorted(amounts) if plain_name(name) != PODS] or list(amounts)
    return ", ".join(f"{name} {quantity(name, amounts[name])}" for name in names) or "nothing"
