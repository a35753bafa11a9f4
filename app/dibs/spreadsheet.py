"""CSV in which users' text stays text."""

import csv
import io
from collections.abc import Iterable

Value = str | float | None


def as_csv(rows: Iterable[Iterable[Value]], places: int = 3) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value, places) for value in row] for row in rows)
    return text.getvalue()


def _cell(value: Value, places: int) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        # A spreadsheet would run it as a formula.
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return f"{value:.{places}f}".rstrip("0").removesuffix(".")
