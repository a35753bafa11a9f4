"""Fetching one answer and printing it, with users' text kept as text."""

import asyncio
import json
from collections.abc import Callable, Container, Iterable, Sequence
from typing import TypeVar

import typer
from pydantic import TypeAdapter, ValidationError
from rich.cells import cell_len

from dibs.observe.connection import NoAnswer, fetch
from dibs.printable import printable
from dibs.web.views.records import Alerts

_Answer = TypeVar("_Answer")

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
        answer = TypeAdapter(kind).validate_json(body)
        alerts = TypeAdapter(Alerts).validate_json(told) if told else Alerts({}, [], None)
    except (NoAnswer, ValidationError) as error:
        foreign = "the server's answer is not from this version of dibs; check --server and DIBS_SERVER"
        typer.echo(f"dibs: {printable(str(error)) if isinstance(error, NoAnswer) else foreign}", err=True)
        return 1
    typer.echo(json.dumps(json.loads(body), indent=2) if as_json else "\n".join(lines(answer)))
    failing = [f"the check {name!r} fails: {problem}" for name, problem in alerts.failing.items()]
    for warning in failing + (alerts.warnings + alerts.budgets if route == "queues" else []):
        typer.echo(f"dibs: warning: {printable(warning)}", err=True)
    return 0


def table(header: Sequence[str], rows: Iterable[Sequence[Cell]], right: Container[str] = ()) -> list[str]:
    """One line a row, never cut or wrapped, so that it can be piped. rich's Table takes 1 ms a row."""
    cells = [
        [(printable(cell), "") if isinstance(cell, str) else (printable(cell[0]), cell[1]) for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(
            _padded(text, colour, width, name in right)
            for (text, colour), width, name in zip(row, widths, header, strict=True)
        ).rstrip()
        for row in cells
    ]
    return [typer.style(lines[0], bold=True), *lines[1:]]


def _padded(text: str, colour: str, width: int, right: bool) -> str:
    shown, blanks = typer.style(text, fg=colour) if colour and text else text, " " * (width - cell_len(text))
    return blanks + shown if right else shown + blanks
