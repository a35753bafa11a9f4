"""How many unbound placeholders each waiting gang may show to autoscalers."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TypeVar

from dibs_core.model.application import Gang
from dibs_core.queues.tree import Queue

MOST_FOR_A_GANG, MOST_FOR_A_LEAF, MOST_IN_ALL = 500, 1000, 5000

_Who = TypeVar("_Who")


class PlaceholderCaps:
    def __init__(self) -> None:
        self._wanted: dict[Gang, tuple[Queue | None, int]] = {}
        self._granted: Counter[Gang] = Counter()
        self._taken: Counter[Queue | None] = Counter()
        self._total = 0
        self._short: set[Gang] = set()
        self.uneven = False
        """Whether someone is short, and the requests have changed since they were last evened out."""

    def request(self, gang: Gang, wanted: int) -> int:
        """Grants at once what no one else has."""
        leaf, before = self._wanted.get(gang, (gang.app.queue, 0))
        if (wanted := min(wanted, MOST_FOR_A_GANG)) != before:
            spare = min(MOST_FOR_A_LEAF - self._taken[leaf], MOST_IN_ALL - self._total)
            self._wanted[gang] = (leaf, wanted)
            self._grant(gang, min(wanted, self._granted[gang] + spare))
            self.uneven = bool(self._short)
        return self._granted[gang]

    def even_out(self) -> list[Gang]:
        """Equal shares for the leaves, then for the gangs of each. Returns those whose share has changed."""
        self.uneven = False
        by_leaf: defaultdict[Queue | None, dict[Gang, int]] = defaultdict(dict)
        for gang, (leaf, wanted) in self._wanted.items():
            by_leaf[leaf][gang] = wanted
        leaves = {leaf: min(MOST_FOR_A_LEAF, sum(gangs.values())) for leaf, gangs in by_leaf.items()}
        shares = [
            pair for leaf, most in _divide(MOST_IN_ALL, leaves) for pair in _divide(most, by_leaf[leaf])
        ]
        changed = [gang for gang, share in shares if share != self._granted[gang]]
        for gang, share in shares:
            self._grant(gang, share)
        return changed

    def _grant(self, gang: Gang, share: int) -> None:
        (leaf, wanted), more = self._wanted[gang], share - self._granted[gang]
        self._granted[gang], self._total = share, self._total + more
        self._taken[leaf] += more
        (self._short.add if share < wanted else self._short.discard)(gang)
        if not wanted:
            del self._wanted[gang], self._granted[gang]
        if not self._taken[leaf]:
            del self._taken[leaf]


def _divide(total: int, wanted: dict[_Who, int]) -> Iterator[tuple[_Who, int]]:
    """What the modest leave goes to the others. An odd rest goes to those who asked first."""
    for others, who in zip(range(len(wanted), 0, -1), sorted(wanted, key=wanted.__getitem__), strict=True):
        share = min(wanted[who], -(-total // others))
        total -= share
        yield who, share
