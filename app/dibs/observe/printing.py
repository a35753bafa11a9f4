"""Fetching one answer and printing it, with users' text kept as text."""

import asyncio
import json
import re
from collections.abc import Callable, Container, Iterable, Sequence
from typing import TypeVar

import msgspec
import typer
from rich.cells import cell_len

from dibs.observe.connection import NoAnswer, fetch
from dibs.printable import printable
from dibs.web.views.records import Alerts
from dibs.web.views.times import history_label

_Answer = TypeVar("_Answer")
_BEYOND_ASCII = re.compile(r"[^\0-~]+")

Cell = str | tuple[str, str]
"""Text, or text and its colour."""


def show(
    server: str | None,
    route: str,
    query: dict[str, str],
    kind: type[_Answer],
    lines: Callable[[_Answer], Iterable[str]],
    as_json: bool,
) -> int:
    """Returns the exit status."""
    try:
        body, told = asyncio.run(fetch(server, route, query))
        answer = msgspec.json.decode(body, type=kind)
        alerts = msgspec.json.decode(told, type=Alerts) if told else Alerts({}, [], None)
    except (NoAnswer, msgspec.DecodeError, UnicodeError, RecursionError) as error:
        foreign = "the server's answer is not from this version of dibs; check --server and DIBS_SERVER"
        typer.echo(f"dibs: {printable(str(error)) if isinstance(error, NoAnswer) else foreign}", err=True)
        return 1
    typer.echo(_indented(body) if as_json else "\n".join(lines(answer)))
    failing = [f"the check {name!r} fails: {problem}" for name, problem in alerts.failing.items()]
    for warning in failing + (alerts.warnings + alerts.budgets if route == "queues" else []):
        typer.echo(f"dibs: warning: {printable(warning)}", err=True)
    if query.get("ended") == str(True):
        typer.echo(f"dibs: {history_label(alerts.history_begins)}", err=True)
    return 0


def table(header: Sequence[str], rows: Iterable[Sequence[Cell]], right: Container[str] = ()) -> list[str]:
    """One line a row, never cut or wrapped, so that it can be piped. rich's Table takes 1 ms a row."""
    columns = (_column(cells, cells[0] in right) for cells in zip(header, *rows, strict=True))
    first, *others = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
    return [typer.style(first, bold=True), *others]


def _column(cells: Sequence[Cell], right: bool) -> list[str]:
    """Most cells of a long table repeat, so each is worked out once."""
    texts = {cell: printable(cell if isinstance(cell, str) else cell[0]) for cell in set(cells)}
    widths = {cell: len(text) if text.isascii() else cell_len(text) for cell, text in texts.items()}
    widest, padded = max(widths.values()), {}
    for cell, text in texts.items():
        colour, blanks = "" if isinstance(cell, str) else cell[1], " " * (widest - widths[cell])
        shown = typer.style(text, fg=colour) if colour and text else text
        padded[cell] = blanks + shown if right else shown + blanks
    return [padded[cell] for cell in cells]


def _indented(body: bytes) -> str:
    """In ASCII, so that a name cannot steer the terminal."""
    text = msgspec.json.format(body, indent=2).decode()
    return _BEYOND_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text)
