"""Times as people read them."""

from dibs.web.views.records import AppView, Overrun, PastRun, WindowView
from dibs_core.report.phrases import clock
from dibs_core.report.rows import AppRow

_UNITS = (("d", 86_400), ("h", 3600), ("m", 60))


def span(seconds: float) -> str:
    """As kubectl shows an age: `45s`, `12m`, `3h`."""
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= 2 * size), ("s", 1))
    return f"{max(0, int(seconds // size))}{unit}"


def start_label(app: AppView, now: float) -> str:
    if start := app.wait and app.wait.start:
        time = clock(start.time, now)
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


def run_time(app: AppView | AppRow) -> str:
    """Of one that has ended."""
    if app.started is None or app.ended is None:
        return "never started"
    seconds = max(0, int(app.ended - app.started))
    parts = ((seconds // 3600, "h"), (seconds // 60 % 60, "m"), (seconds % 60 * (seconds < 3600), "s"))
    return "ran " + (" ".join(f"{amount}{unit}" for amount, unit in parts if amount) or "0s")


def last_run_label(run: PastRun, now: float) -> str:
    verb = "ended" if run.cause.startswith(str(run.outcome)) else str(run.outcome).lower()
    return f"{verb} {span(now - run.ended)} ago. {run.cause}".strip()
