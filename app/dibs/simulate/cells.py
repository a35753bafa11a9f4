"""A row's figures by name, each with its value and how it is written."""

from collections import Counter
from collections.abc import Callable, Sequence
from enum import IntEnum
from math import inf
from statistics import fmean, median
from typing import NamedTuple

from dibs.simulate.figures import NEVER, Row
from dibs_core.decisions import Ground
from dibs_core.durations import span
from dibs_core.report import bill

_RARER_GROUNDS = {
    Ground.FAIR_SHARE: "Times for fair share",
    Ground.RESERVATION: "Times for reservation",
    Ground.CONSOLIDATION: "Times moved",
}


class Wish(IntEnum):
    """Times a value, it is least for the best one."""

    LESS = 1
    NONE = 0
    MORE = -1


class Cell(NamedTuple):
    value: float
    write: Callable[[float], str] = "{:,}".format
    wish: Wish = Wish.LESS
    partial: bool = False
    """It is a mean that leaves out the jobs that wait for ever, and so flatters their queue."""
    infinite: str = NEVER

    def __str__(self) -> str:
        return self.infinite if self.value == inf else ">" * self.partial + self.write(self.value)


Cells = dict[str, Cell]


def service(row: Row, peers: Sequence[Row]) -> Cells:
    """Here and below, a kind of loss is left out unless one of the `peers` has it."""
    served, partial = row.waits[: len(row.waits) - row.unserved], bool(row.unserved)
    cells = {"Jobs": Cell(len(row.runs), wish=Wish.NONE)}
    if any(peer.unrun for peer in peers):
        cells["Not run"] = Cell(len(row.unrun))
    if any(peer.killed for peer in peers):
        cells["Killed"] = Cell(len(row.killed))
    for name, share in row.utilisation.items():
        title = f"{name} utilisation" if len(row.utilisation) > 1 else "Utilisation"
        cells[title] = Cell(share, _percent, Wish.MORE)
    return cells | {
        "Mean wait": Cell(fmean(served) if served else inf, span, partial=partial),
        "Median wait": Cell(median(row.waits), span),
        "95% wait": Cell(row.wait(0.95), span),
        "Longest wait": Cell(row.wait(1), span),
        "Slowdown": Cell(row.slowdown or inf, "{:,.1f}".format, partial=partial, infinite="-"),
    }


def pools(row: Row) -> Cells:
    return {name: Cell(share, _percent, Wish.NONE) for name, share in row.pooled.items()}


def losses(row: Row, peers: Sequence[Row]) -> Cells:
    """To preemption, and with the jobs that were killed."""
    seen = {loss.reason for peer in peers for run in peer.preempted for loss in run.lost}
    if not (seen or any(peer.killed for peer in peers)):
        return {}
    cells = _preemptions(row, seen) if seen else {}
    cells["Lost run time"] = Cell(sum(run.lost_time + run.killed_time for run in row.runs), span)
    for name in row.utilisation:
        hours = bill.hours(name, sum(run.lost_work(name) for run in row.runs))
        cells[f"Lost {name} {bill.unit(name)}"] = Cell(hours, bill.figure)
    return cells


def _preemptions(row: Row, seen: set[str]) -> Cells:
    times = Counter(loss.reason for run in row.preempted for loss in run.lost)
    return {
        "Jobs preempted": Cell(len(row.preempted)),
        "Times for guarantee": Cell(times[Ground.GUARANTEE]),
        "Times by priority": Cell(times[Ground.PRIORITY]),
        **{title: Cell(times[reason]) for reason, title in _RARER_GROUNDS.items() if reason in seen},
    }


def _percent(share: float) -> str:
    return f"{share:.1%}"
