"""`dibs queues`, `dibs apps`, `dibs nodes`, `dibs usage` and `dibs why`."""

from enum import StrEnum
from typing import Annotated

import typer

from dibs.subjects import subject_of


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class UsageFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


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


def apps(
    namespace: Only = None,
    queue: Annotated[
        str | None, typer.Option(metavar="PATH", help="Only those in this queue, or below it.")
    ] = None,
    ended: Annotated[
        bool, typer.Option("--ended", help="Those that have ended, with outcome and cause, the last first.")
    ] = False,
    server: Server = None,
    output: Output = Format.TEXT,
) -> None:
    """List applications, with their state, place in line, members and start."""
    from dibs.observe.printing import show
    from dibs.observe.tables import app_table, ended_table
    from dibs.web.views.records import AppView

    query = {"namespace": namespace or "", "queue": queue or "", "ended": str(ended)}
    query["brief"] = str(output is Format.TEXT)
    lines = ended_table if ended else app_table
    raise typer.Exit(show(server, "apps", query, list[AppView], lines, output is Format.JSON))


def nodes(
    free: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="Only those with at least so many GPUs or other devices free."),
    ] = 0,
    server: Server = None,
    output: Output = Format.TEXT,
) -> None:
    """List nodes, with their state, use, free devices, earmarks and taints."""
    from dibs.observe.printing import show
    from dibs.observe.tables import node_table
    from dibs.web.views.records import NodeView

    query = {"namespace": "", "free": str(free)}
    raise typer.Exit(show(server, "nodes", query, list[NodeView], node_table, output is Format.JSON))


def usage(
    since: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="An age such as 30d, a date or a month. Default: 7 days."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="An age, or the last date or month. Default: now.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY",
            help="queue (the default), user, namespace, pool, day or label:KEY. May be repeated.",
        ),
    ] = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Answer even if some of the accounts cannot be read.")
    ] = False,
    server: Server = None,
    output: Annotated[
        UsageFormat, typer.Option("--output", "-o", case_sensitive=False, help="How to print it.")
    ] = UsageFormat.TEXT,
) -> None:
    """Show who has used what, in core-hours, GiB-hours and GPU-hours, over whole UTC days."""
    from dibs.observe.printing import show
    from dibs.observe.usage import usage_csv, usage_table
    from dibs.web.views.records import UsageReport

    query = {"namespace": "", "since": since or "", "until": until or "", "by": ",".join(by or ())}
    query["partial"] = str(partial)
    lines = usage_csv if output is UsageFormat.CSV else usage_table
    raise typer.Exit(show(server, "usage", query, UsageReport, lines, output is UsageFormat.JSON))


def why(
    subject: Annotated[
        str,
        typer.Argument(
            metavar="POD", help="A pod's name, app/ID, or an owner such as job/NAME or deploy/NAME."
        ),
    ],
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

    kind, name = read_subject(subject, "POD")
    query = {kind: name} if kind in ("pod", "job", "app") else {"owner": f"{kind}/{name}"}
    query |= {"namespace": namespace} if namespace else {}
    raise typer.Exit(show(server, "why", query, Why, answer, output is Format.JSON))


def read_subject(subject: str, hint: str) -> tuple[str, str]:
    kind, name = subject_of(subject)
    if not (kind and name):
        raise typer.BadParameter(
            f"{subject!r} is not a pod's name, app/ID, job/NAME, deploy/NAME or KIND.GROUP/NAME. "
            "A namespace goes after -n.",
            param_hint=hint,
        )
    return kind, name
