"""Resources that count in quotas as so much of others too, as a slice of a GPU does."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from dibs_core.resources import NOTHING, POOL, Resources, part

GPU = "nvidia.com/gpu"
MIG = "nvidia.com/mig-"
_PROFILE = re.compile(r"(?:\d{1,2}c\.)?(\d{1,2})g\.", re.ASCII)
_SLICES = 7


@dataclass(frozen=True, slots=True, eq=False)
class Equivalents:
    """Make one with `Equivalents.of`: equal is identical."""

    table: Mapping[str, Resources]
    """What one unit counts as, by the queue file. That overrides what dibs knows by itself."""

    @staticmethod
    def of(table: Mapping[str, Resources]) -> "Equivalents":
        return _interned(frozenset(table.items())) if table else USUAL


USUAL = Equivalents({})


@lru_cache(maxsize=16)
def _interned(pairs: frozenset[tuple[str, Resources]]) -> Equivalents:
    return Equivalents(dict(pairs))


@lru_cache(maxsize=8192)
def counted(size: Resources, equivalents: Equivalents) -> Resources:
    """The size, and what it counts as besides. That is the size itself if there is nothing."""
    total = size
    for key, amount in size.pairs:
        name, _, pool = key.partition(POOL)
        each = equivalents.table.get(name)
        if each is None and name.startswith(MIG):
            each = of_mig_profile(name.removeprefix(MIG))
        if each:
            total += Resources(
                {other + POOL + pool if pool else other: n * amount for other, n in each.pairs}
            )
    return total


def of_mig_profile(profile: str) -> Resources:
    """`3g.40gb` is three of a GPU's seven slices."""
    found = _PROFILE.match(profile)
    return Resources({GPU: part(int(found[1]), _SLICES)}) if found else NOTHING
