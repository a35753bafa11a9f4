"""One figure under several queue files: its unit, and which file does best."""

from collections.abc import Mapping, Sequence
from enum import Enum
from math import inf

from dibs.simulate.cells import Cell, Wish
from dibs.simulate.figures import Row
from dibs_core.durations import SHOWN_UNITS, span

_LARGEST_NUMBER = 100_000

ByFile = Mapping[int, Cell]


class Mark(Enum):
    BEST = "The best value of its line."
    FLATTERED = "It may only look good: here this file does not finish every job that another does."


class Rivals:
    """One queue's rows. A file cannot win by killing jobs, leaving them waiting or sending them elsewhere."""

    def __init__(self, rows: Sequence[Row | None]) -> None:
        present = {at: row for at, row in enumerate(rows) if row}
        served = {at: {id(run.job) for run in row.runs if run.served} for at, row in present.items()}
        by_any = set[int]().union(*served.values())
        self._complete = {at for at, jobs in served.items() if jobs == by_any}
        self._same_jobs = len({tuple(id(run.job) for run in row.runs) for row in present.values()}) == 1

    def marks(self, line: ByFile) -> dict[int, Mark]:
        if len(set(map(str, line.values()))) == 1 or any(cell.wish is Wish.NONE for cell in line.values()):
            return {}
        # Values that read the same are equal.
        by_text = {str(cell): cell.wish * cell.value for cell in line.values()}
        costs = {at: by_text[str(cell)] for at, cell in line.items()}
        worst = max(costs.values())
        best = min((cost for at, cost in costs.items() if at in self._complete), default=worst)
        marks = {at: Mark.FLATTERED for at, cost in costs.items() if cost < best}
        if self._same_jobs and best < worst:
            marks |= {at: Mark.BEST for at, cost in costs.items() if cost == best and at in self._complete}
        return marks


def in_one_unit(line: ByFile) -> ByFile:
    """Times get the unit of the longest, or a smaller one if the shortest would be lost in that."""
    times = [cell.value for cell in line.values() if cell.write is span and cell.value < inf]
    if not times:
        return line
    longest, shortest = max(times), min((time for time in times if time >= 0.5), default=inf)
    readable = [unit for unit in SHOWN_UNITS if longest < _LARGEST_NUMBER * unit[1]] or [SHOWN_UNITS[0]]
    fitting = (unit for unit in readable if longest >= 2 * unit[1] and shortest >= unit[1] / 4)
    name, length = next(fitting, readable[-1])

    def write(seconds: float) -> str:
        number = round(seconds / length, 1 if length > 1 else 0)
        return f"<0.1 {name}" if seconds > 0.5 and not number else f"{number:,g} {name}"

    return {at: cell._replace(write=write) for at, cell in line.items()}
