"""What queues have spent of their budgets, and when the rest will run out."""

from collections.abc import Iterator
from math import inf

from dibs.web.views.amounts import in_order
from dibs.web.views.records import NEARLY_SPENT, SPENT, UNKNOWN, WITHIN, BudgetLine, BudgetView
from dibs_core.budgets import DAY, date_of
from dibs_core.history.spending import Count, Spending
from dibs_core.report import bill
from dibs_core.report.views import Views
from dibs_core.words import listing

_NEARLY = 0.9
_PLACES = 6


def budget_view(views: Views, path: str, now: float) -> BudgetView | None:
    spending = views.spending(path, now)
    if spending is None:
        return None
    budget, known = spending.budget, spending.count is Count.WHOLE
    lines = [_line(spending, name) for name in in_order(budget.seconds)] if known else []
    nearly = any(line.spent >= _NEARLY * line.hours for line in lines)
    state = UNKNOWN if not known else SPENT if spending.used_up else NEARLY_SPENT if nearly else WITHIN
    return BudgetView(budget.period, date_of(spending.renews_at), budget.exhausted, state, lines)


def _line(spending: Spending, name: str) -> BudgetLine:
    most, spent = spending.budget.seconds[name], max(0, spending.seconds.get(name, 0))
    gone = name in spending.used_up
    # Work comes in bursts, so the period's average counts unless more than that runs now.
    average = spent / max(DAY, spending.time - spending.days.start * DAY)
    end = inf if gone else spending.runs_out_at(name, max(average, spending.held.get(name, 0)))
    hours, used, left = (
        round(bill.hours(name, n), _PLACES) for n in (most, spent, 0 if gone else most - spent)
    )
    return BudgetLine(name, bill.unit(name), hours, used, left, date_of(end) if end < inf else None)


def alerts(views: Views, now: float) -> Iterator[str]:
    for path in views.tree.config.budgets:
        if (queue := views.tree.by_path.get(path)) and queue.spent:
            yield str(queue.spent)
            continue
        budget = budget_view(views, path, now)
        for line in budget.lines if budget and budget.state == NEARLY_SPENT else ():
            if budget and line.spent >= _NEARLY * line.hours:
                end = f", and will run out on {line.runs_out}" if line.runs_out else ""
                share = f"{int(100 * line.spent / line.hours)}% of this {budget.period}'s budget"
                yield f"Queue {path} has spent {share} of {line.resource}{end}."


def unenforced(views: Views, now: float) -> str | None:
    spendings = filter(None, (views.spending(path, now) for path in views.tree.config.budgets))
    paths = [spending.path for spending in spendings if spending.count is Count.UNREADABLE]
    return f"the accounts cannot be read, so no budget is enforced on {listing(paths, 10)}" if paths else None
