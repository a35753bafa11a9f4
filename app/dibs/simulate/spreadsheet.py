"""A row for each job, as CSV."""

import csv
import io
from collections.abc import Sequence

from dibs.simulate.runs import Run

_COLUMNS = (
    "job submit start end wait slowdown pods queue user deadline promised preemptions lost outcome reason"
)


def spreadsheet(runs: Sequence[Run]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS.split())
    for run in runs:
        job = run.job
        cells = (
            *(job.name, job.submit, run.start, run.end, run.wait, run.slowdown, job.pods, run.queue),
            *(job.user.name, job.deadline, run.promised, len(run.lost), run.lost_time, run.fate, run.reason),
        )
        writer.writerow(map(_cell, cells))
    return text.getvalue()


def _cell(value: str | float | None) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        # A spreadsheet would run it as a formula.
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return f"{value:.3f}".rstrip("0").removesuffix(".")
