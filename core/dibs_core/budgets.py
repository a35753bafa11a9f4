"""A queue's budget: the hours that it and the queues below it may use in a calendar period."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum
from functools import lru_cache

DAY = 86_400
_EPOCH = date(1970, 1, 1)


def date_of(time: float) -> date:
    return _EPOCH + timedelta(time // DAY)


class Period(StrEnum):
    WEEK = "week"
    MONTH = "month"
    QUARTER = "quarter"

    def days(self, time: float) -> range:
        """The UTC days, counted from 1970, of the one that has this time. A week begins on Monday."""
        return _days(self, int(time // DAY))


@lru_cache(maxsize=16)
def _days(period: Period, day: int) -> range:
    today = date_of(day * DAY)
    if period is Period.WEEK:
        return range(day - today.weekday(), day - today.weekday() + 7)
    months = 3 if period is Period.QUARTER else 1
    first = today.replace(month=today.month - (today.month - 1) % months, day=1)
    following = (first + timedelta(31 * months)).replace(day=1)
    return range((first - _EPOCH).days, (following - _EPOCH).days)


class Exhausted(StrEnum):
    """What a queue does when its budget is spent."""

    BORROW = "borrow"
    WAIT = "wait"


@dataclass(frozen=True, slots=True)
class Budget:
    period: Period
    seconds: Mapping[str, float]
    """Resource-seconds, with `cpu` in millicores. It is spent when any one of them is."""
    exhausted: Exhausted = Exhausted.BORROW
