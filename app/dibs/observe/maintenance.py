"""What `dibs nodes` says of maintenance windows and reservations."""

from collections.abc import Iterator, Sequence

from dibs.observe.printing import Cell, table
from dibs.printable import printable
from dibs.web.views.records import NodeView, ReservationView, WindowView
from dibs.web.views.times import end_label, window_label
from dibs_core.words import listing


def maintenance_tables(nodes: list[NodeView], now: float) -> Iterator[str]:
    windows = [(node.name, node.maintenance) for node in nodes if node.maintenance]
    if windows:
        rows: Iterator[list[Cell]] = (
            [name, window_label(window, now), _overruns([window])] for name, window in windows
        )
        yield from ("", *table(("NODE", "MAINTENANCE", "OVERRUNS"), rows))
    reserved = [(node.name, each) for node in nodes for each in node.reservations]
    if reserved:
        yield from (
            "",
            *table(("RESERVED FOR", "WHEN", "NODES", "LOST", "OVERRUNS"), _reserved(reserved, now)),
        )
    if overruns := [
        [name, work.pod or "-", work.application or "-", end_label(work, now)]
        for name, window in (*windows, *reserved)
        for work in (*window.overruns, *window.may_overrun)
    ]:
        yield from ("", *table(("NODE", "POD THAT MAY OVERRUN", "APPLICATION", "ENDS"), overruns))
    mistakes = (
        (node.name, each) for node in nodes for each in (node.maintenance_error, node.reservation_error)
    )
    if errors := [f"{name}: {mistake}" for name, mistake in mistakes if mistake]:
        yield from ("", *map(printable, errors))


def _reserved(reserved: list[tuple[str, ReservationView]], now: float) -> Iterator[list[Cell]]:
    parts: dict[tuple[float, float, str, int], dict[str, ReservationView]] = {}
    for name, each in reserved:
        parts.setdefault((each.start, each.end, each.queue, each.nodes), {})[name] = each
    for _, by_node in sorted(parts.items()):
        first = next(iter(by_node.values()))
        overruns = _overruns(list(by_node.values()))
        lost = f"{first.lost} of {first.nodes}" if first.lost else "-"
        yield [first.queue, window_label(first, now), listing(list(by_node), 4), lost, overruns]


def _overruns(windows: Sequence[WindowView]) -> str:
    """A range, where some work ends in time only by a guess."""
    expected = sum(len(window.overruns) for window in windows)
    guessed = sum(len(window.may_overrun) for window in windows)
    return f"{expected}-{expected + guessed}" if guessed else str(expected)
