"""How long earlier work ran, and so how long like work will."""

from collections import OrderedDict
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from statistics import median
from typing import NamedTuple

from dibs_core.resources import Resources

FIRST_GUESS = 3600.0
_KEPT, _RECENT = 5, 3
_MOST_KINDS = 20_000


class Basis(StrEnum):
    """What the runs behind a guess have in common with the work, besides the user and the queue."""

    SERIES = "series"
    SIZE = "size"
    USER = "user"
    NONE = "none"


class Guess(NamedTuple):
    longest: float
    """Of the last three runs. Ends and backfill go by it."""
    typical: float
    """The median of the last five."""
    basis: Basis
    runs: tuple[float, ...] = ()


class Kind(NamedTuple):
    queue: str
    user: str
    basis: Basis
    name: str


RunKeys = tuple[Kind, ...]
"""The kinds of work that some work is of, the most telling first."""

_UNKNOWN = Guess(FIRST_GUESS, FIRST_GUESS, Basis.NONE)


_described = lru_cache(1024)(str)


@lru_cache(maxsize=8192)
def likeness(queue: str, user: str, series: str, size: Resources, members: int) -> RunKeys:
    names = ((Basis.SERIES, series), (Basis.SIZE, f"{members} x ({_described(size)})"), (Basis.USER, "any"))
    return tuple(Kind(queue, user, basis, name) for basis, name in names if name)


class Runs:
    def __init__(self) -> None:
        self._guesses: OrderedDict[Kind, Guess] = OrderedDict()

    def guess(self, kinds: RunKeys) -> Guess:
        for kind in kinds:
            if guess := self._guesses.get(kind):
                if kind.basis is not Basis.SIZE:
                    return guess
                # Where runs of one size differ, the user's latest work tells which sort this is.
                recent, least = self._guesses.get(kinds[-1], guess).longest, min(guess.runs)
                if recent < guess.longest or (recent > guess.longest and max(guess.runs) > 2 * least):
                    return guess._replace(longest=max(recent, least))
                return guess
        return _UNKNOWN

    def learn(self, kinds: RunKeys, seconds: float) -> bool:
        """Tells whether any work may now be expected to end sooner."""
        before = [self.guess(kinds[at:]).longest for at in range(len(kinds))]
        for kind in kinds:
            runs = (*self._guesses.pop(kind, _UNKNOWN).runs, round(max(1.0, seconds), 1))
            self._guesses[kind] = _guess(kind, runs)
        self._trim()
        return any(self.guess(kinds[at:]).longest < longest for at, longest in enumerate(before))

    def save(self) -> list[tuple[Kind, Guess]]:
        """The latest first."""
        return list(reversed(self._guesses.items()))

    def restore(self, saved: Iterable[tuple[Kind, tuple[float, ...]]]) -> None:
        """What has been learnt meanwhile is newer."""
        for kind, runs in saved:
            if kind not in self._guesses:
                self._guesses[kind] = _guess(kind, runs)
                self._guesses.move_to_end(kind, last=False)
        self._trim()

    def clear(self) -> None:
        self._guesses.clear()

    def _trim(self) -> None:
        while len(self._guesses) > _MOST_KINDS:
            self._guesses.popitem(last=False)


def _guess(kind: Kind, runs: tuple[float, ...]) -> Guess:
    return Guess(max(runs[-_RECENT:]), median(runs[-_KEPT:]), kind.basis, runs[-_KEPT:])
