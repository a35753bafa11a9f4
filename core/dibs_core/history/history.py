"""The parts of the history together."""

from collections import deque
from typing import NamedTuple

from dibs_core.history.averages import Averages
from dibs_core.history.runs import Runs
from dibs_core.history.usage import Usage
from dibs_core.records import Fate, Use

_MOST_BILLS = 1000


class Bill(NamedTuple):
    """Of an application that has ended, and whose pods have left their nodes."""

    namespace: str
    application: str
    queue: str | None
    user: str
    outcome: Fate | None
    created: float
    started: float | None
    ended: float
    use: Use


class History:
    def __init__(self) -> None:
        self.averages = Averages()
        self.usage = Usage(self.averages)
        self.runs = Runs()
        self.bills: deque[Bill] = deque(maxlen=_MOST_BILLS)
        """The last ones. Whoever takes them as they come may lift the limit."""

    def step(self, seconds: float) -> None:
        """The clock has been set by so much, and no time has passed. The core must just have been reset."""
        self.usage.step(seconds)
        self.averages.step(seconds)
