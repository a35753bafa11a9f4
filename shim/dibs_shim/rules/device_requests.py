"""What a claim asks for, and how a pod comes by it."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from dibs_core.resources import NOTHING, Resources, quantity

MOST_DEVICES = 32
"""What one claim's allocation can list."""
NANO = 10**9
"""Capacities and counters are in billionths, the finest that a quantity has."""

Share = tuple[tuple[str, int], ...]
"""So much of each of a device's capacities, by name."""


class DeviceTaint(NamedTuple):
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}={self.value}" if self.value else self.key


class Toleration(NamedTuple):
    key: str
    operator: str
    value: str
    effect: str
    seconds: int | None

    def covers(self, taint: DeviceTaint) -> bool:
        meant = self.key in ("", taint.key) and self.effect in ("", taint.effect)
        return meant and (self.operator == "Exists" or self.value == taint.value)


class Weight(NamedTuple):
    """What one device of an allocation counts for, in whole devices."""

    least: int = 1
    """On its node. These never add up to more than there is, whichever capacity or counter runs out."""
    most: int = 1
    """In quotas."""
    besides: Resources = NOTHING
    """Under the names of extended resources."""

    def __or__(self, other: "Weight") -> "Weight":
        """What covers either."""
        if other is self:
            return self
        return Weight(min(self.least, other.least), max(self.most, other.most), self.besides | other.besides)


WHOLE = Weight()


class Cap(NamedTuple):
    """The most that a node which the pod may use could give. The pod is charged for no more."""

    devices: int
    weight: Weight
    lighter: tuple[tuple[str, Weight], ...] = ()
    """The pools of nodes in which it weighs less, as a share does of a larger device."""

    def weight_in(self, pool: str) -> Weight:
        return dict(self.lighter).get(pool, self.weight)


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Option:
    """One way to meet a request. Make one with `Option.of`: equal is identical."""

    name: str
    """As results spell it: `request`, or `request/alternative`."""
    device_class: str
    selectors: tuple[str, ...]
    count: int | None
    """None for all that match."""
    admin: bool = False
    capacity: Share = ()
    tolerations: tuple[Toleration, ...] = ()

    @staticmethod
    def of(
        name: str,
        device_class: str,
        selectors: tuple[str, ...],
        count: int | None,
        admin: bool = False,
        capacity: Share = (),
        tolerations: tuple[Toleration, ...] = (),
    ) -> "Option":
        key = (name, device_class, selectors, count, admin, capacity, tolerations)
        return _OPTIONS.get(key) or _OPTIONS.setdefault(key, Option(*key))

    def __str__(self) -> str:
        selectors = " && ".join(" ".join(selector.split()) for selector in self.selectors)
        shown = selectors if len(selectors) <= 200 else f"{selectors[:200]}..."
        matching = f" matching `{shown}`" if shown else ""
        amounts = ", ".join(f"{name} {spell_amount(amount)}" for name, amount in self.capacity)
        return f"of class {self.device_class}{matching}" + (f" with {amounts}" if amounts else "")

    def is_among(self, requests: tuple[str, ...]) -> bool:
        """A list of none means all, and a request's name covers its alternatives."""
        return not requests or self.name in requests or self.name.partition("/")[0] in requests


class Constraint(NamedTuple):
    """The devices of these requests have one value of this attribute, or all have different ones."""

    attribute: str
    requests: tuple[str, ...]
    distinct: bool = False

    def __str__(self) -> str:
        return f"that differ in {self.attribute}" if self.distinct else f"with one {self.attribute}"


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class ClaimSpec:
    """Equal is identical, so the claims of one template share theirs."""

    requests: tuple[tuple[Option, ...], ...]
    """For each, the options in order of preference."""
    constraints: tuple[Constraint, ...]
    unsupported: str
    """A feature that it needs and dibs lacks."""
    whole: "ClaimSpec | None" = None
    """The claim as it is written, if quotas have closed some of its alternatives."""
    resources: tuple[str, ...] = ()
    """Where it stands for containers' requests, the resource of each of its own requests."""

    def on(self, served: frozenset[str]) -> "ClaimSpec":
        """What is left of it on a node that serves only these extended resources by claim."""
        return self if served.issuperset(self.resources) else _serving(self, served)

    @property
    def has_alternatives(self) -> bool:
        return any(len(request) > 1 for request in self.requests)

    @property
    def options(self) -> list[Option]:
        return [option for request in self.requests for option in request]


class DeviceUse(NamedTuple):
    """One of a pod's `resourceClaims`, or the claim that serves its extended resources."""

    claim: str
    """`namespace/name`. Empty until the claim has been made, as it is for a missing member."""
    template: str = ""
    """`namespace/name`, where each pod has a claim of its own."""
    spec: ClaimSpec | None = None
    """None until the claim or the template is known."""
    undecided: bool = False
    """Whether it has alternatives, and which it takes is up to this pod alone."""
    caps: tuple[tuple[Option, Cap], ...] = ()
    """For each option whose charge depends on the node."""
    unsurveyed: bool = False
    """Its spec is left out until its selectors have been run on all devices, a turn at a time."""
    extended: bool = False
    """Whether it is the claim that dibs makes for the pod."""


class Portion(NamedTuple):
    """What one container requests of an extended resource."""

    container: str
    lasting: bool
    """False for an init container that ends before the next starts."""
    resource: str
    amount: int


_OPTIONS: WeakValueDictionary[Hashable, Option] = WeakValueDictionary()


@lru_cache(maxsize=256)
def _serving(spec: ClaimSpec, served: frozenset[str]) -> ClaimSpec:
    kept = [pair for pair in zip(spec.requests, spec.resources, strict=False) if pair[1] in served]
    return ClaimSpec(tuple(request for request, _ in kept), (), "", None, tuple(name for _, name in kept))


def spell_amount(amount: int) -> str:
    """Of a capacity, as a quantity."""
    if amount % NANO:
        return f"{amount // 10**6}m" if amount % 10**6 == 0 else f"{amount}n"
    return quantity("memory", amount // NANO)
