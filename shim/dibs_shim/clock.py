"""The time as the API server tells it, which is the clock that stamps every object.

Between two readings it runs on elapsed time, so setting this machine's clock changes nothing.
"""

import time


class Clock:
    def __init__(self) -> None:
        self._epoch: float | None = None
        """The time at which `time.monotonic` was 0. Until that is known, this machine's clock stands in."""
        self.stepped = 0.0
        """The sum of all steps."""

    def now(self) -> float:
        return time.time() if self._epoch is None else self._epoch + time.monotonic()

    def steady(self) -> float:
        """The time without the steps, for timers."""
        return self.now() - self.stepped

    def step(self, seconds: float) -> None:
        self._epoch = self.now() - time.monotonic() + seconds
        self.stepped += seconds


clock = Clock()
