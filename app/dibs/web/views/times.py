"""Times as people read them."""

from datetime import UTC, datetime

from dibs.web.views.records import AppView, BudgetLine, BudgetView, Overrun, PastRun, WindowView
from dibs_core.durations import span
from dibs_core.report.phrases import clock
from dibs_core.report.rows import AppRow


def start_label(app: AppView, now: float) -> str:
    if start := app.start:
        time = clock(start.time, now)
        if start.rough:
            return f"about {time} (rough)"
        return f"by {time} (promised)" if start.promised else f"about {time} (estimate)"
    if app.started is not None:
        return f"{span(now - app.started)} ago"
    if not app.waits:
        return ""
    return f"no estimate, {app.place - 1:,} ahead" if app.place else "no estimate"


def window_label(window: WindowView, now: float) -> str:
    if window.start <= now:
        return f"until {clock(window.end, now)}"
    # The start is rounded down, so that the times shown cover the window.
    return f"{clock(window.start // 60 * 60, now).removesuffix(' UTC')} to {clock(window.end, now)}"


def end_label(work: Overrun, now: float) -> str:
    if work.end is None:
        return "no known end"
    return f"by {clock(work.end, now)}" if work.bounded else f"about {clock(work.end, now)} (guess)"


def outlook(budget: BudgetView, line: BudgetLine) -> str:
    if not line.left:
        return "spent: new work waits" if budget.exhausted == "wait" else "spent: only borrows"
    return f"runs out on {line.runs_out}" if line.runs_out else "lasts"


def run_time(app: AppView | AppRow) -> str:
    """Of one that has ended."""
    if app.started is None or app.ended is None:
        return "never started"
    return f"ran {span(app.ended - app.started)}"


def history_label(begins: float | None) -> str:
    if begins is None:
        return "History has yet to begin."
    since = datetime.fromtimestamp(begins, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    return f"History begins at {since}: dibs keeps the last 1,000 runs, and forgets them when it restarts."


def last_run_label(run: PastRun, now: float) -> str:
    verb = "ended" if run.cause.startswith(str(run.outcome)) else str(run.outcome).lower()
    return f"{verb} {span(now - run.ended)} ago. {run.cause}".strip()
