"""Applications: their state, their place in line, their members and their story."""

from collections.abc import Iterable, Sequence

from dibs.web.pace import Steps, collected
from dibs.web.views.amounts import total
from dibs.web.views.records import AppView, PastRun
from dibs.web.views.waits import Waits
from dibs_core.queues.tree import Queue
from dibs_core.report.rows import AppDetail, AppRow
from dibs_core.report.views import Views
from dibs_core.words import natural

Places = dict[int, int]
"""By an application's arrival."""

_DEEPEST = 20_000
"""Asks of one line that are given a place. A line cannot be read in parts, as it changes in a pause."""


def places(views: Views, queues: Iterable[Queue | None]) -> Steps[Places]:
    found: Places = {}
    for queue in filter(None, set(queues)):
        found |= {arrival: place for place, arrival in enumerate(views.line(queue, _DEEPEST), 1)}
        yield
    return found


def ranked(views: Views, apps: Iterable[AppRow], place: Places) -> Steps[list[AppRow]]:
    """By queue. Within one: the line, then what waits aside, then what only runs."""
    keyed = []
    for app in apps:
        rank = place.get(app.run.arrival) or _DEEPEST + (1 if views.has_waiting_pod(app.run) else 2)
        keyed.append((natural(app.queue.path) if app.queue else "", rank, app.created, app.run.arrival, app))
        yield
    keyed.sort()
    return [entry[-1] for entry in keyed]


def in_order(views: Views, apps: Iterable[AppRow]) -> Steps[tuple[list[AppRow], Places]]:
    """The live ones as they are ranked, then the others from the last that ended."""
    found = yield from collected(apps)
    live = [app for app in found if app.ended is None]
    place = yield from places(views, (app.queue for app in live))
    ended = [app for app in reversed(found) if app.ended is not None]
    return (yield from ranked(views, live, place)) + ended, place


def within(app: AppRow, path: str) -> bool:
    """Whether it is in that queue or below. By path, since the queue of an ended one may be gone."""
    return app.queue is not None and any(queue.path == path for queue in app.queue.lineage)


def described(
    views: Views, apps: Sequence[AppRow], place: Places, waits: Waits, brief: bool = False
) -> Steps[list[AppView]]:
    """Without those that have gone in a pause. If `brief`, a reason and a start will do for a wait."""
    found, waiting = [], []
    for app in apps:
        if detail := views.detail(app.run):
            found.append(view := _app_view(detail, place.get(app.run.arrival)))
            if view.waits:
                waiting.append((app.run, view))
        yield
    last: dict[tuple[str, str], PastRun | None] = {(view.namespace, view.name): None for _, view in waiting}
    for app in views.ended() if last else ():
        if (name := (app.run.key[0], app.run.name)) in last:
            last[name] = PastRun(app.run.key[1], app.address, app.outcome, app.cause, app.ended or 0)
        yield
    for _, view in waiting:
        view.last_run = last[view.namespace, view.name] if view.started is None else None
    # The front of every line comes first, in case the time for explanations runs out.
    for run, view in sorted(waiting, key=lambda pair: pair[1].place or 1):
        if (brief or waits.spent) and (reason := waits.condition(run)[0]):
            view.reason, view.start = reason, waits.start(run)
        elif wait := waits.of_application(run, in_a_list=len(apps) > 1):
            view.wait, view.reason, view.start = wait, wait.reason, wait.start
        yield from waits.pause()
    return found


def described_alone(views: Views, app: AppRow, waits: Waits) -> Steps[AppView | None]:
    place = yield from places(views, [app.queue])
    return next(iter((yield from described(views, [app], place, waits))), None)


def _app_view(detail: AppDetail, place: int | None) -> AppView:
    app = detail.app
    return AppView(
        *app.run.key,
        name=app.run.name,
        queue=app.queue.path if app.queue else None,
        user=app.user.name,
        state=app.state,
        pods=app.pods,
        bound=app.pods - len(detail.waiting),
        placeholders=detail.placeholders,
        min_member=detail.min_member,
        used=total(detail.used),
        pending=total(pod.shape for pod in detail.waiting),
        created=app.created,
        started=app.started,
        ended=app.ended,
        place=place,
        run=app.address,
        outcome=app.outcome,
        cause=app.cause,
        lost=dict(app.lost),
        control=str(app.control or ""),
    )


def story(app: AppRow, began: float | None) -> list[tuple[float, str]]:
    where = f" to {app.queue.path}" if app.queue else ""
    lines = [(app.created, f"Submitted{where} by {app.user.name}."), *app.story]
    # A pod's time is cut to the second.
    if began is not None and app.created + 1 < began:
        lines.append((began, "dibs started, and knows no more of what happened before."))
    if app.started is not None:
        lines.append((app.started, "Started."))
    if app.ended is not None:
        told = any(line.endswith(app.cause) for _, line in app.story)
        lines.append((app.ended, f"Ended: {app.outcome}. {'' if told else app.cause}".strip()))
    # The API server's clock may be ahead of ours, but nothing comes before the submission.
    return sorted(lines, key=lambda line: max(line[0], app.created))
