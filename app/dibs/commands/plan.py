"""`dibs plan`."""

from pathlib import Path
from typing import Annotated

import typer

from dibs.collector import tune_collector
from dibs.commands.controls import Home, Kubeconfig
from dibs.commands.observe import Format, Output
from dibs.commands.run import PAUSE_IMAGE, scheduler_names


def plan(
    queues: Annotated[Path, typer.Option(metavar="FILE", readable=False, help="The queue file to try.")],
    kubeconfig: Kubeconfig = None,
    scheduler_name: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Plan for pods with this schedulerName. Can be repeated. Default: dibs."
        ),
    ] = None,
    dibs_namespace: Home = "dibs",
    trust_user_annotation: Annotated[
        bool, typer.Option("--trust-user-annotation", help="As for dibs run.")
    ] = False,
    output: Output = Format.TEXT,
) -> None:
    """Show what a queue file would do to the cluster now. Nothing is written."""
    names = scheduler_names(scheduler_name)

    from dibs.plan.planning import run_plan
    from dibs_shim.runtime.replica import Settings

    tune_collector()
    settings = Settings(names, PAUSE_IMAGE, trust_user_annotation)
    raise typer.Exit(run_plan(queues, kubeconfig, dibs_namespace, settings, output is Format.JSON))
