"""How the searches for one ask have gone. The next gets more steps, begins elsewhere, or comes later."""

from dataclasses import dataclass
from math import inf


@dataclass(slots=True, eq=False)
class Attempts:
    """Only its own methods write it."""

    give_ups: int = 0
    """How often a search has run out of steps."""
    was_put_off: bool = False
    """Its last packing or victim search had to wait for credit."""
    next_search: float = 0
    """For victims."""
    no_victims: bool = False
    """Its last search found none, so it keeps no one behind it from the guarantee."""
    rough_until: float = -inf

    def tried(self, put_off: bool) -> None:
        self.was_put_off = put_off

    def packing_gave_up(self) -> None:
        self.give_ups += 1

    def victims_sought(self, none_exist: bool, gave_up: bool) -> None:
        self.no_victims = none_exist
        self.give_ups += gave_up

    def search_again(self, time: float) -> None:
        self.next_search = time

    def put_off(self, until: float) -> None:
        """The search for victims waits for credit."""
        self.was_put_off, self.next_search = True, until

    def earmark_gave_up(self, rough_until: float) -> None:
        self.rough_until = rough_until


NO_ATTEMPTS = Attempts()
"""Shared by the asks that have never waited, and never written."""
