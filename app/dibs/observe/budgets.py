"""The table of budgets under `dibs queues`."""

from collections.abc import Iterator

from dibs.observe.printing import Cell, table
from dibs.web.views.records import UNKNOWN, BudgetView, QueueView
from dibs.web.views.times import outlook
from dibs_core.report.bill import figure

_HEADER = ("QUEUE", "PERIOD", "RENEWS", "RESOURCE", "BUDGET", "SPENT", "LEFT", "UNIT", "OUTLOOK")


def budget_table(queues: list[QueueView]) -> list[str]:
    rows = [row for queue in queues if queue.budget for row in _rows(queue.path, queue.budget)]
    return ["", *table(_HEADER, rows, right={"BUDGET", "SPENT", "LEFT"})] if rows else []


def _rows(path: str, budget: BudgetView) -> Iterator[list[Cell]]:
    start = [path, budget.period, str(budget.renews)]
    if budget.state == UNKNOWN:
        yield [*start, *"-" * 5, ("not enforced: the accounts are unread", "red")]
    for line in budget.lines:
        colour = "red" if not line.left else "yellow" if line.runs_out else ""
        figures = map(figure, (line.hours, line.spent, line.left))
        yield [*start, line.resource, *figures, line.unit, (outlook(budget, line), colour)]
