"""The figures as tables of text, for the terminal and the page alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dibs.simulate import cells
from dibs.simulate.cells import Cell, Cells
from dibs.simulate.comparison import Mark, Rivals, in_one_unit
from dibs.simulate.figures import ALL, Figures, Row
from dibs_core.durations import span
from dibs_core.words import natural

_FAILURES = ("Not run", "Killed")


class Line(NamedTuple):
    cells: Sequence[str]
    style: str
    marks: Mapping[int, Mark] = {}
    """By column."""
    alarming: Sequence[int] = ()
    """The columns that count jobs which failed."""


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    lines: Sequence[Line]
    labels: int = 1
    """How many columns hold names, not figures."""

    @property
    def marks(self) -> list[Mark]:
        return [mark for mark in Mark if any(mark in line.marks.values() for line in self.lines)]


def tables(replays: Sequence[Figures]) -> list[Table]:
    if replays[1:]:
        return [Table("", ["Queue", "Figure", *(f.queue_file for f in replays)], [*_compared(replays)], 2)]
    [figures] = replays
    total = figures.total
    found = [_table("", figures.queues, total, lambda row: cells.service(row, [total]))]
    if figures.pooled:
        found.append(_table("Utilisation of pools", figures.queues, total, cells.pools))
    if losers := [row for row in figures.queues if row.preempted or row.killed]:
        title = "Lost work" if total.killed else "Preemption"
        found.append(_table(title, losers, total, lambda row: cells.losses(row, [total])))
    return found


def _table(title: str, queues: Sequence[Row], total: Row, cells_of: Callable[[Row], Cells]) -> Table:
    lines = []
    for row in [*queues, total] if queues[1:] else queues:
        own = cells_of(row)
        alarming = [at for at, name in enumerate(own, 1) if name in _FAILURES and own[name].value]
        lines.append(Line([row.queue, *map(str, own.values())], "total" * (row is total), alarming=alarming))
    return Table(title, ["Queue", *cells_of(total)], lines)


def _compared(replays: Sequence[Figures]) -> Iterator[Line]:
    """A line for each figure of each queue. What is none in every replay is left out."""
    by_queue = [{row.queue: row for row in (*figures.queues, figures.total)} for figures in replays]
    queues = sorted({queue for figures in replays for queue in figures.by_queue}, key=natural)
    for queue in [*queues, ALL] if queues[1:] else queues:
        rows = [found.get(queue) for found in by_queue]
        peers, rivals = list(filter(None, rows)), Rivals(rows)
        columns = [
            cells.service(row, peers) | cells.pools(row) | cells.losses(row, peers) if row else {}
            for row in rows
        ]
        if queue == ALL or not queues[1:]:
            for column, figures in zip(columns, replays, strict=True):
                column["Length of the replay"] = Cell(figures.end - figures.begin, span)
        for number, name in enumerate(dict.fromkeys(name for column in columns for name in column)):
            line = in_one_unit({at: column[name] for at, column in enumerate(columns) if name in column})
            texts = [str(line.get(at, "-")) for at in range(len(columns))]
            yield Line(
                ["" if number else queue, name, *texts],
                f"{'first' * (not number)} {'same' * (len(set(texts)) == 1)}",
                {2 + at: mark for at, mark in rivals.marks(line).items()},
                [2 + at for at, cell in line.items() if name in _FAILURES and cell.value],
            )
