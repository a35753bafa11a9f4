"""A bar for each day, stacked by who used one resource. Positions are percentages of the chart."""

from dataclasses import dataclass
from datetime import date, timedelta
from math import ceil, floor, log10

from dibs.web.pace import Steps
from dibs.web.views.records import UsageReport
from dibs.web.views.usage import sheets
from dibs_core.history.usage import KEPT_DAYS
from dibs_core.report import bill
from dibs_shim.accounts.accounts import Accounts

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
    names: list[str]
    """By colour. All others share the next one."""
    bars: list[Bar]
    width: float
    """Of a bar."""
    across: list[tuple[float, date]]
    up: list[tuple[float, float]]


def chart(accounts: Accounts, usage: UsageReport, resource: str) -> Steps[Chart]:
    """The report's rows have the largest first. Days are read again, since all at once would be large."""
    [key], first, last = usage.by, usage.since, usage.until
    names = [line.of[key] for line in (usage.rows[: COLOURS - 1] if usage.rows[COLOURS:] else usage.rows)]
    colours = {name: colour for colour, name in enumerate(names)}
    stacks: dict[date, list[float]] = {}
    for day, sheet in sheets(accounts, first, last):
        seconds = [0.0] * COLOURS
        for payer, use in sheet.items():
            seconds[colours.get(getattr(payer, key), COLOURS - 1)] += use.total.get(resource, 0)
        stacks[day] = [bill.hours(resource, amount) for amount in seconds]
        yield
    most = max(map(sum, stacks.values()), default=0) or 1
    power = 10.0 ** floor(log10(most / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= most / 4)
    steps = ceil(most / step)
    days = [last - timedelta(back) for back in range(min(KEPT_DAYS, (last - first).days + 1))][::-1]
    slot, bars = 100 / len(days), []
    for place, when in enumerate(days):
        top = 100.0
        for colour, hours in enumerate(stacks.get(when, ())):
            if height := 100 * hours / (step * steps):
                top -= height
                bars.append(Bar(when, colour, hours, slot * (place + 0.1), top, height))
        yield
    across = [(slot * (place + 0.5), when) for place, when in enumerate(days)][
        :: -ceil(len(days) / (_LABELS + 1))
    ]
    return Chart(
        names, bars, slot * 0.8, across, [(100 - 100 * n / steps, step * n) for n in range(steps + 1)]
    )
