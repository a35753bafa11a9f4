"""Quotas: what a queue, or a user or group within one, uses and may use."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from dibs_core.equivalents import Equivalents, counted
from dibs_core.records import Charge, Spared, User
from dibs_core.resources import Resources, Tally, by_plain_name, with_pool

APPLICATIONS = "applications"
"""Counted like a resource, so that `maxapplications` is tested, waited for and earmarked like any quota."""

ONE_APPLICATION = Resources({APPLICATIONS: 1})


@lru_cache(maxsize=4096)
def with_application(size: Resources) -> Resources:
    return size + ONE_APPLICATION


SharedCharge = tuple[Hashable, str, int]
"""An amount of one resource that an account pays for once, however many pods have it."""


@lru_cache(maxsize=4096)
def cost(
    size: Resources, charges: tuple[Charge, ...], pool: str, equivalents: Equivalents
) -> tuple[Resources, tuple[SharedCharge, ...]]:
    """What a pod in that pool is charged: by itself, and together with others."""
    own = sum((amounts for key, amounts in charges if key is None), size)
    shared = []
    for key, amounts in charges:
        if key == Spared(pool):
            own = own.beyond(amounts)
        elif not (key is None or isinstance(key, Spared)):
            shared.append((key, with_pool(counted(amounts, equivalents), pool)))
    own = counted(own, equivalents)
    return with_pool(own, pool), tuple((key, *pair) for key, amounts in shared for pair in amounts.pairs)


@dataclass(slots=True, eq=False, weakref_slot=True)
class Account:
    path: str
    holder: str = ""
    """`user NAME` or `group NAME` for a limit; empty for the queue's own account."""
    limit: Mapping[str, int] = field(default_factory=dict)
    used: Tally = field(default_factory=Tally)
    long_running: Tally = field(default_factory=Tally)
    """The part of `used` that is not finite work. What is shared does not count."""
    shares: Counter[SharedCharge] = field(default_factory=Counter)
    in_pools: Mapping[str, int] = field(default_factory=dict)
    """The resources that it limits in some pool, each with the lowest of those limits."""

    def __str__(self) -> str:
        return f"the limit of {self.holder} in {self.path}" if self.holder else f"queue {self.path}"

    def set_limit(self, resources: Mapping[str, int], applications: int) -> None:
        self.limit = {**resources, APPLICATIONS: applications} if applications else resources
        self.in_pools = {
            name: min(map(resources.__getitem__, parts)) for name, parts in by_plain_name(resources).items()
        }

    def share(self, shares: tuple[SharedCharge, ...], sign: int) -> None:
        """One more pod, or one less, has these."""
        for share in shares:
            self.shares[share] += sign
            if self.shares[share] == (sign > 0):
                self.used[share[1]] = self.used.get(share[1], 0) + sign * share[2]
            if not self.shares[share]:
                del self.shares[share]

    def allows(self, more: Resources, used: Mapping[str, int]) -> bool:
        limit = self.limit
        for name, amount in more.pairs:
            if name in limit and used.get(name, 0) + amount > limit[name]:
                return False
        return True

    def overdrawn(self, names: Iterable[str]) -> Resources:
        """By how much it is past its limits of these resources."""
        limit = self.limit
        return Resources(
            {name: max(0, self.used.get(name, 0) - limit[name]) for name in names if name in limit}
        )

    def excess(self, more: Resources, used: Mapping[str, int]) -> Resources:
        return Resources(
            {
                name: max(0, used.get(name, 0) + amount - self.limit[name])
                for name, amount in more.pairs
                if name in self.limit
            }
        )


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Accounts:
    """What a user's work in one leaf is charged to. A limit's account lasts while one of these has it."""

    user: User
    all: tuple[Account, ...]
    limited: tuple[Account, ...]
    """Those that have a limit."""
