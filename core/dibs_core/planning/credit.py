"""The effort of searches: the share of time that they may take together, and the pauses that they earn."""

from math import inf

from dibs_core.cluster.meter import Meter

STEPS_PER_SECOND = 250_000
MOST = 80_000
FIRST_HEAD = MOST
NEXT_SEARCH = 2 * MOST
PUT_OFF = 4 * MOST
"""Overdrafts. Each stops short of the next, so earmarks starve no search for victims, nor those a packing."""
_SLOT = 0.05

STALE_PLAN_SECONDS_PER_STEP = 8e-6
"""How long a costly plan is kept although out of date."""
LISTING_SECONDS_PER_STEP = 40e-6
"""How long a costly listing of running work serves."""
VICTIM_PAUSE_PER_STEP = 1e-4
"""A search for victims that was long and fruitless is repeated less often."""
REVIEW_PAUSE_PER_HOLDER = 60e-6
"""After a review of the alternatives of devices: ten times what a look at one holder takes."""


class Credit:
    def __init__(self, most_overdraft: float = inf) -> None:
        self._most_overdraft = most_overdraft
        self._free_at = -inf
        """When all that has been spent will have been earned back."""
        self._paid = 0
        self._last_slot = -inf

    def left(self, now: float) -> float:
        return MOST - max(0, self._free_at - now) * STEPS_PER_SECOND

    def allows(self, now: float, overdraft: float = 0) -> bool:
        return self.left(now) + min(overdraft, self._most_overdraft) > 0

    def back_at(self, overdraft: float) -> float:
        """When no more than so much will be overdrawn."""
        return self._free_at - (MOST + overdraft) / STEPS_PER_SECOND

    def unpaid(self, meter: Meter) -> int:
        """A reading to take before a search."""
        return meter.steps - self._paid

    def settle(self, now: float, meter: Meter, reading: int) -> int:
        """Pays for the steps since the reading that no inner search has paid for, and returns them."""
        steps = self.unpaid(meter) - reading
        self._paid += steps
        self._free_at = max(self._free_at, now) + steps / STEPS_PER_SECOND
        return steps

    def next_slot(self, now: float) -> float:
        """When to come back. Those who were turned away first come back first."""
        self._last_slot = max(self._last_slot, now, self.back_at(0)) + _SLOT
        return self._last_slot
