"""`dibs plan`."""

import gc
import re
from pathlib import Path
from typing import Annotated

import typer

from dibs.commands.observe import Format, Output
from dibs.commands.run import PAUSE_IMAGE, check_scheduler_name


def plan(
    queues: Annotated[Path, typer.Option(metavar="FILE", readable=False, help="The queue file to try.")],
    kubeconfig: Annotated[
        Path | None, typer.Option(metavar="FILE", readable=False, help="Default: the usual kubeconfig.")
    ] = None,
    scheduler_name: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Plan for pods with this schedulerName. Can be repeated. Default: dibs."
        ),
    ] = None,
    dibs_namespace: Annotated[
        str, typer.Option(metavar="NAME", help="Where dibs keeps its queue file, usage and controls.")
    ] = "dibs",
    trust_user_annotation: Annotated[
        bool, typer.Option("--trust-user-annotation", help="As for dibs run.")
    ] = False,
    output: Output = Format.TEXT,
) -> None:
    """Show what a queue file would do to the cluster now. Nothing is written."""
    names = tuple(name for given in scheduler_name or () for name in given.replace(",", " ").split())
    for name in names if names or not scheduler_name else ("",):
        check_scheduler_name(name)
    if not re.fullmatch("[a-z0-9-]{1,63}", dibs_namespace):
        raise typer.BadParameter(f"{dibs_namespace!r} is not a namespace", param_hint="--dibs-namespace")

    from dibs.plan.planning import run_plan
    from dibs_shim.replica import Settings

    # Most of what is made from here on stays, and a full collection over a large cluster takes seconds.
    gc.set_threshold(20_000, 20, 50)
    settings = Settings(names or ("dibs",), PAUSE_IMAGE, trust_user_annotation)
    raise typer.Exit(run_plan(queues, kubeconfig, dibs_namespace, settings, output is Format.JSON))
