"""`dibs webhook`."""

from pathlib import Path
from typing import Annotated

import typer

from dibs.commands.run import check_scheduler_name


def webhook(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to serve HTTPS. :PORT is every address.")
    ],
    tls_dir: Annotated[
        Path,
        typer.Option(
            metavar="DIR", readable=False, help="Holds tls.crt and tls.key, which may change while it runs."
        ),
    ],
    scheduler_name: Annotated[
        str, typer.Option(metavar="NAME", help="The schedulerName that pods are given.")
    ] = "dibs",
    delegate: Annotated[
        list[str] | None,
        typer.Option(metavar="USER", help="A sender that may name other submitters. It may be repeated."),
    ] = None,
    server: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The dibs to ask about resizes. Without it, all are allowed."),
    ] = None,
) -> None:
    """Serve the admission webhook, which gives pods to dibs and records who submits them."""
    check_scheduler_name(scheduler_name)

    from dibs.webhook.server import run_webhook

    raise typer.Exit(run_webhook(listen, tls_dir, scheduler_name, frozenset(delegate or ()), server))
