"""`dibs dashboard`."""

from typing import Annotated

import typer

from dibs.commands.observe import Server


def dashboard(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="A loopback address. Port 0 takes any that is free.")
    ] = "127.0.0.1:9081",
    server: Server = None,
) -> None:
    """Serve the dashboard and the REST API on this machine, with your login."""
    from dibs.observe.relay import run_relay

    raise typer.Exit(run_relay(server, listen))
