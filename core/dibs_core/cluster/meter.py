"""Counting the work of searches, so that each can be stopped. A step is about a microsecond."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf


class GaveUp(Exception):
    """A search has used up its steps. It is raised only where a trial can still roll back."""


class Meter:
    def __init__(self) -> None:
        self.steps = 0
        self._limit = inf

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self._limit:
            raise GaveUp

    def count(self, steps: int) -> None:
        """For work that cannot stop where it is."""
        self.steps += steps

    def extend(self, steps: float) -> None:
        self._limit += steps

    @contextmanager
    def at_most(self, steps: float) -> Iterator[None]:
        """An inner search has its own limit, and does not count against the outer one."""
        outer, began = self._limit, self.steps
        self._limit = began + steps
        try:
            yield
        finally:
            self._limit = outer + self.steps - began
