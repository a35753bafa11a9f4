"""How the searches for one ask have gone. The next gets more steps, begins elsewhere, or comes later."""

from dataclasses import dataclass
from math import inf


@dataclass(slots=True, eq=False)
class Attempts:
    """Only its own methods write it."""

    packings_given_up: int = 0
    searches_given_up: int = 0
    """For victims, since one last found some."""
    was_put_off: bool = False
    """Its last packing or victim search had to wait for credit."""
    next_search: float = 0
    """For victims."""
    next_move: float = 0
    """The next search for pods to move."""
    no_victims: bool = False
    """Its last search found none, so it keeps no one behind it from the guarantee."""
    rough_until: float = -inf

    def tried(self, put_off: bool) -> None:
        self.was_put_off = put_off

    def packing_gave_up(self) -> None:
        self.packings_given_up += 1

    def victims_missed(self, none_exist: bool, gave_up: bool) -> None:
        self.no_victims = none_exist
        self.searches_given_up += gave_up

    def victims_found(self) -> None:
        self.no_victims, self.searches_given_up = False, 0

    def search_again(self, time: float) -> None:
        self.next_search = time

    def look_for_moves(self, time: float) -> None:
        self.next_move = time

    def call(self) -> None:
        """Its search has waited for credit, and its turn has come."""
        self.was_put_off = True

    def earmark_gave_up(self, rough_until: float) -> None:
        self.rough_until = rough_until


NO_ATTEMPTS = Attempts()
"""Shared by the asks that have never waited, and never written."""
