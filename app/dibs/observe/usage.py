"""The table of `dibs usage`."""

from collections.abc import Iterator

from dibs.observe.printing import table
from dibs.printable import printable
from dibs.web.views.records import UsageLine, UsageReport
from dibs.web.views.usage_csv import spreadsheet
from dibs_core.report.bill import figure


def usage_table(usage: UsageReport) -> list[str]:
    days = f"from {usage.since} to {usage.until}" if usage.since < usage.until else f"on {usage.since}"
    short = f" The figures are short: {printable(usage.lacking)}." if usage.lacking else ""
    if not usage.rows:
        return [f"Nothing was used {days}, UTC.{short}"]
    header = (*map(str.upper, usage.by), "RESOURCE", "USED", "UNIT", "SHARE", "PLACEHOLDERS", "PREEMPTED")
    lines = [*usage.rows, usage.total] if usage.rows[1:] else usage.rows
    rows = (row for line in lines for row in _rows(usage, line))
    return [f"Usage {days}, UTC.{short}", "", *table(header, rows, right={"USED", *header[-3:]})]


def _rows(usage: UsageReport, line: UsageLine) -> Iterator[list[str]]:
    names = [name or "-" for name in line.of.values()] or ["(total)", *[""] * len(usage.by[1:])]
    for name, unit in usage.units.items():
        if name in line.used:
            used, *parts = line.hours(name)
            share = f"{used / whole:.1%}" if (whole := usage.total.used[name]) else "-"
            yield [
                *names,
                name,
                figure(used),
                unit,
                share,
                *(figure(part) if part else "-" for part in parts),
            ]


def usage_csv(usage: UsageReport) -> list[str]:
    """A terminal may be what gets it, so control characters are spelt out."""
    for line in usage.rows:
        line.of = {key: printable(name) for key, name in line.of.items()}
    return "".join(spreadsheet(usage)).splitlines()
