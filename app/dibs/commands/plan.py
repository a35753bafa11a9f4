"""`dibs plan`."""

from pathlib import Path
from typing import Annotated

import typer

from dibs.commands.controls import Home, Kubeconfig, Namespace
from dibs.commands.observe import Format, Output
from dibs.commands.run import PAUSE_IMAGE, scheduler_names


def plan(
    queues: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", readable=False, help="The queue file to try. Default: the one in force."
        ),
    ] = None,
    filename: Annotated[
        list[str] | None,
        typer.Option(
            "--filename",
            "-f",
            metavar="FILE",
            help="A manifest to try; - is standard input. Can be repeated.",
        ),
    ] = None,
    namespace: Namespace = None,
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
    """Show when a manifest would start, or what a queue file would do now. Nothing is written."""
    if not (queues or filename):
        raise typer.BadParameter("Give a manifest with -f, or a queue file with --queues.")
    names = scheduler_names(scheduler_name)

    from dibs.plan.planning import Question, run_plan
    from dibs_shim.runtime.replica import Settings

    settings = Settings(names, PAUSE_IMAGE, trust_user_annotation)
    question = Question(queues, filename or (), namespace, kubeconfig, dibs_namespace, settings)
    raise typer.Exit(run_plan(question, output is Format.JSON))
