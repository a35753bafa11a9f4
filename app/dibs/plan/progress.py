"""Tells on standard error how far a plan has got."""

import time

import typer

_SECONDS = 2


class Progress:
    def __init__(self) -> None:
        self._due = time.monotonic() + _SECONDS

    def __call__(self, text: str) -> None:
        """A plan that is quick says nothing."""
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _SECONDS
            typer.echo(f"dibs: {text}", err=True)
