"""A bar for each day, stacked by who used one resource. Positions are percentages of the chart."""

from dataclasses import dataclass
from datetime import date, timedelta
from math import ceil, floor, log10

from dibs.web.pace import Steps
from dibs.web.views.records import UsageReport
from dibs.web.views.usage import Key, days, key_of
from dibs_core.history.usage import KEPT_DAYS
from dibs_core.report import bill
from dibs_shim.accounts.accounts import Accounts
from dibs_shim.accounts.packing import TOTAL

COLOURS = 8
_LABELS = 7


@dataclass(frozen=True, slots=True)
class Bar:
    day: date
    colour: int
    hours: float
    left: float
    top: float
    height: float


@dataclass(frozen=True, slots=True)
class Chart:
    names: list[Key]
    """By colour. All others share the next one."""
    bars: list[Bar]
    width: float
    """Of a bar."""
    across: list[tuple[float, date]]
    up: list[tuple[float, float]]


def chart(accounts: Accounts, usage: UsageReport, resource: str, only: Key | None = None) -> Steps[Chart]:
    """The report's rows have the largest first. Days are read again, since all at once would be large."""
    first, last = usage.since, usage.until
    largest = usage.rows[: COLOURS - 1] if usage.rows[COLOURS:] else usage.rows
    names = [line.key for line in largest]
    colours = {name: colour for colour, name in enumerate(names)}
    stacks: dict[date, list[float]] = {}
    for day, rows in days(accounts, first, last):
        yield
        seconds, key = [0.0] * COLOURS, key_of(usage.by, day)
        for row in rows if only is None else [row for row in rows if key(row) == only]:
            seconds[colours.get(key(row), COLOURS - 1)] += row[TOTAL].get(resource, 0)
        stacks[day] = [bill.hours(resource, amount) for amount in seconds]
        yield
    most = max(map(sum, stacks.values()), default=0) or 1
    power = 10.0 ** floor(log10(most / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= most / 4)
    steps = ceil(most / step)
    dates = [last - timedelta(back) for back in range(min(KEPT_DAYS, (last - first).days + 1))][::-1]
    slot, bars = 100 / len(dates), []
    for place, when in enumerate(dates):
        top = 100.0
        for colour, hours in enumerate(stacks.get(when, ())):
            if height := 100 * hours / (step * steps):
                top -= height
                bars.append(Bar(when, colour, hours, slot * (place + 0.1), top, height))
        yield
    across = [(slot * (place + 0.5), when) for place, when in enumerate(dates)][
        :: -ceil(len(dates) / (_LABELS + 1))
    ]
    return Chart(
        names, bars, slot * 0.8, across, [(100 - 100 * n / steps, step * n) for n in range(steps + 1)]
    )
