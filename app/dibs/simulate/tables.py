"""The figures as tables of text, for the terminal and the page alike."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from math import inf
from statistics import fmean, median
from typing import NamedTuple

from dibs.simulate.figures import ALL, NEVER, Figures, Row
from dibs_core.decisions import Ground
from dibs_core.durations import span
from dibs_core.report import bill
from dibs_core.words import natural

_Cells = dict[str, str]
"""By the figure's name."""
_RARER_GROUNDS = {
    Ground.FAIR_SHARE: "Times for fair share",
    Ground.RESERVATION: "Times for reservation",
    Ground.CONSOLIDATION: "Times moved",
}


class Line(NamedTuple):
    cells: Sequence[str]
    style: str


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    lines: Sequence[Line]
    labels: int = 1
    """How many columns hold names, not figures."""


def tables(replays: Sequence[Figures]) -> list[Table]:
    if replays[1:]:
        return [Table("", ["Queue", "Figure", *(f.queue_file for f in replays)], [*_compared(replays)], 2)]
    [figures] = replays
    total, preempted = figures.total, [row for row in figures.queues if row.preempted]
    found = [_table("", figures.queues, total, lambda row: _service(row, bool(total.unrun)))]
    if figures.pooled:
        found.append(_table("Utilisation of pools", figures.queues, total, _pools))
    if preempted:
        found.append(_table("Preemption", preempted, total, lambda row: _losses(row, total)))
    return found


def _table(title: str, queues: Sequence[Row], total: Row, cells: Callable[[Row], _Cells]) -> Table:
    unrun = "unrun" * ("Not run" in cells(total))
    lines = [
        Line([row.queue, *cells(row).values()], f"{'total' * (row is total)} {unrun * bool(row.unrun)}")
        for row in ([*queues, total] if queues[1:] else queues)
    ]
    return Table(title, ["Queue", *cells(total)], lines)


def _compared(replays: Sequence[Figures]) -> Iterator[Line]:
    """A line for each figure of each queue. What is none in every replay is left out."""
    by_queue = [{row.queue: row for row in (*figures.queues, figures.total)} for figures in replays]
    queues = sorted({queue for figures in replays for queue in figures.by_queue}, key=natural)
    for queue in [*queues, ALL] if queues[1:] else queues:
        rows = [found.get(queue) for found in by_queue]
        unrun, preempted = any(row and row.unrun for row in rows), any(row and row.preempted for row in rows)
        columns = [
            _service(row, unrun) | _pools(row) | (_losses(row, row) if preempted else {}) if row else {}
            for row in rows
        ]
        if queue == ALL or not queues[1:]:
            for column, figures in zip(columns, replays, strict=True):
                column["Length of the replay"] = span(figures.end - figures.begin)
        for number, name in enumerate(dict.fromkeys(name for column in columns for name in column)):
            cells = [column.get(name, "-") for column in columns]
            style = f"{'first' * (not number)} {'same' * (len(set(cells)) == 1)}"
            yield Line(["" if number else queue, name, *cells], style)


def _service(row: Row, with_unrun: bool) -> _Cells:
    ran = row.waits[: row.jobs - row.unrun]
    # A mean over the jobs that ran would flatter a queue whose other jobs wait for ever.
    above = ">" * bool(row.unrun)
    ranked = {"Median wait": median(row.waits), "95% wait": row.wait(0.95), "Longest wait": row.wait(1)}
    return {
        "Jobs": f"{row.jobs:,}",
        **({"Not run": f"{row.unrun:,}"} if with_unrun else {}),
        **{
            f"{name} utilisation" if len(row.utilisation) > 1 else "Utilisation": f"{share:.1%}"
            for name, share in row.utilisation.items()
        },
        "Mean wait": above + span(fmean(ran)) if ran else NEVER,
        **{name: NEVER if wait == inf else span(wait) for name, wait in ranked.items()},
        "Slowdown": "-" if row.slowdown is None else f"{above}{row.slowdown:,.1f}",
    }


def _pools(row: Row) -> _Cells:
    return {name: f"{share:.1%}" for name, share in row.pooled.items()}


def _losses(row: Row, total: Row) -> _Cells:
    runs = row.preempted
    times = Counter(loss.reason for run in runs for loss in run.lost)
    seen = {loss.reason for run in total.preempted for loss in run.lost}
    work = {name: bill.hours(name, sum(run.lost_work(name) for run in runs)) for name in row.utilisation}
    return {
        "Jobs preempted": f"{len(runs):,}",
        "Times for guarantee": f"{times['Preempted']:,}",
        "Times by priority": f"{times['PreemptedByPriority']:,}",
        **{title: f"{times[reason]:,}" for reason, title in _RARER_GROUNDS.items() if reason in seen},
        "Lost run time": span(sum(run.lost_time for run in runs)),
        **{f"Lost {name} {bill.unit(name)}": bill.figure(hours) for name, hours in work.items()},
    }
