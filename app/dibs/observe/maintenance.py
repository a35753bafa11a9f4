"""What `dibs nodes` says of maintenance windows."""

from collections.abc import Iterator

from dibs.observe.printing import Cell, table
from dibs.printable import printable
from dibs.web.views.records import NodeView
from dibs.web.views.times import end_label, window_label


def maintenance_tables(nodes: list[NodeView], now: float) -> Iterator[str]:
    windows = [(node.name, node.maintenance) for node in nodes if node.maintenance]
    if windows:
        rows: Iterator[list[Cell]] = (
            [name, window_label(window, now), str(len(window.overruns))] for name, window in windows
        )
        yield from ("", *table(("NODE", "MAINTENANCE", "OVERRUNS"), rows))
    if overruns := [
        [name, work.pod or "-", work.application or "-", end_label(work, now)]
        for name, window in windows
        for work in window.overruns
    ]:
        yield from ("", *table(("NODE", "POD THAT OVERRUNS", "APPLICATION", "ENDS"), overruns))
    if errors := [f"{node.name}: {node.maintenance_error}" for node in nodes if node.maintenance_error]:
        yield from ("", *map(printable, errors))
