"""A report on usage as CSV, for the route and the command alike."""

from collections.abc import Iterator

from dibs.spreadsheet import Value, as_csv
from dibs.web.views.records import UsageReport

PLACES = 6


def spreadsheet(usage: UsageReport) -> Iterator[str]:
    """A row for each resource, so that the columns are the same in any cluster and any month.

    Figures that are short have one more column, which says why.
    """
    header = ["since", "until", *usage.by, "resource", "unit", "used", "placeholders", "preempted"]
    lacking = [usage.lacking] if usage.lacking else []
    yield as_csv([header + ["lacking"] * len(lacking)])
    for line in usage.rows:
        start: list[Value] = [str(usage.since), str(usage.until), *line.of.values()]
        rows = (
            [*start, name, unit, *line.hours(name), *lacking]
            for name, unit in usage.units.items()
            if name in line.used
        )
        yield as_csv(rows, PLACES)
