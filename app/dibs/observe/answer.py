"""The text of `dibs why`."""

import time
from collections.abc import Iterator, Sequence

import typer

from dibs.printable import printable
from dibs.web.views.amounts import sizes
from dibs.web.views.records import AppView, PodView, WaitView, Why
from dibs.web.views.times import last_run_label, run_time, start_label
from dibs_core.durations import span
from dibs_core.report.rows import PodState
from dibs_core.resources import describe
from dibs_core.words import counted, listing

_MOST_CAUSES = 5
_LABEL = 12


def answer(why: Why) -> Iterator[str]:
    yield typer.style(printable(_headline(why)), bold=True)
    app, now = why.application, time.time()
    if app:
        yield from _field("Application", [_application(app, now)])
        yield from _field("Control", [app.control] if app.control else [])
        yield from _field("Cause", [app.cause] if app.cause else [])
        yield from _field("Last run", [last_run_label(app.last_run, now)] if app.last_run else [])
    yield from _field("Also", why.notes)
    unknown = (
        start_label(app, now) if app and app.started is None and not (app.wait and app.wait.start) else ""
    )
    causes: dict[str, tuple[WaitView, list[str]]] = {}
    for pod in why.pods:
        if pod.wait:
            causes.setdefault(pod.wait.message, (pod.wait, []))[1].append(pod.name)
    for wait, names in list(causes.values())[:_MOST_CAUSES]:
        yield ""
        yield from _field("Pods", [listing(names, 3)] if len(why.pods) > 1 else [])
        yield from _wait(wait, unknown or "no estimate")
    if len(causes) > _MOST_CAUSES:
        yield f"\n-o json has {counted(len(causes) - _MOST_CAUSES, 'more cause')}."
    if PodState.WAITING in why.states and not causes:
        yield "\nNothing holds it back: it is about to be bound."


def _headline(why: Why) -> str:
    subject = why.subject[0].upper() + why.subject[1:]
    if why.subject.startswith("pod ") and len(why.pods) == 1:
        return f"{subject} {_predicate(why.pods[0])}."
    return f"{subject}: {listing([f'{count} {state.lower()}' for state, count in why.states.items()], 5)}."


def _predicate(pod: PodView) -> str:
    if pod.state == PodState.WAITING:
        return "is waiting"
    if pod.state == "Bound":
        return f"is bound to {pod.node}" + ("" if pod.application else ", though not by dibs")
    return f"{'is' if pod.state == 'Terminating' else 'has'} {pod.state.lower()}"


def _application(app: AppView, now: float) -> str:
    if app.ended is not None:
        return (
            f"{app.namespace}/{app.name} ({app.outcome}), ended {span(now - app.ended)} ago, {run_time(app)}"
        )
    parts = [f"{app.namespace}/{app.name} ({app.state})", f"{app.members} members bound", *app.losses]
    if app.queue:
        parts.append(f"number {app.place} in the line of {app.queue}" if app.place else f"in {app.queue}")
    return ", ".join(parts)


def _wait(wait: WaitView, no_start: str) -> Iterator[str]:
    start = wait.start
    yield from _field("Reason", [wait.reason])
    yield from _field("Message", [wait.message])
    yield from _field("Short by", [describe(wait.short)] if wait.short else [])
    yield from _field("In use by", [f"{holder.name} ({sizes(holder.resources)})" for holder in wait.holders])
    yield from _field("Ahead", [wait.ahead] if wait.ahead else [])
    yield from _field("Start", ["promised: " * start.promised + start.text if start else no_start])
    yield from _field("To fix", wait.fixes)


def _field(label: str, values: Sequence[str]) -> Iterator[str]:
    for number, value in enumerate(values):
        yield f"{typer.style(('' if number else label).ljust(_LABEL), fg='cyan')} {printable(value)}"
