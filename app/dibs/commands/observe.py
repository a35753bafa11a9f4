"""`dibs queues`, `dibs apps` and `dibs why`."""

from enum import StrEnum
from typing import Annotated

import typer

_KINDS = {
    spelling: kind
    for kind, spellings in (
        ("pod", ("pod", "pods", "po")),
        ("job", ("job", "jobs", "job.batch", "jobs.batch")),
        ("app", ("app", "apps", "application")),
    )
    for spelling in spellings
}


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Server = Annotated[
    str | None,
    typer.Option(
        envvar="DIBS_SERVER",
        metavar="URL",
        help="Where dibs serves HTTP. Default: the Service dibs/dibs, through your kubeconfig.",
    ),
]
Output = Annotated[Format, typer.Option("--output", "-o", case_sensitive=False, help="How to print it.")]
Only = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Only this namespace's. Default: all.")
]


def queues(namespace: Only = None, server: Server = None, output: Output = Format.TEXT) -> None:
    """Show the queue tree, with use against guarantee and maximum."""
    from dibs.observe.printing import show
    from dibs.observe.tables import queue_table
    from dibs.web.views.records import QueueView

    query = {"namespace": namespace or ""}
    raise typer.Exit(show(server, "queues", query, list[QueueView], queue_table, output is Format.JSON))


def apps(namespace: Only = None, server: Server = None, output: Output = Format.TEXT) -> None:
    """List applications, with their state, place in line, members and start."""
    from dibs.observe.printing import show
    from dibs.observe.tables import app_table
    from dibs.web.views.records import AppView

    query = {"namespace": namespace or ""}
    raise typer.Exit(show(server, "apps", query, list[AppView], app_table, output is Format.JSON))


def why(
    subject: Annotated[str, typer.Argument(metavar="POD", help="A pod's name, job/NAME or app/ID.")],
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="Default: your kubeconfig context's."),
    ] = None,
    server: Server = None,
    output: Output = Format.TEXT,
) -> None:
    """Say why a pod waits, who holds what it needs, when it starts and what would fix it."""
    from dibs.observe.answer import answer
    from dibs.observe.printing import show
    from dibs.web.views.records import Why

    spelling, slash, name = subject.strip().partition("/")
    kind, name = (_KINDS.get(spelling.lower()), name) if slash else ("pod", spelling)
    if not (kind and name):
        raise typer.BadParameter(
            f"{subject!r} is not a pod's name, job/NAME or app/ID. A namespace goes after -n.",
            param_hint="POD",
        )
    query = {kind: name} | ({"namespace": namespace} if namespace else {})
    raise typer.Exit(show(server, "why", query, Why, answer, output is Format.JSON))
