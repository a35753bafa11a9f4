"""`dibs reserve`."""

from functools import partial
from typing import Annotated

import typer

from dibs.commands.controls import Home, Kubeconfig
from dibs.commands.observe import Server

_YEAR = 366 * 86_400


def reserve(
    queue: Annotated[
        str, typer.Argument(metavar="QUEUE", help="It and the queues below it may use the nodes.")
    ],
    nodes: Annotated[int | None, typer.Option(metavar="N", min=1, help="How many nodes.")] = None,
    pool: Annotated[str | None, typer.Option(metavar="NAME", help="Pick among this pool's nodes.")] = None,
    selector: Annotated[
        str | None, typer.Option(metavar="LABELS", help="Pick among these, as kubectl -l.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="now, or such as 2030-01-31T09:00:00Z.")
    ] = None,
    length: Annotated[str | None, typer.Option("--for", metavar="DURATION", help="Such as 8h or 2d.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Remove all reservations of the queue.")] = False,
    kubeconfig: Kubeconfig = None,
    dibs_namespace: Home = "dibs",
    server: Server = None,
) -> None:
    """Keep nodes for one queue from a time on. Until then, short work of others fills them."""
    from dibs.control import reservations
    from dibs.control.orders import run_as_caller

    if cancel:
        if any(given is not None for given in (nodes, pool, selector, start, length)):
            raise typer.BadParameter("It takes only the queue.", param_hint="--cancel")
        raise typer.Exit(
            run_as_caller(partial(reservations.cancel, queue=queue, dry_run=dry_run), kubeconfig)
        )
    if nodes is None or start is None or length is None:
        raise typer.BadParameter("Give --nodes, --from and --for, or --cancel.")
    if pool is not None and selector is not None:
        raise typer.BadParameter("Give --pool or --selector, not both.")
    request = reservations.Request(
        queue, nodes, pool, selector, _start(start), _seconds(length), dry_run, dibs_namespace, server
    )
    raise typer.Exit(run_as_caller(partial(reservations.reserve, request=request), kubeconfig))


def _start(text: str) -> float | None:
    from dibs_shim.objects.maintenance import read_time

    try:
        return None if text.strip().lower() == "now" else read_time(text, "It")
    except ValueError:
        hint = "It must be now, or a time with its zone, such as 2030-01-31T09:00:00Z."
        raise typer.BadParameter(hint, param_hint="--from") from None


def _seconds(text: str) -> float:
    from dibs_core.durations import parse_duration

    seconds = parse_duration(text.strip().lower())
    if not seconds or not 0 < seconds <= _YEAR:
        raise typer.BadParameter("It must be a time such as 90m, 8h or 2d, up to a year.", param_hint="--for")
    return seconds
